import numpy as np

from skdisc._training.losses import Loss

SQUARED_ERROR: int
HUBER: int
POISSON: int
LOGISTIC: int
SOFTMAX: int
GAMMA: int
TWEEDIE: int
QUANTILE: int

IDENTITY: int
EXP: int
SIGMOID: int
TWO_CLASSES: int
MANY_CLASSES: int

def evaluate(
    loss: Loss, scores: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...

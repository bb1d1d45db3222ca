import numpy as np

from skdisc._training.batches import Batch
from skdisc._training.losses import Loss
from skdisc._training.optimizers import Rule

def train(
    batch: Batch,
    position: int,
    n: int,
    longest: int,
    loss: Loss,
    rule: Rule,
    slots: np.ndarray,
    intercept: np.ndarray | None,
    scaling: np.ndarray | None,
    alphas: np.ndarray | None,
    priors: np.ndarray | None,
    strength: float,
    weight_scale: float,
    n_steps: float,
    instruction_set: int,
    common: np.ndarray | None,
    copies: np.ndarray | None,
    share: float,
    learning_rate: float,
) -> list[float]: ...

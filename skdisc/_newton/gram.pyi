import numpy as np

from skdisc._newton.design import Design
from skdisc._newton.joint import JointSums
from skdisc._newton.problem import Quadratic

def add_sums(
    design: Design,
    quadratic: Quadratic,
    changes: np.ndarray,
    rows: range,
    sums: JointSums,
    n_threads: int,
) -> None: ...
def apply(
    design: Design,
    quadratic: Quadratic,
    changes: np.ndarray,
    rows: range,
    steps: np.ndarray,
    n_threads: int,
) -> None: ...
def descend(
    hessian: np.ndarray,
    gradient: np.ndarray,
    weights: np.ndarray,
    l1: np.ndarray,
    positive: np.ndarray,
    n_sweeps: int,
) -> None: ...

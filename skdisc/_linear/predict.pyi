import numpy as np

from skdisc._core.csr import Csr
from skdisc._linear.state import LinearWeights
from skdisc._training.batches import Batch
from skdisc._training.losses import Loss

def predict(
    csr: Csr,
    weights: LinearWeights,
    offsets: np.ndarray | None,
    link: int,
    out: np.ndarray,
    n_threads: int,
) -> None: ...
def total_loss(
    batch: Batch, weights: LinearWeights, loss: Loss, n_threads: int
) -> tuple[float, float]: ...

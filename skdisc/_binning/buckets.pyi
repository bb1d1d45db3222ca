import numpy as np

from skdisc._core.csr import Csr

def bucket_numbers(
    values: np.ndarray, edges: np.ndarray, result: np.ndarray, simd: int, n_threads: int
) -> None: ...
def one_hot_buckets(
    source: np.ndarray | Csr,
    edge_values: np.ndarray,
    offsets: np.ndarray,
    result: Csr,
    simd: int,
    n_threads: int,
) -> None: ...

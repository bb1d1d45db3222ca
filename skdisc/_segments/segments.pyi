import numpy as np

from skdisc._segments.segment_reduce import Bags

BAD_ID: int
OVERFLOW: int

def reduce_segments(
    table: np.ndarray, given: Bags, reducer: int, out: np.ndarray, simd: int, n_threads: int
) -> int: ...

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

class Array:
    length: int
    offset: int
    n_buffers: int
    has_nulls: bool
    def inner(self) -> Array: ...
    def buffer(self, number: int, dtype: DTypeLike, start: int, stop: int) -> np.ndarray: ...

def read_stream(capsule: object) -> tuple[tuple[str, Any], list[Array]]: ...

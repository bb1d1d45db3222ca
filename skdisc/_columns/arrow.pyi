from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

_ArrowType: TypeAlias = tuple[str, _ArrowType | None, tuple[str, bytes | None] | None]

class Array:
    length: int
    offset: int
    n_buffers: int
    has_nulls: bool
    def inner(self, number: int = 0) -> Array: ...
    def buffer(self, number: int, dtype: DTypeLike, start: int, stop: int) -> np.ndarray: ...

def read_stream(capsule: object) -> tuple[_ArrowType, list[Array]]: ...
def read_type(capsule: object) -> _ArrowType: ...

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from skdisc._columns.cells import Cells
from skdisc._core.csr import Csr
from skdisc._table.field_plan import FieldRule

class EncodingPlan:
    fields: tuple[FieldRule, ...]
    width: int
    def __init__(self, fields: Iterable[FieldRule]) -> None: ...
    def positions(self, field: int, cells: Cells, n_threads: int) -> np.ndarray: ...
    def encode(
        self,
        inputs: list[Cells | Csr | None],
        n_rows: int,
        allocate: Callable[[int], Csr],
        n_threads: int,
        simd: int,
    ) -> tuple[Csr, tuple[int, int] | None]: ...
    def code(
        self,
        numbers: list[int],
        inputs: list[Cells],
        outputs: list[np.ndarray],
        n_threads: int,
        simd: int,
    ) -> tuple[int, int] | None: ...
    def encode_records(self, records: list[Any], csr: Csr, by_position: bool = False) -> bool: ...

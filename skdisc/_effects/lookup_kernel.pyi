import numpy as np

from skdisc._columns.cells import Cells
from skdisc._core.csr import Csr
from skdisc._effects.lookup_tables import CompiledTable
from skdisc._table.one_hot import EncodingPlan

class Scorer:
    def __init__(
        self, plan: EncodingPlan, tables: list[CompiledTable], intercept: np.ndarray, narrow: bool
    ) -> None: ...
    def score(
        self,
        inputs: list[Cells | Csr | None],
        n_rows: int,
        offsets: np.ndarray | None,
        link: int,
        out: np.ndarray,
        n_threads: int,
        simd: int,
    ) -> int: ...
    def score_encoded(
        self, csr: Csr, offsets: np.ndarray | None, link: int, out: np.ndarray
    ) -> int: ...

from skdisc._core.csr import Csr
from skdisc._crosses.cross_tables import CrossTables

class Expansion:
    n_entries: float
    longest_row: float
    untidy: bool
    def __init__(
        self, tables: CrossTables, csr: Csr, keep_inputs: bool, instruction_set: int
    ) -> None: ...
    def count(self, n_threads: int) -> None: ...
    def fill(self, result: Csr, n_threads: int) -> int: ...

from enum import IntEnum

import numpy as np

PADDING: int
RECORD: np.dtype

class Fault(IntEnum):
    NONE = 0
    BAD_LABEL = 1
    LABEL_OVERFLOW = 2
    BAD_QUERY = 3
    NO_QUERY = 4
    BAD_PAIR = 5
    ID_TOO_SMALL = 6
    ID_TOO_LARGE = 7
    BAD_VALUE = 8
    VALUE_OVERFLOW = 9
    UNWANTED_WEIGHT = 10
    NO_WEIGHT = 11
    BAD_WEIGHT = 12

class Block:
    max_rows: int
    max_entries: int
    n_rows: int
    n_entries: int
    n_lines: int
    n_cols: int
    fault: int
    fault_offset: int
    disordered: bool
    def __init__(self, text: np.ndarray, size: int, n_threads: int) -> None: ...
    def parse(
        self,
        data: np.ndarray,
        indices: np.ndarray,
        max_cols: int,
        zero_based: bool,
        wants_query: bool,
        wants_weight: bool,
    ) -> np.ndarray: ...

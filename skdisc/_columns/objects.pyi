import numpy as np

from skdisc._columns.category_table import CategoryTable

NUMBER: int
BOOLEAN: int
TEXT: int
DATE: int
ZONED_DATE: int
DURATION: int
TIME_OF_DAY: int
LIST: int
UNSUPPORTED: int
INTERVAL: int
LONG_DECIMAL: int
ROUNDED: int
TICKS: dict[str, int]

def kind_of(value: object) -> int: ...
def factorize(values: np.ndarray) -> tuple[CategoryTable, np.ndarray, int]: ...

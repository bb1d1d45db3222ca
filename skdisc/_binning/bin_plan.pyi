from skdisc._binning.bin_map import BinMap

UNTIDY: int
OVERFLOW: int

class BinPlan:
    def __init__(self, bin_map: BinMap, is_float64: bool) -> None: ...

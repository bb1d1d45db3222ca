import numpy as np

from skdisc._newton.design import CodedBlock
from skdisc._newton.problem import Penalty

def find_nestings(
    blocks: list[CodedBlock], n_rows: int
) -> list[tuple[CodedBlock, CodedBlock, np.ndarray]]: ...
def trade(
    nestings: list[tuple[CodedBlock, CodedBlock, np.ndarray]],
    scales: np.ndarray,
    penalty: Penalty,
    weights: np.ndarray,
) -> None: ...

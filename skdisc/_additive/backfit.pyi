from collections.abc import Callable

import numpy as np

class Backfit:
    def __init__(
        self,
        link: int,
        predictions: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray,
        thread_count: Callable[..., int],
    ) -> None: ...
    def flush(self) -> None: ...
    def step_coded(
        self, cells: np.ndarray | None, weights: np.ndarray, hessians: np.ndarray, penalty: float
    ) -> tuple[float, float]: ...
    def step_listed(
        self,
        starts: np.ndarray,
        rows: np.ndarray,
        values: np.ndarray,
        weights: np.ndarray,
        hessians: np.ndarray,
        penalty: float,
    ) -> tuple[float, float]: ...
    def derivatives(self, out: np.ndarray, first: int, last: int) -> None: ...
    def add_leverage(
        self,
        cells: np.ndarray | None,
        hessians: np.ndarray,
        penalty: float,
        row_hessians: np.ndarray,
        leverage: np.ndarray,
    ) -> None: ...
    def add_listed_leverage(
        self,
        starts: np.ndarray,
        rows: np.ndarray,
        values: np.ndarray,
        hessians: np.ndarray,
        penalty: float,
        row_hessians: np.ndarray,
        leverage: np.ndarray,
    ) -> None: ...

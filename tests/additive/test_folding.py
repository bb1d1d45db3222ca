import numpy as np

from skdisc._core.descriptions.blocks import Resolution
from skdisc._effects.folding import fold
from skdisc._effects.grid import Grid


def test_folding_keeps_the_sum_and_never_adds_cells():
    rng, n = np.random.default_rng(0), 64
    positions = np.indices((n + 1, n + 1)).reshape(2, -1) - 1

    def grid():
        axes = tuple(Resolution(field, 4, np.sort(rng.integers(-1, 4, n))) for field in range(2))
        return Grid(axes, rng.normal(size=(16, 1)))

    def total(grids):
        return sum(grid.at(positions) for grid in grids)

    grids = [grid() for _ in range(20)] * 2
    intercept, folded = fold(np.ones(1), [*grids, Grid((), np.ones((1, 1)))])
    np.testing.assert_allclose(total(folded), total(grids), atol=1e-12)
    assert intercept == 2
    assert len(folded) < len(grids)
    assert sum(len(grid.weights) for grid in folded) <= 16 * len(grids)

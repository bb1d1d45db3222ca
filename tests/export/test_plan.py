import numpy as np

from skdisc.export._fields import Code, Input, Ranges
from skdisc.export._tables import Axis, Table, fold


def test_folding_keeps_the_sum_and_never_adds_cells():
    rng, n = np.random.default_rng(0), 64
    rule = Ranges(np.arange(n - 1.0), np.arange(n), {}, n)
    codes = [Code(name, Input(name, "numbers"), rule, np.arange(n)) for name in "ab"]
    cells = np.argwhere(np.ones((4, 4)))

    def grid():
        axes = tuple(Axis(code, np.sort(rng.integers(0, 4, n)), 5) for code in codes)
        return Table(axes, (), cells, rng.normal(size=(16, 1)))

    def total(tables):
        return sum(t.dense()[np.ix_(*(axis.digits for axis in t.axes))] for t in tables)

    tables = [grid() for _ in range(20)] * 2
    folded = fold(tables)
    np.testing.assert_allclose(total(folded), total(tables), atol=1e-12)
    assert len(folded) < len(tables)
    assert sum(len(table.cells) for table in folded) <= 16 * len(tables)

"""Nested blocks, beside plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from skdisc import BatchOneHotEncoder, SparseLinearRegressor
from skdisc._core.inputs.matrix import read_csr
from skdisc._newton import design, nesting
from skdisc._newton.problem import Penalty


def nested(rng, n_rows=3000):
    """Bins of 2, 6 and 30 cells, a field of 7, and a cross of two that some rows lack."""
    fine, other = rng.integers(0, 30, n_rows), rng.integers(0, 7, n_rows)
    cross = fine // 5 * 7 + other
    X = BatchOneHotEncoder(dtype=float).fit_transform(
        np.c_[fine // 15, fine // 5, fine, other, cross]
    )
    return sparse.csr_array(X[:, :-1].multiply(rng.normal(size=X.shape[1] - 1)))


@pytest.mark.parametrize("seed", range(5))
def test_a_trade_keeps_the_scores_and_leaves_no_slope(seed, monkeypatch):
    monkeypatch.setattr(design, "_MAX_JOINT", 0)
    rng = np.random.default_rng(seed)
    X, n_outputs = nested(rng), 1 + seed % 3
    found = design.make_design(read_csr(X, 1)[0], n_outputs, True, 1)
    sizes = {(p.stop - p.start, c.stop - c.start) for p, c, _ in found.nestings}
    assert sizes == {(2, 6), (6, 30), (6, 41), (7, 41)}
    X, shape = X[:, found.columns].toarray(), (X.shape[1], n_outputs)
    penalty = Penalty(rng.uniform(1, 9, shape[0]), priors=rng.normal(size=shape))
    for parent, child, cells in found.nestings:
        before = rng.normal(size=(shape[0] + 1, n_outputs))
        after, expected = before.copy(), before[:-1].copy()
        nesting.trade([(parent, child, cells)], found.scales, penalty, after)
        for cell in np.unique(cells[cells > 0]):
            way = np.zeros(shape[0])
            way[parent.start + cell - 1], way[child.start + np.flatnonzero(cells == cell)] = 1, -1
            way /= found.scales
            slope = (way * penalty.l2) @ (expected - penalty.priors)
            expected -= np.outer(way, slope) / (way**2 @ penalty.l2)
        assert_allclose(after[:-1], expected, atol=1e-10)
        assert_allclose(X @ after[:-1], X @ before[:-1], atol=1e-10)


def test_bins_at_many_resolutions_take_few_sweeps():
    rng = np.random.default_rng(0)
    bins = rng.integers(0, 256, (20_000, 4))
    X = BatchOneHotEncoder().fit_transform(np.hstack([bins >> shift for shift in range(8)]))
    y = np.sin(bins / 40).sum(axis=1) + rng.normal(0, 0.01, len(bins))
    assert SparseLinearRegressor(optimizer="newton", alpha="1/n").fit(X, y).n_iter_ < 25

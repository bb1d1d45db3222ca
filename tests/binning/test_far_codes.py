"""A far-off code in too few rows to fill a bin gets a bin of its own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skdisc import AdditiveRegressor, PercentileDiscretizer, TableEncoder

COLUMNS = {
    "normal": (lambda z: z, [-99999]),
    "both ends": (lambda z: z, [-9, 999, 9999]),
    "months": (lambda z: np.round(np.clip(200 + 60 * z, 0, None)), [-9, -8, -7]),
    "incomes": (lambda z: np.exp(10 + z), [-1, 99_999_999]),
    "ages": (lambda z: np.round(np.clip(45 + 12 * z, 18, 90)), [999, 9999]),
}


def coded_column(kind, n_rows=70_000, n_coded=30):
    """Also the normal scores of the values that the codes replaced, and the codes."""
    shape, codes = COLUMNS[kind]
    rng = np.random.default_rng(0)
    z = rng.normal(size=n_rows)
    x = shape(z).copy()
    x[rng.choice(n_rows, (len(codes), n_coded), replace=False).T] = codes
    return x[:, None], z, codes


def in_chunks(encoder, X, weights=None):
    for rows in np.array_split(np.arange(len(X)), 7):
        encoder.partial_fit(
            X[rows], **({} if weights is None else {"sample_weight": weights[rows]})
        )
    return encoder


def weights_of(X):
    return 1e-3 * np.random.default_rng(1).uniform(0.1, 2, len(X))


FITS = {
    "table": lambda X: TableEncoder().fit(X),
    "table in chunks": lambda X: in_chunks(TableEncoder(), X),
    "continued": lambda X: TableEncoder().fit(X).partial_fit(X[X[:, 0] >= 0]),
    "ten bins": lambda X: PercentileDiscretizer(10).fit(X),
    "sparse": lambda X: PercentileDiscretizer(zeros="value").fit(sparse.csr_array(X)),
    "weights": lambda X: PercentileDiscretizer().fit(X, sample_weight=weights_of(X)),
    "weights in chunks": lambda X: in_chunks(PercentileDiscretizer(), X, weights_of(X)),
}


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
@pytest.mark.parametrize("kind", COLUMNS)
def test_each_code_has_a_bin_to_itself(kind, fit):
    X, _, codes = coded_column(kind)
    bins = fit(X).transform(X).indices
    for code in codes:
        assert_array_equal(np.unique(X[bins == bins[X[:, 0] == code][0]]), [code])


def test_a_code_needs_enough_rows_and_enough_bins():
    X, _, _ = coded_column("normal", 5000, 9)
    assert PercentileDiscretizer().fit(X).bin_edges_[0][0] > -3
    X, _, _ = coded_column("normal", 5000, 10)
    assert PercentileDiscretizer().fit(X).bin_edges_[0][0] < -1000
    assert abs(PercentileDiscretizer(2).fit(X).bin_edges_[0][0]) < 0.1


@pytest.mark.parametrize("chunked", [False, True])
def test_long_tails_keep_bins_of_equal_size(chunked):
    rng, n = np.random.default_rng(0), 70_000
    tails = [rng.lognormal(10, 2, n), rng.pareto(0.7, n), rng.standard_cauchy(n)]
    X = np.column_stack([*tails, np.round(1000 * rng.pareto(1, n))])
    encoder = in_chunks(PercentileDiscretizer(), X) if chunked else PercentileDiscretizer().fit(X)
    assert_allclose(encoder.bin_counts_, n / 32, rtol=0.1)


@pytest.mark.parametrize("max_bins", [None, 7])
@pytest.mark.parametrize("kind", COLUMNS)
def test_an_additive_model_keeps_a_code_and_its_neighbours_apart(kind, max_bins):
    X, z, codes = coded_column(kind, 20_000)
    effects, y = [3, -2, 1][: len(codes)], z.copy()
    for code, effect in zip(codes, effects, strict=True):
        y[X[:, 0] == code] = effect
    y += np.random.default_rng(2).normal(0, 0.5, len(y))
    model = AdditiveRegressor(max_bins=max_bins, random_state=0).fit(X, y)
    assert_allclose(model.predict(np.c_[codes]), effects, atol=0.35)
    real = X[~np.isin(X[:, 0], codes)]
    low, high = model.predict([[real.min()], [real.max()]])
    assert min(-low, high) > (1 if max_bins else 2)
    assert len(np.unique(model.predict(X))) <= (max_bins or 256)


def test_the_limits_of_a_scorecard_outrank_a_code():
    X, z, _ = coded_column("normal", 5000)
    y = np.where(X[:, 0] < -9, 3, z)
    sized = AdditiveRegressor(max_bins=5, min_bin_size=0.05, random_state=0).fit(X, y)
    assert np.unique(sized.predict(X), return_counts=True)[1].min() >= 250
    monotone = AdditiveRegressor(monotonic_cst={0: 1}, random_state=0).fit(X, y)
    assert (np.diff(monotone.predict(np.sort(X, axis=0))) >= 0).all()

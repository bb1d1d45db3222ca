"""Learning from chunks, and the summaries behind it."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler

from skdisc import BatchOneHotEncoder, PercentileDiscretizer, TableEncoder
from skdisc._binning import percentile
from skdisc._binning.column_values import ColumnValues
from skdisc._binning.sketch import sketch_values
from skdisc._table import categories
from skdisc._table.categories import Counts, keep_frequent, merge_counts

ENCODERS = [PercentileDiscretizer(4), BatchOneHotEncoder(), TableEncoder(4)]


def chain(encoder, chunks):
    encoder = clone(encoder)
    for chunk in chunks:
        encoder.partial_fit(chunk)
    return encoder


def tree(encoder, chunks):
    level = [encoder._summarise(chunk) for chunk in chunks]
    while len(level) > 1:
        level = [reduce(encoder._merge, level[i : i + 2]) for i in range(0, len(level), 2)]
    return clone(encoder)._fit_summary(level[0])


def assert_same(actual, expected, X):
    assert_array_equal(actual.get_feature_names_out(), expected.get_feature_names_out())
    assert (actual.transform(X) != expected.transform(X)).nnz == 0


def shares(encoder, X, weights=None):
    ids = encoder.transform(X).indices
    counts = np.bincount(ids, weights, minlength=64)
    return 64 * counts / counts.sum()


@pytest.mark.parametrize("seed", range(12))
def test_the_kernel_keeps_few_values_exactly_and_many_closely(seed):
    rng = np.random.default_rng(seed)
    n = [0, 1, 3000, 30_000][seed % 4]
    values = np.round(rng.normal(size=n), 4).astype("f4" if seed % 3 else "f8")
    values[rng.random(n) < 0.05], values[rng.random(n) < 0.3] = np.nan, 0.25
    weights = rng.integers(1, 5, n).astype(float) if seed > 3 else np.ones(n)
    given = weights.copy() if seed > 3 else None
    part = ColumnValues(np.array([0]), np.array([0, n]), values.copy(), given)
    sketch = sketch_values(part, 1, np.array([0.5]), 1)
    kept = ~np.isnan(values) & (values != 0.5)
    distinct, ids = np.unique(values[kept], return_inverse=True)
    totals = np.bincount(ids, weights[kept])
    if len(distinct) <= 4096:
        assert_array_equal(sketch["values"], distinct)
        assert_array_equal(sketch["weights"], totals)
    else:
        assert len(sketch["values"]) <= 4096
        assert np.isin(sketch["values"], distinct).all()
        ranks = np.cumsum(totals)[np.searchsorted(distinct, sketch["values"])]
        assert_allclose(np.cumsum(sketch["weights"]), ranks, atol=totals.sum() / 2048, rtol=0)


@pytest.mark.parametrize(
    ("order", "fit"),
    [("sorted", chain), ("reversed", chain), ("drifting", chain), ("narrowing", tree)],
)
def test_bins_are_even_after_a_thousand_chunks(order, fit):
    noise, time = np.random.default_rng(0).normal(size=100_000), np.linspace(0, 1, 100_000)
    X = {
        "sorted": np.sort(np.exp(5 * noise)),
        "reversed": np.sort(noise)[::-1],
        "drifting": noise + 10 * time,
        "narrowing": noise * np.exp(-30 * time),
    }[order][:, None]
    encoder = fit(PercentileDiscretizer(64), np.split(X, 1000))
    assert_allclose(shares(encoder, X), 1, atol=0.05)
    assert len(encoder._summary["sketch"]["values"]) <= 128 * 64


def test_a_heavy_value_keeps_its_own_bin_and_the_rest_stay_even():
    rng = np.random.default_rng(0)
    X = (rng.random(400_000) * (rng.random(400_000) < 0.1))[:, None]
    encoder = chain(PercentileDiscretizer(64), np.split(X, 50))
    counts = np.bincount(encoder.transform(X).indices)
    assert counts[0] == (X == 0).sum()
    assert_allclose(counts[1:], counts[1:].mean(), rtol=0.1)


@pytest.mark.parametrize("zeros", ["auto", "value", "absent", "stored"])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_small_data_gives_the_edges_of_fit(zeros, storage):
    rng = np.random.default_rng(0)
    X = np.round(rng.normal(size=(300, 4)), 1) * (rng.random((300, 4)) < 0.6)
    X[::7, 0], X[::5, 1], X[:200, 2], X[3, 3] = np.nan, -9, 0, np.inf
    X, weights = storage(X), rng.integers(0, 4, 300)
    encoder = PercentileDiscretizer(8, zeros=zeros, special_values=[-9])
    expected = clone(encoder).fit(X, sample_weight=weights)
    for rows in np.split(np.arange(300), 6):
        encoder.partial_fit(X[rows], sample_weight=weights[rows])
    assert_same(encoder, expected, X)
    for name in ("bin_edges_", "bin_counts_"):
        assert_array_equal(*(np.concatenate(getattr(e, name)) for e in (encoder, expected)))


def test_a_huge_width_costs_nothing():
    chunks = [sparse.csr_array(([1.0], [c], [0, 1]), shape=(1, 2**40)) for c in (2**39, 5)]
    assert chain(PercentileDiscretizer(), chunks).calibrated_columns_.tolist() == [5, 2**39]


def test_the_first_chunk_settles_what_zero_means():
    X = np.array([[0.0], [1], [2]])
    chunks = [sparse.csr_array(X), X]
    assert chain(PercentileDiscretizer(), chunks).bin_counts_[0].tolist() == [2, 2]
    with pytest.raises(ValueError, match="Set zeros"):
        tree(PercentileDiscretizer(), chunks)


def table():
    rng = np.random.default_rng(0)
    late = np.arange(120) >= 40
    return pd.DataFrame(
        {
            "number": rng.integers(-9, 30, 120),
            "late number": np.where(late, rng.random(120), None),
            "late text": np.where(late, rng.choice(["a", "b"], 120), None),
            "flag": np.where(late, rng.random(120) < 0.5, None),
            "flag then number": [True] * 40 + list(range(80)),
            "id": [f"u{i // 4}" for i in range(120)],
            "level": pd.Categorical(rng.integers(0, 4, 120)),
            "tags": [None] * 40 + [list("abc"[: i % 4]) for i in range(80)],
            "when": pd.date_range("2024-01-01", periods=120, freq="7h", tz="Europe/Oslo"),
            "empty": None,
        }
    )


@pytest.mark.parametrize("fit", [chain, tree])
@pytest.mark.parametrize(
    "settings",
    [
        {"hash_above": 29, "hash_bits": 4, "special_values": [-9]},
        {"hash_above": 30, "min_frequency": 4, "handle_unknown": "bucket"},
        {"encodings": {"number": "categorical", "level": "drop", "late number": "numeric"}},
        {"encodings": {"number": "passthrough", "late text": "hashed"}, "hash_bits": 3},
    ],
)
def test_a_table_in_chunks_is_encoded_as_in_fit(fit, settings):
    X, encoder = table(), TableEncoder(4, **settings)
    chunks = [X[start : start + 20].reset_index(drop=True) for start in range(0, 120, 20)]
    chunks[3] = chunks[3].iloc[:, ::-1]
    for ordered in (chunks, chunks[::-1]):
        assert_same(fit(encoder, ordered), clone(encoder).fit(X), X)


@pytest.mark.parametrize("dtype", [pl.Null, pl.String, pl.Float64, pl.Categorical])
def test_a_null_column_may_turn_out_numeric(dtype):
    nulls, X = pl.DataFrame({"a": [None]}, schema={"a": dtype}), pl.DataFrame({"a": [1, 2]})
    for start in (TableEncoder().fit, TableEncoder().partial_fit):
        assert_same(start(nulls).partial_fit(X), TableEncoder().fit(X), X)


def test_a_hashed_column_keeps_no_counts():
    encoder = chain(TableEncoder(hash_above=2), [[["a"], ["b"]], [["c"]], [["a"]]])
    assert len(encoder.fields_["x0"]) == 2**18
    assert "counts" not in encoder._summary["columns"][0]


@pytest.mark.parametrize("fit", [chain, tree])
@pytest.mark.parametrize(
    "settings", [{}, {"min_frequency": 2}, {"max_categories": 2}, {"values": [3, "a"]}]
)
def test_categories_in_chunks_are_those_of_fit(fit, settings):
    X = [[2**53 + 1, None], [3, None], [3.0, True], [0.5, False], ["a", True], [2**63 + 1, None]]
    encoder = BatchOneHotEncoder(**settings)
    assert_same(fit(encoder, [[row] for row in X]), clone(encoder).fit(X), X)


@pytest.mark.parametrize("encoder", ENCODERS[1:])
def test_dicts_may_lack_keys(encoder):
    X = [{"a": "x", "b": 1}, {"b": 2}, {"b": 2, "a": "y"}]
    for fit in (chain, tree):
        assert_same(fit(encoder, [[row] for row in X]), clone(encoder).fit(X), X)


def test_bounded_counts_find_a_value_that_comes_late():
    seen = Counts(np.arange(10), np.full(10, 5))
    for step in range(30):
        chunk = Counts(np.array([-1, 100 + step]), np.array([2, 1]))
        seen = keep_frequent(merge_counts(seen, chunk), 10)
    assert len(seen.values) == 10
    assert seen.values[seen.counts.argmax()] == -1


@pytest.mark.parametrize("encoder", ENCODERS)
def test_partial_fit_continues_from_fit_and_fit_starts_afresh(encoder):
    X = np.array([[1.0], [2], [2], [np.nan], [3], [9]])
    continued = clone(encoder).fit(X[:4]).partial_fit(X[4:])
    assert_same(continued, clone(encoder).fit(X), X)
    assert_same(continued.fit(X[:1]).partial_fit(X[1:2]), clone(encoder).fit(X[:2]), X)


def test_continuing_from_bins_is_coarse_but_weighted():
    X = np.random.default_rng(0).random((10_000, 1))
    encoder = PercentileDiscretizer(8).fit(X).partial_fit(X + 1)
    assert_allclose(encoder.bin_edges_[0], np.arange(1, 8) / 4, atol=0.07)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_summaries_are_plain_untouched_and_may_be_empty(encoder):
    X, encoder = np.arange(12.0).reshape(6, 2), clone(encoder)
    summaries = [encoder._summarise(chunk) for chunk in (X[:0], X[:3], X[:0], X[3:])]
    before = pickle.dumps([encoder, summaries])
    fitted = clone(encoder)._fit_summary(reduce(encoder._merge, summaries))
    assert pickle.dumps([encoder, summaries]) == before
    saved = skops.io.dumps(fitted)
    loaded = skops.io.loads(saved, trusted=[f"{encoder.__module__}.{type(encoder).__name__}"])
    expected = clone(encoder).fit(np.r_[X, X + 1])
    assert_same(loaded.partial_fit(X[:0]).partial_fit(X + 1), expected, X)
    with pytest.raises(ValueError, match="0 sample"):
        encoder.partial_fit(X[:0])
    with pytest.raises(ValueError, match="same columns"):
        tree(encoder, [X, X[:, :1]])


@pytest.mark.parametrize(
    ("encoder", "chunk", "message"),
    [
        *((encoder, [[1.0]], "1 features") for encoder in ENCODERS),
        (TableEncoder(), [[1, "a"]], r"column 1 holds numbers .* text"),
        (TableEncoder(), [[1, [2]]], "lists of numbers"),
        (PercentileDiscretizer(4, zeros="absent", out_bits=3), [[1, 1]], "out_bits=3"),
    ],
)
def test_a_refused_chunk_changes_nothing(encoder, chunk, message):
    encoder = clone(encoder).partial_fit([[0, 1], [0, 2]])
    before = pickle.dumps(encoder)
    with pytest.raises((TypeError, ValueError), match=message):
        encoder.partial_fit(chunk)
    assert pickle.dumps(encoder) == before


def test_what_cannot_continue_says_so():
    encoder = TableEncoder(encodings={0: StandardScaler()})
    assert not encoder._can_summarise()
    with pytest.raises(ValueError, match="fit on a sample"):
        encoder.partial_fit([[1.0]])
    given = PercentileDiscretizer.from_tables([0], [0], [0, 1], [0.0, 1.0], [0], out_bits=4)
    with pytest.raises(ValueError, match="from_tables"):
        given.partial_fit([[1.0]])
    damaged = PercentileDiscretizer().partial_fit([[1.0]])
    damaged._summary["sketch"]["bounds"] = np.array([0, 99])
    with pytest.raises(ValueError, match="damaged"):
        damaged.partial_fit([[1.0]])


def test_a_misread_file_draws_one_warning():
    X = pd.DataFrame({"price": [*map(str, range(30)), "?"]})
    with pytest.warns(UserWarning, match="price") as caught:
        chain(TableEncoder(), [X, X, X])
    assert len(caught) == 1


def growing(encoder, n_chunks, size=200):
    """Each chunk has `size` ids, of which half are new."""
    ids = [np.arange(size) + i * size // 2 for i in range(n_chunks)]
    if not isinstance(encoder, PercentileDiscretizer):
        return [np.char.add("u", part.astype(str))[:, None] for part in ids]
    starts = np.arange(size + 1)
    return [
        sparse.csr_array((np.full(size, i + 1.0), part, starts), shape=(size, 10**5))
        for i, part in enumerate(ids)
    ]


def stacked(chunks):
    return sparse.vstack(chunks) if sparse.issparse(chunks[0]) else np.vstack(chunks)


@pytest.mark.parametrize("fit", [chain, tree])
@pytest.mark.parametrize(
    "encoder",
    [
        *ENCODERS,
        PercentileDiscretizer(2, out_bits=14),
        BatchOneHotEncoder(min_frequency=2, max_categories=3000),
        *(TableEncoder(hash_above=limit, hash_bits=4) for limit in (1000, 4099, 4100)),
    ],
)
def test_growing_ids_give_the_encoder_of_fit(fit, encoder):
    chunks = growing(encoder, 40)
    X = stacked(chunks)
    assert_same(fit(encoder, chunks), clone(encoder).fit(X), X)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_growing_ids_are_merged_a_few_times_and_fitted_once(encoder, monkeypatch):
    sizes, fits = [], []

    def spy(owner, name, record):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args: record(*args) or function(*args))

    spy(categories, "merge_counts", lambda a, b: sizes.append(len(a.values) + len(b.values)))
    spy(percentile, "merge_sketches", lambda a, b, *_: sizes.append(len(a["values"])))
    chunks = growing(encoder, 256)
    encoder = clone(encoder).partial_fit(chunks[0])
    spy(type(encoder), "_adopt_summary", lambda *_: fits.append(1))
    for chunk in chunks[1:]:
        encoder.partial_fit(chunk)
    assert encoder.transform(chunks[-1]).nnz == encoder.transform(chunks[0]).nnz == 200
    assert len(fits) == 1
    assert 0 < sum(sizes) < 10 * 256 * 200  # one running total would make that 64


@pytest.mark.parametrize("encoder", ENCODERS)
def test_state_built_on_first_use_is_that_of_the_last_call(encoder):
    chunks = growing(encoder, 12)
    X = stacked(chunks)
    expected, fitted = clone(encoder).fit(X), chain(encoder, chunks[:7])
    assert fitted.transform(X).nnz
    for copied in (pickle.loads(pickle.dumps(fitted)), copy.copy(fitted), fitted):
        for chunk in chunks[7:]:
            copied.partial_fit(chunk)
        later = {"n_bins": 1, "min_frequency": 2, "handle_unknown": "bucket"}
        copied.set_params(**{name: later[name] for name in later.keys() & copied.get_params()})
        with ThreadPoolExecutor(4) as pool:
            for result in pool.map(copied.transform, [X] * 4):
                assert (result != expected.transform(X)).nnz == 0
    assert_same(fitted.fit(chunks[0]), clone(fitted).fit(chunks[0]), chunks[0])


@pytest.mark.parametrize("encoder", [*ENCODERS, PercentileDiscretizer(special_values=[0.1])])
def test_every_attribute_follows_the_last_chunk(encoder):
    fitted = chain(encoder, [np.array([[1.0], [2]]), np.array([[0.1], [5]], np.float32)])
    at_once = clone(encoder)._fit_summary(fitted._summary)
    np.testing.assert_equal(fitted.__getstate__(), at_once.__getstate__())


def test_the_chunk_that_overfills_out_bits_is_the_one_refused():
    encoder = PercentileDiscretizer(2, out_bits=13)  # room for 2730 columns
    chunks = growing(encoder, 27)
    encoder = chain(encoder, chunks[:26])
    with pytest.raises(ValueError, match="out_bits=13"):
        encoder.partial_fit(chunks[26])
    assert len(encoder.calibrated_columns_) == 2700


def test_the_chunk_that_makes_two_fields_clash_is_the_one_refused():
    encoder = chain(TableEncoder(), [[{"at": None, "at:hour": 1}]] * 2)
    with pytest.raises(ValueError, match="both named"):
        encoder.partial_fit([{"at": pd.Timestamp("2024-01-01")}])
    assert list(encoder.fields_) == ["at", "at:hour"]

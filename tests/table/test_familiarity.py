"""The warning of transform about a column that no longer resembles that of fit."""

import warnings
from functools import reduce

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline

from skdisc import TableEncoder

CITIES = ["Oslo", "Lima", "Pune"] * 100
RATES = [0.1, 0.2, 0.7] * 100
NULLS = [None] * 300


def frame(values):
    return pd.DataFrame({"steady": np.arange(len(values)) % 3, "it": values})


def said(encoder, X):
    with warnings.catch_warnings(record=True, action="always") as caught:
        encoder.transform(X)
    return "\n".join(str(warning.message) for warning in caught)


def in_chunks(encoder, X):
    return reduce(TableEncoder.partial_fit, (X[k::4] for k in range(4)), encoder)


def merged(encoder, X):
    summaries = [encoder._summarise(X[k::4]) for k in range(4)]
    return encoder._fit_summary(reduce(encoder._merge, summaries))


def continued(encoder, X):
    return encoder.fit(X[:-10]).partial_fit(X[-10:])


def from_older_file(encoder, X):
    for field in encoder.fit(X)._field_states:
        for key in ("n_rows", "n_missing", "n_cut", "n_rare"):
            field.pop(key, None)
    older = TableEncoder.__new__(TableEncoder)
    older.__setstate__(encoder.__getstate__() | {"_format_version": 1})
    return older


FITS = [TableEncoder.fit, in_chunks, merged, continued, from_older_file]


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("handle_unknown", ["ignore", "bucket"])
@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        (CITIES, [city[:2] for city in CITIES], "100% of the values have no .* 'Os'"),
        (CITIES, ["Oslo", "Lim"] * 50, "50% of the values have no .* 'Lim'"),
        (CITIES + NULLS * 9, ["Graz"] + [None] * 9, None),
        (CITIES + NULLS * 9, (["Graz"] + [None] * 9) * 20, "100% of the values have no"),
        (CITIES, ["Oslo"] * 99 + ["Graz"], None),
        (CITIES, ["Graz"] * 49, None),
        (CITIES, NULLS, "100% of the rows are missing"),
        ([*CITIES, None], NULLS, "100% of the rows are missing"),
        (RATES, NULLS, "100% of the rows are missing"),
        (RATES + NULLS, RATES + NULLS, None),
        (NULLS, CITIES, "100% of the values have no"),
        (NULLS, NULLS[4:] + CITIES[:4], None),
        ([["a", "b"], ["b"]] * 50, [["c", "d"]] * 50, "100% of the values have no .* 'c'"),
        ([["a", "b"], []] * 50, [["b"], []] * 50, None),
    ],
)
def test_a_changed_column(fit, handle_unknown, before, after, message):
    encoder, X = fit(TableEncoder(handle_unknown=handle_unknown), frame(before)), frame(after)
    for given in (X, X.to_dict("records")):
        if message is None:
            assert said(encoder, given) == ""
        else:
            with pytest.warns(UserWarning, match=f"column 'it', about {message}") as caught:
                make_pipeline(encoder).transform(given)
            assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("values", "encoding"),
    [
        (CITIES, "hashed"),
        (CITIES, CountVectorizer()),
        (RATES, "passthrough"),
        ([[1, 2]] * 300, "hashed"),
        (pd.date_range("2024-01-01", periods=300), None),
    ],
)
def test_every_encoding_notices_missing_values(values, encoding):
    encoder = TableEncoder(encodings={"it": encoding}, hash_bits=1).fit(frame(values))
    assert said(encoder, frame(values)) == ""
    assert said(encoder, frame(NULLS)).count("rows are missing") == 1
    assert (
        said(clone(encoder).set_params(encodings={1: "drop"}).fit(frame(values)), frame(NULLS))
        == ""
    )


def test_categories_that_were_narrowed_to_float32():
    X = pl.DataFrame({"rate": RATES})
    encoder = TableEncoder(encodings={"rate": "categorical"}).fit(X)
    assert "such as 0.10000000149" in said(encoder, X.cast(pl.Float32))


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("min_frequency", [1, 2, 10])
@pytest.mark.parametrize("tail", [1.1, 1.5])
def test_the_usual_flow_of_new_ids_draws_none(fit, min_frequency, tail):
    ids = np.char.add("u", np.random.default_rng(0).zipf(tail, 6000).astype(str))
    encoder = fit(TableEncoder(min_frequency=min_frequency), frame(ids[:3000]))
    for size in (50, 300, 3000):
        assert not any(said(encoder, frame(part)) for part in ids[3000:].reshape(-1, size)[:10])
    if fit is not from_older_file or min_frequency == 1:  # else it cannot know how much was cut
        assert "column 'it'" in said(encoder, frame(np.char.add("x", ids)))

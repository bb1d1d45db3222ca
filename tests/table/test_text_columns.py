"""Numbers, dates and words that a reader has left as text."""

import io
import json
from functools import reduce

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skdisc import AdditiveRegressor, TableEncoder, WideDeepRegressor, fit_stream

pytestmark = pytest.mark.filterwarnings("error")

CONTAINERS = {
    "pandas": lambda X: X,
    "objects": lambda X: X.astype(object),
    "polars": pl.from_pandas,
    "pyarrow": pa.Table.from_pandas,
    "dicts": lambda X: X.to_dict("records"),
}


def loans(n=400, seed=0):
    rng = np.random.default_rng(seed)
    opened = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 9000, n), unit="h")
    X = pd.DataFrame({"opened": opened, "rate": rng.uniform(1, 9, n).round(2)})
    X.loc[[3, 250], "rate"] = np.nan
    return X, X["rate"].fillna(12) + 3 * (opened.day_of_week >= 5) + rng.normal(0, 0.3, n)


def as_text(X, stray="#DIV/0!"):
    return pd.read_csv(io.StringIO(X.to_csv(index=False, na_rep=stray)), keep_default_na=False)


def assert_same_encoding(one, other, X, other_X):
    assert one.get_feature_names_out().tolist() == other.get_feature_names_out().tolist()
    assert_array_equal(one.transform(X).toarray(), other.transform(other_X).toarray())


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
@pytest.mark.parametrize("stray", ["#DIV/0!", "?", "n/a", "", " ", "not asked"])
def test_text_gives_the_encoding_of_the_clean_table(container, stray):
    X, _ = loans()
    text, clean = container(as_text(X, stray)), TableEncoder().fit(X)
    read = TableEncoder()
    assert_array_equal(read.fit_transform(text).toarray(), clean.transform(X).toarray())
    assert_same_encoding(clean, read, X, X)
    assert_same_encoding(clean, read, text, text)


@pytest.mark.parametrize("hash_above", [2**18, 150, 20])
@pytest.mark.parametrize("reverse", [False, True])
def test_chunks_that_a_reader_typed_one_by_one(hash_above, reverse):
    X, _ = loans()
    text = X.to_csv(index=False, na_rep="?")
    chunks = list(pd.read_csv(io.StringIO(text), chunksize=100))[:: -1 if reverse else 1]
    assert len({chunk["rate"].dtype.kind for chunk in chunks}) == 2
    clean = TableEncoder().fit(X)
    streamed = fit_stream(TableEncoder(hash_above=hash_above), lambda: [(c, None) for c in chunks])
    assert_same_encoding(clean, streamed, X, X)
    stepwise = reduce(TableEncoder.partial_fit, chunks, TableEncoder(hash_above=hash_above))
    assert_same_encoding(clean, stepwise, X, X)


def test_a_stream_is_read_as_its_whole_table_would_be():
    codes = pd.DataFrame({"code": ["250.01", "38.9"] * 10 + ["V57", "38.9"]})
    streamed = fit_stream(TableEncoder(), lambda: [(codes[:20], None), (codes[20:], None)])
    assert streamed.get_feature_names_out().tolist() == ["code=250.01", "code=38.9", "code=V57"]
    assert streamed.transform(pd.DataFrame({"code": [38.9, 1.0]})).indices.tolist() == [1]


@pytest.mark.parametrize("model", [AdditiveRegressor, WideDeepRegressor])
def test_models_take_a_csv_and_a_json_request(model):
    X, y = loans()
    clean = model(random_state=0).fit(X, y)
    read = model(random_state=0).fit(as_text(X), y)
    request = json.loads(X[:5].to_json(orient="records", date_format="iso"))
    for fitted in clean, read:
        assert_allclose(fitted.predict(request), clean.predict(X[:5]), rtol=1e-6)
        assert_allclose(fitted.predict(as_text(X)), clean.predict(X), rtol=1e-6)


def test_settings_that_need_numbers_take_their_text():
    X, y = loans()
    settings = {"max_bins": 4, "monotonic_cst": {"rate": 1}, "encodings": {"opened": "linear"}}
    clean = AdditiveRegressor(random_state=0, **settings).fit(X, y)
    read = AdditiveRegressor(random_state=0, **settings).fit(as_text(X), y)
    assert_allclose(read.predict(X), clean.predict(X))
    ages = TableEncoder(2, encodings="numeric").fit([["20"], [" 40"], ["?"]])
    assert ages.transform([[25], [35], [None]]).indices.tolist() == [0, 1, 2]


def test_a_listed_column_keeps_its_text():
    encoder = TableEncoder(encodings="categorical").fit([["2024-02-01", "1.5"]])
    assert encoder.get_feature_names_out().tolist() == ["x0=2024-02-01", "x1=1.5"]


@pytest.mark.parametrize(
    ("texts", "hours"),
    [
        (["2024-02-01T10:00:00Z", "2024-02-01 23:30Z"], [10, 23]),
        (["2024-02-01T10:00:00+02:00", "2024-07-01T23:30:00.5+02:00"], [10, 23]),
        (["2024-02-01T10:00:00+01:00", "2024-07-01T23:30:00+02:00"], [9, 21]),
        (["2024-02-01", "2024-02-01 07:00"], [0, 7]),
    ],
)
def test_hours_and_offsets(texts, hours):
    X = pd.DataFrame({"at": texts})
    encoder = TableEncoder().fit(X)
    names = encoder.get_feature_names_out()[encoder.transform(X).indices]
    assert [name for name in names if "hour" in name] == [f"at:hour={hour}" for hour in hours]


@pytest.mark.parametrize(
    ("column", "cell"),
    [("opened", "01/02/2024"), ("opened", "2024-02-30"), ("rate", "1,5"), ("rate", "high")],
)
def test_later_text_that_cannot_be_read_is_refused(column, cell):
    X, _ = loans()
    row = {"opened": "2024-02-01", "rate": "1.5"}
    with pytest.raises(TypeError, match=f"column '{column}' held .* such as '{cell}'"):
        TableEncoder().fit(X).transform([row | {column: cell}])


@pytest.mark.parametrize("spelling", ["{}.5 kg", "{}km", "<{}.5", "EUR {}.00", "{} °C", "({}.5)"])
def test_many_numbers_with_a_unit_are_refused(spelling):
    with pytest.raises(ValueError, match="with a unit"):
        TableEncoder().fit([[spelling.format(i)] for i in range(100)])


def test_one_impossible_date_is_quoted():
    with pytest.raises(ValueError, match="'0000-00-00' is not an ISO 8601 date"):
        TableEncoder().fit([["2024-02-01"], ["0000-00-00"]])


def test_words_that_are_more_than_strays_stay_categories():
    names = TableEncoder().fit([["diesel"], ["petrol"], ["1.6"]]).get_feature_names_out()
    assert names.tolist() == ["x0=1.6", "x0=diesel", "x0=petrol"]


def test_a_reader_may_turn_codes_into_numbers():
    encoder = TableEncoder().fit([["00501"], ["7"], ["A1"], ["01"], ["1"]])
    names = encoder.get_feature_names_out()
    assert names[encoder.transform([[501], [7.0], [8]]).indices].tolist() == ["x0=00501", "x0=7"]
    with pytest.raises(TypeError, match="could be the category '01' or '1'"):
        encoder.transform([[1]])
    for encoding in "categorical", "hashed":
        mixed = TableEncoder(encodings=encoding).fit([[7], ["7"], ["A1"]])
        assert len(set(mixed.transform([[7], ["7"]]).indices)) == 1
        assert mixed.transform([{"x0": 7}]).indices == mixed.transform([{"x0": "7"}]).indices


def notes(n=600, seed=0):
    rng = np.random.default_rng(seed)
    words = rng.choice(["Broken", *(f"word{i}" for i in range(30))], (n, 6))
    X = pd.DataFrame({"note": [" ".join(row) + "." for row in words]})
    return X, 3.0 * (words == "Broken").any(axis=1) + rng.normal(0, 0.1, n)


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
def test_free_text_is_one_field_of_words(container):
    X, _ = notes()
    encoder = TableEncoder(handle_unknown="error").fit(container(X))
    assert dict(encoder.fields_) == {"note": range(31)}
    rows = encoder.transform([{"note": "BROKEN, broken and new"}, {"note": None}])
    assert encoder.get_feature_names_out()[rows.indices].tolist() == ["note=broken"]
    assert rows.data.tolist() == [1]


@pytest.mark.parametrize("settings", [{}, {"hash_above": 100}, {"encodings": "text"}])
def test_a_stream_learns_words(settings):
    X, _ = notes()
    batches = [(X[start : start + 30], None) for start in range(0, len(X), 30)]
    streamed = fit_stream(TableEncoder(**settings), lambda: batches)
    assert_same_encoding(TableEncoder().fit(X), streamed, X, X)


@pytest.mark.parametrize(
    "model", [AdditiveRegressor(), AdditiveRegressor(max_bins=4), WideDeepRegressor()], ids=repr
)
def test_models_learn_from_words(model):
    X, y = notes()
    X["size"] = np.arange(len(X))
    X_test, y_test = notes(seed=1)
    assert model.set_params(random_state=0).fit(X, y).score(X_test.assign(size=1), y_test) > 0.95

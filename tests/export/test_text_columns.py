"""Spellings of categories, and numbers and dates that were text in `fit`."""

import pickle
import unicodedata
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import skdisc
from skdisc._columns.spelling import tidy
from skdisc.export import to_onnx, to_sql
from skdisc.export._sql.engines.base import SPACES
from tests.export.databases import on
from tests.export.test_onnx import session_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SEEN = ["new york", " new york\t", "Straße", "k", "K", "Café", "Cafe\u0301 ", "vf", None]
LISTED = [*SEEN, "NEW YORK", "New York", "STRASSE", "café", "CAFE\u0301", "", "other", "newyork"]
PADDED = [f"{SPACES}Café{SPACES}", "\u00a0K", "k\r\n", " NEW YORK ", "  ", " vf "]
ENCODERS = [skdisc.TableEncoder, skdisc.BatchOneHotEncoder]


def fitted(cells, encoder=None):
    X = pd.DataFrame({"x": pd.Series(cells, dtype=object)})
    y = np.random.default_rng(0).normal(size=len(X))
    return make_pipeline(encoder or skdisc.TableEncoder(), Ridge(0.1)).fit(X, y)


def check(model, database, cells, refused=()):
    X = pd.DataFrame({"x": pd.Series([*cells, *refused], dtype=object)})
    result = database.run(to_sql(model, dialect=database.dialect, keep="row"), X)
    expected = [*model.predict(X[: len(cells)]), *[np.nan] * len(refused)]
    assert_allclose(result["prediction"].to_numpy(float, na_value=np.nan), expected, atol=1e-5)
    for cell in refused:
        with pytest.raises((ValueError, TypeError)):
            model.predict(pd.DataFrame({"x": [cell]}))


def test_the_query_trims_what_the_encoder_trims():
    letters = (chr(code) for code in range(0x10000) if unicodedata.category(chr(code)) != "Cs")
    assert set(SPACES) == {letter for letter in letters if not tidy(letter)}


@on()
@pytest.mark.parametrize("encoder", ENCODERS)
def test_sql_matches_spellings_and_trims(encoder, database):
    check(fitted(SEEN * 3, encoder()), database, LISTED + PADDED)


@pytest.mark.parametrize("encoder", ENCODERS)
def test_onnx_matches_spellings(encoder):
    model = fitted(SEEN * 3, encoder())
    X = pd.DataFrame({"x": [cell for cell in LISTED if cell != ""]})
    [found] = session_of(to_onnx(model)).run(None, {"x": X.fillna("").to_numpy(object)})
    assert_allclose(found[:, 0], model.predict(X), atol=1e-5)


@on()
def test_a_model_of_an_older_format_matches_text_exactly(database):
    model = fitted(["a", "b"], skdisc.BatchOneHotEncoder(values=[["a", "b   "]]))
    model[0]._input_format = 2
    model = pickle.loads(pickle.dumps(model))  # without what it had derived
    check(model, database, ["a", "a ", "A", "b", "b   "])
    if database.dialect == "postgres":
        database.create("CHAR(4)", ["'a'", "'b'"])
        found = database.fetch(to_sql(model, dialect="postgres", keep="row"))["prediction"]
        assert_allclose(found, model.predict(database.fetch()[["x"]]), atol=1e-5)


@on()
def test_numbers_among_categories_are_text(database):
    check(fitted(["a", 7, "b", 8] * 3), database, ["a", "7", "8", "9"])


NUMBERS = [str(value) for value in np.random.default_rng(0).normal(size=80).round(3)]
NUMBERS += ["-9.9", "0.1", "0.7", "?", "#DIV/0!", "refused", "", None]


@on()
@pytest.mark.parametrize("encoding", [None, "linear", [0.1, 0.7]], ids=str)
def test_numbers_in_text(encoding, database):
    encodings = None if encoding is None else {"x": encoding}
    model = fitted(NUMBERS, skdisc.TableEncoder(encodings=encodings, special_values=[-9.9]))
    odd = [" 1.5 ", "+.5", "2.", "-1.5E-1", "1e+0", "007", "1e-999", "n/a", "NaN", "#1", "-", "x"]
    refused = ["1,234", "$5", "1.2.3", "1-2", "5 kg", "--1"]
    if database.dialect != "mysql":
        odd += ["inf", "-Infinity", "1e+999"]
    check(model, database, NUMBERS + odd, refused)

    X = pd.DataFrame({"x": [0.1, np.nextafter(0.1, 0), -9.9, 1e20, np.nan]})
    result = database.run(to_sql(model, dialect=database.dialect, keep="row"), X)
    assert_allclose(result["prediction"], model.predict(X), 1e-5, 1e-5)


@on("mysql")
def test_mysql_does_not_take_a_word_for_zero(database):
    model = fitted(list(np.arange(20.0)))
    database.create("TEXT", ["'12.0'", "'n/a'", "'1,234'"])
    found = database.fetch(to_sql(model, dialect="mysql", keep="row"))["prediction"]
    assert_allclose(found, [*model.predict(pd.DataFrame({"x": [12]})), np.nan, np.nan], atol=1e-5)


def instants(zone):
    hours = np.random.default_rng(0).integers(-(10**5), 10**6, 200).tolist()
    return [(datetime(1970, 1, 1, tzinfo=zone) + timedelta(hours=n)).isoformat() for n in hours]


@on("duckdb", "sqlite", "postgres", "mysql", "spark")
def test_dates_in_text(database):
    odd = ["2024-02-29", " 2024-03-01 12:30 ", "1900-03-01t23:59:59.9999999", "9999-12-31", "?"]
    odd += ["0001-01-01T05:00:00,5", "", None, "n/a"]
    refused = ["2023-02-29", "2024-13-01", "2024-01-00", "01/02/2024", "2024-01-01T25:00", "7"]
    check(fitted(instants(None)), database, instants(None) + odd, [*refused, "2024-01-01T00:00Z"])


@on("duckdb", "sqlite", "postgres", "mysql", "spark")
@pytest.mark.parametrize("zone", ["+00:00", "-03:30"])
def test_dates_with_offsets_in_text(zone, database):
    cells = [cell.replace("+00:00", zone) for cell in instants(UTC)]
    odd = [f"2024-03-01T00:20{end}" for end in ("Z", ":00.25+05:45", "-0330", ":59-00:45", "+02")]
    check(fitted(cells), database, [*cells, *odd, None, "?"], ["2024-03-01", "2024-03-01T00:20"])


@pytest.mark.parametrize("dialect", ["tsql", "bigquery", "snowflake", "trino", "clickhouse"])
def test_a_dialect_that_cannot_parse_the_text_is_refused(dialect):
    with pytest.raises(ValueError, match=f"field 'x'.*'{dialect}' cannot.*read its text as dates"):
        to_sql(fitted(instants(None)), dialect=dialect)


def test_onnx_takes_the_numbers_that_the_text_holds():
    model = fitted(NUMBERS)
    exported = to_onnx(model)
    assert exported.graph.input[0].doc_string == "numbers; NaN is missing"
    numbers = pd.to_numeric(pd.Series(NUMBERS), errors="coerce").to_numpy()
    [found] = session_of(exported).run(None, {"x": numbers[:, None]})
    assert_allclose(found[:, 0], model.predict(pd.DataFrame({"x": NUMBERS})), atol=1e-5)


@pytest.mark.parametrize("export", [to_sql, to_onnx])
def test_free_text_is_refused(export):
    model = fitted(["a good film", "a bad film"] * 5, skdisc.TableEncoder(encodings={"x": "text"}))
    with pytest.raises(ValueError, match="field 'x' cannot be exported, as it is free text"):
        export(model)

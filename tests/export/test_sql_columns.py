"""Each engine's own column types, and rows at the limits of those types."""

import sys
from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline

import skdisc
from skdisc.export import to_sql
from tests.export.databases import on

pytestmark = pytest.mark.filterwarnings("ignore")

LARGEST = sys.float_info.max
EXTREMES = [0, 5e-324, 1e-310, 1e-200, 1e-46, 1, 800, 1e5, 3e38, 1e39, 1e140, 1e290, LARGEST]


def memorised(X, encoding="categorical"):
    """A model that gives each row of X its own prediction, as far as the encoding can."""
    encoder = skdisc.TableEncoder(encodings=encoding)
    model = skdisc.SparseLinearRegressor(optimizer="newton", alpha=1e-6)
    return make_pipeline(encoder, model).fit(X, np.arange(len(X)) + 1.0)


def scored(model, database):
    query = to_sql(model, dialect=database.dialect, keep="row")
    return database.fetch(query)["prediction"].to_numpy(float, na_value=np.nan)


def check_as_fetched(database, column_type, cells, encoding="categorical"):
    database.create(column_type, cells)
    X = database.fetch()[["x"]]
    model = memorised(X, encoding)
    assert np.ptp(model.predict(X)) > 0.5
    assert_allclose(scored(model, database), model.predict(X), atol=1e-5)


WORDS = ["'a'", "'A'", "'ab'", "'é'", "'e'", "'€'", "'ÿ'", "'z'", "'x y'", "'ss'", "'ß'", "NULL"]
FRACTIONS = ["0.1", "0.7", "-9.9", "1234.56", "NULL"]
INTEGERS = ["0", "1", "-1", "100", "NULL"]
IDS = ["0", "9007199254740993", "9007199254740992", "18446744073709551614", "18446744073709551615"]
DAYS = ["'1901-02-28'", "'1969-12-31'", "'2024-02-29'", "'2299-12-31'", "NULL"]
INSTANTS = ["'1969-12-31 23:59:59.25'", "'2024-03-10 02:30:00.000001'", "'2024-03-10 02:30:00'"]
RECENT = ["'1999-12-31 23:59:59'", "'2024-03-10 12:30:00'", "'2024-07-01 00:00:00'"]
SPANS = ["'1 month'", "'14 months'", "'-25 months 3 days'", "'1 year 1 second'", "'90 minutes'"]
CLOCKS = ["'00:00:00'", "'12:30:00.5'", "'23:59:59'", "NULL"]
TYPES = {
    "duckdb": [
        (["TEXT COLLATE NOCASE.NOACCENT", f"ENUM({', '.join(WORDS[:-1])})"], WORDS),
        (["FLOAT", "DOUBLE", "DECIMAL(9, 2)"], FRACTIONS),
        (["TINYINT", "HUGEINT"], INTEGERS),
        (["UBIGINT"], IDS),
        (["DATE", "TIMESTAMP_S", "TIMESTAMP_MS"], [*DAYS, "'9999-12-31'", "'0001-01-01'"]),
        (["TIMESTAMP", "TIMESTAMP_NS", "TIMESTAMPTZ"], INSTANTS),
        (["INTERVAL"], SPANS),
        (["TIME"], CLOCKS),
    ],
    "sqlite": [(["TEXT COLLATE NOCASE"], WORDS), (["REAL", "NUMERIC"], FRACTIONS)],
    "postgres": [
        (["CHAR(5)", "VARCHAR(5)", 'TEXT COLLATE "und-x-icu"'], WORDS),
        (["REAL", "FLOAT8", "NUMERIC"], [*FRACTIONS, "'NaN'", "'Infinity'"]),
        (["SMALLINT"], INTEGERS),
        (["NUMERIC(20)"], IDS),
        (["DATE", "TIMESTAMP"], [*DAYS, "'9999-12-31'", "'0001-01-01'"]),
        (["TIMESTAMP", "TIMESTAMPTZ"], INSTANTS),
        (["INTERVAL"], SPANS),
        (["TIME", "TIMETZ"], CLOCKS),
    ],
    "mysql": [
        (["CHAR(5)", "VARCHAR(5) CHARACTER SET latin1", "TEXT CHARACTER SET utf16"], WORDS),
        (["ENUM('z', 'a', 'm')"], ["'a'", "'z'", "'m'"]),
        (["FLOAT", "DOUBLE", "DECIMAL(9, 2)"], FRACTIONS),
        (["TINYINT"], INTEGERS),
        (["BIGINT UNSIGNED"], IDS),
        (["DATE", "DATETIME"], [*DAYS, "'9999-12-31'", "'1000-01-01'"]),
        (["DATETIME(6)"], INSTANTS),
        (["TIMESTAMP"], RECENT),
    ],
    "spark": [
        (["CHAR(5)", "STRING COLLATE UNICODE_CI_AI"], WORDS),
        (["FLOAT", "DOUBLE", "DECIMAL(9, 2)"], FRACTIONS),
        (["DECIMAL(20)"], IDS),
        (["DATE"], [f"DATE{day}" for day in [*DAYS[:-1], "'9999-12-31'"]]),
        (["TIMESTAMP_NTZ"], [f"TIMESTAMP_NTZ{instant}" for instant in INSTANTS]),
    ],
    "clickhouse": [
        (["Nullable(String)", "LowCardinality(Nullable(String))"], WORDS),
        (["Enum('z', 'a', 'm')"], ["'a'", "'z'", "'m'"]),
        (["Nullable(Float32)", "Nullable(Float64)", "Nullable(Decimal(9, 2))"], FRACTIONS),
        (["UInt64"], IDS),
        (["Nullable(Date32)"], DAYS),
        (["DateTime64(6, 'Asia/Tokyo')"], INSTANTS),
    ],
}


@on()
def test_each_type_is_read_as_a_client_fetches_it(database, subtests):
    for column_types, cells in TYPES[database.dialect]:
        for column_type in column_types:
            with subtests.test(column_type):
                if database.dialect == "clickhouse" and column_type.startswith("Enum"):
                    database.create(column_type, cells)  # Arrow would hold its codes
                    model = memorised(pd.DataFrame({"x": ["a", "z", "m"]}))
                    assert_allclose(scored(model, database), [1, 2, 3], atol=1e-3)
                else:
                    check_as_fetched(database, column_type, cells)


@on("duckdb", "postgres", "mysql", "spark", "clickhouse")
@pytest.mark.parametrize(
    "encoder",
    [
        skdisc.TableEncoder(special_values=[-9.9]),
        skdisc.TableEncoder(encodings="linear", special_values=[-9.9]),
        skdisc.BucketOneHotEncoder([[-9.9, 0.1, 0.7]]),
        skdisc.Discretization([-9.9, 0.1, 0.7]),
        skdisc.BatchOneHotEncoder(values=[-9.9, 0.1, 0.7]),
    ],
    ids=lambda encoder: type(encoder).__name__,
)
def test_a_model_of_float64_finds_its_given_numbers_in_a_column_of_float32(encoder, database):
    X = pd.DataFrame({"x": [-12, -9.9, -3, 0.1, 0.3, 0.7, 2]})
    model = make_pipeline(encoder, LinearRegression()).fit(X, np.arange(7) % 3)
    database.load(X.astype(np.float32).assign(row=range(7)))
    assert_allclose(scored(model, database), model.predict(X.astype(np.float32)), atol=1e-5)


@on()
def test_far_dates_have_their_month_weekday_and_hour(database):
    rng = np.random.default_rng(0)
    times = pd.Series(pd.to_datetime(rng.integers(-(10**9), 2 * 10**9, 600), unit="s"))
    y = times.dt.month + times.dt.weekday + times.dt.hour + times.dt.year / 10
    model = skdisc.AdditiveRegressor(max_order=1, random_state=0).fit(times.to_frame("x"), y)
    far = ["1900-01-01T05", "1969-12-31T23:59:59", "2038-01-20", "2263-03-01T12", "2299-12-31T23"]
    if database.dialect != "clickhouse":
        far += ["1600-02-29", "9999-12-31T23:59:59"]
    X = pd.DataFrame({"x": np.array(far, "M8[us]")})
    database.load(X.assign(row=range(len(X))))
    assert_allclose(scored(model, database), model.predict(X), atol=1e-5)


@on("duckdb", "postgres", "mysql", "sqlite")
def test_a_cell_that_is_no_date_gets_null(database):
    X = pd.DataFrame({"x": [date(2020, month, 1) for month in range(1, 13)] + [None]})
    model = memorised(X, None)
    odd = ["'infinity'", "'-infinity'"]
    if database.dialect == "mysql":
        database.execute("SET sql_mode = ''")
        odd = ["'0000-00-00'", "'2020-00-00'"]
    database.create("DATE", ["'2020-01-01'", "NULL", *odd])
    expected = [*model.predict(X.iloc[[0, -1]]), np.nan, np.nan]
    assert_allclose(scored(model, database), expected, atol=1e-5)


@on("mysql")
def test_mysql_scores_a_zoned_date_only_where_its_zone_is_clear(database):
    times = [datetime(2024, 1, 1, hour) for hour in range(3)]
    naive = pd.DataFrame({"x": times})
    zoned = naive.assign(x=naive["x"].dt.tz_localize("UTC"))
    for column_type in "TIMESTAMP", "DATETIME":
        database.execute("SET time_zone = '+00:00'")
        database.create(column_type, [f"'{time}'" for time in times])
        assert_allclose(scored(memorised(zoned), database), [1, 2, 3], atol=1e-3)
        database.execute("SET time_zone = '+01:00'")
        assert np.isnan(scored(memorised(zoned), database)).all()
    assert_allclose(scored(memorised(naive), database), [1, 2, 3], atol=1e-3)


@on()
def test_text_and_labels_are_not_taken_for_syntax(database):
    texts = [
        "a\\",
        "\\n",
        "\n.",
        "'",
        "${x}",
        "${env:HOME}",
        "{x:String}",
        "%s",
        "😀",
        "東",
        "\t\v\f\a.",
    ]
    X = pd.DataFrame({"x": [f"<{text}>" for text in texts] * 5})
    y = texts * 5
    model = make_pipeline(skdisc.TableEncoder(), LogisticRegression())
    database.load(X.assign(row=range(len(X))))
    if database.dialect == "mysql":
        database.execute("SET sql_mode = 'NO_BACKSLASH_ESCAPES,ANSI_QUOTES,PIPES_AS_CONCAT'")
    assert_allclose(scored(memorised(X), database), memorised(X).predict(X), atol=1e-5)
    # A class is also part of a column's name, where these engines cannot have some letters.
    refused = {"spark": "${", "mysql": "😀"}.get(database.dialect)
    if refused:
        with pytest.raises(ValueError, match=f"output column.*'{database.dialect}' does not allow"):
            to_sql(model.fit(X, y), dialect=database.dialect)
        y = ["other" if refused in label else label for label in y]
    result = database.fetch(to_sql(model.fit(X, y), dialect=database.dialect, keep="row"))
    assert result["prediction"].tolist() == model.predict(X).tolist() == y
    assert list(result)[2:] == [f"probability_{label}" for label in model.classes_]


@on()
def test_columns_may_have_the_names_that_the_query_uses(database):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 5)))
    X.columns = ["v1", "v0", "v3", "vs0", "raw"]
    model = memorised(X, None)
    result = database.run(to_sql(model, dialect=database.dialect, keep=["row", *X]), X)
    assert_allclose(result["prediction"], model.predict(X), atol=1e-5)


def extreme_models():
    def crossed(last, **settings):
        encoder = skdisc.TableEncoder(**settings)
        return make_pipeline(encoder, skdisc.SparseKernelExpander("a^b"), last)

    return {
        "additive": skdisc.AdditiveRegressor("poisson", encodings="linear", crosses="a^b"),
        "bins": skdisc.AdditiveRegressor("gamma", max_order=1),
        "bare": skdisc.SparseLinearRegressor(loss="poisson", optimizer="newton"),
        "theirs": LinearRegression(),
        "float32": crossed(skdisc.SparseLinearRegressor(optimizer="newton"), encodings="linear"),
        "float64": crossed(
            skdisc.SparseLinearClassifier(optimizer="newton"),
            encodings="passthrough",
            dtype=np.float64,
        ),
    }


@on()
@pytest.mark.parametrize("kind", extreme_models())
def test_no_extreme_number_aborts_the_query(kind, database):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(0, 0.01, 200), "b": np.repeat([-30.0, 30], 100)})
    y = np.exp(80 * X["a"] + X["b"] / 90 + X["a"] * X["b"] + rng.normal(0, 0.1, 200))
    model = extreme_models()[kind]
    model.fit(X, np.digitize(y, [0.7, 1.5]) if kind == "float64" else y)
    values = np.r_[EXTREMES, np.negative(EXTREMES), np.nan]
    if database.dialect != "mysql":
        values = np.r_[values, np.inf, -np.inf]
    new = pd.DataFrame({"a": np.tile(values, 3), "b": np.r_[values, 0 * values + 1, values[::-1]]})
    new = new.replace([np.inf, -np.inf], np.nan) if database.dialect == "mysql" else new
    result = database.run(to_sql(model, dialect=database.dialect, keep="row"), new)
    found = result.iloc[:, -1].to_numpy(float, na_value=np.nan)
    for row, value in enumerate(found):
        own = new.iloc[[row]]
        try:
            expected = getattr(model, "predict_proba", model.predict)(own).flat[-1]
        except ValueError:
            # It refuses a product that overflows float32, which the query may still compute.
            assert np.isnan(value) or np.isfinite(own).all(axis=None)
            continue
        is_infinite = np.isinf(expected) and database.dialect == "mysql"
        if not (np.isnan(value) and (is_infinite or own.abs().max(axis=None) > 1e150)):
            assert_allclose(value, expected, 1e-4, 1e-5, err_msg=str(own))


@on()
def test_no_extreme_offset_aborts_the_query(database):
    X = pd.DataFrame({"x": np.arange(20.0)})
    model = skdisc.SparseLinearRegressor(loss="poisson", optimizer="newton")
    model.fit(X, X["x"], offset=np.zeros(20))
    new = pd.DataFrame({"x": 1.0, "shift": [5e-324, -1e300, -745, 1e300, LARGEST, np.nan]})
    query = to_sql(model, dialect=database.dialect, keep="row", offset="shift")
    found = database.run(query, new)["prediction"].to_numpy(float, na_value=np.nan)
    infinity = np.nan if database.dialect == "mysql" else np.inf
    rate = model.predict(X[1:2], offset=0)[0]
    assert_allclose(found, [rate, 0, 0, infinity, np.nan, np.nan], 1e-5, 1e-300)


@on("postgres")
def test_a_numeric_beyond_any_double_is_read_as_a_client_converts_it(database):
    X = pd.DataFrame({"x": [0, np.inf, -np.inf, 1]})
    database.create("NUMERIC", ["1e-400", "1e400", "-1e400", "1"])
    assert_allclose(scored(memorised(X), database), [1, 2, 3, 4], atol=1e-3)

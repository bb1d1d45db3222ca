"""The same values give the same model, whatever holds them."""

import datetime as dt
import pickle
import time
import uuid
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dateutil import tz
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.preprocessing import OrdinalEncoder, TargetEncoder

from skdisc import (
    BatchOneHotEncoder,
    Discretization,
    PercentileDiscretizer,
    SparseLinearClassifier,
    SparseLinearRegressor,
    TableEncoder,
)
from skdisc._columns.column import object_array
from skdisc._columns.zones import find_zone, local_seconds, zone_name
from skdisc._training.batches import check_groups

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MONTHS = pd.period_range("2023-11", periods=3, freq="M")
BANDS = pd.IntervalIndex.from_breaks([-5, 0, 18, 65])
SPANS = pd.interval_range(pd.Timestamp("2024-01-01", tz="Asia/Tokyo"), periods=3, closed="left")
# Three values of each kind, and the Arrow types that may hold them.
KINDS = {
    "booleans": ([False, True, True], [pa.bool_(), pa.bool8()]),
    "small": ([0, 3, 100], [pa.int8(), pa.uint32(), pa.float32(), pa.decimal128(5, 2)]),
    "large": ([2**62 + 1, 2**62 + 2, 2**62 + 3], [pa.int64(), pa.uint64(), pa.decimal128(20)]),
    "floats": ([-0.5, 0.1, 7.25], [pa.float64()]),
    "long": ([Decimal(10**20 + i) for i in range(3)], [pa.decimal128(38), pa.decimal128(38, 4)]),
    "fine": ([Decimal(f"0.1{i:024}") for i in range(3)], [pa.decimal128(38, 30)]),
    "text": (["0", "1", "é" * 9], [pa.string(), pa.large_string(), pa.string_view(), pa.json_()]),
    "uuids": ([uuid.UUID(int=255**i) for i in range(3)], [pa.uuid()]),
    "periods": (list(MONTHS), [pa.array(MONTHS.array).type]),
    "intervals": (list(BANDS), [pa.array(BANDS.astype("interval[float64]").array).type]),
}
with suppress(TypeError):  # pandas before 3.1 cannot hand such intervals to Arrow
    KINDS["spans"] = list(SPANS), [pa.array(SPANS.array).type]
NUMERIC = ("booleans", "small", "large", "floats", "long")


def arrow_array(values, kind):
    name = getattr(kind, "extension_name", "")
    if name.startswith("pandas"):
        return pa.array(pd.array(values, kind.to_pandas_dtype()))
    stored = {"arrow.uuid": lambda value: value.bytes, "arrow.bool8": lambda value: -2 * value}
    values = [None if value is None else stored.get(name, lambda v: v)(value) for value in values]
    return pa.array(values, kind.storage_type).cast(kind) if name else pa.array(values, kind)


def series_of(name, picks):
    """The picked values in each one-dimensional container; a pick of 3 is a missing value."""
    distinct, arrow_types = KINDS[name]
    values, missing = [[*distinct, None][pick] for pick in picks], np.array(picks) == 3
    result = [values, object_array(values), pd.Series(values, dtype=object)]
    result.append(np.ma.array(np.array([distinct[pick % 3] for pick in picks]), mask=missing))
    categories = list(dict.fromkeys(distinct))
    codes = [-1 if value is None else categories.index(value) for value in values]
    result.append(pd.Series(pd.Categorical.from_codes(codes, categories)))
    result.append(pd.Series(pd.array(object_array(values).tolist())))
    for kind in arrow_types:
        plain = arrow_array([distinct[0], *values], kind)[1:]
        coded = pa.DictionaryArray.from_arrays(
            pa.array([0, *picks], pa.uint8(), mask=np.r_[False, missing]),
            arrow_array(distinct, kind),
        )[1:]
        result += [plain, pl.Series(plain)]
        for array in (plain, coded):
            chunks = pa.chunked_array([array[:2], array[:0], array[2:]])
            result += [chunks, pd.Series(pd.arrays.ArrowExtensionArray(chunks))]
    return result


def tables_of(name, picks):
    for series in series_of(name, picks):
        if isinstance(series, list):
            yield [[value] for value in series]
            yield [{"a": value} for value in series]
        elif isinstance(series, np.ndarray):
            yield series[:, None]
            yield list(series[:, None])
        elif isinstance(series, pa.Array):
            yield pa.record_batch({"a": series})
        elif isinstance(series, pa.ChunkedArray):
            yield pa.table({"a": series})
        else:
            yield series.to_frame("a")


def assert_same(one, other):
    assert one.shape == other.shape
    assert (one != other).nnz == 0


@pytest.mark.parametrize("name", KINDS)
@settings(max_examples=3, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(0, 3), max_size=9).flatmap(lambda x: st.permutations([0, 1, 2, 3, *x])))
def test_every_container_gives_the_same_matrix(name, picks):
    tables = list(tables_of(name, picks))
    encoders = [TableEncoder(encodings={0: method}) for method in ("categorical", "hashed")]
    if name == "periods" or name in NUMERIC:
        encoders.append(TableEncoder(3, encodings={0: "numeric"}))
    if name in NUMERIC:
        encoders.append(PercentileDiscretizer(3))
    if name != "periods":
        encoders.append(BatchOneHotEncoder())
    for encoder in encoders:
        expected, takes_dicts = encoder.fit_transform(tables[0]), isinstance(encoder, TableEncoder)
        if encoder in encoders[:2]:
            assert len(set(expected.indices)) == len(set(KINDS[name][0])) + 1
        for table in tables:
            if table is tables[1] and not takes_dicts:
                continue
            fitted = clone(encoder)
            assert_same(fitted.fit_transform(table), expected)
            assert_same(fitted.transform(tables[0]), expected)
            if takes_dicts and hasattr(fitted, "feature_names_in_"):
                assert_same(fitted.transform(tables[1]), expected)
            if encoder is encoders[0]:
                assert_same(fitted.partial_fit(tables[0]).transform(table), expected)


PICKS = [1, 0, 2, 2, 1, 0, 0, 1]
X = np.eye(8)


@pytest.mark.parametrize("name", ["booleans", "small", "large", "text"])
def test_labels_keep_their_values_in_every_container(name):
    distinct = KINDS[name][0]
    model = SparseLinearClassifier(alpha=1e-4, class_weight={distinct[1]: 3}, random_state=0)
    every = series_of(name, PICKS)
    coef, score = model.fit(X, every[0]).coef_, model.score(X[::-1], every[0])
    for y in every:
        assert model.fit(X, y).classes_.tolist() == sorted(set(distinct))
        assert (model.classes_.dtype == bool) == (name == "booleans")
        np.testing.assert_array_equal(model.coef_, coef)
        assert model.score(X[::-1], y) == score
    for y in series_of(name, [*PICKS[1:], 3]):
        for method in (model.fit, model.score, model.partial_fit):
            with pytest.raises(ValueError, match=r"NaN|missing"):
                method(X, y)


@pytest.mark.parametrize("argument", ["y", "sample_weight", "offset"])
@pytest.mark.parametrize("name", ["booleans", "small"])
def test_numbers_per_row_in_every_container(name, argument):
    model, others = SparseLinearRegressor(alpha=1e-4, random_state=0), {"y": np.arange(8.0)}
    results = set()
    for values in series_of(name, PICKS):
        arguments = others | {argument: values}
        results.add((*model.fit(X, **arguments).coef_, model.score(X, **arguments)))
    assert len(results) == 1
    for values in series_of(name, [*PICKS[1:], 3]):
        for method in (model.fit, model.score):
            with pytest.raises(ValueError, match=r"(?i)nan"):
                method(X, **others | {argument: values})


@pytest.mark.parametrize("name", ["small", "large", "long", "text", "uuids"])
def test_groups_in_every_container(name):
    for picks in (PICKS, [3, *PICKS, 3]):
        for groups in series_of(name, picks):
            assert check_groups(groups, len(picks)).tolist() == picks


def test_a_missing_label_is_never_a_class():
    with pytest.raises(ValueError, match="nan at row 7"):
        SparseLinearClassifier().fit(X, [*"abababa", np.nan])
    encoder = TableEncoder(encodings={0: TargetEncoder()})
    with pytest.raises(ValueError, match="NaN"):
        encoder.fit(np.zeros((20, 1)), np.ma.masked_equal(np.arange(20.0) / 3, 1))


def test_class_weight_by_label():
    def coef(labels, class_weight):
        model = SparseLinearClassifier(alpha=1e-4, class_weight=class_weight, random_state=0)
        return model.fit(X, np.array(labels)[np.arange(8) % 2]).coef_.tolist()

    expected = coef(["a", "b"], {"b": 9})
    assert expected != coef(["a", "b"], None)
    assert coef(["0", "1"], {"0": 1, "1": 9}) == coef(["0", "1"], {0: 1, 1: 9}) == expected
    assert coef([False, True], {1: 9}) == coef(["01", "1"], {"1": 9, "01": 1}) == expected
    with pytest.raises(ValueError, match=r"not in class_weight, which lists \['1'\]"):
        coef([0, 1], {"1": 9})


def test_an_extension_that_pyarrow_does_not_know_is_found_in_the_schema():
    metadata = {"ARROW:extension:name": "pandas.period", "ARROW:extension:metadata": '{"freq":"M"}'}
    table = pa.table([MONTHS.asi8], schema=pa.schema([pa.field("a", pa.int64(), True, metadata)]))
    frame = pd.DataFrame({"a": MONTHS})
    assert_same(TableEncoder().fit_transform(table), TableEncoder().fit_transform(frame))


def test_long_decimals_stay_apart_in_lists_and_for_a_transformer():
    ids = KINDS["long"][0]
    assert TableEncoder().fit_transform([[ids], [ids[:1]]]).toarray().tolist() == [
        [1] * 3,
        [1, 0, 0],
    ]
    encoder = TableEncoder(encodings={0: OrdinalEncoder()})
    assert encoder.fit_transform([[one] for one in ids]).toarray().ravel().tolist() == [0, 1, 2]


@pytest.mark.filterwarnings("error::UserWarning")
def test_known_decimals_and_intervals_do_not_count_as_unseen():
    ids, floats = KINDS["long"][0], list(BANDS.astype("interval[float64]"))
    for learned, given_now in [(ids, ids), (list(BANDS), floats)]:
        encoder = TableEncoder().fit([[learned]] * 60)
        assert encoder.transform([[given_now]] * 60).sum() == 180


def test_an_older_encoder_reads_values_as_it_learned_them():
    def older(table, method):
        encoder = TableEncoder(encodings={0: method}).fit(table)
        encoder._input_format = 1
        return pickle.loads(pickle.dumps(encoder))

    floats = BANDS.astype("interval[float64]")
    for learned, given_now in [
        ([[1e20]] * 3, [[one] for one in KINDS["long"][0]]),
        ([[str(band)] for band in floats], pd.DataFrame(floats)),
        (pa.table({"a": MONTHS.asi8}), pa.table({"a": pa.array(MONTHS.array)})),
    ]:
        for method in ("categorical", "hashed"):
            encoder = older(learned, method)
            expected = encoder.transform(learned)
            assert_same(encoder.transform(given_now), expected)
            assert_same(encoder.partial_fit(given_now).transform(given_now), expected)


@pytest.mark.parametrize(
    ("rows", "dtype", "expected"),
    [
        ([[9], [0.1, 2], None, [], [None]], pl.List(pl.Float32), [[0, 1], None, [], [2]]),
        ([[9, 9], [0, 2], None], pl.Array(pl.Float32, 2), [[0, 1], None]),
        ([[], [[0], None, [2]], None], pl.List(pl.List(pl.Float32)), [[[0], None, [1]], None]),
        ([[], None, []], pl.List(pl.Float32), [None, []]),
        ([[1]], pl.List(pl.Float32), []),
    ],
)
def test_polars_lists_keep_their_shape(rows, dtype, expected):
    result = Discretization([0.1]).transform(pl.Series("a", rows, dtype, strict=False)[1:])
    assert (result.name, result.to_list()) == ("a", expected)
    assert str(result.dtype) == str(dtype).replace("Float32", "Int64")


class Seasons(dt.tzinfo):
    def utcoffset(self, when):
        return dt.timedelta(hours=3) + self.dst(when)

    def dst(self, when):
        return dt.timedelta(minutes=30 if when is not None and 4 <= when.month < 9 else 0)


@pytest.fixture
def local_zone(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield tz.tzlocal()
    time.tzset()


def assert_same_clock(zone):
    seconds = np.arange(1.6e9, 1.64e9, 20_011)
    times = [dt.datetime.fromtimestamp(second, zone) for second in seconds]
    shown = [time.replace(tzinfo=dt.UTC).timestamp() for time in times]
    assert local_seconds(seconds, find_zone(zone_name(zone))).tolist() == shown
    rows = [{"a": time} for time in times[::50]]
    encoder = pickle.loads(pickle.dumps(TableEncoder(4).fit(rows)))
    assert_same(encoder.transform(rows), encoder.transform(tuple(rows)))
    names = encoder.get_feature_names_out()[encoder.transform(rows).indices]
    assert [name for name in names if "hour" in name] == [f"a:hour={t.hour}" for t in times[::50]]


@pytest.mark.parametrize(
    "zone", [tz.gettz("Europe/Paris"), tz.tzstr("EST5EDT"), tz.tzoffset(None, -5430), Seasons()]
)
def test_any_tzinfo_is_a_time_zone(zone):
    assert_same_clock(zone)


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="needs TZ")
@pytest.mark.parametrize(
    "local_zone", ["Europe/Paris", "CET-1CEST,M3.5.0,M10.5.0/3"], indirect=True
)
def test_the_local_zone_is_saved_for_other_machines(local_zone):
    assert_same_clock(local_zone)

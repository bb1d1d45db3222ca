"""Every container gives the same cells."""

import datetime as dt
import subprocess
import sys
from collections import Counter
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from skdisc._columns.column import object_array
from skdisc._columns.from_numpy import read_array
from skdisc._columns.table import read_table
from skdisc._columns.zones import local_seconds
from skdisc._table.categories import count_categories, lookup_table
from skdisc._table.field_plan import FieldRule
from skdisc._table.one_hot import EncodingPlan

seeded = settings(max_examples=40, deadline=None, derandomize=True, database=None)
texts = st.none() | st.text(max_size=30) | st.sampled_from(["", "nan", "\0", "a\0", "x" * 13])
MASK = 2**64 - 1


def column_of(X):
    return read_table(X, 1).column(0)


def in_chunks(array, skip):
    """Sliced, so that offsets and validity bits do not start at zero."""
    middle = (skip + len(array)) // 2
    return pa.table({"a": pa.chunked_array([array[skip:middle], array[:0], array[middle:]])})


@seeded
@given(st.lists(texts, min_size=12, max_size=40), st.integers(0, 11))
def test_text_in_every_container(values, skip):
    plain = pa.array(values, pa.string())
    arrays = [pa.array(values, kind) for kind in (pa.large_string(), pa.string_view(), pa.binary())]
    arrays += [plain, plain.dictionary_encode(), plain.dictionary_encode(null_encoding="encode")]
    tables = [in_chunks(array, skip) for array in arrays]
    for dtype in (object, "string[python]", "string[pyarrow]", "category"):
        tables.append(pd.DataFrame({"a": pd.Series(values, dtype=dtype)}).iloc[skip:])
    for dtype in (pl.String, pl.Categorical, pl.Object):
        tables.append(pl.DataFrame({"a": pl.Series(values, dtype=dtype)})[skip:])
    tables += [[[value] for value in values[skip:]], [{"a": value} for value in values[skip:]]]
    for table in tables:
        assert column_of(table).cells.to_list() == values[skip:]


@pytest.mark.parametrize(
    "code", ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
)
def test_numbers_in_every_container(code):
    dtype = np.dtype(code)
    limits = {"b": (0, 1), "f": (-np.inf, 0.25)}.get(dtype.kind)
    limits = limits or (np.iinfo(dtype).min, np.iinfo(dtype).max)
    values = np.array([*limits, 0, 1, 0] * 60, dtype)
    missing = np.arange(len(values)) % 7 == 0
    with_gaps = np.where(missing, None, values.astype(object)).tolist()
    unaligned = np.frombuffer(b"\0" + values.tobytes(), dtype, offset=1)
    for array in (
        values,
        values.astype(dtype.newbyteorder()),
        unaligned,
        values[::-1].copy()[::-1],
    ):
        assert column_of(array[:, None]).cells.to_list() == values.tolist()
    arrow = in_chunks(pa.array(values, mask=missing), 3)
    tables = [arrow, pl.from_arrow(arrow), np.ma.array(values, mask=missing)[3:, None]]
    if code != "f2":
        assert column_of(sparse.csr_array(values[:, None])).cells.to_list() == values.tolist()
        tables.append(pd.DataFrame({"a": pd.array(values)}).mask(missing[:, None]).iloc[3:])
    for table in tables:
        assert column_of(table).cells.to_list() == with_gaps[3:]


@seeded
@given(st.lists(st.none() | st.lists(texts, max_size=4), min_size=6, max_size=20))
def test_lists_in_every_container(rows):
    rows = [*rows, ["last"]]
    arrays = [pa.array(rows, kind(pa.string())) for kind in (pa.list_, pa.large_list, pa.list_view)]
    tables = [in_chunks(array, 3) for array in arrays]
    tables += [pl.from_arrow(tables[0]), tables[0].to_pandas(), tables[0].to_pylist()]
    for table in tables:
        column = column_of(table)
        assert column.to_numpy("text", None).tolist() == [row or [] for row in rows[3:]]


def test_items_under_a_null_list_are_skipped():
    lists = pa.ListArray.from_arrays(
        [0, 2, 4, 5], [1, 2, 3, 4, 5], mask=pa.array([0, 1, 0], "int8").cast("bool")
    )
    column = column_of(pa.table({"a": lists}))
    assert (column.cells.to_list(), column.starts.tolist()) == ([1, 2, 5], [0, 2, 2, 3])
    fixed = pa.array([[0, 0], [1, 2], None, [3, 4]], pa.list_(pa.int8(), 2))[1:]
    column = column_of(pa.table({"a": fixed}))
    assert (column.cells.to_list(), column.starts.tolist()) == ([1, 2, 3, 4], [0, 2, 2, 4])


@pytest.mark.parametrize(
    ("value", "seconds", "kind"),
    [
        (dt.datetime(1969, 12, 31, 23, 59, 58, 123000), -2 + 0.123, "dates"),
        (dt.date(1970, 1, 3), 172_800, "dates"),
        (dt.datetime(1970, 1, 2, tzinfo=ZoneInfo("Asia/Tokyo")), 54_000, "dates with a time zone"),
        (dt.timedelta(days=-1, milliseconds=7), -86_400 + 0.007, "durations"),
        (dt.time(1, 0, 1), 3601, "times of day"),
        (Decimal("1.25"), 1.25, "numbers"),
    ],
)
def test_times_are_seconds_everywhere(value, seconds, kind):
    data = {"a": [value, None]}
    frame = pd.DataFrame(data)
    for table in (
        frame,
        frame.astype(object),
        pl.DataFrame(data),
        pa.table(data),
        [[value], [None]],
    ):
        column = column_of(table)
        assert (column.cells.to_list(), column.kind) == ([seconds, None], kind)
        assert column.zone == ("Asia/Tokyo" if "zone" in kind else None)


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu"])
def test_local_seconds_follow_the_clock_changes(zone):
    instants = pd.date_range("2021-01-01", "2022-01-01", freq="17min", tz="UTC", unit="s")
    expected = instants.tz_convert(zone).tz_localize(None).asi8
    np.testing.assert_array_equal(local_seconds(instants.asi8 * 1.0, ZoneInfo(zone)), expected)


@seeded
@given(st.lists(texts | st.integers(-(2**63), MASK) | st.floats(allow_nan=False) | st.booleans()))
def test_counts_match_a_counter(values):
    values = values + values[::2]
    seen = count_categories(read_array(object_array(values), "it"))
    assert dict(zip(seen.values.tolist(), seen.counts.tolist(), strict=True)) == Counter(values)


def mix64(x):
    x = (x + 0x9E3779B97F4A7C15) & MASK
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & MASK
    x = (x ^ x >> 27) * 0x94D049BB133111EB & MASK
    return x ^ x >> 31


def plain_hash(value):
    if isinstance(value, str):
        text = value.encode()
        word, tag = int.from_bytes(text[:8], "little"), len(text)
        for start in range(8, len(text), 8):
            word = mix64(word) ^ int.from_bytes(text[start : start + 8], "little")
    elif value is None:
        word, tag = 0, -1
    elif -(2**63) <= value < 2**64 and value == int(value):
        word, tag = int(value) & MASK, -2 if value < 2**63 else -3
    else:
        word, tag = int(np.float64(value).view(np.uint64)), -4
    return mix64(word ^ mix64(tag & MASK)) % 2**62


def hashes(values):
    cells = read_array(object_array(values), "it").cells
    return EncodingPlan([FieldRule("hashed", 2**62, "it")]).positions(0, cells, 1).tolist()


@seeded
@given(st.lists(texts | st.integers(-(2**63), MASK) | st.floats(allow_nan=False)))
def test_hash_matches_its_definition(values):
    assert hashes(values) == [plain_hash(value) for value in values]


def test_hash_is_pinned():
    assert hashes([None, 0, -1, 2**63, 0.5, "", "a", "héllo, wide world"]) == [
        2144288087954583863,
        2062012066258027050,
        86066801628284986,
        3005732459967373558,
        2742928060721805364,
        2812178212566171247,
        2162395889855803198,
        2918724957008500369,
    ]


def test_lookup_tells_texts_with_one_hash_apart():
    def word(text):
        return int.from_bytes(text, "little")

    tail = mix64(word(b"aaaaaaaa")) ^ word(b"bbbbbbbb") ^ mix64(word(b"cccccccc"))
    twins = [b"aaaaaaaabbbbbbbb", b"cccccccc" + tail.to_bytes(8, "little")]
    assert len(set(hashes(twins))) == 1
    plan = EncodingPlan([FieldRule("categorical", 1, "it", table=lookup_table(twins[:1]))])
    cells = read_array(object_array(twins), "it").cells
    assert plan.positions(0, cells, 1).tolist() == [0, -1]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[1], [{"b": 2}]], "row 1 of column 0"),
        ([[1], [10**30 + 1]], "beyond 64 bits in row 1"),
        ([[[1]], [[[2]]]], "flat list"),
        ([[1], [None], [dt.date(2020, 1, 1)]], "mixed in column 0: 1 in row 0 and .* in row 2"),
        ([[1, 2], [3]], "same length"),
        ([{"a": 1}, [1]], "row 1 is not"),
        ({"a": 1}, r"Pass \[X\]"),
        ([1, 2], "Reshape your data"),
        (pa.table({"a": [{"b": 1}]}), "row 0 of column 'a'"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "duplicate column names"),
        (pa.table([[1], [2]], names=["a", "a"]), "duplicate column names"),
        (sparse.csr_array((1, 2**40)), "fewer columns"),
    ],
)
def test_bad_tables_are_refused(X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        column_of(X)


def test_pandas_and_polars_need_no_pyarrow():
    script = """
import sys

class NoArrow:
    def find_spec(self, name, path=None, target=None):
        if name == "pyarrow":
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, NoArrow())
import pandas, polars
from skdisc import Discretization, TableEncoder
data = {"a": ["x", None, "y"], "b": [1.5, None, 3.0], "c": [["p"], [], ["p", "q"]]}
encoder = TableEncoder(2).fit(pandas.DataFrame(data))
lists = polars.Series([[1.0], [2.0, 3.0], None])
assert Discretization([1.5]).transform(lists).to_list() == [[0], [1, 1], None]
print(encoder.transform(polars.DataFrame(data)).indices.tolist(), "pyarrow" in sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.strip() == "[0, 3, 6, 2, 5, 1, 4, 6, 7] False", result.stderr

"""Files as spreadsheets and Windows save them, read with no cleaning."""

import csv
import io
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.csv as pc
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline

from skdisc import BatchOneHotEncoder, TableEncoder, fit_stream

HEADER = ["age", "job", "price", "city"]
ROWS = [
    [str(20 + i % 17), ["cook", "pilot", ""][i % 3], f"{1000 + 7 * i}.5", ["Köln", "Oslo"][i % 2]]
    for i in range(40)
]
NULLS = pc.ConvertOptions(strings_can_be_null=True)
READERS = {
    "pandas": lambda data, sep: pd.read_csv(data, sep=sep),
    "polars": lambda data, sep: pl.read_csv(data, separator=sep),
    "pyarrow": lambda data, sep: pc.read_csv(data, None, pc.ParseOptions(delimiter=sep), NULLS),
}


@pytest.fixture(params=READERS)
def read(request):
    return lambda text, sep=",": READERS[request.param](io.BytesIO(text.encode()), sep)


def saved(rows=(HEADER, *ROWS), sep=",", end="\n"):
    return "".join(sep.join(row) + end for row in rows)


def said(X, **settings):
    with warnings.catch_warnings(record=True, action="always") as caught:
        TableEncoder(**settings).fit(X)
    return "\n".join(str(warning.message) for warning in caught)


@pytest.mark.parametrize("sep", ",;\t|")
@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_readers_and_spellings_agree(read, sep, start, end):
    expected = TableEncoder().fit_transform(pd.read_csv(io.StringIO(saved())))
    table = read(start + saved(sep=sep, end=end), sep)
    assert said(table) == ""
    np.testing.assert_array_equal(TableEncoder().fit_transform(table).toarray(), expected.toarray())


@pytest.mark.parametrize(("sep", "used"), [(";", ","), ("\t", ","), ("|", ","), (",", ";")])
def test_wrong_separator(read, sep, used):
    for n_columns in 2, 4:
        table = read(saved([row[:n_columns] for row in (HEADER, *ROWS)], sep), used)
        with pytest.raises(ValueError, match="its own separator"):
            TableEncoder().fit(table)


def test_semicolons_and_decimal_commas_split_at_the_commas():
    text = saved(sep=";").replace(".", ",")
    with pytest.raises(ValueError, match="its own separator"):
        TableEncoder().fit(pd.read_csv(io.StringIO(text)))


@pytest.mark.parametrize(
    ("spelling", "fix"),
    [
        ("{},5", "decimal"),
        ("{}.234,5", "thousands"),
        ("{},234.5", "thousands"),
        ("{}\xa0234", "thousands"),
        ("{}'234.50", "thousands"),
        ("${}.50", "units"),
        ("{} %", "units"),
        ("\u2212{}", "convert"),
        ("{}/02/2024", "to_datetime"),
        ("{}.02.2024 13:05", "to_datetime"),
        ("2/{}/24 1:05 PM", "to_datetime"),
        ("{}-Feb-24", "to_datetime"),
        ("February {}, 2024", "to_datetime"),
        ("2024/02/{}", "to_datetime"),
    ],
)
def test_numbers_and_dates_left_as_text(read, spelling, fix):
    rows = [["n", "value"], *([str(i), spelling.format(i)] for i in range(1, 21))]
    table = read(saved(rows, ";"), ";")
    for fit in TableEncoder().fit, TableEncoder().partial_fit:
        with pytest.raises(ValueError) as caught:
            fit(table)
        for part in ("column 'value'", repr(spelling.format(1)), fix):
            assert part in str(caught.value)
    assert said(table, encodings={"value": "categorical"}) == ""


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        (["0", "1", "?", "?", "NA"], "'?'"),
        ([" 39", " 50"], "' 39'"),
        ([1, 2, "2"], "'2'"),
        (["20240201", "20231231"], "column 'value', such as '20240201', may be dates"),
        (["20240201093000"], "dates"),
    ],
)
def test_a_stray_value_is_shown(values, shown):
    assert shown in said([{"value": value} for value in values])


@pytest.mark.parametrize(
    "values",
    [
        ["117961", "00501", "-1", None],
        ["12345678"] * 50 + ["12e45678", "68fd1e64"],
        ["1.2.10", "1.3.11", "2.1.12"],
        ["10.0.0.1", "192.168.1.20"],
        ["20240201", "20241301", "20240202"],
        [f"u{i // 2}" for i in range(200)],
        [f"u{min(i, 140)}" for i in range(200)],
        [f"u{i}" for i in range(20)],
        ["may", "jun", "1-12"],
        ["?", ""],
        ["250.01", "428", "V57", "38.9"] * 5,
        ["09:00", "12:30", "9-12"],
        ["0", "1", "2", "3+"],
        ["36 months", "60 months"],
        ["1.1", "1.9", "1.10"],
        [f"{1000 + i} {chr(65 + i % 20)}B" for i in range(100)] * 2,
        ["Paris, France", "Oslo, Norway"] * 10,
    ],
)
def test_ids_and_words_draw_no_warning(values):
    assert said(pd.DataFrame({"value": values})) == ""


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_byte_order_mark_in_a_name(encoding):
    rows = list(csv.DictReader(io.StringIO(saved().encode("utf-8-sig").decode(encoding))))
    assert "utf-8-sig" in said(rows)
    encoder = TableEncoder().fit(pd.read_csv(io.StringIO(saved())))
    with pytest.warns(UserWarning, match="utf-8-sig"), pytest.raises(ValueError, match="names"):
        encoder.transform(pd.DataFrame(rows))


def test_untidy_sheets(read):
    assert "header=None" in said(read(saved(ROWS)))
    with pytest.raises(ValueError, match="'price' holds its own name"):
        said(read(saved() + saved()))
    assert "repeats its header" in said(read(saved([r[1::2] for r in (HEADER, *ROWS)] * 2)))
    assert "had no name" in said(read(saved(end=",\n")))
    assert "' job' holds an invisible" in said(read(saved(sep=", ")))
    assert said(read("2021,2022,2023\n1,2,3\n")) == ""


@pytest.mark.parametrize("line", ["Loans in 2024,,,\n", "person,,loan,\n", "sep=,\n"])
def test_a_line_above_the_header(line):
    with pytest.raises(ValueError, match="skiprows=1"):
        said(pd.read_csv(io.StringIO(line + saved())))


def test_a_mistyped_amount_is_quoted():
    assert "mend '1.2.5'" in said([[f"{i}.5"] for i in range(200)] + [["1.2.5"]])


def test_a_position_that_is_another_columns_label_is_refused():
    frame = pd.read_csv(io.StringIO(saved(ROWS)), header=None)
    assert len(TableEncoder(encodings={1: "drop"}).fit(frame).fields_["x1"]) == 0
    with pytest.raises(ValueError, match="label of another"):
        TableEncoder(encodings={1: "drop"}).fit(frame.drop(columns=0))


@pytest.mark.parametrize(("X", "fix"), [("a.csv", "read_csv"), (iter([{"a": 1}]), r"list\(X\)")])
def test_an_unread_file_is_refused(X, fix):
    with pytest.raises(TypeError, match=fix):
        TableEncoder().fit(X)


@pytest.mark.parametrize(("fitted", "given"), [(1, "1"), ("1", 1)])
def test_batch_one_hot_refuses_what_cannot_match(fitted, given):
    with pytest.raises(TypeError, match="column 0 .* every value is unknown"):
        BatchOneHotEncoder().fit([[fitted], [None]]).transform([[given]])
    with warnings.catch_warnings(action="error"):
        assert BatchOneHotEncoder().fit([[fitted], [given]]).transform([[given]]).nnz == 1


@pytest.mark.parametrize("other", ["SÃO PAULO", "São\xa0Paulo", " são paulo"])
def test_text_that_only_looks_the_same(other):
    assert "only in case" in said(pd.DataFrame({"city": ["São Paulo", other]}))
    late = [f"town {i}" for i in range(3000)] * 2 + ["São Paulo", other]
    assert "only in case" in said(pd.DataFrame({"city": late}, dtype="category"))
    assert "only in case" in said([{"cities": ["São Paulo", other]}])
    assert "only in case" in said([["São Paulo"], [other]], encodings={0: "categorical"})


def test_lone_carriage_returns():
    data = saved(end="\r").encode()
    with pytest.warns(UserWarning, match="line ends"), pytest.raises(ValueError, match="0 sample"):
        TableEncoder().fit(pl.read_csv(data))
    assert said(pl.read_csv(data, eol_char="\r")) == ""


@pytest.mark.parametrize("name", ["", "Unnamed: 0", "a\u200bb", "a\xa0b"])
def test_listing_a_column_silences_the_warning_about_its_name(name):
    X = pd.DataFrame({name: [1, 2]})
    assert ascii(name) in said(X)
    assert said(X, encodings={name: "numeric"}) == ""


@pytest.mark.parametrize("hash_above", [2**18, 700])
@pytest.mark.parametrize("spelling", ["parcel {}", "{}"])
@pytest.mark.parametrize("blank", [[], [None] * 1000, [""] * 1000])
def test_text_that_is_nearly_all_distinct(spelling, blank, hash_above):
    X = pd.DataFrame({"note": [spelling.format(i) for i in range(1000)] + blank})
    assert "column 'note'" in said(X, hash_above=hash_above)
    assert said(X, encodings={"note": "hashed"}) == ""


def test_distinct_first_rows_of_a_hashed_column_prove_nothing():
    assert said([[f"u{i % 500}"] for i in range(20_000)], hash_above=10) == ""


@pytest.mark.parametrize("hash_above", [2**18, 150])
def test_a_stream_is_judged_as_a_whole(hash_above):
    batches = [
        (pd.DataFrame({"user": [f"u{i}" for i in rows], "row": [f"r{k}.{i}" for i in rows]}), None)
        for k, rows in enumerate([range(100)] * 4)
    ]
    with pytest.warns(UserWarning, match="column 'row' is distinct") as caught:
        fit_stream(TableEncoder(hash_above=hash_above), lambda: batches)
    assert [warning.filename for warning in caught] == [__file__]


def test_warnings_point_at_the_callers_line():
    X = pd.DataFrame({"price": ["1", "?"]})
    nested = make_pipeline(make_column_transformer((TableEncoder(), ["price"])), "passthrough")
    for fit in (TableEncoder().fit_transform, TableEncoder().partial_fit, nested.fit):
        with pytest.warns(UserWarning, match="price") as caught:
            fit(X)
        assert [warning.filename for warning in caught] == [__file__]

"""Categories as people type them, ordered ones, rounded ids, and spare columns."""

import unicodedata
import uuid
from functools import reduce

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skdisc import AdditiveRegressor, BatchOneHotEncoder, TableEncoder, WideDeepRegressor
from skdisc._columns.column import object_array
from skdisc._columns.from_numpy import read_array
from skdisc._columns.spelling import survey, tidy

SPACES = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\ufeff"
ENCODERS = [TableEncoder, BatchOneHotEncoder]


def plain_tidy(text):
    return unicodedata.normalize("NFC", text.strip(SPACES))


def columns_of(encoder, texts):
    """The column of each text, or -1, which every container has to agree on."""
    X = pd.DataFrame({"it": pd.array(texts, object)})
    tables = [X, X.astype("category"), pa.table({"it": texts}), X.to_dict("records")]
    found = {
        tuple(row.indices[0] if row.nnz else -1 for row in encoder.transform(table).tocsr())
        for table in tables
    }
    (only,) = found
    return list(only)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.text("aA eé\t\xa0\u0301\u0323\u212b\u1100\u1161\u0bc6\u0bbe東😀", max_size=12)))
def test_the_kernel_tidies_as_unicodedata_does(texts):
    expected = list(map(plain_tidy, texts))
    assert list(map(tidy, texts)) == expected
    found, wanted = (survey(read_array(object_array(t), "it").cells) for t in (texts, expected))
    assert_array_equal(found[:2], wanted[:2])
    assert found[2].tolist() == [a == b for a, b in zip(texts, expected, strict=True)]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("aAzZ@[`{ _1éЖ", max_size=30), st.sampled_from(["", " ", "\xa0"]))
def test_the_caseless_digest_sees_all_but_case(text, space):
    texts = [text, text.swapcase() + space, text.replace("a", "\u0430"), text.replace("@", "`")]
    digests = survey(read_array(object_array(texts), "it").cells)[1]
    assert (digests == digests[0]).tolist() == [
        t.strip().lower() == text.strip().lower() for t in texts
    ]


def test_the_quick_check_misses_no_character_that_changes():
    characters = (chr(code) for code in range(0x80, 0x30000) if not 0xD800 <= code < 0xE000)
    texts = [t for c in characters for t in {c, unicodedata.normalize("NFD", c)}]
    is_tidy = survey(read_array(object_array(texts), "it").cells)[2]
    assert is_tidy.tolist() == [text == plain_tidy(text) for text in texts]


@pytest.mark.parametrize("encoder", ENCODERS)
def test_spaces_and_unicode_forms_are_one_category(encoder, eager_threads):
    spelt = ["São Paulo", " São Paulo", "Sa\u0303o Paulo\xa0", "Oslo\t", "Oslo"]
    X = pd.DataFrame({"it": spelt})
    chunked = reduce(encoder.partial_fit, (X[i : i + 1] for i in range(5)), encoder())
    for fitted in encoder().fit(X), chunked, encoder(min_frequency=2).fit(X):
        assert fitted.get_feature_names_out().tolist() == ["it=Oslo", "it=São Paulo"]
        assert columns_of(fitted, [*spelt, "  Oslo  ", "Os lo"]) == [1, 1, 1, 0, 0, 0, -1]
        assert fitted.transform(pd.concat([X] * 300)).nnz == 1500


def test_they_hash_alike():
    encoder = TableEncoder(encodings="hashed").fit([{"it": "a"}])
    texts = ["Köln", "Ko\u0308ln ", "a long name", " a long name", "a long name\r", "A long name"]
    found = columns_of(encoder, texts)
    assert [found.index(column) for column in found] == [0, 0, 2, 2, 2, 5]


@pytest.mark.parametrize("encoder", ENCODERS)
def test_an_unknown_category_takes_its_one_match_but_for_case(encoder):
    known = ["Ab", "Straße", "ab", "bike", "van_driver_1", "ΟΔΟΣ"]
    with pytest.warns(UserWarning, match="'Ab' and 'ab' differ only in case"):
        fitted = encoder().fit(pd.DataFrame({"it": known}))
    typed = ["AB", " ab", "Ab ", "STRASSE", "straße", "Bike ", "VAN_driver_1", "οδος", "bikes"]
    assert columns_of(fitted, typed) == [-1, 2, 0, 1, 1, 3, 4, 5, -1]


def test_items_of_lists_and_the_strictest_setting_match_too():
    encoder = TableEncoder(handle_unknown="error").fit([{"tags": ["red", "blue "], "job": "cook"}])
    assert encoder.transform([{"tags": ["Red", "blue"], "job": "COOK"}]).nnz == 3


def test_a_blank_is_missing_unless_it_is_a_category():
    assert columns_of(TableEncoder().fit([{"it": "a"}, {"it": None}]), ["", " "]) == [1, 1]
    fitted = TableEncoder().fit([{"it": "a"}, {"it": None}, {"it": ""}])
    assert columns_of(fitted, ["", " ", None]) == [0, 0, 2]


def test_the_bytes_of_a_uuid_are_no_text():
    ids = [[uuid.UUID(int=number)] for number in (9, 10, 32, 65)]
    encoder = TableEncoder().fit(ids)
    assert encoder.transform([*ids, [uuid.UUID(int=97)]]).indices.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("encoder", ENCODERS)
def test_an_older_file_matches_text_exactly(encoder):
    older = encoder.__new__(encoder)
    older.__setstate__(encoder().fit([{"it": "bike"}]).__getstate__() | {"_format_version": 2})
    assert columns_of(older, ["bike", "Bike", "bike "]) == [0, -1, -1]
    older.partial_fit([{"it": "bike "}])
    assert columns_of(older, ["bike", "Bike", "bike "]) == [0, -1, 1]


def test_the_spellings_for_an_export():
    encoder = TableEncoder().fit([["New york "], ["K"], [None]])
    assert encoder._description().field_block(0).spellings() == {
        **dict.fromkeys(["New york ", "new york", "NEW YORK", "New York"], "New york"),
        **{"k": "K", "": None},
    }


LEVELS = ["low", "medium", "high", "extreme"]
ORDERED = {
    "pandas": lambda cells: pd.DataFrame({"risk": pd.Categorical(cells, LEVELS, ordered=True)}),
    "polars": lambda cells: pl.DataFrame({"risk": pl.Series(cells, dtype=pl.Enum(LEVELS))}),
    "pyarrow": lambda cells: pa.table(ORDERED["pandas"](cells)),
}


@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize("table", ORDERED.values(), ids=ORDERED)
def test_an_ordered_categorical_keeps_its_order(encoder, table):
    first, second = table(["high", None]), table(["low", "extreme"])
    names = [*(f"risk={level}" for level in LEVELS), "risk is missing"]
    for fitted in encoder().fit(first), encoder().partial_fit(second).partial_fit(first):
        assert fitted.get_feature_names_out().tolist() == names
        assert fitted.partial_fit(second).get_feature_names_out().tolist() == names
        assert fitted.transform([{"risk": "high"}]).indices.tolist() == [2]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("table", ORDERED.values(), ids=ORDERED)
def test_a_monotone_effect_follows_the_levels(table, sign):
    rng = np.random.default_rng(0)
    truth = {"low": 5, "high": 9, "extreme": 8, None: 0}  # no row is "medium"
    cells = rng.choice(list(truth), 2000).tolist()
    y = sign * np.array([truth[cell] for cell in cells]) + rng.normal(0, 0.3, 2000)
    model = AdditiveRegressor(monotonic_cst={"risk": sign}, random_state=0).fit(table(cells), y)
    found = sign * model.predict([{"risk": level} for level in [*LEVELS, None]])
    assert (np.diff(found[:4]) >= 0).all()
    assert_allclose(found[[0, 2, 3, 4]], [5, 8.5, 8.5, 0], atol=0.1)


@pytest.mark.parametrize("encoding", ["categorical", "hashed"])
def test_rounded_ids_are_refused(encoding):
    ids = np.r_[np.arange(1000), 2**60 + 1]
    encoder = TableEncoder(encodings=encoding).fit(pd.DataFrame({"user": ids}))
    floats = pd.DataFrame({"user": ids.astype(float)})
    narrow = [{"user": np.float32(2**24 + 1)}]
    for X in floats, pl.from_pandas(floats), floats.to_dict("records")[-1:], narrow:
        for call in encoder.transform, encoder.partial_fit, TableEncoder(encodings=encoding).fit:
            with pytest.raises(ValueError, match="ids in column 'user' are floats"):
                call(X)
    exact = encoder.transform([{"user": 2**60 + 1}, {"user": 5.0}, {"user": np.nan}])
    assert_array_equal(
        exact.indices[:2], encoder.transform(pd.DataFrame({"user": ids})).indices[[-1, 5]]
    )


@pytest.mark.parametrize("model", [TableEncoder, AdditiveRegressor, WideDeepRegressor])
@pytest.mark.parametrize("labels", [["id", "age", "job", "spare"], [0, 1, 2, "spare"]])
def test_dropped_columns_may_be_absent_and_others_present(model, labels):
    rng = np.random.default_rng(0)
    cells = [np.arange(80), rng.random(80), rng.choice(["cook", "pilot"], 80), np.ones(80)]
    full = pd.DataFrame(dict(zip(labels, cells, strict=True)))
    fitted = model(encodings={labels[0]: "drop"}).fit(full[labels[:3]], cells[1])

    def output(X):
        return fitted.transform(X).toarray() if model is TableEncoder else fitted.predict(X)

    for X in full, full[labels[1:3]], full[labels[:0:-1]]:
        for table in X, X.to_dict("records"):
            assert_allclose(output(table), output(full[labels[:3]]), rtol=1e-6)
    with pytest.raises((ValueError, TypeError)):
        output(full[labels[2:]])
    with pytest.raises(
        ValueError, match=f"'spare', which fit did not see, and lacks {labels[1]!r}"
    ):
        output(full[labels[2:]].to_dict("records"))

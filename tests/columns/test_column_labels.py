"""Columns are matched by label, whatever its type."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import pytest

from skdisc import BatchOneHotEncoder, TableEncoder

VALUES = np.random.default_rng(0).integers(4, size=(40, 3)) + np.array([0, 10, 20])
LABELS = {
    "range": pd.RangeIndex(3),
    "integers": [2021, 2022, 2023],
    "floats": [0.5, np.nan, 2.0],
    "tuples": pd.MultiIndex.from_product([["sales"], [np.int64(1), 2, 3]]),
    "dates": pd.date_range("2024-01-01", periods=3),
    "periods": pd.period_range("2024-01", periods=3, freq="M"),
    "intervals": pd.interval_range(0, 3),
    "mixed": ["x1", 7, dt.date(2024, 1, 1)],
}


def assert_same(one, other):
    np.testing.assert_array_equal(one.toarray(), other.toarray())


@pytest.mark.parametrize("Encoder", [TableEncoder, BatchOneHotEncoder])
@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_any_order_gives_the_same_matrix(Encoder, labels):
    frame = pd.DataFrame(VALUES, columns=labels)
    turned, expected = frame.iloc[:, [2, 0, 1]], Encoder().fit_transform(VALUES)
    records, head = turned.to_dict("records"), frame[:20]
    blank = Encoder()
    encoders = [Encoder().fit(frame), Encoder().fit(frame.to_dict("records"))]
    for tail in (turned[20:], records[20:]):
        merged = blank._merge(blank._summarise(head), blank._summarise(tail))
        encoders += [Encoder()._fit_summary(merged), Encoder().partial_fit(head).partial_fit(tail)]
    for encoder in pickle.loads(pickle.dumps(encoders)):
        assert list(encoder.fields_) == ["x0", "x1", "x2"]
        assert not hasattr(encoder, "feature_names_in_")
        for X in (frame, turned, records, VALUES):
            assert_same(encoder.transform(X), expected)


def test_other_labels_go_by_position_with_a_warning():
    encoder = TableEncoder().fit(pd.DataFrame(VALUES, columns=[1, 2, 3]))
    with pytest.warns(UserWarning, match="matched by position"):
        assert_same(encoder.transform(pd.DataFrame(VALUES)), encoder.transform(VALUES))
    with pytest.raises(ValueError, match="the key 4, which fit did not see"):
        encoder.transform([{4: 1}])


def test_a_label_wins_over_a_field_name():
    numbered = TableEncoder().fit(pd.DataFrame(VALUES))
    assert_same(numbered.transform([{"x1": 11}]), numbered.transform([{1: 11}]))
    mixed = TableEncoder().fit(pd.DataFrame(VALUES, columns=LABELS["mixed"]))
    assert_same(mixed.transform([{"x1": 2}]), mixed.transform([[2, None, None]]))


def test_settings_take_labels_but_an_integer_is_a_position():
    frame = pd.DataFrame(VALUES, columns=LABELS["tuples"])
    for key in (("sales", 2), 1, "x1"):
        encoder = TableEncoder(encodings={key: "drop"}).partial_fit(frame)
        encoder.partial_fit(frame.iloc[:, [2, 0, 1]])
        assert [len(columns) for columns in encoder.fields_.values()] == [33, 0, 33]
    with pytest.raises(ValueError, match="in the same order"):
        encoder._merge(encoder._summarise(frame), encoder._summarise(frame.iloc[:, ::-1]))

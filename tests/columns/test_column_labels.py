"""Columns are matched by label, whatever its type."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone

import skdisc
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


Y = np.arange(40.0)
READERS = [
    skdisc.SparseLinearRegressor(max_iter=1, tol=None, random_state=0),
    skdisc.SparseFMRegressor(max_iter=1, tol=None, random_state=0),
    skdisc.AdditiveRegressor(max_order=1, random_state=0),
    skdisc.PercentileDiscretizer(),
    skdisc.BucketOneHotEncoder([2]),
    skdisc.Discretization([2]),
    skdisc.SparseKernelExpander("pairs"),
    skdisc.HashLimitBits(4),
    TableEncoder(),
    BatchOneHotEncoder(),
]
CONTAINERS = {
    "pandas": lambda frame: frame,
    "polars": lambda frame: pl.DataFrame(frame.to_dict("list")),
    "table": lambda frame: pa.table(frame.to_dict("list")),
    "batch": lambda frame: pa.record_batch(frame.to_dict("list")),
    "structured": lambda frame: frame.to_records(index=False),
}


def output(estimator, X):
    result = estimator.predict(X) if hasattr(estimator, "predict") else estimator.transform(X)
    return result.toarray() if hasattr(result, "toarray") else result


def assert_right_or_refused(estimator, frame, turned):
    if hasattr(estimator, "encodings") or isinstance(estimator, BatchOneHotEncoder):
        try:
            result = output(estimator, turned)
        except ValueError as error:
            assert "same order" in str(error)
        else:
            np.testing.assert_array_equal(result, output(estimator, frame))
    else:
        with pytest.raises(ValueError, match="same order"):
            output(estimator, turned)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("reader", READERS, ids=lambda reader: type(reader).__name__)
class TestOtherLabels:
    @pytest.mark.parametrize("held_in", CONTAINERS.values(), ids=CONTAINERS)
    def test_names_are_checked_in_every_container(self, reader, held_in):
        frame = pd.DataFrame(VALUES, columns=["a", "b", "c"])
        reader = clone(reader).fit(held_in(frame), Y)
        np.testing.assert_array_equal(output(reader, held_in(frame)), output(reader, frame))
        assert_right_or_refused(reader, frame, held_in(frame.iloc[:, ::-1]))
        with pytest.raises(ValueError, match="'c'|- c"):
            output(reader, held_in(frame.rename(columns={"c": "d"})))

    def test_labels_of_any_type_are_checked(self, reader):
        kinds = ["range", "integers", "tuples", "dates"]
        frames = [pd.DataFrame(VALUES, columns=LABELS[kind]) for kind in kinds]
        frames.append(pd.DataFrame(VALUES, columns=["a", "b", "c"]))
        for frame in frames:
            fitted = pickle.loads(pickle.dumps(clone(reader).fit(frame, Y)))
            assert_right_or_refused(fitted, frame, frame.iloc[:, ::-1])
            for other in frames:
                if other is not frame:
                    with pytest.raises(ValueError, match="The columns are labelled"):
                        output(fitted, other)

    def test_labelled_rows_in_another_order_are_refused(self, reader):
        frame = pd.DataFrame(VALUES, columns=["a", "b", "c"])
        reader, turned = clone(reader).fit(frame, Y), frame.iloc[:, ::-1]
        for rows in list(turned.itertuples(index=False)), [turned.iloc[0]]:
            with pytest.raises(ValueError, match="same order"):
                output(reader, rows)


@pytest.mark.parametrize("labels", [[3, 2, 1], [4, 5, 6], ["a", "b", "c"]])
def test_training_refuses_other_labels(labels):
    frame, other = (pd.DataFrame(VALUES, columns=own) for own in ([1, 2, 3], labels))
    named = frame.rename(columns=str)
    model, bins = READERS[0], skdisc.PercentileDiscretizer()
    for call in [
        lambda: clone(model).partial_fit(frame, Y).partial_fit(other, Y),
        lambda: clone(model).fit(frame, Y, X_val=other, y_val=Y),
        lambda: clone(bins).partial_fit(frame).partial_fit(other),
        lambda: skdisc.fit_stream(TableEncoder(encodings={0: "drop"}), lambda: [frame, named]),
        lambda: skdisc.fit_stream(clone(bins), lambda: [frame, other]),
        lambda: skdisc.fit_stream(clone(model), lambda: [(frame, Y), (other, Y)]),
        lambda: skdisc.fit_stream(clone(model), lambda: [(frame, Y)]).predict(other),
    ]:
        with pytest.raises(ValueError, match="column"):
            call()


def test_an_older_file_matches_other_labels_by_position():
    encoder, older = TableEncoder().fit(pd.DataFrame(VALUES, columns=[1, 2, 3])), TableEncoder()
    older.__setstate__(encoder.__getstate__() | {"_format_version": 2})
    with pytest.warns(UserWarning, match="matched by position"):
        assert_same(older.transform(pd.DataFrame(VALUES)), encoder.transform(VALUES))


def test_an_unknown_key_is_refused():
    encoder = TableEncoder().fit(pd.DataFrame(VALUES, columns=[1, 2, 3]))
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

import datetime as dt
import pickle
import warnings

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import skops.io
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.utils import estimator_checks

from skdisc import BatchOneHotEncoder, PercentileDiscretizer, TableEncoder


def make_frame(n_rows=400, seed=0):
    rng = np.random.default_rng(seed)
    when = pd.to_datetime(rng.integers(-(10**9), 2 * 10**9, n_rows), unit="s")
    frame = pd.DataFrame(
        {
            "price": rng.lognormal(size=n_rows),
            "age": pd.array(rng.integers(18, 90, n_rows)),
            "job": rng.choice(["cook", "", "nan", "ingénieur en chef", "教师"], n_rows),
            "size": pd.Categorical(rng.choice([1, 5, 9], n_rows), categories=[9, 7, 5, 1]),
            "member": pd.array(rng.random(n_rows) < 0.5),
            "wait": pd.to_timedelta(rng.integers(0, 10**6, n_rows), unit="ms"),
            "when": when,
            "local": when.tz_localize("UTC").tz_convert("America/New_York"),
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.1)


def assert_same(left, right):
    assert left.shape == right.shape and left.has_canonical_format
    for part in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(left, part), getattr(right, part))


def names_in(encoder, X):
    names = encoder.get_feature_names_out()
    return [names[row.nonzero()[0]].tolist() for row in encoder.transform(X).toarray()]


@estimator_checks.parametrize_with_checks([TableEncoder()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_scikit_learn_checks_of_names():
    estimator_checks.check_transformer_get_feature_names_out("it", TableEncoder())
    estimator_checks.check_transformer_get_feature_names_out_pandas("it", TableEncoder())


@pytest.mark.parametrize("encodings", [None, {"job": "hashed", "age": "hashed", "when": "drop"}])
def test_result_depends_on_values_only(encodings):
    frame = make_frame()
    encoder = TableEncoder(8, encodings=encodings)
    expected = encoder.fit_transform(frame)
    arrow = pa.Table.from_pandas(frame)
    records = arrow.to_pylist()
    others = [
        arrow,
        arrow.to_batches()[0].select(arrow.column_names[::-1]),
        pl.from_arrow(arrow),
        arrow.to_pandas(types_mapper=pd.ArrowDtype),
        frame.astype(object),
        frame[frame.columns[::-1]],
        frame.astype({"age": float, "size": float, "job": "category", "member": "Float32"}),
        frame.assign(local=frame["local"].dt.tz_convert("Asia/Tokyo").dt.as_unit("ns")),
        records,
        tuple(records),
        frame.to_dict("records"),
        [{key: value for key, value in row.items() if value is not None} for row in records],
    ]
    for other in others:
        assert_same(encoder.transform(other), expected)
    assert_same(TableEncoder(8, encodings=encodings).fit_transform(arrow), expected)
    for empty in (frame[:0], arrow[:0], pl.from_arrow(arrow)[:0], []):
        assert encoder.transform(empty).shape == (0, expected.shape[1])


def test_threads_change_nothing():
    frame = make_frame(20_000).assign(tags=[["a"], [], ["b", "a", "b"], None] * 5000)
    settings = {"encodings": {"age": "passthrough"}, "min_frequency": 3600}
    results = [TableEncoder(n_jobs=n, **settings).fit_transform(frame) for n in (1, 3)]
    assert_same(*results)


def test_agrees_with_the_single_purpose_encoders():
    frame = make_frame()
    numbers, labels = frame[["price", "age"]].astype(float), frame[["job", "size", "member"]]
    for data in (numbers, numbers.astype(np.float32)):
        table, single = (
            make(8, special_values=[20]) for make in (TableEncoder, PercentileDiscretizer)
        )
        assert_same(table.fit_transform(data), single.fit_transform(data))
        assert table.fields_.bins("age") == single.fields_.bins("age") == range(10, 18)
    assert_same(TableEncoder().fit_transform(labels), BatchOneHotEncoder().fit_transform(labels))


@pytest.mark.parametrize("name", ["when", "local"])
def test_calendar_fields(name):
    frame = make_frame(3000)[[name, "age"]].dropna()
    encoder = TableEncoder()
    positions = encoder.fit_transform(frame).indices.reshape(-1, 5)[:, 2:]
    parts = [f"{name}:{part}" for part in ("month", "weekday", "hour")]
    assert list(encoder.fields_) == [name, "age", *parts]
    assert [len(encoder.fields_.bins(part)) for part in parts] == [12, 7, 24]
    times = frame[name].dt
    np.testing.assert_array_equal(
        positions - [encoder.fields_[part][0] for part in parts],
        np.column_stack([times.month - 1, times.day_of_week, times.hour]),
    )


def test_names_and_bounds():
    rows = [
        {"n": 1, "day": dt.date(2024, 2, 27), "at": dt.time(8), "ok": True},
        {"n": 2, "day": dt.date(2024, 2, 29), "at": dt.time(10), "ok": False},
    ]
    encoder = TableEncoder({"n": 2}).fit(rows)
    assert names_in(encoder, [rows[1], {}]) == [
        [
            "n in [1.5, inf)",
            "day in [2024-02-28 00:00:00, inf)",
            "at in [09:00:00, inf)",
            "ok=False",
            "day:month=2",
            "day:weekday=Thursday",
            "day:hour=0",
            "at:hour=10",
        ],
        ["n is missing", "day is missing", "at is missing"],
    ]
    columns = np.array([1, 2, encoder.fields_["ok"][0], encoder.fields_["day:month"][1]])
    np.testing.assert_array_equal(
        encoder._description().bounds(columns),
        [[1.5, np.nan, np.nan, 2], [np.inf, np.nan, np.nan, 3]],
    )


def test_lists_become_bags():
    data = {"tags": [["b", "a", "b"], [], None, ["c"]], "k": ["x"] * 4}
    expected = [[1, 2, 0, 1], [0, 0, 0, 1], [0, 0, 0, 1], [0, 0, 1, 1]]
    for table in (pd.DataFrame(data), pl.DataFrame(data), pa.table(data).to_pylist()):
        encoder = TableEncoder()
        assert encoder.fit_transform(table).toarray().tolist() == expected
    assert encoder.transform([{"tags": ["z", "a"]}, {}]).toarray().tolist() == [
        [1, 0, 0, 0],
        [0] * 4,
    ]
    assert encoder.transform([{"k": "x"}]).indices.tolist() == [3]
    with pytest.raises(TypeError, match="'tags' held lists of text, but now it holds text"):
        encoder.transform([{"tags": "a"}])
    with pytest.raises(ValueError, match="'z', in row 1 of column 'tags'"):
        strict = TableEncoder(handle_unknown="error").fit(table)
        strict.transform([table[0], {"tags": ["a", "z"], "k": "x"}])
    hashed = TableEncoder(hash_above=2).fit_transform(table)
    assert hashed.shape[1] == 2**18 + 1 and sorted(hashed[[0]].data) == [1, 1, 2]


def test_many_values_are_hashed():
    frame = pd.DataFrame({"few": ["a", "b", None] * 400, "many": [f"u{i}" for i in range(1200)]})
    encoder = TableEncoder(hash_above=2, hash_bits={"many": 40}, handle_unknown="error").fit(frame)
    assert dict(encoder.fields_) == {"few": range(3), "many": range(3, 3 + 2**40)}
    row = [{"few": "a", "many": "unseen"}]
    result = encoder.transform(row)
    assert result.nnz == 2 and result.indices.dtype == np.int64
    assert_same(result, encoder.transform(pd.DataFrame(row)))
    with pytest.raises(ValueError, match="'c', in row 0 of column 'few'"):
        encoder.transform([{"few": "c"}])


def test_encodings():
    frame = pd.DataFrame(
        {
            "text": ["red fox", None, "red hen"],
            "x": [1.0, 2.0, 6.0],
            "raw": [0.0, -2.5, np.nan],
            "zip": [2**53 + 1, 2**53, 2**53],
            "junk": [{}, {}, object()],
        }
    )
    given = [TfidfVectorizer(), StandardScaler(), "passthrough", "categorical", "drop"]
    encoder = TableEncoder(encodings=dict(enumerate(given)), dtype=np.float64)
    result = encoder.fit_transform(frame)
    expected = [
        TfidfVectorizer().fit_transform(frame["text"].fillna("")).toarray(),
        StandardScaler().fit_transform(frame[["x"]]),
        frame[["raw"]],
        [[0, 1], [1, 0], [1, 0]],
    ]
    np.testing.assert_allclose(result.toarray(), np.hstack(expected))
    assert result.data.all() and not hasattr(given[0], "vocabulary_")
    assert_same(encoder.transform(frame.to_dict("records")), result)
    assert encoder.transform(frame[:0]).shape == (0, 7)
    assert encoder.get_feature_names_out()[[0, 3, 4]].tolist() == ["text__fox", "x__x", "raw"]
    assert encoder.fields_["junk"] == range(0)


def test_passthrough_overflow_is_an_error():
    encoder = TableEncoder(encodings={"a": "passthrough"}).fit([{"a": 1}])
    assert encoder.transform([{"a": 1e-60}, {"a": 3}]).data.tolist() == [3]
    with pytest.raises(ValueError, match="row 1 .* overflows"):
        encoder.transform([{"a": 1}, {"a": 1e60}])


@pytest.mark.parametrize(
    ("name", "value"),
    [("age", "old"), ("job", 3), ("when", 5), ("wait", 1.0), ("local", dt.datetime(2020, 1, 1))],
)
def test_a_changed_kind_is_an_error(name, value):
    frame = make_frame(50)
    encoder = TableEncoder().fit(frame)
    for changed in (frame.assign(**{name: value}), [{name: value}]):
        with pytest.raises(TypeError, match=f"column '{name}' held"):
            encoder.transform(changed)


@pytest.mark.parametrize("dtype", [object, float, "str", "category", "M8[s]"])
def test_an_all_null_column_suits_any_kind(dtype):
    frame = make_frame(50)
    nulls = pd.DataFrame({name: pd.Series([None], dtype=dtype) for name in frame})
    encoder = TableEncoder().fit(frame)
    assert_same(encoder.transform(nulls), encoder.transform([{}]))
    blank = TableEncoder().fit(nulls)
    np.testing.assert_array_equal(blank.transform(frame).toarray(), frame.isna())


@pytest.mark.parametrize("stray", ["?", "n/a", " "])
def test_numbers_that_arrive_as_text_draw_a_warning(stray):
    frame = pd.DataFrame({"total": [*map(str, range(30)), stray, None]})
    with pytest.warns(UserWarning, match="column 'total'") as caught:
        TableEncoder().fit(frame)
    assert repr(stray) in str(caught[0].message)
    with warnings.catch_warnings(action="error"):
        TableEncoder(encodings={"total": "categorical"}).fit(frame)
        TableEncoder().fit(frame[:30])
        TableEncoder().fit(pd.DataFrame({"rooms": ["1", "2", "many", "few"]}))


def test_columns_are_checked_by_name():
    frame = make_frame(20)
    encoder = TableEncoder().fit(frame)
    with pytest.raises(ValueError, match="missing:\n- age"):
        encoder.transform(frame.drop(columns="age"))
    with pytest.raises(ValueError, match="Row 1 .* 'prise'.* Did you mean 'price'"):
        encoder.transform([{}, {"prise": 1}])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"encodings": {"jobs": "drop"}}, "Did you mean 'job'"),
        ({"encodings": {"job": "onehot"}}, r"encodings\['job'\]"),
        ({"encodings": {"job": "numeric"}}, "column 'job' holds text, such as"),
        ({"encodings": {"job": "drop", 2: "drop"}}, "twice"),
        ({"encodings": ["numeric"]}, "must map"),
        ({"n_bins": {"age": 0}}, r"n_bins\['age'\]"),
        ({"hash_bits": 64}, "hash_bits"),
    ],
)
def test_bad_settings_leave_the_encoder_as_it_was(settings, message):
    encoder = TableEncoder().fit([{"a": "x"}])
    with pytest.raises((TypeError, ValueError), match=message):
        encoder.set_params(**settings).fit(make_frame(20))
    assert encoder.transform([{"a": "x"}]).toarray().tolist() == [[1]]


def test_saving(tmp_path):
    frame = make_frame(50)
    encoder = TableEncoder()
    expected = encoder.fit_transform(frame)
    joblib.dump(encoder, tmp_path / "encoder")
    trusted = [f"{TableEncoder.__module__}.TableEncoder"]
    for loaded in (
        pickle.loads(pickle.dumps(encoder)),
        joblib.load(tmp_path / "encoder", mmap_mode="r"),
        skops.io.loads(skops.io.dumps(encoder), trusted=trusted),
    ):
        assert_same(loaded.transform(frame), expected)


@pytest.mark.parametrize(("field", "key"), [(0, "edges"), (2, "categories")])
def test_damaged_state_is_refused(field, key):
    frame = make_frame(50)
    encoder = TableEncoder().fit(frame)
    encoder._field_states[field][key] = np.arange(1000.0)
    with pytest.raises(ValueError, match="fit the encoder again"):
        encoder.transform(frame)


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize(
    "step",
    [
        make_pipeline(TfidfVectorizer(), TruncatedSVD(2, random_state=0)),
        make_pipeline("passthrough", make_pipeline(CountVectorizer()), TfidfTransformer()),
        make_union("drop", CountVectorizer(), make_pipeline(TfidfVectorizer(analyzer="char"))),
        make_pipeline(make_union(CountVectorizer(), TfidfVectorizer()), Normalizer()),
        make_pipeline(FrozenEstimator(CountVectorizer().fit(["late box"])), Normalizer()),
    ],
)
def test_composites_that_start_with_a_vectoriser(step, frozen):
    texts = ["box came late", "fine", "", "late box late"]
    alone = clone(step).fit(texts[:2] if frozen else texts)
    X = pd.DataFrame({"note": [text or None for text in texts]})
    encoder = TableEncoder(encodings={"note": FrozenEstimator(alone) if frozen else step})
    expected = sparse.csr_array(alone.transform(texts)).toarray()
    for result in (encoder.fit_transform(X), encoder.transform(X.to_dict("records"))):
        np.testing.assert_allclose(result.toarray(), expected, atol=1e-6)
    names = [f"note__{name}" for name in alone.get_feature_names_out()]
    assert encoder.get_feature_names_out().tolist() == names


def test_a_composite_of_numeric_steps_gets_a_column():
    step = make_pipeline(make_union(StandardScaler(), "passthrough"))
    result = TableEncoder(encodings={0: step}).fit_transform([[1], [3]])
    assert result.toarray().tolist() == [[-1, 1], [1, 3]]

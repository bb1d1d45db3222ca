"""What every estimator does with a misordered index, empty rows and misspelt labels."""

import csv
import io
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

import skdisc
import skdisc.dask
from skdisc import (
    AdditiveClassifier,
    AdditiveRegressor,
    CrossSearch,
    SparseLinearClassifier,
    SparseLinearRegressor,
    TableEncoder,
    tabular_pipeline,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

rng = np.random.default_rng(0)
N = 200
X = pd.DataFrame(rng.normal(size=(N, 2)).round(2), columns=["a", "b"])
y = (X["a"] + rng.logistic(size=N) > 0).astype(int)
ONES = pd.Series(np.ones(N))
QUICK = {"n_estimators": 1, "hidden_layer_sizes": 4}
MODELS = [
    SparseLinearClassifier(random_state=0),
    SparseLinearRegressor(random_state=0),
    skdisc.SparseMLPClassifier(max_iter=2, random_state=0),
    skdisc.SparseFMRegressor(max_iter=2, random_state=0),
    AdditiveClassifier(random_state=0),
    AdditiveRegressor(random_state=0),
    skdisc.WideDeepClassifier(**QUICK, random_state=0),
]
ENCODERS = [
    TableEncoder(),
    skdisc.PercentileDiscretizer(),
    skdisc.BatchOneHotEncoder(),
    skdisc.HashLimitBits(8),
    CrossSearch(random_state=0),
]


def name(estimator):
    return type(estimator).__name__


@pytest.mark.parametrize("model", MODELS, ids=name)
def test_a_model_refuses_an_index_in_another_order(model):
    model, good = clone(model), {"y": y, "sample_weight": ONES, "offset": ONES}
    model.fit(X, **good)
    for argument, values in good.items():
        calls = [model.fit, model.score, *filter(None, [getattr(model, "partial_fit", None)])]
        for call in calls:
            with pytest.raises(ValueError, match=f"^{argument} has the pandas index of X in an"):
                call(X, **good | {argument: values[::-1]})
    with pytest.raises(ValueError, match=r"groups\.loc\[X.index\]"):
        model.fit(X, y, groups=y[::-1])
    with pytest.raises(ValueError, match=r"y_val\.loc\[X_val.index\]"):
        model.fit(X, y, X_val=X, y_val=y[::-1])
    with pytest.raises(ValueError, match="offset has the pandas index"):
        model.predict(X.sort_values("a"), offset=ONES)


@pytest.mark.parametrize("encoder", ENCODERS, ids=name)
def test_a_pipeline_refuses_an_index_in_another_order(encoder):
    pipeline, shuffled = make_pipeline(clone(encoder), SparseLinearClassifier()), X.sort_values("a")
    with pytest.raises(ValueError, match="y has the pandas index"):
        clone(encoder).fit(shuffled, y)
    with pytest.raises(ValueError, match="sample_weight has the pandas index"):
        pipeline.fit(shuffled, y.to_numpy(), sparselinearclassifier__sample_weight=ONES)
    with pytest.raises(ValueError, match="y has the pandas index"):
        pipeline.fit(X, y).score(shuffled, y)
    assert b"pandas" not in pickle.dumps(pipeline[0].transform(X))


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.arange(N) // 2),
        pd.Index([None, *map(str, range(1, N))]),
        pd.date_range("2024", periods=N, tz="UTC"),
        pd.MultiIndex.from_product([range(N // 2), ["a", "b"]]),
        pd.CategoricalIndex(np.arange(N) % 7),
    ],
    ids=name,
)
def test_any_kind_of_index_is_compared(index):
    model, table, labels = SparseLinearClassifier(), X.set_axis(index), y.set_axis(index.copy())
    assert model.fit(table, labels).score(table, y.set_axis(y.index + N)) > 0.6
    with pytest.raises(ValueError, match="another order"):
        model.fit(table, labels[::-1])


def test_rows_that_are_paired_by_position_are_accepted():
    part, _, labels, _ = train_test_split(X, y, random_state=0)
    model = SparseLinearClassifier(random_state=0)
    expected = model.fit(part.to_numpy(), labels).coef_.copy()
    for pair in [
        (part, labels),
        (part.reset_index(drop=True), labels),
        (part, labels.reset_index(drop=True)),
        (part, labels.set_axis(labels.index.astype("Int64"))),
    ]:
        assert_array_equal(model.fit(*pair).coef_, expected)


def read_pandas(text):
    table = pd.read_csv(io.StringIO(text))
    return table.iloc[:, :-2], table["y"], table["w"]


def read_polars(text):
    table = pl.read_csv(io.StringIO(text))
    return table.drop("y", "w"), table["y"], table["w"]


def read_pyarrow(text):
    table = pyarrow.csv.read_csv(io.BytesIO(text.encode()))
    return table.drop_columns(["y", "w"]), table["y"], table["w"]


def read_views(text):
    table = pl.read_csv(io.StringIO(text)).to_arrow(compat_level=pl.CompatLevel.newest())
    return table.drop_columns(["y", "w"]), table["y"].combine_chunks(), table["w"]


def read_dicts(text):
    rows = list(csv.DictReader(io.StringIO(text)))
    labels, weights = [row.pop("y") for row in rows], [row.pop("w") for row in rows]
    return [row | {"a": float(row["a"]) if row["a"] else None} for row in rows], labels, weights


def read_objects(text):
    return [part.to_numpy(object) for part in read_pandas(text)]


def sheets(labels):
    """A file's text, and the same with empty rows in the middle and at the end."""
    table = X[["a"]].assign(kind=np.where(X["b"] > 0, "up", "down"), y=labels, w=1 + X.index % 3)
    lines = table.to_csv(index=False).splitlines(keepends=True)
    return "".join(lines), "".join([*lines[:9], ",,,\n", *lines[9:], *[",,,\n"] * 300])


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "read", [read_pandas, read_polars, read_pyarrow, read_views, read_dicts, read_objects]
)
@pytest.mark.parametrize(
    "labels", [y, y > 0, y.map({0: "no", 1: "yes"})], ids=["int", "bool", "str"]
)
def test_empty_rows_change_nothing(read, labels):
    clean, padded = map(read, sheets(labels))
    fits = [
        AdditiveClassifier(random_state=0).fit(*rows, groups=rows[2]) for rows in (clean, padded)
    ]
    assert repr(fits[0].classes_) == repr(fits[1].classes_)
    assert_array_equal(*(fit.predict_proba(clean[0]) for fit in fits))
    assert fits[0].score(*clean) == fits[0].score(*padded)
    fits = [
        tabular_pipeline("classifier", random_state=0).fit(
            table, target, crosssearch__sample_weight=w, sparselinearclassifier__sample_weight=w
        )
        for table, target, w in (clean, padded)
    ]
    assert_array_equal(*(fit.predict_proba(clean[0]) for fit in fits))


@pytest.mark.parametrize(
    "model",
    [
        *MODELS,
        AdditiveRegressor("poisson", exposure=1, random_state=0),
        *(make_pipeline(step, MODELS[0]) for step in ENCODERS),
        make_pipeline(
            TableEncoder(encodings="passthrough"), CrossSearch(random_state=0), MODELS[1]
        ),
        make_pipeline(TableEncoder(), skdisc.SparseKernelExpander("0^1", out_bits=8), MODELS[0]),
    ],
    ids=name,
)
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_every_model_leaves_out_empty_rows_but_refuses_a_missing_label(model, convert):
    rows = np.abs(X.to_numpy()).round(1) + 1
    padded, labels = np.vstack([rows, np.full((3, 2), np.nan)]), np.r_[y, [np.nan] * 3]
    expected = clone(model).fit(convert(rows), y).predict(convert(rows))
    assert_array_equal(clone(model).fit(convert(padded), labels).predict(convert(rows)), expected)
    padded[-1] = 1
    with pytest.raises(ValueError, match="y holds nan"):
        clone(model).fit(convert(padded), labels)


def test_a_row_of_missing_values_with_a_label_is_kept():
    table = pd.DataFrame({"a": [1.0, np.nan] * 50})
    assert AdditiveClassifier().fit(table, [0, 1] * 50).predict(table[:2]).tolist() == [0, 1]


def spelt(*labels):
    return np.resize(np.array(labels, object), N)


@pytest.mark.parametrize("model", [MODELS[0], MODELS[4], CrossSearch()], ids=name)
@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (("no", "yes", "Yes"), "'Yes' and 'yes', which differ only in case"),
        (("no", "yes", "yes "), "differ only in outer spaces"),
        (("n", "y", " y"), "differ only in outer spaces"),
        (("no", "s\xed", "si\u0301"), "or Unicode form"),
        (("no", "yes", ""), "the blank label"),
    ],
)
def test_two_spellings_of_a_class_are_refused(model, labels, message):
    with pytest.raises(ValueError, match=message):
        clone(model).fit(X, spelt(*labels))


@pytest.mark.parametrize(
    "labels",
    [
        spelt("a", "A"),
        spelt("", "fraud"),
        pd.Series(spelt("Mb", "MB"), dtype="category"),
        pd.Categorical(spelt("Mb", "MB")),
        pl.Series(list(spelt("Mb", "MB")), dtype=pl.Enum(["Mb", "MB"])),
        pa.array(spelt("Mb", "MB")).dictionary_encode(),
    ],
    ids=name,
)
def test_labels_that_may_well_differ_are_kept_apart(labels):
    model = SparseLinearClassifier().fit(X, labels)
    assert len(model.classes_) == 2
    assert model.score(X, labels) >= 0.4


def test_score_refuses_another_spelling_of_a_class():
    model = SparseLinearClassifier().fit(X, spelt("no", "yes"))
    with pytest.raises(ValueError, match="differ only in case"):
        model.score(X, spelt("No", "Yes"))


@pytest.mark.parametrize("convert", [list, np.array, pd.Series, pl.Series])
def test_amounts_left_as_text_are_read_or_refused(convert):
    texts = X["a"].astype(str).tolist()
    for model in (
        AdditiveRegressor(random_state=0),
        make_pipeline(TableEncoder(), CrossSearch(random_state=0), MODELS[1]),
    ):
        expected = clone(model).fit(X, X["a"])
        fitted = clone(model).fit(X, convert(texts))
        assert_allclose(fitted.predict(X), expected.predict(X))
        assert fitted.score(X, convert(texts)) == pytest.approx(expected.score(X, X["a"]))
    with pytest.raises(ValueError, match=r"y must hold real numbers: row 0 has the text '\$1,200'"):
        AdditiveRegressor().fit(X, convert(["$1,200", *texts[1:]]))


def fit_stream(model, table):
    return skdisc.fit_stream(model, lambda: [table[:100], table[100:N], table[N:]], y="y")


def fit_dask(model, table):
    return skdisc.dask.fit(model, dd.from_pandas(table, chunksize=100), y="y")


@pytest.mark.parametrize("fit", [fit_stream, fit_dask])
def test_batches_follow_the_same_rules(fit):
    model = make_pipeline(TableEncoder(), MODELS[0])
    table = X.assign(y=np.where(y, "yes", "no"))
    clean, padded = (fit(clone(model), rows) for rows in (table, table.reindex(range(N + 5))))
    assert_array_equal(clean.predict_proba(X), padded.predict_proba(X))
    table.loc[::2, "y"] = table["y"].str.title()
    with pytest.raises(ValueError, match="differ only in case"):
        fit(clone(model), table)
    assert len(fit(clone(model), table.astype({"y": "category"})).classes_) == 4


def test_a_batch_refuses_an_index_in_another_order():
    with pytest.raises(ValueError, match="y has the pandas index"):
        skdisc.fit_stream(clone(MODELS[0]), lambda: [(X, y[::-1])])

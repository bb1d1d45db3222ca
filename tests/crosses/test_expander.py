import math
import pickle
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils import estimator_checks

from skdisc import SparseKernelExpander

FIELDS = {"age": [0, 1], "job": [2, 3, 4], "city": [5]}
X = np.array([[1, 0, 0, 2, 0, 3], [0, 4, 5, 0, 6, 0], [0, 0, 0, 0, 0, 7]])


def row(entries, width):
    return sparse.csr_array(
        (np.array(list(entries.values()), float), list(entries), [0, len(entries)]), (1, width)
    )


def entries_of(matrix):
    return dict(zip(matrix.indices.tolist(), matrix.data.tolist(), strict=True))


def expand(crosses, X=X, **settings):
    return SparseKernelExpander(crosses, **{"fields": FIELDS, **settings}).fit_transform(X)


@estimator_checks.parametrize_with_checks([SparseKernelExpander()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
    ],
)
def test_scikit_learn_name_checks(check):
    check("SparseKernelExpander", SparseKernelExpander())


def test_vectorflow_example():
    expander = SparseKernelExpander("0^1", fields=[-1, 0, 1, -1, 1, -1, -1, -1], combine="xor")
    result = expander.fit_transform(row({1: 2, 2: 3, 4: 5}, 8))
    assert entries_of(result) == {1: 2, 2: 3, 3: 6, 4: 5, 5: 10}
    assert result.shape == (1, 8)
    assert not expander.fields_
    with pytest.raises(ValueError, match="needs fields"):
        SparseKernelExpander("0^1").fit(result)


def test_pairs_of_plain_columns_are_polynomial_features():
    expected = PolynomialFeatures(interaction_only=True, include_bias=False).fit_transform(X)
    assert_array_equal(SparseKernelExpander().fit_transform(X).toarray(), expected)


@pytest.mark.parametrize(
    "crosses",
    ["job^age", "0^1", " 1 ^ age ", "0^1,1^0", [("job", "age")], [["age", "job"], "age^job"]],
)
def test_spellings_of_one_cross(crosses):
    for out_bits in (2, 20):
        expected = expand("age^job", out_bits=out_bits).toarray()
        assert_array_equal(expand(crosses, out_bits=out_bits).toarray(), expected)


def test_a_name_wins_over_a_number_and_tuples_take_any_name():
    frame = pd.DataFrame({"2": [2], "a^b,c": [3], "z": [5]})
    assert expand("2^1", frame, fields=None, keep_inputs=False).data.tolist() == [6]
    assert expand([("a^b,c", "z")], frame, fields=None, keep_inputs=False).data.tolist() == [15]


@pytest.mark.parametrize("crosses", [None, [], ""])
def test_no_crosses(crosses):
    result = expand(crosses, fields=None)
    assert_array_equal(result.toarray(), X)
    assert expand(crosses, keep_inputs=False).shape == (3, 0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"crosses": "age^jbo"}, "unknown field, 'jbo'. Did you mean 'job'"),
        ({"crosses": "0^3"}, "fields 0 to 2"),
        ({"crosses": "0^^1"}, "lacks a field"),
        ({"crosses": [(0, 1)]}, "numbers go in a string"),
        ({"crosses": ("age", "job")}, "list of tuples"),
        ({"crosses": [()]}, "list of tuples"),
        ({"crosses": 2}, "crosses must be"),
        ({"crosses": "0^1", "fields": None}, r"fields=encoder\.fields_"),
        ({"out_bits": 1}, "3 crosses but only"),
        ({"out_bits": 63}, "out_bits"),
        ({"combine": "sum"}, "combine"),
        ({"keep_inputs": "no"}, "keep_inputs"),
        ({"dtype": str}, "dtype"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_a_refused_fit_names_the_cause_and_changes_nothing(settings, message):
    expander = SparseKernelExpander(fields=FIELDS).fit(X)
    before = expander.transform(X).toarray()
    with pytest.raises(ValueError, match=message):
        expander.set_params(**settings).fit(X)
    after = expander.set_params(dtype=np.float32, n_jobs=None).transform(X)
    assert_array_equal(after.toarray(), before)


def test_the_largest_crosses_are_hashed():
    expander = SparseKernelExpander(fields=FIELDS, out_bits=3).fit(X)
    assert dict(expander.fields_) == {
        "age": range(2),
        "job": range(2, 5),
        "city": range(5, 6),
        "age^job": range(6, 9),
        "age^city": range(9, 11),
        "job^city": range(11, 14),
    }
    names = expander.get_feature_names_out(list("abcdef")).tolist()
    assert names[5:10] == ["f", "age^job #0", "age^job #1", "age^job #2", "a ^ f"]
    expander.set_params(keep_inputs=False).fit(X)
    assert list(expander.fields_) == ["age^job", "age^city", "job^city"]
    assert expander.fields_["age^job"] == range(3)


def test_an_empty_field_gives_an_empty_cross():
    expander = SparseKernelExpander(fields={"a": [0], "none": [], "b": [5]}, keep_inputs=False)
    assert expander.fit_transform(X).toarray().tolist() == [[3], [0], [0]]
    assert expander.get_feature_names_out().tolist() == ["x0 ^ x5"]


def test_fields_reach_the_next_step_and_names_stay_distinct():
    pipe = make_pipeline(
        SparseKernelExpander("age^job", fields=FIELDS), SparseKernelExpander("age^job,3^city")
    ).fit(X)
    assert list(pipe[1].fields_)[3:] == ["age^job", "age^job (2)", "city^age^job"]
    names, result = pipe.get_feature_names_out(list("abcdef")), pipe.transform(X[:1])
    assert (names[result.indices[-1]], result.data[-1]) == ("f ^ a ^ d", 6)


def test_another_layout_of_the_same_width_is_refused():
    encoder = SparseKernelExpander(None, fields=FIELDS).fit(X)
    other = expand(None, fields={"age": [0, 1, 2], "job": [3, 4], "city": [5]})
    for expander in (
        SparseKernelExpander().fit(encoder.transform(X)),
        clone(SparseKernelExpander(fields=encoder.fields_)).fit(X),
    ):
        assert expander.transform(encoder.transform(X)).shape == (3, 17)
        with pytest.raises(ValueError, match="another layout"):
            expander.transform(other)


@pytest.mark.parametrize(("n_fields", "n_blocks"), [(256, math.comb(256, 2)), (257, 1)])
def test_pairs_share_a_field_above_256_fields(n_fields, n_blocks):
    expander = SparseKernelExpander(keep_inputs=False)
    result = expander.fit_transform(np.ones((1, n_fields)))
    assert len(expander.fields_) == n_blocks
    assert result.nnz == result.shape[1] == math.comb(n_fields, 2)
    assert ("pairs" in expander.fields_) == (n_blocks == 1)


def test_2_to_the_40_columns():
    wide = row({3: 2, 2**35: 3, 2**40 - 1: 5}, 2**40)
    expander = SparseKernelExpander()
    result = expander.fit_transform(wide)
    assert result.shape == (1, 2**40 + 2**20)
    assert sorted(result.data) == [2, 3, 5, 6, 10, 15]
    assert expander.fields_["pairs"] == range(2**40, 2**40 + 2**20)
    assert entries_of(expand(f"3^{2**35}", wide, fields="columns"))[2**40] == 6
    assert entries_of(expand("pairs", wide, fields=None, combine="xor"))[3 + 2**35] == 6


def test_exact_self_crosses_near_the_limit_of_64_bits():
    n = 2**21
    expander = SparseKernelExpander("0^0^0", fields={"a": range(n)}, out_bits=62, keep_inputs=False)
    result = expander.fit_transform(row({0: 1, n - 1: 1}, n))
    assert result.indices[[0, -1]].tolist() == [0, math.comb(n + 2, 3) - 1]
    sources = expander._cross_layout().sources(result.indices)
    assert sources.tolist() == [[0] * (3 - k) + [n - 1] * k for k in range(4)]


def test_equal_ids_do_not_cancel():
    fields = {"a": range(10**6), "b": range(10**6, 2 * 10**6)}
    columns = np.arange(1000)[:, None] + [0, 10**6]
    ids = sparse.csr_array((np.ones(2000), columns.ravel(), np.arange(0, 2001, 2)), (1000, 2000000))
    result = expand("a^b,a^a", ids, fields=fields, keep_inputs=False)
    assert result.nnz == 2000
    assert len(np.unique(result.indices)) > 1990


@pytest.mark.parametrize("crosses", ["0^1", "pairs", "0^0^0^1^1^1", "^".join("0" * 200)])
def test_huge_bags_are_refused_with_the_size(crosses):
    bags = sparse.csr_array(np.ones((1, 2_000_000), np.float32))
    with pytest.raises(ValueError, match=r"entries would need .* GiB.*fewer"):
        expand(crosses, bags, fields={"a": range(10**6), "b": range(10**6, 2 * 10**6)})


@pytest.mark.parametrize("settings", [{"crosses": "0^1"}, {}, {"combine": "xor"}])
@pytest.mark.parametrize(("dtype", "big"), [(np.float32, 1e30), (np.float64, 1e200)])
def test_products_out_of_range(settings, dtype, big):
    expander = SparseKernelExpander(fields="columns", dtype=dtype, keep_inputs=False, **settings)
    with pytest.raises(ValueError, match=f"row 1 of the result overflows {dtype.__name__}"):
        expander.fit_transform([[1, 1], [big, -big], *[[1, 1]] * 20])
    result = expander.transform([[1 / big, 1 / big], [big, 1 / big], [np.inf, -2], [np.nan, 2]])
    assert result.indptr.tolist() == [0, 0, 1, 2, 3]
    assert_allclose(result.data, [1, -np.inf, np.nan])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1e200, 1e200, 1e-300], 1e100),
        ([1e-200, 1e-200, 1e300], 1e-100),
        ([1e-160, 1e-160, 1e300], 1e-20),
    ],
)
def test_only_the_whole_product_must_be_in_range(values, expected):
    result = expand("0^1^2", [values], fields="columns", keep_inputs=False, dtype=np.float64)
    assert_allclose(result.data, [expected], rtol=1e-14)


def test_kept_inputs_and_sums_out_of_range():
    assert expand(None, [[1e-300, 1]], fields=None).indices.tolist() == [1]
    with pytest.raises(ValueError, match="overflows float32"):
        expand(None, [[1e300, 1]], fields=None)
    with pytest.raises(ValueError, match="overflows float32"):
        expand("0^1", [[1, 3e38, 3e38]], fields=[0, 1, 1], out_bits=0)


def test_zero_rows():
    assert SparseKernelExpander(fields=FIELDS).fit(X).transform(X[:0]).shape == (0, 17)


def test_saving(tmp_path):
    expander = SparseKernelExpander("age^job,job^job", fields=FIELDS, out_bits=3).fit(X)
    joblib.dump(expander, tmp_path / "saved")
    for loaded in (
        pickle.loads(pickle.dumps(expander)),
        joblib.load(tmp_path / "saved", mmap_mode="r"),
        skops.io.loads(skops.io.dumps(expander), trusted=[SparseKernelExpander]),
    ):
        assert_array_equal(loaded.transform(X).toarray(), expander.transform(X).toarray())
        assert loaded.fields_ == expander.fields_


@pytest.mark.parametrize("crosses", [[[0, 9]], [[-1, 0]], [[]], [[1, 0, 1]], "all"])
def test_damaged_state_is_refused(crosses):
    expander = SparseKernelExpander(fields=FIELDS).fit(X)
    expander._cross_state = {**expander._cross_state, "crosses": crosses}
    with pytest.raises(ValueError, match="damaged"):
        expander.transform(X)


def test_transform_needs_little_more_than_its_output():
    ones = sparse.csr_array(np.ones((50_000, 2), np.float32))
    expander = SparseKernelExpander().fit(ones)
    tracemalloc.start()
    result = expander.transform(ones)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * (result.data.nbytes + result.indices.nbytes + result.indptr.nbytes)

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.utils import estimator_checks

from skdisc import BatchOneHotEncoder

X = [[2, 3], [4, 1], [2, 5]]


def dense(encoder, X):
    return encoder.fit(X).transform(X).toarray().tolist()


def plain_one_hot(X, categories, bucket):
    blocks = []
    for column, values in zip(X.T, categories, strict=True):
        hits = column[:, None] == np.asarray(values)
        blocks += [hits, ~hits.any(axis=1, keepdims=True)] if bucket else [hits]
    return np.hstack(blocks)


@estimator_checks.parametrize_with_checks([BatchOneHotEncoder()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_scikit_learn_checks_of_names():
    estimator_checks.check_dataframe_column_names_consistency("it", BatchOneHotEncoder())
    estimator_checks.check_transformer_get_feature_names_out("it", BatchOneHotEncoder())
    estimator_checks.check_transformer_get_feature_names_out_pandas("it", BatchOneHotEncoder())


def test_given_values():
    expected = [[1, 0, 0, 1, 0], [0, 1, 1, 0, 0], [1, 0, 0, 0, 1]]
    assert dense(BatchOneHotEncoder([2, 4, 1, 3, 5], lengths=[2, 3]), X) == expected
    assert dense(BatchOneHotEncoder([[2, 4], [1, 3, 5]]), X) == expected
    assert dense(BatchOneHotEncoder(), X) == expected
    assert dense(BatchOneHotEncoder([3, 2]), X) == [[0, 1, 1, 0], [0, 0, 0, 0], [0, 1, 0, 0]]
    assert dense(BatchOneHotEncoder([[], [5, 1, 5.0]]), X) == [[0, 0, 0], [0, 1, 0], [1, 0, 1]]


@pytest.mark.parametrize("handle_unknown", ["ignore", "bucket"])
@pytest.mark.parametrize("seed", range(12))
def test_matches_plain_version(seed, handle_unknown):
    rng = np.random.default_rng(seed)
    scale = [1, 1, 10**15][seed % 3]
    data = rng.integers(-8, 8, (rng.choice([1, 300, 30_000]), rng.integers(3, 6))) * scale
    # Few unknown values leave gaps to close; many make the kernel count first.
    n_values = [3, 15, 40][seed // 4]
    pool = np.arange(-8, 8) * scale
    values = [rng.choice(pool, n_values, replace=n_values > 15) for _ in data.T]
    expected = plain_one_hot(data, values, handle_unknown == "bucket")
    stored = [data, np.asfortranarray(data), data.astype(float), sparse.coo_array(data)]
    for n_jobs, given in zip((3, 1, 2, 4), stored, strict=True):
        encoder = BatchOneHotEncoder(values, handle_unknown=handle_unknown, n_jobs=n_jobs)
        result = encoder.fit_transform(given)
        assert result.has_canonical_format and result.nnz == expected.sum()
        np.testing.assert_array_equal(result.toarray(), expected)


def test_values_are_exact_and_sorted():
    cells = ["nan", 2**64 - 1, None, 3.0, True, "", np.nan, 3, 2**53 + 1, 2**53, -1, pd.NA, 1, "é"]
    encoder = BatchOneHotEncoder()
    result = encoder.fit_transform([[cell] for cell in cells])
    expected = [-1, 1, 3, 2**53, 2**53 + 1, 2**64 - 1, "", "nan", "é", None]
    assert encoder.categories_[0].tolist() == expected
    assert result.indices.tolist() == [7, 5, 9, 2, 1, 6, 9, 2, 4, 3, 0, 9, 1, 8]
    assert encoder.transform(np.array([[2**64 - 1], [2**64 - 2]], np.uint64)).indices.tolist() == [
        5
    ]
    assert encoder.transform(np.array([[-1], [2**53 + 1]])).indices.tolist() == [0, 4]
    assert encoder.get_feature_names_out()[[2, 7, 9]].tolist() == [
        "x0=3",
        "x0='nan'",
        "x0 is missing",
    ]


def test_float32_input_meets_given_floats():
    encoder = BatchOneHotEncoder([0.1, 2**24 + 1]).fit([[0]])
    assert encoder.transform(np.float32([[0.1], [2**23]])).toarray().tolist() == [[1, 0], [0, 0]]
    with pytest.raises(ValueError, match=r"rounds integers from 2\*\*24 up"):
        encoder.transform(np.float32([[2**24 + 1]]))
    assert encoder.transform(np.float64([[0.1]])).toarray().tolist() == [[1, 0]]


def test_rare_categories_are_unknown():
    frame = pd.DataFrame({"a": list("ccccbbaad")})
    assert BatchOneHotEncoder(min_frequency=2).fit(frame).categories_[0].tolist() == list("abc")
    encoder = BatchOneHotEncoder(max_categories=2, handle_unknown="bucket").fit(frame)
    assert encoder.get_feature_names_out().tolist() == ["a=a", "a=c", "a is unknown"]
    assert encoder.transform(frame).indices.tolist() == [1, 1, 1, 1, 2, 2, 0, 0, 2]
    assert encoder._category_counts[0].tolist() == [2, 4]
    assert dict(encoder.fields_) == {"a": range(3)}
    with pytest.raises(ValueError, match="'d', in row 8 of column 'a'"):
        BatchOneHotEncoder(min_frequency=2, handle_unknown="error").fit_transform(frame)


def test_higher_ranks_and_zero_rows():
    cube = np.arange(12).reshape(3, 2, 2) % 5
    encoder = BatchOneHotEncoder()
    assert (
        dense(encoder, cube) == dense(encoder, cube.tolist()) == dense(encoder, cube.reshape(3, 4))
    )
    assert encoder.transform(cube[:0]).shape == encoder.transform([]).shape == (0, 12)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"values": [1, 2], "lengths": [1, 2]}, "adds up to 3"),
        ({"values": [1, 2], "lengths": [3, -1]}, r"lengths\[1\]"),
        ({"values": [[1]]}, "describes 1 columns"),
        ({"values": [[1], 2]}, r"values\[1\]"),
        ({"values": "auto"}, "must be a list"),
        ({"lengths": [1, 1]}, "give both"),
        ({"max_categories": 0}, "max_categories"),
    ],
)
def test_bad_settings_leave_the_encoder_as_it_was(settings, message):
    encoder = BatchOneHotEncoder().fit([[7]])
    with pytest.raises(ValueError, match=message):
        encoder.set_params(**settings).fit(X)
    assert encoder.transform([[7]]).toarray().tolist() == [[1]]


def test_replaced_categories_are_checked():
    encoder = pickle.loads(pickle.dumps(BatchOneHotEncoder().fit(X)))
    assert encoder.transform(X).nnz == 6
    encoder.categories_[0] = np.arange(100)
    with pytest.raises(ValueError, match="fit the encoder again"):
        encoder.transform(X)


@pytest.mark.parametrize("n_known", [10, 50])
def test_transform_needs_little_more_than_its_output(n_known):
    data = np.random.default_rng(0).integers(0, 50, (50_000, 8))
    encoder = BatchOneHotEncoder(range(n_known)).fit(data)
    tracemalloc.start()
    result = encoder.transform(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= 1.2 * (result.data.nbytes + result.indices.nbytes + result.indptr.nbytes)

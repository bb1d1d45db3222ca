import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.datasets import load_diabetes, load_wine, make_friedman1
from sklearn.model_selection import cross_val_score

from skdisc import BatchOneHotEncoder, CrossSearch, TableEncoder, tabular_pipeline
from skdisc._cross_search import row_ranges


def mixed_table(n_rows, n_fields, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            f"f{j}": rng.choice(list("abcd"), n_rows) if j % 2 else rng.normal(size=n_rows)
            for j in range(n_fields)
        }
    )


def draw(scores, seed=1):
    return np.random.default_rng(seed).random(len(scores)) < expit(np.asarray(scores))


def search(table, y, fit=None, **settings):
    X = TableEncoder(256).fit_transform(table)
    return CrossSearch(random_state=0, **settings).fit(X, y, **fit or {})


@pytest.fixture(scope="module")
def awkward():
    """Bins, ids with gaps, a bag and a real-valued column, and a target that crosses them."""
    rng = np.random.default_rng(0)
    table = mixed_table(3000, 2).assign(
        id=rng.integers(0, 40, 3000).astype(str),
        tags=[list(rng.choice(list("uvwx"), rng.integers(0, 4))) for _ in range(3000)],
        price=rng.normal(size=3000) * 1e6,
    )
    table.loc[::50, "f0"] = np.nan
    has_u = np.array([tags.count("u") for tags in table.tags])
    sign = np.where(table.f1 < "c", 1, -1)
    y = sign * (has_u + table.price / 1e6 + np.sin(3 * table.f0.fillna(0))) + rng.normal(size=3000)
    encoder = TableEncoder(64, encodings={"price": "passthrough"}, min_frequency=70)
    return encoder.fit_transform(table), y.to_numpy()


def test_a_three_way_cross_is_found_among_30_noise_fields():
    table = mixed_table(8000, 33)
    parity = (table.f4 > 0) ^ (table.f11 < "c") ^ (table.f20 > 0)
    fitted = search(table, draw(2 * parity - 1))
    assert fitted.crosses_[0] == ("f4", "f11", "f20")
    assert fitted.gains_[0] > 10 * fitted.gains_[1:].sum()


@pytest.mark.parametrize("target", ["common", "rare", "regression", "classes"])
def test_next_to_nothing_is_found_where_there_is_nothing(target):
    table = mixed_table(5000, 12)
    noisy = table.f0 + np.random.default_rng(1).logistic(size=5000)
    y = {"common": noisy > 0, "rare": noisy > 5, "classes": np.digitize(noisy, [-1, 0, 1])}
    assert len(search(table, y.get(target, noisy)).crosses_) <= 2


def test_bags_and_real_values_are_crossed(awkward):
    fitted = CrossSearch(random_state=0).fit(*awkward)
    assert set(fitted.crosses_[:3]) == {("f0", "f1"), ("f1", "tags"), ("f1", "price")}
    assert list(fitted.fields_)[:5] == ["f0", "f1", "id", "tags", "price"]
    assert list(fitted.fields_)[5:] == ["^".join(cross) for cross in fitted.crosses_]
    assert (np.diff(fitted.gains_) <= 0).all()


def test_transform_matches_the_plain_version(awkward, eager_threads):
    X, y = awkward
    fitted = CrossSearch(random_state=0).fit(X, y)
    description, dense = fitted._description(), X[:200].toarray().astype("f8")
    copied, *terms = description.blocks
    blocks = [dense * np.repeat(copied.scales, np.diff(copied.starts, append=X.shape[1]))]
    for term in terms:
        keys, block = np.arange(len(term.columns)) if term.keys is None else term.keys, term.scale
        sizes = [member.size for member in term.members]
        for member, groups in zip(term.members, np.unravel_index(keys, sizes), strict=True):
            own = dense[:, slice(*description.inputs.spans(member.field)[0])]
            if member.groups is not None:
                own = own @ np.eye(member.size)[member.groups]
            block = block * own[:, groups]
        blocks.append(block)
    expected = np.hstack(blocks)
    out = fitted.transform(X[:200])
    assert_allclose(out.toarray(), expected, rtol=1e-5)
    assert_array_equal(out.indices, sparse.csr_array(expected).indices)
    assert len(set(fitted.get_feature_names_out())) == out.shape[1]


def test_threads_do_not_change_the_search():
    table = mixed_table(20_000, 4)
    y = draw(table.f0 * table.f2)
    one, two = (search(table, y, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert_array_equal(one.gains_, two.gains_)
    assert_array_equal(one._term_state["term_scales"], two._term_state["term_scales"])


def test_short_calls_do_not_change_the_result(awkward, monkeypatch, eager_threads):
    X, y = awkward
    whole = CrossSearch(sample_size=2900, random_state=0).fit(X, y)
    expected = whole.transform(X)
    monkeypatch.setattr(row_ranges, "_ENTRIES_PER_CALL", 1000)
    pieces = CrossSearch(sample_size=2900, random_state=0).fit(X, y)
    assert_array_equal(pieces.gains_, whole.gains_)
    assert (pieces.transform(X) != expected).nnz == 0


def test_limits(awkward):
    def crosses(**settings):
        return CrossSearch(random_state=0, **settings).fit(*awkward).crosses_

    assert crosses(max_order=1) == crosses(max_crosses=0) == []
    assert len(crosses(max_crosses=1)) == 1
    assert not {"tags", "f0"} & {name for cross in crosses(exclude=["tags", 0]) for name in cross}
    narrow = CrossSearch(out_bits=5, random_state=0).fit(*awkward)
    assert 0 < sum(len(narrow.fields_["^".join(cross)]) for cross in narrow.crosses_) <= 32
    with pytest.raises(ValueError, match="exclude .* Did you mean 'tags'"):
        crosses(exclude=["tag"])


def test_weights_choose_the_rows_that_count():
    table = mixed_table(4000, 4)
    first = np.arange(4000) < 2000
    y = draw(3 * np.where(first, table.f0 * table.f2, table.f0 * np.where(table.f1 < "c", 1, -1)))
    for weights, cross in [(first * 1e-3, ("f0", "f2")), (~first * 500, ("f0", "f1"))]:
        assert search(table, y, {"sample_weight": weights}).crosses_[0] == cross


def test_a_cross_gets_no_credit_for_telling_groups_apart():
    rng = np.random.default_rng(0)
    groups = rng.integers(0, 150, 6000)
    X = BatchOneHotEncoder().fit_transform(rng.integers(0, 8, (150, 3))[groups])
    y = rng.normal(size=150)[groups] + rng.normal(size=6000)
    assert CrossSearch(random_state=0).fit(X, y).crosses_
    assert not CrossSearch(random_state=0).fit(X, y, groups=groups).crosses_


def test_sparse_pairs_of_ids_are_kept_only_if_they_help():
    rng = np.random.default_rng(0)
    ids = rng.integers(0, 60, (12_000, 5))
    effects = sum(rng.normal(size=(60, 60))[ids[:, j], ids[:, j - 1]] for j in range(5))
    X = BatchOneHotEncoder().fit_transform(ids)
    assert len(CrossSearch(random_state=0).fit(X, draw(effects - 3)).crosses_) >= 4
    assert len(CrossSearch(random_state=0).fit(X, draw(0 * effects - 3)).crosses_) <= 1


def test_a_very_wide_matrix_without_fields():
    rng = np.random.default_rng(0)
    on = rng.random((2000, 2)) < 0.5
    rows = np.r_[np.arange(2000), np.nonzero(on)[0]]
    columns = np.r_[rng.integers(2, 2**40, 2000), np.nonzero(on)[1]]
    X = sparse.coo_array((np.ones(len(rows)), (rows, columns)), (2000, 2**40))
    fitted = CrossSearch(random_state=0).fit(X, draw(4 * on.all(axis=1) - 2))
    assert fitted.crosses_[0] == ("x0", "x1")
    assert fitted.transform(X).shape[1] > 2**40


@pytest.mark.parametrize("key", ["views", "merges", "runs", "terms", "members"])
def test_damaged_state_is_refused(awkward, key):
    fitted = pickle.loads(pickle.dumps(CrossSearch(random_state=0).fit(*awkward)))
    fitted._term_state[key] += 1000
    with pytest.raises(ValueError, match="fit the estimator again"):
        fitted.transform(awkward[0])


@pytest.mark.parametrize(
    ("task", "data", "least"),
    [
        ("classifier", load_wine(return_X_y=True), 0.92),
        ("regressor", load_diabetes(return_X_y=True), 0.39),  # as HistGradientBoosting scores
        ("regressor", make_friedman1(3000, noise=1, random_state=0), 0.93),
        ("regressor", make_friedman1(3000, noise=0, random_state=0), 0.995),
    ],
)
def test_tabular_pipeline(task, data, least):
    assert cross_val_score(tabular_pipeline(task, random_state=0), *data, cv=3).mean() > least


def test_progress_is_shown(capsys):
    table = mixed_table(500, 3)
    tabular_pipeline("regressor", verbose=1).fit(table, table.f0 * table.f2)
    assert "crosses=" in capsys.readouterr().err


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie", "huber", "quantile"])
def test_the_pipeline_hands_its_loss_to_the_search(loss):
    rng, table = np.random.default_rng(0), mixed_table(6000, 4)
    is_additive = loss in ("huber", "quantile")
    scores = (table.f0 / 2 + np.sign(table.f2) * np.where(table.f1 < "c", 0.5, -0.5)).to_numpy()
    offset = rng.normal(size=6000)
    if is_additive:
        y = scores + offset + rng.standard_t(2, 6000)
    else:
        mean = np.exp(scores + offset)
        y = rng.gamma(2, mean / 2) if loss == "gamma" else rng.poisson(mean)
    pipe = tabular_pipeline("regressor", loss=loss, random_state=0)
    pipe.fit(table, y, crosssearch__offset=offset, sparselinearregressor__offset=offset)
    assert pipe[1].crosses_ == [("f1", "f2")]
    predicted = pipe.predict(table, offset=0)
    assert np.std((predicted if is_additive else np.log(predicted)) - scores) < 0.2


def test_a_classifier_takes_no_loss():
    with pytest.raises(ValueError, match="task='regressor'"):
        tabular_pipeline("classifier", loss="poisson")
    with pytest.raises(ValueError, match="task='regressor'"):
        CrossSearch("classifier", loss="poisson").fit(np.eye(2), [0, 1])

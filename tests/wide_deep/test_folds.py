import numpy as np
import pytest
from numpy.testing import assert_allclose

from skdisc._additive.task import Examples
from skdisc._wide_deep.folds import draw_folds


def folds_of(y, n_networks=4, has_classes=True, **more):
    examples = Examples([], np.asarray(y, float), **more)
    return draw_folds(examples, has_classes, n_networks, np.random.default_rng(0))


@pytest.mark.parametrize("n_networks", [1, 2, 3, 4, 7])
def test_every_held_row_is_judged_by_one_network_and_trained_on_by_another(n_networks):
    folds = folds_of(np.arange(400) % 2, n_networks)
    n_holders = sum(folds.held_by(number) for number in range(n_networks))
    assert len(folds.rows) == 100
    assert n_holders.min() >= 1
    assert n_holders.max() < max(n_networks, 2)


def test_classes_keep_their_shares_and_a_row_to_be_learnt_from():
    y = np.r_[np.zeros(320), np.ones(80), np.arange(2, 30)].astype(int)
    folds = folds_of(y)
    assert np.bincount(y[folds.rows]).tolist() == [80, 20]
    assert np.bincount(y[folds.rows[folds.held_by(0)]]).tolist() == [40, 10]


@pytest.mark.parametrize("n_groups", [2, 3, 50])
def test_groups_stay_whole(n_groups):
    groups = np.arange(600) % n_groups
    folds = folds_of(np.arange(600), has_classes=False, groups=groups)
    for number in range(4):
        held = folds.row_shares(600, folds.held_by(number)) > 0
        assert held.any() and not held.all()
        assert not set(groups[held]) & set(groups[~held])


def test_frequencies_are_split_by_observation():
    counts = np.full(4, 1e6)
    folds = folds_of([0, 1, 0, 1], weights=counts, frequencies=counts)
    assert_allclose(folds.row_shares(4), 0.25, rtol=0.02)
    assert_allclose(folds.row_shares(4, folds.held_by(1)), 0.125, rtol=0.02)


def test_few_rows_or_one_group_give_no_folds():
    assert folds_of(np.arange(40) % 2) is None
    assert folds_of(np.arange(400) % 2, groups=np.zeros(400, int)) is None

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skdisc._training.holdout import draw_folds


def folds_of(y, share, n_folds, seed=0, has_classes=True, **more):
    rng = np.random.default_rng(seed)
    return draw_folds(np.asarray(y, float), share, n_folds, rng, has_classes=has_classes, **more)


def test_classes_keep_their_shares_and_a_row_to_be_learnt_from():
    y = np.random.default_rng(0).permutation(np.r_[[0] * 320, [1] * 80, 2:30])
    folds = folds_of(y, 0.25, 4)
    assert (np.diff(folds.rows) > 0).all()
    for number in range(4):
        assert np.bincount(y[folds.rows[folds.numbers == number]]).tolist() == [20, 5]


@pytest.mark.parametrize("has_classes", [False, True])
def test_a_share_of_one_deals_every_row_and_follows_no_period(has_classes):
    folds = folds_of(np.zeros(1000), 1, 5, has_classes=has_classes)
    assert_array_equal(folds.rows, np.arange(1000))
    assert np.bincount(folds.numbers).tolist() == [200] * 5
    assert np.bincount(folds.numbers[::5]).max() < 60


def test_every_row_is_as_likely_to_be_held_out():
    times = sum(folds_of(np.arange(40) % 2, 0.2, 1, seed).row_shares(40) for seed in range(500))
    assert_allclose(times, 100, atol=35)


@pytest.mark.parametrize("share", [0.1, 0.9, 1])
@pytest.mark.parametrize("n_groups", [2, 3, 50])
def test_groups_stay_whole(n_groups, share):
    groups = np.arange(600) % n_groups * 2
    folds = folds_of(np.arange(600), share, 4, has_classes=False, groups=groups)
    assert folds.n_folds and (len(folds.rows) == 600) == (share == 1)
    for number in range(folds.n_folds):
        held = folds.row_shares(600, folds.numbers == number) > 0
        assert held.any() and not set(groups[held]) & set(groups[~held])


def test_frequencies_are_split_by_observation():
    folds = folds_of([0, 1, 0, 1], 0.25, 2, frequencies=np.full(4, 1e6))
    assert_allclose(folds.row_shares(4), 0.25, rtol=0.02)
    assert_allclose(folds.row_shares(4, folds.numbers == 1), 0.125, rtol=0.02)


def test_one_row_or_one_group_gives_no_folds():
    assert folds_of([3.5], 0.5, 1, has_classes=False).n_folds == 0
    for share in (0.2, 1):
        assert folds_of(np.arange(40) % 2, share, 2, groups=np.zeros(40, int)).n_folds == 0

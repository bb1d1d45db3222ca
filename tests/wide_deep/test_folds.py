import numpy as np
import pytest

from skdisc._additive.task import Examples
from skdisc._wide_deep.folds import blend_folds, held_by


def folds_of(y, n_networks=4, has_classes=True, **more):
    examples = Examples([], np.asarray(y, float), **more)
    return blend_folds(examples, has_classes, n_networks, np.random.default_rng(0))


@pytest.mark.parametrize("n_networks", [1, 2, 3, 4, 7])
def test_every_held_row_is_judged_by_one_network_and_trained_on_by_another(n_networks):
    folds = folds_of(np.arange(400) % 2, n_networks)
    n_holders = sum(held_by(folds, number) for number in range(n_networks))
    assert len(folds.rows) == 100
    assert n_holders.min() >= 1
    assert n_holders.max() < max(n_networks, 2)


def test_few_rows_or_one_group_give_no_folds():
    assert folds_of(np.arange(40) % 2) is None
    assert folds_of(np.arange(400) % 2, groups=np.zeros(400, int)) is None


def test_a_held_out_row_has_no_copy_in_training():
    copies = np.tile(np.arange(200), 2)
    examples = Examples([], copies * 1.0, copies=copies)
    folds = blend_folds(examples, False, 4, np.random.default_rng(0))
    assert len(folds.rows) == 100
    assert not np.isin(np.delete(copies, folds.rows), copies[folds.rows]).any()

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skdisc._training.merging import merge_arrays
from skdisc._training.optimizers import (
    AVERAGE,
    OPTIMIZERS,
    SHARE,
    SQUARES,
    WEIGHT,
    Merge,
    make_rule,
)


def plain_merge(start, copies, optimizer, merge):
    n, share, rule, interval = merge.n_copies, merge.share, merge.rule, start[:, SHARE]
    halfway = np.sqrt(rule.passes * interval) / merge.learning_rate
    halfway = {"sgd": interval, "adam": halfway / 16}.get(optimizer, halfway / 2)
    visitors = np.maximum(n * (1 - np.exp(-share / interval)), 1)
    factors = np.ones_like(start)
    factors[:, WEIGHT] = np.minimum((share + halfway) / (n * share + halfway), 1.5 / visitors)
    factors[:, AVERAGE] = 1 / (1 + (n - 1) * min(1, share * rule.averaging))
    if optimizer == "adam":
        factors[:, [SQUARES, SHARE + 1]] = 1 / n
    merged = start + (copies - start).sum(axis=0) * (1 / n if rule.bounded else factors)
    if rule.bounded:
        lag = 1 - np.exp(-(n - 1) * share * rule.averaging)
        merged[:, AVERAGE] += lag * (merged[:, WEIGHT] - merged[:, AVERAGE])
    return merged


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
@pytest.mark.parametrize("n_copies", [2, 7])
def test_against_numpy(optimizer, l1_ratio, n_copies):
    rng, rule = np.random.default_rng(0), make_rule(optimizer, 0.3, None, l1_ratio, False, 2)
    start = rng.normal(size=(50, rule.n_slots, 2))
    copies = start + rng.normal(size=(n_copies, *start.shape))
    start[:, SHARE] = copies[:, :, SHARE] = 10 ** rng.uniform(-5, 0, (50, 1))
    merge = Merge(rule, n_copies, 0.05, 0.3)
    expected = plain_merge(start, copies, optimizer, merge)

    linear, network = start.copy(), np.delete(start, SHARE, axis=1)
    merge_arrays(linear, copies.sum(axis=0), None, merge)
    merge_arrays(network, np.delete(copies.sum(axis=0), SHARE, axis=1), start[:, SHARE, 0], merge)
    assert_allclose(linear, expected, atol=1e-12)
    assert_allclose(network, np.delete(expected, SHARE, axis=1), atol=1e-12)

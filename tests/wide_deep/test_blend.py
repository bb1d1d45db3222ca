import numpy as np
import pytest
from numpy.testing import assert_allclose

from skdisc._additive.task import Examples
from skdisc._training.losses import Logistic, Poisson, Quantile, SquaredError
from skdisc._wide_deep.blend import Judge, learn_blend, scaled_loss

TRUTH, FIRST, SECOND, NOISE = np.random.default_rng(0).normal(size=(4, 20_000, 1))


def blend_of(loss, y, wide, deep):
    examples = Examples([], y.ravel().astype(float))
    loss, centre = scaled_loss(loss, examples)
    return learn_blend(Judge(loss, examples), centre, wide, deep)


@pytest.mark.parametrize("loss", [SquaredError(), Quantile(), Logistic(), Poisson()], ids=repr)
def test_many_rows_find_the_true_weights(loss):
    rng, scores = np.random.default_rng(1), 0.2 * FIRST + 0.9 * SECOND + 0.3
    y = {
        "logistic": scores > rng.logistic(size=scores.shape),
        "poisson": rng.poisson(np.exp(scores)),
    }
    blend = blend_of(loss, y.get(loss.name, scores + NOISE), FIRST, SECOND)
    assert_allclose([blend.wide, blend.deep, *blend.intercept], [0.2, 0.9, 0.3], atol=0.05)


@pytest.mark.parametrize("loss", [SquaredError(), Quantile()], ids=repr)
def test_few_rows_suffice_where_there_is_no_noise(loss):
    y, rough = TRUTH[:20], (TRUTH + 0.05 * FIRST)[:20]
    assert blend_of(loss, y, y, rough)[:2] == (1, 0)
    assert blend_of(loss, y, rough, y)[:2] == pytest.approx((0, 1), abs=0.01)


def test_a_useless_network_gets_no_weight():
    assert blend_of(SquaredError(), TRUTH + NOISE, TRUTH, FIRST)[:2] == (1, 0)

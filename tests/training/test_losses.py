"""Every loss against its formula. A new one joins through REGRESSION_LOSSES."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from scipy.optimize import minimize

from skdisc._core.inputs.matrix import read_csr
from skdisc._training import row_losses
from skdisc._training.batches import make_batch
from skdisc._training.losses import REGRESSION_LOSSES, Gamma, Poisson, Softmax, Tweedie


def smoothed_pinball(loss, s, y):
    residual = s[:, 0] - y
    slope = np.where(residual > 0, 1 - loss.quantile, loss.quantile)
    return special.huber(slope * loss.width, residual) / loss.width


def half_deviance(loss, s, y):
    p, mean = loss.power, np.exp(s[:, 0])
    saturated = y ** (2 - p) / (1 - p) / (2 - p)
    return saturated - y * mean ** (1 - p) / (1 - p) + mean ** (2 - p) / (2 - p)


FORMULAS = {
    "quantile": smoothed_pinball,
    "gamma": lambda loss, s, y: y / np.exp(s[:, 0]) - 1 + s[:, 0] - np.log(y),
    "tweedie": half_deviance,
    "squared_error": lambda loss, s, y: (s[:, 0] - y) ** 2 / 2,
    "huber": lambda loss, s, y: special.huber(loss.threshold, s[:, 0] - y),
    "poisson": lambda loss, s, y: special.kl_div(y, np.exp(s[:, 0])),
    "logistic": lambda loss, s, y: (
        special.rel_entr(y, special.expit(s[:, 0]))
        + special.rel_entr(1 - y, special.expit(-s[:, 0]))
    ),
    "softmax": lambda loss, s, y: -special.log_softmax(s, axis=1)[range(len(y)), y.astype(int)],
}


@pytest.fixture(params=[*REGRESSION_LOSSES, "softmax"])
def problem(request):
    """A loss in the units of some weighted rows, and those rows."""
    rng = np.random.default_rng(0)
    if request.param == "softmax":
        loss, y = Softmax(n_outputs=3), rng.integers(0, 3, 2000).astype(float)
    else:
        loss = REGRESSION_LOSSES[request.param]()
        y = np.clip(rng.normal(0.6, 0.5, 2000), *loss.y_range)
    batch = make_batch(read_csr(np.ones((len(y), 1)), 1)[0], y, rng.random(len(y)), None)
    return loss.scaled(loss.summarise(batch, None), True).unclipped(), batch


def test_value_gradient_and_hessian(problem):
    loss, batch = problem
    scores = np.random.default_rng(1).uniform(-2, 2, (len(batch.y), loss.n_outputs))
    values, gradients, hessians = loss.evaluate(scores, batch.y)
    assert_allclose(values, FORMULAS[loss.name](loss, scores, batch.y), atol=1e-12)
    for k, step in enumerate(1e-7 * np.eye(loss.n_outputs)):
        above, below = (loss.evaluate(scores + sign * step, batch.y) for sign in (1, -1))
        assert_allclose((above[0] - below[0]) / 2e-7, gradients[:, k], atol=1e-6)
        assert_allclose((above[1] - below[1])[:, k] / 2e-7, hessians[:, k], rtol=1e-5, atol=1e-6)


def test_the_first_intercept_is_about_the_best_constant(problem):
    loss, batch = problem

    def mean_loss(intercept):
        values = loss.evaluate(np.tile(intercept, (len(batch.y), 1)), batch.y)[0]
        return np.average(values, weights=batch.weights)

    best = minimize(mean_loss, np.zeros(loss.n_outputs)).fun
    assert mean_loss(loss.first_intercept(batch)) == pytest.approx(best, rel=2e-3)


@pytest.mark.parametrize("name", REGRESSION_LOSSES)
def test_a_loss_is_zero_at_a_perfect_fit_and_never_negative(name):
    loss, y = REGRESSION_LOSSES[name](), np.geomspace(1e-9, 0.99, 500)
    links = {row_losses.EXP: np.log, row_losses.SIGMOID: special.logit}
    perfect = links.get(loss.link, np.array)(y)[:, None]
    assert_allclose(loss.evaluate(perfect, y)[0], 0, atol=1e-14)
    for change in (-500, -1, -1e-9, 1e-9, 1, 500):
        assert loss.evaluate(perfect + change, y)[0].min() >= -1e-15


@pytest.mark.parametrize(("power", "limit"), [(1 + 1e-12, Poisson()), (2 - 1e-12, Gamma())])
def test_tweedie_keeps_its_digits_near_both_ends(power, limit):
    scores, y = np.linspace(-3, 3, 50)[:, None], np.geomspace(30, 0.1, 50)
    both = Tweedie(power=power).evaluate(scores, y), limit.evaluate(scores, y)
    for ours, expected in zip(*both, strict=True):
        assert_allclose(ours, expected, rtol=1e-9)


@pytest.mark.parametrize("loss", [Poisson(), Gamma(), Tweedie(power=1.2)], ids=lambda x: x.name)
def test_the_first_intercept_counts_offsets(loss):
    rng = np.random.default_rng(0)
    y, weights, offsets = rng.random(50), rng.random(50), rng.normal(900, 2, (50, 1))
    batch = make_batch(read_csr(np.ones((50, 1)), 1)[0], y, weights, offsets)
    gradients = loss.evaluate(offsets + loss.first_intercept(batch), y)[1]
    assert weights @ gradients[:, 0] == pytest.approx(0, abs=1e-9)

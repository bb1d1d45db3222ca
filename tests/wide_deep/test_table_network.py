"""One network on a table's inputs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from skdisc._core.csr import to_scipy
from skdisc._training.batches import hold_out, make_batch
from skdisc._training.losses import Softmax, classification_loss, regression_loss
from skdisc._training.optimizers import AVERAGE, WEIGHT
from skdisc._wide_deep.deep import Networks
from skdisc._wide_deep.inputs import fit_inputs
from skdisc._wide_deep.learner import TableLearner
from skdisc._wide_deep.network import SETTINGS, train_network

N = 600
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "x": RNG.normal(size=N),
        "gaps": np.where(RNG.random(N) < 0.2, np.nan, RNG.exponential(size=N)),
        "kind": RNG.choice(list("abc"), N),
        "id": RNG.integers(30, size=N).astype(str),
    }
)
TRUTH = (np.sin(2 * TABLE.x) * np.where(TABLE.kind == "a", -1, 1) + TABLE.id.astype(int) % 2).values
INPUTS, X = fit_inputs(TABLE, None, None, None, (), 1)
MOMENTUM = 3


def trained(y, loss=None, weights=None, offsets=None, validate=False, seed=0, on_progress=float):
    batch = make_batch(X, y, weights, offsets)
    held = hold_out(batch, 0.2, None, 0, 0) if validate else batch
    loss = loss or regression_loss("squared_error")
    return train_network(INPUTS, loss, batch, held, (32, 32), seed, on_progress)


def learner_of(loss, batch, sizes):
    return TableLearner(INPUTS, loss, batch, sizes, SETTINGS, 1, 0, lambda share: None)


def network_scores(state, X, n_jobs):
    return Networks({"inputs": INPUTS.state, "networks": [state]}, n_jobs)._mean(X)


def test_gradients_agree_with_finite_differences():
    batch = make_batch(X, np.arange(N, dtype=np.float32) % 3, RNG.uniform(0.5, 2, N), None)
    batch = batch.with_rows(batch.rows[:40])

    def step(key=None, at=None, change=0.0):
        """After a first step, Adam's momentum is the gradient."""
        learner = learner_of(Softmax(n_outputs=3), batch, (21, 5))
        state, generator = learner.state, np.random.default_rng(0)
        for number in state.slots:
            weights = state.by_input(number)[:, WEIGHT]
            weights += generator.normal(0, 0.3, weights.shape)
        if key is not None:
            state.by_input(key)[at[0], WEIGHT, at[1]] += change
        return state, learner.train(batch, 0, 0)[1]

    state, _ = step()
    assert len(state.slots) == 8
    for key in state.slots:
        gradients = state.by_input(key)[:, MOMENTUM]
        chosen = np.random.default_rng(0).permutation(list(np.ndindex(gradients.shape)))[:25]
        differences = [(step(key, at, 4e-3)[1] - step(key, at, -4e-3)[1]) / 8e-3 for at in chosen]
        assert np.abs(differences).max() > 0.01
        assert_allclose(gradients[*chosen.T], differences, atol=2e-3, rtol=5e-3, err_msg=str(key))


def test_a_saved_network_is_a_plain_perceptron_that_scores_as_in_training():
    batch = make_batch(X, 50 + 10 * TRUTH, None, None)
    learner = learner_of(regression_loss("squared_error"), batch, (7, 5))
    for number in learner.state.slots:
        weights = learner.state.by_input(number)[:, AVERAGE]
        weights += RNG.normal(0, 0.3, weights.shape)
    saved = learner.perceptron()
    values = to_scipy(X, np.float32) @ saved["weights"][0] + saved["intercepts"][0]
    for weights, intercept in zip(saved["weights"][1:], saved["intercepts"][1:], strict=True):
        values = values * expit(values) @ weights + intercept
    expected = saved["base"] + saved["scale"] * values
    unlimited = {"limits": {"lowest": -np.inf, "highest": np.inf}}
    assert_allclose(network_scores(saved | unlimited, X, 1), expected, rtol=1e-5)
    errors = expected[:, 0] - batch.y
    assert learner.evaluate(batch)[0] == pytest.approx(errors @ errors / 2, rel=1e-5)


@pytest.mark.parametrize("name", ["squared_error", "huber", "quantile", "poisson", "gamma"])
def test_it_learns_every_loss_beside_an_offset(name):
    offsets = np.random.default_rng(1).normal(size=(N, 1))
    y = TRUTH + 7 + offsets[:, 0]
    y = np.exp(y) if name in ("poisson", "gamma") else y
    state = trained(y, regression_loss(name), offsets=offsets, validate=True)
    assert np.abs(network_scores(state, X, 1)[:, 0] - TRUTH - 7).mean() < 0.2


def test_weights_count():
    spoilt = np.arange(N) % 4 == 0
    state = trained(TRUTH + 3 * spoilt, weights=np.where(spoilt, 1e-9, 1e-5))
    assert np.abs(network_scores(state, X, 1)[:, 0] - TRUTH).mean() < 0.15


def test_the_best_checkpoint_is_kept():
    noise = np.random.default_rng(1).normal(size=N)
    best, last = (network_scores(trained(noise, validate=v), X, 1).std() for v in (True, False))
    assert best < 0.4 < last


def test_threads_change_nothing(eager_threads):
    state = trained(TRUTH)
    assert_array_equal(network_scores(state, X, 1), network_scores(trained(TRUTH), X, 3))


def test_vector_code_rounds_as_its_portable_twin(each_instruction_set, monkeypatch):
    def weights():
        batch, loss = make_batch(X, TRUTH, None, None), regression_loss("squared_error")
        learner = learner_of(loss, batch, (85, 7))
        learner.train(batch, 0, 0)
        return np.concatenate([slots.ravel() for slots in learner.state.slots.values()])

    found = weights()
    monkeypatch.setattr("skdisc._networks.network.instruction_set", lambda: 0)
    assert_array_equal(found, weights())


def test_progress_adds_up():
    shares = []
    trained(TRUTH, on_progress=shares.append)
    assert sum(shares) == pytest.approx(1)


def test_the_rounds_visit_every_row_equally_often():
    batch = make_batch(X, TRUTH, None, None)
    learner = learner_of(regression_loss("squared_error"), batch, (4,))
    rows = np.concatenate([learner.next_round()[0].rows for _ in range(10)])
    assert_array_equal(np.bincount(rows), np.full(N, 2))
    assert (rows[:N] != rows[N:]).any()


def test_outliers_and_unseen_values_get_sane_scores():
    odd = pd.DataFrame(
        {
            "x": [1e300, -np.inf, np.nan],
            "gaps": [np.inf, -1e9, np.nan],
            "kind": ["new", None, "a"],
            "id": ["new", None, "1"],
        }
    )
    assert np.abs(network_scores(trained(TRUTH), INPUTS.transform(odd), 1)).max() < 5


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_wild_scores_are_kept_within_limits(n_classes):
    y = np.digitize(TRUTH, [0.5, 1][: n_classes - 1]).astype(np.float32) if n_classes else TRUTH
    state = trained(y, classification_loss(n_classes) if n_classes else None)
    scores = network_scores(state | {"scale": 1e6}, X, 1)
    if n_classes == 3:
        assert 8 < np.ptp(scores, axis=1).max() < 10
    else:
        expected = [-8.4, 8.4] if n_classes else [-1.15, 2.15]
        assert_allclose([scores.min(), scores.max()], expected, atol=0.3)

"""AdamW, the schedule and SiLU against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit

from skdisc import NetworkClassifier, SparseLinearClassifier, SparseMLPClassifier, nn

RNG = np.random.default_rng(0)
X = (RNG.random((40, 5)) < 0.5).astype(float)
Y = (X[:, 0] + RNG.random(40) > 0.8).astype(int)


@pytest.mark.parametrize(("cool_down", "alpha"), [(0, "auto"), (0.5, "auto"), (0, 0.05)])
def test_adamw_follows_its_formula(cool_down, alpha):
    n_steps, decay = 150, 0.3
    model = NetworkClassifier(
        nn.Linear(nn.SparseData()),
        optimizer="adamw",
        learning_rate=0.02,
        weight_decay=decay,
        cool_down=cool_down,
        alpha=alpha,
        fit_intercept=False,
        batch_size=40,
        max_iter=n_steps,
        tol=None,
    ).fit(X, Y)
    w, mean, squares = np.zeros((3, 5))
    l2 = 0 if alpha == "auto" else 40 * alpha
    for t in range(n_steps):
        gradient = X.T @ (expit(X @ w) - Y)
        mean += max(1 / (t + 1), 0.1) * (gradient - mean)
        squares += max(1 / (t + 1), 0.05) * (gradient**2 - squares)
        rate = (
            0.02 * min((40 * t + 1) / 4000, 1) * min((n_steps - t) / (cool_down * n_steps or 1), 1)
        )
        w -= (mean + l2 * w) / (np.sqrt(squares + 0.01 / (t + 1)) / rate + l2)
        w /= 1 + rate * decay
    (slots,) = model._training.slots.values()
    assert_allclose(slots[:, 1, 0], w, atol=1e-4)


def test_silu_is_accurate_everywhere(each_instruction_set):
    layer = nn.SiLU(nn.DenseData(), name="silu")
    model = NetworkClassifier(nn.Linear(layer), max_iter=1, tol=None).fit(X[:, :1], Y)
    x = np.r_[np.linspace(-70, 70, 5001), -1e4, 3e38].astype(np.float32).astype(float)[:, None]
    assert_allclose(model.layer_output(x, "silu"), x * expit(x), rtol=1e-6, atol=1e-20)


def test_long_bags_do_not_kill_the_units():
    bags = sparse.random_array((600, 2000), density=0.2, random_state=0, format="csr").astype(bool)
    y = bags[:, :200].sum(axis=1) > 40
    model = SparseMLPClassifier(optimizer="adamw", early_stopping=False, max_iter=8, tol=None)
    assert model.set_params(random_state=0).fit(bags, y).score(bags, y) > 0.95


def test_partial_fit_ignores_cool_down():
    first, second = (
        SparseMLPClassifier(cool_down=share, random_state=0).partial_fit(X, Y, [0, 1])
        for share in (0, 1)
    )
    assert_array_equal(first.predict_proba(X), second.predict_proba(X))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SparseMLPClassifier(optimizer="adamw", l1_ratio=0.5), "takes no l1_ratio"),
        (SparseMLPClassifier(weight_decay=-1), "weight_decay"),
        (SparseMLPClassifier(cool_down=2), "cool_down"),
        (SparseLinearClassifier(optimizer="adamw"), "optimizer"),
    ],
)
def test_bad_settings_are_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y)

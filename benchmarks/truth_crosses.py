"""Whether the additive models find the crosses that are real, no others, and the same each time."""

import numpy as np

from benchmarks.tables import Table
from skdisc import AdditiveClassifier, AdditiveRegressor

N_TABLES = 40
PLANTED = ("x0", "x3")
_SHAPES = (lambda x: x, np.tanh, lambda x: np.sin(2 * x), np.abs, lambda x: 1.0 * (x > 0.5))


def simulate(number: int, z_score: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """A table of correlated fields whose effects add up, but for a cross of this strength.

    The strength is in standard errors, for someone who knew the cross's shape. Odd numbers are
    regressions with heavy-tailed noise, and every fifth table is a bootstrap sample.
    """
    rng = np.random.default_rng(number)
    n_rows, n_fields = np.exp(rng.uniform(np.log([1500, 6]), np.log([30_000, 60]))).astype(int)
    shared = rng.uniform(0.1, 0.6)
    X = np.sqrt(1 - shared) * rng.normal(size=(n_rows, n_fields))
    X += np.sqrt(shared) * rng.normal(size=(n_rows, 1))
    active = range(max(4, n_fields // 3))
    scores = np.sum(
        [rng.normal(0, 0.7) * _SHAPES[rng.integers(5)](X[:, j]) for j in active], axis=0
    )
    scores -= scores.mean()
    cross = np.tanh(X[:, 0]) * np.tanh(X[:, 3])
    cross *= z_score / np.sqrt(n_rows) / cross.std()
    if number % 2:
        noise = rng.choice([0.02, 0.3, 1.0, 2.0]) * rng.standard_t(3, n_rows)
        y = scores + noise.std() * cross + noise
    else:
        y = scores + cross / np.sqrt(np.mean(0.25 / np.cosh(scores / 2) ** 2))
        y = y + rng.logistic(size=n_rows) > 0
    X[:, 1::3] = np.exp(X[:, 1::3])
    rows = rng.integers(n_rows, size=n_rows) if number % 5 == 4 else np.arange(n_rows)
    return X[rows], y[rows]


def crosses_of(number: int, z_score: float = 0.0) -> list[tuple[str, ...]]:
    estimator = AdditiveRegressor if number % 2 else AdditiveClassifier
    return estimator(random_state=0).fit(*simulate(number, z_score)).crosses_


def false_crosses() -> list[int]:
    """How many each table with no interaction gets."""
    return [len(crosses_of(number)) for number in range(N_TABLES)]


def planted_crosses(z_score: float = 7.0) -> list[bool]:
    """Whether each table's weak smooth cross is found."""
    return [PLANTED in crosses_of(number, z_score) for number in range(N_TABLES)]


def seed_stability(table: Table) -> tuple[float, float]:
    """What another seed and 1% fewer rows change.

    Returns how far the scores move, over their spread, and the share of the first ten crosses
    that recur.
    """
    is_classifier = table.task == "classifier"
    estimator = AdditiveClassifier if is_classifier else AdditiveRegressor
    (X, y), X_test, scores, crosses = table.train(), table.test()[0], [], []
    for seed, share in enumerate((1.0, 0.99)):
        rows = np.flatnonzero(np.random.default_rng(0).random(len(y)) < share)
        model = estimator(random_state=seed)
        model.fit(X.iloc[rows], y[rows])
        scores.append((model.decision_function if is_classifier else model.predict)(X_test))
        crosses.append(set(model.crosses_[:10]))
    n_first = max(map(len, crosses))
    recurring = len(crosses[0] & crosses[1]) / n_first if n_first else 1.0
    return float(np.std(scores[0] - scores[1]) / np.std(scores[0])), recurring

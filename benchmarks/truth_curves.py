"""Simulated tables whose effects are known, and each model's curves and error bars on them."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from benchmarks.harness import require
from skdisc import AdditiveClassifier, AdditiveRegressor
from skdisc.inspection import weights

# Of a field's rank, from 0 to 1. A fourth field is noise.
SHAPES = {
    "smooth": (
        lambda u: np.cos(5 * u),
        lambda u: 2 * np.exp(-(((u - 0.65) / 0.15) ** 2)),
        lambda u: 2 * u**3,
    ),
    "jumps and kinks": (
        lambda u: np.cos(4 * u) + 1.2 * (u > 0.45),
        lambda u: 4 * np.maximum(u - 0.55, 0),
        lambda u: np.tanh(6 * u - 2),
    ),
    "steps": (
        lambda u: 1.5 * (u > 0.7),
        lambda u: 0.8 * np.floor(3 * u),
        lambda u: 1.0 * (u < 0.2),
    ),
}


class Case(NamedTuple):
    family: str  # as R names it
    n_rows: int
    correlation: float  # of any two fields. If it is not 0, two of them are also skewed.


CASES = (
    Case("gaussian", 500, 0.0),
    Case("gaussian", 3000, 0.7),
    Case("binomial", 4000, 0.4),
    Case("poisson", 5000, 0.0),
)


class Curves(NamedTuple):
    """Rows x fields."""

    effects: np.ndarray
    std_errors: np.ndarray
    n_crosses: int


def simulate(shape: str, case: Case, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """X, y, and each field's true effect in each row."""
    rng = np.random.default_rng([seed, case.n_rows])
    normal = np.sqrt(1 - case.correlation) * rng.normal(size=(case.n_rows, 4))
    normal += np.sqrt(case.correlation) * rng.normal(size=(case.n_rows, 1))
    X, effects = ndtr(normal), np.zeros(normal.shape)
    for field, function in enumerate(SHAPES[shape]):
        effects[:, field] = function(X[:, field]) * (0.4 if case.family == "poisson" else 1)
    effects -= effects.mean(axis=0)
    if case.correlation:
        X[:, 1::2] = np.exp(0.7 * normal[:, 1::2])
    scores = effects.sum(axis=1)
    if case.family == "gaussian":
        return X, scores + rng.normal(size=len(X)), effects
    if case.family == "binomial":
        return X, 1 * (scores + rng.logistic(size=len(X)) > 0), effects
    return X, rng.poisson(0.5 * np.exp(scores)), effects


def additive(X: np.ndarray, y: np.ndarray, family: str) -> Curves:
    if family == "binomial":
        model = AdditiveClassifier(random_state=0)
    else:
        loss = "poisson" if family == "poisson" else "squared_error"
        model = AdditiveRegressor(loss, random_state=0)
    table, lines = weights(model.fit(X, y)), np.empty(X.shape, np.intp)
    for field, values in enumerate(X.T):
        bins = np.flatnonzero((table["field"] == f"x{field}") & ~np.isnan(table["lower"]))
        lines[:, field] = bins[table["lower"][bins].searchsorted(values, "right") - 1]
    return Curves(table["weight"][lines], table["std_error"][lines], len(model.crosses_))


_BAM = """
given <- commandArgs(TRUE)
rows <- read.csv(given[1], header = FALSE)
smooths <- sprintf("s(%s, bs = 'cr', k = 20)", names(rows)[-1])
model <- mgcv::bam(reformulate(smooths, "V1"), family = given[2], data = rows, discrete = TRUE)
terms <- predict(model, rows, type = "terms", se.fit = TRUE, discrete = FALSE)
write.table(cbind(terms$fit, terms$se.fit), given[1], row.names = FALSE, col.names = FALSE)
"""


def _run_r(script: str, *arguments: str) -> str:
    if shutil.which("Rscript") is None:
        raise FileNotFoundError("Rscript is not installed; Debian's r-cran-mgcv brings it")
    command = ["Rscript", "-e", "; ".join(script.strip().splitlines()), *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def mgcv(X: np.ndarray, y: np.ndarray, family: str) -> Curves:
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(path := Path(folder, "rows.csv"), np.column_stack([y, X]), delimiter=",")
        _run_r(_BAM, str(path), family)
        return Curves(*np.hsplit(np.loadtxt(path), 2), 0)


def ebm(X: np.ndarray, y: np.ndarray, family: str) -> Curves:
    """Its error bars are the spread of its bags."""
    package = require("interpret.glassbox")
    if family == "binomial":
        model = package.ExplainableBoostingClassifier()
    else:
        objective = "poisson_deviance" if family == "poisson" else "rmse"
        model = package.ExplainableBoostingRegressor(objective=objective)
    model.fit(X, y)
    bins = [1 + model.bins_[j][0].searchsorted(values, "right") for j, values in enumerate(X.T)]
    effects, errors = (
        np.column_stack([by_bin[own] for by_bin, own in zip(by_term, bins, strict=False)])
        for by_term in (model.term_scores_, model.standard_deviations_)
    )
    return Curves(effects, errors, len(model.term_features_) - len(bins))


class Model(NamedTuple):
    title: str
    fit: Callable[[np.ndarray, np.ndarray, str], Curves]
    version: Callable[[], str]


MODELS = {
    "additive": Model("Additive", additive, lambda: metadata.version("skdisc")),
    "mgcv": Model("mgcv", mgcv, lambda: _run_r("cat(format(packageVersion('mgcv')))")),
    "ebm": Model("EBM", ebm, lambda: metadata.version("interpret-core")),
}


def measure(model: str, shape: str, case: Case, seed: int) -> dict[str, float]:
    X, y, truth = simulate(shape, case, seed)
    effects, std_errors, n_crosses = MODELS[model].fit(X, y, case.family)
    errors = effects - effects.mean(axis=0) - truth
    return {
        "error": float(np.sqrt(np.mean(errors**2))),
        "coverage": float(np.mean(np.abs(errors) <= 1.96 * std_errors)),
        "std_error": float(std_errors.mean()),
        "crosses": n_crosses,
    }

"""Seeded models and awkward tables, on which every export must agree with `predict`."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline

import skdisc

TEXTS = [
    "a",
    "A",
    "a ",
    "",
    "it's",
    'q"',
    "b\\",
    "\\'; --",
    "x\ny",
    "NULL",
    "é",
    "東京",
    "😀",
    "%s?",
]
LOSSES = ["squared_error", "poisson", "logistic", "gamma", "huber", "tweedie", "quantile"]
EDGES = [-1 / 3, 0.1, 0.7]
N_CASES = 10


class Case(NamedTuple):
    model: Any
    X: pd.DataFrame  # to predict
    offset: np.ndarray | None


def make_table(rng, n):
    def sometimes(values, other):
        return pd.Series(values).mask(rng.random(n) < 0.08, other)

    instants = pd.to_datetime(rng.integers(-(10**14), 2 * 10**15, n), unit="us")
    return pd.DataFrame(
        {
            "x": sometimes(sometimes(rng.normal(size=n), -9.0), np.nan),
            "select": sometimes(rng.normal(size=n), -9.9).astype(np.float32),
            'a "b"; \\\n`': sometimes(rng.choice(TEXTS, n), None),
            "far": 2.0**24 + rng.integers(0, 40, n),
            "id": 2**60 + rng.integers(0, 20, n),
            "größe": sometimes(rng.integers(0, 12, n) / 10, np.nan),
            "flag": rng.random(n) < 0.4,
            "when": sometimes(instants, pd.NaT),
            "zoned": pd.Series(instants[::-1]).dt.tz_localize("UTC").dt.tz_convert("Europe/Paris"),
        }
    )


def make_case(seed):
    rng, n = np.random.default_rng(seed), 500
    X, new = make_table(rng, n), make_table(rng, 300)
    words = X.columns[2]
    x, other = X["x"].fillna(1).clip(-2, 2), X["select"].clip(-2, 2)
    score = x * other + x * X["flag"] + X[words].isin(TEXTS[::2]) * (1 + other) + X["id"] % 2
    score += X["when"].dt.month.fillna(0) % 2 + X["zoned"].dt.hour / 12 + X["größe"].fillna(0)
    score = np.asarray(score + (X["far"] - 2**24) / 40 - 3, float) / 2 + rng.normal(0, 0.1, n)
    encodings = {"id": "categorical", "größe": "categorical"}
    encodings["x"] = ["numeric", "linear", EDGES][rng.integers(3)]
    encodings["far"] = ["numeric", "linear", "passthrough"][rng.integers(3)]
    settings = {"encodings": encodings, "special_values": {"x": [-9], "select": [-9.9]}}
    n_classes, loss = [0, 2, 0, 4, 0][seed % 5], LOSSES[seed % 7]
    if n_classes:
        labels = np.array(
            [TEXTS[4:8], [3, 5, 7, -1], [False, True] * 2][seed % (2 + (n_classes < 3))]
        )
        y = labels[(score.argsort().argsort() * n_classes) // n]
        additive = skdisc.AdditiveClassifier(random_state=0, **settings)
        linear = skdisc.SparseLinearClassifier(optimizer="newton", alpha=1e-3)
    else:
        y = 1 / (1 + np.exp(-score))
        additive = skdisc.AdditiveRegressor(loss, random_state=0, **settings)
        linear = skdisc.SparseLinearRegressor(loss=loss, optimizer="newton", alpha=1e-3)
    unknown = ["ignore", "bucket"][rng.integers(2)]
    encoder = skdisc.TableEncoder(n_bins=8, handle_unknown=unknown, **settings)
    expander = skdisc.SparseKernelExpander("x^select,flag^id^größe,x^x")
    numeric = ["x", "select", "größe"]
    zeros = ["value", "absent", "stored"][rng.integers(3)]
    bins = skdisc.PercentileDiscretizer(n_bins=6, special_values=[-9, -9.9], zeros=zeros)
    theirs = LogisticRegression() if n_classes else PoissonRegressor(alpha=1e-3)
    steps, columns = [
        ([additive], X.columns),
        ([encoder, expander, linear], X.columns),
        ([encoder, skdisc.CrossSearch(random_state=0), linear], X.columns),
        ([additive.set_params(crosses="x^select,x^flag,far^id")], X.columns),
        ([bins, skdisc.SparseKernelExpander("pairs"), theirs], numeric),
        ([bins, skdisc.HashLimitBits(4), linear], numeric),
        ([skdisc.BatchOneHotEncoder(), linear], [words, "id", "größe", "flag"]),
        ([skdisc.Discretization(EDGES), linear], [n for n in numeric if X[n].dtype != "float32"]),
    ][seed % 8]
    if seed % 8 == 0:
        additive.set_params(crosses=type(additive)().crosses)
    has_offset = seed % 3 == 0 and n_classes < 3 and steps[-1] is not theirs
    offset = {"offset": rng.normal(0, 0.1, n)} if has_offset else {}
    model = make_pipeline(*steps) if len(steps) > 1 else steps[0]
    prefix = f"{model.steps[-1][0]}__" if len(steps) > 1 else ""
    with warnings.catch_warnings(action="ignore"):
        model.fit(X[columns], y, **{prefix + key: value for key, value in offset.items()})

    first = steps[0]._encoder() if len(steps) == 1 else steps[0]
    edges = np.r_[EDGES, getattr(first._description().field_block(0), "edges", [])]
    edges = rng.permutation(edges)[:40]
    odd = np.r_[edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)]
    odd = np.r_[odd, edges.astype(np.float32), np.inf, -np.inf, 0, -0.0, np.nan, -9]
    new.loc[: len(odd) - 1, "x"] = odd
    new.loc[::17, words], new.loc[::19, "id"], new.loc[::23, "größe"] = "b", 2**60 + 21, 0.15
    return Case(model, new[columns], rng.normal(0, 0.1, len(new)) if has_offset else None)


def expected(case, method="predict"):
    offset = {} if case.offset is None else {"offset": case.offset}
    with warnings.catch_warnings(action="ignore"):
        return getattr(case.model, method)(case.X, **offset)

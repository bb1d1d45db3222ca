"""Times exported models on onnxruntime, beside `predict`."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import skdisc
from benchmarks.harness import Options, best_time, require
from benchmarks.report import Cells, duration, rate
from skdisc.export import to_onnx

N_ROWS = 50_000
_ONCE: dict[str, Any] = {"max_iter": 1, "tol": None, "random_state": 0}


def _cases(n_rows: int) -> Iterator[tuple[str, Any, Any, int]]:
    """A name, a model, a table, and how many of its rows to fit on."""
    pd, rng = require("pandas"), np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(size=(n_rows, 100))).add_prefix("x")
    ids = rng.permutation(n_rows)
    linear = partial(skdisc.SparseLinearRegressor, **_ONCE)
    for n_bins in (16, 256):
        model = make_pipeline(skdisc.TableEncoder(n_bins), linear())
        yield f"100 fields of {n_bins} bins", model, numbers, n_rows
    categorical = partial(skdisc.TableEncoder, encodings="categorical")
    for n in (200, 20_000):
        shops = pd.DataFrame({"shop": [f"shop {i % n}" for i in ids]})
        yield f"{n:,} categories", make_pipeline(categorical(), linear()), shops, n_rows
    for a, b in ((25, 20), (250, 200)):
        model = make_pipeline(categorical(), skdisc.SparseKernelExpander("a^b"), linear())
        pairs = pd.DataFrame({"a": ids % a, "b": ids // a % b})
        yield f"A cross of {a * b:,} cells", model, pairs, n_rows
    table = numbers.iloc[:, :15].assign(**{f"t{i}": (ids % (7 + i)).astype(str) for i in range(5)})
    few = min(n_rows, 2_000)
    yield "Additive, 20 fields", skdisc.AdditiveRegressor(random_state=0), table, few
    for name, steps in {
        "190 hashed pairs": [skdisc.SparseKernelExpander("pairs", out_bits=14), linear()],
        "Factorisation machine": [skdisc.SparseFMRegressor(**_ONCE)],
        "MLP": [skdisc.SparseMLPRegressor((64, 64), **_ONCE)],
    }.items():
        yield f"{name}, 20 fields", make_pipeline(skdisc.TableEncoder(), *steps), table, few
    yield "Wide and deep, 20 fields", skdisc.WideDeepRegressor(random_state=0), table, few


def _figures(model: Any, X: Any, repeats: int) -> list[str]:
    onnxruntime = require("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    saved = to_onnx(model).SerializeToString()
    session = onnxruntime.InferenceSession(saved, options)
    types = {"tensor(string)": object, "tensor(double)": np.float64}
    feed = {i.name: X[[i.name]].to_numpy(types[i.type]) for i in session.get_inputs()}
    seconds, [found] = best_time(partial(session.run, None, feed), repeats)
    first = {name: column[:1] for name, column in feed.items()}
    one_row = best_time(partial(session.run, None, first), repeats)[0]
    with threadpool_limits(1):
        own, expected = best_time(partial(model.predict, X), repeats)
    np.testing.assert_allclose(found[:, 0], expected, 1e-5, 1e-5)
    size = f"{len(saved) / 1e3:,.0f} kB"
    return [size, duration(one_row), rate(len(X), seconds), rate(len(X), own)]


def measure(options: Options) -> Cells:
    require("onnx")
    cells = [["Model", "File", "One row", "Rows per second", "`predict`"]]
    for name, model, X, n_fitted in _cases(max(60, round(N_ROWS * options.scale))):
        a, b = (X.iloc[:n_fitted, i % X.shape[1]].rank(pct=True) for i in (0, 1))
        with warnings.catch_warnings(action="ignore"):
            model.fit(X[:n_fitted], a * b + np.random.default_rng(0).normal(0, 0.1, n_fitted))
            cells.append([name, *_figures(model, X, options.repeats)])
    return cells

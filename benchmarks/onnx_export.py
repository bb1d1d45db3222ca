"""Times exported models on onnxruntime, beside `predict`: python -m benchmarks.onnx_export"""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import skdisc
from benchmarks.harness import best_time
from skdisc.export import to_onnx

N_ROWS = 50_000
_REPEATS = 5
_ONCE: dict[str, Any] = {"max_iter": 1, "tol": None, "random_state": 0}


def _cases(n_rows: int) -> Iterator[tuple[str, Any, pd.DataFrame, int]]:
    """A name, a model, a table, and how many of its rows to fit on."""
    rng = np.random.default_rng(0)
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


def _line(name: str, model: Any, X: pd.DataFrame) -> str:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    saved = to_onnx(model).SerializeToString()
    session = onnxruntime.InferenceSession(saved, options)
    types = {"tensor(string)": object, "tensor(double)": np.float64}
    feed = {i.name: X[[i.name]].to_numpy(types[i.type]) for i in session.get_inputs()}
    seconds, [found] = best_time(partial(session.run, None, feed), _REPEATS)
    first = {name: column[:1] for name, column in feed.items()}
    one_row = best_time(partial(session.run, None, first), _REPEATS)[0]
    with threadpool_limits(1):
        own, expected = best_time(partial(model.predict, X), _REPEATS)
    np.testing.assert_allclose(found[:, 0], expected, 1e-5, 1e-5)
    rates = (f"{float(f'{len(X) / each:.2g}'):,.0f}" for each in (seconds, own))
    return f"| {name} | {len(saved) / 1e3:,.0f} | {one_row * 1e6:.0f} | {' | '.join(rates)} |"


def main(n_rows: int = N_ROWS) -> None:
    print("| Model | File, kB | One row, µs | Rows per second | Those of `predict` |")
    print("|---|--:|--:|--:|--:|")
    for name, model, X, n_fitted in _cases(n_rows):
        a, b = (X.iloc[:n_fitted, i % X.shape[1]].rank(pct=True) for i in (0, 1))
        with warnings.catch_warnings(action="ignore"):
            model.fit(X[:n_fitted], a * b + np.random.default_rng(0).normal(0, 0.1, n_fitted))
            print(_line(name, model, X), flush=True)


if __name__ == "__main__":
    main()

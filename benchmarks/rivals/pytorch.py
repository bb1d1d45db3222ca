"""PyTorch."""

from typing import Any

import joblib
import numpy as np

from benchmarks.harness import Side, require


def searchsorted(X: np.ndarray, edges: np.ndarray) -> Side:
    """Bin numbers, a row per column of float32 X. The transposition is not timed."""
    torch = require("torch")
    torch.set_num_threads(joblib.cpu_count())
    narrow = edges.astype(np.float32)
    # Rounded up, a float32 edge splits float32 values as the float64 one does.
    narrow = np.where(narrow < edges, np.nextafter(narrow, np.float32(np.inf)), narrow)
    boundaries, values = torch.from_numpy(narrow), torch.from_numpy(np.ascontiguousarray(X.T))
    return Side(
        "transposed float32 input, out_int32=True; bin numbers only",
        lambda: torch.searchsorted(boundaries, values, right=True, out_int32=True).numpy(),
    )


def embedding_bag(table: np.ndarray, X: Any, mode: str) -> Side:
    torch = require("torch")
    torch.set_num_threads(joblib.cpu_count())
    weight = torch.from_numpy(table).clone()  # in PyTorch's own aligned memory
    ids, offsets = torch.from_numpy(X.indices), torch.from_numpy(X.indptr)

    def call() -> np.ndarray:
        with torch.inference_mode():
            return torch.nn.functional.embedding_bag(
                ids, weight, offsets, mode=mode, include_last_offset=True
            ).numpy()

    return Side("int32 ids, aligned table, inference mode", call)

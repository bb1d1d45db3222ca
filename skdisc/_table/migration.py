"""Completes the fields and summaries of a `TableEncoder` from a file in format 1 or 2."""

from typing import Any

import numpy as np

from skdisc._binning.migration import guess_above, migrated_sketch
from skdisc._core.summaries import Summary
from skdisc._table.field_state import FieldState
from skdisc._table.summary import DEFAULTS

_EXACT_TEXT = {"reading": None, "strays": (), "tidies": False}  # matched as it stood


def migrated_field(field: Any) -> FieldState:
    field = {"zone": None, "float_sizes": 0} | field | _EXACT_TEXT
    if field["method"] == "categorical":
        return field | {"n_levels": 0, "spellings": []}
    if field["method"] == "numeric":
        return {"above": guess_above(field["edges"], field["counts"], field["typical"])} | field
    return field


def migrated_column(column: Summary) -> Summary:
    sketch = {"sketch": migrated_sketch(column["sketch"])} if "sketch" in column else {}
    return DEFAULTS | column | sketch | _EXACT_TEXT


def with_tallies(fields: list[FieldState], min_frequency: int) -> list[FieldState]:
    """Format 1 lacks the tallies of rows. The counts tell some, and the rest are guessed."""
    totals = [round(float(np.sum(field.get("counts", 0)))) for field in fields]
    rowwise = [(field, n) for field, n in zip(fields, totals, strict=True) if not field["lists"]]
    exact = [n for field, n in rowwise if "categories" in field and min_frequency == 1]
    # Supposing that three quarters went uncounted leaves a warning for a wholly changed column.
    n_rows = max(exact, default=4 * max((n for _, n in rowwise), default=0))
    completed = []
    for field, total in zip(fields, totals, strict=True):
        field = field.copy()
        field["n_rows"] = n_rows if "counts" in field and not field["lists"] else 0
        field["n_missing"] = max(field["n_rows"] - total, 0)
        if "categories" in field:
            counts, last = field["counts"], field["categories"][-1:].tolist()
            field["n_cut"] = 3 * total * (min_frequency > 1) if field["lists"] else n_rows - total
            field["n_rare"] = field["n_cut"] + int(counts[counts <= min_frequency].sum())
            field["n_missing"] += sum(int(counts[-1]) for v in last if v is None or v != v)
        completed.append(field)
    return completed

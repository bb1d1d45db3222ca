"""Mergeable summaries of a table's columns, and the fields that they give."""

from typing import Any

import numpy as np

from skdisc._binning.calibration import PackedBins
from skdisc._binning.column_values import ColumnValues
from skdisc._binning.sketch import calibrate_sketch, merge_sketches, sketch_bins, sketch_values
from skdisc._binning.special_values import restore_codes, restore_sketch_codes
from skdisc._columns.column import Column
from skdisc._core.runs import listed
from skdisc._core.summaries import Summary
from skdisc._table.categories import (
    CountRuns,
    Counts,
    common_kind,
    count_categories,
    fitted_counts,
    join_counts,
    total_counts,
)
from skdisc._table.fit import (
    ColumnSettings,
    FieldState,
    choose_field,
    has_unlisted_text,
    is_plain,
    ordinary_values,
    set_bins,
    set_categories,
    set_moments,
    special_values_of,
    start_field,
    too_many,
)
from skdisc._table.fit_warnings import text_warning
from skdisc._table.given_bins import bins_between, seconds_warning
from skdisc._table.moments import merge_moments, moments_of

# A column's summary has its "kind", "lists", "zone" and "method", and what that method learns from:
# a "sketch", "counts" or "moments". Nulls and booleans have the first two, as later chunks may show
# them to be numbers.
# Older files lack its other keys: these tallies, "plain", and a hashed column's "warning".
_TALLIES = ("n_rows", "n_missing", "n_cut")


def null_summary(n_rows: int, lists: bool = False) -> Summary:
    return {
        **{"kind": "nothing", "lists": lists, "zone": None, "method": "categorical"},
        **{"n_rows": n_rows, "n_missing": n_rows},
        "sketch": _sketch(np.empty(0), 1, np.empty(0)),
        "moments": moments_of(np.empty(0)),
        "counts": count_categories(Column.of_nulls(0 if lists else n_rows))._asdict(),
    }


def summarise_column(column: Column | None, settings: ColumnSettings, where: str) -> Summary:
    """None is dropped."""
    field = choose_field(column, 0, settings, where)
    summary = _summary_of(field)
    if column is None:
        return summary
    summary["zone"], summary["plain"] = column.zone, is_plain(column)
    if column.is_null():
        summary["kind"] = "nothing"
    undecided = settings.encoding is None and summary["kind"] in ("nothing", "booleans")
    if field["method"] == "numeric" or (undecided and not field["lists"]):
        special = special_values_of(field, settings)
        values = restore_codes(column.to_floats(), special, column.float_sizes)
        summary["sketch"] = _sketch(np.array(values), settings.n_bins, special)
        summary["float_sizes"] = column.float_sizes
    if field["method"] == "linear":
        summary["moments"] = moments_of(ordinary_values(column, special_values_of(field, settings)))
        summary["float_sizes"] = column.float_sizes
    if field["method"] == "categorical":
        seen = count_categories(column, settings.hash_above)
        _keep_counts(summary, seen._asdict(), settings, where, len(column.cells))
    return summary


def summarise_field(field: FieldState) -> Summary:
    """From what `fit` keeps."""
    summary = _summary_of(field)
    if field["method"] == "numeric":
        summary["sketch"] = _sketch_of_points(field["typical"], field["counts"])
        summary["float_sizes"] = field.get("float_sizes", 0)
    elif field["method"] == "linear":
        summary["moments"], summary["float_sizes"] = field["moments"], field["float_sizes"]
    elif field["method"] == "categorical":
        summary["counts"] = fitted_counts(field["categories"], field["counts"])._asdict()
        if field["kind"] in ("nothing", "booleans"):
            values = np.array(summary["counts"]["values"], np.float64)
            summary["sketch"] = _sketch_of_points(values, field["counts"] * ~np.isnan(values))
    return summary


def merge_columns(first: Summary, second: Summary, settings: ColumnSettings, where: str) -> Summary:
    if settings.encoding == "drop":
        return {"kind": "nothing", "lists": False, "zone": None, "method": "drop"}
    known = [side for side in (first, second) if side["kind"] != "nothing"]
    kind = common_kind(first["kind"], second["kind"])
    lists = {side["lists"] for side in known} or {first["lists"] or second["lists"]}
    if kind is None or len(lists) > 1:
        raise _changed_type(first, second, where, "Give it one type in every chunk.")
    merged: Summary = {"kind": kind, "lists": lists.pop(), "zone": (known or [first])[0]["zone"]}
    merged |= {key: first.get(key, 0) + second.get(key, 0) for key in _TALLIES}
    merged["plain"] = all(side.get("plain") for side in known)
    merged["warning"] = first.get("warning") or second.get("warning")
    first, second = (
        side if side["lists"] == merged["lists"] else null_summary(0, merged["lists"])
        for side in (first, second)
    )
    if "sketch" in first and "sketch" in second:
        merged["sketch"] = merge_sketches(first["sketch"], second["sketch"], settings.n_bins, 1)
        merged["float_sizes"] = first.get("float_sizes", 0) | second.get("float_sizes", 0)
    methods = {side["method"] for side in known or (first, second)}
    if settings.encoding == "passthrough":
        merged["method"] = "passthrough"
    elif settings.encoding == "linear" and "moments" in first and "moments" in second:
        merged["method"] = "linear"
        merged["moments"] = merge_moments(first["moments"], second["moments"])
        merged["float_sizes"] = first.get("float_sizes", 0) | second.get("float_sizes", 0)
    elif "numeric" in methods and "sketch" in merged:
        merged["method"] = "numeric"
    elif "hashed" in methods and methods <= {"hashed", "categorical"}:
        merged["method"] = "hashed"
    elif "counts" in first and "counts" in second:
        merged["method"] = "categorical"
        _keep_counts(merged, join_counts(first["counts"], second["counts"]), settings, where)
    else:
        remedy = 'Give it one type in every chunk, or list it as "categorical" from the first.'
        raise _changed_type(first, second, where, remedy)
    return merged


def field_of(summary: Summary, position: int, settings: ColumnSettings) -> FieldState:
    field = start_field(summary["method"], position, summary["kind"], summary["lists"], settings)
    field["n_rows"], field["n_missing"] = summary.get("n_rows", 0), summary.get("n_missing", 0)
    if field["method"] == "numeric":
        special = special_values_of(field, settings)
        field["float_sizes"] = summary.get("float_sizes", 0)
        sketch = restore_sketch_codes(summary["sketch"], special, np.array([field["float_sizes"]]))
        if settings.edges is None:
            bins = calibrate_sketch(sketch, settings.n_bins, special, 1).column(0)
        else:
            kept = ~np.isin(sketch["values"], special)
            values, weights = sketch["values"][kept], sketch["weights"][kept]
            bins = bins_between(settings.edges, values, weights, field["float_sizes"])
        set_bins(field, bins, summary["zone"], settings)
    elif field["method"] == "linear":
        field["float_sizes"] = summary["float_sizes"]
        set_moments(field, summary["moments"], summary["zone"], settings)
    elif field["method"] == "categorical":
        set_categories(field, total_counts(summary["counts"]), settings, summary.get("n_cut", 0))
    return field


def summary_warning(
    summary: Summary, settings: ColumnSettings, where: str
) -> tuple[np.ndarray | None, str | None]:
    """The distinct values of an unlisted column of text, and any warning about the column."""
    if settings.edges is not None and "sketch" in summary:
        values = summary["sketch"]["values"]
        return None, seconds_warning(settings.edges, summary["kind"], values, where)
    if "counts" not in summary or not has_unlisted_text(summary["kind"], settings):
        return None, summary.get("warning")
    seen = total_counts(summary["counts"])
    return seen.values, text_warning(seen, 0, where, summary["plain"])


def _summary_of(field: FieldState) -> Summary:
    keys = ("kind", "lists", "method", *_TALLIES)
    return {"zone": field.get("zone")} | {key: field.get(key, 0) for key in keys}


def _keep_counts(
    summary: Summary, runs: CountRuns, settings: ColumnSettings, where: str, n_cells: int = 0
) -> None:
    """The first run is the largest. If only all together have too many, `field_of` sees that."""
    seen = Counts(**listed(runs)[0])
    if not too_many(seen, settings):
        summary["counts"] = runs
        return
    summary["method"] = "hashed"
    if has_unlisted_text(summary["kind"], settings):  # the last chance to look at it
        summary["warning"] = text_warning(seen, n_cells, where, summary["plain"])


def _sketch(values: np.ndarray, n_bins: int, special: np.ndarray) -> Any:
    part = ColumnValues(np.zeros(1, np.int64), np.array([0, len(values)]), values, None)
    return sketch_values(part, n_bins, special, 1)


def _sketch_of_points(values: np.ndarray, weights: np.ndarray) -> Any:
    bins = PackedBins(
        np.array([0, len(values)]), values, weights.astype(np.float64), values, values
    )
    return sketch_bins(np.zeros(1, np.int64), bins)


def _changed_type(first: Summary, second: Summary, where: str, remedy: str) -> TypeError:
    one, other = (
        f"{'lists of ' * side['lists']}{side['kind']} ({side['method']})"
        for side in (first, second)
    )
    return TypeError(f"In one chunk, {where} holds {one}, but in another {other}. {remedy}")

"""Mergeable summaries of a table's columns, and the fields that they give."""

from typing import Any

import numpy as np

from skdisc._binning.calibration import PackedBins
from skdisc._binning.column_values import ColumnValues
from skdisc._binning.sketch import calibrate_sketch, merge_sketches, sketch_bins, sketch_values
from skdisc._binning.special_values import restore_codes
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
    misread_text_warning,
    set_bins,
    set_categories,
    special_values_of,
    start_field,
    too_many,
)

# A column's summary has its "kind", "lists", "zone" and "method", and what that method learns from:
# a "sketch" or "counts". Nulls and booleans have both, as later chunks may show them to be numbers.


def null_summary(n_rows: int, lists: bool = False) -> Summary:
    return {
        **{"kind": "nothing", "lists": lists, "zone": None, "method": "categorical"},
        "sketch": _sketch(np.empty(0), 1, np.empty(0)),
        "counts": count_categories(Column.of_nulls(0 if lists else n_rows))._asdict(),
    }


def summarise_column(
    column: Column | None, settings: ColumnSettings, where: str, check: bool
) -> tuple[Summary, str | None]:
    """With `check`, also a warning if the column's text looks misread. None is dropped."""
    field = choose_field(column, 0, settings, where)
    summary = _summary_of(field)
    if column is None:
        return summary, None
    summary["zone"], warning = column.zone, None
    if column.is_null():
        summary["kind"] = "nothing"
    undecided = settings.encoding is None and summary["kind"] in ("nothing", "booleans")
    if field["method"] == "numeric" or (undecided and not field["lists"]):
        special = special_values_of(field, settings)
        values = restore_codes(column.to_floats(), special, column.float_sizes)
        summary["sketch"] = _sketch(np.array(values), settings.n_bins, special)
        summary["float_sizes"] = column.float_sizes
    if field["method"] == "categorical":
        seen = count_categories(column, settings.hash_above)
        warning = misread_text_warning(field, column, seen, settings, where) if check else None
        _keep_counts(summary, seen._asdict(), settings)
    return summary, warning


def summarise_field(field: FieldState) -> Summary:
    """From what `fit` keeps."""
    summary = _summary_of(field)
    if field["method"] == "numeric":
        summary["sketch"] = _sketch_of_points(field["typical"], field["counts"])
        summary["float_sizes"] = field.get("float_sizes", 0)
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
    elif "numeric" in methods and "sketch" in merged:
        merged["method"] = "numeric"
    elif "hashed" in methods and methods <= {"hashed", "categorical"}:
        merged["method"] = "hashed"
    elif "counts" in first and "counts" in second:
        merged["method"] = "categorical"
        _keep_counts(merged, join_counts(first["counts"], second["counts"]), settings)
    else:
        remedy = 'Give it one type in every chunk, or list it as "categorical" from the first.'
        raise _changed_type(first, second, where, remedy)
    return merged


def field_of(summary: Summary, position: int, settings: ColumnSettings) -> FieldState:
    field = _outline(summary, position, settings)
    if field["method"] == "numeric":
        special = special_values_of(field, settings)
        bins = calibrate_sketch(summary["sketch"], settings.n_bins, special, 1).column(0)
        set_bins(field, bins, summary["zone"], settings)
        field["float_sizes"] = summary.get("float_sizes", 0)
    elif field["method"] == "categorical":
        set_categories(field, total_counts(summary["counts"]), settings)
    return field


def draft_field(summary: Summary, position: int, settings: ColumnSettings) -> FieldState:
    """As much of a field as the checks for a misread file need, without the cost of fitting."""
    field = _outline(summary, position, settings)
    if field["method"] == "numeric":
        field["counts"] = summary["sketch"]["weights"]
    elif field["method"] == "categorical":
        field["categories"] = summary["counts"]["values"]
    return field


def _summary_of(field: FieldState) -> Summary:
    kind, lists, method = field["kind"], field["lists"], field["method"]
    return {"kind": kind, "lists": lists, "method": method, "zone": field.get("zone")}


def _outline(summary: Summary, position: int, settings: ColumnSettings) -> FieldState:
    return start_field(summary["method"], position, summary["kind"], summary["lists"], settings)


def _keep_counts(summary: Summary, runs: CountRuns, settings: ColumnSettings) -> None:
    """The first run is the largest. If only all together have too many, `field_of` sees that."""
    if too_many(Counts(**listed(runs)[0]), settings):
        summary["method"] = "hashed"
    else:
        summary["counts"] = runs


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

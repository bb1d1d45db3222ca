"""Mergeable summaries of a table's columns, and the fields that they give."""

from typing import Any

import numpy as np

from skdisc._binning.calibration import PackedBins
from skdisc._binning.column_values import ColumnValues
from skdisc._binning.sketch import calibrate_sketch, merge_sketches, sketch_bins, sketch_values
from skdisc._binning.special_values import restore_codes, restore_sketch_codes
from skdisc._columns.category_table import CategoryTable
from skdisc._columns.column import DATE_KINDS, TEXT_KINDS, Column
from skdisc._columns.from_numpy import read_array
from skdisc._columns.text_values import NotParsedError, parse_counts, word_column
from skdisc._core.runs import listed
from skdisc._core.summaries import Summary
from skdisc._table.categories import (
    Counts,
    common_kind,
    count_categories,
    fitted_counts,
    join_counts,
    total_counts,
)
from skdisc._table.field_state import FieldState
from skdisc._table.fit import (
    ordinary_values,
    read_column,
    set_bins,
    set_categories,
    set_moments,
    special_values_of,
    start_field,
    too_many,
)
from skdisc._table.given_bins import bins_between, seconds_warning
from skdisc._table.moments import merge_moments, moments_of
from skdisc._table.readings import DATES, NUMBERS, WORDS, is_open, judge
from skdisc._table.rounded_ids import check_exact_ids
from skdisc._table.settings import ColumnSettings

# A column's summary has its "kind", "lists", "zone" and "method", and what that method learns from:
# a "sketch", "counts" or "moments". Nulls and booleans have the first two, as later chunks may show
# them to be numbers. Text is counted as it stands until all the chunks can tell its "reading".
# Every summary also has the keys of DEFAULTS.
DEFAULTS: Summary = {"n_rows": 0, "n_missing": 0, "n_cut": 0, "float_sizes": 0, "plain": False}
DEFAULTS |= {"warning": None, "reading": None, "strays": (), "tidies": True}
_TALLIES = ("n_rows", "n_missing", "n_cut")
_READING = ("reading", "strays", "tidies")


def null_summary(n_rows: int, lists: bool = False) -> Summary:
    return {
        **{"kind": "nothing", "lists": lists, "zone": None, "method": "categorical"},
        **(DEFAULTS | {"n_rows": n_rows, "n_missing": n_rows}),
        "sketch": _sketch(np.empty(0), 1, np.empty(0)),
        "moments": moments_of(np.empty(0)),
        "counts": count_categories(Column.of_nulls(0 if lists else n_rows))._asdict(),
    }


def summarise_column(column: Column | None, settings: ColumnSettings, where: str) -> Summary:
    """None is dropped."""
    column, field, seen, warning = read_column(column, 0, settings, where, is_whole=False)
    summary = _summary_of(field)
    if column is None:
        return summary
    summary["zone"], summary["plain"] = column.zone, is_open(column)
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
    if field["method"] in ("categorical", "hashed"):
        check_exact_ids(column, None, where)
    if seen is not None and too_many(seen, settings):
        summary["method"], summary["warning"] = "hashed", warning
    elif seen is not None:
        summary["counts"] = seen._asdict()
    return summary


def summarise_field(field: FieldState) -> Summary:
    """From what `fit` keeps."""
    summary = _summary_of(field)
    if field["method"] == "numeric":
        summary["sketch"] = _sketch_of_points(field["typical"], field["counts"])
    elif field["method"] == "linear":
        summary["moments"] = field["moments"]
    elif field["method"] == "categorical":
        summary["counts"] = fitted_counts(
            field["categories"], field["counts"], field["n_levels"]
        )._asdict()
        if field["kind"] in ("nothing", "booleans"):
            values = np.array(summary["counts"]["values"], np.float64)
            summary["sketch"] = _sketch_of_points(values, field["counts"] * ~np.isnan(values))
    return summary


def merge_columns(first: Summary, second: Summary, settings: ColumnSettings, where: str) -> Summary:
    if settings.encoding == "drop":
        return _summary_of(start_field("drop", 0, "nothing", False, settings))
    first, second = _like(first, second, settings, where), _like(second, first, settings, where)
    known = [side for side in (first, second) if side["kind"] != "nothing"]
    kind = common_kind(first["kind"], second["kind"])
    lists = {side["lists"] for side in known} or {first["lists"] or second["lists"]}
    if kind is None or len(lists) > 1:
        raise _changed_type(first, second, where, "Give it one type in every chunk.")
    merged: Summary = {"kind": kind, "lists": lists.pop(), "zone": (known or [first])[0]["zone"]}
    merged |= {key: first[key] + second[key] for key in _TALLIES} | {"float_sizes": 0}
    merged["plain"] = all(side["plain"] for side in known)
    merged["reading"] = first["reading"] or second["reading"]
    merged["strays"] = tuple(sorted({*first["strays"], *second["strays"]}))
    merged["tidies"] = first["tidies"] and second["tidies"]
    merged["warning"] = first["warning"] or second["warning"]
    first, second = (
        side if side["lists"] == merged["lists"] else null_summary(0, merged["lists"])
        for side in (first, second)
    )
    if "sketch" in first and "sketch" in second:
        merged["sketch"] = merge_sketches(first["sketch"], second["sketch"], settings.n_bins, 1)
        merged["float_sizes"] = first["float_sizes"] | second["float_sizes"]
    methods = {side["method"] for side in known or (first, second)}
    if settings.encoding == "passthrough":
        merged["method"] = "passthrough"
    elif settings.encoding == "linear" and "moments" in first and "moments" in second:
        merged["method"] = "linear"
        merged["moments"] = merge_moments(first["moments"], second["moments"])
        merged["float_sizes"] = first["float_sizes"] | second["float_sizes"]
    elif "numeric" in methods and "sketch" in merged:
        merged["method"] = "numeric"
    elif "hashed" in methods and methods <= {"hashed", "categorical"}:
        merged["method"] = "hashed"
    elif "counts" in first and "counts" in second:
        merged["method"] = "categorical"
        merged["counts"] = join_counts(first["counts"], second["counts"])
        # The first run is the largest. If only all together have too many, `field_of` sees that.
        if too_many(Counts(**listed(merged["counts"])[0]), settings):
            merged = settle(merged, settings, where)  # the last chance to look at its text
        if "counts" in merged and too_many(Counts(**listed(merged["counts"])[0]), settings):
            merged["method"] = "hashed"
            del merged["counts"]
    else:
        remedy = 'Give it one type in every chunk, or list it as "categorical" from the first.'
        raise _changed_type(first, second, where, remedy)
    return merged


def field_of(summary: Summary, position: int, settings: ColumnSettings) -> FieldState:
    field = start_field(summary["method"], position, summary["kind"], summary["lists"], settings)
    field["n_rows"], field["n_missing"] = summary["n_rows"], summary["n_missing"]
    field["reading"], field["strays"], field["tidies"] = map(summary.__getitem__, _READING)
    if field["method"] == "numeric":
        special = special_values_of(field, settings)
        field["float_sizes"] = summary["float_sizes"]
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
        set_categories(field, total_counts(summary["counts"]), settings, summary["n_cut"])
    return field


def settle(summary: Summary, settings: ColumnSettings, where: str) -> Summary:
    """With the column's text in the reading that its values call for, and any "warning"."""
    if settings.edges is not None and "sketch" in summary:
        values = summary["sketch"]["values"]
        return summary | {
            "warning": seconds_warning(settings.edges, summary["kind"], values, where)
        }
    if not _is_unread(summary, settings) or not summary["plain"]:
        return summary
    reading, warning = judge(total_counts(summary["counts"]), 0, where)
    if reading is None:
        return summary | {"warning": warning}
    return _read_as(reading, summary, settings, where)


def _is_unread(summary: Summary, settings: ColumnSettings) -> bool:
    """Whether it has counted text that may yet turn out to be numbers, dates or words."""
    is_counted_text = summary["kind"] in TEXT_KINDS and "counts" in summary and not summary["lists"]
    return is_counted_text and settings.encoding is None and summary["tidies"]


def _like(summary: Summary, other: Summary, settings: ColumnSettings, where: str) -> Summary:
    """With its text read as what the other chunk holds, if it can be."""
    kinds = {"numbers": NUMBERS} | dict.fromkeys(DATE_KINDS, DATES)
    reading = kinds.get(other["kind"]) if other["method"] == "numeric" else other["reading"]
    if reading is None or not _is_unread(summary, settings):
        return summary
    try:
        return _read_as(reading, summary | {"strays": other["strays"]}, settings, where)
    except NotParsedError as error:
        remedy = (
            f'{error.cell!r:.60} cannot be read so. Mend it, or list the column as "categorical".'
        )
        raise _changed_type(other, summary, where, remedy) from None


def _read_as(reading: str, summary: Summary, settings: ColumnSettings, where: str) -> Summary:
    seen = total_counts(summary["counts"])
    summary = {key: value for key, value in summary.items() if key != "counts"}
    summary["reading"] = reading
    if reading == WORDS:
        column = word_column(read_array(seen.values, where), where)
        assert column.starts is not None
        words, lengths = CategoryTable().count(column.cells), np.diff(column.starts)
        counts = np.bincount(words.ids(column.cells), seen.counts.repeat(lengths), len(words))
        summary["counts"] = Counts(words.values(), counts.astype(np.int64))._asdict()
        return summary | {"lists": True, "kind": "text"}
    column, strays = parse_counts(
        seen.values, seen.counts, reading == DATES, where, summary["strays"]
    )
    values, weights = column.cells.to_floats(), seen.counts.astype(np.float64)
    summary["n_missing"] = float(weights[np.isnan(values)].sum())
    summary["strays"] = tuple(sorted({*summary["strays"], *strays}))
    summary["sketch"] = _sketch(values, settings.n_bins, np.empty(0), weights)
    return summary | {"kind": column.kind, "zone": column.zone, "method": "numeric"}


def _summary_of(field: FieldState) -> Summary:
    keys = ("kind", "lists", "method", "zone", *DEFAULTS)
    return DEFAULTS | {key: value for key, value in field.items() if key in keys}


def _sketch(
    values: np.ndarray, n_bins: int, special: np.ndarray, weights: np.ndarray | None = None
) -> Any:
    part = ColumnValues(np.zeros(1, np.int64), np.array([0, len(values)]), values, weights)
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

"""What a fitted field of a table does: its rule for the kernel, its input and its names."""

from datetime import UTC, datetime, timedelta
from functools import reduce
from operator import or_
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import get_tags

from skdisc._binning.bin_labels import bin_labels
from skdisc._columns.column import DATE_KINDS, KINDS, Column
from skdisc._columns.zones import find_zone
from skdisc._core.csr import Csr
from skdisc._core.matrix import read_csr
from skdisc._table.categories import category_labels, lookup_table
from skdisc._table.field_plan import FieldRule
from skdisc._table.table_fit import FieldState, example_text

_ANY_KIND = reduce(or_, KINDS.values())
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def field_rule(field: FieldState, column_name: str) -> FieldRule:
    method = field["method"]
    kinds = 0 if field["lists"] else KINDS[field["kind"]] or _ANY_KIND
    rule = FieldRule(method, field["width"], column_name, kinds)
    if method == "categorical":
        table = lookup_table(field["categories"])
        return rule._replace(table=table, handle_unknown=field["handle_unknown"])
    if method == "numeric":
        edges, special = np.array(field["edges"], float), np.array(field["special_values"], float)
        return rule._replace(edges=edges, special_values=special)
    zone = field.get("zone")
    return rule._replace(zone=find_zone(zone)) if zone else rule


def conform(column: Column, field: FieldState, n_rows: int, where: str) -> Column:
    """The column, if it is of the kind that `fit` saw; an all-null one suits any."""
    lists, kind = column.starts is not None, field["kind"]
    if kind == "nothing" and not field["lists"]:
        return column
    if lists == field["lists"] and (kind == "nothing" or not KINDS[column.kind] & ~KINDS[kind]):
        return column
    if column.is_null():
        if not field["lists"]:
            return Column.of_nulls(n_rows)
        if lists:
            return column
        return Column(Column.of_nulls(0).cells, kind, starts=np.zeros(n_rows + 1, np.int64))
    raise TypeError(
        f"In fit, {where} held {'lists of ' * field['lists']}{kind}, but now it holds "
        f"{'lists of ' * lists}{column.kind}{example_text(column)}. Convert it to the type that "
        "it had in fit."
    )


def fit_transformer(
    field: FieldState, transformer: Any, column: Column, y: Any, where: str, n_jobs: int | None
) -> Csr:
    """Complete `field`, and return the output for the training rows, which may be cross-fitted."""
    fitted = field["transformer"] = clone(transformer, safe=False)
    X = _transformer_input(field, column)
    output = (
        fitted.fit_transform(X, y)
        if hasattr(fitted, "fit_transform")
        else fitted.fit(X, y).transform(X)
    )
    csr = _transformer_output(output, len(X), None, where, n_jobs)
    field["width"] = csr.shape[1]
    return csr


def apply_transformer(field: FieldState, column: Column, where: str, n_jobs: int | None) -> Csr:
    X = _transformer_input(field, column)
    output = field["transformer"].transform(X)
    return _transformer_output(output, len(X), field["width"], where, n_jobs)


def _transformer_input(field: FieldState, column: Column) -> np.ndarray:
    transformer = field["transformer"]
    tagged = hasattr(transformer, "__sklearn_tags__")
    if tagged and not get_tags(transformer).input_tags.two_d_array:
        return column.to_numpy(field["kind"], "")  # to a vectorizer, no text is an empty one
    return column.to_numpy(field["kind"], np.nan).reshape(-1, 1)


def _transformer_output(
    output: Any, n_rows: int, width: int | None, where: str, n_jobs: int | None
) -> Csr:
    name = f"the output of the transformer for {where}"
    if not sparse.issparse(output) and np.ndim(output) == 1:
        output = np.asarray(output).reshape(-1, 1)
    csr = read_csr(output, n_jobs, name=name)[0]
    expected = (n_rows, csr.shape[1] if width is None else width)
    if csr.shape != expected:
        raise ValueError(f"Expected shape {expected} for {name}; got {csr.shape}.")
    return csr


def field_labels(field: FieldState, name: str, positions: np.ndarray) -> list[str]:
    """The names of these positions in a field of the input column `name`."""
    method, listed = field["method"], positions.tolist()
    if method == "numeric":
        return _bin_labels(field, name, positions)
    if method == "categorical":
        return category_labels(name, field["categories"], positions)
    if method == "hashed":
        return [f"{name} hash {position}" for position in listed]
    if method == "passthrough":
        return [name] * len(listed)
    if method == "transformer":
        names = _transformer_names(field, name)
        return [f"{name}__{names[position]}" for position in listed]
    values: Any = {"month": range(1, 13), "weekday": _WEEKDAYS, "hour": range(24)}[method]
    return [f"{name}:{method}={values[position]}" for position in listed]


def _transformer_names(field: FieldState, name: str) -> Any:
    try:
        return field["transformer"].get_feature_names_out([name])
    except AttributeError:  # also from a pipeline with a step that has no names
        return range(field["width"])


def _bin_labels(field: FieldState, name: str, positions: np.ndarray) -> list[str]:
    edges, special = field["edges"], field["special_values"]
    labels = bin_labels(name, edges, field["width"] - 1 - len(special), special, positions)
    if field["kind"] not in (*DATE_KINDS, "times of day"):
        return labels
    bounds = ["-inf", *(_spell_time(edge, field) for edge in edges.tolist()), "inf"]
    return [
        f"{name} in [{bounds[position]}, {bounds[position + 1]})"
        if position <= len(edges)
        else label
        for position, label in zip(positions.tolist(), labels, strict=True)
    ]


def _spell_time(seconds: float, field: FieldState) -> str:
    try:
        time = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)
        time = time.astimezone(find_zone(zone)) if (zone := field["zone"]) else time
    except OverflowError:  # beyond the year 9999
        return f"{seconds:.17g} s"
    if field["kind"] == "times of day":
        return str(time.time())
    return str(time if zone else time.replace(tzinfo=None))

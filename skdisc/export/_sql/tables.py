"""What the tables of weights add to a row's scores."""

import math
from collections.abc import Sequence

import numpy as np
from sqlglot import exp

from skdisc.export._fields import Code, Number
from skdisc.export._sql.fields import MAX_SIZE, MIN_SIZE, Fields
from skdisc.export._sql.syntax import (
    Node,
    apply,
    cast,
    combine,
    exceeds,
    flushed,
    integer,
    real,
    search,
)
from skdisc.export._tables import Axis, Table

# An empty cell takes a few characters in an array, and a listed one about this many times more.
_CELLS_PER_WEIGHT = 16


class Tables:
    """A look-up is an array's element where the engine has arrays, and otherwise a search."""

    def __init__(self, fields: Fields) -> None:
        self.fields, self.engine = fields, fields.engine
        self._digits: dict[tuple[Code, bytes], Node] = {}

    def terms(self, tables: Sequence[Table]) -> list[list[Node]]:
        """For each table, one for each score. A row whose sum could overflow gets no score."""
        limits: dict[Number, float] = {}
        products = [table for table in tables if table.factors]
        for table in products:
            room = MAX_SIZE / len(products) / float(np.abs(table.weights).max(initial=1))
            for factor in table.factors:
                limit = room ** (1 / len(table.factors)) - abs(factor.centre)
                limits[factor.number] = min(limit, limits.get(factor.number, limit))
        for number, limit in limits.items():
            if not number.rounds or limit < float(np.finfo(np.float32).max):
                self.fields.fault(exceeds(self.fields.number(number), limit))
        return list(map(self._terms, tables))

    def _terms(self, table: Table) -> list[Node]:
        factors = []
        for factor in table.factors:
            value = self.fields.number(factor.number)
            if factor.centre:
                value = apply(exp.Sub, value, self.engine.exact(factor.centre))
            if self.engine.aborts_on_underflow:
                smallest = np.abs(table.weights).min(initial=1, where=table.weights != 0)
                value = flushed(value, (MIN_SIZE / smallest) ** (1 / len(table.factors)))
            factors.append(value)
        return [combine(exp.Mul, [weight, *factors]) for weight in self._weights(table)]

    def _weights(self, table: Table) -> list[Node]:
        if not table.axes:
            return [cast(real(weight), "double") for weight in table.weights[0]]
        if len(table.axes) == 1:
            (axis,) = table.axes
            position = self.fields.position(axis.code)
            return [self._element(own, position) for own in table.dense()[axis.digits].T]
        digits, size = [self._digit(axis) for axis in table.axes], math.prod(table.shape)
        is_dense = self.engine.has_arrays and size <= _CELLS_PER_WEIGHT * len(table.cells)
        if is_dense or (self.engine.has_maps and size < 2**63):
            strides = [math.prod(table.shape[i + 1 :]) for i in range(len(digits))]
            steps = [apply(exp.Mul, d, integer(n)) for d, n in zip(digits, strides, strict=True)]
            key = combine(exp.Add, steps)
            if is_dense:
                return [self._element(own, key) for own in table.dense().reshape(size, -1).T]
            return [self.engine.weight(key, table.cells @ strides, own) for own in table.weights.T]
        order = np.lexsort(table.cells.T[::-1])
        cells, weights = table.cells[order], table.weights[order]
        found = [cast(_nested(digits, cells, own), "double") for own in weights.T]
        # A deep search gets its own column, where the sum around it adds nothing to its depth.
        is_deep = len(digits) > 2 and not self.engine.nests
        return list(map(self.fields.define, found)) if is_deep else found

    def _digit(self, axis: Axis) -> Node:
        key = axis.code, axis.digits.tobytes()
        if key not in self._digits:
            digit = self.fields.position(axis.code)
            if (axis.digits != np.arange(len(axis.digits))).any():
                digit = self.fields.define(self._element(axis.digits, digit))
            self._digits[key] = digit
        return self._digits[key]

    def _element(self, values: np.ndarray, index: Node) -> Node:
        if self.engine.has_arrays:
            return self.engine.element(values, apply(exp.Add, index, integer(1)))
        starts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
        literal = real if values.dtype.kind == "f" else integer
        return _runs(index, starts.tolist(), list(map(literal, values[starts].tolist())))


def _runs(index: Node, starts: list[int], values: list[Node]) -> Node:
    return search(
        range(len(starts)),
        lambda place: exp.LT(this=index, expression=integer(starts[place])),
        lambda places: values[places[0]],
    )


def _nested(digits: list[Node], cells: np.ndarray, weights: np.ndarray) -> Node:
    """A search for the first digit among sorted cells, and within it for the others."""
    if not digits:
        return real(weights[0])
    held, firsts = np.unique(cells[:, 0], return_index=True)
    runs = {0: real(0)}
    for digit, first, last in zip(held.tolist(), firsts, [*firsts[1:], None], strict=True):
        runs[digit] = _nested(digits[1:], cells[first:last, 1:], weights[first:last])
        runs[digit + 1] = real(0)
    return _runs(digits[0], list(runs), list(runs.values()))

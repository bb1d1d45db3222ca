"""What the grids of weights add to a row's scores."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sqlglot import exp

from skdisc._core.descriptions.blocks import Resolution
from skdisc._effects.grid import Grid
from skdisc.export._fields import Code, Field, Number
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

# An empty cell takes a few characters in an array, and a listed one about this many times more.
_CELLS_PER_WEIGHT = 16


class GridTerms:
    """A look-up is an array's element where the engine has arrays, and otherwise a search."""

    def __init__(self, fields: Fields, listed: Sequence[Field]) -> None:
        """The grids' axes number the `listed` fields."""
        self.fields, self.engine = fields, fields.engine
        self.codes = {i: field for i, field in enumerate(listed) if isinstance(field, Code)}
        self.numbers = {i: field for i, field in enumerate(listed) if isinstance(field, Number)}
        self._digits: dict[tuple[int, bytes], Node] = {}

    def terms(self, grids: Sequence[Grid]) -> list[list[Node]]:
        """For each grid, one for each score. A row whose sum could overflow gets no score."""
        limits: dict[Number, float] = {}
        products = [(grid, factors) for grid in grids if (factors := self._factors(grid))]
        for grid, factors in products:
            room = MAX_SIZE / len(products) / float(np.abs(grid.weights).max(initial=1))
            for number, centre in factors:
                limit = room ** (1 / len(factors)) - abs(centre)
                limits[number] = min(limit, limits.get(number, limit))
        for number, limit in limits.items():
            if not number.rounds or limit < float(np.finfo(np.float32).max):
                self.fields.fault(exceeds(self.fields.number(number), limit))
        return list(map(self._terms, grids))

    def _factors(self, grid: Grid) -> list[tuple[Number, float]]:
        """The numbers that multiply the weights, each with its centre."""
        return [(self.numbers[a.field], a.centre) for a in grid.axes if a.field in self.numbers]

    def _terms(self, grid: Grid) -> list[Node]:
        factors, values = self._factors(grid), []
        for number, centre in factors:
            value = self.fields.number(number)
            if centre:
                value = apply(exp.Sub, value, self.engine.exact(centre))
            if self.engine.aborts_on_underflow:
                smallest = np.abs(grid.weights).min(initial=1, where=grid.weights != 0)
                value = flushed(value, (MIN_SIZE / smallest) ** (1 / len(factors)))
            values.append(value)
        coded = replace(grid, axes=tuple(a for a in grid.axes if a.field in self.codes))
        return [combine(exp.Mul, [weight, *values]) for weight in self._weights(coded)]

    def _weights(self, grid: Grid) -> list[Node]:
        if not grid.axes:
            return [cast(real(weight), "double") for weight in grid.weights[0]]
        if len(grid.axes) == 1:
            (axis,) = grid.axes
            position = self.fields.position(self.codes[axis.field])
            return [self._element(own, position) for own in grid.dense()[axis.groups].T]
        digits, cells = [self._digit(axis) for axis in grid.axes], grid.cells().T
        size = math.prod(shape := [axis.size + 1 for axis in grid.axes])
        is_dense = self.engine.has_arrays and size <= _CELLS_PER_WEIGHT * len(cells)
        if is_dense or (self.engine.has_maps and size < 2**63):
            strides = [math.prod(shape[i + 1 :]) for i in range(len(digits))]
            steps = [apply(exp.Mul, d, integer(n)) for d, n in zip(digits, strides, strict=True)]
            key = combine(exp.Add, steps)
            if is_dense:
                return [self._element(own, key) for own in grid.dense().reshape(size, -1).T]
            return [self.engine.weight(key, cells @ strides, own) for own in grid.weights.T]
        found = [cast(_nested(digits, cells, own), "double") for own in grid.weights.T]
        # A deep search gets its own column, where the sum around it adds nothing to its depth.
        is_deep = len(digits) > 2 and not self.engine.nests
        return list(map(self.fields.define, found)) if is_deep else found

    def _digit(self, axis: Resolution) -> Node:
        """The row's group, or the axis's size if it is in none."""
        assert axis.groups is not None
        digits = axis.groups % (axis.size + 1)
        if (key := (axis.field, digits.tobytes())) not in self._digits:
            digit = self.fields.position(self.codes[axis.field])
            if (digits != np.arange(len(digits))).any():
                digit = self.fields.define(self._element(digits, digit))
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

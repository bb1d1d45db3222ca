"""The effects of all the numeric fields of an additive model: curves, and plain slopes."""

import math
from functools import partial
from typing import Any

import numpy as np

from skdisc._additive import constants
from skdisc._additive.rows.backfit import Backfit
from skdisc._additive.rows.fields import SearchRows
from skdisc._additive.rows.scores import Scores
from skdisc._additive.terms.curve import Curve
from skdisc._additive.terms.slopes import Column, Lines, learn_penalties
from skdisc._core.entries import Entries


class NumericEffects:
    """`members` has each line's field and, unless that has a curve, its position there."""

    def __init__(
        self,
        rows: SearchRows,
        curves: dict[int, Curve],
        slopes: dict[tuple[int, int], int],
        n_outputs: int,
    ) -> None:
        """`slopes` gives the sign, or 0, that each unbinned column's slope must have."""
        self.curves, self.members = curves, [*((place, 0) for place in curves), *slopes]
        signs = [*(curve.sign for curve in curves.values()), *slopes.values()]
        size = constants.JOINT_LINES
        self.groups = [
            Lines(signs[at : at + size], n_outputs, min(at + size, len(signs)) <= len(curves))
            for at in range(0, len(signs), size)
        ]
        self.set_rows(rows)

    def _lines(self) -> list[tuple[int, int, Lines, int]]:
        """Each line's field and position, and its group and place in that."""
        places = (divmod(at, constants.JOINT_LINES) for at in range(len(self.members)))
        return [
            (*member, self.groups[group], at + 1)
            for member, (group, at) in zip(self.members, places, strict=True)
        ]

    def set_rows(self, rows: SearchRows) -> None:
        columns: list[Column] = []
        for place, position in self.members:
            if (curve := self.curves.get(place)) is not None:
                curve.set_rows(rows.fields[place])
                columns.append(partial(_looked_up, curve.line.astype(np.float32), curve.codes))
            else:
                columns.append(partial(_column, rows.fields[place].entries, position))
        size = constants.JOINT_LINES
        for number, lines in enumerate(self.groups):
            lines.set_rows(columns[number * size : (number + 1) * size], rows.n_rows)

    def add_to(self, scores: Scores) -> None:
        """Add the present effects to scores that lack them."""
        plain = {lines: lines.slopes.copy() for lines in self.groups}
        for place, _, lines, at in self._lines():
            if (curve := self.curves.get(place)) is not None:
                scores.backfit.add(curve.codes, curve.weights)
                plain[lines][at] = 0
        for lines, slopes in plain.items():
            if slopes.any():
                lines.add_to(scores, slopes, scores.changes)

    def step(self, scores: Scores, learns: bool) -> None:
        moves = [move for lines in self.groups for move in lines.step(scores)]
        for (place, _), move in zip(self.members, moves, strict=True):
            if (curve := self.curves.get(place)) is not None:
                curve.weights += curve.line[:, None] * move
        scores.refresh_if_stale()
        for place, _, lines, at in self._lines():
            if (curve := self.curves.get(place)) is not None:
                curve.step(scores, lines.slopes[at], lines.penalties[at], learns)
                scores.refresh_if_stale()
        if learns:
            learn_penalties(self.groups, scores.dispersion)

    def add_variances(self, sums: Backfit) -> float:
        """Add the curves' variances to each row. Returns the lines' degrees of freedom."""
        for curve in self.curves.values():
            sums.add(curve.codes, curve.variances)
        return float(sum(lines.dofs.sum() for lines in self.groups))

    def sizes(self) -> dict[int, float]:
        """The degrees of freedom of each field, and its squared weights over their variance."""
        sizes = dict.fromkeys((place for place, _ in self.members), 0.0)
        for place, _, lines, at in self._lines():
            sizes[place] += float(lines.penalties[at] * np.square(lines.slopes[at]).sum())
        for place, curve in self.curves.items():
            sizes[place] += curve.walk.effective_dof
        return sizes

    def trends(self, scores: Scores) -> dict[int, float]:
        """Each monotone field's slope if it were free, in standard errors. Below 0 is reversed."""
        trends = {}
        for place, _, lines, at in self._lines():
            if not lines.signs[at]:
                continue
            if (curve := self.curves.get(place)) is not None:
                values = curve.line[curve.bins]
                pulls, precisions = (each[:, 0] for each in curve.evidence(scores))
            else:
                values = lines.columns[at - 1](slice(None))
                precisions = scores.curvatures()[:, 0].astype(np.float64) / scores.dispersion
                pulls = precisions * values * lines.slopes[at, 0]
                pulls -= scores.quadratic.gradients[:, 0] / scores.dispersion
            values = values - precisions @ values / (precisions.sum() + 1e-300)
            error = math.sqrt(precisions @ values**2 + 1e-300)
            trends[place] = float(lines.signs[at] * (pulls @ values) / error)
        return trends

    def scale_penalties(self, factors: list[float]) -> None:
        for place, _, lines, at in self._lines():
            lines.penalties[at] *= factors[place]
        for place, curve in self.curves.items():
            curve.penalty *= factors[place]
            curve.other_penalty *= factors[place]

    def slopes(self) -> dict[tuple[int, int], np.ndarray]:
        """Of the unbinned columns."""
        return {
            (place, position): lines.slopes[at] * (lines.signs[at] * lines.slopes[at] >= 0)
            for place, position, lines, at in self._lines()
            if place not in self.curves
        }

    def state(self) -> Any:
        return (
            [(lines.slopes.copy(), lines.penalties.copy()) for lines in self.groups],
            [
                (c.weights.copy(), np.array(c.walk.local_weights), c.penalty, c.other_penalty)
                for c in self.curves.values()
            ],
        )

    def restore(self, state: Any) -> None:
        for lines, saved in zip(self.groups, state[0], strict=True):
            lines.slopes[:], lines.penalties[:] = saved
        for c, saved in zip(self.curves.values(), state[1], strict=True):
            c.weights[:], np.asarray(c.walk.local_weights)[:], c.penalty, c.other_penalty = saved


def _looked_up(values: np.ndarray, codes: np.ndarray, rows: slice) -> np.ndarray:
    return values.take(codes[rows])


def _column(entries: Entries, position: int, rows: slice) -> np.ndarray:
    """Of a field in which no row has two entries."""
    if entries.starts is None or entries.values is None:
        return entries.positions[rows] == position
    starts = entries.starts[:-1][rows]
    present = entries.starts[1:][rows] > starts
    at, values = starts[present], np.zeros(len(starts))
    values[present] = entries.values[at] * (entries.positions[at] == position)
    return values

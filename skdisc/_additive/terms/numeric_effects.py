"""The effects of all the numeric fields of an additive model: curves, and plain slopes."""

from typing import Any

import numpy as np

from skdisc._additive.rows.rows import Rows
from skdisc._additive.terms.curve import Curve
from skdisc._additive.terms.slopes import Slopes, learn_penalties


class NumericEffects:
    """Each curve has a line, whose slope steps together with those of the unbinned columns."""

    def __init__(
        self, rows: Rows, curves: dict[int, Curve], unbinned: dict[tuple[int, int], int]
    ) -> None:
        """`unbinned` maps a field's place and position to the sign, or 0, of its slope."""
        self.curves, size = curves, rows.tuning.joint_slopes
        members = [*((place, 0) for place in curves), *unbinned]
        signs = [*(curve.sign for curve in curves.values()), *unbinned.values()]
        self.groups = [Slopes(signs[at : at + size], rows) for at in range(0, len(signs), size)]
        # Each slope's field and position, and its group and place in that.
        self.lines = [
            (*member, self.groups[number // size], 1 + number % size)
            for number, member in enumerate(members)
        ]
        self._set_rows(rows)

    def _set_rows(self, rows: Rows) -> None:
        self.rows = rows
        for group in self.groups:
            members = [(place, at) for place, at, own, _ in self.lines if own is group]
            curves = [self.curves[place] for place, _ in members if place in self.curves]
            by_cell = [(curve.cells, curve.line) for curve in curves]
            group.set_columns(rows.columns(by_cell, members[len(curves) :]))

    def move_to(self, rows: Rows) -> None:
        """Go on with other rows, and add the present effects to their scores."""
        for place, curve in self.curves.items():
            curve.cells = rows.field_cells(place, curve.positions)
            rows.add(curve.cells, curve.weights)
        self._set_rows(rows)
        for group in self.groups:
            is_plain = [place not in self.curves for place, _, own, _ in self.lines if own is group]
            if any(is_plain):
                group.columns.add(group.values * np.array([False, *is_plain])[:, None])

    def step(self, learns: bool) -> None:
        rows = self.rows
        moves = [move for group in self.groups for move in group.step(rows)]
        for (place, *_), move in zip(self.lines, moves, strict=True):
            if (curve := self.curves.get(place)) is not None:
                curve.weights += curve.line[:, None] * move
        rows.refresh_if_stale()
        for place, _, group, at in self.lines[: len(self.curves)]:
            self.curves[place].step(rows, group.values[at], group.penalties[at], learns)
        if learns:
            learn_penalties(self.groups, rows)

    def dof_of_slopes(self) -> float:
        return float(sum(group.dofs.sum() for group in self.groups))

    def sizes(self) -> dict[int, float]:
        """The degrees of freedom of each field, and its squared weights over their variance."""
        sizes = dict.fromkeys((place for place, *_ in self.lines), 0.0)
        for place, _, group, at in self.lines:
            sizes[place] += float(group.penalties[at] * np.square(group.values[at]).sum())
        for place, curve in self.curves.items():
            sizes[place] += curve.walk.effective_dof
        return sizes

    def trends(self) -> dict[int, float]:
        """Each monotone field's slope if it were free, in standard errors. Below 0 is reversed."""
        self.rows.refresh()
        return {
            place: group.signs[at]
            * (
                self.curves[place].free_z_score(self.rows)
                if place in self.curves
                else group.free_z_score(at, self.rows.dispersion)
            )
            for place, _, group, at in self.lines
            if group.signs[at]
        }

    def scale_penalties(self, factors: list[float]) -> None:
        for place, _, group, at in self.lines:
            group.penalties[at] *= factors[place]
        for place, curve in self.curves.items():
            curve.penalty *= factors[place]
            curve.other_penalty *= factors[place]

    def slopes(self) -> dict[tuple[int, int], np.ndarray]:
        """Of the unbinned columns."""
        return {
            (place, position): group.values[at] * (group.signs[at] * group.values[at] >= 0)
            for place, position, group, at in self.lines[len(self.curves) :]
        }

    def state(self) -> Any:
        return (
            [(group.values.copy(), group.penalties.copy()) for group in self.groups],
            [
                (c.weights.copy(), np.array(c.walk.local_weights), c.penalty, c.other_penalty)
                for c in self.curves.values()
            ],
        )

    def restore(self, state: Any) -> None:
        for group, saved in zip(self.groups, state[0], strict=True):
            group.values[:], group.penalties[:] = saved
        for c, saved in zip(self.curves.values(), state[1], strict=True):
            c.weights[:], np.asarray(c.walk.local_weights)[:], c.penalty, c.other_penalty = saved

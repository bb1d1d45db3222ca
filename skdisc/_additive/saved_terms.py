"""An additive model's grids as saved state, and as the step of a pipeline that would write them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from skdisc._additive.purification import PureEffects
from skdisc._additive.task import Grid
from skdisc._core.csr import to_scipy
from skdisc._core.descriptions.description import Description
from skdisc._core.encoder import Encoder
from skdisc._core.inputs.matrix import read_csr
from skdisc._core.layout import FIELD, START, STOP, Layout
from skdisc._cross_search.description import describe
from skdisc._cross_search.term_table import FIRST_COLUMN, TermTable


def saved_terms(pure: PureEffects, layout: Layout) -> tuple[dict[str, Any], np.ndarray]:
    """A state for `TermTable`, and the weights of its columns by output.

    The state's "owners" has each term's field; the crosses are numbered after the layout's fields.
    """
    grids = [grid for own in pure.grids for grid in own]
    centres = {member.field: member.centre for grid in grids for member in grid.members}
    fields = np.array(sorted(centres), np.int64)
    renumbered = np.full(layout.n_fields, -1)
    renumbered[fields] = np.arange(len(fields))
    stretches = np.zeros((max(len(layout.runs), 1), 3), np.int64)
    stretches[:, 1] = -1
    stretches[: len(layout.runs), 0] = layout.runs[:, START]
    stretches[: len(layout.runs), 1] = renumbered[layout.runs[:, FIELD]]

    terms, keys, coef = [], [np.empty(0, np.int64)], list(pure.effects)
    first_view, first_column, first_key = 0, layout.n_columns, 0
    for grid in grids:
        n_keys = math.prod(member.size for member in grid.members)
        is_listed = n_keys > 2 * len(grid.keys)  # a key takes as much room as a weight
        terms.append((first_view, first_column, first_key if is_listed else -1))
        weights = grid.weights
        if is_listed:
            keys.append(grid.keys.astype(np.int64) + first_key)
            first_key += n_keys
        elif len(grid.keys) < n_keys:
            weights = np.zeros((n_keys, len(pure.intercept)))
            weights[grid.keys] = grid.weights
        coef.append(weights)
        first_view, first_column = first_view + len(grid.members), first_column + len(weights)
    state = _views(grids, renumbered) | {
        "fields": fields,
        "centres": np.array([centres[field] for field in fields.tolist()], np.float64),
        "stretches": stretches,
        "stretch_scales": np.ones(len(stretches)),
        "terms": np.array([*terms, (first_view, first_column, -1)], np.int64),
        "term_scales": np.ones(len(grids)),
        "keys": np.concatenate(keys),
        "owners": np.repeat(np.arange(len(pure.grids)), [len(own) for own in pure.grids]),
    }
    return state, np.concatenate(coef, dtype=np.float64)


def _views(grids: list[Grid], renumbered: np.ndarray) -> dict[str, np.ndarray]:
    """The distinct resolutions, and the one that each member is."""
    numbers: dict[tuple[int, int, bytes | None], int] = {}
    views: list[tuple[int, int, int]] = []
    members, merges, n_merged = [], [np.empty(0, np.int32)], 0
    for member in (member for grid in grids for member in grid.members):
        groups = None if member.groups is None else member.groups.astype(np.int32, copy=False)
        key = member.field, member.size, None if groups is None else groups.tobytes()
        if key not in numbers:
            numbers[key] = len(views)
            views.append(
                (renumbered[member.field], member.size, -1 if groups is None else n_merged)
            )
            if groups is not None:
                merges.append(groups)
                n_merged += len(groups)
        members.append(numbers[key])
    return {
        "views": np.array(views, np.int64).reshape(-1, 3),
        "members": np.array(members, np.int64),
        "merges": np.concatenate(merges),
    }


class TermWriter(Encoder):
    """Copies an encoder's output and adds the terms. It serves inspection, and is never saved."""

    def __init__(
        self,
        table: TermTable,
        inputs: Layout,
        crosses: Sequence[tuple[str, ...]],
        n_jobs: int | None,
    ) -> None:
        self.table, self.inputs, self.crosses, self.n_jobs = table, inputs, crosses, n_jobs
        self.n_features_in_ = inputs.n_columns
        runs = np.zeros((len(table.widths), 5), np.int64)
        runs[:, START], runs[:, STOP] = (
            table.terms[:-1, FIRST_COLUMN],
            table.terms[1:, FIRST_COLUMN],
        )
        runs[:, FIELD] = table.state["owners"]
        names = [*inputs.names, *inputs.unused_names("^".join(cross) for cross in crosses)]
        layout = Layout(table.width, np.vstack([inputs.runs, runs]), inputs.n_numbered, names)
        self._layout_state = layout.state()

    def transform(self, X: Any) -> Any:
        dtype = np.dtype(np.float64)
        return to_scipy(self.table.apply(read_csr(X, self.n_jobs)[0], dtype, self.n_jobs), dtype)

    def _description(self) -> Description:
        return self._derived(
            "description", lambda: describe(self.table, self._output_layout(), list(self.crosses))
        )

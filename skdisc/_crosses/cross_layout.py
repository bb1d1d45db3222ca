"""Where crosses go in the output, and which input columns an output column came from."""

from typing import Any

import numpy as np

from skdisc._core.layout import Layout
from skdisc._core.params import check_bool, check_choice, check_int
from skdisc._crosses.cross_syntax import Crosses, means_pairs, parse_crosses
from skdisc._crosses.cross_tables import EXACT, POOLED, compile_crosses


class CrossLayout:
    """The crosses of an input layout. `CrossLayout.from_state(self.state())` restores it.

    `tables` is what the kernels read, `output` the result's layout, and `crossed_fields` and
    `names` the input fields and the name of each cross.
    """

    def __init__(
        self, fields: Layout, crosses: Crosses, out_bits: int, combine: str, keep_inputs: bool
    ) -> None:
        self.fields, self.crosses = fields, crosses
        self.out_bits = check_int("out_bits", out_bits, 0, 62) if combine == "mix" else 0
        self.combine = check_choice("combine", combine, ("mix", "xor"))
        self.keep_inputs = check_bool("keep_inputs", keep_inputs)
        if not means_pairs(crosses) and not all(map(self._is_sound, crosses)):
            raise ValueError("The description of the crosses is damaged; fit the estimator again.")
        mixed = combine == "mix"
        first_column = fields.n_columns if keep_inputs and mixed else 0
        budget = 2**self.out_bits if mixed else None
        self.tables, self.crossed_fields = compile_crosses(fields, crosses, budget, first_column)
        kept = fields if keep_inputs else Layout(0, [])
        self.names = kept.unused_names(
            "^".join(map(fields.name, cross)) if cross else "pairs" for cross in self.crossed_fields
        )
        sizes = self.tables.crosses[:, 1]
        self.output = kept.with_blocks(self.names, sizes) if mixed else self._xor_layout()

    @classmethod
    def from_settings(
        cls,
        crosses: Any,
        fields: Layout | None,
        n_columns: int,
        *,
        out_bits: int,
        combine: str,
        keep_inputs: bool,
    ) -> "CrossLayout":
        """From a user's arguments and the result of `resolve_fields`."""
        if fields is not None and not fields.n_fields:
            fields = None
        parsed = parse_crosses(crosses, fields)
        if fields is None:
            fields = Layout.of_columns(n_columns) if parsed else Layout(n_columns, [])
        return cls(fields, parsed, out_bits, combine, keep_inputs)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "CrossLayout":
        arguments: dict[str, Any] = {**state, "fields": Layout(**state["fields"])}
        return cls(**arguments)

    def state(self) -> dict[str, Any]:
        """Plain values to save."""
        return {
            "fields": self.fields.state(),
            "crosses": self.crosses,
            "out_bits": self.out_bits,
            "combine": self.combine,
            "keep_inputs": self.keep_inputs,
        }

    def _is_sound(self, cross: Any) -> bool:
        return (
            isinstance(cross, list)
            and all(isinstance(field, int) and 0 <= field < self.fields.n_fields for field in cross)
            and cross == sorted(cross) != []
        )

    def _xor_layout(self) -> Layout:
        n_bits = (self.fields.n_columns - 1).bit_length()
        if n_bits > 62:
            raise ValueError('combine="xor" takes at most 2**62 columns; hash X into fewer first.')
        return Layout(2**n_bits, [])

    def locate(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each output column's cross (-1 for an input, and under XOR) and its offset in that."""
        if self.combine == "xor" or not self.names:
            return np.full(len(columns), -1), columns
        starts = self.tables.crosses[:, 0]
        cross = np.searchsorted(starts, columns, side="right") - 1
        return cross, np.where(cross < 0, columns, columns - starts[cross])

    def sources(self, columns: np.ndarray) -> np.ndarray:
        """A row per output column: the input columns multiplied in it, padded with -1.

        A kept input column is its own source. A hashed cross's column has none.
        """
        cross, offset = self.locate(columns)
        sources = np.full((len(columns), max(self.tables.max_order, 1)), -1)
        if self.keep_inputs:
            sources[:, 0] = np.where(columns < self.fields.n_columns, columns, -1)
        exact = np.flatnonzero(cross >= 0)
        exact = exact[self.tables.crosses[cross[exact], 2] == EXACT]
        if len(exact) and self.tables.mode == POOLED:
            sources[exact] = self._pooled_sources(offset[exact])
        elif len(exact):
            sources[exact] = self._block_sources(cross[exact], offset[exact])
        return sources

    def _block_sources(self, cross: np.ndarray, offset: np.ndarray) -> np.ndarray:
        """Undoes the kernel's exact key, which counts the combinations that come later."""
        _, size, _, first_member, order = self.tables.crosses[cross].T
        key = size - 1 - offset
        sources = np.full((len(cross), self.tables.max_order), -1)
        for depth in range(order.max()):
            live = np.flatnonzero(order > depth)
            field, last_position, repeats, stride = self.tables.members[
                first_member[live] + depth
            ].T
            n_after = key[live] // stride
            n_skipped = n_after.copy()
            for n in np.unique(repeats[repeats > 1]).tolist():
                same = repeats == n
                n_after[same] = _invert_multisets(n_after[same], n, last_position[same])
                n_skipped[same] = _multisets(n_after[same], n)
            key[live] -= stride * n_skipped
            sources[live, depth] = self._column_at(field, last_position - n_after)
        return sources

    def _pooled_sources(self, offset: np.ndarray) -> np.ndarray:
        rank, n_later, origin = self.tables.pool.T
        next_rank = rank[1:]  # the last field starts no pair
        starts = origin[:-1] + next_rank
        field = np.searchsorted(starts, offset, side="right") - 1
        position, later = np.divmod(offset - starts[field], n_later[field])
        first, second = self._column_at(field, position), self._column_at(field + 1, later)
        return np.column_stack([first, second])

    def _column_at(self, field: np.ndarray, position: np.ndarray) -> np.ndarray:
        """A position beyond its field's last runs on into the next fields."""
        spans = self.tables.spans[:-1]
        start, stop, fields = spans[np.argsort(spans[:, 2], kind="stable"), :3].T
        ranks = np.cumsum(stop - start) - (stop - start)
        rank = ranks[np.searchsorted(fields, field)] + position
        span = np.searchsorted(ranks, rank, side="right") - 1
        return start[span] + (rank - ranks[span])


def _multisets(n: np.ndarray, size: int) -> np.ndarray:
    """The ways to pick `size` of `n` things with repeats, as in crossing.pxd."""
    count = n
    for i in range(2, size + 1):
        count = count // i * (n + i - 1) + count % i * (n + i - 1) // i
    return count


def _invert_multisets(rank: np.ndarray, size: int, high: np.ndarray) -> np.ndarray:
    """The largest n, up to `high`, with `_multisets(n, size) <= rank`."""
    low = np.zeros_like(high)
    while (low < high).any():
        middle = (low + high + 1) // 2
        fits = _multisets(middle, size) <= rank
        low, high = np.where(fits, middle, low), np.where(fits, high, middle - 1)
    return low

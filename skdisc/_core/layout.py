"""Which columns of a matrix belong to which field."""

import difflib
import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, Self

import numpy as np

# The columns of `Layout.runs`.
START, STOP, FIELD, STEP, N_BINS = range(5)

# Of one step's output columns: a digest of their categories, and one of their edges and scales.
Digest = tuple[str, str]
CATEGORIES = 0  # its place in a digest

_NUMBERED_NAME = re.compile(r"x(0|[1-9][0-9]*)")


class Layout:
    """An immutable map from columns to fields, whose size does not grow with the width.

    A row of `runs` covers the columns from START to STOP. Column c in it belongs to the field
    `FIELD + STEP * (c - START)`: STEP is 0 for a block of one field and 1 where each column is a
    field. The first N_BINS columns of a block are ordered bins. Runs are sorted and disjoint, and
    need not cover every column or field. The first `n_numbered` fields are called x0, x1, ...;
    `names` names the rest. Saved matrices name this class, so it stays in this module.
    """

    _find_digests: Callable[[], tuple[Digest, ...]] = tuple

    def __init__(
        self, n_columns: int, runs: Any, n_numbered: int = 0, names: Sequence[str] = ()
    ) -> None:
        table = np.array(runs, dtype=np.int64).reshape(-1, 5)
        table = table[table[:, START] < table[:, STOP]]
        self.runs = table[np.argsort(table[:, START], kind="stable")]
        self.runs.flags.writeable = False
        self.n_columns = int(n_columns)
        self.n_numbered = int(n_numbered)
        self.names = tuple(map(str, names))
        self.n_fields = self.n_numbered + len(self.names)
        self._numbers = {name: self.n_numbered + i for i, name in enumerate(self.names)}
        self._check()

    def _check(self) -> None:
        if len(self._numbers) < len(self.names):
            twice = Counter(self.names).most_common(1)[0][0]
            raise ValueError(f"Two fields are both named {twice!r}; rename a duplicate column.")
        start, stop, field, step, n_bins = self.runs.T
        sound = (
            (start >= np.r_[0, stop[:-1]][: len(start)])
            & (stop <= self.n_columns)
            & ((step == 0) | (step == 1))
            & (field >= 0)
            & (field + step * (stop - start - 1) < self.n_fields)
            & (n_bins >= 0)
            & (n_bins <= stop - start)
        )
        if not sound.all():
            raise ValueError("The description of the fields is damaged; fit the encoder again.")

    @classmethod
    def of_blocks(cls, names: Sequence[str] | None, sizes: Any, n_bins: Any = 0) -> Self:
        """Fields of these sizes, side by side. `names=None` numbers them."""
        runs = _block_runs(0, 0, sizes, n_bins)
        width = int(runs[-1, STOP]) if len(runs) else 0
        return cls(width, runs, len(runs)) if names is None else cls(width, runs, 0, names)

    @classmethod
    def of_columns(cls, n_columns: int, names: Sequence[str] | None = None) -> Self:
        """Each column is a field."""
        runs = [0, n_columns, 0, 1, 0]
        return cls(n_columns, runs, n_columns) if names is None else cls(n_columns, runs, 0, names)

    def with_blocks(self, names: Sequence[str], sizes: Any) -> "Layout":
        """This layout followed by more fields, in new columns."""
        added = _block_runs(self.n_columns, self.n_fields, sizes, 0)
        width = int(added[-1, STOP]) if len(added) else self.n_columns
        return Layout(width, np.vstack([self.runs, added]), self.n_numbered, [*self.names, *names])

    def unused_names(self, wanted: Iterable[str]) -> list[str]:
        """Names for more fields. One that is taken, as after an earlier cross, gets a number."""
        names: dict[str, None] = {}
        for plain in wanted:
            name, number = plain, 1
            while name in names or self.find(name) is not None:
                number += 1
                name = f"{plain} ({number})"
            names[name] = None
        return list(names)

    def name(self, field: int) -> str:
        return f"x{field}" if field < self.n_numbered else self.names[field - self.n_numbered]

    def iter_names(self) -> Iterator[str]:
        return map(self.name, range(self.n_fields))

    def find(self, name: object) -> int | None:
        """The number of the field with this name."""
        if not isinstance(name, str):
            return None
        if name in self._numbers:
            return self._numbers[name]
        match = _NUMBERED_NAME.fullmatch(name)
        return int(match[1]) if match and int(match[1]) < self.n_numbered else None

    def number(self, name: object, argument: str) -> int:
        """Like `find`, with an error that blames `argument` and suggests the nearest name."""
        field = self.find(name)
        if field is None:
            known = [*islice(self.iter_names(), min(self.n_numbered, 100)), *self.names]
            raise ValueError(f"{argument} names an unknown field, {name!r}. {suggest(name, known)}")
        return field

    def spans(self, field: int) -> np.ndarray:
        """The (start, stop) of each contiguous range of a field's columns, in order."""
        start, stop, first, step, _ = self.runs.T
        inside = (first <= field) & (field <= first + step * (stop - start - 1))
        starts = (start + field - first)[inside]
        return np.column_stack([starts, np.where(step[inside] == 1, starts + 1, stop[inside])])

    def columns(self, field: int) -> np.ndarray:
        """All of a field's, in order."""
        return np.concatenate([np.arange(0), *(np.arange(*span) for span in self.spans(field))])

    def block(self, field: int) -> range:
        """The columns of a field of a layout `of_blocks`, without a search."""
        return self._blocks.get(field, range(0))

    @cached_property
    def _blocks(self) -> dict[int, range]:
        return {field: range(start, stop) for start, stop, field in self.runs[:, :STEP].tolist()}

    def columns_at(self, field: int, positions: np.ndarray) -> np.ndarray:
        """The columns at these positions among all of a field's."""
        start, stop = self.spans(field).T
        firsts = np.cumsum(stop - start) - (stop - start)
        span = np.searchsorted(firsts, positions, side="right") - 1
        return start[span] + positions - firsts[span]

    def bins(self, field: int) -> range:
        """The columns of a field that are ordered bins."""
        runs = self.runs[(self.runs[:, FIELD] == field) & (self.runs[:, N_BINS] > 0)]
        return range(runs[0, START], runs[0, START] + runs[0, N_BINS]) if len(runs) else range(0)

    def locate(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each column's field (-1 for none) and its position within its block."""
        if not len(self.runs):
            return np.full(len(columns), -1), np.zeros(len(columns), np.int64)
        run = np.searchsorted(self.runs[:, START], columns, side="right") - 1
        offset, step = columns - self.runs[run, START], self.runs[run, STEP]
        inside = (run >= 0) & (columns < self.runs[run, STOP])
        return np.where(inside, self.runs[run, FIELD] + step * offset, -1), offset * (1 - step)

    def by_field(self, columns: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Each field among `columns` (-1 for none), and its places in them."""
        fields = self.locate(columns)[0]
        order = np.argsort(fields, kind="stable")
        for members in np.split(order, np.flatnonzero(np.diff(fields[order])) + 1):
            if len(members):
                yield int(fields[members[0]]), members

    @cached_property
    def fingerprint(self) -> str:
        """Equal for equal widths, names and columns, in every process."""
        digest = hashlib.sha256(json.dumps([self.n_columns, self.n_numbered, self.names]).encode())
        digest.update(self.runs[:, :N_BINS].astype("<i8").tobytes())
        return digest.hexdigest()[:32]

    @cached_property
    def digests(self) -> tuple[Digest, ...]:
        """One for each step that made the matrix, the latest first, as far as they are known."""
        return self._find_digests()

    def differs_from(self, other: "Layout") -> bool:
        """Whether the columns are others, or stand for other categories or bins."""
        return self.fingerprint != other.fingerprint or digests_differ(self.digests, other.digests)

    def with_digests(self, find: Callable[[], tuple[Digest, ...]]) -> "Layout":
        """The same fields. `find` is called once a later step needs its result, if one does."""
        other = object.__new__(Layout)
        other.__dict__.update(self.__dict__, _find_digests=find)
        other.__dict__.pop("digests", None)
        return other

    def state(self) -> dict[str, Any]:
        """Plain values to save; `Layout(**state)` restores the fields."""
        return {
            "n_columns": self.n_columns,
            "runs": self.runs,
            "n_numbered": self.n_numbered,
            "names": list(self.names),
        }

    def __getstate__(self) -> dict[str, Any]:
        return self.state() | {"digests": self.digests}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        self.digests = state.pop("digests", ())
        Layout.__init__(self, **state)


def digests_differ(
    one: tuple[Digest, ...], other: tuple[Digest, ...], part: int | slice = slice(None)
) -> bool:
    """In any step that both know of. With `part=CATEGORIES`, edges do not count."""
    return one != other and any(a[part] != b[part] for a, b in zip(one, other, strict=False))


def suggest(name: object, known: Sequence[str]) -> str:
    """A sentence that offers the known name nearest to a wrong one."""
    nearest = difflib.get_close_matches(str(name), known, n=1, cutoff=0.5)
    if nearest:
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from {', '.join(map(repr, known[:10]))}{', ...' if len(known) > 10 else '.'}"


def _block_runs(first_column: int, first_field: int, sizes: Any, n_bins: Any) -> np.ndarray:
    runs = np.zeros((len(sizes), 5), np.int64)
    if first_column + sum(map(int, sizes)) >= 2**63:
        raise ValueError("The result would have 2**63 columns or more; use fewer bins or bits.")
    sizes = np.asarray(sizes, dtype=np.int64)
    runs[:, STOP] = first_column + np.cumsum(sizes)
    runs[:, START] = runs[:, STOP] - sizes
    runs[:, FIELD] = first_field + np.arange(len(sizes))
    runs[:, N_BINS] = n_bins
    return runs

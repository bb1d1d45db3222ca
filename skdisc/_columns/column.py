"""One column of a table, in a form that does not depend on its container."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import tzinfo
from itertools import pairwise
from typing import Any

import numpy as np

from skdisc._columns import objects
from skdisc._columns.cells import Cells
from skdisc._columns.zones import zone_name
from skdisc._core.descriptions.blocks import DATE_KINDS

# What a column may hold, as errors name it and saved models store it, and the bits of its values.
KINDS = {
    "nothing": 0,
    "numbers": objects.NUMBER | objects.BOOLEAN,
    "booleans": objects.NUMBER | objects.BOOLEAN,
    "text": objects.TEXT,
    "numbers and text": objects.NUMBER | objects.BOOLEAN | objects.TEXT,
    "dates": objects.DATE,
    "dates with a time zone": objects.ZONED_DATE,
    "durations": objects.DURATION,
    "times of day": objects.TIME_OF_DAY,
}
TIME_KINDS = (*DATE_KINDS, "durations", "times of day")
TEXT_KINDS = ("text", "numbers and text")


@dataclass(slots=True)
class Column:
    """Times are read as seconds, those of dates since 1970 (in UTC, if they have a zone)."""

    cells: Cells  # of a list column: the items, end to end
    kind: str  # a key of KINDS
    time_zone: tzinfo | str | None = None
    starts: np.ndarray | None = None  # of a list column: each row's first item, and the end
    categorical: bool = False  # by the container's type
    floats: np.ndarray | None = None  # the values, if they lie in a plain array of floats
    float_sizes: int = 0  # the OR of the sizes in bytes of the floats that the values came as
    dictionary: Cells | None = None  # of a pandas categorical: every value that it may hold
    levels: Cells | None = None  # of an ordered categorical: all its values, lowest first
    has_rounded: bool | None = None  # of objects: whether a float is too large to be exact
    intervals: bool = False  # the cells are the printed forms of pandas' intervals
    exact: Callable[[], Cells] | None = None  # the cells, with long decimals as their digits
    storage: "Callable[[], Column] | None" = None  # the integers under an Arrow extension type

    @property
    def zone(self) -> str | None:
        """The time zone as it is saved, which may take a while to find."""
        return zone_name(self.time_zone) if isinstance(self.time_zone, tzinfo) else self.time_zone

    @property
    def is_float32(self) -> bool:
        """Whether it has floats, and none of them came with more precision than that."""
        return 0 < self.float_sizes < 8

    @classmethod
    def of_nulls(cls, n_rows: int) -> "Column":
        return cls(Cells().add_nulls(n_rows), "nothing")

    def is_null(self) -> bool:
        return self.cells.first_present() < 0

    def row_of(self, cell: int) -> int:
        if self.starts is None:
            return cell
        return int(np.searchsorted(self.starts, cell, side="right")) - 1

    def to_floats(self) -> np.ndarray:
        """May be the user's own array."""
        return self.cells.to_floats() if self.floats is None else self.floats

    def to_numpy(self, kind: str, missing_text: Any) -> np.ndarray:
        """A new array for a transformer that was fitted on this `kind`."""
        if kind in TIME_KINDS:
            unit = "M8[us]" if kind in DATE_KINDS else "m8[us]"
            values = np.round(self.cells.to_floats() * 1e6).astype("m8[us]").view(unit)
        elif kind in ("numbers", "booleans"):
            values = self.cells.to_floats()
            if (np.abs(values) >= 2**53).any():  # ids that floats would merge
                exact = self.cells.to_list()
                if self.exact is not None:
                    exact = list(map(_as_integer, self.exact().to_list()))
                if not any(isinstance(value, float) for value in exact):
                    values = object_array([np.nan if value is None else value for value in exact])
        else:
            cells = self.cells.to_list()
            values = object_array([missing_text if cell is None else cell for cell in cells])
        if self.starts is None:
            return values
        return object_array([values[a:b].tolist() for a, b in pairwise(self.starts.tolist())])


def _as_integer(cell: Any) -> Any:
    """An exact cell of a decimal column as an integer if it is whole, else as a float."""
    if isinstance(cell, str):
        return float(cell) if "." in cell else int(cell)
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def object_array(items: list[Any]) -> np.ndarray:
    """One-dimensional even if the items are sequences."""
    return np.fromiter(items, object, len(items))

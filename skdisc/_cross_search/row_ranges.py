"""Cuts a pass over the rows into short calls, so that Ctrl-C gets through between them."""

_ENTRIES_PER_CALL = 1 << 22  # for each thread


def row_ranges(n_rows: int, n_entries: int, n_threads: int = 1) -> list[tuple[int, int]]:
    """The first row of each call, and the row after its last."""
    step = n_rows * _ENTRIES_PER_CALL * n_threads // (n_entries + 1) + 1
    return [(first, min(first + step, n_rows)) for first in range(0, n_rows, step)]

"""Brings a result to canonical form in place: sorted, summed and without zeros."""

cimport numpy as cnp
from cython.parallel cimport prange
from libc.math cimport isfinite
from libc.stdint cimport int64_t
from libc.string cimport memmove

from skdisc._core.arrays cimport (
    Csr,
    column_at,
    overflows,
    pointer,
    row_start,
    csr_of,
    set_column,
    set_row_start,
    set_value,
    value_at,
)
from skdisc._core.interrupts cimport Pulse, interrupted, raise_pending
from skdisc._core.machine cimport share_start

cnp.import_array()


cdef struct Entry:
    int64_t column
    double value


cdef enum:
    SHORT = 32  # up to here insertion beats merging
    ENTRIES_PER_CHECK = 1 << 12  # between two looks at the pulse, which the threads share


cdef void sort_entries(Entry* entries, Entry* scratch, int64_t n) noexcept nogil:
    """A merge sort. It is stable, so that collisions are always summed in one order."""
    cdef int64_t i, j, k = 0, half = n // 2
    cdef Entry moving
    if n <= SHORT:
        for i in range(1, n):
            moving = entries[i]
            j = i
            while j > 0 and entries[j - 1].column > moving.column:
                entries[j] = entries[j - 1]
                j -= 1
            entries[j] = moving
        return
    sort_entries(entries, scratch, half)
    sort_entries(entries + half, scratch, n - half)
    memmove(scratch, entries, half * sizeof(Entry))
    i, j = 0, half
    while i < half:
        if j < n and entries[j].column < scratch[i].column:
            entries[k] = entries[j]
            j += 1
        else:
            entries[k] = scratch[i]
            i += 1
        k += 1


cdef int64_t tidy_row(const Csr* rows, int64_t row, Entry* entries) noexcept nogil:
    """Returns how many entries are left at the row's start, or -1 if a sum overflows."""
    cdef int64_t start = row_start(rows, row), n = row_start(rows, row + 1) - start
    cdef int64_t i, column, previous = -1, kept = 0
    cdef bint tidy = True, finite
    cdef double total
    for i in range(start, start + n):
        column = column_at(rows, i)
        tidy &= (column > previous) & (value_at(rows, i) != 0)
        previous = column
    if tidy:
        return n
    for i in range(n):
        entries[i].column = column_at(rows, start + i)
        entries[i].value = value_at(rows, start + i)
    sort_entries(entries, entries + n, n)
    i = 0
    while i < n:
        column, total, finite = entries[i].column, 0, True
        while i < n and entries[i].column == column:
            total += entries[i].value
            finite = finite and isfinite(entries[i].value)
            i += 1
        if overflows(rows, total) or (finite and not isfinite(total)):
            return -1
        if total != 0:
            set_column(rows, start + kept, column)
            set_value(rows, start + kept, total)
            kept += 1
    return kept


cdef void tidy_share(
    const Csr* rows, int64_t first, int64_t last, Entry* entries, int64_t* kept, Pulse* pulse
) noexcept nogil:
    cdef int64_t row, counted = row_start(rows, first)
    for row in range(first, last):
        if row_start(rows, row) - counted > ENTRIES_PER_CHECK:
            if interrupted(pulse, 30.0 * (row_start(rows, row) - counted)):
                return
            counted = row_start(rows, row)
        kept[row] = tidy_row(rows, row, entries)


def tidy_rows(csr, lengths, scratch, int n_threads):
    """Tidy every row and close the gaps. Returns the first row that overflows, or -1.

    `scratch` is int64, with a row per thread of three items per entry of the longest row.
    """
    cdef Csr rows = csr_of(csr)
    cdef int64_t* kept = <int64_t*>pointer(lengths, cnp.NPY_INT64, rows.n_rows)
    cdef int64_t per_thread = scratch.shape[1], row, start, end = 0
    cdef int64_t* entries = <int64_t*>pointer(scratch, cnp.NPY_INT64, n_threads * per_thread)
    cdef size_t index_size = 8 if rows.is_int64 else 4, value_size = 8 if rows.is_float64 else 4
    cdef Pulse pulse = Pulse(0, False)
    cdef int part
    for part in prange(n_threads, nogil=True, num_threads=n_threads, schedule="static"):
        tidy_share(
            &rows, share_start(rows.n_rows, part, n_threads),
            share_start(rows.n_rows, part + 1, n_threads), <Entry*>(entries + part * per_thread),
            kept, &pulse,
        )
    raise_pending()
    for row in range(rows.n_rows):
        if interrupted(&pulse, 10 + kept[row]):
            raise_pending()
        if kept[row] < 0:
            return row
        start = row_start(&rows, row)
        if start != end:
            memmove(
                <char*>rows.indices + end * index_size, <char*>rows.indices + start * index_size,
                kept[row] * index_size,
            )
            memmove(
                <char*>rows.data + end * value_size, <char*>rows.data + start * value_size,
                kept[row] * value_size,
            )
            set_row_start(&rows, row, end)
        end += kept[row]
    set_row_start(&rows, rows.n_rows, end)
    return -1

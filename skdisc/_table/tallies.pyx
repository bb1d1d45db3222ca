"""Counts the missing and unseen values in a sample of a table's rows."""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport int64_t

from skdisc._columns.cells cimport Cells, read_keys
from skdisc._columns.keys cimport MISSING, Key
from skdisc._core.arrays cimport Csr, column_at, csr_of, pointer, row_start, value_at

cnp.import_array()


def count_missing(Cells cells not None, sample):
    cdef int64_t i, n = len(sample), n_missing = 0
    cdef const int64_t* places = <int64_t*>pointer(sample, cnp.NPY_INT64, n)
    cdef Key key
    for i in range(n):
        if not 0 <= places[i] < cells.source.length:
            raise IndexError(places[i])
        read_keys(&cells.source, places[i], 1, &key)
        n_missing += key.tag == MISSING
    return n_missing


def suspect_fields(csr, sample, columns, limits):
    """The fields whose share of missing or unseen values in the rows `sample` is over a limit.

    This reads the encoded rows, so it needs no table. `columns` has three numbers per field: the
    column of a missing value, the end of those for known values, and the end of all. `limits` has
    two: the share of the rows that may be missing, and that of the others that may be unseen.
    """
    cdef Csr encoded = csr_of(csr)
    cdef int64_t i, entry, field, column, n = len(sample), n_fields = len(columns) // 3
    cdef const int64_t* rows = <int64_t*>pointer(sample, cnp.NPY_INT64, n)
    cdef const int64_t* marks = <int64_t*>pointer(columns, cnp.NPY_INT64, 3 * n_fields)
    cdef const double* most = <double*>pointer(limits, cnp.NPY_FLOAT64, 2 * n_fields)
    counts = np.zeros(2 * n_fields, np.int64)
    cdef int64_t* missing = <int64_t*>cnp.PyArray_DATA(counts)
    cdef int64_t* known = missing + n_fields
    cdef double value
    for i in range(n):
        if not 0 <= rows[i] < encoded.n_rows:
            raise IndexError(rows[i])
        field = 0
        for entry in range(row_start(&encoded, rows[i]), row_start(&encoded, rows[i] + 1)):
            column, value = column_at(&encoded, entry), value_at(&encoded, entry)
            while field < n_fields and column >= marks[3 * field + 2]:
                field += 1
            if field == n_fields:
                break
            if column == marks[3 * field] or value != value:
                missing[field] += 1
            else:
                known[field] += column < marks[3 * field + 1]
    suspects = []
    for field in range(n_fields):
        i = n - missing[field]
        if missing[field] > n * most[2 * field] or i - known[field] > i * most[2 * field + 1]:
            suspects.append(field)
    return suspects

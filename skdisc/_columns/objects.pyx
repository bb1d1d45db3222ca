"""Reads Python objects as keys, without a Python call for the common types."""

import datetime
import decimal
import numbers
import uuid

import numpy as np

cimport numpy as cnp
from cpython.datetime cimport (
    import_datetime,
    timedelta_days,
    timedelta_microseconds,
    timedelta_seconds,
)
from cpython.exc cimport PyErr_CheckSignals
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint8_t

from skdisc._columns.category_table cimport CategoryTable, add_key, find_place
from skdisc._columns.keys cimport (
    INTEGER,
    MISSING,
    Key,
    set_number,
    set_real,
    set_seconds,
    set_text,
    set_unsigned,
)

cnp.import_array()
import_datetime()

TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

cdef object EPOCH = datetime.datetime(1970, 1, 1)
cdef object UTC_EPOCH = EPOCH.replace(tzinfo=datetime.UTC)


cdef inline int kind_of_float(double value, double first_inexact) noexcept:
    return NUMBER | ROUNDED if first_inexact <= fabs(value) <= 2.0**64 else NUMBER


cdef int read_object(object value, Key* key, list owners) except -1:
    """Set `key` and return the value's kind. A text lives as long as `value` and `owners`."""
    cdef Py_ssize_t length
    cdef const char* text
    cdef int overflow
    if isinstance(value, str):
        try:
            text = PyUnicode_AsUTF8AndSize(value, &length)
        except UnicodeEncodeError:
            return read_undecodable(value, key, owners)
        set_text(key, <const uint8_t*>text, length)
        return TEXT
    if isinstance(value, int):
        set_number(key, INTEGER, PyLong_AsLongLongAndOverflow(value, &overflow))
        if overflow:
            return read_large_integer(value, key)
        return BOOLEAN if value is True or value is False else NUMBER
    if isinstance(value, float):
        set_real(key, PyFloat_AS_DOUBLE(value))
        return 0 if key.tag == MISSING else kind_of_float(PyFloat_AS_DOUBLE(value), 2.0**53)
    set_number(key, MISSING, 0)
    return 0 if value is None else read_rare(value, key, owners)


cdef int read_undecodable(object value, Key* key, list owners) except -1:
    try:
        owners.append(value.encode("utf-8", "surrogateescape"))
    except UnicodeEncodeError:
        return UNSUPPORTED
    return read_rare(owners[len(owners) - 1], key, owners)


cdef int read_large_integer(object value, Key* key) except -1:
    if 0 < value and value.bit_length() <= 64:
        set_unsigned(key, value)
    elif value.bit_length() < 1024 and float(value) == value:
        set_real(key, value)
    else:
        return UNSUPPORTED
    return NUMBER


cdef int read_span(object span, int64_t nanoseconds, Key* key) except -1:
    """Rounds as `set_seconds` does."""
    cdef int64_t whole = <int64_t>timedelta_days(span) * 86400 + timedelta_seconds(span)
    nanoseconds += <int64_t>timedelta_microseconds(span) * 1000
    set_real(key, <double>whole + <double>nanoseconds / 1e9)
    return 0


cdef int read_decimal(object value, Key* key, list owners) except -1:
    text = decimal.Decimal.__str__(value)
    cdef double number = float(text)
    if -2.0**63 <= number <= 2.0**64 and number % 1 == 0:
        whole = int(value)
        if value == whole and (whole if whole >= 0 else ~whole << 1).bit_length() <= 64:
            return read_object(whole, key, owners)
    set_real(key, number)
    if key.tag == MISSING:
        return 0
    # A float tells apart all numbers of up to 15 digits.
    return NUMBER | LONG_DECIMAL if len(text) > 15 or abs(number) >= 2.0**63 else NUMBER


cdef int read_made(object made, Key* key, list owners) except -1:
    owners.append(made)
    return read_object(made, key, owners)


cdef int read_rare(object value, Key* key, list owners) except -1:
    if isinstance(value, (list, tuple, set, frozenset)):
        return LIST
    if isinstance(value, bytes):
        set_text(key, <const uint8_t*><const char*>value, len(<bytes>value))
        return TEXT
    if isinstance(value, datetime.datetime):
        if value != value:  # pandas' NaT
            return 0
        zoned = value.utcoffset() is not None
        span = datetime.datetime.__sub__(value, UTC_EPOCH if zoned else EPOCH)
        read_span(span, getattr(value, "nanosecond", 0), key)
        return ZONED_DATE if zoned else DATE
    if isinstance(value, datetime.date):
        read_span(value - EPOCH.date(), 0, key)
        return DATE
    if isinstance(value, datetime.timedelta):
        read_span(value, getattr(value, "nanoseconds", 0), key)
        return DURATION
    if isinstance(value, datetime.time):
        read_span(datetime.datetime.combine(EPOCH, value, None) - EPOCH, 0, key)
        return TIME_OF_DAY
    if isinstance(value, (np.datetime64, np.timedelta64)):
        if np.isnat(value):
            return 0
        unit = np.datetime_data(value.dtype)[0]
        unit = unit if unit in TICKS else "s"
        set_seconds(key, value.astype(f"{value.dtype.char}8[{unit}]").view(np.int64), TICKS[unit])
        return DATE if value.dtype.char == "M" else DURATION
    if isinstance(value, decimal.Decimal):
        return read_decimal(value, key, owners)
    if isinstance(value, np.bool_):
        return read_object(bool(value), key, owners)
    if isinstance(value, numbers.Integral):
        return read_object(int(value), key, owners)
    if isinstance(value, np.float32):
        set_real(key, value)
        return 0 if key.tag == MISSING else kind_of_float(value, 2.0**24)
    if isinstance(value, numbers.Real):
        number = float(value)
        if number.is_integer() and abs(number) <= 2.0**64 and value == int(value):
            return read_object(int(value), key, owners)
        return read_object(number, key, owners)
    name = type(value).__name__
    if value is np.ma.masked or name == "NAType":
        return 0
    if isinstance(value, uuid.UUID):  # as Parquet and Arrow store it
        return read_made(value.bytes, key, owners)
    if name == "Interval" and type(value).__module__.startswith("pandas"):
        return read_made(str(value), key, owners) | INTERVAL
    if name == "Period" and type(value).__module__.startswith("pandas"):
        return read_object(value.start_time, key, owners)
    return LIST if isinstance(value, np.ndarray) and value.ndim == 1 else UNSUPPORTED


def kind_of(value):
    cdef Key key
    return read_object(value, &key, [])


def factorize(cnp.ndarray values):
    """The distinct values of a 1-D object array, each cell's id, and the kinds that occur."""
    if cnp.PyArray_TYPE(values) != cnp.NPY_OBJECT or cnp.PyArray_NDIM(values) != 1:
        raise ValueError("Expected a one-dimensional array of objects.")
    cdef CategoryTable distinct = CategoryTable()
    cdef int64_t row, id, n_rows = len(values)
    cdef int kinds = 0
    cdef Key key
    cdef PyObject* cell
    cdef list owners = []
    ids = np.empty(n_rows, np.int32)
    cdef int32_t* out = <int32_t*>cnp.PyArray_DATA(ids)
    for row in range(n_rows):
        if row & 0xFFFF == 0:
            PyErr_CheckSignals()
        cell = (<PyObject**>cnp.PyArray_GETPTR1(values, row))[0]
        value = None if cell == NULL else <object>cell
        set_number(&key, MISSING, 0)
        kinds |= read_object(value, &key, owners)
        id = find_place(&distinct.table, &key).id
        if id < 0:
            id = add_key(&distinct.table, &key)
            if id < 0:
                raise MemoryError
        out[row] = <int32_t>id
    return distinct, ids, kinds

from skdisc._columns.keys cimport Key


# Kinds of value, a bit each; a missing value has none.
cpdef enum:
    NUMBER = 1
    BOOLEAN = 2
    TEXT = 4
    DATE = 8
    ZONED_DATE = 16
    DURATION = 32
    TIME_OF_DAY = 64
    LIST = 128
    UNSUPPORTED = 256
    # These come on top of a kind, for a value whose key alone does not identify its category.
    INTERVAL = 512
    LONG_DECIMAL = 1024
    ROUNDED = 2048  # a float so large that it stands for several integers


cdef int read_object(object value, Key* key, list owners) except -1

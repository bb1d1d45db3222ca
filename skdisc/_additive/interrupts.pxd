from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t


cdef inline int allow_interrupt(int64_t* visits, int64_t more) except -1 nogil:
    """Count a serial loop's work, and let Ctrl-C through every few hundredths of a second."""
    visits[0] += more
    if visits[0] >= 1 << 20:
        visits[0] = 0
        with gil:
            PyErr_CheckSignals()
    return 0

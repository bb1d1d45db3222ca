# Lets Ctrl-C into a kernel whose work cannot be cut into short calls.
from cpython.exc cimport PyErr_Occurred

from skdisc._core.machine cimport thread_number


cdef extern from "Python.h":
    int check_signals "PyErr_CheckSignals" ()  # declared so that its exception stays pending


cdef struct Pulse:  # start it at zero
    double work
    bint stopped


cdef inline bint interrupted(Pulse* pulse, double work) noexcept nogil:
    """Count `work`, in about nanoseconds. Once it says so, return and call `raise_pending`."""
    pulse.work += work
    if pulse.work > 5e7 and not pulse.stopped and thread_number() == 0:
        pulse.work, pulse.stopped = 0, signalled()
    return pulse.stopped


cdef inline bint signalled() noexcept with gil:
    return check_signals() < 0


cdef inline int raise_pending() except -1:
    return -1 if PyErr_Occurred() else 0

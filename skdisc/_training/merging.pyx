"""The rule of merging.pxd, for whole arrays of weights."""

from libc.stdint cimport int64_t

from skdisc._training.updates cimport MAX_SLOTS


def merge_arrays(real[:, :, :] slots, const real[:, :, :] sums, intervals, merge):
    """Both arrays are inputs x slots x units.

    A network stores no SHARE slot, and gives each input's in `intervals` instead.
    """
    cdef Merge rule = merge_of(merge)
    cdef const double[:] shares = intervals
    cdef bint lacks_share = intervals is not None
    cdef int64_t row, unit
    cdef int slot, n_slots = rule.rule.n_slots - lacks_share
    cdef real[<int>MAX_SLOTS] weight
    cdef double[<int>MAX_SLOTS] totals
    if (
        (slots.shape[0], n_slots, slots.shape[2]) != (sums.shape[0], sums.shape[1], sums.shape[2])
        or slots.shape[1] != n_slots or (lacks_share and shares.shape[0] != slots.shape[0])
    ):
        raise ValueError("The copies of the model differ in shape.")
    with nogil:
        for row in range(slots.shape[0]):
            if lacks_share:
                weight[<int>SHARE] = <real>shares[row]
            for unit in range(slots.shape[2]):
                for slot in range(n_slots):
                    weight[slot + (lacks_share and slot >= SHARE)] = slots[row, slot, unit]
                    totals[slot + (lacks_share and slot >= SHARE)] = sums[row, slot, unit]
                merge_weight(weight, totals, &rule)
                for slot in range(n_slots):
                    slots[row, slot, unit] = weight[slot + (lacks_share and slot >= SHARE)]

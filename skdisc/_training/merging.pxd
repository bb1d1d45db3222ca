# The one rule for merging copies of a model that started alike and trained side by side, whether
# on hogwild's threads or on Dask's workers. It needs only the copies' sum, so a tree can add them.
#
# Adding the copies' steps is right for a weight that few rows visit (Niu and others, 2011), and
# averaging them is right for one that has gone most of the way in every copy (Zinkevich and others,
# 2010). So with n copies that each made a share p of a pass, the summed step is multiplied by
#
#     (p + h) / (n p + h),
#
# where h is the share of a pass in which the weight gets about halfway.
from libc.math cimport expm1, sqrt

from skdisc._training.updates cimport (
    ADAM,
    AVERAGE,
    MOMENTUM,
    MAX_SLOTS,
    SGD,
    SHARE,
    SQUARES,
    WEIGHT,
    Rule,
    real,
    rule_of,
)


cdef struct Merge:
    Rule rule
    int n_copies
    double share  # p
    double halfway_scale  # h over the root of a weight's interval, for steps that shrink
    double average_factor
    double catch_up
    double longest_step  # over the mean step of the copies that made a visit


cdef inline Merge merge_of(object merge) except *:
    cdef Rule rule = rule_of(merge.rule)
    cdef int n_copies = merge.n_copies
    cdef double reach = merge.share * rule.averaging  # how far one copy's average moves
    cdef double rate = merge.learning_rate
    return Merge(
        rule, n_copies, merge.share,
        sqrt(rule.passes) / rate / (16 if rule.optimizer == ADAM else 2),
        1 / (1 + (n_copies - 1) * min(1.0, reach)), -expm1(-(n_copies - 1) * reach), 1.5,
    )


cdef inline double step_factor(const Merge* merge, double interval) noexcept nogil:
    """From 1 / n to 1, for a weight that is visited once in `interval` of a pass."""
    cdef double halfway = interval  # one visit for plain SGD; more for steps that shrink
    if merge.rule.optimizer != SGD:
        halfway = merge.halfway_scale * sqrt(interval)
    cdef double factor = (merge.share + halfway) / (merge.n_copies * merge.share + halfway)
    # A row's weights together may go all the way in each copy, though none does alone. So a step
    # is kept below twice the mean of the copies that made a visit; from 2, the error would grow.
    interval = max(interval, 1e-30)
    if factor * merge.n_copies * min(merge.share, interval) <= merge.longest_step * interval:
        return factor  # which spares most weights the exponential
    cdef double n_visitors = -merge.n_copies * expm1(-merge.share / interval)
    return min(factor, merge.longest_step / max(n_visitors, 1.0))


cdef inline void merge_weight(real* slots, const double* sums, const Merge* merge) noexcept nogil:
    """Move one weight's slots from where the copies began, given the sums of the copies' slots."""
    cdef int slot
    cdef double factor
    for slot in range(<int>MAX_SLOTS):  # a constant, so that compilers unroll it
        if slot == merge.rule.n_slots:
            break
        if slot == SHARE:
            continue
        # A bounded weight may jump to zero in every copy, and such jumps must not add up. Adam's
        # moments are means.
        if merge.rule.bounded or (merge.rule.optimizer == ADAM and slot in (SQUARES, MOMENTUM)):
            factor = 1.0 / merge.n_copies
        elif slot == WEIGHT:
            factor = step_factor(merge, slots[<int>SHARE])
        else:
            factor = merge.average_factor if slot == AVERAGE else 1
        slots[slot] += <real>((sums[slot] - <double>merge.n_copies * slots[slot]) * factor)
        if sums[slot] == 0 or (merge.rule.positive and slot <= WEIGHT and slots[slot] < 0):
            slots[slot] = 0  # exactly, against rounding
    if merge.rule.bounded:  # the average catches up on the other copies' rows
        slots[<int>AVERAGE] += <real>merge.catch_up * (slots[<int>WEIGHT] - slots[<int>AVERAGE])

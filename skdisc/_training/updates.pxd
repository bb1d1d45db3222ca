# Each optimizer's update of one weight w, whose gradient is g.
#
# A weight's state is a run of adjacent slots. An optimizer gives an inverse step size k; the
# penalty, the bounds and the averaging are then the same for all of them:
#
#     w -= (g + l2 * (w - prior)) / (k + l2)
#
# which is the proximal step of the L2 penalty, and so is stable however strong that is.
#
#     AdaGrad (Duchi, Hazan and Singer, 2011)   k = sqrt(sum of g**2) / learning rate
#     FTRL (McMahan and others, 2013)           the same, plus all the L2 penalty paid so far
#     Adam (Kingma and Ba, 2015)                k = sqrt(mean of g**2) / learning rate; g's mean
#     SGD                                       k = 1 / learning rate
#
# A step promises to lower the loss by the sum of g**2 / k. As no loss is below zero, one that
# promises more than twice the loss has overshot, and is cut back to that length: Polyak's step
# (Loizou and others, 2021). For squared error this is the step that just fits the row.
#
# L1 is the cumulative penalty of Tsuruoka, Tsujii and Ananiadou (2009). Predictions use a moving
# average of w (Polyak and Juditsky, 1992).
#
# A column that is stored in c rows pays 1/c of its penalty in each. A pass thus follows the exact
# objective without visiting the columns that a row lacks.
from libc.math cimport fabs, sqrt, sqrtf

ctypedef fused real:
    float
    double


# In the order of OPTIMIZERS in optimizers.py.
cdef enum:
    ADAGRAD, FTRL, ADAM, SGD


cdef enum:
    AVERAGE  # of the weight's recent values: the one that predicts
    WEIGHT
    SQUARES  # of the gradients: their sum, or Adam's running mean
    SHARE  # 1/c
    MOMENTUM  # Adam only
    VISITS  # Adam only
    MAX_SLOTS = 8


cdef struct Rule:
    int optimizer
    int n_slots
    bint bounded  # L1 or `positive`: the last two slots hold the L1 shrinkage not yet spent
    bint positive
    double inverse_step  # 1 / learning rate, in the units of the target
    double floor  # of SQUARES, which keeps a tiny first gradient from taking a whole step
    double l1_ratio
    double averaging  # times SHARE: how far the average moves toward the weight
    double passes
    double max_gain  # that a step may promise, in units of the loss


cdef inline Rule rule_of(object rule) except *:
    cdef Rule out = Rule(
        rule.code, rule.n_slots, rule.bounded, rule.positive, rule.inverse_step, rule.floor,
        rule.l1_ratio, rule.averaging, rule.passes, rule.max_gain,
    )
    if out.n_slots != 4 + 2 * (out.optimizer == ADAM) + 2 * out.bounded:
        raise ValueError("The optimizer's state has the wrong number of slots.")
    return out


cdef inline real root(real value) noexcept nogil:
    if real is float:
        return sqrtf(value)
    else:
        return sqrt(value)


cdef inline double sgd_slowdown(double n_steps) noexcept nogil:
    """What plain SGD's inverse_step is multiplied by after this many rows."""
    return sqrt(1 + n_steps * 1e-4)


cdef inline real accumulate(real* slots, const Rule* rule, real gradient) noexcept nogil:
    """Take note of a gradient, and return the one to step along."""
    cdef real newest, one = 1
    if rule.optimizer == ADAM:  # both moments start as plain means, which removes their bias
        slots[<int>VISITS] += one
        newest = one / slots[<int>VISITS]
        slots[<int>MOMENTUM] += max(newest, <real>0.1) * (gradient - slots[<int>MOMENTUM])
        slots[<int>SQUARES] += max(newest, <real>0.001) * (
            gradient * gradient - slots[<int>SQUARES]
        )
        return slots[<int>MOMENTUM]
    if rule.optimizer != SGD:
        slots[<int>SQUARES] += gradient * gradient
    return gradient


cdef inline real inverse_step_of(
    const real* slots, const Rule* rule, real scale, real penalty
) noexcept nogil:
    """k + l2. `scale` is the input's typical size, and `penalty` is alpha times the rows."""
    cdef real l2_penalty = penalty * <real>(1 - rule.l1_ratio), one = 1
    cdef real l2 = l2_penalty * slots[<int>SHARE], floor = <real>rule.floor * scale * scale
    cdef real first = <real>rule.inverse_step * scale, squares = slots[<int>SQUARES]
    if rule.optimizer == ADAGRAD:
        return first * root(squares + floor) + l2
    if rule.optimizer == FTRL:
        return first * root(squares + floor) + l2_penalty * <real>rule.passes
    if rule.optimizer == ADAM:  # its steps also decay with the visits
        squares += floor * (one / slots[<int>VISITS])
        return first * root(squares * (one + slots[<int>VISITS] * <real>0.02)) + l2
    return first * scale + l2


cdef inline real descend(
    real weight, real gradient, real inverse_step, real l2, real prior
) noexcept nogil:
    """A step with the L2 penalty, which is stable at any penalty if `inverse_step` includes it."""
    return weight - (gradient + l2 * (weight - prior)) / inverse_step


cdef inline real soft_threshold(
    real weight, real* unspent, real shrinkage, real unit, bint positive
) noexcept nogil:
    """L1 and the lower bound. Unspent shrinkage is saved, so noise cannot undo a zero."""
    cdef real zero = 0, spent
    unspent[0] += shrinkage
    unspent[1] += shrinkage
    if weight > zero and weight * unit > unspent[0]:
        spent = unspent[0]
        weight -= spent / unit
    elif weight < zero and not positive and -weight * unit > unspent[1]:
        spent = -unspent[1]
        weight -= spent / unit
    else:
        spent = weight * unit
        weight = zero
    unspent[0] -= spent
    unspent[1] += spent
    return weight


cdef inline void store_weight(real* slots, real weight, real averaging) noexcept nogil:
    cdef real one = 1, rate = averaging * slots[<int>SHARE]
    rate = rate if rate < one else one
    slots[<int>WEIGHT] = weight
    slots[<int>AVERAGE] += rate * (weight - slots[<int>AVERAGE])


cdef inline void amend_step(real* slots, const Rule* rule, real change) noexcept nogil:
    """Change the weight as if its last step had ended there. A bound that it met still holds."""
    if rule.bounded and slots[<int>WEIGHT] == 0:
        return
    cdef real zero = 0, one = 1
    slots[<int>WEIGHT] += change
    slots[<int>AVERAGE] += min(<real>rule.averaging * slots[<int>SHARE], one) * change
    if rule.positive:
        slots[<int>WEIGHT] = max(slots[<int>WEIGHT], zero)
        slots[<int>AVERAGE] = max(slots[<int>AVERAGE], zero)


cdef inline real update(
    real* slots, const Rule* rule, real gradient, real scale, real penalty, real prior
) noexcept nogil:
    """One step. Returns the fall of the loss that it promises."""
    cdef real direction = accumulate(slots, rule, gradient)
    cdef real inverse_step = inverse_step_of(slots, rule, scale, penalty)
    cdef real gain = gradient * direction / inverse_step
    cdef real l2 = penalty * <real>(1 - rule.l1_ratio) * slots[<int>SHARE]
    cdef real weight, average, shrinkage, one = 1
    cdef real* unspent = slots + rule.n_slots - 2
    weight = descend(slots[<int>WEIGHT], direction, inverse_step, l2, prior)
    if rule.bounded:
        shrinkage = penalty * <real>rule.l1_ratio * slots[<int>SHARE]
        # FTRL weighs all past gradients alike; the others weigh each by its step.
        if rule.optimizer != FTRL:
            shrinkage, inverse_step = shrinkage / inverse_step, one
        weight = soft_threshold(weight, unspent, shrinkage, inverse_step, rule.positive)
        # The average only approaches zero; it lands there once the saved shrinkage dwarfs it.
        average = slots[<int>AVERAGE]
        if weight == 0 and 20 * fabs(average) * inverse_step <= unspent[average < 0]:
            slots[<int>AVERAGE] = 0
    store_weight(slots, weight, <real>rule.averaging)
    return gain

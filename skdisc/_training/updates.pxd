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
    MOST_SLOTS = 8


cdef struct Rule:
    int optimizer
    int n_slots
    bint bounded  # L1 or `positive`: the last two slots hold the pull to zero not yet spent
    bint positive
    double inverse_step  # 1 / learning rate, in the units of the target
    double floor  # of SQUARES, which keeps a tiny first gradient from taking a whole step
    double l1_ratio
    double averaging  # times SHARE: how far the average moves toward the weight
    double passes


cdef inline Rule rule_of(object rule) except *:
    cdef Rule out = Rule(
        rule.code, rule.n_slots, rule.bounded, rule.positive, rule.inverse_step, rule.floor,
        rule.l1_ratio, rule.averaging, rule.passes,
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


cdef inline real adagrad_norm(real* slots, real gradient, real floor) noexcept nogil:
    slots[<int>SQUARES] += gradient * gradient
    return root(slots[<int>SQUARES] + floor)


cdef inline real adam_norm(real* slots, real gradient, real floor) noexcept nogil:
    """Both moments start as plain means, which removes their bias. Steps decay with visits."""
    cdef real one = 1
    slots[<int>VISITS] += one
    cdef real visits = slots[<int>VISITS], newest = one / visits
    slots[<int>MOMENTUM] += max(newest, <real>0.1) * (gradient - slots[<int>MOMENTUM])
    slots[<int>SQUARES] += max(newest, <real>0.001) * (gradient * gradient - slots[<int>SQUARES])
    return root((slots[<int>SQUARES] + floor * newest) * (one + visits * <real>0.02))


cdef inline real descend(
    real weight, real gradient, real inverse_step, real l2, real prior
) noexcept nogil:
    """A step with the L2 penalty, which is stable at any penalty if `inverse_step` includes it."""
    return weight - (gradient + l2 * (weight - prior)) / inverse_step


cdef inline real pull_to_zero(
    real weight, real* unspent, real pull, real unit, bint positive
) noexcept nogil:
    """L1 and the lower bound. Pull that is not spent is saved, so noise cannot undo a zero."""
    cdef real zero = 0, spent
    unspent[0] += pull
    unspent[1] += pull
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


cdef inline void update(
    real* slots, const Rule* rule, real gradient, real scale, real penalty, real prior
) noexcept nogil:
    """One step. `scale` is the input's typical size, and `penalty` is alpha times the rows."""
    cdef real l2_penalty = penalty * <real>(1 - rule.l1_ratio)
    cdef real l2 = l2_penalty * slots[<int>SHARE]
    cdef real floor = <real>rule.floor * scale * scale
    cdef real inverse_step = <real>rule.inverse_step * scale
    cdef real weight, average, pull, one = 1
    cdef real* unspent = slots + rule.n_slots - 2
    if rule.optimizer == ADAGRAD:
        inverse_step = inverse_step * adagrad_norm(slots, gradient, floor) + l2
    elif rule.optimizer == FTRL:
        # Following the leader keeps the Hessian of all the penalty paid so far.
        inverse_step *= adagrad_norm(slots, gradient, floor)
        inverse_step += l2_penalty * <real>rule.passes
    elif rule.optimizer == ADAM:
        inverse_step = inverse_step * adam_norm(slots, gradient, floor) + l2
        gradient = slots[<int>MOMENTUM]
    else:
        inverse_step = inverse_step * scale + l2
    weight = descend(slots[<int>WEIGHT], gradient, inverse_step, l2, prior)
    if rule.bounded:
        pull = penalty * <real>rule.l1_ratio * slots[<int>SHARE]
        # FTRL weighs all past gradients alike; the others weigh each by its step.
        if rule.optimizer != FTRL:
            pull, inverse_step = pull / inverse_step, one
        weight = pull_to_zero(weight, unspent, pull, inverse_step, rule.positive)
        # The average only approaches zero; it lands there once the saved pull dwarfs it.
        average = slots[<int>AVERAGE]
        if weight == 0 and 20 * fabs(average) * inverse_step <= unspent[average < 0]:
            slots[<int>AVERAGE] = 0
    store_weight(slots, weight, <real>rule.averaging)

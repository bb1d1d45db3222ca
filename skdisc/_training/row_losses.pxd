# The kernels' half of losses.py: each loss of one row, with its derivatives by the row's score s.
# Every loss is zero at a perfect fit. A caller that needs no Hessian does not pay for it, as these
# functions are inlined.
from libc.math cimport NAN, copysign, exp, expm1, fabs, log, log1p


cpdef enum:
    SQUARED_ERROR, HUBER, POISSON, LOGISTIC, SOFTMAX, GAMMA, TWEEDIE, QUANTILE


cpdef enum:  # from scores to predictions
    IDENTITY, EXP, SIGMOID, TWO_CLASSES, MANY_CLASSES


cdef struct Loss:
    int kernel
    int n_outputs
    double parameter
    double shape


cdef struct Derivatives:
    double value
    double gradient
    double hessian


cdef inline Loss loss_of(object loss) except *:
    cdef Loss out = Loss(loss.kernel, loss.n_outputs, loss.parameter, loss.shape)
    if out.n_outputs < 1 or (out.kernel == SOFTMAX) != (out.n_outputs > 1):
        raise ValueError("The loss does not suit the number of outputs.")
    return out


cdef inline Derivatives squared_error(double score, double y) noexcept nogil:
    cdef double residual = score - y
    return Derivatives(0.5 * residual * residual, residual, 1)


cdef inline Derivatives huber(double score, double y, double epsilon) noexcept nogil:
    cdef double residual = score - y, clipped = max(-epsilon, min(epsilon, residual))
    return Derivatives(clipped * (residual - 0.5 * clipped), clipped, clipped == residual)


cdef inline Derivatives poisson(double score, double y, double ceiling) noexcept nogil:
    cdef double mean = exp(score), value = mean, miss
    if y > 0:
        miss = score - log(y)
        value = mean - y * (1 + miss)
        if fabs(miss) < 1e-3:  # where that cancels, as with huge counts
            value = y * miss * miss * (0.5 + miss * (1 / 6.0 + miss / 24))
    return Derivatives(value, min(mean, ceiling) - y, min(mean, ceiling))


cdef inline Derivatives gamma(double score, double y, double ceiling) noexcept nogil:
    cdef double log_ratio = log(y) - score, ratio = exp(log_ratio)
    cdef double value = max(ratio - 1 - log_ratio, 0.0)
    return Derivatives(value, 1 - min(ratio, ceiling), min(ratio, ceiling))


cdef inline Derivatives tweedie(
    double score, double y, double ceiling, double power
) noexcept nogil:
    """Written in μ / y, as the textbook's three terms cancel when the power nears 1 or 2."""
    cdef double up = 2 - power, down = power - 1
    cdef double rising, falling = 0, value, log_y, size
    if y > 0:
        log_y = log(y)
        size = exp(up * log_y)
        rising, falling = expm1(up * (score - log_y)), expm1(down * (log_y - score))
        value = size * max(rising / up + falling / down, 0.0)
        rising, falling = size * (rising + 1), size * (falling + 1)
    else:
        rising = exp(up * score)
        value = rising / up
    rising, falling = min(rising, ceiling), min(falling, ceiling)
    return Derivatives(value, rising - falling, up * rising + down * falling)


cdef inline Derivatives pinball(
    double score, double y, double width, double quantile
) noexcept nogil:
    cdef double residual = score - y, steepness = residual / width
    cdef double slope = max(-quantile, min(1 - quantile, steepness))
    return Derivatives(
        slope * (residual - 0.5 * width * slope), slope, 1 / width if slope == steepness else 0
    )


cdef inline Derivatives logistic(double score, double y) noexcept nogil:
    cdef double tail = exp(-fabs(score))
    cdef double value = log(1 + tail) + max(score, 0.0) - y * score
    if y * (1 - y) > 0:  # a rate; unlike 0 < y < 1, this is no mispredicted branch on labels
        value += y * log(y) + (1 - y) * log1p(-y)
    cdef double mean = max(tail, copysign(1, score)) / (1 + tail)
    return Derivatives(value, mean - y, tail / ((1 + tail) * (1 + tail)))


cdef inline Derivatives derivatives(const Loss* loss, double score, double y) noexcept nogil:
    """Of any loss with one output."""
    if loss.kernel == LOGISTIC:
        return logistic(score, y)
    if loss.kernel == SQUARED_ERROR:
        return squared_error(score, y)
    if loss.kernel == HUBER:
        return huber(score, y, loss.parameter)
    if loss.kernel == POISSON:
        return poisson(score, y, loss.parameter)
    if loss.kernel == GAMMA:
        return gamma(score, y, loss.parameter)
    if loss.kernel == TWEEDIE:
        return tweedie(score, y, loss.parameter, loss.shape)
    if loss.kernel == QUANTILE:
        return pinball(score, y, loss.parameter, loss.shape)
    return Derivatives(NAN, NAN, NAN)  # so that a loss without its function cannot train


cdef inline double sigmoid(double score) noexcept nogil:
    cdef double tail = exp(-fabs(score))
    return (1 if score >= 0 else tail) / (1 + tail)


cdef inline double softmax(double* scores, int n) noexcept nogil:
    """Turn scores into probabilities, and return the log of the sum of their exponentials."""
    cdef int k
    cdef double top = scores[0], total = 0
    for k in range(1, n):
        top = max(top, scores[k])
    for k in range(n):
        scores[k] = 1 if scores[k] == top else exp(scores[k] - top)
        total += scores[k]
    for k in range(n):
        scores[k] /= total
    return top + log(total)


cdef inline double cross_entropy(double* scores, int n, double y, double* hessians) noexcept nogil:
    cdef int k, label = <int>y if 0 <= y < n else 0
    cdef double label_score = scores[label]
    cdef double value = softmax(scores, n) - label_score
    for k in range(n if hessians else 0):
        hessians[k] = scores[k] * (1 - scores[k])
    scores[label] -= 1
    return value


cdef inline double evaluate_row(
    const Loss* loss, double* scores, double y, double* hessians
) noexcept nogil:
    """The loss at `scores`, which become its gradient. `hessians`, if not NULL, is the diagonal."""
    if loss.n_outputs > 1:
        return cross_entropy(scores, loss.n_outputs, y, hessians)
    cdef Derivatives found = derivatives(loss, scores[0], y)
    scores[0] = found.gradient
    if hessians:
        hessians[0] = found.hessian
    return found.value


cdef inline double loss_and_gradient(const Loss* loss, double* scores, double y) noexcept nogil:
    return evaluate_row(loss, scores, y, NULL)


cdef inline void link_row(double* scores, int n_outputs, int link) noexcept nogil:
    if link == TWO_CLASSES:
        scores[1] = sigmoid(scores[0])
        scores[0] = sigmoid(-scores[0])
    elif link == MANY_CLASSES:
        softmax(scores, n_outputs)
    elif link == SIGMOID:
        scores[0] = sigmoid(scores[0])
    elif link == EXP:
        scores[0] = exp(scores[0])

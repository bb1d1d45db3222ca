# Each loss of one row, with its derivative by the row's scores. All are zero at a perfect fit.
from libc.math cimport exp, fabs, log, log1p


# In the order of LOSSES in _training/losses.py.
cdef enum:
    SQUARED_ERROR, HUBER, POISSON, LOGISTIC, SOFTMAX


# From scores to predictions; as in _training/losses.py.
cdef enum:
    IDENTITY, EXP, SIGMOID, TWO_CLASSES, MANY_CLASSES


cdef struct Loss:
    int kind
    int n_outputs
    double epsilon  # Huber's
    double ceiling  # of Poisson's mean in the gradient, so that one overshoot cannot ruin a fit


cdef inline Loss loss_of(object loss) except *:
    cdef Loss out = Loss(loss.code, loss.n_outputs, loss.epsilon, loss.ceiling)
    if out.n_outputs < 1 or (out.kind == SOFTMAX) != (out.n_outputs > 1):
        raise ValueError("The loss does not suit the number of outputs.")
    return out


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


cdef inline double squared_error_loss(double* score, double y) noexcept nogil:
    score[0] -= y
    return 0.5 * score[0] * score[0]


cdef inline double huber_loss(double* score, double y, double epsilon) noexcept nogil:
    cdef double residual = score[0] - y
    score[0] = max(-epsilon, min(epsilon, residual))
    return score[0] * (residual - 0.5 * score[0])


cdef inline double poisson_loss(double* score, double y, double ceiling) noexcept nogil:
    cdef double mean = exp(score[0])
    cdef double value = mean + (y * (log(y) - score[0] - 1) if y > 0 else 0)
    score[0] = min(mean, ceiling) - y
    return value


cdef inline double logistic_loss(double* score, double y) noexcept nogil:
    cdef double z = score[0], tail = exp(-fabs(z))
    cdef double value = log(1 + tail) + max(z, 0.0) - y * z
    if 0 < y < 1:
        value += y * log(y) + (1 - y) * log1p(-y)
    score[0] = (1 if z >= 0 else tail) / (1 + tail) - y
    return value


cdef inline double softmax_loss(double* scores, int n, double y) noexcept nogil:
    cdef int label = <int>y if 0 <= y < n else 0
    cdef double own = scores[label]
    cdef double value = softmax(scores, n) - own
    scores[label] -= 1
    return value


cdef inline double loss_and_gradient(const Loss* loss, double* scores, double y) noexcept nogil:
    """The loss at `scores`, which are overwritten with its gradient."""
    if loss.kind == LOGISTIC:
        return logistic_loss(scores, y)
    if loss.kind == SQUARED_ERROR:
        return squared_error_loss(scores, y)
    if loss.kind == SOFTMAX:
        return softmax_loss(scores, loss.n_outputs, y)
    if loss.kind == HUBER:
        return huber_loss(scores, y, loss.epsilon)
    return poisson_loss(scores, y, loss.ceiling)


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

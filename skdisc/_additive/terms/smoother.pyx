"""The posterior of a curve over ordered bins, and the prior that the evidence favours.

The curve is a level, a line, and a sum of independent parts along a coordinate t from 0 to 1:

- a cubic spline, as an integrated random walk (Wahba, 1978);
- a plain random walk, and an effect for each bin, if the data is clearly rough;
- single jumps, kinks and spikes, each with a variance of its own (Tipping and Faul, 2003).

A Kalman filter gives the evidence in one pass over the bins, with the level and the line as
regressors (de Jong, 1991). A second pass, backwards, gives the posterior, and the score and
information of every jump, kink and spike that could be added (de Jong and Penzer, 1998).
"""

cimport cython
from libc.math cimport log, sqrt
from libc.stdint cimport int64_t

import numpy as np


cpdef enum:
    SPLINE  # the parts with one variance
    WALK
    BINS


cpdef enum:
    JUMP  # the features. The first two lie between a bin and the next.
    KINK
    SPIKE


cdef enum:
    N_DECADES = 9  # of a variance, from the least that the data could tell from zero
    HOPELESS = 8  # nats below the best, at which a scan of variances ends
    MAX_REVISITS = 12  # features of one output that a call weighs again, in turn
    MAX_ADDED = 6


cdef struct Innovation:  # what the filter leaves at a bin
    double inverse, level_gain, slope_gain
    double errors[3]  # of the estimates, the ones and the line


cdef struct Fit:  # of the level and the line's slope
    double evidence, level, slope
    double covariance[3]  # level, both, slope


cdef struct Feature:
    int kind
    int64_t at
    double variance, surplus  # its gain less its cost


@cython.final
cdef class Smoother:
    """Arrays by bin are outputs x bins. The variances of the parts are shared by the outputs."""

    cdef int64_t n_bins
    cdef int n_outputs
    cdef const double[::1] gaps, line
    cdef const double[:, ::1] costs, estimates, precisions
    cdef double line_variance, slope_share, rough_cost, log_odds
    cdef double[3] floors
    cdef double[:, :, ::1] tests  # (score, information) x kinds x bins
    cdef Innovation* innovations
    cdef object memory
    cdef int64_t turn
    cdef public double[::1] variances  # by part
    cdef public double[:, :, ::1] features  # variances, outputs x kinds x bins

    def __init__(self, gaps, line, costs, int n_outputs, double slope_share, double rough_cost):
        """`costs` are the nats that each feature has to gain, and `rough_cost` a rough part.

        The spline's first slope has `slope_share` times the variance that it gains from 0 to 1.
        """
        self.n_bins, self.n_outputs = len(line), n_outputs
        if len(gaps) != self.n_bins or np.shape(costs) != (3, self.n_bins):
            raise ValueError("The arrays do not suit the number of bins.")
        self.gaps, self.line, self.costs = gaps, line, costs
        self.slope_share, self.rough_cost = slope_share, rough_cost
        self.variances, self.features = np.zeros(3), np.zeros((n_outputs, 3, self.n_bins))
        self.tests = np.zeros((2, 3, self.n_bins))
        cdef unsigned char[::1] memory = np.empty(self.n_bins * sizeof(Innovation), np.uint8)
        self.memory, self.innovations = memory, <Innovation*>&memory[0]

    cdef int set_data(self, estimates, precisions, double line_variance) except -1:
        if not np.shape(estimates) == np.shape(precisions) == (self.n_outputs, self.n_bins):
            raise ValueError("The arrays do not suit the number of bins.")
        self.estimates, self.precisions = estimates, precisions
        self.line_variance = max(line_variance, 1e-100)
        cdef double total = 0
        cdef int64_t k, j
        for k in range(self.n_outputs):
            for j in range(self.n_bins):
                total += self.precisions[k, j] / self.n_outputs
        self.floors[<int>SPLINE], self.floors[<int>WALK] = 30 / total, 3 / total
        self.floors[<int>BINS] = 0.1 * sqrt(<double>self.n_bins) / total
        return 0

    cdef Fit filter(self, int k) noexcept nogil:
        """The evidence is the log likelihood, up to a constant that no variance changes."""
        cdef const double* y = &self.estimates[k, 0]
        cdef const double* h = &self.precisions[k, 0]
        cdef const double* own = &self.features[k, 0, 0]
        cdef double spline = self.variances[<int>SPLINE], walk = self.variances[<int>WALK]
        cdef double bins = self.variances[<int>BINS]
        cdef double[3] levels = [0, 0, 0], slopes = [0, 0, 0]
        cdef double p00 = 0, p01 = 0, p11 = self.slope_share * spline, noise, inverse, d
        cdef double yy = 0, y1 = 0, yx = 0, s11 = 0, s1x = 0, sxx = 1 / self.line_variance
        cdef double product = 1, logs = 0
        cdef int64_t j, n = self.n_bins
        cdef int i
        cdef Innovation at
        for j in range(n):
            noise = 1 / h[j] + bins + own[SPIKE * n + j]
            inverse, d = 1 / (p00 + noise), self.gaps[j]
            at.inverse, at.level_gain, at.slope_gain = inverse, p00 * inverse, p01 * inverse
            at.errors[0], at.errors[1] = y[j] - levels[0], 1 - levels[1]
            at.errors[2] = self.line[j] - levels[2]
            self.innovations[j] = at
            for i in range(3):
                slopes[i] += at.slope_gain * at.errors[i]
                levels[i] += at.level_gain * at.errors[i] + d * slopes[i]
            yy += inverse * at.errors[0] * at.errors[0]
            y1 += inverse * at.errors[0] * at.errors[1]
            yx += inverse * at.errors[0] * at.errors[2]
            s11 += inverse * at.errors[1] * at.errors[1]
            s1x += inverse * at.errors[1] * at.errors[2]
            sxx += inverse * at.errors[2] * at.errors[2]
            product *= (p00 + noise) * h[j]
            if product > 1e100:  # which spares most of the logarithms
                logs, product = logs + log(product), 1
            p11 = max(p11 - p01 * at.slope_gain, 0.0)
            p00, p01 = at.level_gain * noise, at.slope_gain * noise
            p00 += d * (2 * p01 + d * (p11 + spline * d / 3) + walk) + own[JUMP * n + j]
            p01 += d * (p11 + spline * d / 2)
            p11 += spline * d + own[KINK * n + j]
        cdef Fit fit
        cdef double mean = s1x / s11
        cdef double precision = max(sxx - mean * s1x, 1 / self.line_variance, 1e-13 * sxx)
        fit.slope = (yx - mean * y1) / precision
        fit.level = y1 / s11 - mean * fit.slope
        fit.covariance[0] = 1 / s11 + mean * mean / precision
        fit.covariance[1], fit.covariance[2] = -mean / precision, 1 / precision
        logs += log(product) + log(s11) + log(precision * self.line_variance)
        fit.evidence = (fit.level * y1 + fit.slope * yx - yy - logs) / 2
        return fit

    cdef inline void set_test(
        self, int kind, int64_t j, const Fit* fit, const double* scores, double information
    ) noexcept nogil:
        """Allow for the level and the line, whose `scores` follow that of the estimates."""
        cdef double one = scores[1], line = scores[2]
        cdef const double* c = &fit.covariance[0]
        self.tests[0, kind, j] = scores[0] - fit.level * one - fit.slope * line
        self.tests[1, kind, j] = information - (c[0] * one + 2 * c[1] * line) * one - c[2] * line**2

    cdef Fit smooth(self, int k) noexcept nogil:
        """Fill in `tests`."""
        cdef Fit fit = self.filter(k)
        cdef double[3] levels = [0, 0, 0], slopes = [0, 0, 0], residuals
        cdef double n00 = 0, n01 = 0, n11 = 0, d, first, second, information
        cdef Innovation at
        cdef int64_t j
        cdef int i
        for j in range(self.n_bins - 1, -1, -1):
            self.set_test(JUMP, j, &fit, levels, n00)
            self.set_test(KINK, j, &fit, slopes, n11)
            at, d = self.innovations[j], self.gaps[j]
            n11 += d * (2 * n01 + d * n00)
            n01 += d * n00
            for i in range(3):
                slopes[i] += d * levels[i]
                residuals[i] = at.inverse * at.errors[i]
                residuals[i] -= at.level_gain * levels[i] + at.slope_gain * slopes[i]
                levels[i] += residuals[i]
            first = n00 * at.level_gain + n01 * at.slope_gain
            second = n01 * at.level_gain + n11 * at.slope_gain
            information = at.inverse + at.level_gain * first + at.slope_gain * second
            n00, n01 = n00 - 2 * first + information, n01 - second
            self.set_test(SPIKE, j, &fit, residuals, information)
        return fit

    def solve(self, estimates, precisions, double line_variance):
        """The posterior means and variances by bin, and the line's slope for each output."""
        self.set_data(estimates, precisions, line_variance)
        posterior, slopes = np.empty((2, self.n_outputs, self.n_bins)), np.empty(self.n_outputs)
        cdef double[:, :, ::1] out = posterior
        cdef double noise
        cdef int64_t j
        cdef int k
        for k in range(self.n_outputs):
            slopes[k] = self.smooth(k).slope
            for j in range(self.n_bins):
                noise = 1 / self.precisions[k, j]
                out[0, k, j] = self.estimates[k, j] - noise * self.tests[0, <int>SPIKE, j]
                out[1, k, j] = noise * max(1 - noise * self.tests[1, <int>SPIKE, j], 0.0)
        return posterior[0], posterior[1], slopes

    def evidence(self, estimates, precisions, double line_variance):
        self.set_data(estimates, precisions, line_variance)
        return self.total()

    cdef double total(self) noexcept nogil:
        cdef double evidence = 0
        cdef int k
        for k in range(self.n_outputs):
            evidence += self.filter(k).evidence
        return evidence

    cdef inline double total_at(self, int part, double variance) noexcept nogil:
        self.variances[part] = variance
        return self.total()

    cdef double climb(self, int part, double evidence) noexcept nogil:
        """To the nearest best variance of a part, from one that has this evidence."""
        cdef double best = self.variances[part] or self.floors[part], lower, upper, shift = 0
        cdef double middle = evidence if self.variances[part] else self.total_at(part, best)
        cdef int _
        lower, upper = self.total_at(part, best / 3), self.total_at(part, best * 3)
        for _ in range(3 * N_DECADES):
            if upper > max(middle, lower):
                best, lower, middle = best * 3, middle, upper
                upper = self.total_at(part, best * 3)
            elif lower > middle and best > self.floors[part]:
                best, upper, middle = best / 3, middle, lower
                lower = self.total_at(part, best / 3)
            else:
                break
        if lower > middle:
            return self.total_at(part, 0)
        if 2 * middle > lower + upper and middle >= upper:  # the vertex of their parabola
            shift = (upper - lower) / (2 * middle - lower - upper) / 2
        self.variances[part] = best * 3**shift
        return middle + (upper - lower) * shift / 4

    cdef double scan(self, int part) noexcept nogil:
        """Like `climb`, from the best decade, as a fine wiggle gains nothing at a low variance."""
        cdef double variance = self.floors[part], best_variance = 0, evidence
        cdef double best = self.total_at(part, 0)
        cdef int _
        for _ in range(N_DECADES):
            evidence = self.total_at(part, variance)
            if evidence > best:
                best, best_variance = evidence, variance
            elif evidence < best - HOPELESS * self.n_outputs:
                break
            variance *= 10
        self.variances[part] = best_variance
        return self.climb(part, best) if best_variance else best

    cdef double weigh_rough_part(self, int part, double evidence) noexcept nogil:
        """Switch it on or off. The spline, which stands in for it otherwise, gets to respond."""
        cdef double spline = self.variances[<int>SPLINE], variance = self.variances[part], other
        if variance:
            evidence = self.climb(part, evidence)
            variance = self.variances[part]
            other = self.climb(SPLINE, self.total_at(part, 0))
            if other + self.rough_cost + self.log_odds > evidence:
                return other
        else:
            self.variances[<int>SPLINE] /= 30
            other = self.scan(part)
            if self.variances[part]:
                other = self.climb(part, self.climb(SPLINE, other))
                if other > evidence + self.rough_cost + self.log_odds:
                    return other
        self.variances[<int>SPLINE], self.variances[part] = spline, variance
        return evidence

    cdef inline double cost(self, int kind, int64_t j) noexcept nogil:
        return self.costs[kind, j] + self.log_odds

    cdef Feature best_feature(self, int k, int only_kind) noexcept nogil:
        """Among those that the output lacks, of any kind if `only_kind` is negative."""
        cdef Feature best = Feature(0, -1, 0, -1e300)
        cdef double score, information, square, surplus
        cdef int64_t j
        cdef int kind
        self.smooth(k)
        for kind in range(max(only_kind, 0), 3 if only_kind < 0 else only_kind + 1):
            for j in range(self.n_bins):
                score, information = self.tests[0, kind, j], self.tests[1, kind, j]
                if self.features[k, kind, j] or not score * score > information > 1e-12:
                    continue
                square = score * score / information
                if (square - 1) / 2 - self.cost(kind, j) > best.surplus:
                    surplus = (square - 1 - log(square)) / 2 - self.cost(kind, j)
                    if surplus > best.surplus:
                        best = Feature(kind, j, (square - 1) / information, surplus)
        return best

    cdef double try_feature(self, int k, double evidence, bint* is_added) noexcept nogil:
        """Add the output's best feature, if it gains its cost once the spline has responded."""
        cdef double spline = self.variances[<int>SPLINE], other
        cdef Feature feature = self.best_feature(k, -1)
        if feature.surplus <= 0 and spline and self.n_outputs == 1:
            # A jump that the spline follows makes it wiggle elsewhere, and shows beside a calm one.
            self.variances[<int>SPLINE] /= 30
            feature = self.best_feature(k, JUMP)
        is_added[0] = feature.surplus > 0
        if is_added[0]:
            self.features[k, feature.kind, feature.at] = feature.variance
            other = evidence + feature.surplus + self.cost(feature.kind, feature.at)
            if self.n_outputs > 1:  # one of many has too small a say in the spline
                return other
            other = self.climb(SPLINE, self.total())
            if other > evidence + self.cost(feature.kind, feature.at):
                return other
            self.features[k, feature.kind, feature.at], is_added[0] = 0, False
        self.variances[<int>SPLINE] = spline
        return evidence

    cdef double weigh_features(self, int k, double evidence) noexcept nogil:
        """Take out each in turn, which lets it move or go, and then add more."""
        cdef int64_t step, place, n_places = 3 * self.n_bins, n_visited = 0
        cdef double* own = &self.features[k, 0, 0]
        cdef double spline, other
        cdef bint is_added = True
        cdef int _
        cdef Feature feature
        for step in range(n_places):
            place = (step + self.turn) % n_places
            if not own[place] or n_visited >= MAX_REVISITS:
                continue
            n_visited, own[place] = n_visited + 1, 0
            feature = self.best_feature(k, -1)
            if feature.surplus <= 0:
                evidence = self.total() if self.n_outputs == 1 else evidence
                continue
            self.features[k, feature.kind, feature.at] = feature.variance
            if self.n_outputs == 1:
                evidence, spline = self.total(), self.variances[<int>SPLINE]
                self.features[k, feature.kind, feature.at] = 0
                other = self.climb(SPLINE, self.total())
                if other + self.cost(feature.kind, feature.at) > evidence:
                    evidence = other
                else:
                    self.features[k, feature.kind, feature.at] = feature.variance
                    self.variances[<int>SPLINE] = spline
        for _ in range(MAX_ADDED):
            if is_added:
                evidence = self.try_feature(k, evidence, &is_added)
        return evidence

    def learn_roughness(self, estimates, precisions, double line_variance, double log_odds):
        """Move the features and the rough parts toward the best evidence, at `log_odds` more."""
        self.set_data(estimates, precisions, line_variance)
        self.log_odds = log_odds
        cdef double evidence
        cdef int k
        with nogil:
            evidence = self.climb(SPLINE, self.total())
            for k in range(self.n_outputs):
                evidence = self.weigh_features(k, evidence)
            if self.n_outputs > 1:
                evidence = self.climb(SPLINE, self.total())
            self.weigh_rough_part(WALK, self.weigh_rough_part(BINS, evidence))
        self.turn += self.n_bins // 2 + 1

    def learn_spline(self, estimates, precisions, double line_variance):
        """Give the spline its best variance, and return the evidence that it gains."""
        self.set_data(estimates, precisions, line_variance)
        cdef double evidence = self.scan(SPLINE), variance = self.variances[<int>SPLINE]
        evidence -= self.total_at(SPLINE, 0)
        self.variances[<int>SPLINE] = variance
        return evidence

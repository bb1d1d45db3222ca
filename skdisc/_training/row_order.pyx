"""Shuffles lists of rows, alike on every platform and NumPy version."""

from libc.stdint cimport int64_t, uint64_t

from skdisc._core.hashing cimport mix64
from skdisc._core.machine cimport prefetch


cdef inline uint64_t partner(uint64_t key, uint64_t n) noexcept nogil:
    """Which of the first n rows goes last among them."""
    cdef uint64_t bits = mix64(key + n)
    return (bits >> 32) * n >> 32 if n < 1ULL << 26 else bits % n


def shuffle(int64_t[::1] rows, uint64_t seed, uint64_t draw):
    """Permute in place; each `draw` of a seed gives another permutation."""
    cdef uint64_t other, n = rows.shape[0], key = mix64(mix64(seed) + draw)
    with nogil:
        while n > 1:
            if n > 32:
                prefetch(&rows[partner(key, n - 32)])
            other = partner(key, n)
            n -= 1
            rows[n], rows[other] = rows[other], rows[n]

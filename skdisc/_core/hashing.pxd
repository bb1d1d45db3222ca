# The one hash of the package. Saved models depend on it, so it never changes.
from libc.stdint cimport uint64_t


cdef inline uint64_t mix64(uint64_t x) noexcept nogil:
    """SplitMix64's step: a multiply-xorshift bijection of the 64-bit integers.

    Steele, Lea and Flood, 2014, "Fast splittable pseudorandom number generators". The multipliers
    and shifts are Stafford's variant 13.
    """
    x += 0x9E3779B97F4A7C15ULL
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL
    return x ^ (x >> 31)

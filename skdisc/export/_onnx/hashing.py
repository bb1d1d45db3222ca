"""The package's hashes, in wrapping uint64 arithmetic."""

from typing import Any

import numpy as np

from skdisc.export._onnx.graph import Tensor, concatenate
from skdisc.export._onnx.staircases import climb, staircase

_MISSING, _INTEGER, _LARGE_INTEGER, _REAL = -1, -2, -3, -4  # the tags of keys.pxd
_POWERS = 2.0 ** np.arange(-1022, 1024)


def mix64(x: Any) -> Any:
    """That of hashing.pxd, for a uint64 tensor or array."""
    x = x + 0x9E3779B97F4A7C15
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB
    return x ^ (x >> 31)


def hash_integers(integers: Tensor, missing: Tensor) -> Tensor:
    """`hash_key` of keys.pxd, for int64 or uint64."""
    words = integers.cast(np.int64).where(~missing, 0)
    kinds = ((words < 0) & (integers.dtype == np.uint64)).cast(np.int64).where(~missing, 2)
    return _hash_key(words, kinds, [_INTEGER, _LARGE_INTEGER, _MISSING])


def hash_numbers(numbers: Tensor, n_lines: int) -> Tensor:
    """`hash_key` of float64 values, none of which is from 2**63 to 2**64 in size."""
    missing = numbers.is_nan()
    numbers = numbers.where(~missing, 0)
    whole = numbers.op("Floor").equals(numbers) & (abs(numbers) < 2.0**63)
    words = numbers.where(whole, 0).cast(np.int64).where(whole, _bits(numbers, n_lines))
    kinds = whole.cast(np.int64) + missing.cast(np.int64)
    return _hash_key(words, kinds, [_REAL, _INTEGER, _MISSING])


def _hash_key(words: Tensor, kinds: Tensor, tags: list[int]) -> Tensor:
    mixed = words.graph.constant(mix64(np.array(tags, np.int64).view(np.uint64)))
    return mix64(words.cast(np.uint64) ^ mixed.take(kinds))


def _bits(numbers: Tensor, n_lines: int) -> Tensor:
    """A float64's bits as an int64, by exact arithmetic, as no operator reinterprets them."""
    graph, finite = numbers.graph, numbers.is_finite()
    sizes = abs(numbers).where(finite, _POWERS[-1])
    stairs = staircase(_POWERS, lambda x: (_POWERS.searchsorted(x, "right") - 1).clip(0))
    exponents = concatenate([climb(sizes.take([line]), [stairs]) for line in range(n_lines)])
    # The mantissa's leading 1, which a subnormal number lacks, carries into the exponent.
    mantissas = (sizes / graph.constant(_POWERS).take(exponents) * 2.0**52).cast(np.int64)
    bits = (exponents + (~finite).cast(np.int64)) * 2**52 + mantissas
    return bits + (numbers < 0).cast(np.int64) * -(2**63)

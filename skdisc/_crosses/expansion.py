"""Runs the kernel that writes each row's crosses."""

import numpy as np

from skdisc._core.csr import Csr, allocate_csr, overflow_error, tidy
from skdisc._core.memory import reserving, too_large
from skdisc._core.threads import instruction_set, thread_count
from skdisc._crosses.cross_layout import CrossLayout
from skdisc._crosses.expand import Expansion

_REMEDY = "List fewer or lower-order crosses, shorten the bags, or transform fewer rows at a time."
_MAX_COUNTED_EXACTLY = 2**53
_BYTES_PER_ENTRY = 12
_BYTES_PER_SORTED_ENTRY = 24


def expand(crosses: CrossLayout, csr: Csr, dtype: np.dtype, n_jobs: int | None) -> Csr:
    expansion = Expansion(crosses.tables, csr, crosses.keep_inputs, instruction_set())
    expansion.count(thread_count(n_jobs, len(csr.data)))
    n_entries = expansion.n_entries
    if n_entries > _MAX_COUNTED_EXACTLY:
        what = f"A result of {n_entries:.3g} entries"
        raise too_large(n_entries * _BYTES_PER_ENTRY, what, _REMEDY)
    result = allocate_csr((csr.shape[0], crosses.output.n_columns), int(n_entries), dtype, _REMEDY)
    n_threads = thread_count(n_jobs, n_entries)
    row = expansion.fill(result, n_threads)
    if row >= 0:
        raise overflow_error(row, result.data.dtype)
    if expansion.untidy or crosses.combine == "xor":
        longest = expansion.longest_row
        n_bytes = n_entries * _BYTES_PER_ENTRY + longest * n_threads * _BYTES_PER_SORTED_ENTRY
        with reserving(n_bytes, f"Summing collisions in a row of {longest:,.0f} entries", _REMEDY):
            tidy(result, n_jobs)
    return result

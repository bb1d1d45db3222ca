"""A signal's handler runs, and its exception gets out, while one long kernel call is under way."""

import signal
from contextlib import contextmanager

import numpy as np
import pytest

from skdisc import TableEncoder
from skdisc._core.csr import allocate_even_rows, tidy
from skdisc._table import field_plan

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")


class StopError(Exception):
    pass


@contextmanager
def stopped_once(has_begun):
    def handle(*_):
        if has_begun():
            signal.setitimer(signal.ITIMER_PROF, 0)
            raise StopError

    previous = signal.signal(signal.SIGPROF, handle)
    try:
        with pytest.raises(StopError):
            signal.setitimer(signal.ITIMER_PROF, 1e-3, 1e-3)
            yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)


def test_tidy_stops_part_way():
    csr = allocate_even_rows((200_000, 30), 30, np.float32)
    csr.data[:], csr.indices.reshape(-1, 30)[:] = 1, np.arange(30)[::-1]
    with stopped_once(lambda: csr.indices[0] == 0):
        tidy(csr, 1)
    assert csr.indices[-1] == 0


def test_encoding_stops_part_way(monkeypatch):
    X = np.broadcast_to(np.arange(300_000.0)[:, None], (300_000, 60))
    fitted = TableEncoder(encodings=dict.fromkeys(range(60), "hashed"), n_jobs=1).fit(X[:9])
    results, allocate = [], field_plan.allocate_csr

    def allocate_and_keep(*arguments):
        result = allocate(*arguments)
        result.indptr[:] = 0
        results.append(result)
        return result

    monkeypatch.setattr(field_plan, "allocate_csr", allocate_and_keep)
    with stopped_once(lambda: results and results[0].indptr[1]):
        fitted.transform(X)
    assert results[0].indptr[-1] == 0

import itertools
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

import skdisc
from skdisc._core import contention, runtime, threads
from skdisc._core.contention import ENTRIES_PER_TRIAL, MAX_PAUSE, Backoff
from skdisc._newton import solver

QUICK, SLICE = 2e-6, 6e-3
ENTRIES, STEP = 200_000, 2e-4  # of each call

needs_openmp = pytest.mark.skipif(not runtime.openmp_version(), reason="built without OpenMP")


def simulate(backoff, wanted, delay_of, start, stop):
    """The time, threads and delay of each call between two times."""
    now, calls = start, []
    while now < stop:
        n_threads, delay = backoff.grant(wanted, ENTRIES, now), 0.0
        if n_threads > 1:
            delay = delay_of(n_threads, now)
            n_threads = backoff.record(n_threads, delay, now + delay)
        calls.append((now, n_threads, delay))
        now += delay + STEP
    return np.array(calls).T


def with_free_cores(n_free):
    return lambda n_threads, now: QUICK if n_threads <= n_free else SLICE


def test_a_process_starts_threads_once_it_has_enough_work():
    _, counts, _ = simulate(Backoff(), 8, with_free_cores(8), 0, 1)
    n_serial = ENTRIES_PER_TRIAL // ENTRIES
    assert set(counts[:n_serial]) == {1}
    assert set(counts[n_serial:]) == {8}
    assert Backoff().grant(8, ENTRIES_PER_TRIAL, 0) == 8


@pytest.mark.parametrize(
    ("wanted", "n_free", "kept"), [(2, 1, 1), (8, 7, 6), (64, 63, 48), (8, 1, 1)]
)
def test_busy_cores_are_given_up_and_retries_cost_little(wanted, n_free, kept):
    _, counts, delays = simulate(Backoff(), wanted, with_free_cores(n_free), 0, 10)
    assert np.mean(counts == kept) > 0.99
    assert delays[delays == SLICE].sum() < 0.02 * 10


def test_pauses_grow_up_to_a_limit():
    times, _, delays = simulate(Backoff(), 2, with_free_cores(1), 0, 6)
    first = contention.PAUSE_PER_STALL * SLICE
    expected = [first, contention.GROWTH * first, MAX_PAUSE, MAX_PAUSE]
    np.testing.assert_allclose(np.diff(times[delays > 0]), expected, atol=2 * SLICE)


def test_threads_return_when_the_cores_are_free():
    backoff = Backoff()
    simulate(backoff, 4, with_free_cores(1), 0, 5)
    times, counts, _ = simulate(backoff, 4, with_free_cores(4), 5, 9)
    assert set(counts[times > 5 + MAX_PAUSE]) == {4}


def test_stray_stalls_take_no_threads():
    calls = itertools.count(1)
    _, counts, delays = simulate(
        Backoff(entries_left=0), 2, lambda *_: QUICK if next(calls) % 1000 else SLICE, 0, 3
    )
    assert (delays == SLICE).sum() > 10
    assert set(counts) == {2}


def test_idle_time_neither_excuses_a_stall_nor_earns_a_retry():
    backoff = Backoff(entries_left=0)
    assert backoff.record(2, QUICK, 0) == 2
    assert backoff.record(2, QUICK, 100) == 2
    assert backoff.record(2, SLICE, 200) == 1
    assert backoff.grant(2, ENTRIES, 300) == 1


def test_a_suspended_process_pauses_no_longer_than_any_other():
    backoff = Backoff(entries_left=0)
    backoff.record(2, 3600, 3600)
    assert backoff.grant(2, ENTRIES_PER_TRIAL, 3600 + MAX_PAUSE) == 2


@pytest.fixture
def readings(monkeypatch):
    """Feeds `thread_count` the given delays, over and over, on a clock of one second a look."""

    def feed(*delays):
        each, asked = itertools.cycle(delays), []
        monkeypatch.setattr(runtime, "gathering_time", lambda n: asked.append(n) or next(each))
        return asked

    monkeypatch.setattr(threads, "_LONG_REGION", 1 << 23)
    monkeypatch.setattr(threads, "_usable_cores", lambda: 4)
    monkeypatch.setattr(threads, "_backoff", Backoff(entries_left=0))
    monkeypatch.setattr(contention, "ENTRIES_PER_TRIAL", 0)
    monkeypatch.setattr(threads, "time", SimpleNamespace(perf_counter=itertools.count().__next__))
    return feed


@needs_openmp
def test_only_short_regions_lose_threads(readings):
    asked = readings(SLICE)
    assert threads.thread_count(4, 1 << 23) == threads.thread_count(4) == 4
    assert threads.max_threads(4, ENTRIES) == 4
    assert threads.thread_count(1, ENTRIES) == threads.thread_count(4, 100) == 1
    assert asked == []
    assert threads.thread_count(4, ENTRIES) == 3


@needs_openmp
def test_no_more_threads_gather_than_there_are_parts(readings):
    asked = readings(QUICK)
    assert threads.thread_count(4, ENTRIES, n_parts=2) == 2
    assert asked == [2]


def test_the_real_gathering_gives_a_duration():
    assert 0 <= runtime.gathering_time(3) < np.inf


def _table(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 3))
    return X, X[:, 0] * X[:, 1] + rng.logistic(size=n_rows) > 0


@needs_openmp
def test_a_fit_is_the_same_while_its_threads_come_and_go(readings):
    X, y = _table(17_000)  # enough for the search to split its rows

    def fitted(n_jobs):
        return make_pipeline(
            skdisc.TableEncoder(8, n_jobs=n_jobs),
            skdisc.CrossSearch(max_crosses=2, random_state=0, n_jobs=n_jobs),
            skdisc.SparseLinearClassifier(alpha="1/n", random_state=0, n_jobs=n_jobs),
        ).fit(X, y)

    asked = readings(QUICK, SLICE, SLICE, SLICE, QUICK)
    np.testing.assert_array_equal(fitted(4).predict_proba(X), fitted(1).predict_proba(X))
    assert {2, 3, 4} <= set(asked)


@pytest.fixture
def changing_counts(monkeypatch):
    """The Newton solver gets 3, 2, 4 and 1 threads in turn, and takes every pass for a stall."""
    counts, callers = itertools.cycle([3, 2, 4, 1]), []

    def thread_count(*_):
        callers.append(sys._getframe(2).f_code.co_name)
        return next(counts)

    monkeypatch.setattr(contention, "STALL", 0.0)
    monkeypatch.setattr(solver, "thread_count", thread_count)
    return callers


def _fields():
    rng = np.random.default_rng(0)
    ids = rng.integers(0, 400, (17_000, 6))
    y = rng.normal(size=400)[ids].sum(axis=1) + rng.logistic(size=len(ids)) > 0
    return skdisc.BatchOneHotEncoder().fit_transform(ids), y


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_a_sweep_asks_again_after_a_stall_and_gives_the_same_weights(l1_ratio, request):
    X, y = _fields()
    model = skdisc.SparseLinearClassifier(optimizer="newton", alpha=1e-4, l1_ratio=l1_ratio)
    expected = model.set_params(n_jobs=1).fit(X, y).coef_.copy()
    callers = request.getfixturevalue("changing_counts")
    np.testing.assert_array_equal(model.fit(X, y).coef_, expected)
    assert ("_sweep", "_sweep") in set(itertools.pairwise(callers))


def test_an_interrupt_while_a_sweep_asks_again_is_raised(monkeypatch):
    def thread_count(*_):
        if sys._getframe(2).f_code.co_name == "_sweep" and next(calls):
            raise KeyboardInterrupt
        return 2

    calls = itertools.count()
    monkeypatch.setattr(contention, "STALL", 0.0)
    monkeypatch.setattr(solver, "thread_count", thread_count)
    with pytest.raises(KeyboardInterrupt):
        skdisc.SparseLinearClassifier(optimizer="newton", alpha=1e-4).fit(*_fields())
    assert next(calls) == 2

import threading

import numpy as np
import pytest

from skdisc._wide_deep.turns import taking_turns

TURN = "skdisc._wide_deep.turns._SECONDS_PER_TURN"


@pytest.mark.parametrize("n_cores", [1, 2, 3])
def test_no_more_jobs_run_at_once_than_there_are_cores(n_cores, monkeypatch):
    monkeypatch.setattr(TURN, 0)
    running, seen = set(), []

    def job(number):
        for _ in range(20):
            running.add(number)
            threading.Event().wait(1e-4)
            seen.append(len(running))
            running.remove(number)
            turns.give_way()
        return number

    with taking_turns(n_cores) as turns:
        for number in range(7):
            turns.start(job, number)
        assert turns.results() == list(range(7))
    assert max(seen) <= n_cores


@pytest.mark.parametrize(("seconds", "alternates"), [(0, True), (3600, False)])
def test_a_job_gives_way_only_once_its_turn_is_over(seconds, alternates, monkeypatch):
    monkeypatch.setattr(TURN, seconds)
    order = []

    def job(number):
        for _ in range(100):
            order.append(number)
            threading.Event().wait(1e-3)
            turns.give_way()

    with taking_turns(1) as turns:
        for number in range(2):
            turns.start(job, number)
        turns.results()
    assert (np.count_nonzero(np.diff(order)) > 1) == alternates


@pytest.mark.parametrize("in_a_job", [False, True])
def test_an_error_ends_every_job(in_a_job):
    def endless():
        while True:
            turns.give_way()

    n_threads = threading.active_count()
    with pytest.raises(ZeroDivisionError), taking_turns(2) as turns:
        for _ in range(3):
            turns.start(endless)
        if in_a_job:
            turns.start(divmod, 1, 0)
            turns.results()
        else:
            divmod(1, 0)
    assert threading.active_count() == n_threads

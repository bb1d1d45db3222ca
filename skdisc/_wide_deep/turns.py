"""Runs networks on threads that take turns at the cores, so that they all end together."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

_SECONDS_PER_WAIT = 0.1  # on Windows, Ctrl-C does not end a wait
# A handover idles a core until the next thread wakes. Longer turns end less evenly.
_SECONDS_PER_TURN = 0.1


class Turns:
    """The thread that makes it holds one of the cores."""

    def __init__(self, n_cores: int) -> None:
        self.n_cores, self._cores = n_cores, threading.Semaphore(n_cores - 1)
        self._queue = threading.Lock()  # or a job that gives way would take its core straight back
        self.stop, self._turn = threading.Event(), threading.local()
        self._futures: list[Future[Any]] = []
        # Twice the cores evens out the ends; more would only hold more networks in memory.
        self._pool = ThreadPoolExecutor(2 * n_cores)

    def start(self, job: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """The job should often call `give_way`."""
        self._futures.append(self._pool.submit(self._run, job, arguments))
        return self._futures[-1]

    def give_way(self) -> None:
        """Go to the back of the queue, if this turn is over. Ends the job once `stop` is set."""
        if self.stop.is_set():
            raise CancelledError
        if time.monotonic() >= self._turn.end:
            self._cores.release()
            self._acquire()

    def spare_cores(self) -> int:
        """For the first thread: its own, and those that no job needs."""
        return max(1, self.n_cores - sum(not future.done() for future in self._futures))

    def results(self) -> list[Any]:
        """Hand the first thread's core to the jobs, and wait for them."""
        self._cores.release()
        while wait(self._futures, _SECONDS_PER_WAIT).not_done:
            pass
        return [future.result() for future in self._futures]

    def close(self) -> None:
        self.stop.set()
        self._cores.release()
        self._pool.shutdown(cancel_futures=True)

    def _run(self, job: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        self._acquire()
        try:
            return None if self.stop.is_set() else job(*arguments)
        except CancelledError:  # so that `results` raises the error that caused it
            return None
        except BaseException:
            self.stop.set()
            raise
        finally:
            self._cores.release()

    def _acquire(self) -> None:
        with self._queue:
            self._cores.acquire()
        self._turn.end = time.monotonic() + _SECONDS_PER_TURN


@contextmanager
def taking_turns(n_cores: int) -> Iterator[Turns]:
    """No job outlives the block."""
    turns = Turns(n_cores)
    try:
        yield turns
    finally:
        turns.close()

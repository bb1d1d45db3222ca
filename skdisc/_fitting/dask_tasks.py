"""Dask tasks: making them, placing them, running them, and what travels between them."""

import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any
from uuid import uuid4

import cloudpickle
import dask
from dask.delayed import Delayed
from dask.system import CPU_COUNT
from distributed import get_client

_FAN_IN = 8

# A task may run twice, so whatever it changes must be its own copy, made from bytes.
serialise, deserialise = cloudpickle.dumps, pickle.loads


def task(function: Callable[..., Any], *arguments: Any, near: str | None = None) -> Delayed:
    """A call that runs on the worker `near` for as long as that one lives."""
    with dask.annotate(workers=[near], allow_other_workers=True) if near else nullcontext():
        return dask.delayed(function, pure=False)(*arguments)


def shared(value: Any) -> Delayed:
    """A serialised value in the graph. Unlike a scattered one, it outlives any worker."""
    return dask.delayed(serialise(value), name=f"serialised-{uuid4().hex}", traverse=False)


def tree(combine: Callable[..., Any], leaves: Sequence[Delayed], *first: Any) -> Delayed:
    """Reduce by `combine(*first, *neighbours)`, keeping the order."""
    while len(leaves) > 1:
        groups = [leaves[at : at + _FAN_IN] for at in range(0, len(leaves), _FAN_IN)]
        leaves = [task(combine, *first, *g) if len(g) > 1 else g[0] for g in groups]
    return leaves[0]


def compute(tasks: Sequence[Delayed]) -> list[Any]:
    with _sending_models():
        return list(dask.compute(*tasks, optimize_graph=False))


def persist(tasks: Sequence[Delayed]) -> list[Delayed]:
    """Keep results on the workers. The scheduler computes again any that are lost."""
    with _sending_models():
        return list(dask.persist(*tasks, optimize_graph=False))


def worker_threads() -> list[str | None]:
    """The address of each thread's worker, taking the workers in turn; None without a cluster."""
    try:
        client = get_client()
    except ValueError:
        return [None] * (dask.config.get("num_workers", None) or CPU_COUNT)
    threads = client.nthreads()
    turns = range(max(threads.values(), default=0))
    return [at for turn in turns for at in sorted(threads) if turn < threads[at]] or [None]


@contextmanager
def _sending_models() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # see `shared`
        yield

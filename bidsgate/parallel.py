"""Threads within the work on one scan, as far as its share of the CPUs allows."""

import math
import operator
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from threading import Semaphore
from typing import Any, TypeVar

CGROUP = Path("/sys/fs/cgroup")
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))
T = TypeVar("T")
R = TypeVar("R")
# Each case in the making holds several volumes, so large ones are made one at a time.
_LARGE_VOXELS = 2**25
_WORTH_A_THREAD_RUNS = 3000  # about a millisecond of work

share: ContextVar[Callable[[], int]] = ContextVar("share")


@cache
def available_cpus() -> int:
    """The CPUs that affinity (Slurm) and quota (Docker) allow."""
    counts = [len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1]
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # no such hierarchy, or "max"
            quota, period = map(int, " ".join((CGROUP / n).read_text() for n in names).split())
            if quota > 0:
                counts.append(math.ceil(quota / period))
    return min(counts)


def inner_threads() -> int:
    """This scan's share of `--nprocs` at this moment; outside a worker, every CPU."""
    return share.get(available_cpus)()


def prefetch(
    make: Callable[[T], R], items: Iterable[T], voxels: int, *, threaded: bool = False
) -> Iterator[R]:
    """`map`, with the next results made meanwhile. The caller counts among the scan's threads.

    If `make` is `threaded` itself, and only one can run at a time, it gets all the threads instead.
    """
    threads = inner_threads()
    if threads == 1 or (threaded and voxels > _LARGE_VOXELS):
        yield from map(make, items)
        return
    helpers = 1 if voxels > _LARGE_VOXELS else 2
    cpus = Semaphore(threads)

    def work(item: T) -> R:
        with cpus:
            return make(item)

    def hand_over(future: Future[R]) -> Iterator[R]:
        result = future.result()
        with cpus:
            yield result

    with _pool(helpers, (threads - 1) // helpers) as pool:
        waiting: deque[Future[R]] = deque()
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > helpers:
                yield from hand_over(waiting.popleft())
        while waiting:
            yield from hand_over(waiting.popleft())


def thread_map(work: Callable[[T], R], items: Iterable[T], threads: int | None = None) -> list[R]:
    """`list(map(work, items))` on some threads: by default, the scan's share of the CPUs."""
    cpus = inner_threads()
    items = list(items)
    threads = min(threads or cpus, len(items))
    if threads < 2:
        return [work(item) for item in items]
    with _pool(threads, cpus // threads) as pool:
        return list(pool.map(work, items))


def together(*jobs: Callable[[], Any]) -> list[Any]:
    """The results of jobs that do not depend on each other, run side by side if CPUs allow."""
    return thread_map(operator.call, jobs)


def map_pair(work: Callable[[T], R], sides: Sequence[T], runs: int) -> list[R]:
    """`thread_map`, if the work is worth a thread. `runs` is its size, in runs of voxels."""
    return thread_map(work, sides, 1 if runs < _WORTH_A_THREAD_RUNS else None)


@contextmanager
def background() -> Iterator[Callable[[Callable[[], Any]], Future[Any]]]:
    """Gives `submit(job)`. Jobs run in order, one ahead at most, and beside the caller if there
    is a CPU to spare. A job's error is raised by the next `submit`, or on leaving."""
    waiting: list[Future[Any]] = []

    def submit(job: Callable[[], Any]) -> Future[Any]:
        while waiting:
            waiting.pop().result()
        future = pool.submit(job)
        waiting.append(future)
        if inner_threads() == 1:
            future.result()
        return future

    with _pool(1, 1) as pool:
        yield submit
        submit(lambda: None)


def _pool(threads: int, cpus_each: int) -> ThreadPoolExecutor:
    """A new thread inherits no context, and would otherwise take every CPU for its own."""
    return ThreadPoolExecutor(threads, initializer=share.set, initargs=(lambda: max(1, cpus_each),))

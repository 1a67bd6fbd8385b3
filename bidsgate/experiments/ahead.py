"""Computing the next cases while one is being written."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Semaphore
from typing import TypeVar

from bidsgate.threads import inner_threads, share

T = TypeVar("T")
R = TypeVar("R")

# Each case in the making holds several volumes, so large ones are made one at a time.
_LARGE_VOXELS = 2**25


def ahead(make: Callable[[T], R], items: Iterable[T], voxels: int) -> Iterator[R]:
    """`map`, with the next results made meanwhile. The caller counts among the scan's threads."""
    threads = inner_threads()
    if threads == 1:
        yield from map(make, items)
        return
    helpers = 1 if voxels > _LARGE_VOXELS else 2
    cpus = Semaphore(threads)

    def work(item: T) -> R:
        share.set(lambda: max(1, (threads - 1) // helpers))
        with cpus:
            return make(item)

    def hand_over(future: Future[R]) -> Iterator[R]:
        result = future.result()
        with cpus:
            yield result

    with ThreadPoolExecutor(helpers) as pool:
        waiting: deque[Future[R]] = deque()
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > helpers:
                yield from hand_over(waiting.popleft())
        while waiting:
            yield from hand_over(waiting.popleft())

"""Computing the next cases while one is being written."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Writing takes about as long as computing, so more threads would only hold more images.
_MAX_AHEAD = 2


def ahead(make: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """`map`, with the next results made by the threads other than the caller's."""
    helpers = min(threads - 1, _MAX_AHEAD)
    if helpers < 1:
        yield from map(make, items)
        return
    with ThreadPoolExecutor(helpers) as pool:
        waiting: deque[Future[R]] = deque()
        for item in items:
            waiting.append(pool.submit(make, item))
            if len(waiting) > helpers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()

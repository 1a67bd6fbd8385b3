"""The same work on the prediction and on the reference, at once where a CPU is free."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from bidsgate.threads import inner_threads

T = TypeVar("T")
R = TypeVar("R")

_WORTH_A_THREAD_RUNS = 3000  # about a millisecond of work


def each_side(work: Callable[[T], R], sides: Sequence[T], runs: int) -> list[R]:
    """`work(side)` for each side. `runs` is the size of the work, in runs of voxels."""
    if len(sides) < 2 or runs < _WORTH_A_THREAD_RUNS or inner_threads() < 2:
        return [work(side) for side in sides]
    with ThreadPoolExecutor(1) as pool:
        others = pool.map(work, sides[1:])
        return [work(sides[0]), *others]

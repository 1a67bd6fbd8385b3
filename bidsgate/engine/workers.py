"""Running one job for each scan, within the CPUs and the memory at hand."""

from __future__ import annotations

import gc
import logging
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, TypeVar

from bidsgate.errors import TRY_AGAIN, BidsgateError, UnsuitableScanError
from bidsgate.memory_limit import OUT_OF_MEMORY, is_lack_of_memory
from bidsgate.parallel import CGROUP, available_cpus, share
from bidsgate.results.base import Failure
from bidsgate.results.cases import Name
from bidsgate.settings.common import Resources
from bidsgate.storage.launches import FailedLaunchError

log = logging.getLogger("bidsgate")
J = TypeVar("J")
R = TypeVar("R")

_LIBRARIES_BYTES = 350 * 2**20  # the interpreter, with everything that we import
_INTERNAL_ERROR = 70  # the exit code EX_SOFTWARE
_COLLECT_ABOVE_BYTES = 250 * 2**20
_OWN_CGROUPS = Path("/proc/self/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # by controller: v2 and v1


def cpus(resources: Resources) -> int:
    if resources.nprocs == 1:
        return 1
    return min(resources.nprocs or sys.maxsize, available_cpus())


def memory_bytes(resources: Resources) -> int:
    """What jobs may use together: the least of `--mem`, free memory, and any allocation."""
    import psutil

    limits = [resources.mem_bytes() or sys.maxsize, psutil.virtual_memory().available]
    for path in _cgroup_limits():
        with suppress(OSError, ValueError):  # no such hierarchy, or "max"
            limits.append(int(path.read_text()))
    for name, count in (("SLURM_MEM_PER_NODE", 1), ("SLURM_MEM_PER_CPU", cpus(resources))):
        megabytes = int(os.environ.get(name, 0))
        if megabytes:
            limits.append(megabytes * count * 2**20)
    return min(limits) - _LIBRARIES_BYTES


def _cgroup_limits() -> Iterator[Path]:
    """The files of this process's cgroup and of those above it; a job has a cgroup of its own."""
    lines = _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if controllers in _LIMIT_FILES:
            own = Path(group.lstrip("/"))
            for level in (own, *own.parents):
                yield CGROUP / controllers / level / _LIMIT_FILES[controllers]


def run_all(
    title: str,
    work: Callable[[J], R],
    jobs: Sequence[J],
    resources: Resources,
    *,
    name: Callable[[J], str],
    memory: Callable[[J], float] = lambda job: 0,
    workers: int | None = None,
    on_interrupt: Callable[[], None] | None = None,
) -> list[R]:
    """`work(job)` for every job, in the jobs' order.

    The workers are threads: they start at once and share the libraries, which release the
    interpreter for all heavy work. A job that needs more than all the memory runs alone.
    """
    from threadpoolctl import threadpool_limits

    total, free = cpus(resources), float(memory_bytes(resources))
    workers = workers or total
    needs = [memory(job) for job in jobs]
    waiting = sorted(range(len(jobs)), key=lambda i: (needs[i], -i))  # the largest goes first
    running: dict[Future[R], int] = {}
    results: dict[int, R] = {}

    def start(job: J) -> R:
        others = min(workers, len(jobs) - len(results))
        share.set(lambda: max(1, total // min(others, max(1, len(jobs) - len(results)))))
        return work(job)

    # One BLAS thread, whatever --nprocs is: sums split in other ways would round differently.
    with (
        threadpool_limits(1),
        _progress(title, len(jobs)) as done,
        ThreadPoolExecutor(workers) as pool,
    ):
        try:
            while waiting or running:
                while (
                    waiting
                    and len(running) < workers
                    and (not running or needs[waiting[-1]] <= free)
                ):
                    index = waiting.pop()
                    free -= needs[index]
                    running[pool.submit(start, jobs[index])] = index
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    index = running.pop(future)
                    free += needs[index]
                    results[index] = future.result()
                    done(name(jobs[index]))
                    if waiting and needs[index] > _COLLECT_ABOVE_BYTES:
                        gc.collect(1)  # a cycle, as in a traceback, may hold the job's images
        except BaseException:
            if on_interrupt:
                on_interrupt()
            raise
    return [results[index] for index in range(len(jobs))]


def duration(seconds: float) -> str:
    """
    >>> duration(42), duration(600), duration(36_000)
    ('42 s', '10 min', '10.0 hours')
    """
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} hours"


@contextmanager
def _progress(title: str, total: int) -> Iterator[Callable[[str], None]]:
    """A bar on a terminal, and plain log lines elsewhere."""
    start = time.monotonic()

    def time_left(done: float) -> str:
        seconds = (time.monotonic() - start) / done * (total - done)
        return f"about {duration(seconds)} left" if seconds >= 1 else ""

    if not (total and sys.stderr.isatty() and log.isEnabledFor(logging.INFO)):
        count = iter(range(1, total + 1))

        def line(name: str) -> None:
            done = next(count)
            left = time_left(done)
            log.info("%s: %d of %d (%s)%s", title, done, total, name, left and f"; {left}")

        yield line
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = (title, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), "{task.fields[left]}")
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total, left="")
        yield lambda _: bar.update(task, advance=1, left=time_left(bar.tasks[0].completed + 1))


def failure(
    name: Name, experiment: str, stage: Literal["prepare", "run", "score"], error: Exception
) -> Failure:
    """An error on one scan as a result, so that the others go on."""
    if isinstance(error, BidsgateError):
        reason, code = str(error), error.exit_code
    elif is_lack_of_memory(error):
        reason, code = OUT_OF_MEMORY, TRY_AGAIN
    else:
        log.error("%s: unexpected error", name.base, exc_info=error)
        reason = f"a fault in bidsgate ({type(error).__name__}: {error}); please report it"
        code = _INTERNAL_ERROR
    return Failure(
        subject=name.subject,
        scan=name.base,
        experiment=experiment,
        stage=stage,
        reason=reason,
        exit_code=code,
        unsuitable=isinstance(error, UnsuitableScanError),
        log=error.log if isinstance(error, FailedLaunchError) and stage == "run" else None,
    )

"""How many threads the work on one scan may use."""

import math
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

CGROUP = Path("/sys/fs/cgroup")
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))

share: ContextVar[Callable[[], int]] = ContextVar("share")


@cache
def available_cpus() -> int:
    """The CPUs that affinity (Slurm) and quota (Docker) allow."""
    counts = [len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1]
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # no such hierarchy, or "max"
            quota, period = map(int, " ".join((CGROUP / n).read_text() for n in names).split())
            counts += [math.ceil(quota / period)] if quota > 0 else []
    return min(counts)


def inner_threads() -> int:
    """This scan's share of `--nprocs` at this moment; outside a worker, every CPU."""
    return share.get(available_cpus)()

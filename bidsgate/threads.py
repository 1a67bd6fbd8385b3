"""How many threads the work on one scan may use."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import cache

share: ContextVar[Callable[[], int]] = ContextVar("share")


@cache
def available_cpus() -> int:
    """The CPUs that affinity (Slurm) and quota (Docker) allow."""
    from joblib import cpu_count

    return cpu_count()


def inner_threads() -> int:
    """This scan's share of `--nprocs` at this moment; outside a worker, every CPU."""
    return share.get(available_cpus)()

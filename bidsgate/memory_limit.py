"""Telling a lack of memory from a fault. Only the standard library is imported."""

from __future__ import annotations

import errno
import resource
from pathlib import Path

OUT_OF_MEMORY = "ran out of memory; allow more (the job's, or ulimit -v), or lower --nprocs"

# What one library, or one thread's stack and heap, asks for at once.
_LARGEST_REQUEST_BYTES = 256 * 2**20
# Each limit, and what counts against it in /proc/self/status.
_USAGE = {resource.RLIMIT_AS: "VmPeak:", resource.RLIMIT_DATA: "VmData:"}


def require_room_for_libraries() -> None:
    """With less, OpenBLAS ends the process itself, with the exit code of a missed gate."""
    limit_bytes, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit_bytes != resource.RLIM_INFINITY and limit_bytes < _LARGEST_REQUEST_BYTES:
        raise MemoryError


def is_lack_of_memory(error: BaseException) -> bool:
    """Under a scheduler's `ulimit`, it also shows as a library or a thread that cannot start."""
    if isinstance(error, MemoryError):
        return True
    if isinstance(error, OSError) and error.errno == errno.ENOMEM:
        return True
    if isinstance(error, ImportError | RuntimeError | SystemError | OSError) and _is_near_limit():
        return not isinstance(error, ModuleNotFoundError)
    return error.__cause__ is not None and is_lack_of_memory(error.__cause__)


def _is_near_limit() -> bool:
    for kind, key in _USAGE.items():
        limit_bytes, _ = resource.getrlimit(kind)
        if limit_bytes == resource.RLIM_INFINITY:
            continue
        try:
            words = Path("/proc/self/status").read_text().split()
        except FileNotFoundError:  # not Linux
            return False
        except MemoryError:
            return True
        used_bytes = 1024 * int(words[words.index(key) + 1])
        if limit_bytes - used_bytes < _LARGEST_REQUEST_BYTES:
            return True
    return False

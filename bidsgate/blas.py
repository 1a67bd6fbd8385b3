"""The same arithmetic in a container, in a plain install, and on each node of a cluster.

OpenBLAS picks its kernels by processor and splits sums among its threads, and both change how they
round. A voxel more or less in an estimate of anatomy could then move a lesion.
"""

import os
from contextlib import suppress
from pathlib import Path

_OURS = "BIDSGATE_CHOSE"  # the names of the variables that were set here


def pin_kernels() -> None:
    """Before numpy is imported: one thread, and the AVX2 kernels if they can run.

    What the user has chosen stays.
    """
    wanted = {"OPENBLAS_NUM_THREADS": "1"}
    with suppress(OSError), Path("/proc/cpuinfo").open("rb") as file:
        if {b"avx2", b"fma"} <= set(file.read(8192).split()):
            wanted["OPENBLAS_CORETYPE"] = "Haswell"
    ours = {name: value for name, value in wanted.items() if name not in os.environ}
    if ours:
        os.environ.update(ours | {_OURS: " ".join(ours)})


def users_environment() -> dict[str, str]:
    """The environment without those choices, which are not ours to make for the tool under test."""
    ours = (_OURS, *os.environ.get(_OURS, "").split())
    return {name: value for name, value in os.environ.items() if name not in ours}

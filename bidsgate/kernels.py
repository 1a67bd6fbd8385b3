"""The same arithmetic in a container, in a plain install, and on each node of a cluster.

OpenBLAS picks its kernels by processor, and they round differently. One voxel more in the estimate
of white matter then moves every lesion.
"""

import os
from contextlib import suppress
from pathlib import Path

_KERNELS, _OURS = "OPENBLAS_CORETYPE", "BIDSGATE_CHOSE_KERNELS"


def pin_kernels() -> None:
    """Before numpy is imported, choose the AVX2 kernels if they can run and none were chosen."""
    with suppress(OSError), Path("/proc/cpuinfo").open("rb") as file:
        if _KERNELS not in os.environ and {b"avx2", b"fma"} <= set(file.read(8192).split()):
            os.environ.update({_KERNELS: "Haswell", _OURS: "1"})


def users_environment() -> dict[str, str]:
    """The environment without that choice, which is not ours to make for the tool under test."""
    ours = (_KERNELS, _OURS) if _OURS in os.environ else ()
    return {name: value for name, value in os.environ.items() if name not in ours}

"""What a benchmark job is, and how a command is timed.

A module in `benchmarks/jobs` has `jobs(scratch)`, which makes its inputs and yields `Job`s.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("BIDSGATE_DATA", ROOT / ".data"))
PEERS = Path(os.environ.get("BIDSGATE_PEERS", ROOT / ".peers"))
BIDSGATE = Path(sys.executable).with_name("bidsgate")


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_mb: float | None = None


# Gets an empty folder for its output. A command line is timed as a whole process.
Run = Callable[[Path], Timing | Sequence[object]]


@dataclass(frozen=True)
class Job:
    feature: str
    size: str
    """What the input is, in a few words."""
    ours: dict[str, Run]
    """By interface: command, BIDS App, Python."""
    peers: dict[str, Run] = field(default_factory=dict)
    floor: Run | None = None
    target: float = 2
    """How many times faster than the fastest peer we must be."""


def peer(environment, program="python"):
    return PEERS / environment / "bin" / program


def time_process(command):
    """Wall time and peak memory of a whole process, which must succeed."""
    start = time.perf_counter()
    # Through GNU time, because a child of this process would inherit its peak memory.
    result = subprocess.run(
        [shutil.which("time"), "-f", "%M", *map(str, command)], capture_output=True, text=True
    )
    seconds = time.perf_counter() - start
    if result.returncode:
        raise RuntimeError(f"{command} failed:\n{result.stderr[-2000:]}")
    return Timing(seconds, int(result.stderr.split()[-1]) / 1024)


def time_call(function, repeats=1):
    """The least wall time of a call in this process."""

    def once():
        start = time.perf_counter()
        function()
        return time.perf_counter() - start

    return Timing(min(once() for _ in range(repeats)))


def python_api(function, *arguments, **options):
    """The command line of a new interpreter that calls a function of `bidsgate.api`."""

    def literal(value):
        return repr(str(value) if isinstance(value, Path) else value)

    given = [*map(literal, arguments), *(f"{k}={literal(v)}" for k, v in options.items())]
    return [sys.executable, "-c", f"from bidsgate import api; api.{function}({', '.join(given)})"]


def floor(read, copies=0):
    """A `Run` that only reads images with nibabel, and writes each as float32 `copies` times."""
    code = (
        "import sys, nibabel as nib\n"
        "out, copies, *paths = sys.argv[1:]\n"
        "for i, path in enumerate(paths):\n"
        "    image = nib.load(path)\n"
        "    data = image.get_fdata(dtype='float32')\n"
        "    for copy in range(int(copies)):\n"
        "        nib.Nifti1Image(data, image.affine).to_filename(f'{out}/{i}-{copy}.nii.gz')\n"
    )
    return lambda out: [sys.executable, "-c", code, out, copies, *read]


def large_dataset(scratch):
    """A BIDS dataset of one 0.5 mm head phantom (T1w and FLAIR), with masks in `derivatives`."""
    from tests.phantoms import write_dataset

    path = scratch / "large"
    if not path.exists():
        write_dataset(path, subjects=1, spacing_mm=0.5, masks=True, lesions=20)
    return path

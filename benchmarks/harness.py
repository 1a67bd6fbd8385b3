"""What a benchmark job is, and how a command is timed.

A module in `benchmarks/jobs` has `jobs(scratch)`, which makes its inputs and yields `Job`s. It may
also have `large_jobs(scratch)`, for inputs that take minutes: 0.5 mm heads and long runs.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("BIDSGATE_DATA", ROOT / ".data")).absolute()
PEERS = Path(os.environ.get("BIDSGATE_PEERS", ROOT / ".peers")).absolute()
BIDSGATE = Path(sys.executable).with_name("bidsgate")


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_mb: float | None = None
    cpu_seconds: float | None = None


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
    """Wall time, peak memory and CPU time of a whole process, which must succeed."""
    # Through GNU time, because a child of this process would inherit its peak memory.
    timed = [shutil.which("time"), "-f", "%M %U %S", *map(str, command)]
    start = time.perf_counter()
    # Not in the checkout, whose package `python -c` would import in place of the installed one.
    result = subprocess.run(timed, capture_output=True, text=True, cwd=tempfile.gettempdir())
    seconds = time.perf_counter() - start
    if result.returncode:
        raise RuntimeError(f"{command} failed:\n{result.stderr[-2000:]}")
    kilobytes, user, system = map(float, result.stderr.split()[-3:])
    return Timing(seconds, kilobytes / 1024, user + system)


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


def flags(**options):
    """The command line's words for the keywords of `bidsgate.api`."""
    words = []
    for name, value in options.items():
        values = [] if value is True else value if isinstance(value, list | tuple) else [value]
        words += [f"--{name.replace('_', '-')}", *values]
    return words


def participant_level(dataset, **options):
    """The `Run`s of the BIDS App and of Python."""
    return {
        "BIDS App": lambda out: [BIDSGATE, dataset, out, "participant", *flags(**options)],
        "Python": lambda out: python_api("participant", dataset, out, **options),
    }


def group_level(dataset, scored, **options):
    """As `participant_level`. `scored()` gives the output folder and the pattern of predictions."""

    def app(_):
        top, pred = scored()
        return [BIDSGATE, dataset, afresh(top), "group", *flags(pred=pred, **options)]

    def python(_):
        top, pred = scored()
        return python_api("group", dataset, afresh(top), pred=pred, **options)

    return {"BIDS App": app, "Python": python}


def afresh(top):
    """An output folder, without the scores that it had kept."""
    for kept in list(top.glob("**/.bidsgate/scores")):
        shutil.rmtree(kept)
    return top


def group_job(feature, size, dataset, top, predict, **options):
    """Scoring cases that are made in `top` when first needed.

    `predict(manifest, case)` gives the file that stands for a tool's output; the floor reads those.
    """

    @cache
    def scored():
        time_process(participant_level(dataset, **options)["BIDS App"](top))
        (folder := top.with_name(f"{top.name}-outputs")).mkdir()
        for path in top.glob("sub-*/**/*_cases.json"):
            manifest = json.loads(path.read_text())
            for case in manifest["cases"]:
                name = (
                    f"{case['base']}_desc-preproc_bold"
                    if "bold" in case["images"]
                    else case["base"]
                )
                shutil.copyfile(predict(manifest, case), folder / f"{name}.nii.gz")
        return top, folder

    ours = group_level(dataset, scored, participant_label=options["participant_label"])
    return Job(feature, size, ours, floor=lambda out: floor(list(scored()[1].iterdir()))(out))


def images_of(dataset, subject="sub-*"):
    return sorted(dataset.glob(f"{subject}/anat/*.nii.gz"))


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

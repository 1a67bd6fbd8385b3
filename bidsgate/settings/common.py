"""Options that several experiments and commands share."""

import re
from dataclasses import dataclass
from pathlib import Path

from bidsgate.errors import UsageError
from bidsgate.settings.base import Settings, option

FALLOFF_MM = 12.0
ONLY_WITH_A_TOOL = ("discard_cases", "omp_nthreads", "work_dir")
ONLY_WITH_A_DATASET = ("bids_filter_file", "skip_bids_validator")


@dataclass(frozen=True, kw_only=True)
class Selection(Settings):
    """Which scans to use"""

    participant_label: tuple[str, ...] = option(
        (),
        "subjects, with or without sub-, or a file or table that lists them (default: all)",
        metavar="LABEL",
        aliases=("--subject", "--subject-label"),
    )
    session_label: tuple[str, ...] = option(
        (),
        "visits, with or without ses- (default: all)",
        metavar="LABEL",
        aliases=("--session-id",),
    )
    bids_filter_file: Path | None = option(
        None, "JSON that picks images by their entities, under keys such as t1w, flair and bold"
    )
    skip_bids_validator: bool = option(
        False, "do not validate the input dataset", aliases=("--skip-bids-validation",)
    )


@dataclass(frozen=True, kw_only=True)
class Resources(Settings):
    """Resources"""

    nprocs: int | None = option(
        None,
        "CPUs to use (default: all that the quota allows)",
        low=1,
        aliases=("--nthreads", "--n-cpus"),
    )
    omp_nthreads: int | None = option(
        None, "threads for each launch of the tool (default: its share of --nprocs)", low=1
    )
    mem: str | None = option(
        None,
        "memory to stay within, in MB or with a unit, as 8G (default: what is free)",
        metavar="SIZE",
        aliases=("--mem-mb",),
    )
    work_dir: Path | None = option(
        None, "where the tool's private inputs are put (default: TMPDIR)", aliases=("-w",)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.mem_bytes()

    def mem_bytes(self) -> int | None:
        return size_in_bytes(self.mem, "--mem")


def size_in_bytes(size: str | None, flag: str) -> int | None:
    """An amount of memory, as "8G" or in megabytes. `flag` is the option that gave it."""
    if size is None:
        return None
    text = size.strip().upper().removesuffix("B").removesuffix("I")
    number = text.rstrip("KMGT")
    power = {"K": 10, "M": 20, "": 20, "G": 30, "T": 40}.get(text[len(number) :])
    if power is None or not number.strip().replace(".", "", 1).isdecimal() or not float(number):
        raise UsageError(f"{flag} is {size!r}; give megabytes, or a size such as 8G")
    return int(min(float(number), 2**40) * 2**power)


@dataclass(frozen=True, kw_only=True)
class Writing(Settings):
    """Writing cases"""

    overwrite: bool = option(False, "replace cases that were made from other inputs or settings")
    discard_cases: bool = option(
        False, "delete each corrupted case once bidsgate has run the tool on it"
    )


@dataclass(frozen=True, kw_only=True)
class Planning(Settings):
    """The tool's runs"""

    budget: int | None = option(
        None, "the most runs of the tool for each scan, over all experiments", metavar="RUNS", low=1
    )
    dry_run: bool = option(False, "print the runs, the disk space and the time; write nothing")
    extra_input: tuple[str, ...] = option(
        (),
        "a file of your own for each scan, such as a brain mask, which moves with each case and "
        "is {NAME} in --cmd; may be repeated",
        metavar="NAME=PATTERN",
        repeat=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.extra_inputs()

    def extra_inputs(self) -> dict[str, str]:
        """The patterns by name."""
        found: dict[str, str] = {}
        for text in self.extra_input:
            name, _, pattern = text.partition("=")
            if not (re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) and pattern) or name in found:
                raise UsageError(
                    f"--extra-input is {text!r}; give a name of its own and a pattern, as "
                    "brain='masks/{base}_mask.nii.gz'"
                )
            found[name] = pattern
        return found


@dataclass(frozen=True, kw_only=True)
class CaseSettings(Settings):
    """Making cases"""

    seed: int = option(
        0, "with each scan's name, decides every random draw", low=0, aliases=("--random-seed",)
    )


@dataclass(frozen=True, kw_only=True)
class AnatomySettings(CaseSettings):
    """Anatomy"""

    mask: str | None = option(None, "brain masks, in place of the estimate", names="source")
    wm_mask: str | None = option(
        None, "white-matter masks, in place of the estimate", names="source"
    )
    dseg: str | None = option(
        None, "FreeSurfer-style segmentations, in place of all estimates", names="source"
    )


@dataclass(frozen=True, kw_only=True)
class Pipeline(Settings):
    """The tool under test"""

    pipeline: str | None = option(
        None, "the tool's name in file names and on cards", metavar="NAME"
    )

    @property
    def name(self) -> str:
        return self.pipeline or "tool"

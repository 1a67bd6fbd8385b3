"""The baseline's files. Scans are found by name, as importing pybids would double its time."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import bidsgate
from bidsgate.baseline import PROGRAM
from bidsgate.baseline.segment import segment
from bidsgate.errors import (
    BidsgateError,
    CannotCreateError,
    DataError,
    MissingInputError,
    NothingSelectedError,
    UsageError,
)
from bidsgate.parallel import thread_map
from bidsgate.storage.files import writing
from bidsgate.storage.images import read_image, write_values
from bidsgate.storage.records import write_json


@dataclass(frozen=True)
class Method:
    threshold: float
    probability: bool


@dataclass(frozen=True)
class Visit:
    """One scan's files; `base` is what the name of its mask begins with."""

    base: Path
    flair: Path | None
    t1: Path | None


def segment_file(flair: Path, t1: Path | None, out: Path, method: Method) -> None:
    if not out.name.endswith(".nii.gz"):
        raise UsageError(f"{out}: the mask is compressed NIfTI; end its name in .nii.gz")
    if out.resolve() in [path.resolve() for path in (flair, t1) if path]:
        raise CannotCreateError(f"{out}: this is an input; give the mask another name")
    images = read_image(flair), read_image(t1) if t1 else None
    try:
        found = segment(*images, threshold=method.threshold, probability=method.probability)
    except DataError as error:
        raise DataError(f"{flair}: {error}") from error
    write_values(out, found)


def find_visits(
    root: Path, subjects: Sequence[str] | None, sessions: Sequence[str] | None
) -> list[Visit]:
    if not root.is_dir():
        raise MissingInputError(f"{root}: no such folder; give the root of a BIDS dataset")
    wanted = sorted({f"sub-{label.removeprefix('sub-')}" for label in subjects or ()})
    only = {f"ses-{label.removeprefix('ses-')}" for label in sessions or ()}
    visits = []
    for subject in [root / name for name in wanted] or sorted(root.glob("sub-*/")):
        folders = [subject / "anat", *sorted(subject.glob("ses-*/anat"))]
        found = [v for f in folders if not only or f.parent.name in only for v in _paired(f)]
        if wanted and not found:
            raise NothingSelectedError(f"{subject}: no T1w or FLAIR is selected; check the labels")
        visits += found
    if not visits:
        raise NothingSelectedError(f"{root}: no FLAIR under sub-*/anat; check the path and labels")
    return visits


def segment_dataset(
    root: Path, visits: Sequence[Visit], output: Path, method: Method, nprocs: int
) -> list[BidsgateError]:
    """Write a mask for each scan, and return the errors of those that got none."""
    _describe(root, output)

    def attempt(visit: Visit) -> BidsgateError | None:
        stem = output / visit.base.relative_to(root)
        mask, soft = (Path(f"{stem}_label-L_{kind}.nii.gz") for kind in ("mask", "probseg"))
        try:
            with writing(mask):  # an earlier run's result must not pass for this one's
                mask.unlink(missing_ok=True)
                soft.unlink(missing_ok=True)
            if visit.flair is None:
                raise DataError(f"{visit.t1}: has no FLAIR beside it, and {PROGRAM} needs one")
            segment_file(visit.flair, visit.t1, soft if method.probability else mask, method)
        except BidsgateError as error:
            return error
        return None

    return [error for error in thread_map(attempt, visits, nprocs) if error]


def _paired(folder: Path) -> Iterator[Visit]:
    """Each FLAIR with the T1w of its name or run, or the only one; without FLAIRs, each T1w."""
    flairs, t1s = (
        {
            folder / path.name.rpartition("_")[0]: path
            for extension in (".nii", ".nii.gz")
            for path in sorted(folder.glob(f"sub-*_{suffix}{extension}"))
            if "_part-" not in path.name or "_part-mag_" in path.name
        }
        for suffix in ("FLAIR", "T1w")
    )
    t1s = {base: path for base, path in t1s.items() if "_ce-" not in path.name} or t1s
    for own, flair in flairs.items():
        base = own
        if len(flairs) == len(t1s) == 1:
            (base,) = t1s
        elif len(_same_run(own, flairs)) == len(_same_run(own, t1s)) == 1:
            (base,) = _same_run(own, t1s)
        yield Visit(base, flair, t1s.get(base))
    if not flairs:
        yield from (Visit(base, None, t1) for base, t1 in t1s.items())


def _same_run(own: Path, bases: Iterable[Path]) -> list[Path]:
    run = re.compile(r"_run-0*(\d+)")
    return [base for base in bases if run.findall(base.name) == run.findall(own.name)]


def _describe(root: Path, output: Path) -> None:
    path = output / "dataset_description.json"
    name = f"{PROGRAM} lesion masks"
    with writing(path):
        foreign = path.is_file() and name.encode() not in path.read_bytes()
    if foreign or output.resolve() == root.resolve():
        raise CannotCreateError(f"{output}: holds another dataset; choose a new output folder")
    description = {
        "Name": name,
        "BIDSVersion": "1.10.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": PROGRAM, "Version": bidsgate.__version__}],
    }
    write_json(path, description)

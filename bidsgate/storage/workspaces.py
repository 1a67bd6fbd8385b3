"""A launch's private folders: copies of its cases going in, and the tool's files coming out."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from bidsgate.errors import DataError
from bidsgate.results.cases import Case, StoredFile, digest
from bidsgate.runners.base import Workspace
from bidsgate.storage.datasets import ALTERED, BIDS_VERSION, DESCRIPTION
from bidsgate.storage.files import copy, write_text, writing
from bidsgate.storage.layout import Layout
from bidsgate.storage.records import write_json

CHANNELS = Path("sourcedata/channels")
"""Within a view, for `{in_dir}`."""


@contextmanager
def workspace(final: Path, work_dir: Path | None) -> Iterator[Workspace]:
    """Fresh folders for the launch that will end up at `final`. The caller holds its lock.

    They lie apart from the output, so a tool meets neither the truth nor that path's spaces.
    """
    with writing(Path("--work-dir")):
        parent = Path(work_dir or tempfile.gettempdir()).absolute()
    prefix = f"bidsgate-{digest([str(final.resolve())])[:12]}-"
    with writing(parent):
        parent.mkdir(parents=True, exist_ok=True)
        for left_by_a_kill in parent.glob(f"{prefix}*"):
            remove_tree(left_by_a_kill)
        space = Workspace(Path(tempfile.mkdtemp(prefix=prefix, dir=parent)))
    try:
        with writing(parent):
            for mount in space.mounts():
                mount.source.mkdir()
        yield space
    finally:
        remove_tree(space.root)


def remove_tree(folder: Path) -> None:
    """Remove as much as can be, also where a tool has made folders read-only."""
    for parent, folders, _ in os.walk(folder):
        for each in (Path(parent, name) for name in folders):
            with suppress(OSError):
                if not each.is_symlink():
                    each.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


def in_view(case: Case, file: StoredFile) -> Path:
    """Where a case's file lies within a view."""
    return Path(file.in_dataset)


def extra_in_view(name: str, file: StoredFile) -> Path:
    """Among the derivatives, where it leaves the dataset valid."""
    return Path("derivatives", name, Path(file.path).name)


def write_view(
    view: Path, layout: Layout, cases: Sequence[Case], staged: Mapping[str, Path] | None
) -> None:
    """A raw BIDS dataset of just these cases. They are copies, so the tool may write to them.

    `staged` has the images of a case that is still in a staging folder, with its other files.
    """
    name = {"Name": "Cases", "BIDSVersion": BIDS_VERSION, "DatasetType": "raw"}
    write_json(view / DESCRIPTION, name)
    write_text(view / "README", f"{ALTERED}\n")

    def below_top(file: StoredFile) -> Path:
        return Path(os.path.relpath(layout.root / file.path, layout.top))

    for case in cases:
        key, image = next(iter(case.images.items()))
        staging = staged[key].parents[len(below_top(image).parts) - 1] if staged else layout.top
        places = {in_view(case, file): file for file in case.files}
        places |= {extra_in_view(name, file): file for name, file in case.extras.items()}
        for place, file in places.items():
            source = staging / below_top(file)
            copy_checked(source if source.exists() else layout.root / file.path, view / place, file)


def write_channels(view: Path, case: Case, images: Sequence[Path]) -> None:
    """Put a view's images into one flat folder too, named as nnU-Net has them."""
    for number, image in enumerate(images):
        copy(view / image, view / CHANNELS / f"{case.base}_{number:04d}.nii.gz")


def copy_checked(source: Path, target: Path, file: StoredFile) -> None:
    if copy(source, target) != file.sha256:
        raise DataError(f"{source}: has changed since it was written; make the cases again")

"""A launch's private folders: copies of its cases going in, and the tool's files coming out."""

from __future__ import annotations

import glob
import math
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import nibabel as nib
from isal import igzip

from bidsgate.errors import DataError
from bidsgate.results.cases import Case, StoredFile, digest
from bidsgate.runners.base import Workspace
from bidsgate.storage.cases import ALTERED
from bidsgate.storage.datasets import BIDS_VERSION, DESCRIPTION
from bidsgate.storage.files import require_file, write_chunks, write_text, writing
from bidsgate.storage.images import UNREADABLE, read_values, strip_extension
from bidsgate.storage.layout import Layout, folder_of
from bidsgate.storage.records import write_json

_DAMAGED: tuple[type[Exception], ...] = (*UNREADABLE, nib.filebasedimages.ImageFileError)
_BOOKKEEPING = (DESCRIPTION, "README", "README.md", "CHANGES", "LICENSE")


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
    return folder_of(case) / Path(file.path).name


def write_view(
    view: Path, layout: Layout, cases: Sequence[Case], paths: Mapping[str, Path] | None
) -> None:
    """A raw BIDS dataset of just these cases. They are copies, so the tool may write to them."""
    name = {"Name": "Cases", "BIDSVersion": BIDS_VERSION, "DatasetType": "raw"}
    write_json(view / DESCRIPTION, name)
    write_text(view / "README", f"{ALTERED}\n")
    for case in cases:
        for modality, image in case.images.items():
            source = paths[modality] if paths else layout.root / image.path
            sidecar = source.with_name(f"{strip_extension(source.name)}.json")
            copy_checked(source, view / in_view(case, image), image)
            copy_checked(sidecar, view / in_view(case, image.sidecar), image.sidecar)


def copy_checked(source: Path, target: Path, file: StoredFile) -> None:
    with require_file(source).open("rb") as opened:
        copied = write_chunks(target, iter(lambda: opened.read(2**20), b""))
    if copied != file.sha256:
        raise DataError(f"{source}: has changed since it was written; make the cases again")


def settle_links(space: Workspace, seen_as: Workspace) -> None:
    """Make links to the launch's own folders outlive them. A container's others lead nowhere."""
    for link in [path for path in space.outputs.rglob("*") if path.is_symlink()]:
        seen = seen_as.outputs / link.parent.relative_to(space.outputs)
        target = Path(os.path.normpath(seen / link.readlink()))
        if target.is_relative_to(seen_as.outputs):
            link.unlink()
            link.symlink_to(os.path.relpath(target, seen))
        elif target.is_relative_to(seen_as.inputs):
            link.unlink()
            if (source := space.inputs / target.relative_to(seen_as.inputs)).is_file():
                shutil.copyfile(source, link)
        elif seen_as != space:
            link.unlink()


def checked_outputs(folder: Path, name: str | None) -> list[Path]:
    """The file that `name` matches, or else the tool's images or other files; all of them whole."""
    written = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and not (path.name in _BOOKKEEPING or path.name.startswith(".") or path.suffix == ".log")
    ]
    if name is None:
        images = [path for path in written if strip_extension(path.name) is not None]
        for path in images:
            _check_whole(path)
        if kept := images or [path for path in written if path.stat().st_size]:
            return kept
        raise DataError("the tool wrote nothing; it must write to {out}, or into {out_dir}")
    matches = sorted(folder.glob("*".join(map(glob.escape, name.split("*")))))
    if len(matches) != 1:
        others = [path.relative_to(folder).as_posix() for path in matches or written]
        listed = ", ".join(others[:5]) + (", …" if len(others) > 5 else "")
        if not others:
            raise DataError(f"the tool wrote nothing, though {name} was expected")
        raise DataError(
            f"the tool wrote {listed}, but not {'just one ' if matches else ''}{name}; "
            "name the file to score with --tool-output"
        )
    if matches[0].is_dir():  # the tool took {out} for a folder
        checked_outputs(matches[0], None)
    elif not require_file(matches[0]).stat().st_size:
        raise DataError(f"the tool left {name} empty")
    elif strip_extension(matches[0].name) is not None:
        read_values(matches[0])
    return matches


def _check_whole(path: Path) -> None:
    """Only its length is checked, since a tool's other images may be of kinds we do not read."""
    try:
        with igzip.open(path) if path.suffix in (".gz", ".mgz") else path.open("rb") as file:
            length = sum(map(len, iter(lambda: file.read(2**20), b"")))
        voxels = nib.load(path).dataobj  # type: ignore[attr-defined]
        if length < voxels.offset + voxels.dtype.itemsize * math.prod(voxels.shape):
            raise EOFError("fewer voxels than its header states")
    except _DAMAGED as error:
        raise DataError(f"the tool left {path.name} cut off or damaged ({error})") from error

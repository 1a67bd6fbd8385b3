"""The files that a launch has written: whose they are, whether they are whole, what they hold."""

from __future__ import annotations

import glob
import math
import os
import re
import shutil
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
from isal import igzip

from bidsgate.errors import DataError, NeedsOptionError
from bidsgate.imaging import Array
from bidsgate.runners.base import Workspace
from bidsgate.storage.datasets import DESCRIPTION
from bidsgate.storage.files import require_file
from bidsgate.storage.images import UNREADABLE, strip_extension

_DAMAGED: tuple[type[Exception], ...] = (*UNREADABLE, nib.filebasedimages.ImageFileError)
_BOOKKEEPING = (DESCRIPTION, "README", "README.md", "CHANGES", "LICENSE")
_NUMBER = re.compile(rb"-?\d{1,15}(?:\.\d+)?(?:[eE][-+]?\d\d?)?")
_PASSING = rb"(?m)^#.*|bidsgate-\w{12}-\w+"  # comments, which hold dates, and a launch's folder
_SAMPLED = 2**24  # voxels of a file that are kept to measure a difference; all go into its checksum


def files_in(folder: Path) -> list[Path]:
    """Every file and link below it."""
    return sorted(path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())


def is_image(path: Path) -> bool:
    return strip_extension(path.name) is not None


def size_of(path: Path) -> int:
    """A file's bytes; 0 for a folder."""
    return 0 if path.is_dir() else path.stat().st_size


def settle_links(space: Workspace, seen_as: Workspace) -> None:
    """Make links to the launch's own folders outlive them. A container's others lead nowhere."""
    for link in [path for path in space.outputs.rglob("*") if path.is_symlink()]:
        seen = seen_as.outputs / link.parent.relative_to(space.outputs)
        target = Path(os.path.normpath(seen / link.readlink()))
        if target.is_relative_to(seen_as.outputs):
            link.unlink()
            link.symlink_to(os.path.relpath(target, seen))
        elif target.is_relative_to(seen_as.root):
            link.unlink()
            source = (space.root / target.relative_to(seen_as.root)).resolve()
            if source.is_file() and source.is_relative_to(space.root.resolve()):
                shutil.copyfile(source, link)
        elif seen_as != space:
            link.unlink()


def split_batch(outputs: Path, subject: str, own: Path) -> None:
    """Copy to `own` the files whose path has this subject's label, and the dataset's own."""
    label = re.compile(rf"(?<![A-Za-z0-9+]){re.escape(subject[4:])}(?![A-Za-z0-9+])")
    own.mkdir()
    for path in filter(Path.is_file, files_in(outputs)):
        within = path.relative_to(outputs)
        is_inherited = path.parent == outputs and path.suffix == ".json" and "sub-" not in path.name
        if label.search(within.as_posix()) or str(within) in _BOOKKEEPING or is_inherited:
            (own / within).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, own / within)


def checked_outputs(folder: Path, name: str | None) -> list[Path]:
    """The file that `name` matches, or else the tool's images or other files; all of them whole."""
    written = [
        path
        for path in files_in(folder)
        if path.is_file()
        and not (path.name in _BOOKKEEPING or path.name.startswith(".") or path.suffix == ".log")
    ]
    if name is None:
        images = list(filter(is_image, written))
        for path in images:
            _check_whole(path)
        kept = images or [path for path in written if path.stat().st_size]
        if kept:
            return kept
        raise DataError("the tool wrote nothing; it must write to {out}, or into {out_dir}")
    matches = sorted(folder.glob("*".join(map(glob.escape, name.split("*")))))
    if len(matches) != 1:
        others = [path.relative_to(folder).as_posix() for path in matches or written]
        listed = ", ".join(others[:5]) + (", …" if len(others) > 5 else "")
        if not others:
            raise DataError(f"the tool wrote nothing, though {name} was expected")
        raise NeedsOptionError(
            f"the tool wrote {listed}, but not {'just one ' if matches else ''}{name}; "
            "name the file to score with --tool-output"
        )
    (path,) = matches
    if path.is_dir():  # the tool took {out} for a folder
        checked_outputs(path, None)
    elif not require_file(path).stat().st_size:
        raise DataError(f"the tool left {name} empty")
    elif is_image(path) and _is_numbers(path):  # {out} is named before the kind of tool is known
        return [path.rename(path.with_name(f"{strip_extension(path.name)}.txt"))]
    elif is_image(path):
        _check_whole(path)
    return [path]


def _is_numbers(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(2**16)
    return bool(re.fullmatch(rb"[^\x00-\x08]+", start) and _NUMBER.search(start))


def _chunks(path: Path) -> Iterator[bytes]:
    with igzip.open(path) if path.suffix in (".gz", ".mgz") else path.open("rb") as file:
        yield from iter(lambda: file.read(2**20), b"")


def _check_whole(path: Path) -> None:
    """Only its length is checked, since a tool's images may be of kinds that we do not read."""
    try:
        length = sum(map(len, _chunks(path)))
        voxels = nib.load(path).dataobj  # type: ignore[attr-defined]
        if length < voxels.offset + voxels.dtype.itemsize * math.prod(voxels.shape):
            raise EOFError("fewer voxels than its header states")
    except _DAMAGED as error:
        raise DataError(f"the tool left {path.name} cut off or damaged ({error})") from error


@dataclass(frozen=True)
class _Values:
    frame: bytes
    """What must never vary: an image's grid, or the words of a table."""
    numbers: Array
    checksum: int
    is_table: bool = False


@dataclass(frozen=True)
class Content:
    """What a launch's files hold, apart from how they were packed and when."""

    files: dict[str, _Values]

    @property
    def is_blank(self) -> bool:
        return not any(each.numbers.any() for each in self.files.values())

    def equals(self, other: Content) -> bool:
        return self._frames() == other._frames() and all(
            each.checksum == other.files[name].checksum for name, each in self.files.items()
        )

    def is_near(self, first: Content, second: Content, factor: float) -> bool:
        """Whether it differs from two runs of a random tool by no more than they explain."""
        if not self._frames() == first._frames() == second._frames() or first.equals(second):
            return False
        for name, own in self.files.items():
            one, two = first.files[name].numbers, second.files[name].numbers
            apart, noise = (
                np.abs(np.subtract(one, n, dtype=np.float32)) for n in (own.numbers, two)
            )
            if apart.sum() > factor * noise.sum() or (own.is_table and apart[noise == 0].any()):
                return False
        return True

    def _frames(self) -> dict[str, bytes]:
        return {name: each.frame for name, each in self.files.items()}


def read_content(folder: Path, names: Iterable[str]) -> Content:
    """Of these files and folders within it."""
    paths = [folder / name for name in names]
    paths = [each for path in paths for each in (files_in(path) if path.is_dir() else [path])]
    try:
        return Content({str(path.relative_to(folder)): _values(path) for path in paths})
    except _DAMAGED as error:
        raise DataError(f"{folder}: cannot be read ({error}); run with --rerun") from error


def _values(path: Path) -> _Values:
    if not is_image(path):
        text = re.sub(_PASSING, b"", path.read_bytes())
        numbers = np.array(_NUMBER.findall(text), dtype=float)
        return _Values(_NUMBER.sub(b"", text), numbers, zlib.crc32(text), is_table=True)
    image = nib.load(path)
    voxels = np.asarray(image.dataobj).ravel(order="F")  # type: ignore[attr-defined]
    voxels = voxels.view(np.uint8) if voxels.dtype.names else voxels  # colours
    frame = f"{image.shape} {np.round(getattr(image, 'affine', 0), 3) + 0}"  # type: ignore[attr-defined]
    sample = np.nan_to_num(voxels[:: 1 + voxels.size // _SAMPLED])
    return _Values(frame.encode(), sample, zlib.crc32(voxels.view(np.uint8).data))

"""`{in_dir}` as a challenge's containers expect it, and their outputs under our names."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from bidsgate.errors import DataError
from bidsgate.storage.files import copy, writing
from bidsgate.storage.images import strip_extension
from bidsgate.storage.tool_outputs import files_in

EXTENSIONS = (".nii.gz", ".mha", ".json")
"""What a preset's `files` can be: the image, the image as MetaImage, and its sidecar."""


def number_of(place: int) -> str:
    """What stands for a case in a preset's file names, by its place in the launch."""
    return f"{place + 1:05d}"


def write_case_folder(folder: Path, images: Mapping[str, Path], place: int) -> None:
    """`images` are a case's files, by the names that they are to have within the folder."""
    for name, image in images.items():
        target = folder / name.replace("{number}", number_of(place))
        if name.endswith(".json"):
            copy(image.with_name(f"{strip_extension(image.name)}.json"), target)
        elif name.endswith(".mha"):
            _convert(image, target)
        else:
            copy(image, target)


def name_outputs(outputs: Path, bases: list[str]) -> None:
    """Make the tool's images NIfTI files, and put each case's name before those with its number."""
    for path in files_in(outputs):
        if path.suffix == ".mha":
            converted = path.with_suffix(".nii.gz")
            _convert(path, converted)
            path.unlink()
            path = converted
        numbers = re.findall(r"\d+", path.relative_to(outputs).as_posix())
        for place, base in enumerate(bases):
            if number_of(place) in numbers:
                path.rename(path.with_name(f"{base}_{path.name}"))
                break


def _convert(source: Path, target: Path) -> None:
    import SimpleITK as sitk

    with writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
    try:
        image = sitk.ReadImage(source)
        for key in image.GetMetaDataKeys():  # or ITK warns of each that the other format lacks
            image.EraseMetaData(key)
        sitk.WriteImage(image, target)
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[-1]
        raise DataError(f"{source.name}: cannot be written as {target.name} ({cause})") from error

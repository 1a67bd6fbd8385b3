"""Reading `--lesion-library`: as shapes for injected lesions, or as maps for virtual patients."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from bidsgate.engine.source import Source
from bidsgate.errors import DataError
from bidsgate.settings.lesions import LibrarySettings
from bidsgate.storage.patterns import Pattern
from bidsgate.storage.segmentations import read_segmentation
from bidsgate.transforms.lesions.shapes import Library, ShapeSource, irregular
from bidsgate.transforms.virtual import LesionMap, shipped_maps

_KEY = "lesion_library:"
# Each file's SHA-256 and path. The caches are keyed on these, so that all scans share one reading.
_Files = tuple[tuple[str, Path], ...]


def inputs(settings: LibrarySettings) -> Mapping[str, Path]:
    """The library's masks, for `Maker.other_inputs`."""
    if not settings.lesion_library:
        return {}
    masks = Pattern(settings.lesion_library, "lesion_library").all_files()
    return {f"{_KEY}{number}": path for number, path in enumerate(masks, 1)}


def shapes(source: Source) -> ShapeSource:
    """The shapes of the library's lesions or, if none was given, irregular ones."""
    files = _files(source)
    if not files:
        return irregular
    return _shapes(files)


def lesion_maps(source: Source) -> Sequence[LesionMap]:
    """The library's maps, which must be in MNI space, or else the package's own."""
    files = _files(source)
    if not files:
        return shipped_maps()
    return _maps_in_mni_space(files)


def _files(source: Source) -> _Files:
    """In an order that no renaming changes."""
    keys = [key for key in source.inputs if key.startswith(_KEY)]
    return tuple(sorted((source.hashes[key], source.inputs[key]) for key in keys))


@lru_cache(maxsize=1)
def _read(files: _Files) -> dict[Path, LesionMap]:
    """The masks that mark something, each named by its hash."""
    maps = {}
    for sha256, path in files:
        each = LesionMap.of(sha256[:12], read_segmentation(path, option="lesion_library").marked)
        if each.indices.size:
            maps[path] = each
    if not maps:
        raise DataError(f"{files[0][1]}: is empty, like all of --lesion-library; give lesion masks")
    return maps


@lru_cache(maxsize=1)
def _shapes(files: _Files) -> Library:
    return Library(each.mask for each in _read(files).values())


@lru_cache(maxsize=1)
def _maps_in_mni_space(files: _Files) -> list[LesionMap]:
    maps = _read(files)
    for path, each in maps.items():
        if not each.in_mni_space:
            raise DataError(
                f"{path}: its lesions are not in the white matter of MNI space, as virtual "
                "patients need; register the mask to MNI152, or give --experiments lesions"
            )
    return list(maps.values())

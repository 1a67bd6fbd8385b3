"""An image's metadata, and the links in it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bidsgate.storage.case_names import entities
from bidsgate.storage.datasets import DESCRIPTION
from bidsgate.storage.images import strip_extension
from bidsgate.storage.names import suffix_of
from bidsgate.storage.records import read_json

_DEEPEST = 5  # folders below a dataset's root, as in node-run/sub-01/ses-1/func


@dataclass(frozen=True)
class Sidecars:
    """A dataset's metadata, read image by image: in pybids, one malformed file stops every scan."""

    root: Path
    _listed: dict[Path, list[str]] = field(default_factory=dict)

    def of(self, path: Path) -> dict[str, Any]:
        """By the inheritance principle: the nearest sidecar wins."""
        metadata: dict[str, Any] = {}
        for sidecar in self.paths_of(path):
            metadata |= read_json(sidecar)
        return metadata

    def paths_of(self, path: Path) -> list[Path]:
        """The sidecars that apply to an image, the nearest last."""
        folders = [self.root / level for level in reversed(path.relative_to(self.root).parents)]
        return [
            folder / name for folder in folders for name in self._in(folder) if _applies(name, path)
        ]

    def _in(self, folder: Path) -> list[str]:
        if folder not in self._listed:
            names = os.listdir(folder)  # noqa: PTH208 (names are enough, and far quicker)
            found = sorted(n for n in names if n.endswith(".json") and not n.startswith("."))
            self._listed[folder] = sorted(found, key=len)
        return self._listed[folder]


def _applies(sidecar: str, image: Path) -> bool:
    stem = sidecar.removesuffix(".json")
    if stem == strip_extension(image.name):
        return True
    *pairs, suffix = stem.split("_")
    is_bids_name = all("-" in pair for pair in pairs)
    agrees = entities(stem).items() <= entities(image.name).items()
    return is_bids_name and agrees and suffix == suffix_of(image)


def derivative_root(output: Path) -> Path:
    """The dataset that a tool's output belongs to, whether or not it has a description."""
    folders = output.parents[:_DEEPEST]
    for folder in folders:
        # Raw data may hold derivatives/, but pass nothing on to them.
        if folder.name == "derivatives":
            break
        if (folder / DESCRIPTION).is_file():
            return folder
    subjects = [folder for folder in folders if folder.name.startswith("sub-")]
    return subjects[-1].parent if subjects else output.parent


def inherited_sidecars(outputs: Iterable[Path]) -> list[Path]:
    """Those that apply to any image among a tool's outputs."""
    images = [path for path in outputs if strip_extension(path.name)]
    datasets = {root: Sidecars(root) for root in map(derivative_root, images)}
    return sorted({each for p in images for each in datasets[derivative_root(p)].paths_of(p)})


def output_metadata(output: Path) -> dict[str, Any]:
    """Inheritance holds for derivatives too."""
    return Sidecars(derivative_root(output)).of(output)


def links(metadata: Mapping[str, Any], key: str) -> list[str]:
    """A field that may be one text or a list of them."""
    value = metadata.get(key, [])
    values = value if isinstance(value, list) else [value]
    return [each for each in values if isinstance(each, str)]

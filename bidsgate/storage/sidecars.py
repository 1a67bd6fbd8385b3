"""An image's metadata, and the links in it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bidsgate.storage.names import suffix_of
from bidsgate.storage.patterns import entities
from bidsgate.storage.records import read_json


@dataclass(frozen=True)
class Sidecars:
    """A dataset's metadata, read image by image: in pybids, one malformed file stops every scan."""

    root: Path
    _listed: dict[Path, list[str]] = field(default_factory=dict)

    def of(self, path: Path) -> dict[str, Any]:
        """By the inheritance principle: the nearest sidecar wins."""
        metadata: dict[str, Any] = {}
        for level in reversed(path.relative_to(self.root).parents):
            for name in self._in(self.root / level):
                same_suffix = name.split("_")[-1] == f"{suffix_of(path)}.json"
                if same_suffix and entities(name).items() <= entities(path.name).items():
                    metadata |= read_json(self.root / level / name)
        return metadata

    def _in(self, folder: Path) -> list[str]:
        if folder not in self._listed:
            names = os.listdir(folder)  # noqa: PTH208 (names are enough, and far quicker)
            found = sorted(n for n in names if n.endswith(".json") and not n.startswith("."))
            self._listed[folder] = sorted(found, key=len)
        return self._listed[folder]


def links(metadata: Mapping[str, Any], key: str) -> list[str]:
    """A field that may be one text or a list of them."""
    value = metadata.get(key, [])
    return [
        each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)
    ]

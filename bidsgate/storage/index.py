"""The images of a dataset that the selection asks for, found with pybids."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from bidsgate.errors import DataError
from bidsgate.storage.names import name_of
from bidsgate.storage.records import read_json
from bidsgate.storage.selection import ignored_in

Visit = tuple[str, str | None]
Query = dict[str, Any]

# Converters leave copies of the images in other folders, such as tmp_dcm2bids.
_PLACE = re.compile(r"sub-[^/]+/(ses-[^/]+/)?[^/]+/sub-[^/]+")
_ASKED = ("subject", "session", "datatype", "suffix", "extension")
_LONG_NAMES = {
    "sub": "subject",
    "ses": "session",
    "acq": "acquisition",
    "ce": "ceagent",
    "rec": "reconstruction",
    "dir": "direction",
}


def visit_of(path: Path) -> Visit:
    name = name_of(path.name)
    return name.subject, name.session


def read_filters(path: Path | None, keys: Collection[str]) -> dict[str, Query | None]:
    """A filter file's entities under those of its keys that concern us, in pybids's names."""
    if path is None:
        return {}
    given = {key.strip().lower(): value for key, value in read_json(path).items()}
    filters = {key: given[key] for key in keys if key in given}
    if not filters or not all(isinstance(each, dict | None) for each in filters.values()):
        raise DataError(
            f"{path}: expected entities under {', '.join(sorted(keys))}, as in "
            '{"t1w": {"acquisition": "mprage"}}'
        )
    return {
        key: query and {_LONG_NAMES.get(k.lower(), k.lower()): v for k, v in query.items()}
        for key, query in filters.items()
    }


class Index:
    """Of `subset`, which links to some of `root`. Paths come back within `root`."""

    def __init__(self, subset: Path, root: Path, filter_file: Path | None) -> None:
        # pybids looks for the home folder as it loads, and a container's user may have none.
        if os.path.expanduser("~") == "~":  # noqa: PTH111 (never raises)
            os.environ["HOME"] = "/"
        from bids.layout import BIDSLayout, BIDSLayoutIndexer

        indexer = BIDSLayoutIndexer(validate=False, index_metadata=False)
        config = ["bids", "derivatives"] if filter_file else [_plain_config()]
        self._layout = BIDSLayout(subset, validate=False, indexer=indexer, config=config)
        self._subset, self._root, self._filter_file = subset, root, filter_file
        self._ignored = ignored_in(root)

    def images(self, query: Mapping[str, Any]) -> list[Path]:
        wanted = {"extension": [".nii", ".nii.gz"]} | {k: _value(k, v) for k, v in query.items()}
        try:
            found = self._layout.get(return_type="filename", **wanted)
        except (ValueError, TypeError) as error:
            raise DataError(f"{self._filter_file}: {str(error).split('. ')[0]}; mend it") from error
        names = sorted(Path(name).relative_to(self._subset).as_posix() for name in found)
        return [self._root / n for n in names if _PLACE.fullmatch(n) and not self._ignored(n)]


def _plain_config() -> dict[str, Any]:
    """Of pybids's entities, those that we ask for. Each takes time to set up, and for each file."""
    from bids.config import get_option

    entities = read_json(Path(get_option("config_paths")["bids"]))["entities"]
    return {"name": "bids", "entities": [each for each in entities if each["name"] in _ASKED]}


def _value(entity: str, value: Any) -> Any:
    from bids.layout import Query

    if isinstance(value, list):
        return [_value(entity, each) for each in value]
    if value is None or value == "*":
        return Query.NONE if value is None else Query.ANY
    return str(value).removeprefix(f"{entity[:3]}-") if entity in ("subject", "session") else value

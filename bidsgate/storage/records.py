"""Reading and writing JSON."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from bidsgate.errors import DataError
from bidsgate.input_bounds import MAX_JSON_BYTES
from bidsgate.storage.files import read_text, write_text

if TYPE_CHECKING:
    from bidsgate.results.base import Record

R = TypeVar("R", bound="Record")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        for key, value in pairs:
            if found[key] != value:
                raise ValueError(f"the key {key!r} has two different values")
    return found


def read_json(path: Path) -> dict[str, Any]:
    """A file's JSON object."""
    text = read_text(path, MAX_JSON_BYTES)
    try:
        content = json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path}: not valid JSON ({error}); mend it") from error
    if not isinstance(content, dict):
        raise DataError(f"{path}: holds no JSON object; it must start with {{ and end with }}")
    return content


def write_json(path: Path, content: dict[str, Any]) -> str:
    """Write an object that is not one of our records, such as a BIDS sidecar."""
    return write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


def read_record(path: Path, kind: type[R], content: dict[str, Any] | None = None) -> R:
    """A saved record, checked against its schema. `content` is its JSON, if that has been read."""
    from pydantic import ValidationError

    try:
        return kind.model_validate(content or read_json(path))
    except ValidationError as error:
        first = error.errors()[0]
        if first["loc"] == ("format_version",) and isinstance(first["input"], int):
            raise DataError(
                f"{path}: has format version {first['input']!r}; upgrade bidsgate to read it"
            ) from error
        where = ".".join(map(str, first["loc"]))
        raise DataError(
            f"{path}: not what is expected here ({where}: {first['msg']}); "
            f"give a {kind.__name__} file as bidsgate wrote it"
        ) from error


def write_record(path: Path, record: Record) -> str:
    return write_text(path, record.model_dump_json(indent=1) + "\n")

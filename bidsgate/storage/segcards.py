"""A segcard's JSON file, which holds no picture and stays small however many scans it has."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from isal import igzip
from isal.igzip_lib import IsalError
from pydantic_core import from_json, to_json

from bidsgate.errors import DataError, MissingInputError
from bidsgate.input_bounds import MAX_JSON_BYTES
from bidsgate.results.base import Scores, picture_fields
from bidsgate.results.card import Details, Segcard
from bidsgate.storage.files import sha256, write_chunks, writing
from bidsgate.storage.records import read_record, write_record

_INLINE_BYTES = 9_000_000
_INDENTED_SIZE = 1.7  # of indented JSON, over the same without spaces
_DETAILS = ".details.json.gz"
_PICTURES = ".pictures.gz"


def write_segcard(path: Path, card: Segcard, scores: Mapping[str, Scores[Any, Any]]) -> Segcard:
    """The pictures of `scores` go to a file of their own, which the card can do without."""
    assert card.details
    pictures = to_json(
        {
            name: each.model_dump(include=picture_fields(type(each)), exclude_none=True)
            for name, each in scores.items()
        }
    )
    digest = _keep(path.with_suffix(_PICTURES), pictures if b"data:image/" in pictures else None)
    details = card.details.model_dump_json().encode()
    card = card.model_copy(update={"pictures_sha256": digest})
    is_large = len(details) * _INDENTED_SIZE > _INLINE_BYTES
    digest = _keep(path.with_suffix(_DETAILS), details if is_large else None)
    apart = {"details": None, "details_sha256": digest} if is_large else {}
    write_record(path, card.model_copy(update=apart))
    return card


def read_segcard(
    path: Path, content: dict[str, Any] | None = None, pictures: bool = True
) -> tuple[Segcard, Details]:
    """With `pictures`, the details have theirs again, if the file of those is beside the card."""
    card, beside = read_record(path, Segcard, content), path.with_suffix(_DETAILS)
    if not card.details and not beside.exists():
        raise MissingInputError(
            f"{path}: its results by scan are in {beside.name}, which is not beside it; copy both"
        )
    if not card.details and sha256(beside) != card.details_sha256:
        raise DataError(f"{beside}: not the file that {path.name} was written with; copy both")
    try:
        details = card.details or Details.model_validate_json(_unzipped(beside))
        beside = path.with_suffix(_PICTURES)
        if pictures and beside.is_file() and sha256(beside) == card.pictures_sha256:
            _restore(details.scores, from_json(_unzipped(beside)))
    except (OSError, EOFError, ValueError, IsalError) as error:  # type: ignore[misc]
        raise DataError(f"{beside}: cannot be read; make the card again") from error
    return card, details


def _keep(path: Path, content: bytes | None) -> str | None:
    """Write a file and return its digest, or remove an earlier card's."""
    if content is not None:
        return write_chunks(path, [igzip.compress(content, 1, mtime=0)])
    with writing(path):
        path.unlink(missing_ok=True)
    return None


def _unzipped(path: Path) -> bytes:
    with igzip.open(path) as file:
        return file.read(MAX_JSON_BYTES)


def _restore(content: Any, pictures: Any) -> Any:
    """Put the pictures back into the content, which has the same shape around them."""
    if isinstance(content, dict) and isinstance(pictures, dict):
        content.update({key: _restore(content.get(key), each) for key, each in pictures.items()})
    elif content and isinstance(content, list) and isinstance(pictures, list):
        return [_restore(*both) for both in zip(content, pictures, strict=True)]
    return content or pictures

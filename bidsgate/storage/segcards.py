"""A segcard's JSON file, which stays small enough to send however many scans it has."""

from __future__ import annotations

from pathlib import Path

from isal import igzip
from isal.igzip_lib import IsalError

from bidsgate.errors import DataError, MissingInputError
from bidsgate.input_bounds import MAX_JSON_BYTES
from bidsgate.results.card import Details, Segcard
from bidsgate.storage.files import sha256, write_chunks, write_text, writing
from bidsgate.storage.records import read_record, write_record

_INLINE_BYTES = 9_000_000


def _details_path(card_path: Path) -> Path:
    return card_path.with_suffix(".details.json.gz")


def write_segcard(path: Path, card: Segcard) -> None:
    assert card.details
    beside = _details_path(path)
    details = card.details.model_dump_json().encode()
    if len(details) < _INLINE_BYTES:
        text = card.model_dump_json(indent=1) + "\n"
        if len(text.encode()) <= _INLINE_BYTES:
            write_text(path, text)
            with writing(beside):
                beside.unlink(missing_ok=True)
            return
    digest = write_chunks(beside, [igzip.compress(details, mtime=0)])
    write_record(path, card.model_copy(update={"details": None, "details_sha256": digest}))


def read_segcard(path: Path) -> tuple[Segcard, Details]:
    card, beside = read_record(path, Segcard), _details_path(path)
    if card.details:
        return card, card.details
    if not beside.exists():
        raise MissingInputError(
            f"{path}: its results by scan are in {beside.name}, which is not beside it; copy both"
        )
    if sha256(beside) != card.details_sha256:
        raise DataError(f"{beside}: not the file that {path.name} was written with; copy both")
    try:
        with igzip.open(beside) as file:
            return card, Details.model_validate_json(file.read(MAX_JSON_BYTES))
    except (OSError, EOFError, ValueError, IsalError) as error:  # type: ignore[misc]
        raise DataError(f"{beside}: cannot be read; make the card again") from error

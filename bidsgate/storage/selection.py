"""The part of a BIDS dataset that a job was asked for."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bidsgate.errors import MissingInputError, NothingSelectedError, UsageError
from bidsgate.input_bounds import MAX_TABLE_BYTES
from bidsgate.settings.channels import Channel
from bidsgate.storage.files import read_text, writing
from bidsgate.storage.tables import read_table

_COLUMNS = {
    "sub": ("participant_id", "participant", "subject", "subject_id"),
    "ses": ("session_id", "session"),
}
# Large, and not read; participants.tsv grows with the dataset.
_LEFT_OUT = ("derivatives", "sourcedata", "code")
_ABOUT_ALL_SUBJECTS = ("participants.tsv", "participants.json", "phenotype")


def labels(given: Sequence[str], entity: str) -> list[str]:
    """Labels as `sub-01`, from `01`, `sub-01`, or one file that lists them."""
    if len(given) == 1 and not _is_label(given[0], entity) and os.path.isfile(given[0]):  # noqa: PTH113
        given = _listed(Path(given[0]), entity)
        if not given:
            raise NothingSelectedError("the file of labels is empty; list one label a line")
    for label in given:
        if not _is_label(label, entity):
            raise UsageError(f"{label!r} is neither a label, such as 01 or {entity}-01, nor a file")
    return sorted({f"{entity}-{label.removeprefix(f'{entity}-')}" for label in given})


def _listed(path: Path, entity: str) -> list[str]:
    """Labels apart from each other, or a column of a table such as participants.tsv."""
    column = _COLUMNS[entity]
    words = [word for word in re.split(r"[\s,;\"]+", read_text(path, MAX_TABLE_BYTES)) if word]
    if not {word.lower() for word in words} & set(column):
        return words
    return [row.text(column[0]) for row in read_table(path, [column])]


def _is_label(text: str, entity: str) -> bool:
    return bool(re.fullmatch(rf"({entity}-)?[a-zA-Z0-9+]+", text))


def subjects_in(root: Path) -> list[str]:
    with os.scandir(root) as entries:
        return sorted(e.name for e in entries if e.name.startswith("sub-") and e.is_dir())


def has_images(root: Path, channels: Sequence[Channel]) -> bool:
    """Whether any subject has a file with the suffix of one of these channels."""
    suffixes = [suffix for each in channels for suffix in (each.suffix, *each.other_suffixes)]
    endings = tuple(f"_{suffix}.nii{packed}" for suffix in suffixes for packed in ("", ".gz"))
    for datatype in {channel.datatype for channel in channels}:
        for visit in ("sub-*", "sub-*/ses-*"):
            if any(path.name.endswith(endings) for path in root.glob(f"{visit}/{datatype}/sub-*")):
                return True
    return False


def ignored_in(root: Path) -> Callable[[str], bool]:
    """Whether a path within a dataset is named by its .bidsignore."""
    if not (root / ".bidsignore").exists():
        return lambda path: False
    from pathspec import GitIgnoreSpec

    lines = read_text(root / ".bidsignore", MAX_TABLE_BYTES).splitlines()
    return GitIgnoreSpec.from_lines(lines).match_file


@contextmanager
def linked_subset(root: Path, subjects: Sequence[str]) -> Iterator[Path]:
    """A temporary dataset of links to the top-level files and to some subjects (or to all).

    The indexer and the validator walk all that they are given, so this makes one subject out of
    thousands as quick as one out of ten.
    """
    if not root.is_dir():
        raise MissingInputError(f"{root}: no such folder; give the root of a BIDS dataset")
    absent = [subject for subject in subjects if not (root / subject).is_dir()]
    if absent:
        raise NothingSelectedError(f"{root} has no {', '.join(absent)}; check the labels")
    left_out = list(_LEFT_OUT)
    if subjects:
        left_out += _ABOUT_ALL_SUBJECTS
    names = [
        name
        for name in os.listdir(root)  # noqa: PTH208 (names are enough, and far quicker)
        if name not in left_out
        and (name == ".bidsignore" or not name.startswith("."))
        and not (subjects and name.startswith("sub-"))
    ]
    with writing(Path("the temporary folder (TMPDIR)")):
        temporary = tempfile.TemporaryDirectory(prefix="bidsgate-")
    with temporary as folder:
        for name in (*names, *subjects):
            Path(folder, name).symlink_to(root.absolute() / name)
        yield Path(folder).resolve()

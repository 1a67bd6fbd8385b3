"""Replacing what a launch wrote, in a folder where the user may keep files too."""

from __future__ import annotations

import logging
import shutil
import tempfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from bidsgate.results.cases import digest
from bidsgate.results.launches import Inventory
from bidsgate.storage.files import sha256
from bidsgate.storage.records import read_record, write_record
from bidsgate.storage.tool_outputs import files_in, is_image

log = logging.getLogger("bidsgate")


def _marks(folder: Path) -> dict[str, str]:
    def mark(path: Path) -> str:
        if path.is_symlink():
            return digest([str(path.readlink())])
        return sha256(path) if path.is_file() else ""

    return {path.relative_to(folder).as_posix(): mark(path) for path in files_in(folder)}


def replace_own(folder: Path, staged: Path, inventory: Path, record: Path, searched: bool) -> None:
    """Move the staged files in, and delete only those that the inventory lists, unchanged.

    Others stay where they are. One that is in the way is set aside, as is an image in a folder that
    is `searched` for the output. The launch's record goes before any file does.
    """
    new, there = _marks(staged), _marks(folder)
    if inventory.exists():
        ours = set(read_record(inventory, Inventory).files)
    else:  # before there were inventories, the record came last. A move changes only the ctime
        ended = record.stat().st_mtime_ns if record.exists() else 0
        ours = {each for each in there.items() if (folder / each[0]).lstat().st_ctime_ns <= ended}
    write_record(inventory, Inventory(files=sorted({*ours, *new.items()})))
    record.unlink(missing_ok=True)
    in_the_way = []
    for name, mark in there.items():
        if (name, mark) in ours:
            (folder / name).unlink()
        elif _collides(name, staged, new) or (searched and is_image(Path(name))):
            in_the_way.append(folder / name)
    set_aside(in_the_way, folder, inventory.parent)
    for parent in sorted({p for name in there for p in Path(name).parents}, reverse=True):
        with suppress(OSError):  # it holds something of the user's
            (folder / parent).rmdir()
    if folder.exists():
        shutil.copytree(staged, folder, symlinks=True, dirs_exist_ok=True)
    else:
        staged.rename(folder)
    if not ours <= set(new.items()):
        write_record(inventory, Inventory(files=sorted(new.items())))


def _collides(name: str, staged: Path, new: Collection[str]) -> bool:
    return name in new or (staged / name).is_dir() or any(str(p) in new for p in Path(name).parents)


def set_aside(paths: Collection[Path], below: Path, logs: Path) -> None:
    """Into a new hidden folder among the logs, where no search for outputs finds them."""
    if paths:
        aside = Path(tempfile.mkdtemp(prefix=f".kept-{below.name}-", dir=logs))
        for path in paths:
            target = aside / path.relative_to(below)
            target.parent.mkdir(parents=True, exist_ok=True)
            path.rename(target)
            log.warning("%s is not as bidsgate wrote it, and has been moved to %s", path, aside)

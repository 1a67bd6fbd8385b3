"""Files that are whole or absent, and their hashes."""

from __future__ import annotations

import errno
import hashlib
import os
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bidsgate.errors import CannotCreateError, DataError, MissingInputError, StorageError

TEMPORARY = ".partial-"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write at `path` into an error with a remedy."""
    try:
        yield
    except OSError as error:
        cause = f"cannot write {path}: {error.strerror or error}"
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO):
            raise StorageError(f"{cause}; free some space and run the command again") from error
        raise CannotCreateError(f"{cause}; choose a folder that you may write to") from error


def temporary_name(path: Path) -> Path:
    """A hidden sibling that no other job uses, and that BIDS validators ignore."""
    return path.with_name(f"{TEMPORARY}{secrets.token_hex(4)}-{path.name[:180]}")


def write_chunks(path: Path, chunks: Iterable[bytes]) -> str:
    """Write through a hidden temporary and a rename, and return the file's SHA-256."""
    digest = hashlib.sha256()
    temporary = temporary_name(path)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with temporary.open("wb") as file:
                for chunk in chunks:
                    file.write(chunk)
                    digest.update(chunk)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    return digest.hexdigest()


def copy(source: Path, target: Path) -> str:
    """Copy a file's bytes, whole or not at all, and return their SHA-256."""
    with require_file(source).open("rb") as file:
        return write_chunks(target, iter(lambda: file.read(2**20), b""))


def write_text(path: Path, text: str) -> str:
    """Write UTF-8, whole or not at all, and return the file's SHA-256."""
    return write_chunks(path, [text.encode(errors="backslashreplace")])


def require_file(path: Path) -> Path:
    """The path, if it leads to a file that may be read."""
    if path.is_symlink() and not path.exists():
        raise MissingInputError(
            f"{path}: a link whose content is absent; fetch it (`datalad get` or `git annex get`), "
            "or mount the folder that it points to"
        )
    if not path.is_file():
        cause = "a folder, not a file" if path.is_dir() else "no such file"
        raise MissingInputError(f"{path}: {cause}; check the path")
    if not os.access(path, os.R_OK):
        raise MissingInputError(f"{path}: no permission to read it; ask its owner for access")
    return path


def read_text(path: Path, max_bytes: int) -> str:
    """A UTF-8 file's text, with or without a byte-order mark."""
    if require_file(path).stat().st_size > max_bytes:
        raise DataError(f"{path}: larger than the limit of {max_bytes >> 20} MiB; split it")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise DataError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def sha256(path: Path) -> str:
    with require_file(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_stem(name: str) -> str:
    """A user's name for something as a file name: itself if it is plain, and never another's."""
    plain = re.sub(r"[^\w.+-]+", "-", name).strip(".+-")[:80]
    if plain and plain == name:
        return name
    return f"{plain or 'tool'}-{hashlib.sha256(os.fsencode(name)).hexdigest()[:6]}"


def sweep(folder: Path, name: str = "*") -> None:
    """Delete the temporaries that a killed job left. The caller holds the lock on those files."""
    for path in folder.glob(f"{TEMPORARY}{'?' * 8}-{name}"):
        path.unlink(missing_ok=True)


def stamp(path: Path) -> str:
    """Text that changes whenever a file, or anything in a folder, does. Nothing is read."""
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    found = ((file, file.stat()) for file in files if file.is_file())
    return ";".join(f"{f}:{s.st_size}:{s.st_mtime_ns}:{s.st_ctime_ns}" for f, s in found)

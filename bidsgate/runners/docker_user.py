"""Making a container fit for a user whom its image does not know.

Docker adds no passwd entry, and the image's HOME, where tools keep weights and templates, belongs
to another user. Both are mended by one archive, which is unpacked into each new container.
"""

from __future__ import annotations

import io
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

USER = "bidsgate"


@contextmanager
def _archive(container: Any, path: str) -> Iterator[tarfile.TarFile | None]:
    import docker

    try:
        chunks = container.get_archive(path)[0]
    except docker.errors.NotFound:
        yield None
        return
    with tempfile.TemporaryFile() as file:
        file.writelines(chunks)
        file.seek(0)
        with tarfile.open(fileobj=file) as archive:
            yield archive


def read_accounts(container: Any, name: str) -> list[list[str]]:
    """The rows of /etc/passwd or /etc/group."""
    with _archive(container, f"/etc/{name}") as archive:
        file = archive.extractfile(name) if archive and archive.getmember(name).isfile() else None
        lines = file.read().decode(errors="surrogateescape").splitlines() if file else []
    return [line.split(":") for line in lines if line.count(":") > 2]


def home_of(user: str, passwd: Sequence[list[str]]) -> str:
    """Of an image's USER, which is a name or a number, and may have a group."""
    who = user.partition(":")[0] or "0"
    return next((row[5] for row in passwd if who in (row[0], row[2]) and len(row) > 5), "/root")


class Patch:
    """Writes the archive. Files that anyone may read stay in the image, and are not copied."""

    def __init__(self, file: IO[bytes], uid: int, gid: int, mounted: Sequence[Path]) -> None:
        self.archive = tarfile.open(fileobj=file, mode="w")  # noqa: SIM115
        self.uid, self.gid, self.mounted = uid, gid, mounted

    def accounts(self, name: str, rows: Sequence[list[str]], own: list[str]) -> None:
        if not any(row[2] == own[2] for row in rows):
            text = "".join(":".join(row) + "\n" for row in (*rows, own))
            member = tarfile.TarInfo(f"etc/{name}")
            content = text.encode(errors="surrogateescape")
            member.size = len(content)
            self._add(member, io.BytesIO(content))

    def own_folder(self, path: str) -> None:
        member = tarfile.TarInfo(path.lstrip("/"))
        member.type, member.mode, member.uid, member.gid = (
            tarfile.DIRTYPE,
            0o755,
            self.uid,
            self.gid,
        )
        self._add(member, None)

    def own_tree(self, container: Any, path: str) -> None:
        """Its folders, its private files, and small ones such as locks and settings."""
        self.own_folder(path)
        with _archive(container, path) as archive:
            for member in archive or ():
                name = str(Path(path).parent / member.name)
                if member.isdir():
                    self.own_folder(name)
                elif archive and member.isfile() and (member.size < 8192 or not member.mode & 4):
                    own = tarfile.TarInfo(name.lstrip("/"))
                    own.size, own.mode, own.mtime = member.size, member.mode & 0o777, member.mtime
                    own.uid, own.gid = self.uid, self.gid
                    self._add(own, archive.extractfile(member))

    def _add(self, member: tarfile.TarInfo, content: IO[bytes] | None) -> None:
        """Never within a mount, where it would be written to the user's own files."""
        if not any(map(Path("/", member.name).is_relative_to, self.mounted)):
            self.archive.addfile(member, content)

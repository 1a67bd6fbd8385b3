"""The files and variables that a command leads to, beyond those that its digest covers.

They are guesses, so they are kept apart from the digest: one that the tool itself writes to is
dropped. A change in any other makes a new release, whatever the tool then gives on one case.
"""

from __future__ import annotations

import glob
import hashlib
import os
import re
import shutil
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from bidsgate.runners.identity import MODELS, SCRIPTS, SETTINGS
from bidsgate.runners.python_code import code_behind, editable_code

_CODE = (*SCRIPTS, *MODELS, ".bin", ".pb", ".npy", ".mat", ".joblib", ".model", ".weights", ".so")
_NEVER = re.compile(r"/(proc|sys|dev|etc|s?bin|usr/s?bin)/.*|.*\.(log|out|err|md|lock)|/[^/]*")
_VARIABLE = re.compile(r"""(?:\$\{?|(?:environ|getenv)[.\w]*[(\[]["'])([A-Z][A-Z0-9_]+)""")
# These differ from job to job, or are secrets, and say nothing of the tool.
_PASSING = re.compile(
    r"SLURM|PBS|SGE|LSB|JOB|TASK|TMP|TEMP|PWD|HOST|CUDA|RANK|THREADS|DISPLAY|TERM|SHLVL|^PATH$"
    r"|^CI|GITHUB|TOKEN|KEY|PASS|SECRET"
)
# A folder's files that are chosen by case, as masks/{base}.nii.gz, which one case cannot check.
_HOLE = r"\$?\{\w+\}|\$\w+"
_BY_CASE = re.compile(
    rf"(?<![\w.~$/+}}-])[./]*\w[\w./+-]*/[\w.+-]*(?:{_HOLE})(?:{_HOLE}|[\w./+-])*"
)
_MOST_FILES, _MOST_FOLDERS, _SCRIPT_BYTES = 3000, 300, 2**18
_MOST_IN_A_FOLDER = 500
_HASHED_BYTES = 2**27  # larger files are known by their size and time


class Watch:
    """Of a command, the files that it names and its mounts, leaving out the `ignored` folders."""

    def __init__(
        self, command: str, named: Sequence[Path], folders: Sequence[Path], ignored: Sequence[Path]
    ) -> None:
        self._ignored = [path.resolve() for path in (*ignored, Path(__file__).parents[1])]
        self._variables: set[str] = set()
        self._seen: set[Path] = set()
        found = [*named, *(file for folder in folders for file in self._code_in(folder))]
        if command:
            found += self._led_to(command, Path.cwd(), shell=True)
            for path in islice(found, _MOST_FILES):  # it grows meanwhile
                found += self._behind(path, command)
        paths = dict.fromkeys(path.resolve() for path in found)
        kept = (path for path in paths if not self._is_ignored(path))
        self._stamps = {path: _stamp(path) for path in islice(kept, _MOST_FILES)}
        self._hashes = {str(path): _hash(path) for path in self._stamps}
        self._hashes |= {f"${name}": _short(os.environ.get(name, "")) for name in self._variables}
        self._first, self._lock = True, threading.Lock()

    @property
    def hashes(self) -> dict[str, str]:
        """By a digest of each path, since records name no folder."""
        return {_short(name): value for name, value in list(self._hashes.items())}

    def differs_from(self, earlier: Mapping[str, str]) -> str | None:
        """The first that both know, and that has changed."""
        hashes = self._hashes.items()
        return next((name for name, now in hashes if earlier.get(_short(name), now) != now), None)

    def edited(self) -> Path | None:
        """Code or weights that have changed since the first launch. Call it after each.

        Whatever else has changed is taken for the tool's own writing, and watched no longer.
        """
        with self._lock:
            changed = [path for path, stamp in self._stamps.items() if _stamp(path) != stamp]
            code = SCRIPTS if self._first else _CODE
            self._first = False
            for path in changed:
                runs = path.name == "RECORD" or (not path.suffix and os.access(path, os.X_OK))
                if (runs or path.name.lower().endswith(code)) and _hash(path) != self._hashes[
                    str(path)
                ]:
                    return path
                del self._stamps[path], self._hashes[str(path)]
        return None

    def _is_ignored(self, path: Path) -> bool:
        return bool(_NEVER.fullmatch(str(path))) or any(map(path.is_relative_to, self._ignored))

    def _behind(self, path: Path, command: str) -> list[Path]:
        """What a script names. An installed package is known by its record, not file by file."""
        if path in self._seen or self._is_ignored(path.resolve()):
            return []
        self._seen.add(path)
        with suppress(OSError), path.open("rb") as file:
            text = file.read(_SCRIPT_BYTES).decode(errors="replace")
            if path.name == "RECORD":
                return editable_code(path)
            if path.name.lower().endswith(SCRIPTS + SETTINGS) or text.startswith("#!"):
                shell = path.suffix.endswith("sh") or bool(re.match(r"#!.*sh\b", text))
                led_to = self._led_to(text, path.resolve().parent, shell)
                return [*led_to, *code_behind([path], text if shell else "")]
            return code_behind([path], command) if path.name.startswith("python") else []
        return []

    def _led_to(self, text: str, beside: Path, shell: bool) -> Iterator[Path]:
        self._variables |= {name for name in _VARIABLE.findall(text) if not _PASSING.search(name)}
        text = re.sub(r"(?m)^\s*#.*", "", text)
        for name in dict.fromkeys(re.sub(rf"({_HOLE})+", "*", n) for n in _BY_CASE.findall(text)):
            for root in dict.fromkeys([] if name.endswith("*") else [Path.cwd(), beside]):
                matches = (root / each for each in glob.iglob(name, root_dir=root))  # noqa: PTH207
                yield from filter(os.path.isfile, islice(matches, _MOST_FILES))
        quoted = re.findall(r"""["']([^"'\n]{1,255})["']""", text)
        for word in dict.fromkeys([*quoted, *(re.findall(r"[\w.~$/+-]+", text) * shell)]):
            name = os.path.expanduser(os.path.expandvars(word.replace("\0", "")))  # noqa: PTH111
            within = re.sub(r"^(\$\w+)?/", "", word)  # as in $here/inner.py
            paths = [Path(name), beside / name, beside / within] if re.search(r"\w", word) else []
            for path in dict.fromkeys(paths):
                if os.path.isfile(path):  # noqa: PTH113 (over-long names)
                    yield path
                elif os.path.isdir(path):  # noqa: PTH112
                    yield from islice(self._code_in(path), _MOST_IN_A_FOLDER)
            if shell and re.fullmatch(r"\w[\w.+-]+", word) and (program := shutil.which(word)):
                yield Path(program)

    def _code_in(self, folder: Path) -> Iterator[Path]:
        if (folder := folder.resolve()) in self._seen or self._is_ignored(folder):
            return
        self._seen.add(folder)
        for parent, folders, names in islice(os.walk(folder), _MOST_FOLDERS):
            folders[:] = sorted(
                name
                for name in folders
                if not (name.startswith((".", "__", "sub-")) or name.endswith("-packages"))
            )
            code = [Path(parent, name) for name in sorted(names) if name.lower().endswith(_CODE)]
            self._seen.update(code)
            yield from code


def _short(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def _stamp(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_size, status.st_mtime_ns
    return None


def _hash(path: Path) -> str:
    with suppress(OSError), path.open("rb") as file:
        if path.stat().st_size > _HASHED_BYTES:
            return _short(str(_stamp(path)))
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    return ""

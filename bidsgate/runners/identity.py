"""What a command names: its program, and the files that decide what it does."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from bidsgate.runners.base import Mount

SCRIPTS = (".py", ".sh", ".bash", ".csh", ".r", ".m", ".pl", ".jl", ".js", ".rb", ".jar", ".sif")
MODELS = (".pt", ".pth", ".ckpt", ".h5", ".keras", ".onnx", ".safetensors", ".pkl", ".npz")
SETTINGS = (".json", ".yaml", ".yml", ".toml", ".cfg", ".ini")
_STARTS_ANOTHER = re.compile(
    r"(python|pypy)[\d.]*|(ba|z|da|t?c)?sh|Rscript|perl|julia|node|env|nice|nohup|time|timeout|exec"
)


def _words(text: str) -> Iterator[tuple[str, bool]]:
    """Each word that is not written to, and whether it may be the program or its script."""
    lexer = shlex.shlex(text.replace("\\\n", "").replace("\n", ";"), None, True, True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        words = list(lexer)
    except ValueError:  # a quoted program in another language
        words = text.split()
    leading, previous = True, ""
    for word in words:
        if not word.strip(";&|()<>"):
            leading = leading or not set(word) & set("<>")
        elif ">" not in previous or previous.strip("&|>"):
            passed_over = re.match(r"\w+=|-|[\d.]+\w?$", word)
            yield word, leading and not passed_over
            if word != text and previous.endswith("c") and previous.startswith("-"):
                yield from _words(word)  # as in sh -c '...'
            leading = leading and bool(passed_over or _STARTS_ANOTHER.fullmatch(Path(word).name))
        previous = word


def program_name(text: str) -> str:
    """A name for the tool that a command runs.

    >>> program_name("cd /opt && nice python3 -u tools/segment.py {flair}")
    'segment'
    """
    for word, leading in _words(text):
        name = Path(word).name
        housekeeping = name in ("cd", "mkdir", "export", "set", "source", "echo", "module")
        plain = re.fullmatch(r"[\w.+-]+", name) and not housekeeping
        if leading and plain and not _STARTS_ANOTHER.fullmatch(name):
            return Path(name).stem if name.lower().endswith(SCRIPTS) else name
    return "tool"


def named_files(
    text: str, variables: Mapping[str, str], mounts: Sequence[Mount] | None = None
) -> list[Path]:
    """The programs, scripts, weights and settings that a command names, here or through mounts.

    Other files are left out: a log that the tool appends to must not make it another tool.
    """
    found = [m.source for m in mounts or () if not m.writable and m.source.is_file()]
    folder, previous = Path(), ""
    for word, leading in _words(text):
        name = word.rpartition("=")[2] if re.match(r"[\w-]+=", word) else word
        name = re.sub(r"\$\{?(\w+)\}?", lambda m: variables.get(m[1], m[0]), name)
        if mounts is None:
            name = os.path.expanduser(os.path.expandvars(name))  # noqa: PTH111 (never raises)
            on_path = leading and "/" not in name and shutil.which(name, path=variables.get("PATH"))
            paths = [folder / name, *([Path(on_path)] if on_path else [])]
            folder = folder / name if previous == "cd" else folder
        else:
            within = [m for m in mounts if Path(name).is_relative_to(m.target)]
            paths = [m.source / Path(name).relative_to(m.target) for m in within]
        previous = word
        found += [path for path in paths if _decides(path, leading)]
    return list(dict.fromkeys(found))


def _decides(path: Path, leading: bool) -> bool:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):  # noqa: PTH113 (over-long names)
        return False
    known = path.name.lower().endswith(SCRIPTS + MODELS + SETTINGS)
    return leading or known or (not path.suffix and os.access(path, os.X_OK))

"""The code behind a Python tool, whose script alone may not change from version to version."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

_IMPORT = re.compile(rb"^\s*(?:from\s+(\w+)|import\s+([\w., ]+))", re.MULTILINE)


def local_modules(folder: Path, names: Sequence[str]) -> list[Path]:
    """The files of those modules that lie in a folder, and of what they import from it."""
    found: list[Path] = []
    waiting = list(names)
    for name in waiting:
        for path in (folder / f"{name}.py", *sorted((folder / name).rglob("*.py"))):
            if path.is_file():
                found.append(path)
                waiting += [each for each in imported_by(path) if each not in waiting]
    return list(dict.fromkeys(found))


def imported_by(script: Path) -> list[str]:
    """The top-level modules that a Python script names; none for any other file."""
    with script.open("rb") as file:
        start = file.read(512)
        if script.suffix != ".py" and not (start.startswith(b"#!") and b"python" in start):
            return []
        lists = (b"".join(match) for match in _IMPORT.findall(start + file.read()))
    return [name for text in lists for name in re.findall(r"(?:^|, *)(\w+)", text.decode())]


def installed_records(program: Path, modules: Sequence[str]) -> Iterator[Path]:
    """The RECORD, with every file's hash, of each package that put a program or a module there."""
    starts = [f"bin/{program.name},", *(f"\n{name}{end}" for name in modules for end in "/.")]
    for record in sorted(program.parent.parent.glob("lib/python*/*-packages/*.dist-info/RECORD")):
        listed = "\n" + record.read_text(errors="replace")
        if any(start in listed for start in starts):
            yield record


def editable_code(record: Path) -> list[Path]:
    """The source of a package that was installed with `pip install -e`, which RECORD omits."""
    origin = record.with_name("direct_url.json")
    found = json.loads(origin.read_bytes()) if origin.is_file() else {}
    if not found.get("dir_info", {}).get("editable"):
        return []
    root = Path(unquote(urlsplit(found["url"]).path))
    packages = (*root.glob("*/__init__.py"), *root.glob("src/*/__init__.py"))
    below = (each.parent.rglob("*.py") for each in packages if "test" not in each.parent.name)
    return sorted([*root.glob("*.py"), *(path for paths in below for path in paths)])


def code_behind(named: Sequence[Path], command: str) -> list[Path]:
    """What the named scripts import from beside them, and the packages that they, or -m, start."""
    modules = re.findall(r"python[\d.]*\S*(?: +-\w)*? +-m +([A-Za-z_]\w*)", command)
    found = local_modules(Path(), modules)
    for path in named:
        if path.name.startswith("python") and modules:
            found += installed_records(path, modules)
        elif names := imported_by(script := path.resolve()):
            found += local_modules(script.parent, names)
            if script.parent.name == "bin":
                found += installed_records(script, ())
    return list(dict.fromkeys(found))

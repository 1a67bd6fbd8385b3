"""Write what is generated from the code: the API's stub, docs/commands.md, docs/schemas
and boutiques/*.json.

Run `python tools/write_reference.py` after changing an option or a record.
"""

import argparse
import inspect
import json
import pkgutil
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from bidsgate import api, results
from bidsgate.api.commands import COMMANDS
from bidsgate.cli import subcommands
from bidsgate.cli.app import build_parser
from bidsgate.engine.registry import experiments
from bidsgate.results.base import Document

ROOT = Path(__file__).resolve().parent.parent
STUB = ROOT / "bidsgate/api/__init__.pyi"
PUBLISHED_AS = {"CaseManifest": "Preparation"}


def schemas():
    """The JSON schema of every kind of file, by its record's name."""
    found = {}
    modules = [f"{results.__name__}.{m.name}" for m in pkgutil.iter_modules(results.__path__)]
    for module in [*modules, *(f"{each.package}.records" for each in experiments().values())]:
        for name, kind in vars(import_module(module)).items():
            is_file = isinstance(kind, type) and issubclass(kind, Document) and name.isidentifier()
            if is_file and kind.__module__ != Document.__module__ and name == kind.__name__:
                found[PUBLISHED_AS.get(name, name)] = kind.model_json_schema()
    return found


def rows(parser):
    """Each argument's heading, spelling and help."""
    for group in parser._action_groups:
        for action in group._group_actions:
            if action.help == argparse.SUPPRESS or action.dest in ("help", "version"):
                continue
            value = action.metavar or action.dest.upper()
            spelled = ", ".join(f"`{flag}`" for flag in action.option_strings) or f"`{value}`"
            if action.option_strings and action.nargs != 0:
                spelled += f" {value}" + "…" * (action.nargs == "+")
            text = (action.help or "").replace("%%", "%").replace("|", "\\|").replace("*", "\\*")
            yield group.title, action, f"| {spelled} | {text} |"


def commands_page():
    head = ["", "| Argument | Meaning |", "|---|---|"]
    lines = [
        "# Commands",
        "",
        "Flags take hyphens or underscores. A PATTERN may also be a folder ([inputs](inputs.md));",
        "exit codes are with the [outputs](outputs.md).",
        "",
        "## bidsgate BIDS_DIR OUTPUT_DIR participant|group",
        "",
        "Both levels take every option and use those that concern them, so one command line serves",
        "both. `subject` and `dataset` are other names for the levels.",
        *head,
    ]
    shared, heading = set(), None
    for title, _, row in rows(build_parser()):
        if title not in ("positional arguments", "options", heading):
            lines += ["", f"### {(heading := title)}", *head]
        lines.append(row)
        shared.add(row)
    for name in COMMANDS:
        parser = subcommands.build_parser(COMMANDS[name])
        own = [row for _, _, row in rows(parser) if row not in shared]
        same = [f"`{a.option_strings[0]}`" for _, a, row in rows(parser) if row in shared]
        lines += ["", f"## bidsgate {name}", "", parser.description, *head, *own]
        lines += ["", f"As above: {', '.join(same)}."] if same else []
    return "\n".join(lines) + "\n"


def api_stub():
    """The signatures of `bidsgate.api`, for editors and type checkers."""
    text = ""
    for name in api.__all__:
        function = getattr(api, name)
        signature = inspect.signature(function)
        parameters = [
            each.replace(default=...) if each.default is not each.empty else each
            for each in signature.parameters.values()
        ]
        shown = str(signature.replace(parameters=parameters)).replace("Ellipsis", "...")
        text += f'def {name}{shown}:\n    """{function.__doc__}"""\n'
    text = text.replace("str | os.PathLike[str]", "PathName")
    imports = {"from bidsgate.settings.command import PathName"}

    def imported(match):
        imports.add(f"from {match[1]} import {match[2]}")
        return match[2]

    text = re.sub(r"\b((?:bidsgate|collections)(?:\.[a-z_]+)+)\.([A-Z]\w+)", imported, text)
    text = "# Written by tools/write_reference.py.\n" + "\n".join(sorted(imports)) + "\n" + text
    for step in (["check", "--select", "I", "--fix"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *step, "--stdin-filename", STUB]
        text = subprocess.check_output([*ruff, "--quiet"], input=text, text=True, cwd=ROOT)
    return text


if __name__ == "__main__":
    STUB.write_text(api_stub(), encoding="utf-8")
    (ROOT / "docs/commands.md").write_text(commands_page(), encoding="utf-8")
    (folder := ROOT / "docs/schemas").mkdir(exist_ok=True)
    for old in folder.glob("*.json"):
        old.unlink()
    for name, schema in schemas().items():
        (folder / f"{name}.json").write_text(json.dumps(schema) + "\n", encoding="utf-8")
    subprocess.run(
        [sys.executable, "-m", "bidsgate.cli.descriptors", ROOT / "boutiques"], check=True
    )

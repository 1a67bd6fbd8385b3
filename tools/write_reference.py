"""Write what is generated from the code: docs/commands.md, docs/schemas and boutiques/*.json.

Run `python tools/write_reference.py` after changing an option or a record.
"""

import argparse
import json
import pkgutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from bidsgate import results
from bidsgate.cli import COMMANDS, command_parser
from bidsgate.cli.app import build_parser
from bidsgate.results.base import Document

ROOT = Path(__file__).resolve().parent.parent


def schemas():
    """The JSON schema of every kind of file, by its record's name."""
    found = {}
    for module in pkgutil.iter_modules(results.__path__):
        for name, kind in vars(import_module(f"{results.__name__}.{module.name}")).items():
            is_file = isinstance(kind, type) and issubclass(kind, Document) and name.isidentifier()
            if is_file and kind.__module__ != Document.__module__:
                found[name] = kind.model_json_schema()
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
        parser = command_parser(name)[0]
        own = [row for _, _, row in rows(parser) if row not in shared]
        same = [f"`{a.option_strings[0]}`" for _, a, row in rows(parser) if row in shared]
        lines += ["", f"## bidsgate {name}", "", parser.description, *head, *own]
        lines += ["", f"As above: {', '.join(same)}."] if same else []
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    (ROOT / "docs/commands.md").write_text(commands_page(), encoding="utf-8")
    (folder := ROOT / "docs/schemas").mkdir(exist_ok=True)
    for old in folder.glob("*.json"):
        old.unlink()
    for name, schema in schemas().items():
        (folder / f"{name}.json").write_text(json.dumps(schema) + "\n", encoding="utf-8")
    subprocess.run(
        [sys.executable, "-m", "bidsgate.cli.descriptors", ROOT / "boutiques"], check=True
    )

"""Write what is generated from the code: the two stubs, docs/{commands,api,glossary}.md,
docs/schemas and boutiques/*.json.

Run `python tools/write_reference.py` after changing an option, a record, a term or a docstring.
"""

# ruff: noqa: E402
import argparse
import inspect
import json
import pkgutil
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import get_args

import pydantic

# For the schemas' descriptions, before any record is defined. It would slow every command's start.
pydantic.BaseModel.model_config["use_attribute_docstrings"] = __name__ == "__main__"

from bidsgate import api, errors, metrics, plugin, results
from bidsgate.api.commands import COMMANDS, LEVELS
from bidsgate.cli import subcommands
from bidsgate.cli.app import build_parser
from bidsgate.engine.registry import experiments
from bidsgate.reports.glossary import glossary
from bidsgate.results.base import Document
from bidsgate.stats.figures import Relative

ROOT = Path(__file__).resolve().parent.parent
STUB = ROOT / "bidsgate/api/__init__.pyi"
PLUGIN_STUB = ROOT / "bidsgate/plugin.pyi"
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
    for each in experiments().values():
        evidence, _ = get_args(each.scores.model_fields["summary"].annotation)
        if each.scores.__name__ in found:
            properties = found[each.scores.__name__]["$defs"][evidence.__name__]["properties"]
            for figure in each.section.figures_of():
                for name, label in figure.labels.items() if not figure.group else ():
                    properties.setdefault(name, {"title": label, "type": ["number", "null"]})
    return found


def prose(text):
    """Plain text on one line, with nothing in it that Markdown would take for markup."""
    parts = " ".join(text.split()).split("`")
    parts[::2] = [
        re.sub(
            r"(?<![\w-])--[a-z][a-z0-9-]*|\{\w+\}", r"`\g<0>`", re.sub(r"[*<]", r"\\\g<0>", part)
        )
        for part in parts[::2]
    ]
    return "`".join(parts)


def items(parser):
    """Each argument's heading, its action, and its line on the page."""
    for group in parser._action_groups:
        for action in group._group_actions:
            if action.help == argparse.SUPPRESS or action.dest in ("help", "version", "verbose"):
                continue
            value = action.metavar or action.dest.upper()
            spelled = ", ".join(f"`{flag}`" for flag in action.option_strings) or f"`{value}`"
            if action.option_strings and action.nargs != 0:
                spelled += f" {value}" + "…" * (action.nargs == "+")
            yield group.title, action, f"- {spelled}: {prose(action.help.replace('%%', '%'))}"


def commands_page():
    lines = [
        "# Commands",
        "",
        "Flags take hyphens or underscores. A PATTERN [finds a file for each scan](masks.md), and",
        "may also be a folder. A subcommand also takes the options of the first section that apply",
        "to it, which its `--help` lists. Every command takes `--verbose` (`-v`), which adds the",
        "versions in use and where an error arose.",
        "",
        "## bidsgate BIDS_DIR OUTPUT_DIR participant|group",
        "",
        "[Both levels take every option](outputs.md#options-and-levels). `subject` and `dataset`",
        "are other names for them.",
        "",
    ]
    shared, heading = set(), None
    for title, _, line in items(build_parser()):
        if title not in ("positional arguments", "options", heading):
            lines += ["", f"### {(heading := title)}", ""]
        lines.append(line)
        shared.add(line)
    for name in COMMANDS:
        parser = subcommands.build_parser(COMMANDS[name])
        own = [line for _, _, line in items(parser) if line not in shared]
        lines += ["", f"## bidsgate {name}", "", parser.description, "", *own]
    return "\n".join(lines) + "\n"


def entry(name, thing, signature=""):
    """A name, its signature and the first paragraph of its docstring."""
    summary = inspect.getdoc(thing).split("\n\n")[0]
    return [f"`{name}{signature}`", f": {prose(summary)}", ""]


def short_signature(function):
    """The parameters with their defaults, and the names of the result's types."""
    whole = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in whole.parameters.values()]
    result = re.sub(r"(\w+\.)+", "", str(whole.return_annotation))
    return f"{inspect.Signature(bare)} -> {result}"


def plugin_reference():
    lines = [
        "## bidsgate.plugin",
        "",
        "For [adding an experiment](architecture.md#adding-an-experiment), by the file that",
        "first needs each name.",
        "",
    ]
    for file, modules in plugin.NAMES_BY_FILE.items():
        names = [f"`{name}`" for names in modules.values() for name in names]
        lines += [f"`{file}`", f": {', '.join(names)}.", ""]
    return lines


def api_page():
    lines = [
        "# API reference",
        "",
        "[Python](python.md) shows these in use. `help()` gives each one's whole documentation.",
        "",
        "## bidsgate.api",
        "",
    ]
    for command in (*LEVELS, *COMMANDS.values()):
        lines += entry(command.function, command.load(), short_signature(command.load()))
    lines += ["## bidsgate.metrics", ""]
    for name in sorted(metrics.__all__, key=str.lower):
        if inspect.isfunction(thing := getattr(metrics, name)):
            lines += entry(name, thing, short_signature(thing))
        elif inspect.isclass(thing):
            lines += entry(name, thing)
        else:
            lines += [f"`{name}`", f": {', '.join(f'`{each}`' for each in thing)}.", ""]
    lines += plugin_reference()
    kinds = [kind for kind in vars(errors).values() if inspect.isclass(kind)]
    named = ", ".join(f"`{kind.__name__}` ({kind.exit_code})" for kind in kinds)
    lines += ["## bidsgate.errors", "", "All derive from the first. Each has its"]
    lines += [f"[exit code](outputs.md#exit-codes): {named}.", ""]
    return "\n".join(lines)


def glossary_page():
    lines = ["# Glossary", "", "Each card ends with those of these terms that it uses.", ""]
    for term, meaning in glossary(experiments()):
        lines += [f"**{term}**", f": {prose(meaning)}", ""]
    lines += [
        "## Figures",
        "",
        "Those that [`compare`](gate.md) judges, with the main ones in bold. Each has this name in",
        "`--require` and in every file, and this label on every page.",
        "",
        "|Name|Label|Best|Smallest change that matters|",
        "|---|---|---|---|",
    ]
    for each in experiments().values():
        judged = [figure for figure in each.section.figures_of() if figure.is_judged]
        lines += [figure_row(each.key, figure) for figure in judged]
    return "\n".join(lines) + "\n"


def figure_row(key, figure):
    label = f"**{prose(figure.label)}**" if figure.main else prose(figure.label)
    if isinstance(figure.matters, Relative):
        whole = " of the load" if figure.matters.load else ""
        matters = f"{figure.matters.share:.0%}{whole}, ≥{figure.matters.least:g}"
    else:
        matters = f"{figure.matters:g}"
    matters = f"{matters} {figure.unit}".rstrip()
    return f"|`{key}.{figure.name}`|{label}|{figure.better}|{matters}|"


GENERATED_PAGES = {"commands.md": commands_page, "api.md": api_page, "glossary.md": glossary_page}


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
    return formatted_stub("\n".join(sorted(imports)) + "\n" + text)


def plugin_stub():
    """The names of `bidsgate.plugin`, for editors and type checkers."""
    imports = [f"from {module} import {name}" for name, module in plugin.MODULES_BY_NAME.items()]
    return formatted_stub("\n".join([*imports, f"__all__ = {sorted(plugin.__all__)}"]))


def formatted_stub(text):
    text = "# Written by tools/write_reference.py.\n" + text
    for step in (["check", "--select", "I", "--fix"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *step, "--stdin-filename", STUB]
        text = subprocess.check_output([*ruff, "--quiet"], input=text, text=True, cwd=ROOT)
    return text


if __name__ == "__main__":
    STUB.write_text(api_stub(), encoding="utf-8")
    PLUGIN_STUB.write_text(plugin_stub(), encoding="utf-8")
    for name, page in GENERATED_PAGES.items():
        (ROOT / "docs" / name).write_text(page(), encoding="utf-8")
    (folder := ROOT / "docs/schemas").mkdir(exist_ok=True)
    for old in folder.glob("*.json"):
        old.unlink()
    for name, schema in schemas().items():
        (folder / f"{name}.json").write_text(json.dumps(schema) + "\n", encoding="utf-8")
    subprocess.run(
        [sys.executable, "-m", "bidsgate.cli.descriptors", ROOT / "boutiques"], check=True
    )

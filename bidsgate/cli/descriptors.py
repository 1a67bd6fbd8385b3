"""Boutiques descriptors, from the parsers.

`python -m bidsgate.cli.descriptors FOLDER [IMAGE_PREFIX]` writes them all.
"""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import bidsgate
from bidsgate import baseline, errors
from bidsgate.cli.app import build_parser
from bidsgate.settings.tool import ToolSettings

Json = dict[str, Any]

FILES = {
    "cbrain": "bidsgate.json",
    "spec": "bidsgate-exec-spec.json",
    "baseline": "bidsgate-baseline.json",
}
_SPEC_VERSION = "0.0.1"  # the execution specification is a draft, with no number of its own
_LABELS = ("participant_label", "session_label")
_EARLIER = "participant_level_analysis_dir"
_SPEC_IDS = {
    "participant_label": "SubjectLabel",
    "seed": "RandomSeed",
    "tool_version": "TestedVersion",  # the specification keeps ToolVersion for --version
}


def descriptor(form: str, image_prefix: str = "") -> Json:
    """The gate for `cbrain` or by the execution `spec`, or the `baseline`."""
    parser = baseline.build_parser() if form == "baseline" else build_parser()
    image = {"type": "docker", "image": f"{image_prefix}{parser.prog}:{bidsgate.__version__}"}
    if form == "cbrain":  # clusters have no Docker
        image |= {"type": "singularity", "index": "docker://"}
    return {
        "name": parser.prog,
        "tool-version": bidsgate.__version__,
        "schema-version": "0.5",
        "author": "The bidsgate developers",
        "description": (parser.description or "").splitlines()[0],
        "container-image": image,
        **{"cbrain": _cbrain, "spec": _spec, "baseline": _baseline}[form](parser),
        "error-codes": [
            {"code": kind.exit_code, "description": kind.__doc__}
            for kind in errors.BidsgateError.__subclasses__()
            if kind.__module__ == errors.__name__
        ],
        "suggested-resources": {"cpu-cores": 2, "ram": 4, "walltime-estimate": 3600},
        "tags": {"domain": ["neuroinformatics", "mri"], "application-type": ["bids"]},
    }


def _input(name: str, kind: str, text: str, **details: Any) -> Json:
    return {
        "id": name,
        "name": name.replace("_", " "),
        "type": kind,
        "description": text[0].upper() + text[1:],
        "value-key": f"[{name.upper()}]",
        "optional": True,
        **{key.replace("_", "-"): value for key, value in details.items() if value is not None},
    }


def _option(action: argparse.Action, name: str) -> Json:
    flag, declared = action.option_strings[0], getattr(action, "declared", None)
    text = (action.help or "") % {"default": action.default}
    if action.nargs == 0:
        return _input(name, "Flag", text, command_line_flag=flag)
    details: Json = {"command_line_flag": flag}
    if action.nargs == "+":
        details["list"] = True
    elif declared and declared.many:
        details |= {"list": True, "list_separator": f" {flag} "}
    else:  # so that a value may start with a minus
        details["command_line_flag_separator"] = "="
    if declared and declared.is_path:  # Boutiques mounts only File inputs
        kind = "File"
        text += "; a folder, in which files are found by entities" if declared.option.names else ""
    else:
        kind = "Number" if action.type in (int, float) else "String"
    if kind == "Number":
        details["integer"] = action.type is int
    if declared and declared.option.choices:
        details["value_choices"] = list(declared.option.choices)
    elif declared and kind == "Number":
        details |= {"minimum": declared.option.low, "maximum": declared.option.high}
    return _input(name, kind, text, **details)


def _settings(parser: argparse.ArgumentParser) -> Iterator[argparse.Action]:
    return (action for action in parser._actions if hasattr(action, "declared"))


def _help(parser: argparse.ArgumentParser, name: str) -> str:
    return next(action.help or "" for action in parser._actions if action.dest == name)


def _keys(inputs: list[Json]) -> str:
    return " ".join(each["value-key"] for each in inputs)


def _output(name: str, key: str) -> list[Json]:
    return [{"id": name, "name": "output folder", "path-template": key, "optional": False}]


def _bids_form(parser: argparse.ArgumentParser, levels: list[str], options: list[Json]) -> Json:
    """The command line and the inputs that `bosh validate --bids` insists on."""
    options.sort(key=lambda each: each["id"] not in _LABELS)
    new, old = "output_dir_name", _EARLIER
    level, output = _help(parser, "analysis_level"), _help(parser, "output_dir")
    mounted = f"the participant level's output, for the group level; give its name as {new} too"
    return {
        "command-line": f"mkdir -p [OUTPUT_DIR]; {parser.prog} [BIDS_DIR] [OUTPUT_DIR] "
        f"[ANALYSIS_LEVEL] {_keys(options)}",
        "inputs": [
            _input("bids_dir", "File", _help(parser, "bids_dir"), optional=False),
            _input(new, "String", output, value_key="[OUTPUT_DIR]", optional=False),
            # Boutiques fills a shared key from its first input alone, so this one only mounts.
            _input(old, "File", mounted, value_key="[OUTPUT_DIR]"),
            _input("analysis_level", "String", level, optional=False, value_choices=levels),
            *options,
        ],
        # With a shared key, `bosh validate` crashes unless there is some group.
        "groups": [{"id": "selection", "name": "Which scans", "members": list(_LABELS)}],
        "output-files": _output("output_dir", "[OUTPUT_DIR]"),
        "custom": {"cbrain:readonly-input-files": True},
    }


def _cbrain(parser: argparse.ArgumentParser) -> Json:
    # The segmenter is a task of its own there, and a portal must not offer a shell command.
    hidden = {*vars(ToolSettings)["__annotations__"], "discard_cases", "omp_nthreads", "work_dir"}
    hidden.remove("channels")
    options = [_option(each, each.dest) for each in _settings(parser) if each.dest not in hidden]
    text = "a file of bounds, one on each line, since CBRAIN refuses some characters in strings"
    options.append(_input("require_file", "File", text, command_line_flag="--require"))
    form = _bids_form(parser, ["participant", "group"], options)
    # The group level writes into the participant level's folder, which CBRAIN gives as an input.
    copied = {_EARLIER: {"checkbox_hidden": True, "checkbox_selected": True}}
    form["custom"]["cbrain:integrator_modules"] = {"BoutiquesInputCopier": copied}
    return form


def _baseline(parser: argparse.ArgumentParser) -> Json:
    flagged = [each for each in parser._actions if each.option_strings]
    options = [
        _option(each, each.dest)
        for each in flagged
        if each.dest not in ("help", "version", "verbose")
    ]
    return _bids_form(parser, ["participant"], options)


def _spec(parser: argparse.ArgumentParser) -> Json:
    def place(name: str, dest: str, kind: str, **details: Any) -> Json:
        (flag,) = next(a.option_strings for a in parser._actions if a.dest == f"named_{dest}")
        text = _help(parser, dest).replace("participant", "subject").replace("group", "dataset")
        return _input(name, kind, text, command_line_flag=flag, optional=False, **details)

    inputs = [
        place("InputDataset", "bids_dir", "File", list=True, max_list_entries=1),
        place("OutputLocation", "output_dir", "File"),
        place("AnalysisLevel", "analysis_level", "String", value_choices=["subject", "dataset"]),
        _input("Help", "Flag", "print the help", command_line_flag="--help"),
        _input("ToolVersion", "Flag", "print the version", command_line_flag="--version"),
        *(
            _option(each, _SPEC_IDS.get(each.dest, each.dest.title().replace("_", "")))
            for each in _settings(parser)
        ),
    ]
    return {
        "command-line": f"{parser.prog} {_keys(inputs)}",
        "inputs": inputs,
        "output-files": _output("Output", "[OUTPUTLOCATION]"),
        "custom": dict.fromkeys(("BIDSApplicationVersion", "BIDSAppSpecVersion"), _SPEC_VERSION),
    }


if __name__ == "__main__":
    for each_form, file_name in FILES.items():
        content = json.dumps(descriptor(each_form, *sys.argv[2:]), indent=2)
        Path(sys.argv[1], file_name).write_text(content + "\n")

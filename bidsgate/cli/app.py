"""`bidsgate BIDS_DIR OUTPUT_DIR participant|group`."""

from __future__ import annotations

import argparse
import json
import shlex
import sys
from pathlib import Path
from typing import Any

from bidsgate.api import commands as declared
from bidsgate.api.commands import COMMANDS
from bidsgate.cli.options import add_options
from bidsgate.cli.parser import Parser
from bidsgate.console import report
from bidsgate.errors import MixedInvocationError, UnknownLevelError

# The second of each pair is the BIDS execution specification's name.
LEVELS = {
    "participant": "participant",
    "subject": "participant",
    "group": "group",
    "dataset": "group",
}

# Each positional argument, the flag that may stand for it, and what it is.
_PLACES = {
    "bids_dir": ("--input-dataset", "a BIDS dataset; it is only read"),
    "output_dir": ("--output-location", "where cases, truth, predictions and cards go"),
    "analysis_level": (
        "--analysis-level",
        "participant makes the cases and runs the tool; group scores it and writes its card",
    ),
}


def build_parser() -> Parser:
    commands = "\n".join(f"  {name:19}{each.summary}" for name, each in COMMANDS.items())
    parser = Parser(
        "bidsgate",
        usage="%(prog)s BIDS_DIR OUTPUT_DIR participant|group [options]\n"
        "       %(prog)s COMMAND [options]",
        description="Inject a known truth into real BIDS data, and score what a tool recovers.\n"
        f"Flags take hyphens or underscores.\n\ncommands (each has its own --help):\n{commands}",
    )
    for name, (flag, text) in _PLACES.items():
        parser.add_argument(name, nargs="?", metavar=name.upper(), help=text)
        parser.add_argument(
            flag, dest=f"named_{name}", metavar=name.upper(), help="in place of the positional"
        )
    parser.add_argument("--bids-exec-spec", action="store_true", help="print the descriptor")
    parser.add_argument("--invocation", metavar="JSON", help="take all arguments from this file")
    parser.add_argument("--notrack", action="store_true", help=argparse.SUPPRESS)  # we never do
    add_options(parser, declared.LEVELS[0].declared())
    return parser


def run(arguments: list[str]) -> int:
    parser = build_parser()
    options = parser.options(arguments)
    if options.pop("bids_exec_spec"):
        from bidsgate.cli.descriptors import descriptor

        print(json.dumps(descriptor("spec"), indent=2))
        return 0
    invocation = options.pop("invocation")
    if invocation:
        if len(arguments) > (2 if "--invocation" in arguments else 1):
            raise MixedInvocationError(
                "--invocation takes no other arguments; put them in its file"
            )
        return run(_invoked(Path(invocation)))
    del options["notrack"]
    bids_dir, output_dir, level = _places(parser, options)
    if LEVELS[level] == "participant":
        return _participant(bids_dir, output_dir, options)
    return _group(bids_dir, output_dir, options, shlex.join(["bidsgate", *arguments]))


def _places(parser: Parser, options: dict[str, Any]) -> list[str]:
    given = [options.pop(name) for name in _PLACES]
    positional = [value for value in given if value is not None]
    if positional and len(positional) < 3:
        import difflib

        for near in difflib.get_close_matches(positional[0], COMMANDS, n=1, cutoff=0.8):
            if not Path(positional[0]).exists():
                parser.error(f"there is no command {positional[0]} (is it {near}?)")
    places = []
    for name in _PLACES:
        named = options.pop(f"named_{name}")
        if not (named or positional):
            parser.error(f"{name.upper()} is missing")
        places.append(named or positional.pop(0))
    if positional and positional != places[-1:]:
        parser.error(f"{positional[0]} is one argument too many")
    if not all(places):
        parser.error("an argument is empty")
    if places[-1] not in LEVELS:
        raise UnknownLevelError(f"the analysis level is {places[-1]!r}; give participant or group")
    return places


def _invoked(path: Path) -> list[str]:
    """The arguments that a Boutiques invocation stands for."""
    from bidsgate.cli.descriptors import descriptor
    from bidsgate.storage.records import read_json

    inputs = {each["id"]: each for each in descriptor("spec")["inputs"]}
    places = dict(
        zip(("InputDataset", "OutputLocation", "AnalysisLevel"), _PLACES.values(), strict=True)
    )
    arguments = []
    for name, value in read_json(path).items():
        flag = places[name][0] if name in places else inputs.get(name, {}).get("command-line-flag")
        if flag is None:
            build_parser().error(f"{path}: the descriptor has no input {name}")
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, float) and each.is_integer():
                each = int(each)  # JSON does not tell 3.0 from 3
            if each is not None and each is not False:
                arguments.append(flag if each is True else f"{flag.rstrip('=')}={each}")
    return arguments


def _participant(bids_dir: str, output_dir: str, options: dict[str, Any]) -> int:
    from bidsgate.api import participant

    prepared = participant(bids_dir, output_dir, **options)
    if options.get("dry_run"):
        print(prepared.forecast)
    for record in prepared.records:
        for note in record.notes:
            print(f"{record.base} ({record.experiment}): {note}")
    for each in prepared.not_covered:
        print(f"{each.scan} ({each.experiment}) refused: {each.reason}", file=sys.stderr)
    if prepared.records:
        cases = Path(output_dir, "sourcedata", "cases")
        then = "Score it" if prepared.pipeline else "Run your tool on them, then give --pred"
        ran = f", and {prepared.pipeline} was run on them" if prepared.pipeline else ""
        print(f"The cases are in {cases}{ran}. {then} at the group level.")
    return report(prepared.failures)


def _group(bids_dir: str, output_dir: str, options: dict[str, Any], command: str) -> int:
    from bidsgate.api import group
    from bidsgate.storage.layout import Layout

    cards = group(bids_dir, output_dir, command=command, **options)
    for card in cards:
        print(*card.notes, *card.verdict.lines, sep="\n")
        print(Layout.existing(Path(output_dir)).result(card.segmenter, "segcard.html"))
    failed = report([failure for card in cards for failure in card.failures])
    return max(card.verdict.exit_code for card in cards) or failed

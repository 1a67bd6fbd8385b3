"""`rescanphantom`."""

import argparse
from typing import Any

from bidsgate.cli.options import add_options
from bidsgate.cli.parser import Command
from bidsgate.settings.common import Resources, Writing
from bidsgate.settings.rescan import RescanScoring, RescanSettings
from bidsgate.settings.tool import ToolSettings


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("t1", metavar="T1w", help="the T1w image, which is only read")
    parser.add_argument("flair", metavar="FLAIR", nargs="?", help="the same visit's FLAIR, if any")
    parser.add_argument("--out", required=True, metavar="DIR", help="for the copies and results")
    groups = (ToolSettings, RescanSettings, RescanScoring, Writing, Resources)
    add_options(parser, *groups, leave_out=("pred", "discard_cases"))


def _run(options: dict[str, Any]) -> int:
    from bidsgate.api import rescanphantom

    print(rescanphantom(**options).model_dump_json(indent=1))
    return 0


COMMANDS = {"rescanphantom": Command(_add_arguments, _run)}

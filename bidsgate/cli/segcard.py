"""`bidsgate segcard`."""

from __future__ import annotations

import argparse
from typing import Any

from bidsgate.cli.options import add_options
from bidsgate.cli.parser import Command, report
from bidsgate.settings.gate import GateSettings, SavedResults


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the tool's name on the card")
    add_options(parser, SavedResults, GateSettings)


def _run(options: dict[str, Any]) -> int:
    from bidsgate.api.cards import card_stem, segcard

    card = segcard(**options)
    failed = report(card.failures)
    print(*card.verdict.lines, f"{card_stem(options['name'], options.get('out'))}.html", sep="\n")
    return card.verdict.exit_code or failed


COMMANDS = {"segcard": Command(_add_arguments, _run)}

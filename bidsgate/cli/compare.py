"""`bidsgate compare`."""

from __future__ import annotations

import argparse
from typing import Any

from bidsgate.cli.options import add_options
from bidsgate.cli.parser import Command
from bidsgate.settings.gate import CompareSettings


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "cards",
        nargs="+",
        metavar="CARD",
        help="segcard or scores JSON files; each later one is held against the first",
    )
    add_options(parser, CompareSettings)


def _run(options: dict[str, Any]) -> int:
    from bidsgate.api.cards import stem_of
    from bidsgate.api.comparison import DEFAULT_STEM, compare
    from bidsgate.cards.comparison import comparison_lines

    comparison = compare(*options.pop("cards"), **options)
    settings = CompareSettings.pick(options)
    print(*comparison_lines(comparison), f"{stem_of(settings.out, DEFAULT_STEM)}.html", sep="\n")
    return int(settings.fail_on_regression and comparison.regressed)


COMMANDS = {"compare": Command(_add_arguments, _run)}

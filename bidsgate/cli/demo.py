"""`demo`."""

import argparse
from pathlib import Path
from typing import Any

from bidsgate.cli.options import add_options
from bidsgate.cli.parser import Command, report
from bidsgate.settings.common import Resources, Writing


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        nargs="?",
        default="bidsgate-demo",
        metavar="DIR",
        help="a new or empty folder, or an earlier demo's (default: bidsgate-demo)",
    )
    add_options(parser, Writing, Resources, leave_out=("discard_cases", "omp_nthreads"))


def _run(options: dict[str, Any]) -> int:
    from bidsgate.api import demo
    from bidsgate.storage.layout import Layout

    card = demo(**options)
    if found := card.evidence.get("injection"):
        print(
            f"The baseline recovered {found['recovered']} of {found['injected']} lesions injected "
            f"into {found['scans']} phantoms. Open its card in a browser:"
        )
    print(Layout.app(Path(options["folder"], "out")).result(card.segmenter, "segcard.html"))
    return report(card.failures)


COMMANDS = {"demo": Command(_add_arguments, _run)}

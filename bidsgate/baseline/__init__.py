"""`bidsgate-baseline`: a FLAIR threshold as a BIDS App, to try the gate on and to compare with."""

from __future__ import annotations

import argparse
import math
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import bidsgate
from bidsgate.blas import pin_kernels
from bidsgate.errors import BidsgateError, UnknownLevelError, UsageError

PROGRAM = "bidsgate-baseline"
DEFAULT_THRESHOLD = 2.5


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see {PROGRAM} --help")


def _spellings(*flags: str) -> list[str]:
    return list(dict.fromkeys(s for flag in flags for s in (flag, flag.replace("_", "-"))))


def build_parser() -> argparse.ArgumentParser:
    """The BIDS App's arguments."""
    parser = _Parser(
        prog=PROGRAM,
        description="Mark what is bright on FLAIR, well inside the brain. An example segmenter "
        "for testing software, not for clinical use.",
        epilog=f"For one scan: {PROGRAM} --flair FILE [--t1 FILE] --out FILE",
    )
    add = parser.add_argument
    add("bids_dir", type=Path, help="the BIDS dataset to segment")
    add("output_dir", type=Path, help="where the derivative dataset goes")
    add("analysis_level", choices=["participant"], type=_level, help="the only level")
    labels: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "LABEL"}
    add(*_spellings("--participant_label"), **labels, help="only these, with or without sub-")
    add(*_spellings("--session_label"), **labels, help="only these, with or without ses-")
    add(
        *_spellings("--nprocs", "--n_cpus", "--nthreads"),
        type=int,
        default=1,
        metavar="N",
        help="scans to segment at once (default: 1)",
    )
    add(
        *_spellings("--skip_bids_validator", "--skip_bids_validation"),
        action="store_true",
        help="accepted as in other BIDS Apps; the dataset is never validated",
    )
    return _with_method(parser)


def build_scan_parser() -> argparse.ArgumentParser:
    """The arguments for one scan."""
    parser = _Parser(prog=PROGRAM, description="Mark what is bright on one FLAIR.")
    add = parser.add_argument
    add("--flair", type=Path, required=True, metavar="FILE", help="the image to segment")
    # Text, since a template leaves it empty for a scan without one.
    add("--t1", metavar="FILE", help="a T1w in the same world space, to rule out fat")
    add("--out", type=Path, required=True, metavar="FILE", help="the mask to write (.nii.gz)")
    return _with_method(parser)


def _with_method(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    add = parser.add_argument
    add(
        "--threshold",
        type=float,
        default=DEFAULT_THRESHOLD,
        metavar="SD",
        help="standard deviations above the brain's median (default: %(default)s)",
    )
    add("--probability", action="store_true", help="write probabilities instead of a mask")
    add("--verbose", action="store_true", help="say where an error arose")
    add("-v", "--version", action="version", version=f"{PROGRAM} {bidsgate.__version__}")
    return parser


def _level(name: str) -> str:
    if name != "participant":
        raise UnknownLevelError(f"no analysis level {name!r}; the only one is participant")
    return name


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit code."""
    pin_kernels()
    words = list(sys.argv[1:] if argv is None else argv)
    one_scan = any(word.partition("=")[0] in ("--flair", "--t1", "--out") for word in words)
    try:
        errors = _run((build_scan_parser() if one_scan else build_parser()).parse_args(words))
    except BidsgateError as error:
        errors = [error]
    for failure in errors:
        if "--verbose" in words:
            traceback.print_exception(failure)
        print(f"{PROGRAM}: error: {failure}", file=sys.stderr)
    return errors[0].exit_code if errors else 0


def _run(args: argparse.Namespace) -> list[BidsgateError]:
    if not 0 < args.threshold < math.inf:
        raise UsageError("--threshold counts standard deviations; give a positive number")
    if getattr(args, "nprocs", 1) < 1:
        raise UsageError("--nprocs must be 1 or more")
    from threadpoolctl import threadpool_limits

    from bidsgate.baseline import app

    method = app.Method(args.threshold, args.probability)
    with threadpool_limits(1):  # sums split over threads would round differently
        if "flair" in args:
            app.segment_file(args.flair, Path(args.t1) if args.t1 else None, args.out, method)
            return []
        visits = app.find_visits(args.bids_dir, args.participant_label, args.session_label)
        return app.segment_dataset(args.bids_dir, visits, args.output_dir, method, args.nprocs)

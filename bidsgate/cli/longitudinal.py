"""`longphantom` and `longphantom score`."""

import argparse
from collections import Counter
from typing import Any

from bidsgate.cli.lesions import ONLY_WITH_A_DATASET, ONLY_WITH_A_TOOL
from bidsgate.cli.options import add_options
from bidsgate.cli.parser import Command, report
from bidsgate.settings.common import Pipeline, Resources, Selection, Writing
from bidsgate.settings.longitudinal import SeriesScoring, SeriesSettings


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("t1", metavar="T1w", help="the baseline's T1w, which is only read")
    parser.add_argument("flair", metavar="FLAIR", help="the same visit's FLAIR")
    parser.add_argument(
        "lesions", metavar="LESIONS", nargs="?", help="its lesion mask (default: inject lesions)"
    )
    parser.add_argument(
        "brainmask", metavar="BRAINMASK", nargs="?", help="its brain mask (default: the estimate)"
    )
    parser.add_argument("--out", required=True, metavar="DIR", help="for the visits and the truth")
    left_out = ("mask", "lesion_mask", *ONLY_WITH_A_TOOL)
    add_options(parser, SeriesSettings, Writing, Resources, leave_out=left_out)


def _make(options: dict[str, Any]) -> int:
    from bidsgate.api import longphantom

    made = longphantom(**options)
    designs = Counter(lesion.design for lesion in made.truth.lesions)
    lesions = ", ".join(f"{count} {design}" for design, count in sorted(designs.items()))
    print(*made.notes, f"{len(made.truth.visits)} visits; lesions: {lesions}", sep="\n")
    print(made.manifest)
    return 0


def _add_score_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("phantom", metavar="PHANTOM", help="the folder that longphantom wrote")
    parser.add_argument(
        "tracker_output",
        metavar="TRACKER_OUTPUT",
        help="a table of calls, lesiontrack's output folder, or a folder or pattern of masks",
    )
    parser.add_argument(
        "--out", default="bidsgate-scores", metavar="DIR", help="(default: bidsgate-scores)"
    )
    left_out = ("pred", "calls", *ONLY_WITH_A_TOOL, *ONLY_WITH_A_DATASET)
    add_options(parser, Pipeline, SeriesScoring, Selection, Resources, leave_out=left_out)


def _score(options: dict[str, Any]) -> int:
    from bidsgate.api import score_longphantom

    scores = score_longphantom(**options)
    if total := scores.summary:
        rows = [("truth \\ call", *next(iter(total.confusion.values())))]
        rows += [(fate, *map(str, calls.values())) for fate, calls in total.confusion.items()]
        for first, *cells in rows:
            print(f"{first:<12}", *(f"{cell:>9}" for cell in cells))
        print(
            f"{total.correct} of {total.lesions} fates correct at the last visit; "
            f"{total.missed} missed; {total.false_lesions} false ({total.false_new} called new)"
        )
        print(
            f"Not scored: {total.fragments} fragments, {total.disturbed} lesions inside another's "
            f"deformation, {total.too_small} under --min-mm3"
        )
        if total.abs_change_error_pct_mean is not None:
            print(f"Mean error in volume change: {total.abs_change_error_pct_mean:.1f} points")
    print(f"{options['out']}/scorecard_longitudinal.html")
    return report(scores.failures)


COMMANDS = {
    "longphantom": Command(_add_arguments, _make),
    "longphantom score": Command(_add_score_arguments, _score),
}

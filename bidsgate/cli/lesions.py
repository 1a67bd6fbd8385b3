"""`inject-lesions` and `score-lesions`."""

import argparse
from typing import Any

from bidsgate.cli.options import add_options
from bidsgate.cli.parser import Command, report
from bidsgate.settings import settings_of
from bidsgate.settings.common import Pipeline, Resources, Selection, Writing

ONLY_WITH_A_TOOL = ("discard_cases", "omp_nthreads", "work_dir")
ONLY_WITH_A_DATASET = ("bids_filter_file", "skip_bids_validator")


def add_inject_arguments(parser: argparse.ArgumentParser, experiment: str) -> None:
    parser.add_argument("bids_dir", metavar="BIDS", help="the dataset, which is only read")
    parser.add_argument("--out", required=True, metavar="DIR", help="the dataset to write")
    groups = (settings_of(experiment)[0], Selection, Writing, Resources)
    add_options(parser, *groups, leave_out=ONLY_WITH_A_TOOL)


def add_score_arguments(parser: argparse.ArgumentParser, experiment: str, *required: str) -> None:
    parser.add_argument("--truth", required=True, metavar="DIR", help="the folder with the cases")
    parser.add_argument(
        "--out", default="bidsgate-scores", metavar="DIR", help="(default: bidsgate-scores)"
    )
    groups = (Pipeline, settings_of(experiment)[1], Selection, Resources)
    add_options(
        parser, *groups, required=required, leave_out=ONLY_WITH_A_TOOL + ONLY_WITH_A_DATASET
    )


def _inject(options: dict[str, Any]) -> int:
    from bidsgate.api import inject_lesions

    prepared = inject_lesions(**options)
    for record in prepared.records:
        for note in record.notes:
            print(f"{record.base}: {note}")
    if prepared.records:
        print(f"Scans with injected lesions in {options['out']}: {len(prepared.records)}")
    return report(prepared.failures)


def _score(options: dict[str, Any]) -> int:
    from bidsgate.api import score_lesions

    scores = score_lesions(**options)
    if pooled := scores.summary:
        print(
            f"{scores.pipeline} recovered {pooled.recovered} and detected {pooled.detected} of "
            f"{pooled.injected} lesions in {pooled.scans} scans"
        )
    print(f"{options['out']}/scorecard_lesions.html")
    return report(scores.failures)


COMMANDS = {
    "inject-lesions": Command(lambda parser: add_inject_arguments(parser, "lesions"), _inject),
    "score-lesions": Command(lambda parser: add_score_arguments(parser, "lesions", "pred"), _score),
}

"""`evaluate`."""

import argparse
import sys
from typing import Any

from bidsgate.cli.lesions import ONLY_WITH_A_TOOL
from bidsgate.cli.options import add_options
from bidsgate.cli.parser import Command, report
from bidsgate.settings.common import Pipeline, Resources
from bidsgate.settings.reference import Evaluation


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser, Evaluation, Pipeline, Resources, leave_out=ONLY_WITH_A_TOOL)


def _run(options: dict[str, Any]) -> int:
    from bidsgate.api.evaluation import PAGE, evaluate

    result = evaluate(**options)
    if summary := result.summary:
        print(
            f"{summary.protocol_title}, cases: {summary.scans}; predictions empty: "
            f"{summary.empty_predictions}, missing: {summary.missing_predictions}, "
            f"refused: {summary.refused_predictions}"
        )
        regions = summary.regions
        print(f"{'Mean':40}" + "".join(f"{name:>10}" for name in regions))
        for key in next(iter(regions.values())).measures:
            means = (region.measures[key].mean for region in regions.values())
            cells = ("n/a" if mean is None else f"{mean:.4f}" for mean in means)
            print(f"{summary.measures[key].title:40}" + "".join(f"{cell:>10}" for cell in cells))
    if unpaired := result.unpaired_predictions:
        print(f"Predictions with no reference: {len(unpaired)}, as {unpaired[0]}", file=sys.stderr)
    print(Evaluation.pick(options).out / PAGE)
    return report(result.failures)


COMMANDS = {"evaluate": Command(_add_arguments, _run)}

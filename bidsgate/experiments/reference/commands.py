"""`evaluate`."""

from __future__ import annotations

import sys
from typing import Any

from bidsgate.console import report
from bidsgate.experiments.reference.options import Evaluation
from bidsgate.experiments.reference.records import EvaluationResult
from bidsgate.settings.base import Options
from bidsgate.settings.command import PathName
from bidsgate.settings.common import Pipeline, Resources
from bidsgate.storage.files import write_text, writing
from bidsgate.storage.records import write_record
from bidsgate.storage.tables import write_columns, write_table

PAGE = "evaluation.html"
_MOST_COLUMNS = 6  # more regions than these each get a line


def evaluate(
    reference: PathName | None = None,
    pred: PathName | None = None,
    out: PathName | None = None,
    **options: Any,
) -> EvaluationResult:
    """Score predictions against reference masks, given as two files, folders or patterns.

    Writes `cases.tsv`, `lesions.tsv`, `evaluation.json` and `evaluation.html` in `out`.
    """
    from bidsgate.experiments.reference.evaluate import evaluate_all
    from bidsgate.experiments.reference.evaluation_page import evaluation_page

    settings = Evaluation.pick({"reference": reference, "pred": pred, "out": out, **options})
    with writing(settings.out):  # before the work, so that a wrong folder costs no time
        settings.out.mkdir(parents=True, exist_ok=True)
    evaluated = evaluate_all(settings, Pipeline.pick(options).name, Resources.pick(options))
    write_table(settings.out / "cases.tsv", *evaluated.case_table())
    write_columns(settings.out / "lesions.tsv", *evaluated.lesion_table())
    write_record(settings.out / "evaluation.json", evaluated.result)
    write_text(settings.out / PAGE, evaluation_page(evaluated.result))
    return evaluated.result


def show_evaluate(result: EvaluationResult, options: Options) -> int:
    summary = result.summary
    if summary:
        print(
            f"{summary.protocol_title}, cases: {summary.scans}; predictions empty: "
            f"{summary.empty_predictions}, missing: {summary.missing_predictions}, "
            f"refused: {summary.refused_predictions}"
        )
    if summary and summary.nothing_scored:
        print("No prediction could be scored; check --pred.")
    elif summary:
        regions = summary.regions
        keys = list(next(iter(regions.values())).measures)
        rows = [["Mean", *map(summary.title, regions)]]
        for key in keys:
            means = (region.measures[key].mean for region in regions.values())
            cells = ("n/a" if mean is None else f"{mean:.4f}" for mean in means)
            rows.append([summary.measures[key].title, *cells])
        if len(regions) > _MOST_COLUMNS:
            rows = [list(row) for row in zip(*rows, strict=True)]
        widths = [
            max(10, *(len(cell) + 2 for cell in column)) for column in zip(*rows, strict=True)
        ]
        for first, *others in rows:
            print(f"{first:40}" + "".join(map(str.rjust, others, widths[1:])))
    unpaired = result.unpaired_predictions
    if unpaired:
        print(f"Predictions with no reference: {len(unpaired)}, as {unpaired[0]}", file=sys.stderr)
    print(Evaluation.pick(options).out / PAGE)
    return report(result.failures)

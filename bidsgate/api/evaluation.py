"""`evaluate`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from bidsgate.api.common import PathName, refuse_unknown
from bidsgate.settings.common import Pipeline, Resources
from bidsgate.settings.reference import Evaluation
from bidsgate.storage.files import write_text, writing
from bidsgate.storage.records import write_record
from bidsgate.storage.tables import write_table

if TYPE_CHECKING:
    from bidsgate.results.reference import EvaluationResult

PAGE = "evaluation.html"


def evaluate(
    reference: PathName | None = None,
    pred: PathName | None = None,
    out: PathName | None = None,
    **options: Any,
) -> EvaluationResult:
    """Score predictions against reference masks, given as two files, folders or patterns.

    Writes `cases.tsv`, `lesions.tsv`, `evaluation.json` and `evaluation.html` in `out`.
    """
    from bidsgate.cards.evaluation import evaluation_page
    from bidsgate.experiments.evaluate import evaluate_all

    refuse_unknown(options, Evaluation, Pipeline, Resources)
    settings = Evaluation.pick({"reference": reference, "pred": pred, "out": out, **options})
    with writing(settings.out):  # before the work, so that a wrong folder costs no time
        settings.out.mkdir(parents=True, exist_ok=True)
    evaluated = evaluate_all(settings, Pipeline.pick(options).name, Resources.pick(options))
    write_table(settings.out / "cases.tsv", *evaluated.case_table())
    write_table(settings.out / "lesions.tsv", *evaluated.lesion_table())
    write_record(settings.out / "evaluation.json", evaluated.result)
    write_text(settings.out / PAGE, evaluation_page(evaluated.result))
    return evaluated.result

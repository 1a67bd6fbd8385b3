"""`inject-lesions` and `score-lesions`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from bidsgate import workflows
from bidsgate.console import report
from bidsgate.engine.participant import Prepared
from bidsgate.experiments.lesions.records import LesionScores
from bidsgate.settings.base import Options
from bidsgate.settings.command import PathName
from bidsgate.storage.layout import Layout


def inject_lesions(bids_dir: PathName, out: PathName, **options: Any) -> Prepared:
    """Write a copy of a dataset with injected lesions; the truth goes in `derivatives/bidsgate`."""
    return workflows.inject(bids_dir, Layout.injected(Path(out), "lesions"), "lesions", options)


def score_lesions(
    truth: PathName, pred: PathName, out: PathName = "bidsgate-scores", **options: Any
) -> LesionScores:
    """Score predictions on the cases in `truth`, and write the scores, tables and card in `out`."""
    scores = workflows.score(truth, "lesions", {"pred": pred, **options})
    workflows.write_scores(out, scores)
    return scores


def show_inject_lesions(prepared: Prepared, options: Options) -> int:
    for record in prepared.records:
        for note in record.notes:
            print(f"{record.base}: {note}")
    if prepared.records:
        print(f"Scans with injected lesions in {options['out']}: {len(prepared.records)}")
    return report(prepared.failures)


def show_score_lesions(scores: LesionScores, options: Options) -> int:
    pooled = scores.summary
    if pooled:
        print(
            f"{scores.pipeline} recovered {pooled.recovered} and detected {pooled.detected} of "
            f"{pooled.injected} lesions in {pooled.scans} scans"
        )
    print(f"{options['out']}/scorecard_lesions.html")
    return report(scores.failures)

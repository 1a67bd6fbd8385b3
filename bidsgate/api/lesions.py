"""`inject-lesions` and `score-lesions`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from bidsgate.api import common
from bidsgate.api.common import PathName
from bidsgate.storage.layout import Layout

if TYPE_CHECKING:
    from bidsgate.experiments.participant import Prepared
    from bidsgate.results.base import Scores


def inject_lesions(bids_dir: PathName, out: PathName, **options: Any) -> Prepared:
    """Write a copy of a dataset with injected lesions; the truth goes in `derivatives/bidsgate`."""
    return common.inject(bids_dir, Layout.injected(Path(out), "lesions"), "lesions", options)


def score_lesions(
    truth: PathName, pred: PathName, out: PathName = "bidsgate-scores", **options: Any
) -> Scores[Any, Any]:
    """Score predictions on the cases in `truth`, and write the scores, tables and card in `out`."""
    scores = common.score(truth, "lesions", {"pred": pred, **options})
    common.write_scores(out, scores)
    return scores

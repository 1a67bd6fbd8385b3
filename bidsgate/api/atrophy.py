"""`inject-atrophy` and `score-atrophy`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from bidsgate.api import common
from bidsgate.api.common import PathName
from bidsgate.errors import UsageError
from bidsgate.storage.layout import Layout

if TYPE_CHECKING:
    from bidsgate.experiments.participant import Prepared
    from bidsgate.results.base import Scores


def inject_atrophy(bids_dir: PathName, out: PathName, **options: Any) -> Prepared:
    """Write each scan's sham and its shrunken copy; the truth goes in `derivatives/bidsgate`."""
    return common.inject(bids_dir, Layout.injected(Path(out), "atrophy"), "atrophy", options)


def score_atrophy(
    truth: PathName, out: PathName = "bidsgate-scores", **options: Any
) -> Scores[Any, Any]:
    """Score a table of `volumes`, or the outputs `pred`, and write the scores and card in `out`."""
    if bool(options.get("volumes")) == bool(options.get("pred")):
        raise UsageError("give the tool's results with one of --volumes and --pred")
    scores = common.score(truth, "atrophy", options)
    common.write_scores(out, scores)
    return scores

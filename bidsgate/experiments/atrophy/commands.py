"""`inject-atrophy` and `score-atrophy`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from bidsgate import workflows
from bidsgate.console import report
from bidsgate.engine.participant import Prepared
from bidsgate.errors import UsageError
from bidsgate.experiments.atrophy.records import AtrophyScores
from bidsgate.settings.base import Options
from bidsgate.settings.command import PathName
from bidsgate.storage.layout import Layout


def inject_atrophy(bids_dir: PathName, out: PathName, **options: Any) -> Prepared:
    """Write each scan's sham and its shrunken copy; the truth goes in `derivatives/bidsgate`."""
    return workflows.inject(bids_dir, Layout.injected(Path(out), "atrophy"), "atrophy", options)


def score_atrophy(
    truth: PathName, out: PathName = "bidsgate-scores", **options: Any
) -> AtrophyScores:
    """Score a table of `volumes`, or the outputs `pred`, and write the scores and card in `out`."""
    if bool(options.get("volumes")) == bool(options.get("pred")):
        raise UsageError("give the tool's results with one of --volumes and --pred")
    scores = workflows.score(truth, "atrophy", options)
    workflows.write_scores(out, scores)
    return scores


def show_inject_atrophy(prepared: Prepared, options: Options) -> int:
    if prepared.records:
        print(f"Scans with atrophy in {options['out']}: {len(prepared.records)}")
        before, after = prepared.records[0].visit_sets[0].cases
        print(f"Run the tool on every case: {before.base} is the before of {after.base}")
    return report(prepared.failures)


def show_score_atrophy(scores: AtrophyScores, options: Options) -> int:
    for result in scores.results:
        for pair in result.score.pairs:
            verdict = f"error {pair.error_pct:+.2f} points"
            if pair.recovery is not None:
                verdict = f"recovery {pair.recovery:.2f}"
            print(
                f"{result.scan} {pair.condition}: injected {pair.injected_change_pct:+.2f} %, "
                f"measured {pair.measured_change_pct:+.2f} %, {verdict}"
            )
    pooled = scores.summary
    if pooled and pooled.smallest_detectable_change_pct is not None:
        print(
            f"Slope {pooled.slope:.2f}, intercept {pooled.intercept_pct:+.2f} %, smallest "
            f"detectable change {pooled.smallest_detectable_change_pct:.2g} % (a lower bound)"
        )
    print(f"{options['out']}/scorecard_atrophy.html")
    return report(scores.failures)

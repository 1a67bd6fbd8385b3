"""What `rescanphantom` wrote, as scores for a card."""

from __future__ import annotations

from pathlib import Path

from bidsgate.errors import DataError
from bidsgate.experiments.rescan.records import RescanScores, RescanSummary
from bidsgate.results.cases import digest
from bidsgate.storage.records import read_json, read_record


def read_saved(path: Path) -> RescanScores:
    """It calls every scan sub-01, so its images name it here."""
    content = read_json(path)
    if "per_pair" in content:
        return read_record(path, RescanSummary, content).as_scores()
    if content.get("experiment") != "rescan":
        raise DataError(
            f"{path}: has no per_pair; give a summary.json that `bidsgate rescanphantom` of "
            "this version wrote"
        )
    scores = read_record(path, RescanScores, content)
    if len(scores.results) != 1:
        return scores
    (result,) = scores.results
    name = f"sub-{digest(sorted(result.inputs.values()))[:8]}"
    named = result.model_copy(update={"subject": name, "scan": name})
    return scores.model_copy(update={"results": [named]})

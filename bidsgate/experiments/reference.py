"""The tool's prediction on the clean twin, against an expert's mask of the same scan."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import bidsgate
from bidsgate.errors import DataError
from bidsgate.experiments.base import Experiment
from bidsgate.experiments.matchup import EXPERIMENT_NAME, Matchup, Values
from bidsgate.experiments.source import Source
from bidsgate.experiments.trial import Trial, primary_modality
from bidsgate.metrics import cohort
from bidsgate.metrics.protocols import PROTOCOLS
from bidsgate.results.base import ScanResult
from bidsgate.results.cases import CLEAN, Preparation
from bidsgate.results.reference import (
    ReferenceEvidence,
    ReferenceScore,
    ReferenceScores,
    RegionScore,
)
from bidsgate.settings.reference import ReferenceScoring
from bidsgate.storage.cases import CaseWriter
from bidsgate.storage.files import sha256
from bidsgate.storage.images import read_values
from bidsgate.storage.tables import Row, index_rows, read_table

_NAMES = ("subject", "participant_id", "participant", "scan", "case", "id")
_TELL_SCANS_APART = ("session", "session_id", "run", "scan", "case")


def prepare(source: Source, _: Any, writer: CaseWriter) -> None:
    writer.twin(source.scan)


def select(records: Sequence[Preparation], scoring: ReferenceScoring) -> list[Preparation]:
    """A record for each scan: one with a clean twin or, failing that, one that will say why not."""
    if not scoring.reference:
        return []
    chosen: dict[str, Preparation] = {}
    for record in sorted(records, key=lambda r: (not _has_twin(r), r.status == "ready")):
        chosen.setdefault(record.base, record)
    return [chosen[base] for base in sorted(chosen)]


def _has_twin(record: Preparation) -> bool:
    return record.status == "ready" and any(case.condition == CLEAN for case in record.cases)


def score(trial: Trial, scoring: ReferenceScoring) -> ReferenceScore:
    twin = trial.case(CLEAN)
    if twin is None:
        raise DataError(
            f"{trial.record.base} has no clean twin to score against --reference; make one at the "
            "participant level with --experiments reference"
        )
    path = trial.inputs["reference"]
    modality, reference = trial.placed(read_values(path), twin)
    if modality is None and not scoring.resample_pred:
        raise DataError(
            f"{path}: its grid ({reference.grid}) is not one of the scan's "
            f"({trial.grid(twin, primary_modality(twin))}); if it is in the same world space, "
            "add --resample-pred"
        )

    def predict() -> Values:
        prediction = trial.prediction(twin)
        return Values(prediction.values, prediction.path)

    matchup = Matchup.of(Values(reference, path), predict, PROTOCOLS[scoring.protocol], scoring)
    picture = None if matchup.problem else matchup.picture(trial.image(twin))
    extras = {"picture": picture, "reference_sha256": sha256(path)}
    return matchup.score(trial.record).model_copy(update=extras)


def summarise(
    results: Sequence[ScanResult[ReferenceScore]], scoring: ReferenceScoring | None
) -> ReferenceEvidence:
    tabled = {not result.cases_digest for result in results}
    if len(tabled) > 1:
        raise DataError(
            "a table of Dice cannot be pooled with scores that bidsgate measured against reference "
            "masks; give one or the other"
        )
    return cohort.summarise(
        [result.score for result in results],
        [result.subject for result in results],
        PROTOCOLS[scoring.protocol] if scoring and not any(tabled) else None,
    )


def scores_from_table(path: Path, pipeline: str) -> ReferenceScores:
    """A user's own Dice values, a row for each scan, as the experiment's scores."""
    rows = index_rows(read_table(path, [_NAMES, ("dice", "dsc", "dice_score")]), _scan_of)
    if not rows:
        raise DataError(f"{path}: has no rows below its header; add one for each scan")
    results = [
        ScanResult[ReferenceScore](
            subject=f"sub-{label}",
            scan=" ".join(dict.fromkeys(row.cells[c] for c in _naming(row))),
            cases_digest="",
            seed=0,
            score=ReferenceScore(
                regions={"lesion": RegionScore(values={"dice": row.number("dice", 0, 1)})}
            ),
        )
        for (label, *_), row in rows.items()
    ]
    return ReferenceScores(
        pipeline=pipeline,
        experiment=EXPERIMENT_NAME,
        bidsgate_version=bidsgate.__version__,
        summary=summarise(results, None),
        results=results,
    )


def _naming(row: Row) -> list[str]:
    return ["subject", *filter(row.has, _TELL_SCANS_APART)]


def _scan_of(row: Row) -> tuple[str, ...]:
    if row.text("subject").lower() in ("mean", "average", "median", "total", "all", "sd", "std"):
        raise row.error("is a summary, not a scan; remove it")
    return tuple(row.text(c).removeprefix("sub-").removeprefix("ses-") for c in _naming(row))


EXPERIMENT = Experiment(
    name=EXPERIMENT_NAME,
    generator_version=1,
    count_cases=lambda _: 1,
    prepare=prepare,
    score=score,
    summarise=summarise,
    scores=ReferenceScores,
    local=True,
    select=select,
    case_failures=lambda score: score.failures,
)

"""The tool's prediction on the clean twin, against an expert's mask of the same scan."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import bidsgate
from bidsgate.engine import untouched
from bidsgate.engine.context import ScoringContext
from bidsgate.engine.experiment import Scorer
from bidsgate.engine.output_picture import title_of
from bidsgate.errors import DataError
from bidsgate.experiments.reference import cohort
from bidsgate.experiments.reference.options import ReferenceScoring
from bidsgate.experiments.reference.records import (
    ReferenceEvidence,
    ReferenceScore,
    ReferenceScores,
    RegionScore,
)
from bidsgate.experiments.reference.reference_pair import EXPERIMENT_NAME, ReferencePair, covering
from bidsgate.metrics.protocols import PROTOCOLS, STRUCTURES, Protocol
from bidsgate.results.base import ScanResult
from bidsgate.results.cases import CLEAN, CaseManifest
from bidsgate.results.untouched import WHOLE_MASK, UntouchedOutput
from bidsgate.storage.files import sha256
from bidsgate.storage.segmentations import read_segmentation
from bidsgate.storage.tables import (
    Row,
    index_rows,
    is_summary,
    read_label_names,
    read_table,
    refuse_odd_names,
)

_SEEN_WITH_CONTRAST = ("TC", "ET", "NETC")
_NAMES = ("subject", "participant_id", "participant", "scan", "case", "id")
_TELL_SCANS_APART = ("session", "session_id", "run", "scan", "case")


def select(records: Sequence[CaseManifest], scoring: ReferenceScoring) -> list[CaseManifest]:
    """A record for each scan: one with a clean twin or, failing that, one that will say why not."""
    if not scoring.reference:
        return []
    chosen: dict[str, CaseManifest] = {}
    for record in sorted(records, key=lambda r: (not _has_twin(r), r.status == "ready")):
        chosen.setdefault(record.base, record)
    return [chosen[base] for base in sorted(chosen)]


def _has_twin(record: CaseManifest) -> bool:
    return record.status == "ready" and any(case.condition == CLEAN for case in record.cases)


def score(context: ScoringContext, scoring: ReferenceScoring) -> ReferenceScore:
    twin = context.case(CLEAN)
    if twin is None:
        raise DataError(
            f"{context.record.base} has no clean twin to score against --reference; make one at "
            "the participant level with --experiments reference"
        )
    path = context.inputs["reference"]
    read = read_segmentation(path, scoring.reference_label, option="reference")
    modality, placed = context.placed(read.values, twin, path=path)
    shown = modality or context.record.truth_channel
    grid = context.grid(twin, shown)
    if modality is None and not scoring.resample_pred:
        raise DataError(
            f"{path}: its grid ({placed.grid}) is not one of the scan's ({grid}); if it is in the "
            "same world space, add --resample-pred"
        )
    placed = covering(placed, grid)  # or false marks beyond a cropped reference would go unseen
    pair = ReferencePair.of(
        replace(read, values=placed), lambda: context.prediction(twin), _protocol(scoring)
    )
    if pair.worst_region in _SEEN_WITH_CONTRAST:
        shown = next((name for name in twin.images if title_of(name, twin) == "T1c"), shown)
    picture = None if pair.problem else pair.picture(context.image(twin, shown), shown)
    extras = {"picture": picture, "reference_sha256": sha256(path)}
    return pair.score(context.record).model_copy(update=extras)


def _protocol(scoring: Any) -> Protocol:
    return STRUCTURES if scoring.by_label else PROTOCOLS[scoring.protocol]


def summarise(
    results: Sequence[ScanResult[ReferenceScore]], scoring: ReferenceScoring | None
) -> ReferenceEvidence:
    tabled = {not result.cases_digest for result in results}
    if len(tabled) > 1:
        raise DataError(
            "a table of Dice cannot be pooled with scores that bidsgate measured against reference "
            "masks; give one or the other"
        )
    protocol = _protocol(scoring) if scoring and not any(tabled) else None
    label_names = read_label_names(scoring.region_names if scoring else None)
    return cohort.summarise(results, protocol, label_names)


def scores_from_table(path: Path, pipeline: str) -> ReferenceScores:
    """A user's own Dice values, a row for each scan, as the experiment's scores."""
    table = read_table(path, [_NAMES, ("dice", "dsc", "dice_score")])
    scans = (row for row in table if not any(is_summary(row.cells[c]) for c in _naming(row)[1:]))
    rows = index_rows(scans, _scan_of)
    if not rows:
        raise DataError(f"{path}: has no rows below its header; add one for each scan")
    refuse_odd_names(list(rows.values()), "subject")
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
    return tuple(row.text(c).removeprefix("sub-").removeprefix("ses-") for c in _naming(row))


def _untouched(context: ScoringContext, score: ReferenceScore) -> UntouchedOutput | None:
    """The output on the twin, with each structure's agreement with the expert."""
    output = untouched.on_twin(context)
    if output is None:
        return None
    if output.tool_kind in ("lesions", "structure"):
        return output.knowing({WHOLE_MASK: {"expert_dice": score.mean_over_regions("dice")}})
    # A label counts in every region that holds it, as those of BraTS overlap.
    protocol = _protocol(context.scoring)
    facts = {}
    for key in output.structures:
        holding = [name for name, labels in (protocol.regions or {}).items() if int(key) in labels]
        regions = [
            score.regions[name] for name in holding or [f"class{key}"] if name in score.regions
        ]
        dice = [region.counts_as("dice") for region in regions]
        facts[key] = {"expert_dice": min((each for each in dice if each is not None), default=None)}
    return output.knowing(facts)


SCORER = Scorer(
    untouched=_untouched,
    score=score,
    summarise=summarise,
    select=select,
    only_some_have="reference",
    case_failures=lambda score: score.failures,
    read_saved=lambda path: scores_from_table(path, ""),
)

"""Scores against reference masks."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, Literal

from bidsgate.results.base import (
    Document,
    Evidence,
    Failure,
    Figures,
    Picture,
    PooledFigures,
    Record,
    Scores,
)

Status = Literal["scored", "missing", "refused"]

PICTURED_CASES = 6


class RegionScore(Figures):
    """One region of one case."""

    values: dict[str, int | float | None]
    """By measure. A name carries its unit and its convention."""
    counted: dict[str, float | None] = {}
    """What enters the cohort's figures in place of a value, so that a failure is no gain. It is
    null where the measure has no worst value."""
    empty_prediction: bool = False
    """Whether the prediction is empty although the reference is not."""

    def counts_as(self, measure: str) -> float | None:
        return self.counted.get(measure, self.values[measure])

    def notes(self) -> list[str]:
        """Why values are null, and what the cohort counts in their place."""
        reasons = dict.fromkeys(self.undefined.values())
        counted = (f"{key} counts as {v:.6g}" for key, v in self.counted.items() if v is not None)
        return [*reasons, *counted]


class ReferenceScore(Record):
    """One case. A prediction that is missing or refused counts at each measure's worst."""

    status: Status = "scored"
    regions: dict[str, RegionScore]
    unmatched_labels: list[int] = []
    """Of a label map, those that only the prediction has."""
    reference_sha256: str | None = None
    """At the group level; `evaluate` lists its inputs beside the score."""
    failures: list[Failure] = []
    picture: Picture | None = None

    def rows(self) -> list[dict[str, Any]]:
        """A table's row for each region."""
        reasons = [failure.reason for failure in self.failures]
        return [
            {"region": name, "status": self.status, **region.values}
            | {"note": "; ".join(reasons or region.notes()) or None}
            for name, region in self.regions.items()
        ]

    def mean_over_regions(self, measure: str) -> float | None:
        counted = [region.counts_as(measure) for region in self.regions.values()]
        defined = [value for value in counted if value is not None]
        return fmean(defined) if defined else None


class Spread(PooledFigures):
    """One measure of one region over the cohort, with failures counted at their worst."""

    cases: int
    """Those that the measure applies to."""
    penalised: int = 0
    """Of those, how many had an empty, missing or refused prediction counted at the worst."""
    not_applicable: int = 0
    mean: float | None = None
    sd: float | None = None
    minimum: float | None = None
    lower_quartile: float | None = None
    median: float | None = None
    upper_quartile: float | None = None
    maximum: float | None = None
    mean_of_defined: float | None = None
    """Over the cases that have a value of their own. Failing on a case can improve this one."""


class RegionSummary(Figures):
    name: str | None = None
    """A label's name, from `--region-names`."""
    measures: dict[str, Spread]
    totals: dict[str, int | float] = {}
    """Counts and volumes, summed over cases. A failed case's lesions count as missed."""
    overall: dict[str, float | None] = {}
    """Figures that the protocol defines on the whole cohort."""


class MeasureInfo(Record):
    title: str
    better: Literal["higher", "lower"] | None = None
    note: str = ""


class ReferenceEvidence(Evidence):
    """`scans` includes those whose prediction is missing or refused."""

    protocol: str | None = None
    """Null when the Dice values came from a user's table."""
    protocol_title: str | None = None
    lesion_rule: str | None = None
    measures: dict[str, MeasureInfo] = {}
    """The scores, the protocol's foremost first; then the counts."""
    regions: dict[str, RegionSummary] = {}

    @property
    def nothing_scored(self) -> bool:
        return self.missing_predictions + self.refused_predictions == self.scans

    def title(self, region: str) -> str:
        return self.regions[region].name or region_title(region)


def region_title(region: str) -> str:
    return region.replace("class", "Label ")


def worst_first(scores: Sequence[ReferenceScore], summary: ReferenceEvidence) -> list[int]:
    """The cases that the protocol's foremost measure, a Dice, applies to, lowest first."""
    values = [score.mean_over_regions(next(iter(summary.measures))) for score in scores]
    return [i for _, i in sorted((value, i) for i, value in enumerate(values) if value is not None)]


class ReferenceScores(Scores[ReferenceScore, ReferenceEvidence]):
    """The group level's result."""


class EvaluatedCase(Record):
    scan: str
    subject: str
    files: dict[str, str]
    """By option."""
    inputs: dict[str, str]
    """Their SHA-256."""
    score: ReferenceScore


class EvaluationResult(Document):
    """`evaluation.json`."""

    pipeline: str
    bidsgate_version: str
    scoring: dict[str, Any]
    failures: list[Failure] = []
    """A case is here and not in `results` only if its reference could not be used."""
    unpaired_predictions: list[str] = []
    """Files that no reference belongs to."""
    summary: ReferenceEvidence | None = None
    results: list[EvaluatedCase] = []


SCORES = ReferenceScores

"""Plans and scores of the `rescan` experiment."""

from bidsgate.results.acquisition import RescanPlan
from bidsgate.results.base import (
    Document,
    Evidence,
    Figures,
    Picture,
    Point,
    PooledFigures,
    Record,
    ScanResult,
    Scores,
)
from bidsgate.results.cases import digest
from bidsgate.results.structures import OfOneKind, Structure


class RescanTruth(Document):
    """How each copy was made, by condition."""

    plans: dict[str, RescanPlan]


class Copy(Record):
    """What the tool marked on one copy."""

    condition: str
    lesions: int | None = None
    """Components of at least `--min-mm3`."""
    volume_mm3: float
    """Of all marked voxels."""
    volumes_mm3: dict[str, float] = {}
    """By structure, unless the tool marks lesions."""


class CopyPair(Figures):
    """What changed from one copy to a later one, although nothing did.

    Of several structures, Dice is the mean, and the change is that of the one that changed most.
    """

    first: str
    second: str
    dice: float | None
    new: int | None = None
    new_mm3: float | None = None
    resolved: int | None = None
    resolved_mm3: float | None = None
    count_change: int | None = None
    volume_change_mm3: float
    volume_change_pct: float | None
    """Of the first copy's volume."""
    dice_by_structure: dict[str, float] = {}


class Flicker(Record):
    """A lesion that the tool marks on some copies and not on others."""

    centre_mm: Point
    """In the source's world."""
    volume_mm3: float
    """The largest that it has on any copy."""
    marked_on: list[str]
    picture: Picture | None = None


class StructureRepeatability(Structure, PooledFigures):
    """One structure, over the pairs of copies of which either has it."""


class Repeatability(OfOneKind, PooledFigures):
    """Figures over pairs of copies. The `believable_` ones are lower bounds."""

    copies: int
    """Per scan."""
    min_mm3: float
    repositioned: bool
    protocol: str | None = None
    """The BraTS protocol whose regions are the structures, if they are."""
    by_structure: dict[str, StructureRepeatability] = {}
    """Worst first."""


class RescanScore(Repeatability):
    """One scan's score."""

    grid: str
    """The modality whose grid was scored on."""
    per_copy: list[Copy]
    per_pair: list[CopyPair]
    flickering: list[Flicker]
    """Largest first; the first few have pictures."""
    ignores_input: bool = False
    """Whether the output is the same on every copy, and follows no edge of the scan."""


class RescanEvidence(Repeatability, Evidence):
    """`evidence.rescan` of a segcard."""


class RescanScores(Scores[RescanScore, RescanEvidence]):
    """`scores_rescan.json`."""


class RescanSummary(Repeatability, Document):
    """`summary.json` of `rescanphantom`: one scan's score, without the lesions that flicker."""

    pipeline: str
    bidsgate_version: str
    grid: str
    seed: int
    """The scan's own seed."""
    inputs: dict[str, str]
    cases_digest: str
    per_copy: list[Copy]
    per_pair: list[CopyPair]

    def as_scores(self) -> RescanScores:
        """For a card. The scan has no name of its own, so it is named after its images' hashes."""
        name = f"sub-{digest(sorted(self.inputs.values()))[:8]}"
        provenance = {"format_version", "pipeline", "bidsgate_version", "seed"}
        fields = {key: value for key, value in self if key not in provenance}
        result = ScanResult[RescanScore](
            subject=name,
            scan=name,
            cases_digest=self.cases_digest,
            seed=self.seed,
            inputs=self.inputs,
            score=RescanScore(**fields, flickering=[]),
        )
        return RescanScores(
            pipeline=self.pipeline,
            experiment="rescan",
            bidsgate_version=self.bidsgate_version,
            settings={"k": self.copies, "reposition": self.repositioned},
            scoring={"min_mm3": self.min_mm3},
            summary=RescanEvidence(**fields, scans=1, subjects=1),
            results=[result],
        )


SCORES = RescanScores

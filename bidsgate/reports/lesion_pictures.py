"""Pictures of injected lesions and words for them, for cards and comparisons."""

from bidsgate.imaging.pictures import BLUE, ORANGE, PINK
from bidsgate.reports.numbers import number
from bidsgate.results.base import Picture
from bidsgate.results.lesions import LesionOutcome

LEGEND = (
    (BLUE, "injected"),
    (ORANGE, "the tool's prediction"),
    (PINK, "its prediction on the clean twin"),
)
TERMS = {
    "detected": "An injected lesion is detected, or touched, if the tool marks any voxel of it.",
    "recovered": "An injected lesion is recovered if the tool outlines it: the tool marks over a "
    "tenth of it, not as part of a far larger mark, and does not mark its site on the clean twin.",
    "induced": "An induced false positive is a mark away from the injected lesions that the tool "
    "does not make on the clean twin. The injection alone brought it about.",
    "contrast": "How much brighter a lesion's core is than white matter. At 0.5 it is half as "
    "bright again.",
}


def outcome(lesion: LesionOutcome) -> str:
    return "not marked" if lesion.outcome == "untouched" else lesion.outcome


def pictured(scan: str, lesion: LesionOutcome) -> Picture | None:
    """A lesion's picture, captioned with what and where it is."""
    facts = [number(lesion.nominal_volume_mm3, "mm³"), lesion.location, outcome(lesion)]
    caption = f"lesion {lesion.id}, {', '.join(filter(None, facts))}"
    return lesion.picture.of_scan(scan, caption) if lesion.picture else None

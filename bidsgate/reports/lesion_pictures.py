"""Pictures of single injected lesions, for cards and comparisons."""

from bidsgate.imaging.pictures import BLUE, ORANGE, PINK
from bidsgate.reports.numbers import number
from bidsgate.results.base import Picture
from bidsgate.results.lesions import LesionOutcome

LEGEND = (
    (BLUE, "injected"),
    (ORANGE, "the tool's prediction"),
    (PINK, "its prediction on the twin"),
)


def pictured(scan: str, lesion: LesionOutcome, verdict: str) -> Picture | None:
    """A lesion's picture, captioned with what and where it is."""
    facts = [number(lesion.nominal_volume_mm3, "mm³"), lesion.location, verdict]
    caption = f"{scan}, lesion {lesion.id}: {', '.join(filter(None, facts))}"
    return lesion.picture and lesion.picture.model_copy(update={"caption": caption})

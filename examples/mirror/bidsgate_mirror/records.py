"""What the experiment stores."""

from bidsgate.plugin import Document, Evidence, Matrix, Record, Scores


class MirrorTruth(Document):
    reflection: Matrix
    """In world millimetres. It is its own inverse."""


class MirrorScore(Record):
    """What was measured on one scan."""

    dice: float | None
    """Null if the tool marked nothing on either copy."""
    clean_mm3: float
    mirrored_mm3: float


SCORES = Scores[MirrorScore, Evidence]

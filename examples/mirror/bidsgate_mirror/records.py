"""What the experiment stores."""

from bidsgate.results.base import Document, Evidence, Matrix, Record, Scores


class MirrorTruth(Document):
    reflection: Matrix
    """In world millimetres. It is its own inverse."""


class MirrorScore(Record):
    dice: float | None
    """Null if the tool marked nothing on either copy."""


class MirrorEvidence(Evidence):
    """`evidence.mirror`. `--require` can bound each number."""

    dice: float | None


class MirrorScores(Scores[MirrorScore, MirrorEvidence]):
    """All scans' scores."""


SCORES = MirrorScores

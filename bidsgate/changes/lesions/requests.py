"""Which lesions to ask for: their volumes, and their contrasts on each modality."""

from __future__ import annotations

from itertools import cycle, islice

from bidsgate.changes.lesions.placement import Request

VOLUMES_MM3 = (30.0, 80.0, 200.0, 600.0, 1500.0)
_PER_FLAIR = {"FLAIR": 1.0, "T1w": -1 / 3, "T2w": 1.0, "PDw": 0.4}


def contrasts_for(flair: float, t1: float | None = None) -> dict[str, float]:
    """The contrast on each modality that goes with one on FLAIR."""
    contrasts = {name: round(max(flair * ratio, -1), 4) for name, ratio in _PER_FLAIR.items()}
    return contrasts | {"FLAIR": flair} | ({} if t1 is None else {"T1w": t1})


def standard(count: int = 12, flair: float = 0.6, t1: float = -0.2) -> list[Request]:
    """Lesions of one contrast that cycle through five volumes."""
    return [Request(size, contrasts_for(flair, t1)) for size in islice(cycle(VOLUMES_MM3), count)]

"""A series of visits, in which lesions meet known fates while the brain shrinks.

series = draw(baseline, settings, rng)
visit = make_visit(series, 2)
"""

from bidsgate.experiments.longitudinal.series.baseline import (
    Baseline,
    injected_baseline,
    masked_baseline,
)
from bidsgate.experiments.longitudinal.series.plan import Series, draw
from bidsgate.experiments.longitudinal.series.visit import MadeVisit, make_visit

__all__ = [
    "Baseline",
    "MadeVisit",
    "Series",
    "draw",
    "injected_baseline",
    "make_visit",
    "masked_baseline",
]

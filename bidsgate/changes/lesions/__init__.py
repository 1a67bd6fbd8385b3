"""Synthetic white-matter lesions, defined in millimetres and rendered on each image's own grid.

ground = survey(scan, anatomy)
plan = draw(ground, standard(), rng)
injected = apply(scan, plan)
"""

from bidsgate.changes.lesions.ground import Ground, survey
from bidsgate.changes.lesions.placement import Request, draw
from bidsgate.changes.lesions.render import Injected, apply
from bidsgate.changes.lesions.requests import graded, realistic, standard

__all__ = [
    "Ground",
    "Injected",
    "Request",
    "apply",
    "draw",
    "graded",
    "realistic",
    "standard",
    "survey",
]

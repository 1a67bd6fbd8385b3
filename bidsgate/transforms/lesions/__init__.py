"""Synthetic white-matter lesions, defined in millimetres and rendered on each image's own grid.

placement_map = build_placement_map(scan, anatomy)
plan = draw(placement_map, standard(), rng)
injected = apply(scan, plan)
"""

from bidsgate.transforms.lesions.placement import Request, draw
from bidsgate.transforms.lesions.placement_map import PlacementMap, build_placement_map
from bidsgate.transforms.lesions.render import Injected, apply
from bidsgate.transforms.lesions.requests import graded, realistic, standard

__all__ = [
    "Injected",
    "PlacementMap",
    "Request",
    "apply",
    "build_placement_map",
    "draw",
    "graded",
    "realistic",
    "standard",
]

"""Synthetic white-matter lesions, defined in millimetres and rendered on each image's own grid.

placement_map = build_placement_map(Host(scan, anatomy))
plan = draw(placement_map, standard(), rng)
injected = apply(scan, plan)
"""

from bidsgate.transforms.lesions.placement import draw
from bidsgate.transforms.lesions.placement_map import PlacementMap, build_placement_map
from bidsgate.transforms.lesions.render import Injected, apply
from bidsgate.transforms.lesions.requests import LesionRequest, graded, realistic, standard

__all__ = [
    "Injected",
    "LesionRequest",
    "PlacementMap",
    "apply",
    "build_placement_map",
    "draw",
    "graded",
    "realistic",
    "standard",
]

"""Virtual patients: real lesion maps, carried through the template onto another person's scan."""

from bidsgate.transforms.virtual.host import Host, survey_host
from bidsgate.transforms.virtual.library import LesionMap, shipped_maps
from bidsgate.transforms.virtual.placement import Plan, draw
from bidsgate.transforms.virtual.render import VirtualPatient, apply

__all__ = [
    "Host",
    "LesionMap",
    "Plan",
    "VirtualPatient",
    "apply",
    "draw",
    "shipped_maps",
    "survey_host",
]

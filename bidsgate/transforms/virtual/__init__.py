"""Virtual patients: real lesions' shapes, painted into a scan to look like its own.

plan = draw(host, shipped_maps(), load_mm3, rng, turn)
patient = apply(plan)
"""

from bidsgate.transforms.virtual.library import LesionMap, shipped_maps
from bidsgate.transforms.virtual.plan import draw, from_record, to_record
from bidsgate.transforms.virtual.render import Plan, VirtualPatient, apply

__all__ = [
    "LesionMap",
    "Plan",
    "VirtualPatient",
    "apply",
    "draw",
    "from_record",
    "shipped_maps",
    "to_record",
]

"""Shrinking the brain, or a part of it, by a known factor.

plan = draw(brain, find_tissue(scan.structural, brain))
after = Chain([plan.step(0.95).warp]).render(image)
"""

from bidsgate.transforms.warps.plan import Atrophy, Step, draw
from bidsgate.transforms.warps.render import Chain
from bidsgate.transforms.warps.sham import choose_shift
from bidsgate.transforms.warps.tissue import bright_on_flair, find_tissue
from bidsgate.transforms.warps.warp import Warp

__all__ = [
    "Atrophy",
    "Chain",
    "Step",
    "Warp",
    "bright_on_flair",
    "choose_shift",
    "draw",
    "find_tissue",
]

"""Small pictures of slices for pages: true proportions, sides marked, and nothing but brain."""

from bidsgate.imaging.pictures.drawing import (
    BLUE,
    GREEN,
    ORANGE,
    PINK,
    YELLOW,
    Outline,
    Panel,
    close_up,
    flicker,
    levels,
    strip,
    three_planes,
)
from bidsgate.imaging.pictures.faceless import rough_brain

__all__ = [
    "BLUE",
    "GREEN",
    "ORANGE",
    "PINK",
    "YELLOW",
    "Outline",
    "Panel",
    "close_up",
    "flicker",
    "levels",
    "rough_brain",
    "strip",
    "three_planes",
]

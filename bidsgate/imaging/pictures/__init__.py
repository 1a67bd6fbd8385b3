"""Small pictures of slices for pages: true proportions, sides marked, and nothing but brain."""

from bidsgate.imaging.pictures.drawing import (
    BLUE,
    GREEN,
    ORANGE,
    PINK,
    Outline,
    Panel,
    close_up,
    flicker,
    levels,
    strip,
)
from bidsgate.imaging.pictures.faceless import rough_brain

__all__ = [
    "BLUE",
    "GREEN",
    "ORANGE",
    "PINK",
    "Outline",
    "Panel",
    "close_up",
    "flicker",
    "levels",
    "rough_brain",
    "strip",
]

"""Small pictures of slices for pages: true proportions, sides marked, and nothing but brain."""

from bidsgate.imaging.pictures.deface import find_brain, ventricle_level
from bidsgate.imaging.pictures.drawing import (
    BLUE,
    GREEN,
    ORANGE,
    PINK,
    Outline,
    Panel,
    close_up,
    flicker,
    label_colour,
    levels,
    strip,
)
from bidsgate.imaging.pictures.overlay import Overlay

__all__ = [
    "BLUE",
    "GREEN",
    "ORANGE",
    "PINK",
    "Outline",
    "Overlay",
    "Panel",
    "close_up",
    "find_brain",
    "flicker",
    "label_colour",
    "levels",
    "strip",
    "ventricle_level",
]

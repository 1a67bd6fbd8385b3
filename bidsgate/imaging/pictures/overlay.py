"""Signed values in colour over a tile of anatomy, with their colour bar."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsgate.imaging.grid import Array
from bidsgate.imaging.image import Image
from bidsgate.imaging.pictures.lettering import LINE_PIXELS, write

# From the lowest value through zero to the highest: cool below zero, and warm above.
_STOPS = (-1, -0.001, 0.001, 0.4, 1)
_COLOURS = np.array([(130, 255, 200), (60, 20, 200), (200, 0, 0), (255, 130, 0), (255, 255, 60)])
_CLEAR_SHARE, _OPAQUE_SHARE = 0.01, 0.1  # of the top; values near zero let the anatomy through
_ANATOMY_BRIGHTNESS = 0.85
_BAR_PIXELS = 52


@dataclass(frozen=True)
class Overlay:
    """The colours run from -`top` to `top`."""

    image: Image
    top: float
    unit: str = ""


def tinted(tile: Array, shares: Array) -> Array:
    """A grey tile under values that are shares of the top."""
    shares = np.nan_to_num(shares)
    colours = np.stack([np.interp(shares, _STOPS, channel) for channel in _COLOURS.T], axis=-1)
    opacity = np.interp(np.abs(shares), (_CLEAR_SHARE, _OPAQUE_SHARE), (0, 1))[..., None]
    return (_ANATOMY_BRIGHTNESS * tile * (1 - opacity) + colours * opacity).astype(np.uint8)


def colour_bar(overlay: Overlay, height: int) -> Array:
    """A narrow tile, to stand at the right of a picture."""
    tile = np.zeros((height, _BAR_PIXELS, 3), np.uint8)
    bar = tile[LINE_PIXELS:-LINE_PIXELS, 3:13]
    shares = np.linspace(1, -1, len(bar))[:, None].repeat(bar.shape[1], axis=1)
    bar[...] = tinted(np.full_like(bar, 128), shares)
    for share in (1, 0.5, 0, -0.5, -1):
        row = round((1 - share) / 2 * len(bar)) + LINE_PIXELS // 2
        write(tile, f"{share * overlay.top:g} {overlay.unit}", row, 15)
    return tile

"""Text and scale bars on a tile of pixels."""

from __future__ import annotations

import unicodedata
from functools import lru_cache

import numpy as np

from bidsgate.imaging.grid import Array
from bidsgate.imaging.morphology import dilate

LINE_PIXELS = 15


def write(tile: Array, text: str, top: int, left: int) -> None:
    """White text with a dark halo, cut at the tile's edge."""
    letters, halo = _rendered(text)
    area = tile[max(top, 0) :, max(left, 0) :][: letters.shape[0], : letters.shape[1]]
    letters, halo = (part[: area.shape[0], : area.shape[1]] for part in (letters, halo))
    area[...] = area * (1 - 0.7 * halo) * (1 - letters) + 255 * letters


def add_scale_bar(tile: Array, pixel_mm: float) -> None:
    """A bar of a round length, about a quarter of the tile's width, along its lower edge."""
    rows, columns = tile.shape[:2]
    length_mm = max((mm for mm in (2, 5, 10, 20, 50) if mm < columns * pixel_mm / 3), default=1)
    left, right = 18, 18 + round(length_mm / pixel_mm)
    tile[rows - 9 : rows - 5, left - 1 : right + 1] = 0
    tile[rows - 8 : rows - 6, left:right] = 255
    write(tile, f"{length_mm} mm", rows - LINE_PIXELS, right + 3)


@lru_cache(maxsize=256)
def _rendered(text: str) -> tuple[Array, Array]:
    """The opacity of a line of text, and of the halo around it."""
    from PIL import Image as Raster
    from PIL import ImageDraw, ImageFont

    # Pillow's own font, the same on every machine, has only ASCII.
    plain = unicodedata.normalize("NFKD", text.translate({0x2212: "-", 0xD7: "x"}))
    plain = plain.encode("ascii", "ignore").decode()
    font = ImageFont.load_default(11)
    canvas = Raster.new("L", (int(font.getlength(plain)) + 3, LINE_PIXELS))
    ImageDraw.Draw(canvas).text((1, 0), plain, fill=255, font=font)
    letters = np.asarray(canvas, np.float32) / 255
    return letters[..., None], dilate(letters > 0.2, 2)[..., None]

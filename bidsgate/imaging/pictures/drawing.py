"""Panels, and the pictures made of them."""

from __future__ import annotations

import base64
import io
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bidsgate.imaging.grid import Array
from bidsgate.imaging.image import Image
from bidsgate.imaging.pictures.deface import rough_brain
from bidsgate.imaging.pictures.planes import SIDES, Cut, Plane, extent_mm, span_mm
from bidsgate.results.base import Picture

Colour = tuple[int, int, int]

# Okabe and Ito's colours, which stay apart with every common colour blindness.
BLUE: Colour = (86, 180, 233)  # the truth
ORANGE: Colour = (230, 159, 0)  # the tool's prediction
PINK: Colour = (204, 121, 167)  # its prediction on the twin, or on the other copy
GREEN: Colour = (0, 158, 115)

_RIM_MM = 3.0  # shown around the brain mask, so that its edge can be judged
_GAP = 2
_FLICKER_MS = 700


@dataclass(frozen=True)
class Outline:
    """The edge of a mask's non-zero voxels. The mask may be on any grid, or a crop of one."""

    mask: Image
    colour: Colour = BLUE


@dataclass(frozen=True)
class Panel:
    """One slice of a picture.

    Attributes
    ----------
    outlines
        The first is drawn just outside its mask and the others just inside, so that two equal
        masks both show.
    window
        Panels with the same name here share their grey scale. Two numbers fix black and white.
    minus
        Show the difference from this image: orange where `image` is brighter, blue where darker.
    plane, at_mm
        In place of the picture's.
    """

    image: Image
    label: str = ""
    outlines: Sequence[Outline] = ()
    window: str | tuple[float, float] = ""
    minus: Image | None = None
    plane: Plane | None = None
    at_mm: ArrayLike | None = None


def strip(
    panels: Sequence[Panel],
    brain: Image | None,
    *,
    at_mm: ArrayLike | None = None,
    plane: Plane = "axial",
    width_mm: float | None = None,
    pixels: int = 220,
    columns: int | None = None,
    caption: str = "",
) -> Picture:
    """Panels side by side, with the subject's left on the left.

    Parameters
    ----------
    brain
        A mask on any grid; all else is black. Without one, `rough_brain` stands in.
    at_mm
        A point on the slice; by default the middle of the brain.
    width_mm
        Show a square of this size around the point, in place of the whole brain.
    pixels
        The longer side of a panel.
    columns
        Start a new row after this many panels.
    """
    tiles = _tiles(panels, brain, at_mm, plane, width_mm, pixels)
    columns = min(columns or len(tiles), len(tiles))
    height, width = (side + _GAP for side in tiles[0].shape[:2])
    rows = -(-len(tiles) // columns)
    sheet = np.zeros((rows * height - _GAP, columns * width - _GAP, 3), np.uint8)
    for index, tile in enumerate(tiles):
        top, left = index // columns * height, index % columns * width
        sheet[top : top + height - _GAP, left : left + width - _GAP] = tile
    return _encode([sheet], caption)


def close_up(
    panels: Sequence[Panel],
    brain: Image | None,
    at_mm: ArrayLike,
    *,
    plane: Plane = "axial",
    width_mm: float = 40.0,
    pixels: int = 120,
    caption: str = "",
) -> Picture:
    """A `strip` of small squares around a point, such as a lesion's centre."""
    return strip(
        panels, brain, at_mm=at_mm, plane=plane, width_mm=width_mm, pixels=pixels, caption=caption
    )


def levels(
    image: Image,
    brain: Image | None,
    outlines: Sequence[Outline] = (),
    *,
    count: int = 5,
    caption: str = "",
) -> Picture:
    """Axial slices, evenly spaced from the bottom of the brain to its top."""
    brain = brain or rough_brain(image)
    corners = extent_mm(brain)
    heights = np.linspace(corners[:, 2].min(), corners[:, 2].max(), count + 2)[1:-1]
    x, y, _ = corners.mean(axis=0)
    panels = [Panel(image, outlines=outlines, at_mm=(x, y, z)) for z in heights]
    return strip(panels, brain, pixels=190, caption=caption)


def flicker(
    panels: Sequence[Panel],
    brain: Image | None,
    *,
    at_mm: ArrayLike | None = None,
    plane: Plane = "axial",
    width_mm: float | None = None,
    pixels: int = 320,
    caption: str = "",
) -> Picture:
    """The panels in turn at one place, as an animation, which shows shifts of under a voxel."""
    return _encode(_tiles(panels, brain, at_mm, plane, width_mm, pixels), caption)


def _tiles(
    panels: Sequence[Panel],
    brain: Image | None,
    at_mm: ArrayLike | None,
    plane: Plane,
    width_mm: float | None,
    pixels: int,
) -> list[Array]:
    first = panels[0].image
    brain = brain or rough_brain(first)
    middle = None
    if width_mm is None or at_mm is None:
        corners = extent_mm(brain)
        middle = corners.mean(axis=0)
    if width_mm is None:
        spans = [span_mm(first, corners, panel.plane or plane) for panel in panels]
        size_mm = np.max(spans, axis=0) + 4 * _RIM_MM
    else:
        size_mm = np.array([width_mm, width_mm])
    pixel_mm = float(size_mm.max() / pixels)
    rows, columns = (max(round(side / pixel_mm), 2) for side in size_mm)

    places: dict[Any, tuple[Cut, Array]] = {}
    layers = []
    for panel in panels:
        point = np.asarray(next(p for p in (panel.at_mm, at_mm, middle) if p is not None), float)
        key = (panel.plane or plane, *point)
        if key not in places:
            centre = point if width_mm is not None or middle is None else middle
            cut = Cut.through(first, key[0], point, centre, (rows, columns), pixel_mm)
            places[key] = cut, _visible(cut.sample(brain, smooth=False) != 0, pixel_mm)
        cut, visible = places[key]
        layers.append((cut, visible, cut.sample(panel.image, smooth=True)))

    tiles = []
    windows = {
        name: _window(
            [v[seen] for p, (_, seen, v) in zip(panels, layers, strict=True) if p.window == name]
        )
        for name in {panel.window for panel in panels}
        if isinstance(name, str)
    }
    for panel, (cut, visible, values) in zip(panels, layers, strict=True):
        low, high = windows[panel.window] if isinstance(panel.window, str) else panel.window
        if panel.minus is None:
            grey = np.clip((values - low) * (255 / (high - low)), 0, 255) * visible
            tile = np.repeat(grey.astype(np.uint8)[..., None], 3, axis=-1)
        else:
            change = (values - cut.sample(panel.minus, smooth=True)) * (5 / (high - low))
            colour = np.where(change[..., None] > 0, ORANGE, BLUE)
            tile = (colour * (np.minimum(np.abs(change), 1) * visible)[..., None]).astype(np.uint8)
        for index, outline in enumerate(panel.outlines):
            inside = cut.sample(outline.mask, smooth=False) != 0
            tile[_edge(inside if index else ~inside, 1 if width_mm is None else 2)] = outline.colour
        left, right = SIDES[panel.plane or plane]
        _write(tile, panel.label, 2, 3)
        _write(tile, left, rows - 15, 3)
        _write(tile, right, rows - 15, columns - 11)
        tiles.append(tile)
    return tiles


def _visible(brain: Array, pixel_mm: float) -> Array:
    from cc3d import connected_components

    # Masks of tissue leave out the ventricles, which are worth seeing and show no face.
    beyond = np.pad(~_grown(brain, round(_RIM_MM / pixel_mm)), 1, constant_values=True)
    outside = connected_components(beyond, connectivity=4)
    return outside[1:-1, 1:-1] != outside[0, 0]


def _grown(mask: Array, steps: int) -> Array:
    """Dilated by an octagon."""
    grown = mask.copy()
    for step in range(steps):
        before = grown.copy()
        grown[1:] |= before[:-1]
        grown[:-1] |= before[1:]
        if step % 2:
            before = grown.copy()
        grown[:, 1:] |= before[:, :-1]
        grown[:, :-1] |= before[:, 1:]
    return grown


def _edge(region: Array, thickness: int) -> Array:
    return region & _grown(~region, thickness)


def _window(samples: Sequence[Array]) -> tuple[float, float]:
    values = np.concatenate(samples)[::3]
    values = values[values != 0]
    if not values.size:
        return 0.0, 1.0
    darkest, median, brightest = np.percentile(values, [0.5, 50, 99.7])
    low = min(darkest, 0.0)
    # Headroom, so that a close-up of plain white matter is grey and a lesion can be brighter.
    high = low + max(1.05 * (brightest - low), 1.65 * (median - low))
    return float(low), float(high if high > low else low + 1)


@lru_cache(maxsize=256)
def _lettering(text: str) -> tuple[Array, Array]:
    """The opacity of a line of text, and of a dark halo around it."""
    from PIL import Image as Raster
    from PIL import ImageDraw, ImageFont

    # Pillow's own font, the same on every machine, has only ASCII.
    plain = unicodedata.normalize("NFKD", text.translate({0x2212: "-", 0xD7: "x"}))
    plain = plain.encode("ascii", "ignore").decode()
    font = ImageFont.load_default(11)
    canvas = Raster.new("L", (int(font.getlength(plain)) + 3, 15))
    ImageDraw.Draw(canvas).text((1, 0), plain, fill=255, font=font)
    letters = np.asarray(canvas, np.float32) / 255
    return letters[..., None], _grown(letters > 0.2, 2)[..., None]


def _write(tile: Array, text: str, top: int, left: int) -> None:
    letters, halo = _lettering(text)
    area = tile[max(top, 0) :, max(left, 0) :][: letters.shape[0], : letters.shape[1]]
    letters, halo = (part[: area.shape[0], : area.shape[1]] for part in (letters, halo))
    area[...] = area * (1 - 0.7 * halo) * (1 - letters) + 255 * letters


def _encode(frames: Sequence[Array], caption: str) -> Picture:
    from PIL import Image as Raster
    from PIL import WebPImagePlugin  # noqa: F401 (or saving would load every format)

    first, *others = (Raster.fromarray(frame) for frame in frames)
    animation = {"save_all": True, "append_images": others, "duration": _FLICKER_MS}
    stream = io.BytesIO()
    first.save(stream, "WEBP", quality=68, method=1, **(animation if others else {}))
    data = base64.b64encode(stream.getvalue()).decode()
    return Picture(source=f"data:image/webp;base64,{data}", caption=caption)

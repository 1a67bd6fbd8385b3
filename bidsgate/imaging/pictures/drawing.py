"""Panels, and the pictures made of them."""

from __future__ import annotations

import base64
import colorsys
import io
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bidsgate.imaging.grid import Array
from bidsgate.imaging.image import Image
from bidsgate.imaging.morphology import dilate
from bidsgate.imaging.pictures.deface import RIM_MM, extent_of, ventricle_level, with_rim
from bidsgate.imaging.pictures.lettering import LINE_PIXELS, add_scale_bar, write
from bidsgate.imaging.pictures.overlay import Overlay, colour_bar, tinted
from bidsgate.imaging.pictures.planes import SIDES, Cut, Plane, span_mm
from bidsgate.results.base import Picture

Colour = tuple[int, int, int]

# Okabe and Ito's colours, which stay apart with every common colour blindness.
BLUE: Colour = (86, 180, 233)  # the truth
ORANGE: Colour = (230, 159, 0)  # the tool's prediction
PINK: Colour = (204, 121, 167)  # its prediction on the twin, or on the other copy
GREEN: Colour = (0, 158, 115)

_FRAME: Colour = (240, 228, 66)
_FIRST_LABELS = (ORANGE, BLUE, PINK, GREEN, _FRAME)
_LABEL_OPACITY = 0.35
_OUTLINE_REACH_MM = 6.0  # beyond what is shown
_GAP = 2
_FLICKER_MS = 700


@dataclass(frozen=True)
class Outline:
    """The edge of a mask's non-zero voxels. The mask may be on any grid, or a crop of one."""

    mask: Image
    colour: Colour = BLUE
    filled: bool = False
    """Tint the whole mask, in place of drawing its edge."""


@dataclass(frozen=True)
class Panel:
    """One slice of a picture.

    Attributes
    ----------
    image
        None shows the outlined masks alone.
    outlines
        The first is drawn just outside its mask and the others just inside, so that two equal
        masks both show.
    window
        Panels with the same name here share their grey scale. Two numbers fix black and white.
    minus
        Show the difference from this image: orange where `image` is brighter, blue where darker.
    overlay
        Values to show in colour over `image`. A `strip` gets the colour bar of its first panel's.
    plane, at_mm
        In place of the picture's.
    labels
        A label map on any grid, drawn in each label's `label_colour`.
    """

    image: Image | None
    label: str = ""
    outlines: Sequence[Outline] = ()
    window: str | tuple[float, float] = ""
    minus: Image | None = None
    plane: Plane | None = None
    at_mm: ArrayLike | None = None
    labels: Image | None = None
    overlay: Overlay | None = None


def label_colour(label: int) -> Colour:
    """The same for a label in every picture."""
    if 0 < label <= len(_FIRST_LABELS):
        return _FIRST_LABELS[label - 1]
    # Steps of the golden ratio keep neighbouring numbers apart.
    red, green, blue = colorsys.hsv_to_rgb(label * 0.618 % 1, 0.75, 255)
    return round(red), round(green), round(blue)


def strip(
    panels: Sequence[Panel],
    brain: Image | None,
    *,
    at_mm: ArrayLike | None = None,
    plane: Plane = "axial",
    width_mm: float | None = None,
    pixels: int | None = None,
    columns: int | None = None,
    caption: str = "",
) -> Picture:
    """Panels side by side, with the subject's left on the left.

    Parameters
    ----------
    brain
        A mask on any grid; all else is black. If it is None, empty or no brain's shape, no image
        is drawn, but only the outlined masks.
    at_mm
        A point on the slice; by default one between the ventricles.
    width_mm
        Show a square of this size around the point, in place of the whole brain. Each place
        is then led by a whole slice that shows where it lies.
    pixels
        The longer side of a panel; by default about four to a millimetre in a close-up.
    columns
        Start a new row after this many panels.
    """
    pixels = pixels or (240 if width_mm is None else 160)
    tiles = _tiles(panels, brain, at_mm, plane, width_mm, pixels)
    columns = columns or len(tiles)
    rows = [list(chain(*tiles[start : start + columns])) for start in range(0, len(tiles), columns)]
    sheet = _sheet(rows)
    if panels[0].overlay:
        sheet = np.hstack([sheet, colour_bar(panels[0].overlay, len(sheet))])
    return _encode([sheet], caption)


def close_up(
    panels: Sequence[Panel],
    brain: Image | None,
    at_mm: ArrayLike,
    *,
    plane: Plane = "axial",
    width_mm: float = 40.0,
    pixels: int | None = None,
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
    corners = extent_of(brain).corners_mm if brain else image.grid.corners_mm
    heights = np.linspace(corners[:, 2].min(), corners[:, 2].max(), count + 2)[1:-1]
    x, y, _ = corners.mean(axis=0)
    panels = [Panel(image, outlines=outlines, at_mm=(x, y, z)) for z in heights]
    return strip(panels, brain, pixels=220, caption=caption)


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
    tiles = _tiles(panels, brain, at_mm, plane, width_mm, pixels)
    return _encode([_sheet([[*tiles[0][:-1], own[-1]]]) for own in tiles], caption)


def _tiles(
    panels: Sequence[Panel],
    brain: Image | None,
    at_mm: ArrayLike | None,
    plane: Plane,
    width_mm: float | None,
    pixels: int,
) -> list[list[Array]]:
    """For each panel its tile, after a whole slice if it is the first close-up of its place."""
    first = panels[0].image or panels[0].outlines[0].mask
    grid = first.canonical().grid
    # The one place that decides what is shown: without a brain, no voxel of any image.
    brain = brain if brain is not None and extent_of(brain).is_brain else None
    corners_mm = extent_of(brain).corners_mm if brain else grid.corners_mm
    middle_mm = corners_mm.mean(axis=0)
    if at_mm is None:
        at_mm = ventricle_level(brain) if brain else middle_mm
    spans_mm = np.max([span_mm(grid, corners_mm, each.plane or plane) for each in panels], axis=0)
    spans_mm += 6 * RIM_MM

    def view(side: Plane, point_mm: Array, centre_mm: Array, size_mm: Array) -> _View:
        pixel_mm = float(size_mm.max() / pixels)
        rows, columns = (max(round(each / pixel_mm), 2) for each in size_mm)
        cut = Cut.through(grid, side, point_mm, centre_mm, (rows, columns), pixel_mm)
        if brain is None:
            return _View(cut, side, pixel_mm, None)
        return _View(cut, side, pixel_mm, with_rim(cut.sample(brain, smooth=False) != 0, pixel_mm))

    views: dict[tuple[Any, ...], _View] = {}
    tiles: list[list[Array]] = []
    layers = []
    for panel in panels:
        side = panel.plane or plane
        point_mm = np.asarray(at_mm if panel.at_mm is None else panel.at_mm, float)
        tiles.append([])
        key = (side, *point_mm)
        if key not in views:
            if width_mm is None:
                views[key] = view(side, point_mm, middle_mm, spans_mm)
            else:
                views[key] = view(side, point_mm, point_mm, np.full(2, width_mm))
                whole = view(side, point_mm, middle_mm, np.full(2, spans_mm.max()))
                tiles[-1].append(_locator(whole, panel.image, point_mm, width_mm))
        layers.append((views[key], views[key].values(panel.image)))

    windows = {
        name: _window([v for p, (_, v) in zip(panels, layers, strict=True) if p.window == name])
        for name in {panel.window for panel in panels}
        if isinstance(name, str)
    }
    for panel, (seen, values), own in zip(panels, layers, tiles, strict=True):
        window = windows[panel.window] if isinstance(panel.window, str) else panel.window
        tile = _painted(panel, seen, values, window, 1 if width_mm is None else 2)
        if own or panel is panels[0]:
            add_scale_bar(tile, seen.pixel_mm)
        own.append(tile)
    return tiles


@dataclass(frozen=True)
class _View:
    """A rectangle of pixels, and those of them that may be shown (None if no brain is known)."""

    cut: Cut
    plane: Plane
    pixel_mm: float
    visible: Array | None

    def values(self, image: Image | None) -> Array:
        """An image's pixels; NaN where they may not be shown."""
        if image is None or self.visible is None:
            return np.full(self.cut.grid.shape[:2], np.nan, np.float32)
        return np.where(self.visible, self.cut.sample(image, smooth=True), np.float32(np.nan))

    def mark_sides(self, tile: Array) -> None:
        for letter, left in zip(SIDES[self.plane], (3, tile.shape[1] - 11), strict=True):
            write(tile, letter, len(tile) - LINE_PIXELS, left)


def _painted(
    panel: Panel, view: _View, values: Array, window: tuple[float, float], line_pixels: int
) -> Array:
    masks = [view.cut.sample(outline.mask, smooth=False) != 0 for outline in panel.outlines]
    if view.visible is None or panel.image is None:
        # The masks themselves are the picture, lightest where they agree.
        tile = _grey(sum(masks, np.zeros(values.shape)), (0, 1.5 * len(masks) or 1))
    elif panel.minus is None:
        tile = _grey(values, window)
    else:
        change = np.nan_to_num(values - view.values(panel.minus)) * (5 / (window[1] - window[0]))
        colour = np.where(change[..., None] > 0, ORANGE, BLUE)
        tile = (colour * np.minimum(np.abs(change), 1)[..., None]).astype(np.uint8)
    if panel.overlay:
        tile = tinted(tile, view.values(panel.overlay.image) / panel.overlay.top)
    # A tool that marks the whole head would otherwise draw the face's profile.
    near: Array | bool = True
    if (masks or panel.labels) and view.visible is not None and not view.visible.all():
        near = dilate(view.visible, _OUTLINE_REACH_MM, view.pixel_mm)
    if panel.labels:
        _add_labels(tile, view.cut.sample(panel.labels, smooth=False).astype(int) * near)
    for index, (outline, inside) in enumerate(zip(panel.outlines, masks, strict=True)):
        if outline.filled:
            tile[inside & near] = 0.3 * tile[inside & near] + 0.7 * np.array(outline.colour)
            continue
        region = inside if index else ~inside
        tile[region & dilate(~region, line_pixels) & near] = outline.colour
    write(tile, panel.label, 2, 3)
    if view.visible is None and panel.image is not None:
        write(tile, "no brain found: no image", 2 + LINE_PIXELS, 3)
    view.mark_sides(tile)
    return tile


def _add_labels(tile: Array, labels: Array) -> None:
    """Each label tinted, and its edge in full colour."""
    present, index = np.unique(labels, return_inverse=True)
    colours = np.array([label_colour(label) for label in present.tolist()])[index]
    on_edge = np.zeros(labels.shape, bool)
    for axis, step in product((0, 1), (-1, 1)):
        on_edge |= labels != np.roll(labels, step, axis)
    opacity = (np.where(on_edge, 1.0, _LABEL_OPACITY) * (labels != 0))[..., None]
    tile[:] = tile * (1 - opacity) + colours.reshape(tile.shape) * opacity


def _locator(whole: _View, image: Image | None, point_mm: Array, width_mm: float) -> Array:
    """A whole slice, with a frame around a close-up's square and the coordinates of its centre."""
    values = whole.values(image)
    tile = _grey(values, _window([values]))
    row, column, _ = whole.cut.grid.to_voxels(point_mm).round(3)
    rows, columns = np.indices(values.shape)
    apart = np.maximum(np.abs(rows - row), np.abs(columns - column))
    tile[np.abs(apart - width_mm / whole.pixel_mm / 2) < 0.75] = _FRAME
    write(tile, "x {}, y {}, z {} mm".format(*map(round, point_mm)), 2, 3)
    whole.mark_sides(tile)
    return tile


def _grey(values: Array, window: tuple[float, float]) -> Array:
    low, high = window
    grey = np.fmin(np.fmax((values - low) * (255 / (high - low)), 0), 255)
    return np.repeat(grey.astype(np.uint8)[..., None], 3, axis=-1)


def _window(samples: Sequence[Array]) -> tuple[float, float]:
    values = np.concatenate([each.ravel()[::3] for each in samples])
    values = values[np.abs(values) > 0]
    if not values.size:
        return 0.0, 1.0
    darkest, median, brightest = np.percentile(values, [0.5, 50, 99.7])
    low = min(darkest, 0.0)
    # Headroom, so that a close-up of plain white matter is grey and a lesion can be brighter.
    high = low + max(1.05 * (brightest - low), 1.65 * (median - low))
    return float(low), float(high if high > low else low + 1)


def _sheet(rows: Sequence[Sequence[Array]]) -> Array:
    height, width = (side + _GAP for side in rows[0][0].shape[:2])
    sheet = np.zeros((len(rows) * height - _GAP, max(map(len, rows)) * width - _GAP, 3), np.uint8)
    for row, tiles in enumerate(rows):
        for column, tile in enumerate(tiles):
            sheet[row * height :, column * width :][: len(tile), : tile.shape[1]] = tile
    return sheet


def _encode(frames: Sequence[Array], caption: str) -> Picture:
    from PIL import Image as Raster
    from PIL import WebPImagePlugin  # noqa: F401 (or saving would load every format)

    first, *others = (Raster.fromarray(frame) for frame in frames)
    animation = {"save_all": True, "append_images": others, "duration": _FLICKER_MS}
    stream = io.BytesIO()
    first.save(stream, "WEBP", quality=68, method=1, **(animation if others else {}))
    data = base64.b64encode(stream.getvalue()).decode()
    return Picture(source=f"data:image/webp;base64,{data}", caption=caption)

"""Scalp, skull, face and neck, wrapped around a brain. Positions are ICBM152 millimetres."""

from __future__ import annotations

import numpy as np

from bidsgate.imaging.grid import Array
from bidsgate.imaging.phantom import tissues
from bidsgate.imaging.phantom.canvas import Canvas, smoothed


def paint_head(canvas: Canvas, brain: Array, rng: np.random.Generator) -> None:
    """Paint everything outside the brain, whose field is given."""
    x, y, z = canvas.coordinates()
    ellipsoid = canvas.ellipsoid
    vault = smoothed(brain, 3)
    skull_mm, fat_mm = rng.uniform(8.0, 9.5), rng.uniform(4.0, 5.0)

    def column(centre_y: float | Array, width: float, top: float, flat: float = 1.0) -> Array:
        behind = (y - centre_y) * flat
        return np.minimum(width - np.sqrt(x * x + behind * behind), top - z)

    head = vault + (skull_mm + fat_mm + 2.5)
    for part in (
        ellipsoid((0, 16, -62), (72, 64, 78)),  # face
        column(-38.0, 66, -30, flat=0.95),  # neck
    ):
        head = _blended(head, part, 14.0)
    head = _blended(head, ellipsoid((0, 79, -54), (10, 16, 32)), 7.0)  # nose
    head = _blended(head, ellipsoid((81, -26, -40), (6, 13, 22)), 3.0)  # ears
    texture = canvas.noise(rng, 22.0)
    canvas.paint(tissues.SKIN, head)
    canvas.paint(tissues.FAT, head - 1.5)
    # Sheets of fat part the muscles of the face and neck.
    canvas.paint(tissues.MUSCLE, np.minimum(head - fat_mm - 0.5, 5 * np.abs(texture) + 0.1))

    spine_y = -46 + 0.06 * (z + 70)
    canal = column(spine_y, 10.5, -50)
    vertebrae = np.minimum(column(spine_y + 20, 10, -76), 5 * np.cos(z * (2 * np.pi / 19)) + 4)
    canvas.paint(tissues.BONE, np.maximum(vault + skull_mm, np.maximum(canal, vertebrae) + 2))
    diploe = 1.0 + 0.3 * texture - np.abs(vault + skull_mm - 3)
    canvas.paint(tissues.MARROW, np.maximum(diploe, vertebrae))

    clear = -vault - 4.5  # nothing below may cut into the skull's inner table
    for tissue, centre, radii, turn_deg in (
        (tissues.FAT, (30, 48, -38), (15, 24, 14), -18),  # orbits
        (tissues.EYE, (33, 62, -37), (12.5, 12.5, 12.5), 0),
        (tissues.AIR, (26, 44, -70), (13, 18, 14), 0),  # maxillary sinuses
        (tissues.AIR, (6, 46, -64), (4, 32, 17), 0),  # nasal passages
        (tissues.AIR, (0, 12, -44), (13, 13, 9), 0),  # sphenoid sinus
        (tissues.AIR, (0, 4, -100), (11, 8, 36), 0),  # pharynx
    ):
        canvas.paint(tissue, np.minimum(ellipsoid(centre, radii, turn_deg), clear))
    canvas.paint(tissues.OUTER_CSF, np.maximum(np.maximum(vault + 1.5, brain + 1.0), canal))
    canvas.paint(tissues.CORD, canal - 5)


def _blended(first: Array, second: Array, width_mm: float) -> Array:
    """A union whose crease is filled."""
    overlap = np.maximum(width_mm - np.abs(first - second), 0)
    return np.maximum(first, second) + overlap * overlap / (4 * width_mm)

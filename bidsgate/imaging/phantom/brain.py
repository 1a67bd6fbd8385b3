"""A brain with folds of its own, grown from the ICBM152 tissue priors."""

from __future__ import annotations

import numpy as np

from bidsgate.imaging.grid import Array
from bidsgate.imaging.phantom import tissues
from bidsgate.imaging.phantom.canvas import Canvas, field_of, smoothed

CORTEX_MM = 3.4
_EDGE_MM = 4.0  # a prior falls from 1 to 0 over about this distance, which makes it a field

# Ellipsoids of the right hemisphere: centre and radii in ICBM152 millimetres, and turn in degrees.
_NUCLEI = (
    (tissues.THALAMUS, (11, -19, 7), (10, 17, 10), 18),
    (tissues.CAUDATE, (13, 13, 6), (6.5, 10, 12), 0),
    (tissues.CAUDATE, (15, -2, 19), (4.5, 17, 5.5), 8),
    (tissues.PUTAMEN, (26, 2, 1), (6.5, 19, 11.5), 17),
    (tissues.PALLIDUM, (19, -4, -1), (4, 10, 6), 28),
    (tissues.HIPPOCAMPUS, (27, -18, -17), (8, 12, 6.5), 0),
    (tissues.HIPPOCAMPUS, (28, -31, -8), (6, 10, 6), 0),
    (tissues.AMYGDALA, (23, -3, -20), (8, 7, 8), 0),
)


def outline(canvas: Canvas, rng: np.random.Generator) -> Array:
    """The field of the brain with its ventricles and sulci."""
    field = field_of(canvas.template("depth_mm") > 0)
    return field + 0.5 * canvas.noise(rng, 30.0)


def paint_brain(canvas: Canvas, brain: Array, rng: np.random.Generator) -> None:
    """Paint the tissues inside the brain's field."""
    prior = {n: canvas.template(n) for n in ("white", "grey", "ventricles", "infratentorial")}
    hindbrain = _EDGE_MM * (smoothed(prior["infratentorial"]) - 0.5)
    ventricles = _EDGE_MM * (smoothed(prior["ventricles"]) - rng.uniform(0.25, 0.4))
    parenchyma = np.minimum(_EDGE_MM * (prior["white"] + prior["grey"] - 0.5), brain)

    # Noise moves the white surface where subjects differ, and leaves the deep white matter whole.
    mean = smoothed(prior["white"], 2)
    doubt = 4 * mean * (1 - mean)
    folds = prior["white"] + 1.6 * (prior["white"] - mean) + 0.17 * doubt * canvas.noise(rng, 6.0)
    white = np.minimum(_EDGE_MM * (smoothed(folds) - 0.43), brain - 2.5)
    white = np.maximum(white, canvas.ellipsoid((14, -7, 6), (19, 29, 19), 8))  # around the nuclei

    box = canvas.box_of(brain)
    canvas.paint(tissues.CSF, brain)
    inside = canvas.filled(canvas.refined(np.minimum(parenchyma, 1.0 - hindbrain), box))
    fine_white = canvas.refined(np.minimum(white, parenchyma), box)
    surely_grey = canvas.refined(_EDGE_MM * (prior["grey"] - 0.62), box)
    canvas.cover(tissues.CORTEX, box, inside * _ribbon(canvas, fine_white, surely_grey))
    canvas.cover(tissues.WHITE_MATTER, box, np.minimum(inside, canvas.filled(fine_white)))
    _paint_cerebellum(canvas, np.minimum(parenchyma, hindbrain + 0.5), white, rng)
    canvas.paint(tissues.BRAINSTEM, np.minimum(parenchyma, _brainstem(canvas)))
    for tissue, centre, radii, turn_deg in _NUCLEI:
        canvas.paint(tissue, np.minimum(canvas.ellipsoid(centre, radii, turn_deg), parenchyma))
    canvas.paint(tissues.VENTRICLE, ventricles)


def paint_lesions(canvas: Canvas, count: int, rng: np.random.Generator) -> None:
    """Paint lumpy lesions, well apart, in the deep white matter near the ventricles."""
    room = field_of(canvas.template("white") > 0.9)
    away_mm = -field_of(canvas.template("ventricles") > 0.5)
    sites = np.argwhere((room > 4) & (away_mm > 7) & (away_mm < 22))
    centres = canvas.in_template.to_world(sites)
    gaps_mm = np.full(len(centres), np.inf)
    x, y, z = canvas.coordinates()
    field = np.full_like(room, -np.inf)
    for _ in range(count):
        # Once the white matter is crowded, the site farthest from the others.
        free = centres[gaps_mm >= min(19, gaps_mm.max())]
        centre, radius_mm = free[rng.integers(len(free))], rng.uniform(3.0, 5.5)
        across, along, up = x - centre[0], (y - centre[1]) / 1.3, z - centre[2]
        np.maximum(field, radius_mm - np.sqrt(across**2 + along**2 + up**2), out=field)
        np.minimum(gaps_mm, np.linalg.norm(centres - centre, axis=1), out=gaps_mm)
    field += 0.4 * canvas.noise(rng, 5.0)
    box = canvas.box_of(field)
    white = canvas.labels[box] == tissues.WHITE_MATTER.left
    canvas.cover(tissues.LESION, box, canvas.filled(canvas.refined(field, box)) * white)


def _ribbon(canvas: Canvas, white: Array, grey: Array) -> Array:
    """How much of each fine voxel the cortex could fill: a coat on the white matter."""
    import edt

    step_mm = canvas.spacing_mm
    distance_mm = smoothed(edt.edt(np.asfortranarray(white <= 0))) * np.float32(step_mm)
    # Where the coats of two gyri meet, the distance has a ridge: that is the sulcus.
    ridge = (distance_mm - smoothed(distance_mm)) * np.float32(4 / step_mm**2)
    sulcus = np.clip(ridge * np.clip(distance_mm - 1.5, 0, 1) - 0.3, 0, 1)
    return canvas.filled(np.maximum(CORTEX_MM + step_mm / 2 - distance_mm, grey)) * (1 - sulcus)


def _paint_cerebellum(canvas: Canvas, whole: Array, white: Array, rng: np.random.Generator) -> None:
    x, y, z = canvas.coordinates()
    box = canvas.box_of(whole)
    # Folia are leaves that fan out from the fourth ventricle's roof.
    angle = np.arctan2(z + 32, -48 - y + 0.15 * np.abs(x)) + 0.05 * canvas.noise(rng, 14.0)
    leaves = np.cos(22 * canvas.refined(angle, box))
    inside = canvas.filled(canvas.refined(whole, box))
    depth_mm = canvas.refined(white, box)
    canvas.cover(tissues.CEREBELLAR_CORTEX, box, inside * (1 - 0.4 * np.clip(-leaves, 0, 1) ** 3))
    canvas.cover(tissues.CEREBELLAR_WHITE, box, inside * canvas.filled(depth_mm + 0.6 * leaves))


def _brainstem(canvas: Canvas) -> Array:
    x, y, z = canvas.coordinates()
    heights = (-75, -50, -35, -5)
    axis_y = np.interp(z, heights, (-46, -38, -27, -25)).astype(np.float32)
    width = np.interp(z, heights, (11, 13, 17, 14)).astype(np.float32)
    return np.minimum(width - np.sqrt(x * x + (y - axis_y) ** 2), -5 - z)

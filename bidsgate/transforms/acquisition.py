"""A pseudo-rescan: the same anatomy with another bias field, gain, noise and head position."""

from __future__ import annotations

import numpy as np

from bidsgate.imaging import Array, Image, Scan
from bidsgate.imaging.grid import bounding_box, grow_box
from bidsgate.imaging.resample import resample
from bidsgate.results.acquisition import Acquisition, RescanPlan
from bidsgate.transforms.signal import (
    CUBIC_TERMS,
    add_rician_noise,
    cubic_field,
    draw_rigid,
    in_anatomical_order,
    stored_like,
)

BIAS = 0.10
GAIN = 0.05
NOISE = 0.015
ROTATION_DEG = 2.0
SHIFT_MM = 2.0
_TISSUE = 0.1  # of the 99th percentile; air is darker
# The share of zeros that lie between two other values: under 0.03 in masked scans, 0.4 in air.
_SPECKLE = 0.15


def draw(
    scan: Scan,
    rng: np.random.Generator,
    *,
    reposition: bool = False,
    bias: float = BIAS,
    gain: float = GAIN,
    noise: float = NOISE,
) -> RescanPlan:
    """Draw one rescan. `reposition` changes none of the other draws.

    Parameters
    ----------
    bias, gain, noise
        As fractions: the field's peak-to-peak range, the largest change of gain, and the noise's
        SD over the 99th percentile.
    """
    movement = draw_rigid(scan.primary.grid, rng, ROTATION_DEG, SHIFT_MM)
    # Lower orders weigh more, as in a coil's field.
    weights = 1 / np.maximum(np.sum(CUBIC_TERMS, axis=1), 1)
    images = {
        modality: Acquisition(
            gain=rng.uniform(1 - gain, 1 + gain),
            bias=bias,
            bias_coefficients=(rng.normal(size=len(weights)) * weights).tolist(),
            noise=noise,
            noise_seed=int(rng.integers(2**48)),
        )
        for modality in sorted(scan.images)
    }
    return RescanPlan(images=images, movement=movement if reposition else None)


def movement_matrix(plan: RescanPlan) -> Array:
    """Where the rescan has each world point of the source (4×4). Its inverse is the `pull`."""
    return np.eye(4) if plan.movement is None else np.array(plan.movement.matrix)


def apply(scan: Scan, plan: RescanPlan) -> Scan:
    """Move the head, if the plan does, and acquire it again. Grids and headers stay."""
    return scan.map(lambda modality, image: apply_to_image(modality, image, plan))


def apply_to_image(modality: str, image: Image, plan: RescanPlan) -> Image:
    moved = image if plan.movement is None else _move(image, movement_matrix(plan))
    return acquire(moved, plan.images[modality])


def apply_intensity(scan: Scan, plan: RescanPlan) -> Scan:
    """Bias, gain and noise alone, for a scan whose movement was part of another resampling."""
    return scan.map(lambda modality, image: acquire(image, plan.images[modality]))


def acquire(image: Image, plan: Acquisition) -> Image:
    """One image with a plan's bias, gain and noise, as float32. A zeroed background stays zero."""
    canonical = image.canonical()
    result = np.zeros(image.grid.shape, np.float32, order="F")
    box = bounding_box(canonical.data)
    data = np.asfortranarray(canonical.data[box], np.float32)
    if not data.size:
        return image.with_data(result)
    step = (slice(None, None, 2 if data.size > 2**18 else 1),) * 3
    sample = np.abs(data[step]).T
    bright = float(np.percentile(sample[sample > 0] if sample.any() else np.abs(data).max(), 99))

    field = cubic_field(plan.bias_coefficients, [np.linspace(-1, 1, n) for n in data.shape])
    # The range is that over tissue, so that a wide field of view does not dilute it.
    over_tissue = field[step].T[sample >= min(_TISSUE * bright, sample.max())]
    low, high = float(over_tissue.min()), float(over_tissue.max())
    np.clip(field, low, high, out=field)
    field -= (low + high) / 2
    field *= plan.gain * plan.bias / (high - low or 1)
    field += plan.gain
    field *= data

    if plan.noise:
        present = (data != 0).T
        if _zeros_are_speckle(present) and data.shape == canonical.grid.shape:
            present[:] = True
        field.T[present] = add_rician_noise(field.T[present], plan.noise * bright, plan.noise_seed)
    image.with_data(result).canonical().data[box] = field
    return image.with_data(result)


def _zeros_are_speckle(present: Array) -> bool:
    """Whether zero is just the darkest value of noisy air, and no mask has been applied."""
    rows = present[::2, ::2]
    alone = rows[..., :-2] & ~rows[..., 1:-1] & rows[..., 2:]
    return bool(np.count_nonzero(alone) > _SPECKLE * (rows.size - np.count_nonzero(rows)))


def _move(image: Image, matrix: Array) -> Image:
    """By cubic spline, since linear interpolation would blur each copy by another amount."""
    source = in_anatomical_order(image)
    grid, pull = source.grid, np.linalg.inv(matrix)
    head = source.crop(grow_box(bounding_box(source.data), 4, grid.shape))
    box = grid.box_around(head.grid.moved(matrix).corners_mm)
    # The edge is repeated, or a slab that ends within the head would get a black wedge.
    values = resample(head, grid.crop(box), "cubic", pull=pull, fill=None).data
    present = resample(
        head.with_data(head.data != 0), grid.crop(box), "nearest", pull=pull, fill=None
    )
    moved = np.zeros_like(source.data)
    moved[box] = np.abs(values) * present.data
    return stored_like(source.with_data(moved), image)

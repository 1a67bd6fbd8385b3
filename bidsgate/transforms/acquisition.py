"""A pseudo-rescan: the same anatomy with another bias field, gain, noise and head position."""

from __future__ import annotations

import numpy as np

from bidsgate.imaging import Array, Image, Scan
from bidsgate.imaging.grid import bounding_box
from bidsgate.imaging.resample import resample
from bidsgate.imaging.spline import move_rigidly
from bidsgate.results.acquisition import Acquisition, RescanPlan
from bidsgate.transforms.maps import add_gaussian_noise
from bidsgate.transforms.signal import (
    CUBIC_TERMS,
    add_rician_noise,
    cubic_field,
    draw_rigid,
    zero_of,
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
            zero=zero_of(scan, modality),
        )
        for modality in sorted(scan.images)
    }
    for name, drawn in images.items():
        if scan.channel(name).quantitative:
            images[name] = drawn.model_copy(update={"gain": 1.0, "bias": 0.0, "quantitative": True})
    return RescanPlan(images=images, movement=movement if reposition else None)


def movement_matrix(plan: RescanPlan) -> Array:
    """Where the rescan has each world point of the source (4×4). Its inverse is the `pull`."""
    return np.eye(4) if plan.movement is None else np.array(plan.movement.matrix)


def apply(scan: Scan, plan: RescanPlan) -> Scan:
    """Move the head, if the plan does, and acquire it again. Grids and headers stay."""
    return scan.map(lambda modality, image: apply_to_image(modality, image, plan))


def apply_to_image(modality: str, image: Image, plan: RescanPlan) -> Image:
    return acquire(image, plan.images[modality], movement_matrix(plan) if plan.movement else None)


def move_labels(labels: Image, matrix: Array) -> Image:
    """A label map as a rescan's movement carries it, in the same voxels."""
    return resample(labels, labels.grid, "nearest", pull=np.linalg.inv(matrix), fill=None)


def apply_intensity(scan: Scan, plan: RescanPlan) -> Scan:
    """Bias, gain and noise alone, for a scan whose movement was part of another resampling."""
    return scan.map(lambda modality, image: acquire(image, plan.images[modality]))


def acquire(image: Image, plan: Acquisition, movement: Array | None = None) -> Image:
    """One image with a plan's bias, gain and noise, as float32. A zeroed background stays zero."""
    zero = np.float32(plan.zero)
    if zero:
        unshifted = plan.model_copy(update={"zero": 0.0})
        above = acquire(image.with_data(image.data - zero), unshifted, movement)
        return above.with_data(above.data + zero)
    if movement is not None:
        # The spline rings about a masked edge, so the mask is moved by itself.
        present = move_labels(image.with_data(image.data != 0), movement)
        image = image.with_data(np.abs(move_rigidly(image, movement).data) * present.data)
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

    if plan.noise and plan.quantitative:
        field = add_gaussian_noise(field, plan.noise * bright, plan.noise_seed)
    elif plan.noise:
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

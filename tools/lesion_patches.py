"""Training patches for the lesion network: real FLAIRs, varied widely, with lesions painted in.

Raters do not outline all that is bright. So patches also get, unlabelled, a bright lining of the
ventricles, a haze in the white matter around them, and bright tissue at the brain's edge.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

from bidsgate.imaging import Scan
from bidsgate.imaging.align import align
from bidsgate.imaging.anatomy import estimate_anatomy
from bidsgate.imaging.filters import along_axes, along_axis, linear_matrix
from bidsgate.imaging.morphology import dilate, distance_mm
from bidsgate.imaging.resample import resample_like
from bidsgate.storage.images import read_image, read_values
from bidsgate.transforms.host import Host
from bidsgate.transforms.host.fields import NOISE_SIGMA_MM, blurred, flat, scatter
from bidsgate.transforms.host.network import features, to_cells
from bidsgate.transforms.host.normal_brightness import odds_factors
from bidsgate.transforms.virtual import shipped_maps

SHAPE = np.array([48, 48, 32])
MAPS_PER_SCAN = 12
VERY_THICK_MM = 5


@dataclass
class TrainingScan:
    """Arrays on a scan's 1 mm grid."""

    relative: np.ndarray
    guides: list[np.ndarray]
    labels: np.ndarray
    """The raters', or zero."""
    known: np.ndarray
    """Where the labels can be trusted: in a scan without raters, away from what is bright."""
    odds: np.ndarray
    """The factors that `discounted` will apply, which the network must therefore not learn."""
    lesion_excess: np.ndarray
    grey_excess: np.ndarray
    from_ventricles_mm: np.ndarray
    white: np.ndarray
    maps: list[np.ndarray]
    """Other patients' lesions, carried onto this scan."""
    slice_mm: float
    centres: dict[str | int, np.ndarray]
    """Voxels of the `brain`, of its `lesions`, and of each of `maps`."""


def read_scan(flair: Path, mask: Path | None, rng: np.random.Generator) -> TrainingScan:
    images = {"FLAIR": read_image(flair)}
    t1w = flair.with_name(flair.name.replace("FLAIR", "T1w"))
    if t1w.exists():
        images["T1w"] = read_image(t1w)
    scan, _ = align(Scan(images))
    host = Host(scan, estimate_anatomy(scan))
    relative = host.standardised
    smooth = blurred(relative, 0.8)
    excess = blurred(np.maximum(relative, 0.9), NOISE_SIGMA_MM) - 1
    inner = host.likely_white + host.likely_ventricles
    from_ventricles_mm = distance_mm(host.ventricles)
    odds = np.ones(smooth.shape, np.float32, order="F")
    if mask:
        drawn = read_values(mask)
        labels = resample_like(
            drawn.with_data(np.float32(drawn.data > 0)), host.grid, "linear"
        ).data
        known = np.ones(labels.shape, bool)
        flat(odds)[host.inner] = odds_factors(host, host.inner, labels.sum())
    else:
        labels = np.zeros_like(smooth)
        bright = (smooth > 1.17) & (inner > 0.5) & ~host.anatomy.cortex.data
        known = ~dilate(bright | (smooth > 1.45), 2.0)
        known |= thin_rim((smooth > 1.25) & (host.likely_white > 0.5), from_ventricles_mm)
    lesion_excess = np.minimum(4 * blurred(labels, 1.5), 1) * np.maximum(excess - 0.03, 0)
    grey = ~host.anatomy.white_matter.data & (lesion_excess < 0.02) & (from_ventricles_mm > 4)
    white = dilate(host.anatomy.white_matter.data, 1.0) | (inner > 0.75) | (labels > 0.5)
    white &= ~host.fluid & (host.anatomy.depth_mm.data > 3)
    maps = carried_maps(host, white, rng)
    centres = {"brain": np.argwhere(host.brain)[::30], "lesions": np.argwhere(labels > 0.5)}
    centres |= {index: np.argwhere(each) for index, each in enumerate(maps)}
    return TrainingScan(
        relative=relative * host.brain,
        guides=host.guides,
        labels=labels,
        known=known,
        odds=odds,
        lesion_excess=lesion_excess,
        grey_excess=np.clip(smooth - 1.03, 0, 0.4) * blurred(grey, 0.8),
        from_ventricles_mm=from_ventricles_mm,
        white=white,
        maps=maps,
        slice_mm=scan.primary.grid.spacing_mm.max(),
        centres=centres,
    )


def carried_maps(host, white, rng):
    carrier, maps = host.carrier, []
    for index in rng.choice(len(shipped_maps()), MAPS_PER_SCAN, replace=False):
        points_mm = shipped_maps()[index].points_mm * (rng.choice([-1, 1]), 1, 1)
        indices = np.ravel_multi_index(carrier.voxels(points_mm).T, white.shape, order="F")
        splat = scatter(white.shape, indices[flat(white)[indices]], np.ones(1, bool))
        maps.append((blurred(splat, 0.6) > 0.3) & white)
    return maps


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def smooth_noise(rng, step_mm):
    """A field with a spread of about 1, which varies over that distance."""
    nodes = rng.standard_normal(SHAPE // step_mm + 2, np.float32)
    matrices = [
        linear_matrix(np.linspace(0, count - 1, size), count)
        for count, size in zip(nodes.shape, SHAPE, strict=True)
    ]
    return 1.8 * along_axes(nodes, matrices)


def blur(data, sigma_mm):
    return gaussian_filter(data, sigma_mm, truncate=2.5)


def draw_patch(scan: TrainingScan, rng: np.random.Generator):
    """The network's input, the labels, their weights in the loss, and the brain, all as cells."""
    labelled = len(scan.centres["lesions"]) > 0
    painted = rng.random() < (0.3 if labelled else 0.6)
    chosen_map = int(rng.integers(len(scan.maps)))
    centres = scan.centres["brain"]
    if rng.random() < 0.45 and painted:
        centres = scan.centres[chosen_map]
    elif rng.random() < 0.45 and labelled:
        centres = scan.centres["lesions"]
    start = centres[rng.integers(len(centres))] - rng.integers(6, SHAPE - 6)
    start = np.clip(start, 2, scan.relative.shape - SHAPE - 2)
    box = tuple(map(slice, start, start + SHAPE))
    # The template never fits exactly.
    astray = start + rng.integers(-2, 3, 3)
    guides = [guide[tuple(map(slice, astray, astray + SHAPE))] for guide in scan.guides]

    values, labels, known = scan.relative[box], scan.labels[box], scan.known[box]
    brain = values > 0
    values = values + scan.lesion_excess[box] * (log_uniform(rng, 0.55, 1.4) - 1)
    values = values + scan.grey_excess[box] * (log_uniform(rng, 0.65, 1.4) - 1)
    values = np.maximum(values, 0) ** log_uniform(rng, 0.8, 1.3)
    slice_mm = scan.slice_mm
    if slice_mm < 2 and rng.random() < 0.45:
        slice_mm = rng.uniform(2, 8.5)
    haze = 0.0
    if rng.random() < (0.85 if slice_mm > 2 else 0.3):
        haze = rng.uniform(0, 0.2 if slice_mm > 2 else 0.1)
        values = with_lining(values, scan, box, guides, haze, slice_mm, rng)
    if rng.random() < 0.25:
        edge = np.clip(smooth_noise(rng, 12) - 4 * guides[2] + 0.3, 0, 1) * (guides[0] < 0.3)
        values = values + rng.uniform(0.3, 1.2) * edge
    if painted:
        values, new = with_lesions(values, scan, box, chosen_map, haze, rng)
        labels, known = np.maximum(labels, new), known | new
    if slice_mm > 2 and scan.slice_mm < VERY_THICK_MM:  # there, raters leave a thin rim out
        labels = labels * ~thin_rim(labels, scan.from_ventricles_mm[box])
    values, labels = as_scanned(values, labels, scan.slice_mm, slice_mm, rng)

    odds = scan.odds[box]
    if haze and scan.slice_mm < VERY_THICK_MM:  # what was added is known to be normal
        odds = np.maximum(odds, 1)
    # Weighing the voxels that are no lesion by a factor divides the learned odds by it.
    weights = (known & brain) * (labels + (1 - labels) * odds)
    arrays = [values * brain, labels, weights, brain, *guides]
    if rng.random() < 0.5:
        arrays = [each[::-1] for each in arrays]
    if rng.random() < 0.2:
        arrays = [each[:, ::-1] for each in arrays]
    values, labels, weights, brain, *guides = arrays
    inside = to_cells(brain).any(axis=-1, keepdims=True)
    return features(values, guides, slice_mm), to_cells(labels), to_cells(weights), inside


def thin_rim(bright, from_ventricles_mm):
    """The ventricles' lining, but for where something bright reaches further than it does."""
    beyond = np.float32(bright) * (from_ventricles_mm > 3.5)
    return (from_ventricles_mm <= 3.5) & (blur(beyond, 2) < 0.04)


def with_lining(values, scan, box, guides, haze, slice_mm, rng):
    """Both are brighter in the 2D sequences that give thick slices, and so are lesions."""
    away_mm = scan.from_ventricles_mm[box]
    spread = np.exp(-((away_mm / rng.uniform(6, 24)) ** 2) + 0.4 * smooth_noise(rng, 12))
    added = haze * spread * np.minimum(guides[0] + guides[1], 1)
    beyond_mm = np.maximum(away_mm - 1, 0)
    lining = np.exp(-((beyond_mm / rng.uniform(0.8, 2.2)) ** 2) + 0.3 * smooth_noise(rng, 12))
    added += lining * (rng.uniform(0, 0.75 if slice_mm > 2 else 0.35) + haze)
    if scan.slice_mm > VERY_THICK_MM:  # it has its own
        added *= 0.25
    tissue = np.clip(2.5 * (values - 0.4), 0, 1)
    added = tissue * np.maximum(added - np.maximum(values - 1.15, 0), 0)
    return values + added + 2 * haze * scan.lesion_excess[box]


def with_lesions(values, scan, box, chosen_map, haze, rng):
    """Another patient's lesions: as they are, a little wider, or run together as in old age."""
    white, lesions = scan.white[box], np.float32(scan.maps[chosen_map][box])
    kind = rng.random()
    if kind < 0.3:
        uneven = blur(lesions, rng.uniform(2, 4)) * np.exp(0.4 * smooth_noise(rng, 5))
        lesions = np.float32((uneven > log_uniform(rng, 0.03, 0.25)) & white)
    elif kind < 0.6:
        lesions = np.float32((blur(lesions, 1.2) > rng.uniform(0.15, 0.4)) & white)
    core = blur(lesions, rng.uniform(0.5, 1.4) * np.array([1, 1, max(1, scan.slice_mm / 2)]))
    halo = blur(lesions, 3) * white * rng.uniform(0, 0.5)
    texture = rng.uniform(0.05, 0.3) * smooth_noise(rng, 12)
    texture += rng.uniform(0, 0.18) * smooth_noise(rng, 3)
    contrast = (log_uniform(rng, 0.24, 0.8) + 1.5 * haze) * np.exp(texture)
    room = np.maximum(contrast - np.maximum(values - 1.1, 0), 0) * np.clip(1.4 * values, 0, 1)
    return values + (core + (1 - core) * halo) * room, core > rng.uniform(0.25, 0.5)


def as_scanned(values, labels, own_slice_mm, slice_mm, rng):
    """With another sharpness, noise and slice thickness, and a slightly wrong level."""
    sharpness = rng.random()
    if sharpness < 0.3:
        values = blur(values, rng.uniform(0.4, 1.1))
    elif sharpness < 0.5:
        values = values + rng.uniform(0.3, 1.2) * (values - blur(values, (1, 1, 0)))
    noise = rng.standard_normal(SHAPE, np.float32) * log_uniform(rng, 0.01, 0.09)
    if rng.random() < 0.4:
        noise = 2.5 * blur(noise, 0.7)
    values = values + noise * (slice_mm / own_slice_mm) ** 0.4 / min(own_slice_mm, 2)
    if slice_mm > own_slice_mm:
        axis = rng.choice(3, p=(0.075, 0.075, 0.85))
        averaging, interpolating = thick_slices(SHAPE[axis], slice_mm, rng)
        values = along_axis(values, interpolating @ averaging, axis)
        labels = along_axis(along_axis(labels, averaging, axis) > 1 / 3, interpolating, axis)
    return values * np.exp(rng.normal(0, 0.035)) * (1 + 0.025 * smooth_noise(rng, 24)), labels


def thick_slices(size, slice_mm, rng):
    """The matrices that average thin slices into thick ones, and that interpolate back."""
    thin = np.arange(size)
    thick = (thin + rng.uniform(0, slice_mm)) // slice_mm
    averaging = np.float32(thick == np.unique(thick)[:, None])
    averaging /= averaging.sum(axis=1, keepdims=True)
    positions = np.interp(thin, averaging @ thin, np.arange(len(averaging)))
    return averaging, linear_matrix(positions, len(averaging))

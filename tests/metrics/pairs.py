"""Seeded pairs of masks, (prediction, reference), for the tests and the benchmarks."""

import numpy as np
from scipy import ndimage

from bidsgate.imaging.grid import bounding_box


def pair_a():
    """A cube shifted by one voxel, and a distant false blob."""
    prediction, reference = np.zeros((2, 32, 32, 32), bool)
    reference[4:14, 4:14, 4:14] = True
    prediction[5:15, 4:14, 4:14] = prediction[22:26, 22:25, 22:25] = True
    return prediction, reference


def line(*spans, size=20):
    """Half-open spans on a line of voxels."""
    mask = np.zeros((size, 1, 1), bool)
    for start, stop in spans:
        mask[start:stop] = True
    return mask


def smooth_noise(rng, shape, sigma):
    field = ndimage.gaussian_filter(rng.standard_normal(shape, dtype=np.float32), sigma)
    return field / field.std()


def blobs(seed, shape=(30, 26, 22), level=1.2):
    """Irregular blobs that reach the array's edge, and split and merge between the two masks."""
    rng = np.random.default_rng(seed)
    common, own = smooth_noise(rng, shape, 1.4), smooth_noise(rng, shape, 1.0)
    return common + 0.35 * own > level, common > level


def imperfect(reference, seed=0):
    """A prediction as a segmenter makes it: outlines off, lesions missed, and false ones."""
    rng = np.random.default_rng(seed)
    box = bounding_box(reference, 6)
    labels, count = ndimage.label(reference[box], np.ones((3, 3, 3)))
    kept = np.append(False, rng.random(count) > 0.2)[labels]
    soft = ndimage.gaussian_filter(np.roll(kept, 1, axis=1).astype(np.float32), 0.8)
    found = soft * np.exp(0.4 * smooth_noise(rng, soft.shape, 2)) > 0.35
    for corner in rng.integers(0, found.shape, (10, 3)):
        found[tuple(map(slice, corner, corner + rng.integers(1, 6, 3)))] = True
    prediction = np.zeros_like(reference, dtype=bool)
    prediction[box] = found
    return prediction


def tumour(shape, spacing_mm, seed=0, radius_mm=30, enhancing=3):
    """Label maps of one lumpy tumour with oedema (2), an enhancing rim and a necrotic core (1)."""
    rng = np.random.default_rng(seed)
    reach = np.minimum(np.ceil(1.5 * radius_mm / np.array(spacing_mm)), np.array(shape) // 2)
    offsets = np.ogrid[tuple(slice(-int(n), int(n)) for n in reach)]
    radius = np.sqrt(sum((o * s) ** 2 for o, s in zip(offsets, spacing_mm, strict=True)))
    box = tuple(slice(n // 2 - int(r), n // 2 + int(r)) for n, r in zip(shape, reach, strict=True))

    def lumps():
        return smooth_noise(rng, radius.shape, radius_mm / 7 / np.array(spacing_mm))

    true = radius / radius_mm + 0.1 * lumps()
    maps = []
    for depth in (true + 0.06 * lumps(), true):
        labels = np.zeros(shape, np.uint8, order="F")
        labels[box] = np.select([depth < 0.4, depth < 0.65, depth < 1], [1, enhancing, 2])
        maps.append(labels)
    return tuple(maps)

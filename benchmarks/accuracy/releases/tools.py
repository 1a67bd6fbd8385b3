"""A lesion tool, a label tool and a table tool, with the settings that releases change."""

import zlib
from functools import cached_property

import numpy as np
from scipy import ndimage

from bidsgate.baseline.segment import segment
from bidsgate.storage.images import read_image

LABELS = {
    2: "left white matter",
    3: "left grey matter",
    4: "left ventricle",
    17: "left hippocampus",
    24: "outer fluid",
    41: "right white matter",
    42: "right grey matter",
    43: "right ventricle",
    53: "right hippocampus",
}


class Case:
    """What a tool gets: a FLAIR for lesions, or else a stripped T1w. Its axes are RAS."""

    def __init__(self, path, own_lesions_path=None):
        self.image = read_image(path)
        self.data, self.spacing_mm = self.image.data, self.image.grid.spacing_mm
        self.voxel_mm3 = self.image.grid.voxel_mm3
        self._name, self._own_lesions_path = path.name, own_lesions_path
        self._masks = {}

    def rng(self, seed):
        return np.random.default_rng([seed, zlib.crc32(self._name.encode())])

    @cached_property
    def own_lesions(self):
        """The expert's mask, for releases that treat real lesions unlike added ones."""
        return read_image(self._own_lesions_path).data > 0.5

    @cached_property
    def head(self):
        tissue = self.data > 0.2 * np.median(self.data[self.data > self.data.mean()])
        return ndimage.binary_fill_holes(ndimage.binary_closing(tissue, iterations=2))

    @cached_property
    def depth_mm(self):
        return ndimage.distance_transform_edt(self.head, self.spacing_mm)

    @cached_property
    def from_centre_mm(self):
        """Each voxel's x, y and z from the head's centre."""
        centre = ndimage.center_of_mass(self.head)
        axes = np.ogrid[tuple(map(slice, self.data.shape))]
        return [(axes[i] - centre[i]) * self.spacing_mm[i] for i in range(3)]

    def lesions(self, threshold=2.5):
        """`bidsgate-baseline`, whose threshold is in standard deviations."""
        if threshold not in self._masks:
            self._masks[threshold] = segment(self.image, threshold=threshold).data > 0
        return self._masks[threshold]

    def labels(self, scale=1.0, hippocampus_mm=11.0, data=None):
        """Tissues by two thresholds, which `scale` moves, and two balls as hippocampi."""
        data = self.data if data is None else data
        white = np.percentile(data[self.head], 80)
        x, y, z = self.from_centre_mm
        labels = np.where(data > 0.82 * scale * white, 2, 3)
        is_fluid = data < 0.45 * scale * white
        labels[is_fluid & (self.depth_mm > 25)] = 4
        in_ball = (abs(x) - 27) ** 2 + y**2 + (z + 22) ** 2 < hippocampus_mm**2
        labels[in_ball & ~is_fluid] = 17
        labels = np.where(x > 0, labels + np.where(labels == 17, 36, 39), labels)
        labels[is_fluid & (self.depth_mm <= 25)] = 24
        return labels * self.head

    def volumes(self, labels=None):
        labels = self.labels() if labels is None else labels
        voxels = np.bincount(labels.ravel(), minlength=max(LABELS) + 1)
        return {name: voxels[label] * self.voxel_mm3 for label, name in LABELS.items()}

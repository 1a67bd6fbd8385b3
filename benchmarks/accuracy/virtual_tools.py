"""Thirty-six segmenters of a FLAIR within a brain mask, which share no code with bidsgate.

Sixteen are thresholds. Eight are voxel classifiers and twelve are U-Nets, which are trained on the
expert masks of other cohorts than the one that they are used on.
"""

from functools import cached_property

import cc3d
import edt
import numpy as np
from scipy import ndimage
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from benchmarks.accuracy.virtual_unet import STEPS, UNet, train_unets, unet_chances


class Flair:
    """What the tools need of one image, each computed once."""

    def __init__(self, data, brain, spacing_mm):
        data = data * brain
        self.data, self.brain, self.spacing_mm = data, brain, np.asarray(spacing_mm)
        low, median, high = np.percentile(data[self.brain], (25, 50, 75))
        self.ratio = data / np.float32(median)
        self.z = (data - np.float32(median)) / np.float32((high - low) / 1.349)
        self.depth_mm = edt.edt(self.brain, anisotropy=tuple(spacing_mm), black_border=True)
        self._chances = {}

    def blur(self, data, sigma_mm):
        return ndimage.gaussian_filter(data, sigma_mm / self.spacing_mm, truncate=3)

    @cached_property
    def smooth(self):
        return self.blur(self.ratio, 0.8)

    @cached_property
    def around(self):
        """The mean of the tissue within about 4 mm."""
        tissue = np.float32(self.ratio > 0.7)
        return self.blur(self.ratio * tissue, 4) / (self.blur(tissue, 4) + 1e-3)

    @cached_property
    def fluid(self):
        """How much fluid that reaches the surface is near: much beside the cortex."""
        return self.blur(np.float32((self.ratio < 0.65) & (self.depth_mm < 22)), 3)

    @cached_property
    def candidates(self):
        return (self.smooth > 1.04) & self.brain

    @cached_property
    def features(self):
        where = self.candidates
        centre = np.argwhere(self.brain[::2, ::2, ::2]).mean(axis=0) * 2
        x, y, z = ((np.argwhere(where) - centre) * self.spacing_mm).T
        maps = self.ratio, self.smooth, self.around, self.fluid, self.depth_mm
        return np.column_stack([*(each[where] for each in maps), np.abs(x), y, z])

    def chance(self, model):
        if id(model) in self._chances:
            return self._chances[id(model)]
        if isinstance(model, UNet):
            chances = unet_chances(model, self)
        else:
            chances = np.zeros(self.data.shape, np.float32)
            chances[self.candidates] = model.predict_proba(self.features)[:, 1]
        self._chances[id(model)] = chances
        return chances

    def dusted(self, mask, least_mm3):
        return cc3d.dust(mask, int(np.ceil(least_mm3 / self.spacing_mm.prod())), connectivity=18)


def threshold(level, depth_mm, least_mm3, image="ratio", fluid=1.0):
    def tool(flair, _):
        mask = (getattr(flair, image) > level) & (flair.depth_mm > depth_mm)
        return flair.dusted(mask & (flair.fluid < fluid) if fluid < 1 else mask, least_mm3)

    return tool


def local_contrast(level, least_mm3):
    def tool(flair, _):
        mask = (flair.smooth - flair.around > level) & (flair.smooth > 1.15) & (flair.depth_mm > 8)
        return flair.dusted(mask, least_mm3)

    return tool


def hysteresis(high, low):
    def tool(flair, _):
        pieces = cc3d.connected_components((flair.smooth > low) & (flair.depth_mm > 10), 6)
        seeded = np.bincount(pieces[flair.smooth > high], minlength=pieces.max() + 1) > 0
        return seeded[pieces] & (pieces > 0)

    return tool


def widened(tool):
    return lambda flair, models: ndimage.binary_dilation(tool(flair, models))


def learned(kind, cut):
    return lambda flair, models: flair.dusted(flair.chance(models[kind]) > cut, 6)


def train(flairs, experts):
    """All learned models. In the classifiers' sample, a fifth of the voxels are lesion."""
    rng = np.random.default_rng(0)
    features, labels = [], []
    for flair, expert in zip(flairs, experts, strict=True):
        truth = expert[flair.candidates]
        rows = np.r_[
            rng.choice(np.flatnonzero(truth), 1000), rng.choice(np.flatnonzero(~truth), 4000)
        ]
        features.append(flair.features[rows])
        labels.append(truth[rows])
    models = {
        "trees": HistGradientBoostingClassifier(max_iter=40, max_depth=4, random_state=0),
        "logistic": make_pipeline(
            StandardScaler(), PolynomialFeatures(2), LogisticRegression(C=0.02, max_iter=500)
        ),
    }
    for model in models.values():
        model.fit(np.concatenate(features), np.concatenate(labels))
    return models | train_unets(flairs, experts)


TOOLS = {
    "1.15, anywhere": threshold(1.15, 0, 0),
    "1.2, 10 mm deep": threshold(1.2, 10, 10),
    "1.3, 5 mm deep": threshold(1.3, 5, 5),
    "1.3, 15 mm deep": threshold(1.3, 15, 15),
    "1.4, 8 mm deep": threshold(1.4, 8, 10),
    "1.5, 3 mm deep": threshold(1.5, 3, 3),
    "smooth 1.2, 18 mm deep": threshold(1.2, 18, 30, "smooth"),
    "smooth 1.3, 8 mm deep": threshold(1.3, 8, 10, "smooth"),
    "z 1.5, 12 mm deep": threshold(1.5, 12, 20, "z"),
    "z 2.5, 6 mm deep": threshold(2.5, 6, 10, "z"),
    "smooth 1.17, far from sulci": threshold(1.17, 8, 10, "smooth", 0.01),
    "1.27, far from sulci": threshold(1.27, 8, 8, fluid=0.03),
    "local contrast 0.14": local_contrast(0.14, 10),
    "local contrast 0.22": local_contrast(0.22, 5),
    "hysteresis 1.35 to 1.22": hysteresis(1.35, 1.22),
    "smooth 1.3, widened": widened(threshold(1.3, 12, 10, "smooth")),
    **{f"trees {cut}": learned("trees", cut) for cut in (0.2, 0.5, 0.8, 0.9)},
    **{f"logistic {cut}": learned("logistic", cut) for cut in (0.2, 0.5, 0.8, 0.95)},
    **{f"U-Net {n} {cut}": learned(n, cut) for n in STEPS for cut in (0.1, 0.5, 0.9, 0.99)},
}

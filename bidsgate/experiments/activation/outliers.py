"""Volumes that a model should leave out: dummy scans, spikes, jerks and blanks."""

from __future__ import annotations

import numpy as np

from bidsgate.experiments.activation import glm
from bidsgate.imaging import Array

# A volume with over twice the usual variance takes more from a least-squares fit than it adds.
# The rest is room for the ordinary swings of the global signal.
_VARIANCE_RATIO = 3.0
_MOST_SHARE = 0.5
_VOXELS = 2000


def find_outliers(series: Array, drifts: Array) -> Array:
    """Whether each volume of a series (volumes × voxels) is far noisier than the others.

    An outlier bends the fitted drifts, and so makes its neighbours look bad too. The worst are
    therefore set aside first, and the drifts fitted again.
    """
    step = max(series.shape[1] // _VOXELS, 1)
    series = series[:, ::step].astype(np.float64)
    series = series[:, np.ptp(series, axis=0) > 0]
    is_outlier = np.zeros(len(series), bool)
    while series.size:
        others = np.flatnonzero(~is_outlier)
        squares = glm.residuals(series[others], drifts[others]) ** 2
        variances = (squares / np.maximum(np.median(squares, axis=0), 1e-30)).mean(axis=1)
        limit = max(_VARIANCE_RATIO * np.median(variances), variances.max() / 4)
        worst = others[variances > limit]
        if not len(worst) or is_outlier.sum() + len(worst) > _MOST_SHARE * len(series):
            break
        is_outlier[worst] = True
    return is_outlier

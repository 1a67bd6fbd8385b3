"""The least change that a repeated measurement can be believed to show."""

import math
from collections.abc import Sequence

import numpy as np

REPEATABILITY_FACTOR = 1.96
SD_PER_MAD = 1.4826
"""A normal distribution's standard deviation, over its median absolute deviation."""


def repeatability_coefficient(
    changes: Sequence[float], weights: Sequence[float] | None = None
) -> float:
    """The change that 95 % of pairs stay within when nothing changed (Bland and Altman).

    >>> repeatability_coefficient([10, -10])
    19.6
    """
    return REPEATABILITY_FACTOR * math.sqrt(np.average(np.square(changes), weights=weights))

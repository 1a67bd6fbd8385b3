"""The bias of a stand-in for the truth, from the few subjects that have both.

The mean residual of one or two subjects is further from the bias than zero is, so it is shrunk.
With many, it stands as it is, and the estimate is that of prediction-powered inference
(Angelopoulos et al., Science 2023).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bidsgate.stats.intervals import student

_SD_PER_MEAN_ERROR = np.sqrt(np.pi / 2)
# Both priors have heavy tails: residuals that are large and alike are believed.
_PRIOR_DEGREES = 4
_BIASES = np.linspace(-1, 1, 2001)


@dataclass(frozen=True)
class Correction:
    """What to add to the stand-in, for a figure from 0 to 1."""

    bias: float
    bias_variance: float
    subject_variance: float
    """Of one subject's residual around the bias."""
    degrees_of_freedom: int

    @classmethod
    def of(cls, residuals: Sequence[float], usual_error: float, usual_scatter: float) -> Correction:
        """`residuals` are the truth less the stand-in, one for each subject.

        `usual_error` is the mean size of the bias in other cohorts, and `usual_scatter` the SD of
        their subjects' residuals around it.

        >>> few = Correction.of([0.1], 0.05, 0.08)
        >>> many = Correction.of([0.05, 0.15] * 50, 0.05, 0.08)
        >>> round(few.bias, 2), round(many.bias, 2)
        (0.04, 0.1)
        """
        prior_variance = (_SD_PER_MEAN_ERROR * usual_error) ** 2
        degrees = _PRIOR_DEGREES + len(residuals)
        squares = np.square(np.subtract.outer(_BIASES, residuals)).sum(axis=1)
        squares += _PRIOR_DEGREES * usual_scatter**2
        # Student's prior on the bias, and a normal likelihood whose variance is integrated out.
        log_prior = -(_PRIOR_DEGREES + 1) / 2 * np.log(_PRIOR_DEGREES * prior_variance + _BIASES**2)
        log_posterior = log_prior - degrees / 2 * np.log(squares)
        weights = np.exp(log_posterior - log_posterior.max())
        bias = np.average(_BIASES, weights=weights)
        return cls(
            bias=float(bias),
            bias_variance=float(np.average((_BIASES - bias) ** 2, weights=weights)),
            subject_variance=float(np.average(squares, weights=weights) / (degrees - 2)),
            degrees_of_freedom=degrees,
        )

    def reach(self, subjects: int) -> float:
        """Half the 95 % interval of the corrected mean of so many further subjects."""
        variance = self.bias_variance + self.subject_variance / subjects
        # Student's distribution with that variance.
        scale = np.sqrt(variance * (self.degrees_of_freedom - 2) / self.degrees_of_freedom)
        return student(self.degrees_of_freedom + 1) * float(scale)

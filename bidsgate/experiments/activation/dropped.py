"""Which of a run's volumes a shorter series holds.

The case less its twin is what was added, and has almost no noise. The blobs and probes carry nine
unrelated time courses, whose values together tell each volume from every other.
"""

from __future__ import annotations

import numpy as np

from bidsgate.experiments.activation import glm
from bidsgate.experiments.activation.plan import time_course
from bidsgate.experiments.activation.records import ActivationTruth, Kind
from bidsgate.imaging import Array

# The series may also be out of step by part of a volume. That must stay, to be reported as lag.
_SHIFTS_TR = np.array([0, -0.25, 0.25, -0.5, 0.5, -0.75, 0.75])
_GAP_COST = 3.0  # in units of the misfit of one volume
_LEAST_MISFIT = 0.02


def guesses(volumes: int, slots: int) -> list[Array]:
    """The slots held if the first volumes were dropped, if scattered ones were, and the last."""
    scattered = np.linspace(0, slots - 1, volumes).round().astype(int)
    return [np.arange(slots - volumes, slots), scattered, np.arange(volumes)]


def match_volumes(added: Array, truth: ActivationTruth, slot_times_s: Array) -> Array:
    """The slot of each volume. `added` is the case less the twin: volumes × the truth's blobs."""
    step_s = slot_times_s[1] - slot_times_s[0]
    times_s = slot_times_s + step_s * _SHIFTS_TR[:, None]
    sums: dict[tuple[Kind, int | None], Array] = {}
    expected = {}
    for blob, course in zip(truth.blobs, added.T, strict=True):
        key = blob.kind, blob.control
        sums[key] = sums.get(key, 0) + blob.amplitude_pct * course
        if key not in expected:
            expected[key] = time_course(truth, blob.kind, times_s, blob.control)
    shown = [key for key, course in sums.items() if np.ptp(course) > 0]
    if not shown:
        return guesses(len(added), len(slot_times_s))[0]
    seen = _standardised(np.array([sums[key] for key in shown]), step_s)
    modelled = _standardised(np.array([expected[key] for key in shown]), step_s)
    # A first pass shows the series' sign, and how well the courses can fit at all, which sets the
    # price of a gap.
    misfit, sign = min((_best_path(sign * seen, modelled, 1.0)[1], sign) for sign in (1, -1))
    held, _ = _best_path(sign * seen, modelled, _GAP_COST * max(misfit, _LEAST_MISFIT))
    return held


def _standardised(courses: Array, tr_s: float) -> Array:
    """Without drifts, and with a variance of 1 along the last axis."""
    volumes = courses.shape[-1]
    columns = glm.residuals(courses.reshape(-1, volumes).T, glm.drifts(volumes, tr_s))
    return np.sqrt(volumes) * glm.unit_length(columns).T.reshape(courses.shape)


def _best_path(seen: Array, modelled: Array, gap_cost: float) -> tuple[Array, float]:
    """The slots that fit best, and the mean misfit of a volume, by the Viterbi algorithm.

    `seen` is courses × volumes, and `modelled` is courses × shifts × slots. A volume's state is the
    number of slots that were skipped before it. Only a gap at the run's start is free.
    """
    volumes, shifts = seen.shape[1], modelled.shape[1]
    states = modelled.shape[2] - volumes + 1
    totals = np.zeros((volumes, shifts, states))
    before = np.zeros((shifts, states))
    for volume in range(volumes):
        misfits = (modelled[..., volume : volume + states] - seen[:, volume, None, None]) ** 2
        after_a_gap = np.minimum.accumulate(before, axis=1) + gap_cost
        before = totals[volume] = np.minimum(before, after_a_gap) + misfits.mean(axis=0)
    final = totals[-1].copy()
    final[:, :-1] += gap_cost
    shift, state = (int(each) for each in np.unravel_index(final.argmin(), final.shape))
    skipped = np.zeros(volumes, int)
    for volume in reversed(range(volumes)):
        skipped[volume] = state
        earlier = totals[volume - 1, shift, : state + 1]
        if earlier.min() + gap_cost < earlier[state]:
            state = int(earlier.argmin())
    held = np.arange(volumes) + skipped
    return held, float(np.mean((modelled[:, shift, held] - seen) ** 2))

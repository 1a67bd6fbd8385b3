"""Made-up events, and the BOLD response to them."""

from __future__ import annotations

from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammainc

from bidsgate.imaging import Array

TRIAL_TYPE = "stimulus"
EVENT_S = 1.0
_STEP_S = 0.02
_RESPONSE_S = 32.0
_MOST_AT_ONCE = 12


def draw_events(design: str, duration_s: float, rng: np.random.Generator) -> Array:
    """Onsets and durations (N×2, seconds).

    The gaps are random, so that the events keep step with neither the run's real task nor its TR.
    """
    count = int(duration_s)
    if design == "block":
        durations, gaps = rng.uniform(12, 20, (2, count))
    else:
        durations, gaps = np.full(count, EVENT_S), 2 + np.minimum(rng.exponential(5, count), 14)
    onsets = rng.uniform(6, 18) + np.cumsum(durations + gaps) - (durations + gaps)
    return np.column_stack([onsets, durations])[onsets + durations < duration_s - 6].round(2)


def draw_many(
    design: str, times_s: Array, count: int, rng: np.random.Generator
) -> tuple[list[Array], Array]:
    """Several designs, and their responses (times × designs)."""
    drawn = [draw_events(design, times_s[-1], rng) for _ in range(count)]
    return drawn, np.transpose([response(events, design, times_s) for events in drawn])


def _step_response(seconds: ArrayLike) -> Array:
    """The integral of SPM's double gamma (Friston et al., 1998), which ends at 1."""
    elapsed = np.clip(seconds, 0, _RESPONSE_S)
    whole = gammainc(6, _RESPONSE_S) - gammainc(16, _RESPONSE_S) / 6
    return (gammainc(6, elapsed) - gammainc(16, elapsed) / 6) / whole


@cache
def _step_table() -> tuple[Array, Array]:
    seconds = np.arange(0, _RESPONSE_S + _STEP_S, _STEP_S)
    return seconds, _step_response(seconds)


@cache
def peak(duration_s: float) -> float:
    """The highest response to one trial, where an endless one settles at 1.

    >>> round(peak(1.0), 2)
    0.21
    """
    return float(_convolved(np.array([[0, duration_s]]), np.arange(0, 40, _STEP_S)).max())


def unit(design: str) -> float:
    """The response that an amplitude refers to: a block's plateau, or one event's peak."""
    return 1.0 if design == "block" else peak(EVENT_S)


def response(events: ArrayLike, design: str, times_s: Array) -> Array:
    """The response at any times, in the design's `unit`."""
    return _convolved(np.asarray(events), times_s) / unit(design)


def _convolved(events: Array, times_s: Array) -> Array:
    """Each time needs only the last few events, since earlier responses are over."""
    recent = np.searchsorted(events[:, 0], times_s)[..., None] - np.arange(1, _MOST_AT_ONCE + 1)
    onsets, durations = (each[recent.clip(0)] for each in events.T)
    since = times_s[..., None] - onsets
    on, off = (np.interp(each, *_step_table()) for each in (since, since - durations))
    return ((on - off) * (recent >= 0)).sum(axis=-1)

"""The figures of activation."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

from bidsgate.experiments.activation import causes, detection, reasons
from bidsgate.experiments.activation.records import NOMINAL_RATE, ActivationScore, ProbeReading
from bidsgate.results.base import Interval
from bidsgate.stats import pooled
from bidsgate.stats.figures import Figure, Plot, Results
from bidsgate.stats.pooled import Estimate

Pairs = Sequence[tuple[ActivationScore, ActivationScore]]

# A run without a figure for one of these reasons is left out of the mean. Any other reason makes
# the mean undefined, since to leave the run out would hide that the pipeline went wrong on it.
_NO_FAULT = {each.why for each in (reasons.PROBES_DISTURBED, reasons.NO_POSITIVES, reasons.NO_Z_SD)}
_NEW_SEVERITY = 0.02

_RECOVERY = Plot("Recovery", "Smoothing lowers the core and keeps the integral.")
TIMING = Plot("Timing", "With a negative lag, the response comes earlier than modelled.")
_PLACE = Plot("Blur and position", "Interpolation and uncorrected motion count as smoothing.")
KEPT = Plot("What the output holds")


def _why_undefined(results: Results, field: str) -> str:
    lacking = [each for each in results if field in each.score.undefined]
    faulty = [each for each in lacking if each.score.undefined[field] not in _NO_FAULT]
    if not lacking:
        return ""
    first = (faulty or lacking)[0]
    which = f", in {first.scan}" if len(lacking) < len(results) else ""
    return first.score.undefined[field] + which


def _mean_over_runs(figure: Figure, field: str, otherwise: str, results: Results) -> Estimate:
    reasons_given = {each.score.undefined.get(field) for each in results} - {None}
    why = _why_undefined(results, field) or otherwise
    if reasons_given - _NO_FAULT:
        return Estimate(None, why=why)
    seen = figure.observe(results)
    return pooled.mean(seen.values, seen.subjects.tolist(), figure.low, figure.high, why=why)


def _of_runs(
    key: str, label: str, *, field: str = "", undefined: str = pooled.NO_VALUE, **declared: Any
) -> Figure:
    """The mean of a field of the runs' scores, which by default has the figure's key."""
    field = field or key
    declared.setdefault("values", lambda score: getattr(score, field))
    # A case less its twin is almost free of noise, so one run is enough to judge by.
    figure = Figure(key, label, exact="matters" in declared, **declared)
    return replace(figure, estimate=partial(_mean_over_runs, figure, field, undefined))


def _widened(figure: Figure, bounds: Callable[[Results, float], Interval | None]) -> Figure:
    """With an interval that takes in these bounds too."""

    def estimate(results: Results) -> Estimate:
        found = figure.pool(results)
        wider = None if found.value is None else bounds(results, found.value)
        if wider and found.interval:
            low, high = min(wider.low, found.interval.low), max(wider.high, found.interval.high)
            wider = Interval(low=low, high=high, over=found.interval.over)
        return replace(found, interval=wider or found.interval)

    return replace(figure, estimate=estimate)


def _over_designs(results: Results, rate: float) -> Interval:
    """The rate's interval is to hold for other designs too. One design a run makes it wide."""
    scores = [each.score for each in results if each.score.false_positive_rate is not None]
    low, high = detection.rate_bounds(rate, [each.false_positive_se for each in scores])
    return Interval(low=low, high=high, over="designs")


def _over_probes(results: Results, lag_s: float) -> Interval | None:
    """A margin is about four standard errors, and a 95 % interval a little over two."""
    scores = [each.score for each in results if each.score.lag_s is not None]
    margins = [each.lag_reading.margin for each in scores if each.lag_reading]
    if not margins:
        return None
    reach = 0.6 * math.hypot(*margins) / len(margins)
    return Interval(low=lag_s - reach, high=lag_s + reach, over="designs")


def _worse(field: str, seen: str, *likely: causes.Cause) -> Callable[[Pairs], str]:
    """The first likely cause that is new in the second pipeline; or else what was `seen`."""

    def explain(pairs: Pairs) -> str:
        before, after = zip(*pairs, strict=True)
        for cause in (causes.loss, *likely):
            old, new = cause(before), cause(after)
            if new and (not old or new.severity > old.severity + _NEW_SEVERITY):
                return new.text
        for first, second in pairs:
            if field in second.undefined and field not in first.undefined:
                return f"Cannot be measured: {second.undefined[field]}."
        return seen

    return explain


def _beyond(change: float, margin: float) -> float:
    return math.copysign(max(abs(change) - margin, 0), change)


def _timing_loss(
    field: str, reading_field: str, before: ActivationScore, after: ActivationScore
) -> float | None:
    """How much further from zero a timing error is, as far as the probes can prove it."""
    old, new = getattr(before, reading_field), getattr(after, reading_field)
    if new is None:
        value = getattr(after, field)
        return None if value is None else abs(value) - abs(getattr(before, field) or 0)
    old = old or ProbeReading(value=getattr(before, field) or 0, margin=0, errors={})
    proven = max(abs(new.value - old.value) - new.margin_against(old), 0)
    return min(max(abs(new.value) - abs(old.value), -proven), proven)


def _spread_loss(before: ActivationScore, after: ActivationScore) -> float | None:
    if after.lag_sd_s is None:
        return None
    change = after.lag_sd_s - (before.lag_sd_s or 0)
    return _beyond(change, causes.spread_margin_s(after))


def _detected_share(score: ActivationScore) -> float | None:
    found = [blob.detected for blob in score.blobs if blob.detected is not None]
    return fmean(found) if found else None


def _detected_blobs(results: Results) -> Estimate:
    found = [blob.detected for each in results for blob in each.score.blobs]
    return Estimate(None if None in found else found.count(True), why=reasons.NO_Z.why)


def _half_detected(results: Results) -> Estimate:
    def amplitude(scores: Sequence[ActivationScore]) -> float | None:
        return detection.amplitude_50_pct([blob for each in scores for blob in each.blobs])

    scores, subjects = [each.score for each in results], [each.subject for each in results]
    why = _why_undefined(results, "amplitude_50_pct")
    return pooled.statistic(amplitude, scores, subjects, 0, why=why)


def _flipped_runs(results: Results) -> Estimate:
    count = sum(each.score.flipped for each in results)
    if not count and not all(each.score.found for each in results):
        # Blobs that do not come back may be mirrored or not.
        return Estimate(None, why=_why_undefined(results, "position_error_mm"))
    return Estimate(count)


def _z_sd_loss(before: ActivationScore, after: ActivationScore) -> float | None:
    """Only what lies above 1 counts, and only what other confounds could not do by chance."""
    if after.null_z_sd is None:
        return None
    change = max(after.null_z_sd, 1) - max(before.null_z_sd or 1, 1)
    margin = 0.0
    if before.lag_reading and after.lag_reading:
        margin = causes.Z_SD_PER_MARGIN_S * after.lag_reading.margin_against(before.lag_reading)
    return _beyond(change, margin)


RECOVERY = _of_runs(
    "recovery",
    "Activation recovered",
    better=1,
    low=-math.inf,
    matters=0.08,
    main=True,
    worse=_worse("recovery", "Recovers the activation less well.", *causes.OF_RECOVERY),
    short_label="Core",
    plot=_RECOVERY,
)
LAG = _widened(
    _of_runs(
        "lag_s",
        "Lag",
        unit="s",
        better=0,
        low=-math.inf,
        matters=0.22,
        loss=partial(_timing_loss, "lag_s", "lag_reading"),
        worse=_worse(
            "lag_s",
            "The response is shifted in time.",
            causes.wrong_tr,
            causes.shift,
            causes.slices,
        ),
        plot=TIMING,
    ),
    _over_probes,
)
LAG_SPREAD = _of_runs(
    "lag_sd_s",
    "Spread of the lag",
    unit="s",
    better="lower",
    matters=0.13,
    loss=_spread_loss,
    worse=_worse("lag_sd_s", "Slices are further out of step.", causes.slices),
    short_label="Its SD between slices",
    plot=TIMING,
)
COVERAGE = _of_runs(
    "coverage",
    "Brain covered",
    better="higher",
    high=1,
    percent=True,
    matters=0.08,
    worse=_worse("coverage", "Leaves out more of the brain.", causes.tight_mask),
    undefined="the release that scored these runs did not measure it",
    plot=KEPT,
)
HALF_DETECTED = Figure(
    "amplitude_50_pct",
    "Amplitude detected half of the time",
    unit="%",
    better="lower",
    estimate=_half_detected,
    plot=None,
    column=False,
)
FALSE_POSITIVES = _widened(
    _of_runs(
        "false_positive_rate",
        "False positives",
        better="lower",
        high=1,
        percent=True,
        matters=0.01,
        ideal=NOMINAL_RATE,
        worse=_worse(
            "false_positive_rate",
            "Makes more false positives.",
            causes.noise_model,
            causes.false_positives,
        ),
        plot=None,
    ),
    _over_designs,
)
BLOBS = Figure(
    "blobs", "Blobs", lambda score: len(score.blobs), pooling="total", plot=None, column=False
)
DETECTED_BLOBS = Figure(
    "detected_blobs", "Blobs detected", estimate=_detected_blobs, plot=None, column=False
)
UNWARPING = _of_runs(
    "unwarping_mm",
    "Shift put down to distortion correction",
    unit="mm",
    undefined="the runs have no field map",
    plot=None,
)
USABLE_VOLUMES = _of_runs(
    "usable_volumes",
    "Usable volumes",
    better="higher",
    high=1,
    percent=True,
    matters=0.2,
    worse=_worse("usable_volumes", "Leaves fewer usable volumes.", causes.lost_volumes),
    undefined="only a series shows its volumes",
    plot=KEPT,
    column=False,
)

FIGURES = [
    RECOVERY,
    _of_runs(
        "integrated_recovery",
        "Integrated recovery",
        better=1,
        low=-math.inf,
        matters=0.1,
        worse=_worse(
            "integrated_recovery", "Returns too little signal, or too much.", *causes.OF_RECOVERY
        ),
        short_label="Integrated",
        plot=_RECOVERY,
        column=False,
    ),
    LAG,
    _of_runs(
        "abs_lag_s",
        "Size of the lag",
        field="lag_s",
        values=lambda score: None if score.lag_s is None else abs(score.lag_s),
        unit="s",
        better="lower",
        plot=None,
        column=False,
    ),
    LAG_SPREAD,
    _of_runs(
        "tr_error_pct",
        "TR error",
        unit="%",
        better=0,
        low=-math.inf,
        matters=0.4,
        loss=partial(_timing_loss, "tr_error_pct", "tr_reading"),
        worse=_worse("tr_error_pct", "The response drifts through the run.", causes.wrong_tr),
        plot=None,
    ),
    _of_runs("smoothing_fwhm_mm", "Blur (FWHM)", unit="mm", plot=_PLACE, column=False),
    _of_runs(
        "position_error_mm",
        "Position error",
        unit="mm",
        better="lower",
        matters=1.0,
        worse=_worse(
            "position_error_mm", "The activation is misplaced.", causes.flip, causes.position
        ),
        plot=_PLACE,
        column=False,
    ),
    UNWARPING,
    Figure(
        "flipped_runs",
        "Flipped runs",
        lambda score: score.flipped,
        better="lower",
        pooling="total",
        matters=0.4,
        exact=True,
        worse=_worse("flipped", "Left and right are flipped.", causes.flip),
        estimate=_flipped_runs,
        plot=None,
        column=False,
    ),
    COVERAGE,
    USABLE_VOLUMES,
    Figure(
        "detected",
        "Share of blobs detected",
        _detected_share,
        better="higher",
        high=1,
        percent=True,
        matters=0.15,
        exact=True,
        worse=_worse("amplitude_50_pct", "Detects fewer blobs.", *causes.OF_DETECTION),
        undefined=reasons.NO_Z.why,
        plot=None,
    ),
    BLOBS,
    DETECTED_BLOBS,
    HALF_DETECTED,
    FALSE_POSITIVES,
    Figure(
        "nominal_false_positive_rate",
        "Nominal false-positive rate",
        percent=True,
        estimate=lambda results: Estimate(NOMINAL_RATE),
        plot=None,
        column=False,
    ),
    _of_runs(
        "null_z_sd",
        "SD of the twin's z",
        better="lower",
        matters=0.17,
        loss=_z_sd_loss,
        worse=_worse(
            "null_z_sd",
            "Without activation, z is wider than it should be, which makes false positives.",
            causes.noise_model,
        ),
        plot=None,
    ),
]

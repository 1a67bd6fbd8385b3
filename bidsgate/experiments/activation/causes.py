"""From figures to words. A cause is named only where the evidence singles it out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from statistics import fmean

from bidsgate.experiments.activation import reasons
from bidsgate.experiments.activation.records import NOMINAL_RATE, ActivationScore, ProbeReading
from bidsgate.reports.numbers import number, percent
from bidsgate.reports.section import Weakness

Runs = Sequence[ActivationScore]
Cause = Callable[[Runs], Weakness | None]

# Each is well beyond what a matched pipeline shows.
LAG_S = 0.25
_SPREAD_S = {"series": 0.1, "maps": 0.18}
_TR_ERROR_PCT = 0.4
_POSITION_MM = 1.5
_SMOOTHING_MM = 3.5
_RECOVERY_ERROR = 0.08
_Z_SD = 1.25
_LEAST_COVERAGE = 0.85
_LEAST_USABLE_VOLUMES = 0.75
_RATE_OF_MANY_DESIGNS = 0.005
_RATE_OF_ONE_DESIGN = 0.05  # which can reach a few per cent by chance

# The cases' design is chosen to be typical of the run's noise under a plain model. Confounds in
# effect change the design, which widens or narrows z by chance. The margin of the lag shows how
# much they change it, so the SD of z may exceed 1 by this much for each second of that margin.
Z_SD_PER_MARGIN_S = 0.6


def _mean(runs: Runs, name: str) -> float:
    return fmean(getattr(run, name) for run in runs)


def _mean_size(runs: Runs, name: str) -> float:
    return fmean(abs(getattr(run, name)) for run in runs)


def _weakness(text: str, severity: float, shown: Runs, runs: Runs) -> Weakness:
    """A weakness that the `shown` runs have. The more of `runs` they are, the graver it is."""
    if len(shown) < len(runs):
        text = f"In {len(shown)} of {len(runs)} runs: {text}"
    return Weakness(text, min(severity, 1) * (0.5 + 0.5 * len(shown) / len(runs)))


def _is_beyond(value: float | None, limit: float, reading: ProbeReading | None) -> bool:
    margin = reading.margin if reading else 0.0
    return value is not None and abs(value) > max(limit, margin)


def _has_wrong_tr(run: ActivationScore) -> bool:
    return _is_beyond(run.tr_error_pct, _TR_ERROR_PCT, run.tr_reading)


def flip(runs: Runs) -> Weakness | None:
    shown = [run for run in runs if run.flipped]
    if not shown:
        return None
    text = "Left and right are flipped: the activation comes back in the other hemisphere."
    return _weakness(text, 1, shown, runs)


def loss(runs: Runs) -> Weakness | None:
    shown = [run for run in runs if not run.found]
    if not shown:
        return None
    text = "The activation is nowhere to be seen: check the events, their timing and the denoising."
    return _weakness(text, 1, shown, runs)


def reversed_sign(runs: Runs) -> Weakness | None:
    shown = [run for run in runs if run.sign_reversed]
    if not shown:
        return None
    text = "The activation comes back with its sign reversed"
    # A model that is half a cycle out of step reverses it too, but disturbs the probes.
    is_on_time = any(run.lag_s is not None for run in shown) and not shift(shown)
    if runs[0].output == "series":
        text += "."
    elif is_on_time:
        text += ", and on time: the contrast is the wrong way round."
    else:
        text += ": check the contrast and the onsets."
    return _weakness(text, 1, shown, runs)


def tight_mask(runs: Runs) -> Weakness | None:
    shown = [
        run
        for run in runs
        if run.found and run.coverage is not None and run.coverage < _LEAST_COVERAGE
    ]
    if not shown:
        return None
    lost = 1 - _mean(shown, "coverage")
    text = f"Leaves out {percent(lost)} of the brain: the output is masked or cropped there."
    return _weakness(text, 0.2 + 1.5 * lost, shown, runs)


def lost_volumes(runs: Runs) -> Weakness | None:
    shown = [
        run
        for run in runs
        if run.usable_volumes is not None and run.usable_volumes < _LEAST_USABLE_VOLUMES
    ]
    if not shown:
        return None
    lost = 1 - _mean(shown, "usable_volumes")
    text = f"{percent(lost)} of the volumes are missing from the series, outlying or flagged."
    return _weakness(text, lost, shown, runs)


def wrong_tr(runs: Runs) -> Weakness | None:
    shown = [run for run in runs if _has_wrong_tr(run)]
    if not shown:
        return None
    size = _mean_size(shown, "tr_error_pct")
    way = "long" if _mean(shown, "tr_error_pct") > 0 else "short"
    text = f"The TR is wrong: the response drifts as if it were taken {size:.1f} % too {way}."
    return _weakness(text, 0.6 + size / 5, shown, runs)


def shift(runs: Runs) -> Weakness | None:
    # A wrong TR delays the middle of the run too.
    shown = [r for r in runs if _is_beyond(r.lag_s, LAG_S, r.lag_reading) and not _has_wrong_tr(r)]
    if not shown:
        return None
    size = _mean_size(shown, "lag_s")
    way = "later" if _mean(shown, "lag_s") < 0 else "earlier"
    if shown[0].output == "maps":
        than = (
            "the model takes it to be: check the slice-time reference, dropped volumes, the TR "
            "and the response function"
        )
    elif shown[0].start_assumed:
        than = "was assumed: give its StartTime in its sidecar"
    else:
        than = "its sidecar says"
    return _weakness(f"The series is {size:.1f} s {way} than {than}.", 0.4 + size / 5, shown, runs)


def spread_margin_s(run: ActivationScore) -> float:
    """The spread between slices that could be an error of reading."""
    if run.lag_reading is None:
        return 0.0
    # Probes read a lag to within a tenth, and so a large one seems to vary.
    return 0.1 * (abs(run.lag_reading.value) + run.lag_reading.margin)


def slices(runs: Runs) -> Weakness | None:
    shown = [r for r in runs if (r.lag_sd_s or 0) > _SPREAD_S[r.output] + spread_margin_s(r)]
    if not shown:
        return None
    spread = _mean(shown, "lag_sd_s")
    seen = f"out of step by {spread:.2f} s (SD)"
    ((fault, _),) = Counter(run.slice_fault for run in shown).most_common(1)
    if fault == "uncorrected":
        text = f"Slice timing is not corrected: slices are {seen}."
    elif fault == "reversed":
        text = f"The slice order is reversed: slices are {seen}."
    else:
        text = f"Slices are {seen}, in no pattern that names a cause."
    return _weakness(text, 0.3 + spread / 3, shown, runs)


def position(runs: Runs) -> Weakness | None:
    shown = [r for r in runs if (r.position_error_mm or 0) > _POSITION_MM and not r.flipped]
    if not shown:
        return None
    error_mm = _mean(shown, "position_error_mm")
    text = (
        f"The activation lies {number(error_mm, 'mm')} from where the output's header or "
        "transforms put it"
    )
    if any(run.unwarping_mm for run in shown):
        text += ", beyond what distortion correction can explain"
    return _weakness(f"{text}.", error_mm / 8, shown, runs)


def head_motion(runs: Runs) -> Weakness | None:
    shown = [run for run in runs if run.motion_uncorrected]
    if not shown:
        return None
    most_mm = max(run.motion_mm for run in shown)
    text = f"Head motion of up to {most_mm:.1f} mm is not corrected: it smears the activation."
    return _weakness(text, 0.2 + most_mm / 10, shown, runs)


def blur(runs: Runs) -> Weakness | None:
    shown = [
        run
        for run in runs
        if (run.smoothing_fwhm_mm or 0) > _SMOOTHING_MM and not run.motion_uncorrected
    ]
    if not shown:
        return None
    width_mm = _mean(shown, "smoothing_fwhm_mm")
    text = f"The activation is blurred as by {width_mm:.1f} mm of smoothing."
    return _weakness(text, width_mm / 30, shown, runs)


def denoising(runs: Runs) -> Weakness | None:
    shown = [run for run in runs if (run.removed_response or 0) > _RECOVERY_ERROR and run.found]
    if not shown:
        return None
    removed = _mean(shown, "removed_response")
    text = (
        f"Confound regression or filtering takes {percent(removed)} of the response out of the "
        "series, along with the noise."
    )
    return _weakness(text, removed, shown, runs)


def scale(runs: Runs) -> Weakness | None:
    """What is lost or gained where no other cause explains it."""
    shown = []
    for run in runs:
        if run.integrated_recovery is None or any(cause([run]) for cause in _OF_LOST_SIGNAL):
            continue
        expected = 1.0
        if denoising([run]):
            expected -= run.removed_response or 0
        if abs(run.integrated_recovery - expected) > 2 * _RECOVERY_ERROR:
            shown.append(run)
    if not shown:
        return None
    share = _mean(shown, "integrated_recovery")
    check = "filters and denoising"
    if shown[0].output == "maps":
        check = f"the effects' units, the onsets, dropped volumes, {check}"
    text = f"Returns {percent(share)} of the signal: check {check}."
    return _weakness(text, abs(share - 1), shown, runs)


def undetected(runs: Runs) -> Weakness | None:
    """Where the blobs are there and the right way up, but do not pass the threshold."""
    shown = [
        run
        for run in runs
        if run.undefined.get("amplitude_50_pct") == reasons.UNDETECTED.why
        and not (loss([run]) or flip([run]) or reversed_sign([run]))
    ]
    if not shown:
        return None
    blobs = [blob for run in shown for blob in run.blobs]
    count = sum(bool(blob.detected) for blob in blobs)
    strongest_pct = max(blob.amplitude_pct for blob in blobs)
    if count == 0:
        text = f"Detects none of {len(blobs)} blobs, not even those of {strongest_pct:g} %."
    else:
        text = (
            f"Detects {count} of {len(blobs)} blobs, and misses most of those of "
            f"{strongest_pct:g} %."
        )
    return _weakness(text, 0.9 - count / len(blobs), shown, runs)


def noise_model(runs: Runs) -> Weakness | None:
    shown = []
    for run in runs:
        margin_s = run.lag_reading.margin if run.lag_reading else 0.0
        if (run.null_z_sd or 0) > max(_Z_SD, 1 + Z_SD_PER_MARGIN_S * margin_s):
            shown.append(run)
    if not shown:
        return None
    sd, rate = _mean(shown, "null_z_sd"), _mean(shown, "false_positive_rate")
    text = (
        f"Too many false positives: without activation, z has an SD of {sd:.2f}, not 1, where the "
        f"noise is slow, and {percent(rate)} of the brain passes a threshold meant for "
        f"{percent(NOMINAL_RATE)}. Allowing for too little autocorrelation does that, as with OLS "
        "or after a low-pass filter."
    )
    return _weakness(text, 0.3 + (sd - 1), shown, runs)


def false_positives(runs: Runs) -> Weakness | None:
    shown = []
    for run in runs:
        limit = _RATE_OF_MANY_DESIGNS if run.designs > 1 else _RATE_OF_ONE_DESIGN
        if (run.false_positive_rate or 0) > limit and not noise_model([run]):
            shown.append(run)
    if not shown:
        return None
    rate = _mean(shown, "false_positive_rate")
    text = (
        f"Too many false positives: without activation, {percent(rate)} of the brain passes a "
        f"threshold meant for {percent(NOMINAL_RATE)}."
    )
    return _weakness(text, 0.3 + 3 * rate, shown, runs)


_OF_LOST_SIGNAL = (flip, loss, reversed_sign, tight_mask, wrong_tr, position, head_motion, shift)
OF_RECOVERY = (*_OF_LOST_SIGNAL, denoising, scale, blur, slices)
OF_DETECTION = (*_OF_LOST_SIGNAL, lost_volumes, denoising, undetected)
ALL = (*OF_RECOVERY, lost_volumes, undetected, noise_model, false_positives)

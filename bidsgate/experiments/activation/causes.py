"""From figures to their likely causes, in plain words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from statistics import fmean

from bidsgate.experiments.activation.records import NOMINAL_RATE, ActivationScore
from bidsgate.reports.numbers import number, percent
from bidsgate.reports.section import Weakness

Runs = Sequence[ActivationScore]

# Each is well above what a matched pipeline shows.
LAG_S = 0.25
SPREAD_S = {"series": 0.1, "maps": 0.18}
TR_ERROR_PCT = 0.4
POSITION_MM = 1.5
SMOOTHING_MM = 3.5
Z_SD = 1.25


def _values(runs: Runs, name: str, beyond: float = -1) -> list[float]:
    values = (getattr(run, name) for run in runs)
    return [value for value in values if value is not None and abs(value) > beyond]


def _weakness(text: str, severity: float, count: int, runs: Runs) -> Weakness:
    where = "" if count == len(runs) else f"In {count} of {len(runs)} runs: "
    return Weakness(where + text, min(severity, 1) * (0.5 + 0.5 * count / len(runs)))


def flip(runs: Runs) -> Weakness | None:
    text = "Left and right are flipped: the activation comes back in the other hemisphere."
    count = sum(run.flipped for run in runs)
    return _weakness(text, 1, count, runs) if count else None


def loss(runs: Runs) -> Weakness | None:
    text = "The activation is nowhere to be seen: it was removed, or other events were modelled."
    count = sum(not run.found for run in runs)
    return _weakness(text, 1, count, runs) if count else None


def wrong_tr(runs: Runs) -> Weakness | None:
    if not (errors := _values(runs, "tr_error_pct", TR_ERROR_PCT)):
        return None
    size = fmean(map(abs, errors))
    text = (
        f"The TR is wrong: the response drifts as if the TR were taken about {size:.1f} % too "
        f"{'long' if fmean(errors) > 0 else 'short'}."
    )
    return _weakness(text, 0.6 + size / 5, len(errors), runs)


def shift(runs: Runs) -> Weakness | None:
    # A wrong TR delays the middle of the run too.
    steady = [run for run in runs if abs(run.tr_error_pct or 0) <= TR_ERROR_PCT]
    if not (lags := _values(steady, "lag_s", LAG_S)):
        return None
    size, early = fmean(map(abs, lags)), fmean(lags) < 0
    if runs[0].output == "series":
        text = (
            f"The series is {size:.1f} s {'later' if early else 'earlier'} than its sidecar says."
        )
    else:
        text = (
            f"The series is {size:.1f} s {'later' if early else 'earlier'} than the model takes it "
            "to be: check the slice-time reference, dropped volumes and the response function."
        )
    return _weakness(text, 0.4 + size / 5, len(lags), runs)


def slices(runs: Runs) -> Weakness | None:
    # Probes read a lag to within a tenth, and so a large one seems to vary.
    apart = [
        run
        for run in runs
        if (run.lag_sd_s or 0) > SPREAD_S[run.output] + 0.1 * abs(run.lag_s or 0)
    ]
    if not apart:
        return None
    spread = fmean(_values(apart, "lag_sd_s"))
    cause = {
        "uncorrected": "Slice timing is not corrected",
        "reversed": "The slice order is reversed",
    }.get(
        str(Counter(run.slice_fault for run in apart).most_common(1)[0][0]),
        "Slice timing is wrong or not corrected",
    )
    text = f"{cause}: slices are out of step by {spread:.2f} s (SD)."
    return _weakness(text, 0.3 + spread / 3, len(apart), runs)


def position(runs: Runs) -> Weakness | None:
    if not (
        errors := _values([r for r in runs if not r.flipped], "position_error_mm", POSITION_MM)
    ):
        return None
    text = (
        f"The activation lies {number(fmean(errors), 'mm')} from where the output's header or "
        "transforms put it."
    )
    return _weakness(text, fmean(errors) / 8, len(errors), runs)


def head_motion(runs: Runs) -> Weakness | None:
    if not (moving := [run.motion_mm for run in runs if run.motion_uncorrected]):
        return None
    text = f"Head motion of up to {max(moving):.1f} mm is not corrected: it smears the activation."
    return _weakness(text, 0.2 + max(moving) / 10, len(moving), runs)


def blur(runs: Runs) -> Weakness | None:
    steady = [run for run in runs if not run.motion_uncorrected]
    if not (widths := _values(steady, "smoothing_fwhm_mm", SMOOTHING_MM)):
        return None
    text = f"The activation is blurred as by {fmean(widths):.1f} mm of smoothing."
    return _weakness(text, fmean(widths) / 30, len(widths), runs)


def noise_model(runs: Runs) -> Weakness | None:
    if not (wide := [run for run in runs if (run.null_z_sd or 0) > Z_SD]):
        return None
    sd, rate = (fmean(_values(wide, name)) for name in ("null_z_sd", "false_positive_rate"))
    text = (
        "Too many false positives: the model allows for too little autocorrelation, as with OLS or "
        f"after a low-pass filter. Without activation, {percent(rate)} of the brain passes a "
        f"threshold meant for {percent(NOMINAL_RATE)}, and where the noise is slow z has an SD of "
        f"{sd:.2f}, not 1."
    )
    return _weakness(text, 0.3 + (sd - 1), len(wide), runs)


def false_positives(runs: Runs) -> Weakness | None:
    # One design alone can reach a few per cent by chance.
    high = [r for r in runs if (r.false_positive_rate or 0) > (0.005 if r.designs > 1 else 0.05)]
    if not high or noise_model(high):
        return None
    rate = fmean(_values(high, "false_positive_rate"))
    text = (
        f"Too many false positives: without activation, {percent(rate)} of the brain passes a "
        f"threshold meant for {percent(NOMINAL_RATE)}."
    )
    return _weakness(text, 0.3 + 3 * rate, len(high), runs)


def scale(runs: Runs) -> Weakness | None:
    """What is lost or gained where no other cause explains it."""
    plain = [run for run in runs if not any(cause([run]) for cause in _OF_LOSS)]
    if not (off := [v for v in _values(plain, "integrated_recovery") if abs(v - 1) > 0.15]):
        return None
    check = "the effects' units, filters" if runs[0].output == "maps" else "filters"
    text = f"Returns {percent(fmean(off))} of the signal: check {check}, denoising and masks."
    return _weakness(text, abs(fmean(off) - 1), len(off), runs)


Cause = Callable[[Runs], Weakness | None]

_OF_LOSS: Sequence[Cause] = (flip, loss, wrong_tr, position, head_motion, shift)
OF_RECOVERY: Sequence[Cause] = (
    flip,
    loss,
    wrong_tr,
    position,
    head_motion,
    scale,
    blur,
    shift,
    slices,
)
ALL: Sequence[Cause] = (*OF_RECOVERY, noise_model, false_positives)

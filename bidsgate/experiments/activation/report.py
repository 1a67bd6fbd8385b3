"""Activation on a card."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from statistics import fmean
from typing import Any

from bidsgate.experiments.activation import causes, figures
from bidsgate.experiments.activation.figures import FIGURES
from bidsgate.experiments.activation.records import (
    NOMINAL_RATE,
    Z_THRESHOLD,
    ActivationScore,
    ActivationScores,
)
from bidsgate.imaging.pictures import BLUE, ORANGE
from bidsgate.reports.blocks import Axis, Block, Curves, Dots, Pictures, Series, Text
from bidsgate.reports.figure_blocks import (
    Headline,
    headline_of,
    plots,
    row_of,
    scan_table,
    worst_first,
)
from bidsgate.reports.numbers import counted, listed, percent
from bidsgate.reports.section import Section, Weakness, scalars
from bidsgate.results.base import Picture
from bidsgate.stats.figures import Figure

_RIGHT_RECOVERY = 0.1  # the most by which it may differ from 1
_REGISTRATION_MM = 3.0  # a usual voxel; repeats of one registration differ by less
_WARNING_SEVERITY = 0.3  # a graver weakness is set as a warning
_AMPLITUDE = Axis("amplitude, % of the signal", log=True, ticks=(0.125, 0.25, 0.5, 1, 2, 4))

_RESPONSES = "The estimated response minus the twin's, worst recovery first"
_LOSSES = "The brain that the output leaves out, most first"
_FALSE_POSITIVES = "False positives in the twin"
_DETECTION = "Detection by amplitude"
_SHOWN_IN: dict[causes.Cause, str] = {
    causes.tight_mask: _LOSSES,
    causes.lost_volumes: figures.KEPT.title,
    causes.undetected: _DETECTION,
    **dict.fromkeys((causes.wrong_tr, causes.shift, causes.slices), figures.TIMING.title),
    **dict.fromkeys((causes.noise_model, causes.false_positives), _FALSE_POSITIVES),
}


def _runs(scores: ActivationScores) -> list[ActivationScore]:
    return [result.score for result in scores.results]


def _is_timing_right(runs: causes.Runs) -> bool:
    is_measured = all(run.lag_s is not None for run in runs)
    faults = (causes.shift, causes.wrong_tr, causes.slices)
    return is_measured and not any(fault(runs) for fault in faults)


def _is_near_1(runs: causes.Runs, name: str) -> bool:
    values = [getattr(run, name) for run in runs]
    return all(value is not None and abs(value - 1) <= _RIGHT_RECOVERY for value in values)


def _headlines(scores: ActivationScores) -> Iterator[Headline]:
    runs = _runs(scores)
    of = f"times the added amplitude, in {counted(len(runs), 'run')}"
    if _is_near_1(runs, "recovery"):
        of += ": the amplitude is right"
    yield headline_of(figures.RECOVERY, scores, of)
    of = "the timing is right" if _is_timing_right(runs) else "behind the model; ideally 0"
    yield headline_of(figures.LAG, scores, of)
    if any(run.coverage is not None for run in runs):
        yield headline_of(figures.COVERAGE, scores, "of the brain in the run as acquired")
    yield headline_of(figures.FALSE_POSITIVES, scores, f"nominally {percent(NOMINAL_RATE)}")


def _weaknesses(scores: ActivationScores) -> Iterator[Weakness]:
    for cause in causes.ALL:
        weakness = cause(_runs(scores))
        if weakness:
            yield replace(weakness, shown_in=_SHOWN_IN.get(cause, _RESPONSES))


def _methods(scores: ActivationScores) -> str:
    runs = _runs(scores)
    task = "blocks of 12 to 20 s" if runs[0].design == "block" else "events of 1 s"
    if runs[0].output == "series":
        model = (
            "A linear model with that response, cosine drifts (128 s) and AR(1) noise was fitted "
            "to the preprocessed series, without outlying volumes and with any motion parameters "
            f"that the pipeline wrote. False positives were counted over {runs[0].designs} random "
            "designs."
        )
    else:
        model = (
            "The pipeline's own maps were scored, and its lag was read from further blobs whose "
            "effect is zero only if the timing is right."
        )
    blobs = sum(len(run.blobs) for run in runs)
    return (
        f"In {counted(len(runs), 'BOLD run')}, {blobs} spheres of 6 mm radius in grey "
        f"matter were given a response of 0.125 to 4 % to random {task} (seed "
        f"{scores.settings.get('seed', 0)}), with SPM's double-gamma function (Friston et al., "
        "1998). The spheres followed the head's motion and were sampled at each slice's time. A "
        f"twin of each run had the same events and no response. {model} Recovery was the effect "
        "less the twin's, within 4.5 mm of a centre, over the amplitude, for amplitudes of 0.5 % "
        f"or more. A sphere was detected if its median z there exceeded {Z_THRESHOLD}."
    )


def _what_is_right(scores: ActivationScores) -> Iterator[str]:
    runs = _runs(scores)
    if _is_near_1(runs, "recovery"):
        yield "The amplitude is right: every run returns what was added, to within a tenth."
    elif _is_near_1(runs, "integrated_recovery"):
        yield "The summed amplitude is right, though it is spread beyond the blobs' cores."
    if _is_timing_right(runs):
        yield "The timing is right: no shift, wrong TR or error between slices shows."
    readings = [run.lag_reading for run in runs if run.lag_reading]
    if readings:
        margin_s = max(each.margin for each in readings)
        yield f"These maps can show a shift of {max(margin_s, causes.LAG_S):.2g} s or more."
    is_placed = all(run.position_error_mm is not None for run in runs)
    if is_placed and not (causes.position(runs) or causes.flip(runs)):
        yield "The activation is in the right place."
    half = figures.HALF_DETECTED.read(scores.summary).value
    if half is not None:
        found, blobs = (
            each.read(scores.summary).value for each in (figures.DETECTED_BLOBS, figures.BLOBS)
        )
        yield (
            f"A response of {half:.2g} % is detected half of the time ({found} of {blobs} blobs, "
            "faint ones included)."
        )


def _what_is_not_measured(scores: ActivationScores) -> Iterator[str]:
    labels: dict[str, list[str]] = {}
    for figure in FIGURES:
        found = figure.read(scores.summary)
        # These two apply to few pipelines.
        if found.value is None and figure not in (figures.UNWARPING, figures.USABLE_VOLUMES):
            labels.setdefault(found.why, []).append(f"“{figure.label}”")
    for why, names in labels.items():
        yield f"Not measured: {listed(names)}. The reason: {why}."


def _pictures(scores: ActivationScores) -> Iterator[Pictures]:
    def captioned(figure: Figure, name: str, words: str) -> list[Picture]:
        found = [(each.scan, getattr(each.score, name)) for each in worst_first(figure, scores)]
        return [picture.of_scan(scan, words) for scan, picture in found if picture]

    responses = captioned(figures.RECOVERY, "picture", "axial slices through strong blobs")
    if responses:
        yield Pictures(
            _RESPONSES,
            responses,
            "Over the run's mean image. Each outline should hold a warm spot of its own amplitude, "
            "from 0.125 to 4 %. A spot without an outline is misplaced, or is a timing probe.",
            [(BLUE, "where activation was added")],
            limit=6,
        )
    losses = captioned(figures.COVERAGE, "coverage_picture", "axial slices, bottom to top")
    if losses:
        yield Pictures(
            _LOSSES,
            losses,
            "A sound mask loses a thin rim here and there. Activation in the rest cannot be found.",
            [(ORANGE, "in the run, but not in the output")],
            limit=6,
        )


def _by_amplitude(scores: ActivationScores, name: str) -> Series:
    """A line through all runs' blobs, and a point for each run."""
    values: dict[float, dict[str, list[float]]] = {}
    for result in scores.results:
        for blob in result.score.blobs:
            value = getattr(blob, name)
            if value is not None:
                values.setdefault(blob.amplitude_pct, {}).setdefault(result.scan, []).append(value)
    levels = sorted(values.items())
    return Series(
        line=[(x, fmean(v for each in runs.values() for v in each)) for x, runs in levels],
        points=[(scan, x, fmean(each)) for x, runs in levels for scan, each in runs.items()],
    )


def _body(scores: ActivationScores) -> Iterator[Block]:
    for weakness in _weaknesses(scores):
        yield Text(weakness.text, warning=weakness.severity > _WARNING_SEVERITY)
    right = " ".join(_what_is_right(scores))
    if right:
        yield Text(right)
    yield from map(Text, _what_is_not_measured(scores))
    yield from map(Text, dict.fromkeys(note for run in _runs(scores) for note in run.notes))
    yield from _pictures(scores)
    yield from plots(FIGURES, scores)
    rates = row_of(figures.FALSE_POSITIVES, scores)
    if rates.value is not None:
        yield Dots(
            _FALSE_POSITIVES,
            [rates],
            Axis(low=0, high=0.01, percent=True, reference=NOMINAL_RATE, reference_label="nominal"),
            "A pipeline's own maps test only one made-up task, so their interval is wide.",
        )
    detected, recovered = _by_amplitude(scores, "detected"), _by_amplitude(scores, "recovery")
    if detected.line:
        axis = Axis(percent=True, reference=0.5, reference_label="half")
        yield Curves(_DETECTION, [detected], _AMPLITUDE, axis)
    if recovered.line:
        axis = Axis(low=0, high=1, reference=1, reference_label="perfect")
        yield Curves("Recovery by amplitude", [recovered], _AMPLITUDE, axis)
    scored = dict.fromkeys(f"{run.output} in the space {run.space}" for run in _runs(scores))
    yield scan_table(FIGURES, scores, f"Scored from the {listed(scored)}.")


def _case_rows(score: ActivationScore) -> Iterator[Mapping[str, Any]]:
    yield scalars(score)


def _mismatch(one: ActivationScore, other: ActivationScore) -> str | None:
    if one.output == other.output:
        return None
    return (
        "one pipeline was scored on its series, the other on its maps; give both one --score-from"
    )


def _registered_otherwise(one: ActivationScore, other: ActivationScore) -> str:
    """No figure shows a poor registration that is recorded truly, or a plausible unwarping."""
    if one.space != other.space or not (one.registered_mm and other.registered_mm):
        return ""
    apart_mm = fmean(map(math.dist, one.registered_mm, other.registered_mm))
    if apart_mm <= _REGISTRATION_MM:
        return ""
    return (
        f"The run is registered otherwise: its blobs lie {apart_mm:.1f} mm from where they did in "
        f"the space {one.space}. Check the registration and any distortion correction, and to "
        "accept them commit the new card."
    )


SECTION = Section(
    title="Activation",
    question="How much of a known BOLD response comes back, at the right time and place?",
    command="bidsgate BIDS_DIR OUTPUT_DIR participant --experiments activation",
    figures=FIGURES,
    headlines=_headlines,
    weaknesses=_weaknesses,
    methods=_methods,
    body=_body,
    case_rows=_case_rows,
    mismatch=_mismatch,
    objection=_registered_otherwise,
    terms={
        "blob": "A sphere of grey matter, 12 mm across, to which a BOLD response was added. Its "
        "core is the middle 9 mm.",
        "twin of a run": "The run as it was, with the same made-up events and no added response.",
        "lag": "How much later the response comes than the model expects.",
        "timing probe": "A blob whose effect is zero while the pipeline's timing is right.",
    },
)

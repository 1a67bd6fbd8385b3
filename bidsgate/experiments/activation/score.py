"""Scoring a pipeline's outputs for a run and its twin, and pooling over runs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bidsgate.engine.context import ScoringContext
from bidsgate.engine.experiment import Scorer
from bidsgate.errors import DataError
from bidsgate.experiments.activation import blobs, design, detection, lag, outputs, spaces, units
from bidsgate.experiments.activation.locate import Targets
from bidsgate.experiments.activation.measure import (
    NO_EFFECT,
    NO_MEAN,
    NO_Z,
    Measurement,
    OfMaps,
    OfSeries,
)
from bidsgate.experiments.activation.options import ActivationScoring
from bidsgate.experiments.activation.placing import Placement, Side, place
from bidsgate.experiments.activation.reading import Maps, TimeSeries
from bidsgate.experiments.activation.records import (
    INJECTED,
    NULL,
    ActivationEvidence,
    ActivationScore,
    ActivationTruth,
)
from bidsgate.imaging import Array, Image
from bidsgate.imaging.pictures import Outline, Panel, strip
from bidsgate.results.base import Interval, Picture, ScanResult
from bidsgate.stats import pooled
from bidsgate.storage.images import read_image
from bidsgate.storage.patterns import entities

_FAR_OFF_S = 2.0  # a series this far out of step is searched for blobs at its true timing
_FITTED = (
    "No transforms were found, so the output was placed by its blobs. Errors of position cannot "
    "show."
)


class _Run:
    """A run's truth, and the files of its case and its twin, in that order."""

    def __init__(self, context: ScoringContext, scoring: ActivationScoring) -> None:
        self.truth = context.truth_record("activation", "truth", ActivationTruth)
        masks = (context.truth_image(desc, "mask") for desc in ("brain", "autocorrelated"))
        brain, slow = (each.with_data(each.data > 0) for each in masks)
        mean = read_image(context.truth_path("desc-mean_truth.nii.gz"))
        self.targets = Targets(self.truth, mean, brain, slow)
        self.asked_space = scoring.space and outputs.space_named(scoring.space)
        self.outputs, self.files = [], []
        cases = {case.condition: case for case in context.record.cases}
        for case in (cases[INJECTED], cases[NULL]):
            root = context.output(case)
            self.outputs.append(outputs.find_output(root, case.base, scoring))
            self.files.append(_files_with(root, case.base, scoring))
        one, other = self.outputs
        if one.form != other.form:
            raise DataError(
                f"{one.path} and {other.path} are different kinds of output; run the same pipeline "
                "to its end on the case and its twin"
            )
        echo = entities(one.path.name).get("echo", "")
        self.echo_time_s = self.truth.echo_times_s.get(int(echo)) if echo.isdecimal() else None
        names = [*self.files[0], *(Path(each.path) for each in cases[INJECTED].companions)]
        self.unwarped = any(path.parent.name == "fmap" for path in names)

    def place(self, *effects: Image) -> Placement:
        named = outputs.space_of(self.outputs[0].path) or self.asked_space
        space = named or outputs.space_with(effects[0].grid, self.files[0])
        case, twin = (
            Side(output.path, space, effect, spaces.chains(files))
            for output, effect, files in zip(self.outputs, effects, self.files, strict=True)
        )
        return place(case, twin, self.targets, unwarped=self.unwarped)


def _files_with(output: Path, base: str, scoring: ActivationScoring) -> list[Path]:
    folders = filter(None, (scoring.transforms, outputs.dataset_of(output)))
    return [path for each in folders for path in outputs.files_of(base, each)]


def files_read(context: ScoringContext, scoring: ActivationScoring) -> Iterator[Path]:
    """All that a run's score may depend on."""
    for case in filter(context.has_output, context.record.cases):
        if (output := context.output(case)).is_file():
            yield output
        yield from _files_with(output, case.base, scoring)


def score(context: ScoringContext, scoring: ActivationScoring) -> ActivationScore:
    run = _Run(context, scoring)
    output = run.outputs[0]
    measured: OfMaps | OfSeries
    measured = (
        _of_series(run, scoring, context.record.seed) if output.series else _of_maps(run, scoring)
    )
    placement = measured.placement
    notes = [measured.case.note, _FITTED * (placement.by == "fit")]
    if run.truth.timing.slice_times_assumed:
        notes.append(
            "The run has no SliceTiming, so all its slices were taken at a volume's onset."
        )
    if run.truth.echo_times_s and run.echo_time_s is None:
        notes.append("The output names no echo, so it is held to the T2*-weighted sum of all.")
    return ActivationScore(
        **measured.figures(),
        output="series" if output.series else "maps",
        file=output.path.name,
        space=placement.space,
        placed_by=placement.by,
        design=run.truth.design,
        motion_mm=run.truth.motion_mm,
        found=placement.seen is not None,
        flipped=placement.flipped,
        notes=list(filter(None, notes)),
        picture=_picture(measured),
    )


def _of_maps(run: _Run, scoring: ActivationScoring) -> OfMaps:
    case, twin = (Maps.read(output, run.truth) for output in run.outputs)
    effect = run.outputs[0].effect
    scale, why = None, NO_EFFECT
    if effect:
        scale = units.percent_per_unit(effect, scoring.effect_units, run.files[0], run.truth)
        why = units.UNKNOWN
    placement = run.place(case.main, twin.main)
    return OfMaps(placement, run.targets, run.echo_time_s, scale, why, case, twin)


def _of_series(run: _Run, scoring: ActivationScoring, seed: int) -> OfSeries:
    scaled = bool(scoring.effect_units)
    case, twin = (TimeSeries.read(output.path, run.truth, scaled=scaled) for output in run.outputs)
    if not np.array_equal(case.times_s, twin.times_s):
        raise DataError(
            f"{run.outputs[0].path} and {run.outputs[1].path} differ in length or timing; have "
            "the pipeline treat the case and its twin alike"
        )

    def placed(times_s: Array) -> Placement:
        regressor = design.response(run.truth.events, run.truth.design, times_s)
        return run.place(case.effect(regressor), twin.effect(regressor))

    placement = placed(case.times_s)
    cores = placement.claimed.around(placement.centres[run.targets.strong], blobs.CORE_MM)
    index = tuple(np.concatenate([each for each, _ in cores], axis=1))
    course = (case.at(np.transpose(index)) - twin.at(placement.partners[index])).sum(axis=1)
    clock, match = lag.clock_of_series(course, lag.Clock(case.times_s), case.nuisance, run.truth)
    if match > 0.8 and abs(clock.lag_s) + abs(clock.drift_s) > _FAR_OFF_S:
        placement = replace(placed(clock.true_times_s), difference=placement.difference)
    scale = 1.0 if case.has_baseline else None
    return OfSeries(
        placement,
        run.targets,
        run.echo_time_s,
        scale,
        NO_MEAN,
        case,
        twin,
        seed,
    )


def _picture(measured: Measurement) -> Picture | None:
    """The difference of the effects, through four strong blobs."""
    placement, strong = measured.placement, measured.targets.strong
    difference, frame = placement.difference, placement.claimed
    inside = measured.targets.brain.at((placement.seen.frame if placement.seen else frame).points)
    if not inside.any():
        return None
    truth = np.zeros(difference.grid.shape, bool)
    own = measured.targets.amplitudes_pct > 0
    for index, _ in frame.around(placement.centres[own], (blobs.CORE_MM + blobs.EDGE_MM) / 2):
        truth[index] = True
    places = difference.grid.to_world(frame.voxels_at(placement.centres[strong]))
    places = places[places[:, 2].argsort()][np.linspace(0, len(places) - 1, 4).astype(int)]
    top = float(np.percentile(np.abs(difference.data[inside]), 99.7)) or 1.0
    outlines = [Outline(difference.with_data(truth))]
    panels = [
        Panel(difference, outlines=outlines, window=(-top / 3, top), at_mm=at) for at in places
    ]
    return strip(panels, difference.with_data(inside), pixels=200)


def summarise(
    results: Sequence[ScanResult[ActivationScore]], scoring: ActivationScoring
) -> ActivationEvidence:
    scores, subjects = [each.score for each in results], [each.subject for each in results]

    def why(name: str) -> str:
        lacking = [each for each in results if name in each.score.undefined]
        which = f", in {lacking[0].scan}" if 0 < len(lacking) < len(results) else ""
        return lacking[0].score.undefined[name] + which if lacking else ""

    def mean(name: str, low: float = -math.inf, of: Any = float) -> pooled.Estimate:
        values = [getattr(each, name) for each in scores]
        if None in values:  # to leave a run out would hide that the pipeline went wrong on it
            return pooled.Estimate(None, why=why(name))
        return pooled.mean(list(map(of, values)), subjects, low)

    def half_detected(some: Sequence[ActivationScore]) -> float | None:
        return detection.amplitude_50_pct([blob for each in some for blob in each.blobs])

    found = [blob.detected for each in scores for blob in each.blobs]
    # Blobs that do not come back may be mirrored or not.
    flipped = sum(each.flipped for each in scores)
    unseen = not flipped and not all(each.found for each in scores)
    figures = pooled.fields(
        ({"detected_blobs": NO_Z} if None in found else {})
        | ({"flipped_runs": why("lag_s")} if unseen else {}),
        recovery=mean("recovery"),
        integrated_recovery=mean("integrated_recovery"),
        smoothing_fwhm_mm=mean("smoothing_fwhm_mm", 0),
        lag_s=mean("lag_s"),
        abs_lag_s=mean("lag_s", 0, abs),
        lag_sd_s=mean("lag_sd_s", 0),
        tr_error_pct=mean("tr_error_pct"),
        position_error_mm=mean("position_error_mm", 0),
        amplitude_50_pct=pooled.statistic(
            half_detected, scores, subjects, 0, why=why("amplitude_50_pct")
        ),
        false_positive_rate=_over_designs(mean("false_positive_rate", 0), scores),
        null_z_sd=mean("null_z_sd", 0),
    )
    return ActivationEvidence(
        **figures,
        scans=len(results),
        subjects=len(set(subjects)),
        flipped_runs=None if unseen else flipped,
        blobs=sum(len(each.blobs) for each in scores),
        detected_blobs=None if None in found else found.count(True),
    )


def _over_designs(rate: pooled.Estimate, scores: Sequence[ActivationScore]) -> pooled.Estimate:
    """The interval is to hold for other designs too, which with one design a run makes it wide."""
    if rate.value is None:
        return rate
    low, high = detection.rate_bounds(rate.value, [each.false_positive_se for each in scores])
    other = rate.interval or Interval(low=rate.value, high=rate.value, over="designs")
    bounds = {"low": min(low, other.low), "high": min(max(high, other.high), 1)}
    return replace(rate, interval=other.model_copy(update=bounds))


SCORER = Scorer(score=score, summarise=summarise, reads=files_read)

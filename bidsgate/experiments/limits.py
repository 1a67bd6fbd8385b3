"""The `limits` experiment: how small and how faint a lesion is still found?"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import count, takewhile
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from bidsgate.changes import lesions
from bidsgate.experiments import injection
from bidsgate.experiments.base import Experiment
from bidsgate.experiments.lesion_scoring import score_case
from bidsgate.experiments.source import Source
from bidsgate.experiments.trial import Trial
from bidsgate.imaging import Array
from bidsgate.imaging.resample import onto
from bidsgate.metrics import intervals
from bidsgate.metrics.limits import LimitFit, fit_limits
from bidsgate.metrics.recovery import score_recovery
from bidsgate.results.base import Interval, ScanResult
from bidsgate.results.cases import CLEAN, Case
from bidsgate.results.injection import LesionTruth
from bidsgate.results.limits import (
    CurvePoint,
    GradedLesion,
    Limit,
    LimitsEvidence,
    LimitsScore,
    LimitsScores,
    MapCell,
    OperatingPoint,
    RecoveryMap,
)
from bidsgate.settings.limits import LimitsScoring, LimitsSettings
from bidsgate.storage.cases import CaseWriter
from bidsgate.storage.layout import Layout, ScanFiles

_THRESHOLDS = (0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95)
_COUNTS = ("requested", "lesions", "detected", "recovered")
_SHARES = ("sensitivity", "recovered_fraction")
_PER_SCAN = ("fp_components_per_scan", "induced_fp_components_per_scan")
_FEWEST = 20  # lesions: with fewer, the priors would decide the fit
_MAP_VOLUMES, _MAP_CONTRASTS = 7, 5


def prepare(source: Source, settings: LimitsSettings, writer: CaseWriter) -> None:
    if settings.replay:
        saved = [key.partition(":")[2] for key in source.inputs if key.startswith("replay:")]
        return injection.replay(source, writer, saved)
    ground, cases = injection.survey(source), settings.limits_cases
    ranges = settings.limits_volumes, settings.limits_contrasts
    requests = lesions.graded(cases * settings.limits_lesions, *ranges, source.rng("limits"))
    shapes = injection.realistic_shapes(source)
    injection.write_twin(source, writer, ground)
    for number in range(1, cases + 1):
        own, rng = requests[number - 1 :: cases], source.rng("limits", number)
        plan = lesions.draw(ground, own, rng, shapes, keep_faint=True)
        injection.write_case(source, writer, f"limits{number}", plan)


def other_inputs(settings: LimitsSettings, files: ScanFiles) -> Mapping[str, Path]:
    def is_saved(condition: str) -> bool:
        layout = settings.replay and Layout.existing(settings.replay)
        return bool(
            layout and layout.truth_file(files.name, f"desc-{condition}_dseg.json").exists()
        )

    others = takewhile(is_saved, (f"limits{number}" for number in count(2)))
    return injection.other_inputs(settings, files, ["limits1", *others])


def score(trial: Trial, scoring: LimitsScoring) -> LimitsScore:
    cases = (case for case in trial.record.cases if case.condition != CLEAN)
    return _merged([_score_case(trial, case, scoring) for case in cases])


def _score_case(trial: Trial, case: Case, scoring: LimitsScoring) -> LimitsScore:
    truth = trial.truth_record(case.condition, "dseg", LesionTruth)
    found = score_case(trial, case, scoring, pictures=False)
    graded = []
    for outcome, lesion, plan in zip(
        found.per_lesion, truth.lesions, truth.plan.lesions, strict=True
    ):
        own: dict[str, Any] = {
            "contrast": plan.contrasts["FLAIR"],
            "peak_contrast": lesion.peak_contrast,
        }
        graded.append(
            GradedLesion(**dict(outcome) | own, condition=case.condition, index=outcome.id)
        )
    return LimitsScore(
        **{name: getattr(found, name) for name in (*_COUNTS, *_SHARES)},
        cases=1,
        has_flair="FLAIR" in case.images,
        fp_components_per_scan=found.false_positive_components,
        induced_fp_components_per_scan=found.induced_fp_components or 0,
        per_lesion=graded,
        operating_points=_operating_points(trial, case, truth, scoring),
    )


def _operating_points(
    trial: Trial, case: Case, truth: LesionTruth, scoring: LimitsScoring
) -> list[OperatingPoint]:
    """The result at each threshold, if the output is graded; the twin's gets the same threshold."""
    prediction, clean = trial.prediction(case), trial.case(CLEAN)
    values, given = prediction.values, scoring.threshold
    marked = values.data[values.data != 0]
    if scoring.pred_label or not clean or not marked.size or marked.min() == marked.max():
        return []
    twin = onto(trial.prediction(clean).values, values.grid).data
    labels = trial.truth_image(truth.labels[prediction.modality], "dseg", prediction.modality)
    geometry = onto(labels, values.grid).data, len(truth.lesions), values.grid.spacing_mm
    points = []
    # Values that do not run from 0 to 1 come with a threshold, which is taken as their middle.
    for threshold in np.multiply(_THRESHOLDS, 2 * given if given and given >= 1 else 1).tolist():
        found = score_recovery(
            values.data >= threshold, *geometry, scoring.fp_margin, twin >= threshold
        )
        points.append(
            OperatingPoint(
                threshold=threshold,
                sensitivity=float(np.mean(found.covered > 0)),
                recovered_fraction=found.recovered.mean(),
                fp_components_per_scan=found.false.components,
                induced_fp_components_per_scan=found.induced.components if found.induced else 0,
            )
        )
    return points


def _merged(parts: Sequence[LimitsScore]) -> LimitsScore:
    """Cases as one scan, or scans as one whole."""

    def rates(records: Sequence[LimitsScore | OperatingPoint]) -> dict[str, Any]:
        weights = {name: [part.lesions for part in parts] for name in _SHARES}
        weights |= {name: [part.cases for part in parts] for name in _PER_SCAN}
        return {name: fmean([getattr(r, name) for r in records], w) for name, w in weights.items()}

    # An output with no value between 0 and 1, such as an empty one, is the same at any threshold.
    swept = max((part.operating_points for part in parts), key=len)
    points = [
        OperatingPoint(
            threshold=point.threshold,
            **rates(
                [part.operating_points[i] if part.operating_points else part for part in parts]
            ),
        )
        for i, point in enumerate(swept)
    ]
    counts: dict[str, Any] = {
        name: sum(getattr(part, name) for part in parts) for name in ("cases", *_COUNTS)
    }
    return LimitsScore(
        **counts,
        **rates(parts),
        has_flair=all(part.has_flair for part in parts),
        per_lesion=[lesion for part in parts for lesion in part.per_lesion],
        operating_points=points,
    )


def summarise(results: Sequence[ScanResult[LimitsScore]], scoring: LimitsScoring) -> LimitsEvidence:
    """One fit to the lesions of all scans."""
    total = _merged([each.score for each in results])
    owners = [each.subject for each in results for _ in each.score.per_lesion]
    volumes, contrasts, found = np.transpose(
        [(each.nominal_volume_mm3, each.contrast, each.recovered) for each in total.per_lesion]
    )
    typical, tried = scoring.typical_contrast, (volumes.min(), volumes.max())
    fit, curve = None, []
    if total.lesions < _FEWEST:
        reason = f"a fit takes {_FEWEST} lesions, and there are {total.lesions}"
    elif not contrasts.min() - 0.02 <= typical <= contrasts.max() + 0.02:
        reason = (
            f"no lesion has the typical contrast of {typical:g}; give a --typical-contrast from "
            f"{contrasts.min():.2f} to {contrasts.max():.2f}"
        )
    else:
        fit = fit_limits(volumes, contrasts, found, owners, typical)
        steps = np.geomspace(*tried, 60)
        curve = [
            CurvePoint(**dict(zip(CurvePoint.model_fields, values, strict=True)))
            for values in np.round([steps, *fit.curve(steps)], 4).T.tolist()
        ]
    subjects = [each.subject for each in results]
    false = [each.score.induced_fp_components_per_scan for each in results]
    bounds = intervals.present(
        recovered_fraction=intervals.proportion(found, owners),
        induced_fp_components_per_scan=intervals.rate(false, subjects),
    )
    figures: dict[str, Any] = {}
    undefined = {}
    for percent in (50, 90):
        name = f"volume_{percent}_mm3"
        figures[name], limit = _limit(fit, percent / 100, *tried) if fit else (None, None)
        figures[f"limit_{percent}"] = limit
        if limit is None:
            undefined[name] = undefined[f"limit_{percent}"] = reason
        elif limit.position != "within":
            undefined[name] = _outside(limit.position, *tried)
        elif limit.at_least_mm3 and limit.at_most_mm3:
            bounds[name] = Interval(low=limit.at_least_mm3, high=limit.at_most_mm3, over=limit.over)
    return LimitsEvidence(
        **total.model_dump(exclude={"per_lesion", "undefined"}),
        **figures,
        scans=len(results),
        subjects=len(set(subjects)),
        scans_without_flair=sum(not each.score.has_flair for each in results),
        injected=total.lesions,
        typical_contrast=typical,
        smallest_tried_mm3=tried[0],
        largest_tried_mm3=tried[1],
        map=_map(volumes, contrasts, found, fit),
        curve=curve,
        intervals=bounds,
        undefined=undefined,
    )


def _outside(position: str, smallest: float, largest: float) -> str:
    if position == "below":
        return f"below the smallest volume tried, {smallest:.0f} mm³"
    return f"not reached by the largest volume tried, {largest:.0f} mm³"


def _limit(
    fit: LimitFit, share: float, smallest: float, largest: float
) -> tuple[float | None, Limit]:
    """The estimate and its bounds. Nothing is said of volumes that were not tried."""
    value, low, high = fit.limit_mm3(share)
    position = "below" if value < smallest else "above" if value > largest else "within"
    undefined = {"at_least_mm3": _outside("below", smallest, largest)} if low < smallest else {}
    undefined |= {"at_most_mm3": _outside("above", smallest, largest)} if high > largest else {}
    limit = Limit(
        position=position,  # type: ignore[arg-type]
        at_least_mm3=None if low < smallest else round(min(low, largest), 2),
        at_most_mm3=None if high > largest else round(max(high, smallest), 2),
        over="subjects" if fit.over_subjects else "lesions",
        undefined=undefined,
    )
    return round(value, 2) if position == "within" else None, limit


def _map(volumes: Array, contrasts: Array, found: Array, fit: LimitFit | None) -> RecoveryMap:
    by_volume = np.geomspace(volumes.min(), volumes.max(), _MAP_VOLUMES + 1)
    by_contrast = np.linspace(contrasts.min(), contrasts.max(), _MAP_CONTRASTS + 1)
    cell = np.digitize(contrasts, by_contrast[1:-1]) * _MAP_VOLUMES
    cell += np.digitize(volumes, by_volume[1:-1])
    fitted = fit.probability(volumes, contrasts) if fit else found
    cells = [
        MapCell(
            lesions=inside.sum(),
            recovered=found[inside].sum(),
            fitted=round(float(fitted[inside].mean()), 4) if fit and inside.any() else None,
        )
        for inside in (cell == index for index in range(_MAP_VOLUMES * _MAP_CONTRASTS))
    ]
    return RecoveryMap(
        volume_edges_mm3=np.round(by_volume, 2).tolist(),
        contrast_edges=np.round(by_contrast, 3).tolist(),
        cells=[cells[first : first + _MAP_VOLUMES] for first in range(0, len(cells), _MAP_VOLUMES)],
    )


EXPERIMENT = Experiment(
    name="limits",
    generator_version=injection.GENERATOR_VERSION,
    count_cases=lambda settings: 1 + settings.limits_cases,
    prepare=prepare,
    other_inputs=other_inputs,
    score=score,
    summarise=summarise,
    scores=LimitsScores,
    local=True,
)

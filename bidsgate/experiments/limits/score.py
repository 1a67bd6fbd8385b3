"""The fitted limits, and the map of recovery."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np

from bidsgate.engine.experiment import Illustrator, Scorer
from bidsgate.experiments.limits.detections import merged, score
from bidsgate.experiments.limits.figures import FIGURES, VOLUMES
from bidsgate.experiments.limits.fit import LimitFit, fit_limits
from bidsgate.experiments.limits.options import LimitsScoring
from bidsgate.experiments.limits.pictures import extremes_by_scan, with_pictures
from bidsgate.experiments.limits.records import (
    CurvePoint,
    Limit,
    LimitsEvidence,
    LimitsScore,
    MapCell,
    RecoveryMap,
)
from bidsgate.imaging import Array
from bidsgate.results.base import Interval, ScanResult
from bidsgate.stats.figures import evidence_fields

_FEWEST = 20  # lesions: with fewer, the priors would decide the fit
_MAP_VOLUMES, _MAP_CONTRASTS = 7, 5
_CONTRAST_SLACK = 0.02  # how far beyond the contrasts tried the typical one may lie
_CURVE_POINTS = 60


def summarise(results: Sequence[ScanResult[LimitsScore]], scoring: LimitsScoring) -> LimitsEvidence:
    """One fit to the lesions of all scans."""
    total = merged([each.score for each in results])
    owners = [each.subject for each in results for _ in each.score.per_lesion]
    volumes, contrasts, found = np.transpose(
        [(each.nominal_volume_mm3, each.contrast, each.recovered) for each in total.per_lesion]
    )
    typical, tried = scoring.typical_contrast, (volumes.min(), volumes.max())
    fit, curve = None, []
    if total.lesions < _FEWEST:
        reason = f"a fit takes {_FEWEST} lesions, and there are {total.lesions}"
    elif not contrasts.min() - _CONTRAST_SLACK <= typical <= contrasts.max() + _CONTRAST_SLACK:
        reason = (
            f"no lesion has the typical contrast of {typical:g}; give a --typical-contrast from "
            f"{contrasts.min():.2f} to {contrasts.max():.2f}"
        )
    else:
        fit = fit_limits(volumes, contrasts, found, owners, typical)
        steps = np.geomspace(*tried, _CURVE_POINTS)
        curve = [
            CurvePoint(**dict(zip(CurvePoint.model_fields, values, strict=True)))
            for values in np.round([steps, *fit.curve(steps)], 4).T.tolist()
        ]
    figures = evidence_fields(FIGURES, results, known={each.key: None for each in VOLUMES.values()})
    bounds, undefined = figures["intervals"], figures["undefined"]
    for percent, figure in VOLUMES.items():
        name = figure.key
        figures[name], limit = _limit(fit, percent / 100, *tried) if fit else (None, None)
        figures[f"limit_{percent}"] = limit
        if limit is None:
            undefined[name] = undefined[f"limit_{percent}"] = reason
        elif limit.position != "within":
            undefined[name] = _outside(limit.position, *tried)
        elif limit.at_least_mm3 and limit.at_most_mm3:
            bounds[name] = Interval(low=limit.at_least_mm3, high=limit.at_most_mm3, over=limit.over)
    return LimitsEvidence(
        **figures,
        operating_points=total.operating_points,
        typical_contrast=typical,
        smallest_tried_mm3=tried[0],
        largest_tried_mm3=tried[1],
        map=_map(volumes, contrasts, found, fit),
        curve=curve,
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
    position: Literal["below", "within", "above"] = "within"
    if value < smallest:
        position = "below"
    elif value > largest:
        position = "above"
    at_least_mm3, at_most_mm3, undefined = None, None, {}
    if low < smallest:
        undefined["at_least_mm3"] = _outside("below", smallest, largest)
    else:
        at_least_mm3 = round(min(low, largest), 2)
    if high > largest:
        undefined["at_most_mm3"] = _outside("above", smallest, largest)
    else:
        at_most_mm3 = round(max(high, smallest), 2)
    limit = Limit(
        position=position,
        at_least_mm3=at_least_mm3,
        at_most_mm3=at_most_mm3,
        over="subjects" if fit.over_subjects else "lesions",
        undefined=undefined,
    )
    if position != "within":
        return None, limit
    return round(value, 2), limit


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


SCORER = Scorer(
    score=score, summarise=summarise, illustrator=Illustrator(extremes_by_scan, with_pictures)
)

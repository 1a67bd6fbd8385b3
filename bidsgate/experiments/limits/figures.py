"""The figures of detection limits. The two volumes come from the fit, in `score.summarise`."""

from __future__ import annotations

from bidsgate.experiments.limits.records import GradedLesion
from bidsgate.stats.figures import Figure, Plot, Relative, Results
from bidsgate.stats.observations import Weighted


def extremes(results: Results) -> dict[str, tuple[str, GradedLesion]]:
    """The smallest and the faintest lesion that was recovered, each with its scan."""
    found = [(r.scan, lesion) for r in results for lesion in r.score.per_lesion if lesion.recovered]
    if not found:
        return {}
    return {
        "smallest": min(found, key=lambda each: each[1].nominal_volume_mm3),
        "faintest": min(found, key=lambda each: each[1].contrast),
    }


VOLUMES = {
    level: Figure(
        f"volume_{level}_mm3",
        f"Volume for {level} % recovery",
        unit="mm³",
        better="lower",
        shown=False,
    )
    for level in (50, 90)
}

FIGURES = [
    *VOLUMES.values(),
    Figure(
        "recovered_fraction",
        "Graded lesions recovered",
        lambda score: {(each.condition, each.index): each.recovered for each in score.per_lesion},
        better="higher",
        pooling="proportion",
        percent=True,
        matters=0.05,
        main=True,
        one_sided=True,
        worse="Recovers fewer small or faint lesions.",
        counts=("recovered", "injected"),
        plot=Plot(caption="Many of these lesions are meant to be too small or too faint to find."),
    ),
    Figure(
        "sensitivity",
        "Graded lesions detected",
        lambda score: {(each.condition, each.index): each.detected for each in score.per_lesion},
        better="higher",
        pooling="proportion",
        percent=True,
        counts=("detected", "injected"),
        plot=None,
    ),
    Figure(
        "induced_fp_components_per_scan",
        "Marks induced by graded lesions",
        lambda score: Weighted(score.induced_fp_components_per_scan, score.cases),
        better="lower",
        pooling="rate",
        matters=Relative(0.25, least=2),
        worse="Marks more false lesions.",
        shown=False,
    ),
    Figure(
        "fp_components_per_scan",
        "Marks away from graded lesions",
        lambda score: Weighted(score.fp_components_per_scan, score.cases),
        better="lower",
        # Only a rise that the scans' own lesions could hardly explain.
        matters=Relative(1, least=20),
        worse="Marks far more where nothing was injected.",
        shown=False,
    ),
    Figure(
        "cases",
        "Cases with graded lesions",
        lambda score: score.cases,
        pooling="total",
        shown=False,
    ),
    Figure(
        "requested",
        "Graded lesions requested",
        lambda score: score.requested,
        pooling="total",
        shown=False,
    ),
    Figure(
        "scans_without_flair",
        "Scans without a FLAIR",
        lambda score: not score.has_flair,
        pooling="total",
        shown=False,
    ),
]

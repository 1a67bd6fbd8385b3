"""Activation on a card."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from bidsgate.experiments.activation import causes
from bidsgate.experiments.activation.records import (
    NOMINAL_RATE,
    ActivationScore,
    ActivationScores,
)
from bidsgate.imaging.pictures import BLUE
from bidsgate.reports.blocks import Axis, Block, Curves, Dots, Pictures, Row, Series, Table, Text
from bidsgate.reports.numbers import counted, listed, number, percent
from bidsgate.reports.section import Headline, Section, Weakness, headline, scalars
from bidsgate.stats.figures import Figure

Pairs = Sequence[tuple[ActivationScore, ActivationScore]]


def _headlines(scores: ActivationScores) -> Iterator[Headline]:
    total = scores.summary
    assert total
    runs = counted(total.scans, "run")
    of = f"of the added amplitude, at the blobs' centres; {runs}"
    yield headline(total, "recovery", "Activation recovered", of, percent=True)
    spread = f"SD {number(total.lag_sd_s, 's')} between slices"
    yield headline(total, "lag_s", "Lag", spread, unit="s")
    found = f"of the signal; {total.detected_blobs} of {total.blobs} blobs, faint ones included"
    yield headline(
        total, "amplitude_50_pct", "Amplitude detected half of the time", found, unit="%"
    )
    nominal = f"nominally {percent(NOMINAL_RATE)}"
    yield headline(total, "false_positive_rate", "False positives", nominal, percent=True)


def _weaknesses(scores: ActivationScores) -> Iterator[Weakness]:
    runs = [result.score for result in scores.results]
    yield from filter(None, (cause(runs) for cause in causes.ALL))


def _methods(scores: ActivationScores) -> str:
    total, first = scores.summary, scores.results[0].score
    assert total
    task = "blocks of 12 to 20 s" if first.design == "block" else "events of 1 s"
    model = (
        "A linear model with that response, cosine drifts (128 s) and AR(1) noise was fitted to "
        f"the preprocessed series, and false positives were counted over {first.designs} random "
        "designs."
        if first.output == "series"
        else "The pipeline's own maps were scored, and its lag was read from further blobs whose "
        "effect is zero only if the timing is right."
    )
    return (
        f"In {counted(total.scans, 'BOLD run')}, {total.blobs} spheres of 6 mm radius in grey "
        f"matter were given a response of 0.125 to 4 % to random {task} (seed "
        f"{scores.settings.get('seed', 0)}), with SPM's double-gamma function (Friston et al., "
        "1998). The spheres followed the head's motion and were sampled at each slice's time. A "
        f"twin of each run had the same events and no response. {model} Recovery was the effect "
        "less the twin's, within 4.5 mm of a centre, over the amplitude, for amplitudes of 0.5 % "
        "or more. A sphere was detected if its median z there exceeded 3.09."
    )


def _row(scores: ActivationScores, label: str, name: str) -> Row:
    total = scores.summary
    assert total
    points = [(result.scan, getattr(result.score, name)) for result in scores.results]
    return Row(label, points, getattr(total, name), total.intervals.get(name))


def _by_amplitude(scores: ActivationScores, name: str) -> Series:
    """A line through all runs' blobs, and a point for each run."""
    values: dict[float, dict[str, list[float]]] = {}
    for result in scores.results:
        for blob in result.score.blobs:
            if (value := getattr(blob, name)) is not None:
                values.setdefault(blob.amplitude_pct, {}).setdefault(result.scan, []).append(value)
    levels = sorted(values.items())
    return Series(
        line=[(x, fmean(v for each in runs.values() for v in each)) for x, runs in levels],
        points=[(scan, x, fmean(each)) for x, runs in levels for scan, each in runs.items()],
    )


def _body(scores: ActivationScores) -> Iterator[Block]:
    total = scores.summary
    assert total
    for weakness in _weaknesses(scores):
        yield Text(weakness.text, warning=weakness.severity > 0.3)
    for why in dict.fromkeys(total.undefined.values()):
        names = [_LABELS[name].lower() for name, own in total.undefined.items() if own == why]
        yield Text(f"Not measured, because {why}: {listed(names)}.")
    yield from map(Text, dict.fromkeys(note for r in scores.results for note in r.score.notes))
    if pictures := [
        result.score.picture.model_copy(update={"caption": result.scan})
        for result in sorted(scores.results, key=lambda each: each.score.recovery or 0)
        if result.score.picture
    ]:
        yield Pictures(
            "The estimated response minus the twin's, lowest recovery first",
            pictures,
            "Each outline should hold a bright spot, as bright as its amplitude. A spot without an "
            "outline is misplaced, or is a timing probe that shows a lag.",
            [(BLUE, "where activation was added")],
            limit=6,
        )
    plots = [
        (
            "Recovery",
            {"Core": "recovery", "Integrated": "integrated_recovery"},
            Axis(low=0, high=1, percent=True, reference=1, reference_label="perfect"),
            "Smoothing lowers the core and keeps the integral.",
        ),
        (
            "Timing",
            {"Lag": "lag_s", "Its SD between slices": "lag_sd_s"},
            Axis("seconds", low=-1, high=1, reference=0, reference_label="perfect"),
            "With a negative lag, the response comes earlier than modelled.",
        ),
        (
            "Blur and position",
            {"Smoothing (FWHM)": "smoothing_fwhm_mm", "Position error": "position_error_mm"},
            Axis("mm", low=0, high=8),
            "Interpolation and uncorrected motion count as smoothing.",
        ),
        (
            "False positives in the twin",
            {"z above 3.09": "false_positive_rate"},
            Axis(low=0, high=0.01, percent=True, reference=NOMINAL_RATE, reference_label="nominal"),
            "A pipeline's own maps test only one made-up task, so their interval is wide.",
        ),
    ]
    for title, figures, axis, caption in plots:
        rows = [_row(scores, label, name) for label, name in figures.items()]
        if rows := [row for row in rows if row.value is not None]:
            yield Dots(title, rows, axis, caption)
    amplitude = Axis("amplitude, % of the signal", log=True, ticks=(0.125, 0.25, 0.5, 1, 2, 4))
    for title, name, axis in (
        (
            "Detection by amplitude",
            "detected",
            Axis(percent=True, reference=0.5, reference_label="half"),
        ),
        (
            "Recovery by amplitude",
            "recovery",
            Axis(low=0, high=1, percent=True, reference=1, reference_label="perfect"),
        ),
    ):
        if (series := _by_amplitude(scores, name)).line:
            yield Curves(title, [series], amplitude, axis)
    yield Table(
        "By run",
        [
            "Run",
            "Output",
            "Space",
            "Motion, mm",
            "Recovery",
            "Lag, s",
            "Its SD, s",
            "TR error, %",
            "SD of the twin's z",
        ],
        [
            [
                scan,
                s.output,
                s.space + " (flipped)" * s.flipped,
                s.motion_mm,
                s.recovery,
                *(v if v is None else round(v, 2) for v in (s.lag_s, s.lag_sd_s, s.tr_error_pct)),
                s.null_z_sd,
            ]
            for scan, s in ((result.scan, result.score) for result in scores.results)
        ],
        by_scan=True,
    )


def _case_rows(score: ActivationScore) -> Iterator[Mapping[str, Any]]:
    yield scalars(score)


def _fault(name: str, otherwise: str, *likely: causes.Cause) -> Callable[[Pairs], str]:
    """The first of the likely causes that the second pipeline shows, and the first does not."""

    def explain(pairs: Pairs) -> str:
        before, after = zip(*pairs, strict=True)
        shown = [
            (cause(before), found) for cause in (causes.loss, *likely) if (found := cause(after))
        ]
        new = [
            found.text for old, found in shown if not old or old.severity < found.severity - 0.02
        ]
        lost = [b.undefined[name] for a, b in pairs if name in b.undefined.keys() - a.undefined]
        return next(iter([*new, *(f"Cannot be measured: {why}." for why in lost)]), otherwise)

    return explain


def _check(
    name: str,
    better: Any,
    unit: str,
    fall: float,
    otherwise: str,
    *likely: causes.Cause,
    **more: Any,
) -> Figure:
    """A case less its twin is almost free of noise, so one run is enough to judge by."""
    return Figure(
        name,
        _LABELS[name],
        _detected if name == "detected" else lambda score: getattr(score, name),
        better=better,
        unit=unit,
        low=-math.inf,
        matters=fall,
        exact=True,
        worse=_fault(name, otherwise, *likely),
        plot=None,
        **more,
    )


def _mismatch(one: ActivationScore, other: ActivationScore) -> str | None:
    if one.output == other.output:
        return None
    return (
        "one pipeline was scored on its series, the other on its maps; give both one --score-from"
    )


_LABELS = {
    "recovery": "Recovery in the core",
    "integrated_recovery": "Integrated recovery",
    "smoothing_fwhm_mm": "Effective smoothing",
    "lag_s": "Lag",
    "abs_lag_s": "Size of the lag",
    "lag_sd_s": "Spread of the lag",
    "tr_error_pct": "TR error",
    "position_error_mm": "Position error",
    "flipped": "Share of runs that are flipped",
    "flipped_runs": "Flipped runs",
    "amplitude_50_pct": "Amplitude detected half of the time",
    "detected": "Blobs detected",
    "detected_blobs": "Detected blobs",
    "blobs": "Blobs",
    "false_positive_rate": "False-positive rate",
    "nominal_false_positive_rate": "Nominal false-positive rate",
    "null_z_sd": "False positives: the SD of z",
}


def _detected(score: ActivationScore) -> float | None:
    found = [blob.detected for blob in score.blobs if blob.detected is not None]
    return fmean(found) if found else None


_CHECKS = [
    _check(
        "recovery",
        1.0,
        "",
        0.08,
        "Recovers the activation less well.",
        *causes.OF_RECOVERY,
        main=True,
    ),
    _check(
        "integrated_recovery",
        1.0,
        "",
        0.1,
        "Returns too little signal, or too much.",
        *causes.OF_RECOVERY,
    ),
    _check(
        "lag_s",
        0.0,
        "s",
        0.22,
        "The response is shifted in time.",
        causes.wrong_tr,
        causes.shift,
        causes.slices,
    ),
    _check(
        "lag_sd_s",
        "lower",
        "s",
        0.13,
        "Slices are further out of step.",
        causes.slices,
        causes.wrong_tr,
        causes.shift,
    ),
    _check("tr_error_pct", 0.0, "%", 0.4, "The TR is wrong.", causes.wrong_tr),
    _check("flipped", "lower", "", 0, "Left and right are flipped.", causes.flip),
    _check(
        "position_error_mm",
        "lower",
        "mm",
        1.0,
        "The activation is misplaced.",
        causes.flip,
        causes.position,
    ),
    _check(
        "detected",
        "higher",
        "",
        0.15,
        "Detects fewer blobs.",
        *causes.OF_RECOVERY[:5],
    ),
    _check(
        "null_z_sd",
        "lower",
        "SD",
        0.17,
        "More false positives: the model allows for too little autocorrelation, as OLS does.",
        causes.noise_model,
        judged_values=lambda score: (
            score.null_z_sd if score.null_z_sd is None else max(score.null_z_sd, 1)
        ),
    ),
    _check(
        "false_positive_rate",
        "lower",
        "of the brain",
        0.02,
        "Makes more false positives.",
        causes.noise_model,
        causes.false_positives,
    ),
]

SECTION = Section(
    title="Activation",
    question="How much of a known BOLD response comes back, at the right time and place?",
    command="bidsgate BIDS_DIR OUTPUT_DIR participant --experiments activation",
    headlines=_headlines,
    weaknesses=_weaknesses,
    methods=_methods,
    body=_body,
    case_rows=_case_rows,
    figures=_CHECKS,
    mismatch=_mismatch,
    labels=_LABELS,
    terms={
        "blob": "A sphere of grey matter, 12 mm across, to which a BOLD response was added. Its "
        "core is the middle 9 mm.",
        "twin of a run": "The run as it was, with the same made-up events and no added response.",
        "lag": "How much later the response comes than the model expects.",
        "timing probe": "A blob whose effect is zero while the pipeline's timing is right.",
    },
)

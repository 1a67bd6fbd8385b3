"""Agreement with reference masks, on a card and on the page of `evaluate`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from bidsgate.experiments.reference.records import (
    PICTURED_CASES,
    EvaluatedCase,
    ReferenceEvidence,
    ReferenceScore,
    ReferenceScores,
    RegionScore,
    worst_first,
)
from bidsgate.imaging.pictures import BLUE, ORANGE
from bidsgate.metrics.protocols import STRUCTURES
from bidsgate.reports.blocks import Axis, Block, Curves, Dots, Pictures, Row, Series, Table, Text
from bidsgate.reports.numbers import counted, listed, number
from bidsgate.reports.section import Check, Headline, Section, Weakness, headline
from bidsgate.results.base import Picture, ScanResult

Results = Sequence[ScanResult[ReferenceScore]] | Sequence[EvaluatedCase]

_PLOTTED_LABELS = 12
_SHOWN_MEASURES = 8  # in plots and in the table of cases; the TSV has them all
_MSSEG_FALSE = (
    " MSSEG calls a predicted lesion false even inside a reference lesion, if over 70 % of that "
    "lesion is left unmarked."
)
_SOURCES = {
    "msseg": "as in Anima's animaSegPerfAnalyzer",
    "wmh2017": "github.com/hjkuijf/wmhchallenge",
    "isbi2015": "Carass et al., 2017",
    "brats2023": "github.com/rachitsaluja/BraTS-2023-Metrics",
    "brats2024": "github.com/rachitsaluja/BraTS-2024-Metrics",
}
_OVERALL = {"volume_correlation": "Correlation of volumes", "isbi_score": "ISBI score"}


def _headlines(scores: ReferenceScores) -> Iterator[Headline]:
    total = scores.summary
    assert total
    if total.nothing_scored:
        yield Headline("Dice, reference", None, "no prediction could be scored", name="dice_mean")
        return
    yield headline(total, "dice_mean", "Dice, reference", f"mean of {counted(total.scans, 'scan')}")
    by_label = total.protocol == STRUCTURES.name
    name = _worst_regions(total)[0] if by_label else next(iter(total.regions))
    measures = total.regions[name].measures
    for key in [key for key in measures if (key == "dice") == by_label][:1]:
        spread = measures[key]
        of = spread.undefined.get("mean", f"mean of {counted(spread.cases, 'scan')}")
        label = f"Worst label: {total.title(name)}" if by_label else _titled(total, name, key)
        figure = f"regions.{name}.measures.{key}.mean"
        yield Headline(label, spread.mean, of, spread.intervals.get("mean"), name=figure)


def _worst_regions(total: ReferenceEvidence) -> list[str]:
    dice = {name: region.measures["dice"].mean for name, region in total.regions.items()}
    return sorted(dice, key=lambda name: (dice[name] is None, dice[name]))


def _titled(total: ReferenceEvidence, region: str, key: str) -> str:
    title = total.measures[key].title
    return f"{total.title(region)}: {title}" if len(total.regions) > 1 else title


def _weaknesses(scores: ReferenceScores) -> Iterator[Weakness]:
    total = scores.summary
    assert total
    if total.nothing_scored:
        return
    if total.protocol == STRUCTURES.name:
        name = _worst_regions(total)[0]
        if (dice := total.regions[name].measures["dice"].mean) is not None and dice < 0.6:
            hint = " Check that both number their labels alike." * (dice < 0.05)
            text = f"Reaches a Dice of {number(dice)} against the reference in {total.title(name)}."
            yield Weakness(text + hint, 1 - dice)
    if total.empty_predictions:
        scans = f"{total.empty_predictions:,} of {counted(total.scans, 'scan')}"
        what = "a region" if len(total.regions) > 1 else "its mask"
        text = f"Leaves {what} empty in {scans} where the reference has something."
        yield Weakness(text, total.empty_predictions / total.scans)
    if total.dice_mean is not None and total.dice_mean < 0.6:
        text = f"Reaches a mean Dice of {number(total.dice_mean)} against the reference masks."
        yield Weakness(text, 1 - total.dice_mean)
    for name, region in total.regions.items():
        found, missed = (int(region.totals.get(key, 0)) for key in ("tp", "fn"))
        if missed > found / 2:
            kind = f"{name} lesion" if len(total.regions) > 1 else "lesion"
            text = f"Misses {missed:,} of the reference masks' {counted(found + missed, kind)}."
            yield Weakness(text, missed / (found + missed + 1))


def _methods(scores: ReferenceScores) -> str:
    total = scores.summary
    assert total
    scans = counted(total.scans, "scan")
    if not total.protocol:
        return (
            f"Dice against reference masks on {scans} was supplied as a table, not measured here."
        )
    source = next((text for key, text in _SOURCES.items() if total.protocol.startswith(key)), "")
    labels = f"labels {', '.join(name.removeprefix('class') for name in total.regions)}"
    how = "; ".join(filter(None, (source, total.lesion_rule or labels)))
    return (
        f"Predictions on {scans}, unaltered, were scored against reference masks by the "
        f"{total.protocol_title} protocol ({how}). Empty and missing predictions "
        "were counted at each measure's worst value."
    )


def _body(scores: ReferenceScores) -> Iterator[Block]:
    assert scores.summary
    return cohort_blocks(scores.results, scores.summary)


def cohort_blocks(results: Results, total: ReferenceEvidence) -> Iterator[Block]:
    """The cohort's figures, their spread, the worst cases in pictures, and every case."""
    if not total.protocol:
        yield Text("These values were supplied as a table; bidsgate did not measure them.")
    failed = {
        "empty": total.empty_predictions,
        "missing": total.missing_predictions,
        "refused": total.refused_predictions,
    }
    if counts := [f"{count:,} {kind}" for kind, count in failed.items() if count]:
        yield Text(
            f"Of {counted(total.scans, 'prediction')}: {listed(counts)}. Each counts at the worst "
            "value of a measure; for a distance, that is the protocol's penalty or else the "
            "image's diagonal. A measure with no worst value then has no mean.",
            warning=True,
        )
    if total.protocol == STRUCTURES.name:
        yield from _by_label(results, total)
    else:
        yield _figures(total)
        yield from _plots(results, total)
    if total.lesion_rule:
        yield _volumes(results, total)
        yield _totals(total)
    ranked = worst_first([result.score for result in results], total)
    ranked += sorted(set(range(len(results))) - set(ranked))
    worst: list[Any] = [results[index] for index in ranked]
    if pictures := [_captioned(result, total) for result in worst if result.score.picture]:
        yield Pictures(
            "The worst cases",
            pictures,
            "In each plane, the slice with the most wrong voxels. Look for whole parts that only "
            "one mask has, and for a shift between the two, which points to a fault in geometry.",
            ((BLUE, "reference"), (ORANGE, "prediction")),
            PICTURED_CASES,
        )
    yield _cases(worst, total)


def _figures(total: ReferenceEvidence) -> Table:
    rows: list[list[Any]] = []
    for name, region in total.regions.items():
        rows += [
            [
                *(_titled(total, name, key), s.mean, s.sd, s.median, s.minimum, s.maximum),
                *(s.cases, s.penalised, s.not_applicable),
            ]
            for key, s in region.measures.items()
        ]
        prefix = f"{name}: " * (len(total.regions) > 1)
        rows += [[prefix + _OVERALL[key], v, *[""] * 7] for key, v in region.overall.items()]
    columns = ["Mean", "SD", "Median", "Lowest", "Highest", "Cases", "At worst", "Not applicable"]
    notes = [f"{info.title}: {info.note}." for info in total.measures.values() if info.note]
    notes += [
        f"{_OVERALL[key]} is undefined: {why}."
        for region in total.regions.values()
        for key, why in region.undefined.items()
    ]
    return Table("Scores", ["Measure", *columns], rows, " ".join(dict.fromkeys(notes)))


def _shown(total: ReferenceEvidence) -> list[str]:
    return list(next(iter(total.regions.values())).measures)[:_SHOWN_MEASURES]


def _row(results: Results, total: ReferenceEvidence, name: str, key: str, label: str) -> Row:
    having = [r for r in results if name in r.score.regions]
    points = [(r.scan, r.score.regions[name].counts_as(key)) for r in having]
    spread = total.regions[name].measures[key]
    interval = spread.intervals.get("mean")
    return Row(label, points, spread.mean, interval, counted(spread.cases, "case"))


def _by_label(results: Results, total: ReferenceEvidence) -> Iterator[Block]:
    names, keys = _worst_regions(total), _shown(total)
    yield Dots(
        "Dice of each label" if len(names) <= _PLOTTED_LABELS else "Dice of the worst labels",
        [_row(results, total, name, "dice", total.title(name)) for name in names[:_PLOTTED_LABELS]],
        Axis(low=0, high=1),
    )
    measures = {name: total.regions[name].measures for name in names}
    yield Table(
        "Means of each label, worst first",
        ["Label", *(total.measures[key].title for key in keys), "Cases"],
        [
            [total.title(name), *(own[key].mean for key in keys), own["dice"].cases]
            for name, own in measures.items()
        ],
        "Each label of the reference is held against the same number in the tool's output.",
    )


def _plots(results: Results, total: ReferenceEvidence) -> Iterator[Dots]:
    groups: dict[tuple[str, Axis], list[Row]] = {}
    for key in _shown(total):
        if key.endswith("_mm"):
            plot = "Distances", Axis("mm; lower is better", low=0)
        elif key.endswith("_pct"):
            plot = "Volume", Axis("%", reference=0, reference_label="the reference's volume")
        else:
            plot = "Agreement", Axis(low=0, high=1)
        groups.setdefault(plot, []).extend(
            _row(results, total, name, key, _titled(total, name, key).removesuffix(" (mm)"))
            for name in total.regions
        )
    for (title, axis), rows in groups.items():
        values = [value for row in rows for _, value in row.points if value is not None]
        if title == "Distances" and 0 < 50 * min(values, default=0) < max(values, default=0):
            axis = Axis(axis.label, log=True)  # or one penalty would crowd the rest into a corner
        yield Dots(title, rows, axis)


def _volumes(results: Results, total: ReferenceEvidence) -> Curves:
    def points(name: str) -> Iterator[tuple[str, float, float]]:
        for result in results:
            values = result.score.regions[name].values
            true, predicted = values["reference_volume_mm3"], values["predicted_volume_mm3"]
            if true is not None and predicted is not None:
                yield result.scan, true / 1000, predicted / 1000

    several = len(total.regions) > 1
    return Curves(
        "Volumes",
        [
            Series(total.title(name) * several, points=list(points(name)))
            for name in list(total.regions)[:6]
        ],
        Axis("Reference (ml)", low=0),
        Axis("Prediction (ml)", low=0),
        "Points above the line are cases in which the tool marks too much.",
        diagonal=True,
    )


def _totals(total: ReferenceEvidence) -> Table:
    regions = total.regions
    return Table(
        "Lesions, summed over cases",
        ["", *(map(total.title, regions) if len(regions) > 1 else ["Total"])],
        [
            [total.measures[key].title, *(region.totals[key] for region in regions.values())]
            for key in next(iter(regions.values())).totals
        ],
        f"Lesions are {total.lesion_rule}. One prediction can find several lesions, and several "
        "can find one, so both sides are counted." + _MSSEG_FALSE * (total.protocol == "msseg"),
    )


def _captioned(result: Any, total: ReferenceEvidence) -> Picture:
    picture = result.score.picture
    name = picture.caption or next(iter(result.score.regions))
    dice = number(result.score.regions[name].values["dice"])
    caption = f"{result.scan}: {_titled(total, name, 'dice')} {dice}"
    return picture.model_copy(update={"caption": caption})


def _cases(results: Results, total: ReferenceEvidence) -> Table:
    def shown(score: ReferenceScore) -> list[tuple[str, RegionScore]]:
        regions = list(score.regions.items())
        if total.protocol != STRUCTURES.name:
            return regions
        return [min(regions, key=lambda r: 2 if (dice := r[1].counts_as("dice")) is None else dice)]

    keys = _shown(total) + [key for key in ("tp", "fn", "fp") if key in total.measures]
    several = len(total.regions) > 1
    titles = [key.upper() if len(key) == 2 else total.measures[key].title for key in keys]
    rows = [
        [
            result.scan,
            *[total.title(name)] * several,
            *(region.values[key] for key in keys),
            _state(result.score, region),
        ]
        for result in results
        for name, region in shown(result.score)
    ]
    which = "Its worst label" if total.protocol == STRUCTURES.name else "Region"
    columns = ["Case", *[which] * several, *titles, "Prediction"]
    return Table("Every case, worst first", columns, rows, by_scan=True)


def _state(score: ReferenceScore, region: RegionScore) -> str:
    if score.status != "scored":
        return score.status
    if region.values.get("reference_volume_mm3") == 0:
        return "false alarm" if region.values["predicted_volume_mm3"] else "rightly empty"
    return "empty" * region.empty_prediction


def _check(key: str, label: str, fault: str, *, primary: bool = False) -> Check:
    def values(score: ReferenceScore) -> dict[Any, float | None]:
        return {
            name: region.counts_as(key)
            for name, region in score.regions.items()
            if key in region.values
        }

    return Check(key, label, values, "mean", "higher", primary=primary, fault=fault)


def _mismatch(first: ReferenceScore, other: ReferenceScore) -> str | None:
    if first.reference_sha256 == other.reference_sha256:
        return None
    return "they have different reference masks; score both tools with one --reference"


SECTION = Section(
    title="Reference masks",
    question="How well does the tool agree with reference masks of the unaltered scans?",
    command="bidsgate BIDS_DIR OUTPUT_DIR group --reference PATTERN",
    headlines=_headlines,
    weaknesses=_weaknesses,
    methods=_methods,
    body=_body,
    case_rows=ReferenceScore.rows,
    checks=(
        _check(
            "dice", "Dice against the reference", "Overlaps the reference masks less.", primary=True
        ),
        _check("lesion_f1", "Lesion F1 against the reference", "Misses or invents more lesions."),
        _check(
            "lesion_dice", "Lesion-wise Dice against the reference", "Outlines lesions less well."
        ),
    ),
    mismatch=_mismatch,
    labels={
        "dice_mean": "Mean Dice against the reference",
        "dice_median": "Median Dice against the reference",
    },
    terms={
        "reference mask": "Your own mask of the unaltered scan, usually drawn by an expert.",
        "HD95": "The distance within which 95 % of one mask's surface lies from the other's.",
        "ASSD": "The average distance between the two masks' surfaces.",
    },
)

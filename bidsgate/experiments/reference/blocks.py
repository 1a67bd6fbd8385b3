"""Agreement with reference masks in plots and tables, for a card and the page of `evaluate`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from bidsgate.experiments.reference.figures import of_region
from bidsgate.experiments.reference.records import (
    PICTURED_CASES,
    ReferenceEvidence,
    ReferenceScore,
    RegionScore,
    worst_first,
)
from bidsgate.imaging.pictures import BLUE, ORANGE
from bidsgate.metrics.protocols import STRUCTURES
from bidsgate.reports.blocks import (
    Axis,
    Block,
    Cell,
    Curves,
    Dots,
    Pictures,
    Row,
    Series,
    Table,
    Text,
)
from bidsgate.reports.figure_blocks import Scored, row_of
from bidsgate.reports.numbers import counted, listed, number
from bidsgate.results.base import Picture

_PLOTTED_LABELS = 12
_SHOWN_MEASURES = 8  # in plots and in the table of cases; the TSV has them all
_MSSEG_FALSE = (
    " MSSEG calls a predicted lesion false even inside a reference lesion, if over 70 % of that "
    "lesion is left unmarked."
)
_OVERALL = {"volume_correlation": "Correlation of volumes", "isbi_score": "ISBI score"}


def worst_regions(total: ReferenceEvidence) -> list[str]:
    dice = {name: region.measures["dice"].mean for name, region in total.regions.items()}
    return sorted(dice, key=lambda name: (dice[name] is None, dice[name]))


def titled(total: ReferenceEvidence, region: str, key: str) -> str:
    title = total.measures[key].title
    return f"{total.title(region)}: {title}" if len(total.regions) > 1 else title


def cohort_blocks(scores: Scored) -> Iterator[Block]:
    """The cohort's figures, their spread, the worst cases in pictures, and every case."""
    results, total = scores.results, scores.summary
    if not total.protocol:
        yield Text("These values were supplied as a table; bidsgate did not measure them.")
    failed = {
        "empty": total.empty_predictions,
        "missing": total.missing_predictions,
        "refused": total.refused_predictions,
    }
    counts = [f"{count:,} {kind}" for kind, count in failed.items() if count]
    if counts:
        yield Text(
            f"Of {counted(total.scans, 'prediction')}: {listed(counts)}. Each counts at the worst "
            "value of a measure; for a distance, that is the protocol's penalty or else the "
            "image's diagonal. A measure with no worst value then has no mean.",
            warning=True,
        )
    if total.protocol == STRUCTURES.name:
        yield from _by_label(scores)
    else:
        yield _figures(total)
        yield from _plots(scores)
    if total.lesion_rule:
        yield _volumes(results, total)
        yield _totals(total)
    ranked = worst_first([result.score for result in results], total)
    ranked += sorted(set(range(len(results))) - set(ranked))
    worst: list[Any] = [results[index] for index in ranked]
    pictures = [_captioned(result, total) for result in worst if result.score.picture]
    if pictures:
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
    rows: list[list[Cell]] = []
    for name, region in total.regions.items():
        for key, each in region.measures.items():
            spread = [each.mean, each.sd, each.median, each.minimum, each.maximum]
            cases = [each.cases, each.penalised, each.not_applicable]
            rows.append([titled(total, name, key), *spread, *cases])
        prefix = f"{name}: " if len(total.regions) > 1 else ""
        for key, value in region.overall.items():
            rows.append([prefix + _OVERALL[key], value, *[""] * 7])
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


def _row(scores: Scored, region: str, measure: str, label: str) -> Row:
    cases = scores.summary.regions[region].measures[measure].cases
    return replace(row_of(of_region(region, measure, label), scores), note=counted(cases, "case"))


def _by_label(scores: Scored) -> Iterator[Block]:
    total = scores.summary
    names, keys = worst_regions(total), _shown(total)
    yield Dots(
        "Dice of each label" if len(names) <= _PLOTTED_LABELS else "Dice of the worst labels",
        [_row(scores, name, "dice", total.title(name)) for name in names[:_PLOTTED_LABELS]],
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


def _plots(scores: Scored) -> Iterator[Dots]:
    total = scores.summary
    groups: dict[tuple[str, Axis], list[Row]] = {}
    for key in _shown(total):
        if key.endswith("_mm"):
            plot = "Distances", Axis("mm; lower is better", low=0)
        elif key.endswith("_pct"):
            plot = "Volume", Axis("%", reference=0, reference_label="the reference's volume")
        else:
            plot = "Agreement", Axis(low=0, high=1)
        groups.setdefault(plot, []).extend(
            _row(scores, name, key, titled(total, name, key).removesuffix(" (mm)"))
            for name in total.regions
        )
    for (title, axis), rows in groups.items():
        values = [value for row in rows for _, value in row.points if value is not None]
        if title == "Distances" and 0 < 50 * min(values, default=0) < max(values, default=0):
            axis = Axis(axis.label, log=True)  # or one penalty would crowd the rest into a corner
        yield Dots(title, rows, axis)


def _volumes(results: Sequence[Any], total: ReferenceEvidence) -> Curves:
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
            Series(total.title(name) if several else "", points=list(points(name)))
            for name in list(total.regions)[:6]
        ],
        Axis("Reference (ml)", low=0),
        Axis("Prediction (ml)", low=0),
        "Points above the line are cases in which the tool marks too much.",
        diagonal=True,
    )


def _totals(total: ReferenceEvidence) -> Table:
    regions = total.regions
    caption = (
        f"Lesions are {total.lesion_rule}. One prediction can find several lesions, and several "
        "can find one, so both sides are counted."
    )
    if total.protocol == "msseg":
        caption += _MSSEG_FALSE
    return Table(
        "Lesions, summed over cases",
        ["", *(map(total.title, regions) if len(regions) > 1 else ["Total"])],
        [
            [total.measures[key].title, *(region.totals[key] for region in regions.values())]
            for key in next(iter(regions.values())).totals
        ],
        caption,
    )


def _captioned(result: Any, total: ReferenceEvidence) -> Picture:
    picture = result.score.picture
    name = picture.caption or next(iter(result.score.regions))
    dice = number(result.score.regions[name].values["dice"])
    return picture.of_scan(result.scan, f"{titled(total, name, 'dice')} {dice}")


def _cases(results: Sequence[Any], total: ReferenceEvidence) -> Table:
    by_label = total.protocol == STRUCTURES.name
    keys = _shown(total) + [key for key in ("tp", "fn", "fp") if key in total.measures]
    several = len(total.regions) > 1
    columns = ["Case"]
    if several:
        columns.append("Its worst label" if by_label else "Region")
    columns += [total.measures[key].title for key in keys]
    rows = []
    for result in results:
        regions = result.score.regions
        for name in [_worst_label(result.score)] if by_label else regions:
            row = [result.scan, total.title(name)] if several else [result.scan]
            row += [regions[name].values[key] for key in keys]
            rows.append([*row, _state(result.score, regions[name])])
    return Table("Every case, worst first", [*columns, "Prediction"], rows, by_scan=True)


def _worst_label(score: ReferenceScore) -> str:
    dice = {name: region.counts_as("dice") for name, region in score.regions.items()}
    return min(dice, key=lambda name: (dice[name] is None, dice[name]))


def _state(score: ReferenceScore, region: RegionScore) -> str:
    if score.status != "scored":
        return score.status
    if region.values.get("reference_volume_mm3") == 0:
        return "false alarm" if region.values["predicted_volume_mm3"] else "rightly empty"
    return "empty" if region.empty_prediction else ""

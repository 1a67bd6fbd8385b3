"""Detection limits on a card."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from bidsgate.experiments.limits.figures import FIGURES, VOLUMES, extremes
from bidsgate.experiments.limits.records import Limit, LimitsEvidence, LimitsScores, MapCell
from bidsgate.reports.blocks import Axis, Block, Curves, Heatmap, Pictures, Series, Table, Text
from bidsgate.reports.figure_blocks import (
    Headline,
    headline_of,
    plots,
    scan_table,
)
from bidsgate.reports.lesion_pictures import LEGEND, TERMS
from bidsgate.reports.numbers import counted, number, percent
from bidsgate.reports.section import Section, Weakness, scalars
from bidsgate.settings.lesions import FLAIR_CONTRAST

_FAR_BELOW = 4  # times; the map's columns are over two times apart
_MAP_TITLE = "Recovered, by contrast and volume"


def _limit_of(total: LimitsEvidence, level: int) -> tuple[float | None, Limit | None]:
    return getattr(total, f"volume_{level}_mm3"), getattr(total, f"limit_{level}")


def _bounds(limit: Limit) -> str:
    """The interval in words, since either end may lie beyond the volumes tried."""
    low, high = limit.at_least_mm3, limit.at_most_mm3
    if low and high:
        text = f"{number(low)} to {number(high, 'mm³')}"
    elif low:
        text = f"at least {number(low, 'mm³')}"
    elif high:
        text = f"at most {number(high, 'mm³')}"
    else:
        return "wider than the range tried"
    return f"{text}†" if limit.over == "lesions" else text


def _headlines(scores: LimitsScores) -> Iterator[Headline]:
    total = scores.summary
    assert total
    contrast = number(total.typical_contrast)
    for level, figure in VOLUMES.items():
        _, limit = _limit_of(total, level)
        brighter = _when_brighter(total, level)
        of = f"at contrast {contrast}, of {counted(total.injected, 'lesion')}"
        if limit and limit.position == "above" and brighter:
            of = f"contrast {contrast} is too faint; {brighter}"
        elif limit and limit.position == "within" and figure.key not in total.intervals:
            of = f"{_bounds(limit)}, {of}"
        tile, beyond = headline_of(figure, scores, of), _beyond(total, limit)
        yield replace(tile, shown=beyond, of=of) if beyond else tile


def _beyond(total: LimitsEvidence, limit: Limit | None) -> str:
    """A limit that lies outside the volumes tried, in words."""
    if limit is None or limit.position == "within":
        return ""
    if limit.position == "below":
        return f"under {number(total.smallest_tried_mm3, 'mm³')}"
    return f"over {number(total.largest_tried_mm3, 'mm³')}"


def _brightest_limit_mm3(total: LimitsEvidence, share: float) -> float | None:
    """The volume from which the map's top row, of the brightest lesions, reaches a share."""
    cells = total.map.cells[-1]
    for first, edge_mm3 in enumerate(total.map.volume_edges_mm3[:-1]):
        own, rest = cells[first], cells[first:]
        enough = sum(cell.recovered for cell in rest) >= share * sum(cell.lesions for cell in rest)
        if own.lesions and own.recovered >= share * own.lesions and enough:
            return edge_mm3
    return None


def _when_brighter(total: LimitsEvidence, level: int) -> str:
    """The limit of the brightest lesions in words, if it is far below that of typical ones."""
    typical_mm3, limit = _limit_of(total, level)
    brightest_mm3 = _brightest_limit_mm3(total, level / 100)
    if brightest_mm3 is None or (limit and limit.position == "below"):
        return ""
    if typical_mm3 and brightest_mm3 > typical_mm3 / _FAR_BELOW:
        return ""
    low, high = map(number, total.map.contrast_edges[-2:])
    return f"about {number(round(brightest_mm3), 'mm³')} at contrast {low} to {high}"


def _weaknesses(scores: LimitsScores) -> Iterator[Weakness]:
    total = scores.summary
    assert total
    half_mm3, limit_50 = _limit_of(total, 50)
    _, limit_90 = _limit_of(total, 90)
    if limit_50 and limit_50.position == "above":
        yield Weakness(_never_reached(total, "half", 50), 0.95, _MAP_TITLE)
        return
    if half_mm3:
        # Half of the lesions that experts mark are under about 15 mm³.
        text = f"Misses most lesions under {number(half_mm3, 'mm³')} at a typical contrast."
        yield Weakness(text, half_mm3 / (half_mm3 + 60), _MAP_TITLE)
    if limit_50 and limit_90 and limit_90.position == "above":
        yield Weakness(_never_reached(total, "90 %", 90), 0.3, _MAP_TITLE)


def _never_reached(total: LimitsEvidence, words: str, level: int) -> str:
    text = (
        f"Does not recover {words} of the lesions of typical contrast "
        f"({number(total.typical_contrast)}) at any volume up to "
        f"{number(total.largest_tried_mm3, 'mm³')}"
    )
    brighter = _when_brighter(total, level)
    if brighter:
        text += f": they are too faint. It does from {brighter}"
    return f"{text}."


def _methods(scores: LimitsScores) -> str:
    total = scores.summary
    assert total
    volumes, contrasts = total.map.volume_edges_mm3, total.map.contrast_edges
    text = (
        f"{counted(total.injected, 'irregular synthetic lesion')} of {number(volumes[0])} to "
        f"{number(volumes[-1], 'mm³')}, with a FLAIR contrast of {number(contrasts[0])} to "
        f"{number(contrasts[-1])} of white matter's level, were injected into "
        f"{counted(total.cases, 'copy', 'copies')} of {counted(total.scans, 'scan')}, with "
        f"seed {scores.settings.get('seed', 0)}. Their shapes were fitted to the masks of Lesjak "
        "et al. (Neuroinformatics 2018)."
    )
    if total.limit_50 is None:
        return text
    over = "over lesions"
    if total.limit_50.over == "subjects":
        over = "widened by the design effect of subjects"
    return (
        f"{text} The probability of recovery was fitted as a ceiling times two logistic terms, in "
        "log volume and log contrast, under wide priors. Limits are posterior medians at a "
        f"contrast of {number(total.typical_contrast)}, with 95 % intervals {over}."
    )


def _body(scores: LimitsScores) -> Iterator[Block]:
    total = scores.summary
    assert total
    if total.scans_without_flair:
        yield Text(
            f"{total.scans_without_flair:,} of {counted(total.scans, 'scan')} had no FLAIR. Their "
            "lesions are counted at the FLAIR contrast that goes with their T1w contrast.",
            warning=True,
        )
    if total.injected < total.requested:
        yield Text(
            f"Only {total.injected:,} of the {total.requested:,} requested lesions fitted into "
            "the scans. The figures are of those that did.",
            warning=True,
        )
    yield _about_contrast(total)
    yield Table(
        f"Smallest volume recovered, at a contrast of {number(total.typical_contrast)}",
        ["Share", "Volume", "95 % interval"],
        [_limit_row(total, level) for level in VOLUMES],
        "Contrast is the change at a lesion's core, as a share of white matter's level.",
    )
    if total.curve:
        line = [(point.volume_mm3, point.probability) for point in total.curve]
        band = [(point.volume_mm3, point.low, point.high) for point in total.curve]
        yield Curves(
            "Fitted probability of recovery",
            [Series(line=line, band=band)],
            Axis("volume, mm³", log=True),
            Axis(percent=True, reference=0.5, reference_label="half"),
            f"At a contrast of {number(total.typical_contrast)}, with its 95 % interval.",
        )
    yield _map(total)
    yield _extremes(scores)
    points = total.operating_points
    if points:
        yield Curves(
            "Sensitivity against false positives",
            [
                Series(
                    label, [(p.induced_fp_components_per_scan, getattr(p, name)) for p in points]
                )
                for label, name in (
                    ("Recovered", "recovered_fraction"),
                    ("Detected", "sensitivity"),
                )
            ],
            Axis("induced false positives per scan", low=0, high=1),
            Axis(percent=True),
            f"As the threshold runs from {number(points[0].threshold)} to "
            f"{number(points[-1].threshold)}. At a low one, lesions are swamped and not recovered.",
        )
    yield from plots(FIGURES, scores)
    yield scan_table(FIGURES, scores)


def _about_contrast(total: LimitsEvidence) -> Text:
    """Without it, a limit seems to contradict the section on injected lesions."""
    text = (
        f"These limits are of irregular lesions with a contrast of {number(total.typical_contrast)}"
        f", where the other injected lesions have {number(FLAIR_CONTRAST)} by default. A tool can "
        "find every bright lesion, and no fainter one of any size."
    )
    for level in VOLUMES:
        typical_mm3, limit = _limit_of(total, level)
        brighter = _when_brighter(total, level)
        if limit and brighter:
            stated = _beyond(total, limit) or number(typical_mm3, "mm³")
            text += f" Contrast is why the limit for {level} % is {stated}: it is {brighter}."
    return Text(text)


def _extremes(scores: LimitsScores) -> Pictures:
    pictures = []
    for which, (scan, lesion) in extremes(scores.results).items():
        size, contrast = number(lesion.nominal_volume_mm3, "mm³"), number(lesion.contrast)
        if lesion.picture:
            words = f"the {which}, {size} at contrast {contrast}"
            pictures.append(lesion.picture.of_scan(scan, words))
    caption = "The best that the tool did, which is better than it usually does."
    return Pictures("The smallest and the faintest lesion recovered", pictures, caption, LEGEND[:2])


def _limit_row(total: LimitsEvidence, level: int) -> list[str]:
    value, limit = _limit_of(total, level)
    volume = number(value, "mm³") if value else total.undefined[f"volume_{level}_mm3"]
    brighter = _when_brighter(total, level)
    if brighter:
        volume = f"{volume}; {brighter}"
    return [percent(level / 100), volume, _bounds(limit) if limit else ""]


def _map(total: LimitsEvidence) -> Heatmap:
    def shown(cell: MapCell) -> tuple[float, str] | None:
        if not cell.lesions:
            return None
        shade = cell.recovered / cell.lesions if cell.fitted is None else cell.fitted
        return shade, f"{cell.recovered:,}/{cell.lesions:,}"

    return Heatmap(
        _MAP_TITLE,
        [f"{low:.2f}–{high:.2f}" for low, high in pairwise(total.map.contrast_edges)][::-1],
        [f"{low:.0f}–{high:.0f}" for low, high in pairwise(total.map.volume_edges_mm3)],
        [[shown(cell) for cell in row] for row in total.map.cells][::-1],
        "contrast; mm³",
        "Each cell counts the lesions recovered.",
        darker="a higher fitted probability" if total.curve else "a larger share recovered",
    )


SECTION = Section(
    title="Detection limits",
    question="How small and how faint a lesion does the tool still find?",
    command="bidsgate BIDS OUT participant --experiments limits --cmd TOOL",
    figures=FIGURES,
    headlines=_headlines,
    weaknesses=_weaknesses,
    methods=_methods,
    body=_body,
    case_rows=lambda score: [scalars(score)],
    lesion_rows=lambda score: map(scalars, score.per_lesion),
    terms=TERMS,
)

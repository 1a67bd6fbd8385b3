"""A ranking as a page."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from bidsgate.engine.ranking.entrants import Entrant
from bidsgate.engine.registry import experiment
from bidsgate.reports import ranking as words
from bidsgate.reports.blocks import Axis, Block, Curves, Dots, Heatmap, Row, Series, Table, Text
from bidsgate.reports.glossary import glossary
from bidsgate.reports.numbers import counted, number
from bidsgate.reports.pages import Part, render_page
from bidsgate.reports.render import Sheet
from bidsgate.results.ranking import Gap, RankedFigure, Ranking, Reading

_LEADING_ROWS = 20  # a much longer table would be folded away
_PLOTTED_TOOLS = 12
_PLOTTED_FIGURES = 6
_GAP_SHADES = {"clear": 0.9, "clear but small": 0.35}

_HOW = (
    "The tools are paired subject by subject. A lead is clear if Student's test finds it, with "
    "Holm's allowance for the number of pairs: the chance that any lead on this page is wrongly "
    "called clear is 5 %. A tool could have any rank that the clear leads leave open. Its chance "
    "of best is how often it comes first when all the scores are drawn again within their errors. "
    "The intervals of two tools may overlap although one is clearly ahead, because both vary from "
    "subject to subject in the same way."
)


def ranking_page(
    ranking: Ranking, entrants: Mapping[str, Entrant], cards: Mapping[str, str], index: str = ""
) -> str:
    """`entrants` and the addresses of the `cards` are by the tools' names."""
    sheet = Sheet(pages=cards)
    leader = entrants[ranking.tools[0].pipeline]
    experiments = dict.fromkeys(leader.figures[name].experiment for name in ranking.ranked_by)
    standings = replace(words.standings(ranking, with_weakest_points=False), by_scan=True)
    opening = [
        replace(standings, rows=standings.rows[:_LEADING_ROWS]),
        *(Text(note, warning=True) for note in words.notes(ranking)),
        *_score_plots(ranking, entrants),
        *_against_time(ranking),
        *(Text(experiment(name).section.caveat) for name in experiments),
        replace(standings, title="The other tools", rows=standings.rows[_LEADING_ROWS:]),
    ]
    shown = sheet.lay_out("tool", opening)
    sheet.pages = {}
    weakest = [[tool.pipeline, words.weakest_point(tool)] for tool in ranking.tools]
    sections: dict[str, Iterable[Block]] = {
        "Weakest points": [Table("", ["Tool", "Its weakest point"], weakest)],
        "Which differences are real": _gaps(ranking),
        "Main figures": _figures(ranking),
        "By group": _groups(ranking),
        "Where they disagree": _disagreements(ranking),
        "How to read this": [Text(_HOW)],
    }
    parts = []
    for place, (title, blocks) in enumerate(sections.items()):
        key = f"part{place}"
        own = sheet.lay_out(key, blocks, title=title)
        if own:
            parts.append(Part(key, title, "", own))
    return render_page(
        f"{counted(len(ranking.tools), 'tool')} on the same cases",
        words.basis(ranking),
        "ranking",
        shown,
        parts,
        verdict=("measured", words.title(ranking), words.conclusion(ranking)),
        glossary=glossary(experiments),
        index=index,
    )


def _axis(figure: RankedFigure) -> Axis:
    best = f"{figure.better} is better"
    if not isinstance(figure.better, str):
        best = f"{figure.better:g} is best"
    label = f"{figure.unit}; {best}" if figure.unit else best
    return Axis(label, percent=figure.percent)


def _score_plots(ranking: Ranking, entrants: Mapping[str, Entrant]) -> Iterator[Block]:
    """The figures that the order is by, as the leading tools' cards have them."""
    tools = ranking.tools[:_PLOTTED_TOOLS]
    caption = f"The first {len(tools)} tools." if len(tools) < len(ranking.tools) else ""
    figures = ranking.figures[: len(ranking.ranked_by)]
    differing = [f for f in figures if len({tool.figures[f.name].value for tool in tools}) > 1]
    for figure in (differing or figures)[:_PLOTTED_FIGURES]:
        rows = []
        for tool in tools:
            entrant = entrants[tool.pipeline]
            measured = entrant.figures[figure.name]
            if ranking.at_own_best:
                measured = entrant.at_own_best(figure.name)
            points = list(measured.seen.by_scan().items())
            rows.append(
                Row(tool.pipeline, points, measured.on_card.value, measured.on_card.interval)
            )
        title = f"{figure.label} at its own best" if ranking.at_own_best else figure.label
        yield Dots(title, rows, _axis(figure), caption)


def _against_time(ranking: Ranking) -> Iterator[Block]:
    unbeaten: list[tuple[str, float, float | None]] = []
    beaten: list[tuple[str, float, float | None]] = []
    seconds: list[float] = []
    for tool in ranking.tools:
        if tool.seconds_median and tool.score is not None:
            is_fastest_so_far = all(tool.seconds_median < earlier for earlier in seconds)
            points = unbeaten if is_fastest_so_far else beaten
            points.append((tool.pipeline, tool.seconds_median, tool.score))
            seconds.append(tool.seconds_median)
    if len(seconds) < 2:
        return
    series = [Series("no tool is both better and faster", points=unbeaten, named=True)]
    if beaten:
        series.append(Series("others", points=beaten, named=True))
    spans_far = max(seconds) > 20 * min(seconds)
    yield Curves(
        f"{ranking.score.label} against time",
        series,
        Axis("median seconds a run", low=None if spans_far else 0, log=spans_far),
        _axis(ranking.score),
        "Times are comparable only if the tools ran on one machine.",
    )


def _gaps(ranking: Ranking) -> Iterator[Block]:
    if not ranking.gaps:
        return
    gaps = {(gap.ahead, gap.behind): gap for gap in ranking.gaps}
    names = list(dict.fromkeys(name for pair in gaps for name in pair))

    def cell(gap: Gap | None) -> tuple[float | None, str] | None:
        if gap is None:
            return None, ""
        if gap.finding == "identical":
            return None, "same"
        return _GAP_SHADES.get(gap.finding, 0), words.value_text(ranking.score, gap.lead)

    shown = names[:_PLOTTED_TOOLS]
    caption = (
        "Dark: clearly ahead. Middle: clearly ahead, by less than matters. Pale: no clear "
        "difference."
    )
    if len(shown) < len(names):
        caption += f" These are the first {len(shown)} tools; the JSON has every pair."
    yield Heatmap(
        f"How far each row's tool is ahead of each column's, in {ranking.score.label}",
        shown[:-1],
        shown[1:],
        [[cell(gaps.get((ahead, behind))) for behind in shown[1:]] for ahead in shown[:-1]],
        caption=caption,
        darker="a clearer lead",
    )
    behind_first = [gaps[names[0], name] for name in names[1:]]
    yield Table(
        f"The lead of {names[0]}",
        ["Over", "Lead (95 % interval)", "Finding"],
        [[gap.behind, _lead_text(ranking, gap), gap.finding] for gap in behind_first],
        "Each interval is for its pair alone, so a lead can be unclear although it leaves out 0.",
    )


def _lead_text(ranking: Ranking, gap: Gap) -> str:
    return words.reading_text(ranking.score, Reading(value=gap.lead, interval=gap.interval))


def _figures(ranking: Ranking) -> Iterator[Block]:
    rows = [
        [tool.pipeline, *(words.reading_text(f, tool.figures[f.name]) for f in ranking.figures)]
        for tool in ranking.tools
    ]
    columns = ["Tool", *(figure.label for figure in ranking.figures)]
    yield Table("", columns, rows, "As on each tool's card, with 95 % intervals.")


def _groups(ranking: Ranking) -> Iterator[Block]:
    figure = ranking.figures[0]
    for column in ranking.tools[0].by:
        groups = sorted({group for tool in ranking.tools for group in tool.by[column]})
        absent = Reading(value=None)
        rows = [
            [
                tool.pipeline,
                *(words.value_text(figure, tool.by[column].get(g, absent).value) for g in groups),
            ]
            for tool in ranking.tools
        ]
        yield Table(f"{figure.label} by {column}", ["Tool", *groups], rows)


def _disagreements(ranking: Ranking) -> Iterator[Block]:
    if ranking.agreement is None:
        return
    usual = (
        f"On the median untouched scan, two tools agree by {number(ranking.agreement)}, from 0 to "
        "1. Between masks that is their Dice, which is approximate since the cards keep no masks."
    )
    if not ranking.disagreements:
        yield Text(f"{usual} No scan stands out.")
        return
    count = counted(len(ranking.disagreements), "scan")
    yield Text(f"{usual} On {count} they agree far less than usual, so look at those outputs.")
    yield Table(
        "",
        ["Scan", "Agreement", "What differs"],
        [[s.scan, s.agreement, words.disagreement_text(s)] for s in ranking.disagreements],
    )

"""`rank`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bidsgate.api.cards import page_address, refuse_replacing, stem_of, uncollected
from bidsgate.engine.compare import paired_results
from bidsgate.engine.gate import full_name
from bidsgate.engine.groups import chosen, merged
from bidsgate.engine.ranking.entrants import Entrant
from bidsgate.engine.ranking.order import rank_entrants
from bidsgate.engine.saved import read_findings
from bidsgate.engine.segcard import Findings
from bidsgate.errors import UsageError
from bidsgate.reports import ranking as report
from bidsgate.reports.index import write_index
from bidsgate.reports.pages import INDEX
from bidsgate.reports.ranking_page import ranking_page
from bidsgate.reports.summary import weakest_points
from bidsgate.results.ranking import Ranking
from bidsgate.results.redact import shareable, without_paths
from bidsgate.settings.base import Options
from bidsgate.settings.command import PathName
from bidsgate.settings.gate import RankSettings
from bidsgate.storage.files import write_text
from bidsgate.storage.records import write_record
from bidsgate.storage.tables import write_table

DEFAULT_STEM = "ranking"


@uncollected()
def rank(*cards: PathName, **options: Any) -> Ranking:
    """Put the tools of these segcards, or scores files, in order; the result's `tools` has them.

    Writes `<out>.html`, with JSON, Markdown and TSV beside it.
    """
    if not cards:
        raise UsageError("there is nothing to rank; give the tools' cards")
    settings = RankSettings.pick(options)
    asked = full_name(settings.figure, "--figure") if settings.figure else None
    stem = stem_of(settings.out, DEFAULT_STEM)
    paths = {kind: Path(f"{stem}.{kind}") for kind in ("html", "json", "md", "tsv")}
    each_once = {Path(card).resolve(): Path(card) for card in cards}
    inputs = [each_once[real] for real in sorted(each_once)]
    refuse_replacing(inputs, list(paths.values()))

    entrants = _named_apart(_read_entrants(inputs, asked), inputs)
    groups = chosen(merged(each.groups for each in entrants), settings.by)
    ranking = shareable(rank_entrants(entrants, groups, asked, settings.tuned))

    write_record(paths["json"], ranking)
    write_text(paths["md"], report.ranking_markdown(ranking))
    write_table(paths["tsv"], *report.ranking_table(ranking))
    pages = {
        entrant.name: page_address(path.with_suffix(".html"), stem.parent)
        for entrant, path in zip(entrants, inputs, strict=True)
    }
    index = INDEX if (stem.parent / INDEX).exists() else ""
    by_name = {entrant.name: entrant for entrant in entrants}
    write_text(paths["html"], ranking_page(ranking, by_name, pages, index))
    if index:
        write_index(stem.parent)
    return ranking


def _read_entrants(paths: Sequence[Path], asked: str | None) -> list[Entrant]:
    """Each card is held against the fullest so far, and refused if its cases are others."""
    fullest: dict[str, Findings] = {}
    entrants = []
    for path in paths:
        found = read_findings(path, pictures=False)
        for name, scores in found.scores.items():
            earlier = fullest.setdefault(name, found)
            paired_results(name, earlier, found)
            if len(scores.results) > len(earlier.scores[name].results):
                fullest[name] = found
        weakest = found.weakest_points or weakest_points(found.scores, found.groups)
        entrants.append(Entrant.of(found, asked, weakest))
    return entrants


def _named_apart(entrants: Sequence[Entrant], paths: Sequence[Path]) -> list[Entrant]:
    """Two releases of a tool often have one name. Each then gets what tells its file apart."""
    names = [without_paths(entrant.name) for entrant in entrants]
    times = Counter(names)
    named = []
    for entrant, name, path in zip(entrants, names, paths, strict=True):
        if times[name] > 1:
            namesakes = [p for p, other in zip(paths, names, strict=True) if other == name]
            name = f"{name} ({_distinguishing_part(path, namesakes)})"
        named.append(replace(entrant, name=name))
    return named


def _distinguishing_part(path: Path, among: Sequence[Path]) -> str:
    """The last part of a path that none of the others has; else its place among them.

    >>> paths = [Path("/v1/out/a_segcard.json"), Path("/v2/out/a_segcard.json")]
    >>> _distinguishing_part(paths[0], paths)
    'v1'
    """
    others = {part for other in among if other != path for part in other.resolve().parts}
    for part in reversed(path.resolve().parts):
        if part not in others:
            return part.removesuffix(".json").removesuffix("_segcard")
    return str(among.index(path) + 1)


def show_rank(ranking: Ranking, options: Options) -> int:
    stem = stem_of(RankSettings.pick(options).out, DEFAULT_STEM)
    print(*report.ranking_lines(ranking), f"{stem}.html", sep="\n")
    return 0

"""`rescanphantom`: the `rescan` experiment on images that are not in a dataset."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bidsgate.engine.group import score_all
from bidsgate.errors import UsageError
from bidsgate.experiments.rescan.options import RescanScoring, RescanSettings
from bidsgate.experiments.rescan.records import RescanScore, RescanSummary
from bidsgate.settings.base import Options
from bidsgate.settings.command import PathName
from bidsgate.settings.common import Resources
from bidsgate.settings.tool import ToolSettings
from bidsgate.storage.files import require_file, writing
from bidsgate.storage.layout import Layout, ScanFiles
from bidsgate.storage.records import write_record
from bidsgate.storage.tables import write_table
from bidsgate.workflows import prepare, raise_first, with_preset, write_scores

_RESULTS = ("summary.json", "pairs.tsv", "scores_rescan.json", "scorecard_rescan.html")


def rescanphantom(
    t1: PathName, flair: PathName | None = None, *, out: PathName, **options: Any
) -> RescanSummary:
    """Run a tool on pseudo-rescans of one scan, and report what it invents between them.

    Writes `summary.json`, `pairs.tsv`, `scores_rescan.json` and `scorecard_rescan.html` to `out`.
    There is one scan, so whatever goes wrong with it is raised.
    """
    settings = RescanSettings.pick(options)
    RescanScoring.pick(options)  # a wrong value is refused before the tool runs
    tool = ToolSettings.pick(options)
    if not tool.given:
        raise UsageError("there is no tool to run; give one, as --cmd 'tool {t1} {flair} {out}'")
    given = {"T1w": t1, "FLAIR": flair}
    paths = {modality: require_file(Path(path)) for modality, path in given.items() if path}
    layout = Layout.app(Path(out))
    prepared = prepare(layout, [ScanFiles.loose(paths)], {"rescan": settings}, options, tool)
    if prepared.records:
        # An earlier tool's figures must not pass for those of one that fails now.
        with writing(layout.root):
            for name in _RESULTS:
                (layout.root / name).unlink(missing_ok=True)
    raise_first(prepared.failures)

    assert prepared.pipeline
    scores = score_all(
        layout,
        prepared.pipeline,
        {"rescan": RescanScoring.pick(with_preset(layout, prepared.pipeline, options))},
        resources=Resources.pick(options),
        records=prepared.records,
    )["rescan"]
    raise_first(scores.failures)
    (result,) = scores.results
    summary = RescanSummary(
        **dict(result.score),
        pipeline=scores.pipeline,
        bidsgate_version=scores.bidsgate_version,
        seed=result.seed,
        inputs=result.inputs,
        cases_digest=result.cases_digest,
    )
    rows = list(_rows(result.score))
    write_table(layout.root / "pairs.tsv", list(rows[0]), rows)
    write_scores(out, scores)
    write_record(layout.root / "summary.json", summary)
    return summary


def _rows(score: RescanScore) -> Iterator[dict[str, Any]]:
    copies = {copy.condition: (number, copy) for number, copy in enumerate(score.per_copy, 1)}
    for pair in score.per_pair:
        (a, first), (b, second) = copies[pair.first], copies[pair.second]
        yield {
            "a": a,
            "b": b,
            "lesions_a": first.lesions,
            "lesions_b": second.lesions,
            "dice": pair.dice,
            "invented_new": pair.new,
            "invented_new_mm3": pair.new_mm3,
            "invented_resolved": pair.resolved,
            "invented_resolved_mm3": pair.resolved_mm3,
            "volume_change_pct": pair.volume_change_pct,
            "volume_a_mm3": first.volume_mm3,
            "volume_b_mm3": second.volume_mm3,
        }


def show_rescanphantom(summary: RescanSummary, options: Options) -> int:
    print(summary.model_dump_json(indent=1))
    return 0

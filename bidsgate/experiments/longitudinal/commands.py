"""`longphantom`: the `longitudinal` experiment on images that are not in a dataset."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bidsgate.console import report
from bidsgate.errors import MissingInputError
from bidsgate.experiments.longitudinal.options import SeriesSettings
from bidsgate.experiments.longitudinal.records import CONDITION, SeriesScores, SeriesTruth
from bidsgate.experiments.longitudinal.tally import COLUMNS, truth_rows
from bidsgate.settings.base import Options
from bidsgate.settings.command import PathName
from bidsgate.settings.common import Writing
from bidsgate.storage.files import require_file, writing
from bidsgate.storage.layout import Layout, ScanFiles
from bidsgate.storage.manifests import write_manifest_in_place
from bidsgate.storage.records import read_record
from bidsgate.storage.tables import write_table
from bidsgate.workflows import prepare, raise_first, score, write_scores


@dataclass(frozen=True)
class LongPhantom:
    """A series that was written. `notes` tell of any shortfall."""

    truth: SeriesTruth
    manifest: Path
    notes: list[str]


def longphantom(
    t1: PathName,
    flair: PathName,
    lesions: PathName | None = None,
    brainmask: PathName | None = None,
    *,
    out: PathName,
    **options: Any,
) -> LongPhantom:
    """Write a series of visits from one baseline to `out`, with `truth.tsv` and `manifest.tsv`.

    Without `lesions`, the baseline gets injected ones; without `brainmask`, it is estimated. There
    is one scan, so whatever goes wrong with it is raised.
    """
    masks = {"lesion_mask": lesions, "mask": brainmask}
    options |= {name: str(require_file(Path(path))) for name, path in masks.items() if path}
    settings = SeriesSettings.pick(options)
    scan = ScanFiles.loose({"T1w": require_file(Path(t1)), "FLAIR": require_file(Path(flair))})
    layout = Layout.app(Path(out))
    prepared = prepare(layout, [scan], {"longitudinal": settings}, options)
    if prepared.failures and Writing.pick(options).overwrite:  # the earlier series is gone
        with writing(layout.root):
            for name in ("truth.tsv", "manifest.tsv"):
                (layout.root / name).unlink(missing_ok=True)
    raise_first(prepared.failures)
    (record,) = prepared.records
    stored = record.truth[f"desc-{CONDITION}_truth.json"]
    truth = read_record(layout.root / stored.path, SeriesTruth)
    write_table(layout.root / "truth.tsv", COLUMNS, truth_rows(truth))
    manifest = layout.root / "manifest.tsv"
    write_manifest_in_place(manifest, layout, record)
    return LongPhantom(truth, manifest, record.notes)


def score_longphantom(
    phantom: PathName, tracker_output: PathName, *, out: PathName | None = None, **options: Any
) -> SeriesScores:
    """Score a table of calls, lesiontrack's folder, or a folder or pattern of per-visit masks.

    `phantom` is the output of `longphantom` or of the BIDS App. With `out`, the scores and their
    card are written there.
    """
    text = os.fspath(tracker_output)
    if not os.path.lexists(text) and not set(text) & set("{*"):
        raise MissingInputError(f"{text}: no such file or folder; name the tracker's output")
    given = {"calls" if os.path.lexists(text) else "pred": text}
    scores = score(phantom, "longitudinal", options | given)
    assert isinstance(scores, SeriesScores)
    if out is not None:
        write_scores(out, scores)
    return scores


def show_longphantom(made: LongPhantom, options: Options) -> int:
    designs = Counter(lesion.design for lesion in made.truth.lesions)
    lesions = ", ".join(f"{count} {design}" for design, count in sorted(designs.items()))
    print(*made.notes, f"{len(made.truth.visits)} visits; lesions: {lesions}", sep="\n")
    print(made.manifest)
    return 0


def show_score_longphantom(scores: SeriesScores, options: Options) -> int:
    total = scores.summary
    if total:
        rows = [("truth \\ call", *next(iter(total.confusion.values())))]
        rows += [(fate, *map(str, calls.values())) for fate, calls in total.confusion.items()]
        for first, *cells in rows:
            print(f"{first:<12}", *(f"{cell:>9}" for cell in cells))
        print(
            f"{total.correct} of {total.lesions} fates correct at the last visit; "
            f"{total.missed} missed; {total.false_lesions} false ({total.false_new} called new)"
        )
        print(
            f"Not scored: {total.fragments} fragments, {total.disturbed} lesions inside another's "
            f"deformation, {total.too_small} under --min-mm3"
        )
        if total.abs_change_error_pct_mean is not None:
            print(f"Mean error in volume change: {total.abs_change_error_pct_mean:.1f} points")
    print(f"{options['out']}/scorecard_longitudinal.html")
    return report(scores.failures)

"""`longphantom`: the `longitudinal` experiment on images that are not in a dataset."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bidsgate.api.common import PathName, prepare, raise_first, refuse_unknown, score, write_scores
from bidsgate.errors import MissingInputError
from bidsgate.experiments.longitudinal.cases import COLUMNS, CONDITION, truth_rows
from bidsgate.results.longitudinal import SeriesScores, SeriesTruth
from bidsgate.settings.common import Resources, Writing
from bidsgate.settings.longitudinal import SeriesSettings
from bidsgate.storage.files import require_file, writing
from bidsgate.storage.layout import Layout, ScanFiles
from bidsgate.storage.manifests import write_manifest_in_place
from bidsgate.storage.records import read_record
from bidsgate.storage.tables import write_table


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
    refuse_unknown(options, SeriesSettings, Resources, Writing)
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
    write_manifest_in_place(manifest := layout.root / "manifest.tsv", layout, record)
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

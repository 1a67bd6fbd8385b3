"""Any predictions against any reference masks, with no cases of ours."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

import bidsgate
from bidsgate.engine.context import to_mask
from bidsgate.engine.workers import failure, run_all
from bidsgate.errors import BidsgateError, DataError, MissingInputError, UsageError
from bidsgate.experiments.reference import cohort
from bidsgate.experiments.reference.options import Evaluation
from bidsgate.experiments.reference.pairing import Listing
from bidsgate.experiments.reference.records import (
    PICTURED_CASES,
    EvaluatedCase,
    EvaluationResult,
    worst_first,
)
from bidsgate.experiments.reference.reference_pair import (
    EXPERIMENT_NAME,
    ReferencePair,
    Values,
    off_grid,
)
from bidsgate.imaging import Grid
from bidsgate.metrics.lesion_scores import LesionRow
from bidsgate.metrics.matching import Rule
from bidsgate.metrics.protocols import PROTOCOLS, Protocol, brats_labels, custom
from bidsgate.results.base import Failure, Picture
from bidsgate.results.cases import Name
from bidsgate.settings.common import Resources
from bidsgate.settings.prediction import PredictionSettings
from bidsgate.storage.files import require_file, sha256
from bidsgate.storage.images import read_grid, read_image, read_values

log = logging.getLogger("bidsgate")

_BYTES_PER_VOXEL = 16  # both files as stored, which may be float64 masks

Files = Mapping[str, Path | BidsgateError]


@dataclass(frozen=True)
class Evaluated:
    """The result, and each case's lesions by region, with centres in world millimetres."""

    result: EvaluationResult
    protocol: Protocol
    lesions: Sequence[Mapping[str, list[LesionRow]]]

    def case_table(self) -> tuple[list[str], list[dict[str, Any]]]:
        summary = self.result.summary
        rows = [{"case": c.scan, **row} for c in self.result.results for row in c.score.rows()]
        listed = {case.scan for case in self.result.results}
        rows += [
            {"case": each.scan, "status": "no_reference", "note": each.reason}
            for each in self.result.failures
            if each.scan not in listed
        ]
        columns = ["case", "region", "status", *(summary.measures if summary else ()), "note"]
        return columns, rows

    def lesion_table(self) -> tuple[list[str], Iterator[dict[str, Any]]]:
        distance = f"hd95_{self.protocol.rule.convention.replace('-', '_')}_mm"
        columns = [
            *("case", "region", "side", "lesion", "outcome", "volume_mm3", "x_mm", "y_mm", "z_mm"),
            *("partners", "matches", "split", "merged", "dice", "iou", distance),
        ]
        rows = (
            (case.scan, name, *row[:4], *row.centre, *map(_listed, row[5:7]), *row[7:])
            for case, regions in zip(self.result.results, self.lesions, strict=True)
            for name, lesions in regions.items()
            for row in lesions
        )
        return columns, (dict(zip(columns, row, strict=True)) for row in rows)


def _listed(numbers: Any) -> str | None:
    return " ".join(map(str, numbers)) or None


def protocol_of(settings: Evaluation) -> Protocol:
    if settings.protocol != "custom":
        protocol = PROTOCOLS[settings.protocol]
    else:
        rule = Rule(
            matching=settings.matching,
            connectivity=settings.connectivity,
            score=settings.match_score,
            threshold=settings.match_threshold,
            strict=settings.strict,
            dilation=settings.dilation,
            dilation_connectivity=settings.dilation_connectivity,
            min_target_volume=settings.min_target_volume,
            missed_distance=inf if settings.missed_distance is None else settings.missed_distance,
            convention=settings.convention,
        )
        protocol = custom(rule, settings.percentile, settings.nsd_tolerance)
    return protocol.by_class(settings.classes) if settings.classes else protocol


def evaluate_all(settings: Evaluation, pipeline: str, resources: Resources) -> Evaluated:
    """Score every case that has a reference, and draw the worst."""
    names, files, unpaired = _pair_up(settings)
    scorer = _Scorer(settings, protocol_of(settings), files)
    running: dict[str, Any] = {"name": lambda name: name.base, "memory": scorer.memory}
    done = run_all("Scoring", scorer.score, list(names.values()), resources, **running)
    scored = [each for each in done if not isinstance(each, Failure)]
    cases = [case for case, _ in scored]
    scores, subjects = [case.score for case in cases], [case.subject for case in cases]
    summary = cohort.summarise(scores, subjects, scorer.protocol) if cases else None
    if summary:
        worst = [i for i in worst_first(scores, summary) if not scores[i].failures][:PICTURED_CASES]
        jobs = [names[cases[i].scan] for i in worst]
        pictures = run_all("Drawing", scorer.picture, jobs, resources, **running)
        for index, picture in zip(worst, pictures, strict=True):
            pictured = scores[index].model_copy(update={"picture": picture})
            cases[index] = cases[index].model_copy(update={"score": pictured})
    result = EvaluationResult(
        pipeline=pipeline,
        bidsgate_version=bidsgate.__version__,
        scoring=settings.recorded(),
        failures=[
            problem
            for each in done
            for problem in ([each] if isinstance(each, Failure) else each[0].score.failures)
        ],
        unpaired_predictions=unpaired,
        summary=summary,
        results=cases,
    )
    return Evaluated(result, scorer.protocol, [lesions for _, lesions in scored])


def _pair_up(settings: Evaluation) -> tuple[dict[str, Name], dict[str, Files], list[str]]:
    """The cases, their files by option, and the predictions that belong to none."""
    listings = {name: Listing(text, name) for name, text in settings.patterns("files").items()}
    references = [listings[name] for name in settings.sources("reference")]
    predictions = [listings[name] for name in settings.sources("pred")]
    if references[0].is_file:
        require_file(Path(references[0].pattern.text))
        references = references[:1]  # the other tissues' files may be named in any way
    names = {base: name for listing in references for base, name in listing.cases.items()}
    if not names:
        raise MissingInputError(
            f"--reference: no image matches {references[0].pattern.text}; check the path"
        )
    if len(names) > 1 and predictions[0].is_file and Path(predictions[0].pattern.text).exists():
        raise UsageError(f"--pred is one file, for {len(names)} cases; give a folder or a pattern")
    assigned = {option: listing.assign(names) for option, listing in listings.items()}
    unpaired = []
    for listing in predictions:
        paths = [path for path in assigned[listing.option].values() if isinstance(path, Path)]
        used = {*names, *(listing.files[path].base for path in paths if path in listing.files)}
        if not listing.is_file:
            unpaired += [str(p) for p, name in listing.files.items() if name.base not in used]
    files = {base: {option: found[base] for option, found in assigned.items()} for base in names}
    return names, dict(files), unpaired


@dataclass(frozen=True)
class _Scorer:
    settings: Evaluation
    protocol: Protocol
    files: Mapping[str, Files]

    def memory(self, name: Name) -> float:
        with suppress(BidsgateError):  # `score` reports it
            first = next(iter(self.settings.sources("reference")))
            return _BYTES_PER_VOXEL * read_grid(self._path(name, first)).size
        return 0

    def score(self, name: Name) -> tuple[EvaluatedCase, dict[str, list[LesionRow]]] | Failure:
        try:
            matchup = self._matchup(name)
            sides = ["reference"] if matchup.problem else ["reference", "pred"]
            read = {o: self._path(name, o) for side in sides for o in self.settings.sources(side)}
            case = EvaluatedCase(
                scan=name.base,
                subject=name.subject,
                files={option: str(path) for option, path in read.items()},
                inputs={option: sha256(path) for option, path in read.items()},
                score=matchup.score(name),
            )
            return case, {
                key: _in_world(region.lesions.table(), matchup.grid)
                for key, region in matchup.regions.items()
            }
        except Exception as error:
            return failure(name, EXPERIMENT_NAME, "score", error)

    def picture(self, name: Name) -> Picture | None:
        scan = None
        try:
            if self.settings.image:
                scan = read_image(self._path(name, "image"))
        except BidsgateError as error:
            log.warning("%s is drawn without its scan: %s", name.base, error)
        return self._matchup(name).picture(scan)

    def _matchup(self, name: Name) -> ReferencePair:
        reference = self._read(name, "reference")

        def predict() -> Values:
            prediction, grid = self._read(name, "pred"), reference.image.grid
            same = grid.matches(prediction.image.reordered_like(grid).grid)
            if not (same or self.settings.resample_pred):
                raise off_grid(prediction, grid)
            return prediction

        return ReferencePair.of(reference, predict, self.protocol, self.settings)

    def _read(self, name: Name, side: str) -> Values:
        paths = [self._path(name, option) for option in self.settings.sources(side)]
        first, *others = (read_values(path) for path in paths)
        if not others:
            return Values(first, paths[0])
        reading = PredictionSettings(threshold=self.settings.threshold if side == "pred" else None)
        masks = []
        for path, image in zip(paths, (first, *others), strict=True):
            if not first.grid.matches((reordered := image.reordered_like(first.grid)).grid):
                raise DataError(
                    f"{path}: its grid ({image.grid}) is not that of {paths[0]} ({first.grid}); "
                    "put the tissues' masks on one grid"
                )
            masks.append(to_mask(reordered.data, reading, path))
        enhancing, oedema, necrotic = masks
        labels = brats_labels(enhancing, oedema, necrotic, self.protocol)
        return Values(first.with_data(labels), paths[0])

    def _path(self, name: Name, option: str) -> Path:
        if isinstance(found := self.files[name.base][option], BidsgateError):
            raise found
        return found


def _in_world(rows: list[LesionRow], grid: Grid) -> list[LesionRow]:
    centres_mm = grid.to_world(np.reshape([row.centre for row in rows], (-1, 3))).round(2) + 0.0
    return [row._replace(centre=tuple(c)) for row, c in zip(rows, centres_mm.tolist(), strict=True)]

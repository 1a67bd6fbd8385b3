"""Any predictions against any reference masks, with no cases of ours."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

import bidsgate
from bidsgate.engine.workers import failure, run_all
from bidsgate.engine.worlds import World, share_outside, traced
from bidsgate.errors import BidsgateError, DataError
from bidsgate.experiments.reference import cohort
from bidsgate.experiments.reference.options import Evaluation
from bidsgate.experiments.reference.pairing import Files, pair_up
from bidsgate.experiments.reference.records import (
    PICTURED_CASES,
    EvaluatedCase,
    EvaluationResult,
    worst_first,
)
from bidsgate.experiments.reference.reference_pair import (
    EXPERIMENT_NAME,
    ReferencePair,
    covering,
)
from bidsgate.imaging import Array, Image
from bidsgate.imaging.grid import bounding_box
from bidsgate.metrics.matching import Rule
from bidsgate.metrics.measures import COUNTS
from bidsgate.metrics.protocols import PROTOCOLS, STRUCTURES, Protocol, brats_labels, custom
from bidsgate.results.base import Failure, Picture
from bidsgate.results.cases import Name
from bidsgate.settings.common import Resources
from bidsgate.storage.files import sha256
from bidsgate.storage.images import read_grid, read_image
from bidsgate.storage.segmentations import Segmentation, read_segmentation
from bidsgate.storage.tables import read_label_names

log = logging.getLogger("bidsgate")

_BYTES_PER_VOXEL = 16  # both files as stored, which may be float64 masks


@dataclass(frozen=True)
class Evaluated:
    """The result, and each case's part of the table of lesions, in blocks of columns."""

    result: EvaluationResult
    protocol: Protocol
    lesions: Sequence[list[list[Array]]]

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

    def lesion_table(self) -> tuple[list[str], list[list[Array]]]:
        distance = f"hd95_{self.protocol.rule.convention.replace('-', '_')}_mm"
        columns = [
            *("case", "region", "side", "lesion", "outcome", "volume_mm3", "x_mm", "y_mm", "z_mm"),
            *("partners", "matches", "split", "merged", "dice", "iou", distance),
        ]
        return columns, [block for case in self.lesions for block in case]


def _lesion_blocks(case: str, pair: ReferencePair) -> Iterator[list[Array]]:
    """With centres in world millimetres. Structures have no lesions."""
    if pair.protocol.counts is not COUNTS:
        return
    for name, region in pair.regions.items():
        for side in region.lesions.columns():
            columns = list(side.values())
            centres_mm = pair.grid.to_world(side["centre"]).round(2) + 0.0
            names = [np.full(len(centres_mm), text) for text in (case, name)]
            yield [*names, *columns[:4], *centres_mm.T, *map(_listed, columns[5:7]), *columns[7:]]


def _listed(lists: Array) -> Array:
    texts = np.full(len(lists), "n/a", object)
    some = np.flatnonzero(lists.astype(bool))
    texts[some] = [" ".join(map(str, numbers)) for numbers in lists[some]]
    return texts


def protocol_of(settings: Evaluation) -> Protocol:
    if settings.by_label and not settings.classes:
        return STRUCTURES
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
    names, files, unpaired = pair_up(settings)
    titles = read_label_names(settings.region_names)
    scorer = _Scorer(settings, protocol_of(settings), files)
    running: dict[str, Any] = {"name": lambda name: name.base, "memory": scorer.memory}
    done = run_all("Scoring", scorer.score, list(names.values()), resources, **running)
    scored = [each for each in done if not isinstance(each, Failure)]
    cases = [case for case, _ in scored]
    scores = [case.score for case in cases]
    summary = cohort.summarise(cases, scorer.protocol, titles) if cases else None
    if summary and not scorer.draws_all:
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

    @property
    def draws_all(self) -> bool:
        """Few cases are all among the worst, and are drawn while their masks are at hand."""
        return len(self.files) <= PICTURED_CASES

    def score(self, name: Name) -> tuple[EvaluatedCase, list[list[Array]]] | Failure:
        try:
            pair = self._pair(name)
            sides = ["reference"] if pair.problem else ["reference", "pred"]
            read = {o: self._path(name, o) for side in sides for o in self.settings.sources(side)}
            picture = self.picture(name, pair) if self.draws_all and not pair.problem else None
            case = EvaluatedCase(
                scan=name.base,
                subject=name.subject,
                files={option: str(path) for option, path in read.items()},
                inputs={option: sha256(path) for option, path in read.items()},
                score=pair.score(name).model_copy(update={"picture": picture}),
            )
            return case, list(_lesion_blocks(name.base, pair))
        except Exception as error:
            return failure(name, EXPERIMENT_NAME, "score", error)

    def picture(self, name: Name, pair: ReferencePair | None = None) -> Picture | None:
        scan = None
        try:
            if self.settings.image:
                scan = read_image(self._path(name, "image"))
        except BidsgateError as error:
            log.warning("%s is drawn without its scan: %s", name.base, error)
        return (pair or self._pair(name)).picture(scan)

    def _pair(self, name: Name) -> ReferencePair:
        reference = self._read(name, "reference", self.settings.reference_label, None)
        given = reference.values
        predict = cache(lambda: self._predict(name, given))
        if self.settings.resample_pred:  # marks beyond the reference are false, and not unseen
            with suppress(BidsgateError):  # the pair reports it
                marks = predict().marked
                if 0 < share_outside(marks, given.grid) < 1:
                    box = marks.grid.crop(bounding_box(marks.data))
                    reference = replace(reference, values=covering(given, box))
        return ReferencePair.of(reference, predict, self.protocol)

    def _predict(self, name: Name, reference: Image) -> Segmentation:
        found = self._read(name, "pred", self.settings.pred_label, self.settings.threshold)
        grid, qform = reference.grid, reference.header and reference.header.qform
        worlds = [World("", stated, grid) for stated in (grid, qform) if stated]
        fitting = traced(found.values.grid, worlds)
        placed = (fitting or worlds)[0].place(found.values)
        if placed.grid is not grid and not self.settings.resample_pred:
            if not fitting:
                raise DataError(
                    f"{found.path}: its grid ({found.values.grid}) is not the reference's "
                    f"({grid}); if it is in the same world space, add --resample-pred"
                )
            if share_outside(placed, grid):
                raise DataError(
                    f"{found.path}: has marks beyond the reference's grid ({grid}); crop it if "
                    "only that part was labelled, or add --resample-pred to count them as false"
                )
        return replace(found, values=placed, min_mm3=self.settings.removes_below_mm3)

    def _read(
        self, name: Name, side: str, chosen: tuple[int, ...], threshold: float | None
    ) -> Segmentation:
        paths = [self._path(name, option) for option in self.settings.sources(side)]
        first, *others = (read_segmentation(path, chosen, threshold, side) for path in paths)
        if not others:
            return first
        grid, masks = first.values.grid, []
        for each in (first, *others):
            same = each.mask.on_voxels_of(grid)
            if same is None:
                raise DataError(
                    f"{each.path}: its grid ({each.values.grid}) is not that of {first.path} "
                    f"({grid}); put the tissues' masks on one grid"
                )
            masks.append(same.data)
        enhancing, oedema, necrotic = masks
        labels = brats_labels(enhancing, oedema, necrotic, self.protocol)
        return Segmentation(first.path, first.values.with_data(labels), option=side)

    def _path(self, name: Name, option: str) -> Path:
        found = self.files[name.base][option]
        if isinstance(found, BidsgateError):
            raise found
        return found

"""The group level: score every scan, and pool the scores."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any, get_args

import bidsgate
from bidsgate.engine import untouched
from bidsgate.engine.at_hand import note_outputs
from bidsgate.engine.context import ScoringContext
from bidsgate.engine.experiment import Experiment
from bidsgate.engine.inspection import inspect, suspect_picture
from bidsgate.engine.kept_scores import KeptScores
from bidsgate.engine.kinds import is_assumed, with_tool_kind
from bidsgate.engine.manifests import read_records
from bidsgate.engine.output_picture import output_picture
from bidsgate.engine.outputs import Outputs, locate_outputs, with_tried_cases
from bidsgate.engine.registry import experiment
from bidsgate.engine.suspects import find_suspects
from bidsgate.engine.untouched_evidence import by_scan
from bidsgate.engine.workers import failure, run_all
from bidsgate.errors import (
    TRY_AGAIN,
    BidsgateError,
    DataError,
    MissingInputError,
)
from bidsgate.results.base import (
    Evidence,
    Failure,
    OutputPicture,
    ScanResult,
    Scores,
    without_pictures,
)
from bidsgate.results.cases import Case, CaseManifest, not_covered_in
from bidsgate.results.untouched import UntouchedOutput
from bidsgate.settings.common import Resources, Selection
from bidsgate.storage.launches import read_launch
from bidsgate.storage.layout import Layout
from bidsgate.storage.patterns import Pattern, image_in

log = logging.getLogger("bidsgate")

PICTURED_SCANS = 60
_BYTES_PER_VOXEL = 24  # two images for pictures, truth, two predictions and their components


def score_all(
    layout: Layout,
    pipeline: str,
    scoring: Mapping[str, Any],
    *,
    resources: Resources | None = None,
    selection: Selection | None = None,
    records: Sequence[CaseManifest] | None = None,
) -> dict[str, Scores[Any, Any]]:
    """The scores of each experiment in `scoring` that has cases."""
    records = records or read_records(layout, selection)
    scores: dict[str, Scores[Any, Any]] = {}
    stages: dict[str, tuple[_Stage, list[CaseManifest]]] = {}
    resources = resources or Resources()
    for name, settings in with_tool_kind(layout, pipeline, scoring, records).items():
        chosen = experiment(name)
        own = [record for record in records if record.experiment == name]
        selected = own
        if chosen.scorer.select:
            selected = list(chosen.scorer.select(records, settings))
        if selected:
            is_first = not any(experiment(earlier).tool_kinds for earlier in scores)
            inspected = {result.scan for result in by_scan(scores)}
            stage = _Stage(layout, pipeline, chosen, settings, is_first, inspected)
            found = stage.run(selected, _common_settings(own), resources)
            assumed = is_assumed(scoring[name], settings)
            scores[name] = found.model_copy(update={"kind_is_assumed": assumed})
            stages[name] = stage, selected

    # Which scans are suspect depends on the whole cohort, so their pictures come last.
    shown = by_scan(scores)
    suspects = {each.scan for each in find_suspects(scores, shown)[:PICTURED_SCANS]}
    wanted = {id(result) for result in shown if result.scan in suspects}
    for name, (stage, selected) in stages.items():
        own_results = [result for result in scores[name].results if id(result) in wanted]
        if own_results:
            drawn = stage.with_suspect_pictures(own_results, selected, resources)
            results = [drawn.get(result.scan, result) for result in scores[name].results]
            scores[name] = scores[name].model_copy(update={"results": results})
    return scores


def _common_settings(records: Sequence[CaseManifest]) -> dict[str, Any]:
    """Cases that were made in different ways would pool into a number that means nothing."""
    ready = [record for record in records if record.status == "ready"]
    for record in ready[1:]:
        first, this = (r.settings | {"generator": r.generator_version} for r in (ready[0], record))
        changed = [key for key in first | this if key != "seed" and first.get(key) != this.get(key)]
        if changed:
            raise DataError(
                f"the {record.experiment} cases of {ready[0].base} and {record.base} differ in "
                f"{', '.join(changed)}, so they cannot be pooled; make them alike with "
                "--overwrite, or choose with --participant-label"
            )
    if not records:
        return {}
    return (ready or records)[0].settings


@dataclass(frozen=True)
class _Job:
    """One scan's cases, and what the tool wrote for them."""

    record: CaseManifest
    outputs: Outputs
    second_outputs: Outputs


@dataclass(frozen=True)
class _Stage:
    """The scoring of one tool on one experiment."""

    layout: Layout
    pipeline: str
    experiment: Experiment
    scoring: Any
    pictures_output: bool
    """Whether its results get the picture of the tool's output, of which a card needs only one."""
    inspected: Collection[str]
    """The scans on which an earlier experiment has inspected the tool's output."""

    def run(
        self, records: Sequence[CaseManifest], settings: dict[str, Any], resources: Resources
    ) -> Scores[Any, Any]:
        patterns = [Pattern(text, name) for name, text in self.scoring.patterns("source").items()]
        not_covered = not_covered_in(records)
        records = [each for each in records if each.exit_code or not each.not_covered]
        records = [with_tried_cases(self.layout, self.pipeline, self.scoring, r) for r in records]
        skipped = self._skipped(records, patterns)
        records = [record for record in records if record.base not in skipped]
        outputs = self._locate(self.scoring, records)
        second_outputs = self._locate(self.experiment.scorer.second_reading(self.scoring), records)
        note_outputs(self.layout, self.pipeline, self.experiment.name, outputs)
        jobs = list(map(_Job, records, outputs, second_outputs))
        done = self._score_each(jobs, patterns, resources)
        results = [each for each in done if not isinstance(each, Failure)]
        failures = [each for each in done if isinstance(each, Failure)]
        case_failures = self.experiment.scorer.case_failures
        if case_failures:
            failures += [each for result in results for each in case_failures(result.score)]
        summary = None
        if results:
            summary = self.experiment.summarise(results, self.scoring)
            results = self._illustrated(results, summary, jobs, patterns)
        return self.experiment.scores(
            pipeline=self.pipeline,
            experiment=self.experiment.name,
            bidsgate_version=bidsgate.__version__,
            settings=settings,
            scoring=self.scoring.recorded(),
            failures=failures,
            not_covered=not_covered,
            skipped=sorted(skipped),
            summary=summary,
            results=results,
        )

    def _score_each(
        self, jobs: Sequence[_Job], patterns: list[Pattern], resources: Resources
    ) -> list[ScanResult[Any] | Failure]:
        """A result or a failure for each job. At most `PICTURED_SCANS` keep their pictures."""
        (result_type,) = get_args(self.experiment.scores.model_fields["results"].annotation)
        result_type.model_rebuild()  # once, before the workers need it

        def score(job: _Job) -> ScanResult[Any] | Failure:
            return self._score(job, patterns, result_type)

        def on_each(title: str, work: Callable[[_Job], Any], chosen: Sequence[_Job]) -> list[Any]:
            return run_all(
                title,
                work,
                chosen,
                resources,
                name=lambda job: job.record.base,
                memory=lambda job: _BYTES_PER_VOXEL * _voxels(job.record),
            )

        title = f"Scoring {self.experiment.name}"
        if len(jobs) <= PICTURED_SCANS:
            return on_each(title, score, jobs)
        # Pictures are nearly all of a score's size, so only the scans with the most keep theirs.
        stripped = on_each(title, lambda job: without_pictures(score(job)), jobs)
        done = [result for result, _ in stripped]
        picture_counts = [count for _, count in stripped]
        places = sorted(range(len(jobs)), key=lambda place: -picture_counts[place])[:PICTURED_SCANS]
        pictured = on_each("Pictures", score, [jobs[place] for place in places])
        for place, result in zip(places, pictured, strict=True):
            done[place] = result
        return done

    def with_suspect_pictures(
        self,
        results: Sequence[ScanResult[Any]],
        records: Sequence[CaseManifest],
        resources: Resources,
    ) -> dict[str, ScanResult[Any]]:
        """Some of its results by scan, each with a picture of the untouched output."""
        by_name = {result.scan: result for result in results}
        chosen = [record for record in records if record.base in by_name]

        def draw(job: tuple[CaseManifest, Outputs]) -> ScanResult[Any]:
            record, outputs = job
            result = by_name[record.base]
            context = ScoringContext(self.layout, record, self.scoring, outputs, {})
            case = _untouched_case(context, result.untouched)
            if case is None:
                return result
            try:
                picture = suspect_picture(context, case)
            except BidsgateError:
                return result  # its images were discarded
            return result.model_copy(update={"suspect_picture": picture})

        drawn = run_all(
            "Pictures of suspect scans",
            draw,
            list(zip(chosen, self._locate(self.scoring, chosen), strict=True)),
            resources,
            name=lambda job: job[0].base,
            memory=lambda job: _BYTES_PER_VOXEL * _voxels(job[0]),
        )
        return {result.scan: result for result in drawn}

    def _illustrated(
        self,
        results: list[ScanResult[Any]],
        summary: Evidence,
        jobs: Sequence[_Job],
        patterns: list[Pattern],
    ) -> list[ScanResult[Any]]:
        """The results, with the pictures that the evidence chooses."""
        illustrator = self.experiment.scorer.illustrator
        if illustrator is None:
            return results
        wanted = illustrator.choose(results, summary)
        by_name = {result.scan: result for result in results}
        for job in jobs:
            record = job.record
            if record.base not in wanted:
                continue
            result = by_name[record.base]
            try:
                context = self._context(job, patterns)
                own = wanted[record.base]
                draw = partial(illustrator.draw, context, result.score, own)
                score = self._kept(context).with_pictures(type(result.score), own, draw)
            except BidsgateError as error:
                log.warning("%s: no picture could be drawn: %s", record.base, error)
            else:
                by_name[record.base] = result.model_copy(update={"score": score})
        return list(by_name.values())

    def _kept(self, context: ScoringContext) -> KeptScores:
        contents = f"{self.pictures_output} {context.record.base in self.inspected}"
        return KeptScores(context, self.pipeline, self.experiment, contents)

    def _context(self, job: _Job, patterns: list[Pattern]) -> ScoringContext:
        record = job.record
        inputs = self.scoring.paths() | {
            each.option: image_in(each.find(record), each.option, record.base) for each in patterns
        }
        return ScoringContext(
            self.layout, record, self.scoring, job.outputs, inputs, job.second_outputs
        )

    def _skipped(self, records: Sequence[CaseManifest], patterns: list[Pattern]) -> set[str]:
        """The scans without the file that only some have. If none has it, the pattern is wrong."""
        lacking = set()
        for pattern in patterns:
            if pattern.option != self.experiment.scorer.only_some_have:
                continue
            for record in records:
                try:
                    pattern.find(record)
                except MissingInputError:
                    lacking.add(record.base)
                except BidsgateError:
                    pass  # scoring the scan reports it
        return lacking if len(lacking) < len(records) else set()

    def _locate(self, reading: Any, records: Sequence[CaseManifest]) -> list[Outputs]:
        if reading is None:
            return [{} for _ in records]
        searched = bool(self.experiment.tool_kinds)
        return locate_outputs(self.layout, self.pipeline, reading, records, searched)

    def _score(
        self, job: _Job, patterns: list[Pattern], result_type: Any
    ) -> ScanResult[Any] | Failure:
        record, outputs, name = job.record, job.outputs, self.experiment.name
        if record.status != "ready":
            unfinished = "its cases were not finished; run the participant level on it again"
            error = BidsgateError(record.reason or unfinished, record.exit_code or TRY_AGAIN)
            return failure(record, name, "prepare", error)
        try:
            context = self._context(job, patterns)
            make = partial(self._new_result, context, result_type)
            return self._kept(context).score(result_type, make)
        except Exception as error:
            launched = not self.scoring.pred and any(error is each for each in outputs.values())
            return failure(record, name, "run" if launched else "score", error)

    def _new_result(
        self, context: ScoringContext, result_type: type[ScanResult[Any]]
    ) -> ScanResult[Any]:
        record = context.record
        score = self.experiment.scorer.score(context, self.scoring)
        marked = self._untouched(context, score)
        return result_type(
            subject=record.subject,
            session=record.session,
            scan=record.base,
            cases_digest=record.digest,
            recipe=record.recipe,
            seed=record.seed,
            inputs=record.inputs,
            score=score,
            untouched=self._inspected(context, marked),
            output=self._output_picture(context, marked),
        )

    def _untouched(self, context: ScoringContext, score: Any) -> UntouchedOutput | None:
        if not self.experiment.tool_kinds:
            return None
        read = self.experiment.scorer.untouched or untouched.on_twin
        try:
            return read(context, score)
        except BidsgateError:
            # Either the score reports it, or the tool gives no output for a scan on its own.
            return None

    def _inspected(
        self, context: ScoringContext, marked: UntouchedOutput | None
    ) -> UntouchedOutput | None:
        case = _untouched_case(context, marked)
        if not (marked and case) or context.record.base in self.inspected:
            return marked
        try:
            return marked.model_copy(update={"inspection": inspect(context, case)})
        except BidsgateError:
            return marked  # its images were discarded

    def _output_picture(
        self, context: ScoringContext, marked: UntouchedOutput | None
    ) -> OutputPicture | None:
        case = _untouched_case(context, marked)
        if not (self.pictures_output and case):
            return None
        launch = None if self.scoring.pred else read_launch(self.layout, self.pipeline, case.base)
        try:
            return output_picture(context, case, launch.tool.channels if launch else ())
        except BidsgateError:
            return None  # its images were discarded


def _untouched_case(context: ScoringContext, marked: UntouchedOutput | None) -> Case | None:
    """The case on which the tool's untouched output was read."""
    if marked is None:
        return None
    return context.case(marked.read_on)


def _voxels(record: CaseManifest) -> int:
    images = record.cases[0].images.values() if record.cases else []
    return max((prod(image.shape) for image in images), default=0)

"""Scoring a pipeline's outputs for a run and its twin."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from bidsgate.engine.context import ScoringContext
from bidsgate.engine.experiment import Scorer
from bidsgate.experiments.activation import pictures
from bidsgate.experiments.activation.from_maps import measure_maps
from bidsgate.experiments.activation.from_series import measure_series
from bidsgate.experiments.activation.measure import Measurement
from bidsgate.experiments.activation.options import ActivationScoring
from bidsgate.experiments.activation.reasons import Undefined
from bidsgate.experiments.activation.records import ActivationScore
from bidsgate.experiments.activation.run import Run, files_beside
from bidsgate.storage.sidecars import inherited_sidecars


def files_read(context: ScoringContext, scoring: ActivationScoring) -> Iterator[Path]:
    """All that a run's score may depend on."""
    for case in filter(context.has_output, context.record.cases):
        output = context.output(case)
        files = files_beside(output, case.base, scoring)
        if output.is_file():
            files.append(output)
        yield from files
        yield from inherited_sidecars(files)


def score(context: ScoringContext, scoring: ActivationScoring) -> ActivationScore:
    run = Run.read(context, scoring)
    output = run.case.output
    measured = measure_series(run, context.record.seed) if output.series else measure_maps(run)
    placement, fields = measured.placement, measured.fields()
    undefined = {name: each.why for name, each in fields.items() if isinstance(each, Undefined)}
    return ActivationScore(
        **{name: value for name, value in fields.items() if name not in undefined},
        undefined=undefined,
        output="series" if output.series else "maps",
        file=output.path.name,
        space=placement.space,
        placed_by=placement.by,
        design=run.truth.design,
        motion_mm=run.truth.motion_mm,
        found=placement.seen is not None,
        flipped=placement.flipped,
        sign_reversed=placement.sign_reversed,
        unwarping_mm=placement.unwarping_mm,
        registered_mm=placement.registered_mm(run.targets).round(1).tolist(),
        notes=[*measured.notes, *_notes(measured)],
        picture=pictures.response_picture(measured),
        coverage_picture=pictures.coverage_picture(measured),
    )


def _notes(measured: Measurement) -> Iterator[str]:
    run = measured.run
    if measured.placement.by == "fit":
        yield (
            "No transforms were found, so the output was placed by its blobs. Errors of position "
            "cannot show, and coverage is rough."
        )
    if measured.placement.by != "header":
        yield (
            "No figure tells how well the run was registered to this space. Check that by eye; "
            "bidsgate compare then fails a release that registers it otherwise."
        )
    if run.truth.timing.slice_times_assumed:
        yield "The run has no SliceTiming, so all its slices were taken at a volume's onset."
    if run.truth.echo_times_s and run.echo_time_s is None:
        yield "The output names no echo, so it is held to the T2*-weighted sum of all."
    if not (run.truth.controls or run.case.output.series):
        yield "These cases have no control probes. Make them again, to time maps more closely."


SCORER = Scorer(score=score, reads=files_read)

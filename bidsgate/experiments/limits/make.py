"""Cases with many lesions, spread over volume and contrast."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from bidsgate.engine.experiment import Maker
from bidsgate.engine.source import Source
from bidsgate.experiments.limits.options import LimitsSettings
from bidsgate.injection import cases, library, replay
from bidsgate.parallel import prefetch
from bidsgate.results.injection import LesionPlan
from bidsgate.storage.cases import CaseWriter
from bidsgate.storage.layout import ScanFiles
from bidsgate.transforms import lesions


def prepare(source: Source, settings: LimitsSettings, writer: CaseWriter) -> None:
    if settings.replay:
        return cases.replay_cases(source, writer)
    placement_map = cases.build_placement_map(source)
    ranges = settings.limits_volumes, settings.limits_contrasts
    shapes = library.shapes(source)

    def draw(number: int) -> LesionPlan:
        rng = source.rng("limits", number)
        requests = lesions.graded(settings.limits_lesions, *ranges, rng)
        return lesions.draw(placement_map, requests, rng, shapes, keep_faint=True)

    plans = prefetch(draw, range(1, settings.limits_cases + 1), placement_map.grid.size)
    cases.write_twin(source, writer, placement_map)
    for number, plan in enumerate(plans, 1):
        cases.write_case(source, writer, f"limits{number}", plan)
        cases.require_stated_contrasts(source, writer.cases[-1], plan, "--limits-contrasts")


def other_inputs(settings: LimitsSettings, files: ScanFiles) -> Mapping[str, Path]:
    if settings.replay:
        saved = replay.numbered_conditions(settings.replay, files, "limits")
        # With none, asking for the first gives the error that says so.
        return replay.inputs(settings.replay, files, saved or ["limits1"])
    return library.inputs(settings)


MAKER = Maker(prepare=prepare, other_inputs=other_inputs)

"""Cases with many lesions, spread over volume and contrast."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import count, takewhile
from pathlib import Path

from bidsgate.engine.experiment import Maker
from bidsgate.engine.source import Source
from bidsgate.experiments.limits.options import LimitsSettings
from bidsgate.injection import cases as injection
from bidsgate.parallel import prefetch
from bidsgate.results.injection import LesionPlan
from bidsgate.storage.cases import CaseWriter
from bidsgate.storage.layout import Layout, ScanFiles
from bidsgate.transforms import lesions


def prepare(source: Source, settings: LimitsSettings, writer: CaseWriter) -> None:
    if settings.replay:
        saved = [key.partition(":")[2] for key in source.inputs if key.startswith("replay:")]
        return injection.replay(source, writer, saved)
    placement_map = injection.build_placement_map(source)
    ranges = settings.limits_volumes, settings.limits_contrasts
    shapes = injection.realistic_shapes(source)

    def draw(number: int) -> LesionPlan:
        rng = source.rng("limits", number)
        requests = lesions.graded(settings.limits_lesions, *ranges, rng)
        return lesions.draw(placement_map, requests, rng, shapes, keep_faint=True)

    plans = prefetch(draw, range(1, settings.limits_cases + 1), placement_map.grid.size)
    injection.write_twin(source, writer, placement_map)
    for number, plan in enumerate(plans, 1):
        injection.write_case(source, writer, f"limits{number}", plan)


def other_inputs(settings: LimitsSettings, files: ScanFiles) -> Mapping[str, Path]:
    def is_saved(condition: str) -> bool:
        layout = settings.replay and Layout.existing(settings.replay)
        return bool(
            layout and layout.truth_file(files.name, f"desc-{condition}_dseg.json").exists()
        )

    others = takewhile(is_saved, (f"limits{number}" for number in count(2)))
    return injection.other_inputs(settings, files, ["limits1", *others])


MAKER = Maker(prepare=prepare, other_inputs=other_inputs)

"""The case with injected lesions, and its twin."""

from __future__ import annotations

from bidsgate.engine.experiment import Maker
from bidsgate.engine.source import Source
from bidsgate.experiments.lesions.options import LesionSettings
from bidsgate.injection import cases, library
from bidsgate.injection.cases import CONDITION
from bidsgate.parallel import together
from bidsgate.results.injection import LesionPlan
from bidsgate.storage.cases import CaseWriter
from bidsgate.transforms import lesions


def prepare(source: Source, settings: LesionSettings, writer: CaseWriter) -> None:
    """Write the clean twin, the case with lesions, and its truth."""
    if settings.replay:
        return cases.replay_cases(source, writer)
    placement_map, rng = cases.build_placement_map(source), source.rng(CONDITION)
    contrasts = settings.flair_contrast, settings.t1_contrast

    def draw() -> LesionPlan:
        if settings.lesion_shape == "ellipsoid":
            return lesions.draw(placement_map, lesions.standard(settings.n, *contrasts), rng)
        requests = lesions.realistic(settings.n, rng, *contrasts)
        return lesions.draw(placement_map, requests, rng, library.shapes(source))

    plan, _ = together(draw, lambda: cases.write_twin(source, writer, placement_map))
    cases.write_case(source, writer, CONDITION, plan)
    cases.require_stated_contrasts(source, writer.cases[-1], plan, "--flair-contrast")


MAKER = Maker(prepare=prepare, other_inputs=cases.other_inputs)

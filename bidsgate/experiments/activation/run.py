"""A run's truth, and what a pipeline wrote for its case and its twin."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from bidsgate.engine.context import ScoringContext
from bidsgate.errors import DataError
from bidsgate.experiments.activation import spaces
from bidsgate.experiments.activation.design import TRIAL_TYPE
from bidsgate.experiments.activation.locate import Targets
from bidsgate.experiments.activation.options import ActivationScoring
from bidsgate.experiments.activation.placing import Placement, Side, place
from bidsgate.experiments.activation.records import INJECTED, NULL, ActivationTruth
from bidsgate.imaging import Image
from bidsgate.results.cases import Case
from bidsgate.storage import bold_outputs
from bidsgate.storage.bold_outputs import BoldOutput
from bidsgate.storage.images import read_image


@dataclass(frozen=True)
class Written:
    """For one case."""

    output: BoldOutput
    files: list[Path]
    """All of them, with the transforms."""

    @classmethod
    def find(cls, context: ScoringContext, case: Case, scoring: ActivationScoring) -> Written:
        root = context.output(case)
        output = bold_outputs.find_output(
            root, case.base, TRIAL_TYPE, scoring.score_from, scoring.space
        )
        return cls(output, files_beside(root, case.base, scoring))


def files_beside(output: Path, base: str, scoring: ActivationScoring) -> list[Path]:
    folders = filter(None, (scoring.transforms, bold_outputs.dataset_of(output)))
    return [path for folder in folders for path in bold_outputs.files_of(base, folder)]


@dataclass(frozen=True, eq=False)
class Run:
    targets: Targets
    case: Written
    twin: Written
    scoring: ActivationScoring
    has_field_map: bool

    @classmethod
    def read(cls, context: ScoringContext, scoring: ActivationScoring) -> Run:
        truth = context.truth_record("activation", "truth", ActivationTruth)
        masks = (context.truth_image(desc, "mask") for desc in ("brain", "autocorrelated"))
        brain, slow = (each.with_data(each.data > 0) for each in masks)
        mean = read_image(context.truth_path("desc-mean_truth.nii.gz"))
        cases = {case.condition: case for case in context.record.cases}
        case, twin = (Written.find(context, cases[each], scoring) for each in (INJECTED, NULL))
        if case.output.form != twin.output.form:
            raise DataError(
                f"{case.output.path} and {twin.output.path} are different kinds of output; run "
                "the same pipeline to its end on the case and its twin"
            )
        files = [*case.files, *(Path(each.path) for each in cases[INJECTED].companions)]
        has_field_map = truth.has_b0_field_source or any(map(bold_outputs.is_field_map, files))
        return cls(Targets(truth, mean, brain, slow), case, twin, scoring, has_field_map)

    @property
    def truth(self) -> ActivationTruth:
        return self.targets.truth

    @property
    def echo_time_s(self) -> float | None:
        """Of the output, if it is one echo of several."""
        echo = bold_outputs.echo_of(self.case.output.path)
        return None if echo is None else self.truth.echo_times_s.get(echo)

    def place(self, case_effect: Image, twin_effect: Image) -> Placement:
        space = bold_outputs.space_of(self.case.output.path)
        if not space and self.scoring.space:
            space = bold_outputs.space_named(self.scoring.space)
        space = space or bold_outputs.space_with(case_effect.grid, self.case.files)
        case, twin = (
            Side(written.output.path, space, effect, spaces.chains(written.files))
            for written, effect in ((self.case, case_effect), (self.twin, twin_effect))
        )
        return place(case, twin, self.targets, unwarped=self.has_field_map)

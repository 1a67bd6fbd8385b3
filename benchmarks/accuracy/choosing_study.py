"""The ten labelled patients' cases, and five probabilistic tools' outputs on them.

Whatever is in the work folder is used again, so that the measurements share one run of each tool.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.accuracy.virtual_cohorts import COHORTS, lesion_network, tool_models
from benchmarks.accuracy.virtual_tools import Flair
from bidsgate import api
from bidsgate.imaging import Scan
from bidsgate.imaging.anatomy import estimate_anatomy
from bidsgate.imaging.grid import bounding_box
from bidsgate.imaging.resample import resample_like
from bidsgate.storage.images import read_image, read_values, write_values
from bidsgate.transforms.host import survey
from tests.outside import DATA

MODELS = {
    "trees": "trees",
    "logistic": "logistic",
    "unet300": 300,
    "unet900": 900,
    "unet2400": 2400,
}
CONDITIONS = ("clean", "virtual1")
_NEGLIGIBLE = 0.005  # under the lowest threshold; as zeros, such chances take less disk


@dataclass(frozen=True)
class Cohort:
    name: str
    work: Path

    @property
    def bids(self):
        return DATA / self.name

    @property
    def out(self):
        return self.work / self.name

    @property
    def subjects(self):
        return sorted(path.name for path in self.bids.glob("sub-*"))

    def expert_path(self, subject):
        return self.bids / f"derivatives/expert/{subject}/anat/{subject}_label-L_mask.nii.gz"

    def expert(self, subject):
        mask = resample_like(read_values(self.expert_path(subject)), self.brain(subject).grid)
        return mask.with_data(mask.data > 0)

    def image(self, subject, condition):
        path = self.bids / f"{subject}/anat/{subject}_FLAIR.nii.gz"  # the twin has its numbers
        if condition != "clean":
            (path,) = self.out.rglob(f"{subject}x{condition}_FLAIR.nii*")
        return read_image(path).canonical()

    @cache  # noqa: B019 (there are three cohorts)
    def brain(self, subject):
        path = self.work / f"brain-{self.name}-{subject}.nii.gz"
        if not path.exists():
            image = self.image(subject, "clean")
            brain = resample_like(estimate_anatomy(Scan({"FLAIR": image})).brain, image.grid)
            write_values(path, brain.with_data(brain.data.astype(np.uint8)))
        brain = read_values(path)
        return brain.with_data(brain.data > 0)

    def flair(self, subject, condition):
        """As the tools take it, and the box that it was cut to."""
        image, brain = self.image(subject, condition), self.brain(subject)
        box = bounding_box(brain.data, 3)
        return Flair(image.data[box], brain.data[box], image.grid.spacing_mm), box

    def output(self, tool, subject, condition):
        return self.work / "outputs" / self.name / tool / f"{subject}x{condition}_probseg.nii.gz"

    def make_cases(self):
        """With a finder of the scans' own lesions that has not seen this cohort."""
        options = {"experiments": "virtual", "skip_bids_validator": True, "nprocs": 1}
        with patch.object(survey, "shipped_weights", return_value=lesion_network(self.name)):
            api.participant(self.bids, self.out, **options)

    def run_tools(self, conditions=CONDITIONS):
        for subject in self.subjects:
            for condition in conditions:
                paths = {tool: self.output(tool, subject, condition) for tool in MODELS}
                if all(path.exists() for path in paths.values()):
                    continue
                (flair, box), brain = self.flair(subject, condition), self.brain(subject)
                for tool, path in paths.items():
                    chances = np.zeros(brain.grid.shape, np.float32, order="F")
                    chances[box] = flair.chance(tool_models(self.name)[MODELS[tool]])
                    chances[chances < _NEGLIGIBLE] = 0
                    path.parent.mkdir(parents=True, exist_ok=True)
                    write_values(path, brain.with_data(chances))

    def card(self, tool, **options):
        pred = self.output(tool, self.subjects[0], "clean").parent
        given = {"pipeline": tool, "pred": str(pred), "nprocs": 1, **options}
        (card,) = api.group(self.bids, self.out, **given)
        return card


def cohorts_in(work):
    return [Cohort(name, work) for name in COHORTS]


def prepared(work):
    cohorts = cohorts_in(work)
    for cohort in cohorts:
        cohort.make_cases()
    for cohort in cohorts:
        cohort.run_tools()
    return cohorts

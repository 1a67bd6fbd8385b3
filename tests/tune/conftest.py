"""Three phantoms with the default gate's cases, and a way to score any tool on them."""

import nibabel as nib
import pytest

from tests.app.helpers import QUICK, read, run, save, voxels
from tests.phantoms import LESION_MASK, write_dataset

SUBJECTS = ("sub-01", "sub-02", "sub-03")


class Study:
    def __init__(self, top):
        self.top, self.out = top, top / "out"
        self.bids = write_dataset(top / "bids", len(SUBJECTS), masks=True, lesions=8)
        self.masks = f"{self.bids}/{LESION_MASK}"
        made = ("participant", QUICK, "--nprocs", 1, "--lesion-mask", self.masks)
        assert run(self.bids, self.out, *made) == 0

    def own_mask(self, subject):
        return self.masks.format(subject=subject, session="", base=subject)

    def lesions(self, subject, condition):
        """All that a perfect tool marks in a case."""
        own = voxels(self.own_mask(subject)) > 0
        if condition == "clean":
            return own
        added = self.out / subject / f"anat/{subject}_desc-{condition}_dseg.nii.gz"
        return own | (voxels(added) > 0)

    def predict(self, name, tool, ending="mask"):
        """`tool` gets the lesions, the subject and the case's condition."""
        for subject in SUBJECTS:
            affine = nib.load(self.own_mask(subject)).affine
            for condition in ("clean", "lesions", "virtual1"):
                output = tool(self.lesions(subject, condition), subject, condition)
                save(self.top / name / f"{subject}x{condition}_{ending}.nii.gz", output, affine)

    def group(self, name, *options):
        given = ("--pipeline", name, "--pred", self.top / name, "--nprocs", 1, *options)
        return run(self.bids, self.out, "group", *given)

    def card(self, name, *options):
        assert self.group(name, *options) == 0
        return read(self.out / f"{name}_segcard.json")

    def page(self, name):
        return (self.out / f"{name}_segcard.html").read_text()


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("study"))

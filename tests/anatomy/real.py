"""The real scans, and their model-labelled brain masks."""

from bidsgate.imaging.resample import resample_like
from bidsgate.storage.images import read_image, read_values
from tests.outside import DATA

HEADS = [f"heads/sub-{name}" for name in ("colin", "forrest", "mne", "myconnectome")]
CHILD = "child/sub-child"
CLINICAL = [
    f"ms-clinical/sub-{visit}"
    for visit in ("01/ses-1", "01/ses-2", "03/ses-2", "04/ses-1", "20/ses-2")
]
STRIPPED = ["ms-1mm/sub-07", "ms-1mm/sub-19"]


def image_of(visit, modality):
    (path,) = (DATA / visit / "anat").glob(f"*_{modality}.nii.gz")
    return read_image(path)


def derived(visit, tool):
    dataset, rest = visit.split("/", 1)
    (path,) = (DATA / dataset / "derivatives" / tool / rest / "anat").glob("*.nii.gz")
    return read_values(path)


def head(visit):
    """The T1w and deepbet's mask of it."""
    image = image_of(visit, "T1w")
    return image, image.with_data(resample_like(derived(visit, "deepbet"), image.grid).data > 0)

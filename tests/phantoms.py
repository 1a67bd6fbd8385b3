"""Quick phantoms, and BIDS datasets of them. Each is made once per process."""

from functools import cache
from pathlib import Path

from bidsgate.imaging.phantom import make_phantom
from bidsgate.storage.phantoms import TRUTH, describe_phantoms, write_phantom

# Patterns for a dataset written with `masks=True`, to be joined to its path.
BRAIN_MASK, WM_MASK, LESION_MASK, DSEG = (
    f"{TRUTH}/{{subject}}/{{session}}/anat/{{base}}_{name}.nii.gz"
    for name in ("desc-brain_mask", "label-WM_mask", "label-L_mask", "desc-aseg_dseg")
)


def phantom(
    seed=1,
    spacing_mm=2.0,
    modalities=("T1w", "FLAIR"),
    stripped=False,
    *,
    flair_slice_mm=None,
    lesions=0,
    visit=0,
):
    """`make_phantom` at 2 mm, shared between tests and therefore read-only."""
    return _made(seed, spacing_mm, tuple(modalities), stripped, flair_slice_mm, lesions, visit)


@cache
def _made(*arguments):
    *basics, flair_slice_mm, lesions, visit = arguments
    made = make_phantom(*basics, flair_slice_mm=flair_slice_mm, lesions=lesions, visit=visit)
    for image in (*made.scan.images.values(), made.dseg, made.lesions):
        image.data.flags.writeable = False
    return made


def write_dataset(path, subjects=("01",), sessions=(), *, masks=False, **options):
    """Write a valid raw dataset, or add subjects to one, and return its path.

    `subjects` is a count or labels. Subject `03` is `phantom(3, **options)`; a label that is not a
    number takes its place in the list, from 1, as its seed. Sessions are the same head with other
    noise. With `masks`, the truth goes to derivatives/phantom.
    """
    path = Path(path)
    if isinstance(subjects, int):
        subjects = [f"{number:02}" for number in range(1, subjects + 1)]
    describe_phantoms(path, truth=masks)
    for place, name in enumerate(subjects, 1):
        subject = name.removeprefix("sub-")
        seed = int(subject) if subject.isdecimal() else place
        for visit, session in enumerate([s.removeprefix("ses-") for s in sessions] or [None]):
            made = phantom(**{"seed": seed, "visit": visit, **options})
            write_phantom(path, made, subject, session, truth=masks)
    return path

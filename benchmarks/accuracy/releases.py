"""Broken releases of the baseline on phantoms, from their masks to the exit code of `compare`.

Run as `python -m benchmarks.accuracy.releases FOLDER [SUBJECTS]`. The folder keeps the cases.
"""

import sys
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

from bidsgate import api
from bidsgate.baseline import DEFAULT_THRESHOLD
from bidsgate.baseline.segment import segment
from bidsgate.storage.images import read_image
from tests.phantoms import write_dataset

SIZES = (2, 3, 6, 60)
SOME = ("empty", "NaN", "flipped")  # on half of the subjects, and at most three
ALL = ("same", "rim", "scalp", "no large lesion", "noisy a", "noisy b")


def broken(release, mask, flair, rng):
    """The voxels are 2 mm wide, and the first axis runs from left to right."""
    if release in ("rim", "scalp"):
        head = ndimage.binary_fill_holes(ndimage.binary_closing(flair > flair.mean(), iterations=3))
        depth_mm = 2 * ndimage.distance_transform_edt(head)
        outer, inner = (0, 6) if release == "scalp" else (18, 20)
        return mask | ((outer < depth_mm) & (depth_mm <= inner))
    labels, count = ndimage.label(mask)
    volumes_mm3 = 8 * np.bincount(labels.ravel())
    if release.startswith("noisy"):  # smaller lesions are lost more often, and edges are ragged
        kept = rng.random(count + 1) > 20 / (20 + volumes_mm3)
        return mask & kept[labels] & (rng.random(mask.shape) > rng.uniform(0, 0.3))
    return {
        "same": mask,
        "empty": np.zeros(mask.shape),
        "NaN": np.full(mask.shape, np.nan),
        "flipped": mask[::-1],
        "no large lesion": mask & (volumes_mm3 <= 2000)[labels],
    }[release]


def predict(out, folder, subjects):
    """A folder of masks for each release, and for each number of subjects that it strikes."""
    rng = np.random.default_rng(0)
    for path in sorted(out.glob("sourcedata/cases/sub-*/anat/*_FLAIR.nii.gz")):
        flair = read_image(path)
        mask = segment(flair, None, threshold=DEFAULT_THRESHOLD).data > 0
        number, subject = int(path.name[4:6]), path.name[:6]
        # The baseline marks a large lesion in small pieces, which would leave none to drop.
        truth = read_image(out / f"{subject}/anat/{subject}_desc-virtual1_dseg.nii.gz").data
        mask |= np.isin(truth, truth[mask]) & (truth > 0)
        masks = {release: broken(release, mask, flair.data, rng) for release in ALL}
        for release in SOME:
            for struck in {min(size // 2, 3) for size in SIZES if size <= subjects}:
                own = release if number <= struck else "same"
                masks[f"{release} {struck}"] = broken(own, mask, flair.data, rng)
        for name, data in masks.items():
            (folder / name).mkdir(parents=True, exist_ok=True)
            kind = np.float32 if data.dtype == float else np.uint8
            image = nib.Nifti1Image(data.astype(kind), flair.grid.affine)
            nib.save(image, folder / name / path.name.replace("FLAIR", "mask"))


def main(folder, subjects=60):
    bids, out, masks = (Path(folder, name) for name in ("bids", "out", "masks"))
    if not masks.exists():
        write_dataset(bids, subjects, modalities=("FLAIR",))
        api.participant(bids, out, experiments="virtual", lesion_load=20, nprocs=1)
        predict(out, masks, subjects)

    def card(name, size):
        labels = [f"{number:02}" for number in range(1, size + 1)]
        pipeline = name.replace(" ", "")
        api.group(
            bids, out, pipeline=pipeline, pred=masks / name, participant_label=labels, nprocs=1
        )
        return out / f"{pipeline}_segcard.json"

    for size in (size for size in SIZES if size <= subjects):
        later = [*(f"{release} {min(size // 2, 3)}" for release in SOME), *ALL[:4]]
        released = card("same", size)
        pairs = [(name, released, card(name, size)) for name in later]
        for name, *cards in (*pairs, ("noisy", card("noisy a", size), card("noisy b", size))):
            (other,) = api.compare(*cards, out=out / "comparison").others
            grounds = {ground for each in other.contrasts for ground in each.grounds}
            dice = other.contrasts[0]
            print(
                size,
                name,
                f"{dice.first:.2f} to {dice.second:.2f}",
                other.status,
                *sorted(grounds),
                sep="\t",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))

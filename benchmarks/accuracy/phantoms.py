"""How well the anatomy estimate fits the phantoms, and what the baseline marks on real scans."""

import os
from pathlib import Path

import numpy as np

from bidsgate.baseline import DEFAULT_THRESHOLD
from bidsgate.baseline.app import find_visits
from bidsgate.baseline.segment import segment
from bidsgate.imaging.anatomy import estimate_anatomy
from bidsgate.imaging.phantom import make_phantom
from bidsgate.imaging.resample import resample_like
from bidsgate.metrics import dice
from bidsgate.storage.images import read_image, read_values

DATA = Path(os.environ.get("BIDSGATE_DATA", ".data"))
KINDS = {
    "1 mm": {},
    "2 mm": {"spacing_mm": 2},
    "2 mm, stripped": {"spacing_mm": 2, "stripped": True},
    "4 mm FLAIR alone": {"modalities": ("FLAIR",), "flair_slice_mm": 4},
}


def phantoms() -> None:
    print("Least of three seeds: brain Dice, ventricle Dice, true share of the white matter")
    for kind, options in KINDS.items():
        rows = []
        for seed in (1, 2, 3):
            made = make_phantom(seed, **options)
            found = estimate_anatomy(made.scan)
            rows.append(
                (
                    dice(found.brain.data, resample_like(made.brain, found.brain.grid).data),
                    dice(found.ventricles.data, resample_like(made.ventricles, found.grid).data),
                    resample_like(made.white_matter, found.grid)
                    .data[found.white_matter.data]
                    .mean(),
                )
            )
        print(f"{kind:18}", *(f"{least:.3f}" for least in np.min(rows, axis=0)))


def baseline(root: Path) -> None:
    for visit in find_visits(root, None, None):
        t1 = read_image(visit.t1) if visit.t1 else None
        mask = segment(read_image(visit.flair), t1, threshold=DEFAULT_THRESHOLD)
        line = (
            f"{root.name} {visit.base.name}: {mask.data.sum() * mask.grid.voxel_mm3 / 1e3:.1f} ml"
        )
        expert = root / f"derivatives/expert/{visit.base.relative_to(root)}_label-L_mask.nii.gz"
        if expert.exists():
            line += f", Dice {dice(mask.data, read_values(expert).data):.2f}"
        print(line)


if __name__ == "__main__":
    phantoms()
    baseline(DATA / "ms-1mm")
    baseline(DATA / "ms-clinical")

"""How closely the series of ms-1mm meet their design, and how the truth scores as a tracker.

    python -m benchmarks.accuracy.longitudinal

Volumes are measured apart from the truth table: by counting the points of a 0.25 mm lattice that
the inverse warp carries into each lesion's baseline label.
"""

import csv
import tempfile
from pathlib import Path
from unittest.mock import patch

import nibabel as nib
import numpy as np

from benchmarks.harness import DATA
from benchmarks.jobs.longitudinal import stripped_brain
from bidsgate import api
from bidsgate.experiments.longitudinal import series
from bidsgate.experiments.longitudinal.series.visit import warps
from bidsgate.imaging import Grid, Image
from bidsgate.transforms.signal import rigid_matrix
from bidsgate.transforms.warps import Chain

# So that the lattice does not run along the faces of the voxels.
ASKEW = rigid_matrix([17, 29, 13], [0, 0, 0], np.zeros(3))
DESIGN = {"enlarging": 1.3**2, "shrinking": 0.75**2, "stable": 0.99**2}


def counted_mm3(body, chain):
    label = np.zeros(body.grid.shape, bool)
    label[tuple(body.voxels.T)] = True
    fine = Grid.covering(chain.forward(body.points_mm), 0.25, 1.3)
    points = fine.to_world(np.moveaxis(np.indices(fine.shape), 0, -1))
    return np.count_nonzero(Image(label, body.grid).at(chain.inverse(points))) * fine.voxel_mm3


def volumes(plan, truth):
    local, loss = warps(plan, 2)
    chain = Chain([*local, *loss, ASKEW])
    off, stated, own = {design: [] for design in DESIGN}, [], []
    for course, lesion in zip(plan.courses, truth.lesions, strict=True):
        small = course.design == "stable" and course.body.volume_mm3 < 30
        if course.design in DESIGN and not small and course.body.volume_mm3 < 5000:
            volume = counted_mm3(course.body, chain)
            off[course.design].append(volume / course.body.volume_mm3 / DESIGN[course.design] - 1)
            stated.append(lesion.volumes_mm3[-1] / volume - 1)
            if course.design == "stable":
                own.append(volume / course.body.volume_mm3 / lesion.atrophy_factors[-1] - 1)
    off |= {"stable, apart from its own atrophy": own, "truth table against the count": stated}
    for name, errors in off.items():
        print(f"  {name}: {len(errors)} lesions, worst {100 * np.abs(errors).max():.2f} % off")


def trackers(out, scratch):
    with (out / "truth.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["visit"] == "3"]
    calls = np.random.default_rng(0).permutation([row["call"] for row in rows])
    lines = [f"{row['lesion']},{call}" for row, call in zip(rows, calls, strict=True)]
    (scratch / "shuffled.csv").write_text("\n".join(["lesion,call", *lines]))
    (scratch / "masks").mkdir()
    for visit in range(4):
        mask = nib.load(out / f"sub-01/anat/sub-01_desc-v{visit}Lesions_mask.nii.gz")
        mask.to_filename(scratch / f"masks/v{visit}.nii")
    for path in (out / "truth.tsv", scratch / "masks", scratch / "shuffled.csv"):
        total = api.score_longphantom(out, path).summary
        visits = ", ".join(f"{v} {t.correct}/{t.lesions}" for v, t in total.by_visit.items())
        print(
            f"  {path.name}: {visits}; balanced {total.balanced_accuracy:.2f}, "
            f"{total.false_lesions} false, change error {total.abs_change_error_pct_mean}"
        )


def measure(subject, scratch):
    plans, draw = [], series.draw
    with patch.object(series, "draw", lambda *given: plans.append(draw(*given)) or plans[-1]):
        made = api.longphantom(
            *(DATA / f"ms-1mm/{subject}/anat/{subject}_{m}.nii.gz" for m in ("T1w", "FLAIR")),
            DATA / f"ms-1mm/derivatives/expert/{subject}/anat/{subject}_label-L_mask.nii.gz",
            stripped_brain(subject, scratch / "brain.nii"),
            out=scratch / "series",
        )
    print(subject, "shortfall:", made.truth.shortfall or "none")
    volumes(plans[0], made.truth)
    trackers(scratch / "series", scratch)


if __name__ == "__main__":
    for subject in ("sub-07", "sub-19"):
        with tempfile.TemporaryDirectory() as folder:
            measure(subject, Path(folder))

"""Failures planted in real outputs, one scan at a time, and which of them are listed."""

from collections import Counter

import numpy as np

from bidsgate.engine.inspection import inspection_of
from bidsgate.engine.suspects import find_suspects
from bidsgate.imaging.morphology import dilate, distance_mm
from bidsgate.imaging.pictures import find_brain
from bidsgate.imaging.resample import resample_like
from bidsgate.results.untouched import WHOLE_MASK
from bidsgate.storage.images import read_image, read_values
from tests.outside import DATA


def shifted(mask, brain, rng):
    """By 5 to 20 mm, in any direction."""
    direction = rng.normal(size=3)
    shift_mm = direction / np.linalg.norm(direction) * rng.uniform(5, 20)
    return np.roll(mask.data, np.rint(shift_mm / mask.grid.spacing_mm).astype(int), (0, 1, 2))


def with_marks_outside(mask, brain, rng):
    """A ball of 10 mm radius, whose centre lies 15 mm from the brain."""
    coarse = brain.crop((slice(None, None, 2),) * 3)
    places = np.argwhere(np.abs(distance_mm(coarse.data, coarse.grid.spacing_mm) - 15) < 2)
    centre = mask.grid.to_voxels(coarse.grid.to_world(rng.choice(places)))
    axes = zip(np.indices(mask.grid.shape, sparse=True), centre, mask.grid.spacing_mm, strict=True)
    return mask.data | (sum(((index - at) * step) ** 2 for index, at, step in axes) < 10**2)


def mostly_lost(mask, brain, rng):
    """Only the lowest tenth of the marks stays."""
    kept = np.zeros_like(mask.data)
    places = np.flatnonzero(mask.data.T)
    kept.T.flat[places[: len(places) // 10]] = True
    return kept


PLANTED = {
    "empty": lambda mask, brain, rng: np.zeros_like(mask.data),
    "flooded": lambda mask, brain, rng: dilate(mask.data, 10, mask.grid.spacing_mm) & brain.data,
    "shifted": shifted,
    "mirrored": lambda mask, brain, rng: mask.data[::-1],
    "outside the brain": with_marks_outside,
    "nine tenths lost": mostly_lost,
}


def _with_output(result, mask, image, brain):
    volume_mm3 = np.count_nonzero(mask.data) * mask.grid.voxel_mm3
    output = result.untouched.knowing({WHOLE_MASK: {"volume_mm3": volume_mm3}})
    inspection = inspection_of(mask, image, brain) if volume_mm3 else None
    output = output.model_copy(update={"inspection": inspection})
    return result.model_copy(update={"untouched": output})


def planted(cohort, tool, scores, rng):
    """For each kind of failure and each scan, the fault that it is listed with, or None."""
    for place, result in enumerate(scores.results):
        chances = read_values(cohort.output(tool, result.scan, "clean"))
        mask = chances.with_data(chances.data >= 0.5)
        image, brain = cohort.image(result.scan, "clean"), cohort.brain(result.scan)
        for kind, plant in PLANTED.items():
            failed = mask.with_data(np.asfortranarray(plant(mask, brain, rng)))
            results = list(scores.results)
            results[place] = _with_output(result, failed, image, brain)
            changed = {"virtual": scores.model_copy(update={"results": results})}
            faults = {each.scan: each.fault for each in find_suspects(changed, results)}
            yield kind, faults.get(result.scan)


def other_outputs():
    """Outputs of other kinds, each with its image: tumours, strokes, brains and a parcellation."""
    patterns = (
        ("glioma", "expert", "FLAIR"),
        ("stroke", "expert", "trace"),
        ("heads", "deepbet", "T1w"),
        ("heads", "freesurfer", "T1w"),
    )
    for dataset, source, channel in patterns:
        for folder in sorted((DATA / dataset / "derivatives" / source).glob("sub-*")):
            scan = min((DATA / dataset / folder.name).rglob(f"*_{channel}.nii.gz"))
            image = read_image(scan).canonical()
            labels = resample_like(read_values(min(folder.rglob("*.nii.gz"))), image.grid)
            yield source if dataset == "heads" else dataset, labels, image, channel


def measure_other_kinds(rng):
    changes = {
        "sound": lambda labels, brain, rng: labels.data,
        "shifted": shifted,
        "mirrored": PLANTED["mirrored"],
    }
    moved, totals = Counter(), Counter()
    for kind, labels, image, channel in other_outputs():
        brain = find_brain(image, channel)
        totals[kind] += 1
        for change, plant in changes.items():
            seen = inspection_of(labels.with_data(plant(labels, brain, rng)), image, brain)
            moved[kind, change] += seen.mirrored or seen.shift_mm > 0
    for kind, total in totals.items():
        counts = ", ".join(f"{change} {moved[kind, change]}" for change in changes)
        print(f"  {kind}, of {total} called shifted or mirrored: {counts}")

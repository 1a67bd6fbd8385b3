"""The figures of docs/validation/anatomy.md: `python -m benchmarks.accuracy.anatomy [PART ...]`.

The parts are brain, tissues, refusals, headers, zero and alignment. All take about ten minutes.
"""

import sys
from collections import Counter
from functools import partial
from itertools import permutations, product

import numpy as np

from bidsgate.errors import DataError
from bidsgate.imaging import Scan
from bidsgate.imaging.align import align
from bidsgate.imaging.anatomy import estimate_anatomy
from bidsgate.imaging.intensity import true_zero
from bidsgate.imaging.resample import resample_like
from tests.anatomy import perturb, real
from tests.anatomy.perturb import dice

WHITE = (2, 41, 7, 46, 16, 28, 60, 77, 251, 252, 253, 254, 255)
WHOLE_HEADS = [real.CHILD, *real.HEADS, *real.CLINICAL]
CHANGES = {
    "as acquired": lambda image, brain: (image, brain),
    "40 % bias": perturb.biased,
    "25° nose up": perturb.tilted,
    "25° nose down": partial(perturb.tilted, degrees=(-25, 0, 0)),
    "25° roll": partial(perturb.tilted, degrees=(0, 25, 0)),
    "25° yaw": partial(perturb.tilted, degrees=(0, 0, 25)),
    "4 mm slices": perturb.sliced,
    "5 mm sagittal": partial(perturb.sliced, thickness_mm=5.0, axis=0),
    "bias, tilt, 4 mm": lambda *pair: perturb.sliced(*perturb.tilted(*perturb.biased(*pair))),
    "slab": perturb.slab,
    "noise": perturb.noisy,
    "child": perturb.child,
    "thin skull": perturb.thin_skulled,
    "long neck": perturb.long_necked,
    "stripped": perturb.stripped,
    "z-scored": perturb.z_scored,
    "z-scored in brain": perturb.z_scored_within,
    "MP2RAGE": perturb.mp2rage,
}


def brain():
    """Dice against deepbet, and white matter that lies outside its mask."""
    rows = {}
    for visit in WHOLE_HEADS:
        original = real.head(visit)
        for name, change in CHANGES.items():
            if visit == real.CHILD and name in ("child", "thin skull"):
                continue
            rows.setdefault(name, []).append(_against("T1w", *change(*original)))
        if visit in real.CLINICAL:
            flair = real.image_of(visit, "FLAIR")
            offset = align(Scan({"FLAIR": flair, "T1w": original[0]}))[1]["T1w"]
            truth = original[1].moved(offset.matrix)
            rows.setdefault("FLAIR alone", []).append(_against("FLAIR", flair, truth))
    for name, row in rows.items():
        scores, outside = np.transpose(row)
        print(
            f"{name:18} Dice {scores.min():.3f} to {scores.max():.3f}, median "
            f"{np.median(scores):.3f}, first {scores[0]:.3f}; white matter outside: at most "
            f"{outside.max():.0f} mm³"
        )


def _against(modality, image, truth):
    try:
        anatomy = estimate_anatomy(Scan({modality: image}))
    except DataError as error:
        print(f"refused {image.grid}: {error}")
        return 0.0, 0
    covered = resample_like(truth.with_data(np.ones_like(truth.data)), image.grid).data
    outside = (
        resample_like(truth.with_data(~truth.data), anatomy.grid).data & anatomy.white_matter.data
    )
    return dice(anatomy.brain.data & covered, resample_like(truth, image.grid).data), outside.sum()


def tissues():
    """Against FreeSurfer's segmentation of sub-mne."""
    aseg = real.derived("heads/sub-mne", "freesurfer")
    for name in ("as acquired", "40 % bias", "25° nose up", "4 mm slices", "noise"):
        if "°" in name:
            image, moved = perturb.tilted(real.head("heads/sub-mne")[0], aseg)
        else:
            image, moved = CHANGES[name](*real.head("heads/sub-mne"))[0], aseg
        anatomy = estimate_anatomy(Scan({"T1w": image}))
        labels, white = resample_like(moved, anatomy.grid).data, anatomy.white_matter.data
        print(
            f"{name:12} white matter {white.sum() / 1000:.0f} ml, "
            f"{np.isin(labels[white], WHITE).mean():.1%} of it FreeSurfer's; Dice of ventricles "
            f"{dice(anatomy.ventricles.data, np.isin(labels, (4, 43))):.2f}, cortex "
            f"{dice(anatomy.cortex.data, np.isin(labels, (3, 42))):.2f}, infratentorial "
            f"{dice(anatomy.infratentorial.data, np.isin(labels, (7, 8, 46, 47, 15, 16))):.2f}"
        )


def _refused(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except DataError:
        return True
    return False


def refusals():
    """Masks moved by 17 mm, and pairs of two people."""
    right, moved = [], []
    for visit in WHOLE_HEADS:
        image, mask = real.head(visit)
        scan = Scan({"T1w": image})
        right.append(_refused(estimate_anatomy, scan, mask=mask))
        for shift_mm in (*17 * np.eye(3), *-17 * np.eye(3)):
            off = mask.moved(perturb.rigid((0, 0, 0), shift_mm=shift_mm))
            moved.append(_refused(estimate_anatomy, scan, mask=off))
    people = [
        _refused(align, Scan({"FLAIR": real.image_of(a, "FLAIR"), "T1w": real.image_of(b, "T1w")}))
        for a, b in permutations(real.CLINICAL[1:] + real.STRIPPED, 2)
    ]
    found = {"right masks": right, "moved masks": moved, "two people": people}
    for name, outcomes in found.items():
        print(f"{name}: {sum(outcomes)} of {len(outcomes)} refused")


def headers():
    """Each of the 23 wrong headers, on whole and stripped T1w and FLAIR scans."""
    scans = [
        ("T1w", real.image_of(real.CHILD, "T1w")),
        ("T1w", real.image_of(real.CLINICAL[2], "T1w")),
        ("FLAIR", real.image_of(real.CLINICAL[3], "FLAIR")),
        *((m, real.image_of(visit, m)) for visit in real.STRIPPED for m in ("T1w", "FLAIR")),
    ]
    outcomes = Counter()
    for (modality, image), turn in product(scans, perturb.TURNS[1:]):
        try:
            estimate_anatomy(Scan({modality: image.moved(turn)}))
            outcomes["accepted"] += 1
        except DataError as error:
            outcomes["refused by name" if "its header" in str(error) else "refused"] += 1
    print("wrong headers:", dict(outcomes))


def zero():
    """The error of the true zero after z-scoring, as a share of the brain's median."""
    errors = []
    for visit in WHOLE_HEADS:
        image, mask = real.head(visit)
        for each in (image, perturb.stripped(image, mask)[0]):
            found = true_zero(perturb.z_scored(each, mask)[0], "T1w")
            errors.append(
                (found * each.data.std() + each.data.mean()) / np.median(each.data[mask.data])
            )
    print(f"true zero: off by at most {np.abs(errors).max():.1%} in {len(errors)} images")


def alignment():
    """Errors after a known move of 20 mm and 15°, of images that were registered by others."""
    rng, errors, moves = np.random.default_rng(0), {}, 0
    for visit in real.STRIPPED:
        fine = real.image_of(visit, "FLAIR")
        inside = fine.with_data(fine.data > 0)
        for name, flair in (("1 mm", fine), ("4 mm FLAIR", perturb.sliced(fine, inside)[0])):
            for modality in ("T1w", "T2w"):
                image = real.image_of(visit, modality)
                moves += align(Scan({"FLAIR": flair, modality: image}))[1][modality].applied
                for _ in range(4):
                    axis, direction = (v / np.linalg.norm(v) for v in rng.normal(size=(2, 3)))
                    move = perturb.rigid(perturb.centre_mm(inside), 15 * axis, 20 * direction)
                    offset = align(Scan({"FLAIR": flair, modality: image.moved(move)}))[1][modality]
                    error = perturb.error_mm(offset.matrix @ move, inside)
                    errors.setdefault((name, modality), []).append(error)
    for kind, each in errors.items():
        print(*kind, f"mean error over the brain {min(each):.2f} to {max(each):.2f} mm")
    print(f"registered pairs that were moved: {moves} of 8")
    for visit in real.CLINICAL:
        scan = Scan({name: real.image_of(visit, name) for name in ("FLAIR", "T1w")})
        offset = align(scan)[1]["T1w"]
        print(
            f"{visit}: {offset.shift_mm:.1f} mm, {offset.rotation_deg:.1f}°, agreement "
            f"{offset.agreement:.2f}, applied {offset.applied}"
        )


if __name__ == "__main__":
    for part in (brain, tissues, refusals, headers, zero, alignment):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()

"""How well injected lesions sit in white matter, and how much they look like real ones.

Usage: python -m benchmarks.accuracy.lesions [placement] [safety] [realism] [limits]
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import cc3d
import numpy as np
from scipy import ndimage
from skimage import measure

from bidsgate.changes import lesions
from bidsgate.changes.lesions import Ground, Injected
from bidsgate.changes.lesions.shapes import irregular
from bidsgate.experiments.injection import survey
from bidsgate.experiments.source import Source
from bidsgate.imaging import Array, Image
from bidsgate.imaging.resample import onto
from bidsgate.storage.images import read_values
from bidsgate.storage.layout import ScanFiles
from tests.outside import DATA

WHITE = [2, 41, 7, 46, 16, 28, 60, 77, 251, 252, 253, 254, 255]
VENTRICLES, CORTEX, INFRATENTORIAL = [4, 43, 5, 44], [3, 42], [7, 8, 46, 47, 16]
BINS = {"<100": (10, 100), "100-500": (100, 500), ">500": (500, np.inf)}
KINDS = ("ellipsoid", "realistic")


def source_in(folder: Path) -> Source:
    paths = {path.name.split("_")[-1].split(".")[0]: path for path in folder.glob("anat/*.nii.gz")}
    return Source(ScanFiles.loose(dict(sorted(paths.items()))))


def injections(ground: Ground, kind: str, seeds: int, first: int = 0) -> Iterator[Injected]:
    for seed in range(first, first + seeds):
        rng = np.random.default_rng(seed)
        if kind == "ellipsoid":
            plan = lesions.draw(ground, lesions.standard(), rng)
        else:
            plan = lesions.draw(ground, lesions.realistic(12, rng), rng, irregular)
        yield lesions.apply(ground.scan, plan)


def voxels_of(labels: Array) -> Iterator[tuple[Array, ...]]:
    for index, box in enumerate(ndimage.find_objects(labels.T), 1):
        found = np.nonzero(labels.T[box] == index)
        yield tuple(part + side.start for part, side in zip(found, box, strict=True))[::-1]


def expert_mask(subject: str) -> Image:
    folder = DATA / "ms-1mm/derivatives/expert" / subject / "anat"
    mask = read_values(folder / f"{subject}_label-L_mask.nii.gz")
    return mask.with_data(mask.data > 0)


def placement() -> None:
    """Against FreeSurfer's segmentation of sub-mne, over 20 seeds."""
    source = source_in(DATA / "heads/sub-mne")
    aseg = read_values(DATA / "heads/derivatives/freesurfer/sub-mne/anat/sub-mne_dseg.nii.gz")
    aseg = onto(aseg, source.scan.primary.grid)
    offsets = np.argwhere(np.linalg.norm(np.indices((7, 7, 7)) - 3, axis=0) <= 3) - 3
    for kind in KINDS:
        inside, total, agreed = Counter(), Counter(), Counter()
        for injected in injections(survey(source), kind, 20):
            found = voxels_of(injected.label_map.data)
            for lesion, where in zip(injected.lesions, found, strict=True):
                around = aseg.data[tuple((np.transpose(where)[:, None] + offsets).T)]
                if aseg.at(lesion.centre_mm) in INFRATENTORIAL:
                    location = "infratentorial"
                elif np.isin(around, VENTRICLES).any():
                    location = "periventricular"
                else:
                    location = "juxtacortical" if np.isin(around, CORTEX).any() else "deep"
                agreed[lesion.location, location == lesion.location] += 1
                for group in ("all", lesion.location):
                    inside[group] += np.isin(aseg.data[where], WHITE).sum()
                    total[group] += len(where[0])
        shares = ", ".join(f"{name} {inside[name] / total[name]:.1%}" for name in sorted(total))
        right = sum(count for (_, same), count in agreed.items() if same)
        print(f"{kind}: voxels in white matter: {shares}")
        print(f"{kind}: location agrees for {right} of {agreed.total()}", sorted(agreed.items()))


def safety(seeds: int = 10) -> None:
    """Changed voxels outside the deepbet mask, and lesions that touch an expert's."""
    for folder in sorted(path.parent for path in DATA.glob("*/sub-*/**/anat")):
        dataset, *rest = folder.relative_to(DATA).parts
        source = source_in(folder)
        scan, ground = source.scan, survey(source)
        masks = list(Path(DATA, dataset, "derivatives/deepbet", *rest).glob("anat/*mask.nii.gz"))
        source.inputs = {"reference_brain": masks[0]} if masks else {}
        brain = source.mask("reference_brain")
        near = None
        if dataset == "ms-1mm":
            near = ndimage.maximum_filter(expert_mask(rest[0]).data, 3)
        for kind in KINDS:
            outside = touching = placed = 0
            for injected in injections(ground, kind, seeds if near is None else 3 * seeds):
                placed += len(injected.lesions)
                if near is not None:
                    touching += np.count_nonzero(np.unique(injected.label_map.data[near]))
                for name, image in scan.images.items() if brain else ():
                    changed = np.argwhere(injected.scan.images[name].data.T != image.data.T)
                    outside += np.count_nonzero(~brain.at(image.grid.to_world(changed[:, ::-1])))
            figures = f"{outside} changed voxels outside the brain" if brain else "no brain mask"
            if near is not None:
                figures = f"{touching} touch an expert lesion"
            print(f"{dataset} {' '.join(rest)} {kind}: {placed} placed, {figures}")


def outline_measures(where: tuple[Array, ...]) -> tuple[float, float]:
    """Sphericity from the marching-cubes area, and longest over shortest principal axis."""
    voxels = np.transpose(where)
    mask = np.zeros(np.ptp(voxels, axis=0) + 3, np.float32)
    mask[tuple((voxels - voxels.min(axis=0) + 1).T)] = 1
    area = measure.mesh_surface_area(*measure.marching_cubes(mask, 0.5)[:2])
    variances = np.linalg.eigvalsh(np.cov(voxels.T, bias=True) + np.eye(3) / 12)
    return np.cbrt(36 * np.pi * len(voxels) ** 2) / area, np.sqrt(variances[2] / variances[0])


def realism() -> None:
    """Shapes against the half of the expert masks that was not fitted; contrast against ms-1mm."""
    real: dict[str, list[tuple[float, float]]] = {
        "sphericity": [],
        "elongation": [],
        "contrast": [],
    }
    made: dict[str, list[tuple[float, float]]] = {name: [] for name in real}

    def add_outline(to: dict[str, list[tuple[float, float]]], where: tuple[Array, ...]) -> None:
        for name, value in zip(real, outline_measures(where), strict=False):
            to[name].append((len(where[0]), value))

    for path in sorted(DATA.glob("expert-masks/1mm/*.nii.gz"))[1::2]:
        for where in voxels_of(cc3d.connected_components(read_values(path).data, connectivity=18)):
            add_outline(real, where)
    for subject in ("sub-07", "sub-19"):
        source, expert = source_in(DATA / "ms-1mm" / subject), expert_mask(subject)
        ground = lesions.survey(source.scan, source.anatomy, expert)
        white = ground.white_matter_medians["FLAIR"]
        for where in voxels_of(cc3d.connected_components(expert.data, connectivity=18)):
            value = source.scan.primary.data[where].mean() / white - 1
            real["contrast"].append((len(where[0]), value))
        for injected in injections(ground, "realistic", 20, first=100 * int(subject[4:])):
            for where in voxels_of(injected.label_map.data):
                add_outline(made, where)
                value = injected.scan.primary.data[where].mean() / white - 1
                made["contrast"].append((len(where[0]), value))
    for name in real:
        for size, (low, high) in BINS.items():
            theirs, ours = ([x for v, x in each[name] if low <= v < high] for each in (real, made))
            (a, b, c), (d, e, f) = (np.percentile(each, [25, 50, 75]) for each in (theirs, ours))
            verdict = "met" if a <= e <= c and f - d >= (c - a) / 2 else "MISSED"
            print(
                f"{name} {size}: real {b:.3f} ({a:.3f} to {c:.3f}, n={len(theirs)}), "
                f"injected {e:.3f} ({d:.3f} to {f:.3f}, n={len(ours)}): {verdict}"
            )


if __name__ == "__main__":
    for part in sys.argv[1:] or ("placement", "safety", "realism", "limits"):
        globals()[part]()

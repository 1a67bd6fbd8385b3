"""How well injected lesions sit in white matter, and how much they look like real ones.

Usage: python -m benchmarks.accuracy.lesions [PART ...]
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

from bidsgate.engine.source import Source
from bidsgate.experiments.limits.fit import fit_limits
from bidsgate.imaging import Array, Image, Scan
from bidsgate.imaging.anatomy import estimate_anatomy
from bidsgate.imaging.resample import resample_like
from bidsgate.injection.cases import build_placement_map
from bidsgate.results.injection import LOCATIONS
from bidsgate.storage.images import read_values
from bidsgate.storage.layout import ScanFiles
from bidsgate.transforms import lesions
from bidsgate.transforms.host import Host
from bidsgate.transforms.lesions import Injected, PlacementMap
from bidsgate.transforms.lesions.shapes import irregular
from tests.outside import DATA

WHITE = [2, 41, 7, 46, 16, 28, 60, 77, 251, 252, 253, 254, 255]
VENTRICLES, CORTEX, INFRATENTORIAL = [4, 43, 5, 44], [3, 42], [7, 8, 46, 47, 16]
BINS = {"<100": (10, 100), "100-500": (100, 500), ">500": (500, np.inf)}
KINDS = ("ellipsoid", "realistic")


def source_in(folder: Path) -> Source:
    paths = {path.name.split("_")[-1].split(".")[0]: path for path in folder.glob("anat/*.nii.gz")}
    return Source(ScanFiles.loose(dict(sorted(paths.items()))))


def injections(
    placement_map: PlacementMap, kind: str, seeds: int, first: int = 0
) -> Iterator[Injected]:
    for seed in range(first, first + seeds):
        rng = np.random.default_rng(seed)
        if kind == "ellipsoid":
            plan = lesions.draw(placement_map, lesions.standard(), rng)
        else:
            plan = lesions.draw(placement_map, lesions.realistic(12, rng), rng, irregular)
        yield lesions.apply(placement_map.host.scan, plan)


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
    aseg = resample_like(aseg, source.scan.primary.grid)
    offsets = np.argwhere(np.linalg.norm(np.indices((7, 7, 7)) - 3, axis=0) <= 3) - 3
    for kind in KINDS:
        inside, total, agreed = Counter(), Counter(), Counter()
        for injected in injections(build_placement_map(source), kind, 20):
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


def safety(seeds: int = 2) -> None:
    """Changed voxels outside the deepbet mask, on every scan that has one."""
    for folder in sorted(path.parent for path in DATA.glob("*/sub-*/**/anat")):
        dataset, *rest = folder.relative_to(DATA).parts
        if dataset == "ms-1mm":  # stripped already
            continue
        source = source_in(folder)
        masks = list(Path(DATA, dataset, "derivatives/deepbet", *rest).glob("anat/*mask.nii.gz"))
        source.inputs = {"reference_brain": masks[0]} if masks else {}
        scan, placement_map, brain = (
            source.scan,
            build_placement_map(source),
            source.mask("reference_brain"),
        )
        outside, places = 0, Counter()
        for injected in (each for kind in KINDS for each in injections(placement_map, kind, seeds)):
            places.update(lesion.location for lesion in injected.lesions)
            for name, image in scan.images.items() if brain else ():
                changed = np.flatnonzero(injected.scan.images[name].data.T != image.data.T)
                voxels = np.transpose(np.unravel_index(changed, image.grid.shape, order="F"))
                outside += np.count_nonzero(~brain.at(image.grid.to_world(voxels)))
        found = f"{outside} changed voxels outside the brain" if brain else "no brain mask"
        print(*rest, f"{places.total()} of {24 * seeds} placed, {found}", sorted(places.items()))


def avoidance(seeds: int = 20) -> None:
    """Injected lesions on the experts' lesions of ms-1mm, when no mask of those is given."""
    for subject in ("sub-07", "sub-19"):
        placement_map, expert = (
            build_placement_map(source_in(DATA / "ms-1mm" / subject)),
            expert_mask(subject).data,
        )
        places = np.nonzero(expert), np.nonzero(ndimage.maximum_filter(expert, 3))
        for kind in KINDS:
            counts = np.zeros(3, int)
            for injected in injections(placement_map, kind, seeds, first=100):
                hit = [np.count_nonzero(np.unique(injected.label_map.data[p])) for p in places]
                counts += [len(injected.lesions), *hit]
            print(subject, kind, "{} placed, {} overlap, {} overlap or adjoin".format(*counts))


def lone_t1w(seeds: int = 8) -> None:
    """The same with only the T1w given. A lesion that is a tenth an expert's is not recoverable."""
    for folder in sorted([*DATA.glob("ms-1mm/sub-*"), *DATA.glob("ms-catania/sub-*")]):
        source = Source(ScanFiles.loose({"T1w": next(folder.glob("anat/*_T1w.nii.gz"))}))
        masks = folder.parent / "derivatives/expert" / folder.name
        expert = read_values(next(masks.glob("anat/*.nii.gz"))).data > 0
        shares = [
            expert[where].mean()
            for injected in injections(build_placement_map(source), "ellipsoid", seeds, first=200)
            for where in voxels_of(injected.label_map.data)
        ]
        print(folder.name, f"{len(shares)} placed, {np.sum(np.greater(shares, 0.1))} over a tenth")


def balance(seeds: int = 10) -> None:
    """Where each size goes in sub-19, whose ventricles are large and white matter is bright."""
    placement_map = build_placement_map(source_in(DATA / "ms-1mm/sub-19"))
    places = Counter()
    for seed in range(seeds):
        plan = lesions.draw(placement_map, lesions.standard(), np.random.default_rng(seed))
        places.update((each.nominal_volume_mm3, each.location) for each in plan.lesions)
    for volume in sorted({volume for volume, _ in places}):
        print(volume, {location: places[volume, location] for location in LOCATIONS})


def bias() -> None:
    """White matter's level under a known bias field, over what it is without one."""
    for folder in ("ms-1mm/sub-07", "ms-tabriz/sub-02"):
        flair = source_in(DATA / folder).scan.primary
        x, y, _ = np.ix_(*(np.linspace(-1, 1, n, dtype=np.float32) for n in flair.grid.shape))
        fields = {"none": 1, "ramp": np.exp(0.6 * y), "bowl": np.exp(0.3 * x - 0.6 * (x**2 + y**2))}
        levels = {}
        for name, field in fields.items():
            gain = flair.with_data(field * np.ones_like(flair.data))
            scan = Scan({"FLAIR": flair.with_data(flair.data * gain.data)})
            host = Host(scan, estimate_anatomy(scan))
            if name == "none":
                white_mm = host.grid.to_world(np.argwhere(host.likely_white > 0.8)[::50])
            voxels = host.grid.to_voxels(white_mm).T.astype(np.float32)
            levels[name] = host.levels["FLAIR"].at(voxels) / gain.at(white_mm)
            print(folder, name, np.percentile(levels[name] / levels["none"], [2, 98]).round(2))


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
        placement_map = lesions.build_placement_map(Host(source.scan, source.anatomy, expert))
        white = placement_map.host.intensities.white_matter_medians["FLAIR"]
        for where in voxels_of(cc3d.connected_components(expert.data, connectivity=18)):
            value = source.scan.primary.data[where].mean() / white - 1
            real["contrast"].append((len(where[0]), value))
        for injected in injections(placement_map, "realistic", 20, first=100 * int(subject[4:])):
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


def limits() -> None:
    """Fitted limits of tools that keep every label above a volume, on one real scan's cases."""
    placement_map, rng = (
        build_placement_map(source_in(DATA / "ms-1mm/sub-07")),
        np.random.default_rng(0),
    )
    cases = [lesions.graded(64, (5, 1500), (0.1, 0.8), rng) for _ in range(2)]
    plans = [lesions.draw(placement_map, each, rng, irregular, keep_faint=True) for each in cases]
    made = [
        lesion for plan in plans for lesion in lesions.apply(placement_map.host.scan, plan).lesions
    ]
    nominal, label, contrast = np.transpose(
        [(e.nominal_volume_mm3, e.label_volume_mm3, e.contrasts["FLAIR"]) for e in made]
    )
    for limit in (10, 20, 50, 100, 300, 800):
        for faintest in (0, 0.3):
            found = (label >= limit) & (contrast > faintest)
            fitted = fit_limits(nominal, contrast, found, [0] * len(made), 0.5).limit_mm3(0.5)
            print(f"limit {limit}, contrast over {faintest}:", *np.round(fitted, 1), end=" ")
            print(f"({fitted[0] / limit - 1:+.1%})")


def coverage() -> None:
    """How often the interval holds the 50 % limit of a simulated tool with a soft limit."""
    for subjects, spread, runs in ((1, 0.0, 200), (5, 0.4, 40)):
        held = 0
        for seed in range(runs):
            rng = np.random.default_rng(seed)
            asked = [
                r for _ in range(subjects) for r in lesions.graded(128, (5, 1500), (0.1, 0.8), rng)
            ]
            volume, contrast = np.transpose([(r.volume_mm3, r.contrasts["FLAIR"]) for r in asked])
            owner = np.repeat(range(subjects), 128)
            own = spread * rng.normal(size=subjects)[owner]
            log_odds = 3 * (np.log(volume / 40) + own) + 2 * np.log(contrast / 0.5)
            found = rng.logistic(size=len(asked)) < log_odds
            _, low, high = fit_limits(volume, contrast, found, owner.tolist(), 0.5).limit_mm3(0.5)
            held += low <= 40 <= high
        print(f"{subjects} subjects: {held} of {runs} intervals hold the true limit")


_PARTS = (placement, balance, safety, avoidance, lone_t1w, bias, realism, limits, coverage)
PARTS = {part.__name__: part for part in _PARTS}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()

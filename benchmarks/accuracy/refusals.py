"""Which scans is `virtual` refused for? Real ones, and real ones with simulated disease.

Usage: python -m benchmarks.accuracy.refusals [real] [simulated]
"""

import sys

import numpy as np

from bidsgate.engine.source import Source
from bidsgate.imaging import Image, Scan
from bidsgate.imaging.anatomy import estimate_anatomy
from bidsgate.imaging.axis_aligned import lattice
from bidsgate.imaging.morphology import distance_mm
from bidsgate.imaging.resample import resample_like
from bidsgate.storage.layout import ScanFiles
from bidsgate.transforms.host import Host
from bidsgate.transforms.host.fields import blurred, scatter, voxel_means
from bidsgate.transforms.host.large_lesions import asymmetries, find_large_lesion
from tests.outside import DATA

DATASETS = ("glioma", "ms-1mm", "ms-catania", "ms-tabriz", "ms-clinical", "heads", "child")
DEEP, SURFACE = (30, -15, 30), (-52, -12, 15)  # MNI, mm
FLUID = {"FLAIR": 0.15, "T1w": 0.25}  # of white matter's level


def read_scan(folder):
    paths = {path.name.split("_")[-1].split(".")[0]: path for path in folder.glob("anat/*.nii.gz")}
    paths.pop("T2w", None)
    return Source(ScanFiles.loose(dict(sorted(paths.items())))).scan


def survey(scan):
    return Host(scan, estimate_anatomy(scan))


def show(name, scan):
    host = survey(scan)
    mass, cavity = asymmetries(host)
    found = find_large_lesion(host)
    verdict = f"{found.side} {found.kind}" if found else "accepted"
    print(f"{name}: mass {mass.volume_ml:.1f} ml, cavity {cavity.volume_ml:.1f} ml; {verdict}")


def real():
    for dataset in DATASETS:
        for anat in sorted((DATA / dataset).glob("sub-*/**/anat")):
            scan = read_scan(anat.parent)
            show(anat.parent.relative_to(DATA), scan)
            if dataset == "glioma":
                show("  its FLAIR alone", Scan({"FLAIR": scan.primary}))


def nearest(host, centre_mm, volume_ml):
    """So much of the brain as lies nearest to a point of MNI space."""
    apart_mm = np.linalg.norm(host.inner_mni_mm.T - centre_mm, axis=1)
    chosen = host.inner[np.argsort(apart_mm)[: 1000 * volume_ml]]
    return scatter(host.grid.shape, chosen, np.ones(1, bool))


def replaced(host, regions, slice_mm=None):
    """The main image alone, with each (mask, share of white matter's level) put in, in turn."""
    name, image = host.scan.truth_channel, host.scan.primary
    level, data = host.levels[name].median, image.data
    noise = np.random.default_rng(0).normal(0, 0.04, data.shape)
    for mask, share in regions:
        weights = voxel_means(Image(blurred(mask, 0.7), host.grid), image.grid)
        data = data + weights * (level * np.abs(share + noise) - data)
    changed = image.with_data(np.asfortranarray(data, np.float32))
    if slice_mm:
        fine = resample_like(changed, host.grid, "linear")
        shape = np.array(host.grid.shape) // (1, 1, slice_mm)
        thick = lattice(shape, (1, 1, slice_mm), (0, 0, (slice_mm - 1) / 2)).moved(host.grid.affine)
        changed = Image(voxel_means(fine.with_data(fine.data * host.brain), thick), thick)
    return Scan({name: changed})


def aged(host, left_mm, right_mm):
    """Ventricles wider by so much on each side, and confluent lesions around them."""
    is_left = scatter(host.grid.shape, host.inner, host.inner_mni_mm[0] < 0)
    beyond_mm = distance_mm(host.ventricles) - np.where(is_left, left_mm, right_mm)
    uneven = blurred(np.random.default_rng(1).normal(size=host.grid.shape).astype("f4"), 5.0)
    lesions = (beyond_mm < 10 + 4 * uneven / uneven.std()) & host.allowed & (beyond_mm > 0)
    return [(lesions, 1.45), ((beyond_mm <= 0) & host.brain, FLUID["FLAIR"])]


def simulated():
    for folder in ("ms-1mm/sub-07", "ms-tabriz/sub-02", "heads/sub-colin"):
        host = survey(read_scan(DATA / folder))
        fluid = FLUID[host.scan.truth_channel]
        print(folder)
        for place, centre_mm in (("deep", DEEP), ("at the surface", SURFACE)):
            for volume_ml in (15, 30, 100):
                core = nearest(host, centre_mm, volume_ml)
                show(f"  cavity of {volume_ml} ml, {place}", replaced(host, [(core, fluid)]))
                if "FLAIR" in host.scan.images:
                    stroke = replaced(host, [(core & ~host.fluid, 1.45)])
                    show(f"  stroke of {volume_ml} ml, {place}", stroke)
        if "FLAIR" not in host.scan.images:
            continue
        scar, hollow = nearest(host, SURFACE, 40), nearest(host, SURFACE, 20)
        show("  old stroke of 40 ml", replaced(host, [(scar, 1.45), (hollow, fluid)]))
        for widths_mm in ((3, 3), (6, 3), (8, 4)):
            regions = aged(host, *widths_mm)
            load_ml, ventricles_ml = (mask.sum() / 1000 for mask, _ in regions)
            name = f"{load_ml:.0f} ml of lesions, ventricles of {ventricles_ml:.0f} ml {widths_mm}"
            show(f"  old age at 8 mm: {name}", replaced(host, regions, 8))


if __name__ == "__main__":
    for part in sys.argv[1:] or ("real", "simulated"):
        {"real": real, "simulated": simulated}[part]()

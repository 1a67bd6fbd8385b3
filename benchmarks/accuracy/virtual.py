"""Do virtual patients rank and score tools as expert masks do?

Run as `python -m benchmarks.accuracy.virtual [PLOT.svg]`, with scikit-learn and matplotlib.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from benchmarks.accuracy.virtual_tools import TOOLS, Flair, train
from bidsgate.blas import pin_kernels
from bidsgate.engine.source import scan_seed
from bidsgate.imaging import Image, Scan
from bidsgate.imaging.anatomy import estimate_anatomy
from bidsgate.imaging.axis_aligned import lattice
from bidsgate.imaging.grid import bounding_box
from bidsgate.injection.virtual import judged, load_mm3, score_lesions
from bidsgate.metrics import dice
from bidsgate.settings.virtual import VirtualTruthSettings
from bidsgate.storage.images import read_image, read_values
from bidsgate.transforms import virtual
from bidsgate.transforms.host import Host
from tests.outside import DATA

PATIENTS = ("sub-07", "sub-19")
SEEDS = range(5)
SERIES = {"1 mm, T1w and FLAIR": (1, ("T1w", "FLAIR")), "3 mm, FLAIR alone": (3, ("FLAIR",))}


@dataclass
class Patient:
    scan: Scan
    expert: Image

    @classmethod
    def read(cls, name, slice_mm, modalities):
        root = DATA / "ms-1mm"
        mask = read_values(root / f"derivatives/expert/{name}/anat/{name}_label-L_mask.nii.gz")
        images = {
            each: read_image(root / f"{name}/anat/{name}_{each}.nii.gz") for each in modalities
        }
        box = bounding_box(images["FLAIR"].data, 6)
        scan = Scan({each: thick(image.crop(box), slice_mm) for each, image in images.items()})
        expert = thick(mask.crop(box), slice_mm)
        return cls(scan, expert.with_data(expert.data >= 0.5))


def thick(image, slices):
    """The means of so many axial slices at a time."""
    x, y, z = image.grid.shape
    data = image.data[..., : z - z % slices].reshape(x, y, -1, slices).mean(3, np.float32)
    within = lattice(data.shape, (1, 1, slices), (0, 0, (slices - 1) / 2))
    return Image(np.asfortranarray(data), within.moved(image.grid.affine))


def flair_of(scan):
    return Flair(scan.primary.data, scan.primary.grid.spacing_mm)


def scores(flair, models, truth, zone):
    """Each tool's Dice and lesion F1."""
    rows = []
    for tool in TOOLS.values():
        mask = truth.with_data(np.asfortranarray(tool(flair, models)))
        f1 = score_lesions(mask, truth, zone).values["lesion_f1"]
        rows.append((dice(judged(mask.data, zone.data), truth.data), f1))
    return np.array(rows)


def virtual_patients(name, scan):
    host = Host(scan, estimate_anatomy(scan))
    load = load_mm3(host, VirtualTruthSettings())
    for seed in SEEDS:
        rng = np.random.default_rng(scan_seed(name, seed))
        plan = virtual.draw(host, virtual.shipped_maps(), load, rng, int(rng.integers(2**16)))
        yield virtual.apply(host, plan)


def measure(slice_mm, modalities):
    """Expert scores (patient × tool × figure), and virtual ones (the same for each seed)."""
    patients = [Patient.read(name, slice_mm, modalities) for name in PATIENTS]
    flairs = [flair_of(each.scan) for each in patients]
    trained = [train(flair, each.expert.data) for flair, each in zip(flairs, patients, strict=True)]
    real, made = [], []
    for name, patient, flair, models in zip(PATIENTS, patients, flairs, trained[::-1], strict=True):
        expert = patient.expert
        real.append(scores(flair, models, expert, expert.with_data(np.zeros_like(expert.data))))
        made.append([])
        facts = []
        for each in virtual_patients(name, patient.scan):
            truth, zone = expert.with_data(each.labels["FLAIR"].data > 0), each.unjudged["FLAIR"]
            made[-1].append(scores(flair_of(each.scan), models, truth, zone))
            perfect = dice(judged(truth.data | expert.data, zone.data), truth.data)
            facts.append(
                (truth.data.sum() * slice_mm / 1e3, zone.data.sum() * slice_mm / 1e3, perfect)
            )
        load, zone_ml, perfect = np.transpose(facts)
        print(
            f"  {name}: expert's load {expert.data.sum() * slice_mm / 1e3:.1f} ml, virtual "
            f"{load.mean():.1f} ml, zone {zone_ml.mean():.0f} ml; perfect tool {perfect.min():.2f}"
        )
    return np.array(real), np.array(made).swapaxes(0, 1)


def report(real, made):
    groups = {"both": slice(None)} | {name: [i] for i, name in enumerate(PATIENTS)}
    for figure, title in enumerate(("Dice", "lesion F1")):
        for name, which in groups.items():
            truth, seeds = real[which, :, figure].mean(0), made[:, which][..., figure].mean(1)
            ranks = [spearmanr(truth, each).statistic for each in seeds]
            print(
                f"  {title}, {name}: one seed's Spearman {np.mean(ranks):.3f} (least "
                f"{min(ranks):.3f}), error {np.abs(seeds - truth).mean():.3f} (most "
                f"{np.abs(seeds - truth).mean(1).max():.3f}); five seeds' "
                f"{spearmanr(truth, seeds.mean(0)).statistic:.3f}, "
                f"{np.abs(seeds.mean(0) - truth).mean():.3f}; bias {(seeds - truth).mean():+.3f}"
            )


def plot(measured, path):
    import matplotlib.pyplot as plt

    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9}
    figure, axes = plt.subplots(2, 3, figsize=(9, 6), sharex=True, sharey=True, layout="tight")
    groups = {"Mean of both patients": slice(None)} | {n: [i] for i, n in enumerate(PATIENTS)}
    for row, title in enumerate(("Dice", "lesion F1")):
        for plane, (name, which) in zip(axes[row], groups.items(), strict=True):
            plane.axline((0, 0), slope=1, color="0.7", linewidth=1)
            for marker, (series, (real, made)) in zip("o^", measured.items(), strict=True):
                seeds = made[:, which][..., row].mean(1)
                spread = seeds.mean(0) - seeds.min(0), seeds.max(0) - seeds.mean(0)
                x = real[which, :, row].mean(0)
                plane.errorbar(
                    x, seeds.mean(0), np.abs(spread), fmt=marker, ms=3.5, lw=0.7, label=series
                )
            plane.set(title=name, xlabel=f"Expert {title}", xlim=(0, 0.9), ylim=(0, 0.9))
        axes[row, 0].set_ylabel(f"Virtual {title}")
    axes[0, 0].legend(frameon=False, loc="upper left")
    figure.savefig(path, metadata={"Date": None})


def main():
    pin_kernels()
    measured = {}
    for series, settings in SERIES.items():
        print(series)
        measured[series] = measure(*settings)
        report(*measured[series])
    for path in sys.argv[1:]:
        plot(measured, Path(path))


if __name__ == "__main__":
    main()

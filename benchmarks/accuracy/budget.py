"""What a `--budget` loses against the whole suite: python -m benchmarks.accuracy.budget DICE.json

Three thresholds segment every corrupted FLAIR of ms-clinical, in memory, and their Dice on the
injected lesions is kept in the file. Each deal of severities then takes its cases from those.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nib
import numpy as np
from scipy import ndimage

from benchmarks.harness import DATA
from bidsgate.engine.source import Source, scan_seed
from bidsgate.experiments.robustness import corruptions
from bidsgate.experiments.robustness.breaks import BREAKS_BELOW, LEAST_DICE
from bidsgate.experiments.robustness.degradation import summarise
from bidsgate.experiments.robustness.design import (
    condition_of,
    dealt,
    in_dealt_order,
    in_suite_order,
)
from bidsgate.experiments.robustness.options import CORRUPTIONS, SEVERITIES, RobustnessSettings
from bidsgate.experiments.robustness.records import CaseScore, RobustnessScore
from bidsgate.experiments.robustness.search import next_trial
from bidsgate.imaging.grid import bounding_box
from bidsgate.imaging.morphology import dilate, erode
from bidsgate.imaging.resample import resample_like
from bidsgate.injection.cases import inject_default
from bidsgate.results.base import Interval, ScanResult
from bidsgate.storage.layout import ScanFiles

TOOLS = ("1.25 × median", "median + 2.5 SD", "1.4 × median")
DEALS = 10
BUDGETS = {
    "13": {"corrupted_cases": 11},
    "24, dealt": {"corrupted_cases": 22},
    "24, searched": {"corrupted_cases": 11, "searched_cases": 11},
    "35, dealt": {"corrupted_cases": 33},
    "35, searched": {"corrupted_cases": 11, "searched_cases": 22},
}


def segment(image, brain):
    box = bounding_box(brain)
    smooth = ndimage.gaussian_filter(image.data[box], 0.7 / image.grid.spacing_mm)
    low, median, high = np.percentile(smooth[brain[box]][::7], [25, 50, 75])
    for cut in (1.25 * median, median + 2.5 * (high - low) / 1.35, 1.4 * median):
        mask = np.zeros_like(brain)
        mask[box] = (smooth > cut) & brain[box]
        yield mask


def whole_suite(path, folder):
    """Each tool's Dice by condition, at half the resolution in the plane."""
    coarse = folder / path.name
    nib.load(path).slicer[::2, ::2].to_filename(coarse)
    source = Source(ScanFiles.loose({"FLAIR": coarse}), scan_seed(path.name[:-13], 0))
    injected = inject_default(source)
    scan, grid = injected.scan, injected.scan.primary.grid
    truth = injected.label_map.data != 0
    brain = erode(resample_like(source.anatomy.brain, grid).data, 6, grid.spacing_mm)
    anyway = [dilate(mask, 2, grid.spacing_mm) for mask in segment(source.scan.primary, brain)]

    def dice(plan):
        def moved(mask):
            return corruptions.move_mask(scan.primary.with_data(mask), plan).data if plan else mask

        image, true = (corruptions.apply(scan, plan) if plan else scan).primary, moved(truth)
        for mask, near in zip(segment(image, moved(brain)), anyway, strict=True):
            counted = mask & (true | ~moved(near))
            yield 2 * np.sum(counted & true) / (counted.sum() + true.sum()) if true.any() else None

    plans = {
        f"{name}{severity}": corruptions.draw(scan, source.rng("robustness", name), name, severity)
        for name, severity in dealt(RobustnessSettings(), 0)
    }
    return {condition: list(dice(plan)) for condition, plan in {"clean": None, **plans}.items()}


def chosen(dice, tool, settings, rank):
    """A scan's cases: those that are dealt, and those that a search then asks for."""
    least = max(BREAKS_BELOW * (dice["clean"][tool] or 1), LEAST_DICE)

    def breaks(trial):
        found = dice[condition_of(*trial)][tool]
        return found is not None and found < least

    broke = {trial: breaks(trial) for trial in dealt(settings, rank)}
    for _ in range(settings.searched_cases):
        trial = next_trial(in_dealt_order(settings, rank), broke)
        broke[trial] = breaks(trial)
    return in_suite_order(broke)


def summary(table, tool, settings, ranks):
    def case(dice, name, severity):
        condition = f"{name}{severity}" if name else "clean"
        fixed = {"outcome": "scored", "hd95_mm": None, "truth_mm3": 1, "predicted_mm3": 1}
        known = {"condition": condition, "corruption": name, "severity": severity}
        return CaseScore(**fixed, **known, dice=dice[condition][tool])

    results = []
    for (scan, dice), rank in zip(table.items(), ranks, strict=True):
        cases = [
            case(dice, *each) for each in [(None, 0), *chosen(dice, tool, settings, int(rank))]
        ]
        suite = dict.fromkeys(CORRUPTIONS, SEVERITIES)
        score = RobustnessScore(
            truth="lesions", grid="FLAIR", cases=cases, failures=[], suite=suite
        )
        results.append(
            ScanResult(subject=scan[:6], scan=scan, cases_digest="", seed=0, score=score)
        )
    return summarise(results).by_corruption


def errors(table, tool, whole, seed, runs):
    """For each corruption: the error of the loss, whether holds_to is right, and the interval's."""
    ranks = np.random.default_rng(seed).permutation(len(table))
    part = summary(table, tool, RobustnessSettings(seed=seed, **runs), ranks)
    for name, curve in part.items():
        true, estimate = whole[name].dice_degradation, curve.dice_degradation
        found = curve.intervals.get(
            "dice_degradation", Interval(low=estimate, high=estimate, over="cases")
        )
        near = curve.holds_to == whole[name].holds_to
        yield (
            abs(curve.dice_degradation - true),
            near,
            found.low <= true <= found.high,
            found.high - found.low,
        )


def show(label, tool, tables, seeds, runs):
    deals = []
    for table in tables:
        whole = summary(table, tool, RobustnessSettings(), range(len(table)))
        deals += [list(errors(table, tool, whole, seed, runs)) for seed in range(seeds)]
    error, near, covered, width = np.array(deals).T
    near = near.sum(axis=0)
    print(
        f"{label}: loss off by {error.mean():.3f} (worst deal {error.mean(axis=0).max():.3f}); "
        f"holds_to right for {near.mean():.1f} of 11 (worst {near.min():.0f}); "
        f"intervals {width.mean():.2f} wide hold {covered.mean():.0%}"
    )


if __name__ == "__main__":
    if not (kept := Path(sys.argv[1])).exists():
        scans = sorted(DATA.glob("ms-clinical/sub-*/*/anat/*_FLAIR.nii.gz"))
        with TemporaryDirectory() as folder:
            suites = {path.name[:-13]: whole_suite(path, Path(folder)) for path in scans}
        kept.write_text(json.dumps(suites))
    table = json.loads(kept.read_text())
    alone = [{scan: table[scan]} for scan in table]
    for budget, runs in BUDGETS.items():
        for tool, name in enumerate(TOOLS):
            show(f"{budget}; {name}, all scans", tool, [table], DEALS, runs)
            show(f"{budget}; {name}, one scan", tool, alone, 1, runs)

"""Do tuning, ranking, suspect scans and a few labels agree with the experts of ten patients?

Run as `python -m benchmarks.accuracy.choosing WORK_FOLDER`, with scikit-learn and PyTorch.
"""

import sys
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.accuracy import choosing_suspects
from benchmarks.accuracy.choosing_study import MODELS, Cohort, prepared
from benchmarks.harness import afresh
from bidsgate import api
from bidsgate.engine.saved import read_findings
from bidsgate.experiments.virtual.corrected import CORRECTED_DICE, UNLABELLED_DICE
from bidsgate.experiments.virtual.sweeping import SIZES_MM3, THRESHOLDS
from bidsgate.metrics.sweep import sweep
from bidsgate.storage.images import read_values

DEFAULT = THRESHOLDS.index(0.5), 0
PLANTED_IN = ("trees", "unet2400")


@dataclass
class Trial:
    """One tool on one cohort."""

    cohort: Cohort
    tool: str
    card: Any
    scores: Any
    expert: dict[str, np.ndarray]
    """Dice and lesion F1 against the experts, by scan, threshold and size."""

    @classmethod
    def run(cls, cohort, tool):
        card = cohort.card(tool, tune=True)
        scores = read_findings(cohort.out / f"{tool}_segcard.json").scores["virtual"]
        dice, lesion_f1 = expert_sweeps(cohort, tool)
        return cls(cohort, tool, card, scores, {"dice": dice, "lesion_f1": lesion_f1})

    def tuned(self, group="tuned"):
        found = self.card.evidence["virtual"][group]
        return THRESHOLDS.index(found["threshold"]), SIZES_MM3.index(found["min_mm3"])


def expert_sweeps(cohort, tool):
    path = cohort.work / f"expert-{cohort.name}-{tool}.npy"
    if not path.exists():
        swept = []
        for subject in cohort.subjects:
            truth = cohort.expert(subject)
            chances = read_values(cohort.output(tool, subject, "clean")).data
            masks = truth.data, np.zeros_like(truth.data)
            swept.append(sweep(chances, *masks, truth.grid.spacing_mm, THRESHOLDS, SIZES_MM3))
        np.save(path, np.swapaxes(swept, 0, 1))
    return np.load(path)


def measure_tuning(trials):
    for figure, group in (("dice", "tuned"), ("lesion_f1", "tuned_for_f1")):
        rows = []
        for trial in trials:
            means, (row, column) = trial.expert[figure].mean(axis=0), trial.tuned(group)
            rows.append((means[DEFAULT], means[row, column], means.max()))
            setting = f"{THRESHOLDS[row]}, {SIZES_MM3[column]:g} mm³"
            print(f"  {trial.cohort.name} {trial.tool}: {setting}; {np.round(rows[-1], 3)}")
        default, tuned, best = np.transpose(rows)
        print(
            f"Expert {figure}: default {default.mean():.3f}, tuned {tuned.mean():.3f}, best "
            f"{best.mean():.3f}; most lost to the default {(default - tuned).max():.3f}, "
            f"to the best {(best - tuned).max():.3f}"
        )


def measure_ranking(cohort, trials):
    cards = [cohort.out / f"{trial.tool}_segcard.json" for trial in trials]
    for tuned in (False, True):
        expert = {
            trial.tool: trial.expert["dice"].mean(axis=0)[trial.tuned() if tuned else DEFAULT]
            for trial in trials
        }
        top = api.rank(*cards, out=cohort.out / "rank", tuned=tuned).tools[0].pipeline
        behind = max(expert.values()) - expert[top]
        print(f"  {cohort.name}, tuned {tuned}: {top} leads, {behind:.3f} behind the experts' best")


def measure_scatter(trials):
    """The pooled SD of the scans' errors within a cohort, from which the correction starts."""
    variances, degrees = [], []
    for trial in trials:
        virtual = [result.score.dice for result in trial.scores.results]
        variances.append(np.var(trial.expert["dice"][:, *DEFAULT] - virtual, ddof=1))
        degrees.append(len(virtual) - 1)
    print(f"  single scans scatter by {np.sqrt(np.average(variances, weights=degrees)):.3f}")


def measure_few_labels(trials, labelled):
    """Every choice of so many labelled patients, against the expert Dice of the others."""
    errors, held, widths = defaultdict(list), defaultdict(list), defaultdict(list)
    for trial in trials:
        expert = trial.expert["dice"][:, *DEFAULT]
        virtual = np.array([result.score.dice for result in trial.scores.results])
        for chosen in combinations(range(len(expert)), labelled):
            others = np.setdiff1d(range(len(expert)), chosen)
            if not len(others):
                continue
            results = list(trial.scores.results)
            for place in chosen:
                score = results[place].score.model_copy(update={"expert_dice": expert[place]})
                results[place] = results[place].model_copy(update={"score": score})
            truth = expert[others].mean()
            errors["virtual Dice of the others"].append(abs(virtual[others].mean() - truth))
            errors["virtual Dice of the cohort"].append(abs(virtual.mean() - truth))
            errors["the labels alone"].append(abs(expert[list(chosen)].mean() - truth))
            for figure in (UNLABELLED_DICE, CORRECTED_DICE):
                found = figure.pool(results)
                errors[figure.key].append(abs(found.value - truth))
                held[figure.key].append(found.interval.low <= truth <= found.interval.high)
                widths[figure.key].append(found.interval.high - found.interval.low)
    for name, own in errors.items():
        line = f"  {labelled} labelled, {name}: error {np.mean(own):.3f} in {len(own)} draws"
        if name in held:
            line += f"; held in {np.mean(held[name]):.0%}, {np.mean(widths[name]):.2f} wide"
        print(line)


def measure_suspects(trials):
    """An output is sound from an expert Dice of 0.2, and has failed under 0.05."""
    listed = defaultdict(list)
    for trial in trials:
        suspects = trial.card.evidence["untouched"]["suspects"]
        reasons = {each["scan"]: each["reason"] for each in suspects}
        for subject, dice in zip(
            trial.cohort.subjects, trial.expert["dice"][:, *DEFAULT], strict=True
        ):
            quality = ("failed", "poor", "sound")[np.searchsorted([0.05, 0.2], dice)]
            listed[quality].append(subject in reasons)
            if subject in reasons:
                print(f"    {trial.tool} on {subject}, Dice {dice:.2f}: {reasons[subject]}")
    for quality, own in listed.items():
        print(f"  {quality}: {sum(own)} of {len(own)} listed")
    rng, faults = np.random.default_rng(0), defaultdict(Counter)
    for trial in trials:
        if trial.tool in PLANTED_IN:
            for kind, fault in choosing_suspects.planted(
                trial.cohort, trial.tool, trial.scores, rng
            ):
                faults[kind][fault] += 1
    for kind, own in faults.items():
        print(f"  {kind}: {own.total() - own[None]} of {own.total()} listed, as {dict(own)}")


def measure_speed(cohort, tool):
    """CPU seconds of the group level, with nothing kept from an earlier run."""
    seconds = []
    for tune in (False, True):
        afresh(cohort.out)
        start = time.process_time()
        cohort.card(tool, tune=tune)
        seconds.append(time.process_time() - start)
    print(f"  {cohort.name} {tool}: {seconds[0]:.1f} s, and {seconds[1]:.1f} s with --tune")


def main():
    work = Path(sys.argv[1])
    work.mkdir(parents=True, exist_ok=True)
    cohorts = prepared(work)
    trials = [Trial.run(cohort, tool) for cohort in cohorts for tool in MODELS]
    measure_tuning(trials)
    print("Ranking")
    for cohort in cohorts:
        measure_ranking(cohort, [trial for trial in trials if trial.cohort == cohort])
    print("A few labels")
    measure_scatter(trials)
    for labelled in (1, 2):
        measure_few_labels(trials, labelled)
    print("Suspect scans")
    measure_suspects(trials)
    choosing_suspects.measure_other_kinds(np.random.default_rng(0))
    print("Speed")
    measure_speed(cohorts[0], "unet2400")
    measure_speed(cohorts[1], "unet300")


if __name__ == "__main__":
    main()

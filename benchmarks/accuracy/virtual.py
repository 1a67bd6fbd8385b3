"""Do virtual patients rank and score tools as expert masks do, on a scanner that is left out?

Run as `python -m benchmarks.accuracy.virtual`, with PyTorch, scikit-learn and matplotlib.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from benchmarks.accuracy.virtual_cohorts import COHORTS, lesion_network, patients, tool_models
from benchmarks.accuracy.virtual_tools import TOOLS
from bidsgate.engine.source import scan_seed
from bidsgate.injection.virtual import judged, load_mm3, score_lesions
from bidsgate.metrics import dice
from bidsgate.settings.virtual import VirtualTruthSettings
from bidsgate.transforms import virtual
from bidsgate.transforms.host import Host

DICE, F1 = 0, 1
IS_UNET = np.array([name.startswith("U-Net") for name in TOOLS])
# What finds a patient's own lesions.
HOSTS = {
    "left-out": lambda each: Host(each.scan, each.anatomy, network=lesion_network(each.cohort)),
    "shipped": lambda each: Host(each.scan, each.anatomy),
    "masks": lambda each: Host(each.scan, each.anatomy, each.expert),
}


def score(mask, truth, zone):
    """Dice and lesion F1, as the `virtual` experiment has them."""
    marks = truth.with_data(np.asfortranarray(mask))
    f1 = score_lesions(marks, truth, zone).values["lesion_f1"]
    return dice(judged(marks.data, zone.data), truth.data), f1


def tool_scores(patient, scan, truth, zone):
    flair, models = patient.flair(scan), tool_models(patient.cohort)
    return [score(tool(flair, models), truth, zone) for tool in TOOLS.values()]


def expert_scores(patient):
    expert = patient.cropped(patient.expert)
    return tool_scores(patient, patient.scan, expert, expert.with_data(np.zeros_like(expert.data)))


def virtual_scores(patient, host, seed):
    """The tools' scores, and a perfect tool's. Prints what useless tools earn."""
    rng = np.random.default_rng(scan_seed(patient.name, seed))
    load = load_mm3(host, VirtualTruthSettings())
    plan = virtual.draw(host, virtual.shipped_maps(), load, rng, int(rng.integers(2**16)))
    made = virtual.apply(plan)
    labels, zone = patient.cropped(made.label_map), patient.cropped(made.unjudged["FLAIR"])
    truth, expert = labels.with_data(labels.data > 0), patient.cropped(patient.expert).data
    perfect = score(truth.data | expert, truth, zone)
    bright = score(patient.flair(made.scan).ratio > 1, truth, zone)[DICE]
    expert_ml, truth_ml, zone_ml = (
        mask.sum() * truth.grid.voxel_mm3 / 1000 for mask in (expert, truth.data, zone.data)
    )
    print(
        f"  {patient.name}: expert {expert_ml:.1f} ml, virtual {truth_ml:.1f} ml, zone "
        f"{zone_ml:.0f} ml; perfect tool {perfect[DICE]:.2f} and {perfect[F1]:.2f}; the zone "
        f"{score(zone.data, truth, zone)[DICE]:.2f}; all that is bright {bright:.2f}"
    )
    return tool_scores(patient, made.scan, truth, zone), perfect


def agreement(estimated, expert):
    """The mean error and the Spearman, for Dice, the U-Nets' Dice, and lesion F1."""
    parts = []
    for title, column, chosen in (("Dice", DICE, ...), ("U-Nets", DICE, IS_UNET), ("F1", F1, ...)):
        a, b = estimated[chosen, column], expert[chosen, column]
        parts.append(f"{title} {np.abs(a - b).mean():.3f}, {spearmanr(a, b).statistic:.2f}")
    return "; ".join(parts)


def measure(finder, seed):
    """Each cohort's mean scores (tool × figure): the experts', and the virtual ones."""
    experts, estimates = {}, {}
    for cohort in COHORTS:
        print(cohort)
        made = [virtual_scores(each, HOSTS[finder](each), seed) for each in patients(cohort)]
        scores, perfect = zip(*made, strict=True)
        experts[cohort] = np.mean([expert_scores(each) for each in patients(cohort)], axis=0)
        estimates[cohort] = np.mean(scores, axis=0)
        print(f"  perfect tool: {np.mean(perfect, axis=0).round(2)}")
        print(f"  virtual: {agreement(estimates[cohort], experts[cohort])}")
    return experts, estimates


def report(experts, estimates):
    for cohort, expert in experts.items():
        others = np.mean([each for name, each in experts.items() if name != cohort], axis=0)
        print(f"{cohort}, from the experts' scores on the others: {agreement(others, expert)}")
    errors = np.abs(np.concatenate([estimates[name] - experts[name] for name in COHORTS]))
    print(f"Dice and F1: mean error {errors.mean(axis=0).round(3)}")
    print(f"  19 in 20 within {np.percentile(errors, 95, axis=0).round(3)}")
    print(f"  at most {errors.max(axis=0).round(3)}")


def plot(experts, estimates, path):
    import matplotlib.pyplot as plt

    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9}
    figure, axes = plt.subplots(2, 3, figsize=(9, 6), sharex=True, sharey=True, layout="tight")
    for column, title in ((DICE, "Dice"), (F1, "lesion F1")):
        for plane, cohort in zip(axes[column], COHORTS, strict=True):
            plane.axline((0, 0), slope=1, color="0.7", linewidth=1)
            for chosen, marker, name in ((~IS_UNET, "o", "Other tools"), (IS_UNET, "^", "U-Nets")):
                points = experts[cohort][chosen, column], estimates[cohort][chosen, column]
                plane.plot(*points, marker, ms=3.5, label=name)
            plane.set(title=cohort, xlabel=f"Expert {title}", xlim=(0, 0.7), ylim=(0, 0.7))
        axes[column, 0].set_ylabel(f"Virtual {title}")
    axes[0, 0].legend(frameon=False, loc="upper left")
    figure.savefig(path, metadata={"Date": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--finder", choices=HOSTS, default="left-out")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    experts, estimates = measure(options.finder, options.seed)
    report(experts, estimates)
    if options.plot:
        plot(experts, estimates, options.plot)


if __name__ == "__main__":
    main()

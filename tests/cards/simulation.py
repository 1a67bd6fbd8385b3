"""Seeded simulations of the intervals, and of `compare` with the figures that it really checks."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from scipy.special import expit, logit

from bidsgate.engine.registry import experiment
from bidsgate.stats import pooled
from bidsgate.stats.contrasts import Compared, judge
from tests.cards.made_up import SIZES

LESIONS = 12
FAULTS = ("empty", "flipped", "rim", "scalp", "drops large lesions")
THINNER = "thinner outlines"  # a mild fault, which costs about 0.14 in Dice


def chances(rng, subjects, recovery, sd=0.5):
    return expit(logit(recovery) + sd * rng.standard_normal(subjects))


def coverage(subjects, recovery, sd=0.5, runs=1000):
    """How often the interval holds the mean recovery, and the median subject's; and its width."""
    rng = np.random.default_rng(subjects)
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    mean = expit(logit(recovery) + sd * nodes) @ weights / weights.sum()
    counts = (rng.binomial(LESIONS, chances(rng, subjects, recovery, sd)) for _ in range(runs))
    found = [
        pooled.proportion(each, range(subjects), [LESIONS] * subjects).interval for each in counts
    ]
    low, high = np.array([(each.low, each.high) for each in found]).T
    covered = [np.mean((low <= truth) & (truth <= high)) for truth in (mean, recovery)]
    return *covered, np.mean(high - low)


def _injected(rng, found, false_rate):
    volumes = np.resize([30, 80, 200, 600, 1500], LESIONS)
    share, false = volumes @ found / volumes.sum(), rng.poisson(false_rate)
    return SimpleNamespace(
        twin=True,
        per_lesion=[
            SimpleNamespace(
                id=i, recovered=hit, bin=SIZES[i % 5], overlap_fraction=hit, volume_mm3=volumes[i]
            )
            for i, hit in enumerate(found.tolist())
        ],
        dice=2 * share / (1 + share) * rng.uniform(0.8, 0.9),
        induced_fp_components=false,
        false_positive_volume_mm3=50.0 * false,
        false_positive_components=false,
    )


def _virtual(rng, volumes, false_mm3, noise, fault):
    """A tool that finds larger lesions more often, and whose Dice has `noise` as a further SD."""
    found = rng.random(len(volumes)) < expit(1.5 * np.log(volumes / 40))
    false_mm3 *= rng.lognormal(0, 0.3)
    false_mm3 += {"rim": 40_000, "scalp": 800_000}.get(fault, 0)
    if fault == "drops large lesions":
        found &= volumes < 2000
    if fault in ("empty", "flipped"):
        false_mm3 = (false_mm3 + volumes.sum()) * (fault == "flipped")
        found &= fault == "flipped"
        noise = 0
    # A flipped mask still covers some of the truth, since lesions lie on both sides.
    shares = {"flipped": 0.15, THINNER: 0.5}.get(fault, 0.7) * found
    covered, hits = volumes @ shares, found.sum()
    dice = 2 * covered / (volumes.sum() + covered + false_mm3)
    lesions = [
        SimpleNamespace(
            index=i,
            found=bool(found[i]),
            size="2000-infmm3" if volume >= 2000 else "",
            volume_mm3=volume,
            covered_fraction=shares[i],
        )
        for i, volume in enumerate(volumes)
    ]
    return SimpleNamespace(
        dice=float(np.clip(dice + rng.normal(0, noise), 0, 1)),
        lesion_f1=2 * hits / (len(volumes) + hits + rng.poisson(false_mm3 / 100)),
        false_volume_mm3=false_mm3,
        load_ml=volumes.sum() / 1000,
        per_case=[SimpleNamespace(condition="", grid="", per_lesion=lesions)],
    )


def _fails(scores):
    """Whether `compare` fails, from each experiment's (first, second) scores by subject."""
    compared = []
    for name, pairs in scores.items():
        first, second = (
            [SimpleNamespace(subject=i, scan=str(i), score=each) for i, each in enumerate(own)]
            for own in zip(*pairs, strict=True)
        )
        for figure in experiment(name).section.figures_of():
            if figure.is_judged:
                compared.append(Compared(name, replace(figure, worse=""), first, second))
    return any(each.finding == "worse" for each in judge(compared))


def _injected_pairs(rng, subjects, recovery, loses=0.0, nested=False):
    chance = chances(rng, subjects, recovery)[:, None]
    first, second, kept = rng.random((3, subjects, LESIONS))
    found = first < chance, ((first if nested else second) < chance) & (kept >= loses)
    rates = rng.lognormal(1.5, 1.5, subjects)
    return [[_injected(rng, each[i], rates[i]) for each in found] for i in range(subjects)]


def alarms(subjects, recovery, *, loses=0.0, nested=False, runs=200):
    """How often a second tool fails, on injected lesions alone.

    Both tools have the same chance for each subject, less the share that the second `loses`. It
    misses lesions of its own accord or, if `nested`, only loses some of those that the first
    found.
    """
    rng = np.random.default_rng([subjects, 0])
    drawn = (_injected_pairs(rng, subjects, recovery, loses, nested) for _ in range(runs))
    return np.mean([_fails({"lesions": pairs}) for pairs in drawn])


def default_alarms(subjects, fault=None, noise=0.05, runs=200):
    """The same for the default experiments. Only the virtual patients show the `fault`.

    Empty and flipped masks befall half of the subjects, and at most three.
    """
    rng, raised = np.random.default_rng([subjects, round(100 * noise)]), 0
    struck = min(subjects // 2, 3) if fault in ("empty", "flipped") else subjects
    for _ in range(runs):
        virtual = []
        for subject in range(subjects):
            volumes = np.r_[rng.lognormal(4.5, 1.3, 20), rng.uniform(2000, 6000)]
            false_mm3, own = rng.lognormal(6, 1), fault if subject < struck else None
            virtual.append([_virtual(rng, volumes, false_mm3, noise, each) for each in (None, own)])
        raised += _fails({"virtual": virtual, "lesions": _injected_pairs(rng, subjects, 0.8)})
    return raised / runs

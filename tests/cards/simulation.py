"""Seeded simulations of the intervals, and of `compare` with the figures that it really checks."""

from types import SimpleNamespace

import numpy as np
from scipy.special import expit, logit

from bidsgate.engine.registry import experiment
from bidsgate.stats import intervals
from bidsgate.stats.paired import Check, contrasts
from tests.cards.made_up import SIZES

LESIONS = 12


def chances(rng, subjects, recovery, sd=0.5):
    return expit(logit(recovery) + sd * rng.standard_normal(subjects))


def coverage(subjects, recovery, sd=0.5, runs=1000):
    """How often the interval holds the mean recovery, and the median subject's; and its width."""
    rng = np.random.default_rng(subjects)
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    mean = expit(logit(recovery) + sd * nodes) @ weights / weights.sum()
    counts = (rng.binomial(LESIONS, chances(rng, subjects, recovery, sd)) for _ in range(runs))
    found = [intervals.proportion(each, range(subjects), [LESIONS] * subjects) for each in counts]
    low, high = np.array([(each.low, each.high) for each in found]).T
    covered = [np.mean((low <= truth) & (truth <= high)) for truth in (mean, recovery)]
    return *covered, np.mean(high - low)


def _results(rng, found, false_rates, others):
    volumes = np.resize([30, 80, 200, 600, 1500], LESIONS)
    for subject, (row, rate) in enumerate(zip(found, false_rates, strict=True)):
        share = volumes @ row / volumes.sum()
        score = SimpleNamespace(
            twin=True,
            per_lesion=[
                SimpleNamespace(id=i, recovered=hit, bin=SIZES[i % 5])
                for i, hit in enumerate(row.tolist())
            ],
            dice=2 * share / (1 + share) * rng.uniform(0.8, 0.9),
            induced_fp_components=rng.poisson(rate),
            others=rng.lognormal(size=others),
        )
        yield SimpleNamespace(subject=subject, scan=str(subject), score=score)


def alarms(subjects, recovery, *, loses=0.0, nested=False, others=0, runs=400):
    """How often a second tool is called worse.

    Both tools have the same chance for each subject, less the share that the second `loses`. It
    misses lesions of its own accord or, if `nested`, only loses some of those that the first
    found. `others` adds skewed figures, as further experiments would.
    """
    rng = np.random.default_rng([subjects, others])
    more = [Check(str(i), "", lambda s, i=i: s.others[i], "mean", "lower") for i in range(others)]
    checks = [*experiment("lesions").section.checks, *more]
    raised = 0
    for _ in range(runs):
        chance = chances(rng, subjects, recovery)[:, None]
        first, second, kept = rng.random((3, subjects, LESIONS))
        found = first < chance, ((first if nested else second) < chance) & (kept >= loses)
        rates = rng.lognormal(1.5, 1.5, subjects)
        pairs = list(zip(*(_results(rng, each, rates, others) for each in found), strict=True))
        raised += any(each.finding == "worse" for each in contrasts({"lesions": (checks, pairs)}))
    return raised / runs

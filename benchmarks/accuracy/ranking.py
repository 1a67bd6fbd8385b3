"""How often `rank` and `--by` err on simulated cohorts: `python -m benchmarks.accuracy.ranking`."""

from itertools import combinations

import numpy as np

from bidsgate.experiments.virtual.figures import DICE
from bidsgate.stats.groups import shortfall
from bidsgate.stats.observations import Observations
from bidsgate.stats.ranking import ALPHA, Jackknife, chances_of_best, holm, paired_test

RUNS = 400


def cohort(rng, merits, subjects):
    """Each tool's Dice on each subject: bounded, skewed, and hard or easy for all tools alike."""
    logits = merits[:, None] + rng.normal(0, 0.7, subjects)
    logits += 0.15 * rng.standard_t(4, (len(merits), subjects))
    return 1 / (1 + np.exp(-logits))


def observations(dice):
    names = np.array([str(number) for number in range(len(dice))], object)
    return Observations("mean", names, names, names, dice, np.ones(len(dice)))


def clear_leads(dice):
    """The pairs (ahead, behind), and each tool's chance of being the best."""
    tools = [Jackknife.of(seen, seen.subjects.tolist()) for seen in map(observations, dice)]
    pairs = list(combinations(np.argsort(-dice.mean(axis=1)), 2))
    adjusted = holm([paired_test(tools[a], tools[b], DICE.matters).p for a, b in pairs])
    clear = [pair for pair, p in zip(pairs, adjusted, strict=True) if p < ALPHA]
    return clear, chances_of_best(tools)


def simulate_ranks(rng):
    print("tools\tsubjects\tfalse lead among equals\tlead of 0.05 found\tstated chance\tis best")
    for tools, subjects in ((2, 3), (2, 10), (8, 5), (8, 30)):
        false = found = 0
        stated, right = [], []
        one_ahead = np.r_[0.75, np.full(tools - 1, 0.5)]
        for _ in range(RUNS):
            false += bool(clear_leads(cohort(rng, np.full(tools, 0.5), subjects))[0])
            found += (0, 1) in clear_leads(cohort(rng, one_ahead, subjects))[0]
            merits = rng.normal(0.5, 0.25, tools)
            chances = clear_leads(cohort(rng, merits, subjects))[1]
            stated.append(max(chances))
            right.append(np.argmax(chances) == merits.argmax())
        rates = (false / RUNS, found / RUNS, np.mean(stated), np.mean(right))
        print(tools, subjects, *(f"{rate:.2f}" for rate in rates), sep="\t")


def simulate_groups(rng):
    print("\ngroups\tsubjects each\tsome group named falsely\tgroup at a fifth of the Dice named")
    for groups, size in ((2, 2), (4, 4), (10, 30)):
        false = found = 0
        for _ in range(RUNS):
            dice = cohort(rng, np.array([0.5]), groups * size)[0]
            seen = observations(dice)
            members = [set(seen.scans[group::groups]) for group in range(groups)]
            false += any(shortfall(DICE, seen, own, DICE.matters, groups) for own in members)
            dice[::groups] /= 5
            found += bool(shortfall(DICE, observations(dice), members[0], DICE.matters, groups))
        print(groups, size, f"{false / RUNS:.2f}", f"{found / RUNS:.2f}", sep="\t")


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    simulate_ranks(generator)
    simulate_groups(generator)

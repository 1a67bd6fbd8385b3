"""Cohorts drawn from the scored scans, and the verdict of `compare` on each."""

import pkgutil
import re
import sys
from collections import Counter
from importlib import import_module
from itertools import groupby
from pathlib import Path

import numpy as np

from benchmarks.accuracy.releases import sets
from benchmarks.accuracy.releases.scoring import scores_of
from benchmarks.accuracy.releases.tools import Case
from bidsgate.engine.compare import compare_findings
from bidsgate.engine.registry import experiment
from bidsgate.engine.segcard import Findings
from bidsgate.reports.comparison import reasons
from bidsgate.reports.numbers import NBSP

COHORTS = {2: 15, 3: 10, 6: 5, 60: 1}  # how many of each size
PLAIN = {"lesions": Case.lesions, "labels": Case.labels, "volumes": Case.volumes}
EXPERIMENTS = {
    "lesions": {"one": ["virtual"], "several": ["virtual", "lesions", "rescan"]},
    "labels": {"one": ["rescan"], "several": ["rescan", "robustness"]},
    "volumes": {"one": ["rescan"], "several": ["rescan", "robustness"]},
}


def draw_cohorts(plain):
    """Of the scans that every experiment accepts. Only a cohort of 60 holds a person twice."""
    accepted = [{each.scan for each in scores.results} for scores in plain.values()]
    scans = sorted(set.intersection(*accepted))
    people = [list(own) for _, own in groupby(scans, lambda scan: scan.rpartition("s")[0])]
    rng = np.random.default_rng(0)

    def draw(size):
        chosen = rng.choice(len(people), size, replace=size > len(people))
        return [str(rng.choice(people[person])) for person in chosen]

    return [draw(size) for size, count in COHORTS.items() for _ in range(count)]


def pooled(name, cohort, tools):
    """One experiment's scores on a cohort, with a tool's scores for each of its scans."""
    results, failures = [], []
    for place, (scan, tool) in enumerate(zip(cohort, tools, strict=True)):
        renamed = dict.fromkeys(("subject", "scan"), f"sub-{place:03}")
        results += [r.model_copy(update=renamed) for r in tool[name].results if r.scan == scan]
        failures += [f.model_copy(update=renamed) for f in tool[name].failures if f.scan == scan]
    scores, own = tools[0][name], experiment(name)
    summary = own.summarise(results, own.scoring.pick(scores.scoring)) if results else None
    return scores.model_copy(update={"results": results, "failures": failures, "summary": summary})


def verdicts(release, before, after, cohort):
    """With one experiment and with several: whether `compare` is right, and what it says."""
    later = [after] * len(cohort)
    if release.on_one_scan:
        later[1:] = [before] * (len(cohort) - 1)
    first = {name: pooled(name, cohort, [before] * len(cohort)) for name in before}
    second = {name: pooled(name, cohort, later) for name in before}
    for how, names in EXPERIMENTS[release.kind].items():
        cards = [Findings("tool", {name: own[name] for name in names}) for own in (first, second)]
        (other,) = compare_findings(cards).others
        said = " ".join(reasons(other)).replace(NBSP, " ")
        if release.cause is None:
            yield how, not other.regressed, said
        else:
            yield how, other.regressed and bool(re.search(release.cause, said, re.I)), said


def main(folder, *names):
    names = names or [module.name for module in pkgutil.iter_modules(sets.__path__)]
    releases = [r for name in names for r in import_module(f"{sets.__name__}.{name}").RELEASES]
    columns = [(how, size) for how in ("one", "several") for size in COHORTS]
    print("Wrong verdicts", *(f"{how} {size}" for how, size in columns), sep="\t")
    wrong, tried = Counter(), Counter()
    for kind, plain in PLAIN.items():
        own = [release for release in releases if release.kind == kind]
        tools = {"plain": plain}
        tools |= {release.name: release.after for release in own}
        tools |= {f"before {release.name}": release.before for release in own if release.before}
        scores = scores_of(Path(folder).absolute(), kind, tools)
        for release in own:
            before = scores.get(f"before {release.name}", scores["plain"])
            group = "broken" if release.cause else "harmless"
            errors, example = Counter(), ""
            for cohort in draw_cohorts(scores["plain"]):
                for how, is_right, said in verdicts(release, before, scores[release.name], cohort):
                    tried[group, how, len(cohort)] += 1
                    if not is_right:
                        errors[how, len(cohort)] += 1
                        wrong[group, how, len(cohort)] += 1
                        example = example or f"{cohort[:6]}: {said}"
            print(f"{group} {kind}: {release.name}", *(errors[c] for c in columns), sep="\t")
            if example:
                print(f"    as on {example}", flush=True)
    for group in ("harmless", "broken"):
        print(group, *(f"{wrong[group, *c]}/{tried[group, *c]}" for c in columns), sep="\t")


main(*sys.argv[1:])

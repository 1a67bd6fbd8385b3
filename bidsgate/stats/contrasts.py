"""Two tools on the same cases: the difference in each figure, and whether it is a regression.

A figure is worse on any of three grounds: it collapses on a scan, its mean falls by a large
amount, or it falls beyond chance. Only the last needs several subjects.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist, fmean, stdev
from typing import Any

from bidsgate.errors import UsageError
from bidsgate.results.base import ScanResult
from bidsgate.results.card import Contrast
from bidsgate.stats import paired
from bidsgate.stats.checks import Check
from bidsgate.stats.intervals import MIN_SUBJECTS, Sums

Pairs = Sequence[tuple[ScanResult[Any], ScanResult[Any]]]

# One-sided, and divided among figures and tools (Bonferroni). What they leave of 5 % is for the
# false alarms of the other two grounds.
_MAIN_ALPHA = 0.025
_OTHER_ALPHA = 0.005
_PRIMARY_WEIGHT = 4  # of another experiment's main figure, among the rest
_COLLAPSE_ALPHA = 0.001  # of any scan's fall, for a primary figure whose noise is normal
_SIDE_SCATTER = 2  # times as far for other figures, which are many, and often skewed
_FEWEST_LOST = 5  # lesions; fewer come and go by chance
_LARGE_ALPHA = 0.001  # for a large fall of a proportion, and for lost values
_NOISE_ERRORS = 6  # standard errors, at most, by which a large fall must exceed its threshold
_ROUNDING = 1e-9


@dataclass(frozen=True)
class _Scan:
    name: str
    first: float
    change: float
    values: int


@dataclass
class Paired:
    """One figure's values by the first tool and by the second."""

    experiment: str
    check: Check
    pairs: Pairs
    first: list[float] = field(default_factory=list)
    second: list[float] = field(default_factory=list)
    subjects: list[str] = field(default_factory=list)
    scans: list[_Scan] = field(default_factory=list)
    lost: dict[str, float] = field(default_factory=dict)
    """The first tool's value on each scan where the second has none."""
    gained: int = 0
    """On how many scans it is the other way round."""

    @classmethod
    def of(cls, experiment: str, check: Check, pairs: Pairs) -> Paired:
        found = cls(experiment, check, pairs)
        for one, other in pairs:
            a, b = _keyed(check, one), _keyed(check, other)
            if shared := [key for key in a if key in b]:
                before, after = [a[key] for key in shared], [b[key] for key in shared]
                found.first += before
                found.second += after
                found.subjects += [one.subject] * len(shared)
                change = fmean(after) - fmean(before)
                found.scans.append(_Scan(one.scan, fmean(before), change, len(shared)))
            elif a and not b:
                found.lost[one.scan] = fmean(a.values())
            found.gained += bool(b and not a)
        return found

    @property
    def is_lacking(self) -> bool:
        """Whether the second tool has the figure on none of the scans that the first has it on."""
        return len(self.lost) > self.gained and not self.scans

    @property
    def sign(self) -> int:
        """Of a change for the worse."""
        return -1 if self.check.better == "higher" else 1

    @property
    def is_testable(self) -> bool:
        enough = len(set(self.subjects)) >= MIN_SUBJECTS or self.check.kind != "mean"
        return enough and not self.check.exact


def contrasts(
    figures: Sequence[Paired], challengers: int = 1, margin: float | None = None
) -> list[Contrast]:
    """Every figure that has something to pair. The first primary one is the main figure."""
    figures = [each for each in figures if each.scans]
    main = max(figures, key=lambda each: each.check.primary, default=None)
    of_shares = main is not None and main.check.is_share
    if of_shares and margin is not None and margin >= 1:
        raise UsageError(
            f"--margin is {margin:g}, but the main figure is a share; write 0.02 for 2 %"
        )
    weights = [
        _PRIMARY_WEIGHT**each.check.primary * (each.is_testable and each is not main)
        for each in figures
    ]
    return [
        _contrast(
            each,
            (_MAIN_ALPHA if each is main else _OTHER_ALPHA * weight / max(sum(weights), 1))
            / challengers,
            each is main,
            margin if each is main or (of_shares and each.check.is_share) else None,
        )
        for each, weight in zip(figures, weights, strict=True)
    ]


def _contrast(figure: Paired, alpha: float, main: bool, margin: float | None) -> Contrast:
    check, sign = figure.check, figure.sign
    is_bounded = check.is_share and all(0 <= v <= 1 for v in (*figure.first, *figure.second))
    found = paired.difference(
        check.kind if figure.is_testable else "mean",
        figure.first,
        figure.second,
        figure.subjects,
        alpha or _MAIN_ALPHA,
        1.0 if is_bounded else math.inf,
    )
    if not figure.is_testable:
        found = paired.Difference(found.value, found.spread)
    p_worse, p_better = (found.p_higher, found.p_lower)[::sign]
    collapsed = _collapsed(figure)
    shown = p_worse is not None and p_worse < alpha
    # The main figure must be shown to lie within the margin; for the others it is an allowance.
    ends = (found.interval.low, found.interval.high) if main and found.interval else (found.value,)
    beyond = max(sign * end for end in ends) > (margin or 0.0)
    demanded = main and margin is not None
    grounds = {
        "collapse": bool(collapsed),
        "large fall": _is_large(figure, sign, margin or 0.0)
        or (check.exact and demanded and beyond),
        "beyond chance": shown and beyond,
    }
    # A side figure that few scans of a larger cohort have, such as a rare kind of lesion's, is
    # judged by its falls alone.
    essential = check.primary or len({one.subject for one, _ in figure.pairs}) < MIN_SUBJECTS
    if any(grounds.values()):
        finding = "worse"
    elif all(map(_is_same, figure.first, figure.second)):
        finding = "identical"
    elif (p_better is not None and p_better < alpha) or (check.exact and _is_large(figure, -sign)):
        finding = "better"
    elif check.exact or shown or (demanded and found.interval and not beyond):
        finding = "tolerated"
    else:
        finding = "untested" if essential and not found.interval else "unclear"
    needed = None
    if finding == "untested" or (main and finding == "unclear"):
        needed = _needed(figure, found, alpha or _MAIN_ALPHA, margin if main else None)
    return Contrast.model_validate(
        {
            "experiment": figure.experiment,
            **{name: getattr(check, name) for name in ("name", "label", "unit", "kind", "target")},
            "better": "higher" if sign < 0 else "lower",
            "main": main,
            "pairs": len(figure.subjects),
            "subjects": len(set(figure.subjects)),
            "first": fmean(figure.first),
            "second": fmean(figure.second),
            "difference": found.value,
            "interval": found.interval if shown or finding not in ("identical", "worse") else None,
            "p_worse": p_worse,
            "p_better": p_better,
            "alpha": alpha * figure.is_testable,
            "finding": finding,
            "grounds": [name for name, holds in grounds.items() if holds],
            "collapsed": collapsed,
            "fault": _fault(figure) if finding == "worse" else "",
            "margin": margin if main else None,
            "subjects_needed": needed,
            "by_scan": {scan.name: scan.change for scan in figure.scans},
        }
    )


def _needed(
    figure: Paired, found: paired.Difference, alpha: float, margin: float | None
) -> int | None:
    """Subjects that would show the change, or the side of the margin on which it lies."""
    have = len(set(figure.subjects))
    if found.interval is None and margin is None:
        return MIN_SUBJECTS
    needed = paired.subjects_needed(figure.sign * found.value - (margin or 0), found.spread, alpha)
    return needed and max(needed, have + 1)


def _collapsed(figure: Paired) -> list[str]:
    """The scans whose fall is a collapse, and far beyond the scatter of the other scans."""
    check, (collapse, _) = figure.check, figure.check.falls
    falls = {scan: figure.sign * scan.change for scan in figure.scans}
    fallen = {scan for scan, fall in falls.items() if _reaches(fall, collapse.least(scan.first))}
    if fallen and not check.exact:
        others = [fall for scan, fall in falls.items() if scan not in fallen]
        scatter = stdev(others) if len(others) > 1 else 0.0
        least = NormalDist().inv_cdf(1 - _COLLAPSE_ALPHA / len(falls)) * scatter
        fewest = _FEWEST_LOST - 0.5 if check.kind == "proportion" else 0
        never_low = check.kind == "mean" and min(scan.first for scan in falls) >= collapse.by

        def times(scan: _Scan) -> float:
            """The less is left of a share, the less scatter can explain it: above all if the
            first tool is never near zero."""
            if not (check.primary and check.is_share):
                return 1 if check.primary else _SIDE_SCATTER
            return max(
                4 * (1 - falls[scan] / max(scan.first, falls[scan])), 1 / 3 if never_low else 1
            )

        fallen = {s for s in fallen if falls[s] > max(least * times(s), fewest / s.values)}
    return sorted([*(scan.name for scan in fallen), *_lost(figure)])


def _lost(figure: Paired) -> list[str]:
    """The scans that lost a value which was worth having. A stray mark's figures come and go."""
    check, (collapse, _), lost = figure.check, figure.check.falls, figure.lost
    if check.exact or paired.sign_test(figure.gained, len(lost)) < _LARGE_ALPHA:
        return list(lost)
    if check.is_share and len(lost) > figure.gained:
        return [scan for scan, value in lost.items() if value >= collapse.by]
    return []


def _is_large(figure: Paired, sign: int, margin: float = 0.0) -> bool:
    """Whether the mean moved that way by the figure's `large` amount, and by more than noise.

    Noise moves subjects both ways, so it is measured on those that moved the other way.
    """
    check, (_, large) = figure.check, figure.check.falls
    falls = [sign * (b - a) for a, b in zip(figure.first, figure.second, strict=True)]
    least = max(large.least(fmean(figure.first)), margin)
    if not _reaches(fmean(falls), least):
        return False
    if check.exact:
        return True
    if check.kind == "proportion":
        gained, lost = sum(fall < 0 for fall in falls), sum(fall > 0 for fall in falls)
        none_left = set(figure.second) == {float(sign > 0)}
        none_left &= check.large is not None or lost >= _FEWEST_LOST
        return none_left or paired.sign_test(gained, lost) < _LARGE_ALPHA
    sums = Sums.of(falls, figure.subjects)
    gains = (sums.sums / sums.counts).clip(max=0)
    error = math.sqrt(2 * gains @ gains) / sums.units
    return _reaches(fmean(falls), least + min(_NOISE_ERRORS, sums.units) * error)


def _reaches(fall: float, least: float) -> bool:
    return fall > _ROUNDING and fall + _ROUNDING >= least


def _is_same(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=_ROUNDING, abs_tol=_ROUNDING)


def _fault(figure: Paired) -> str:
    fault = figure.check.fault
    return fault if isinstance(fault, str) else fault([(a.score, b.score) for a, b in figure.pairs])


def _keyed(check: Check, result: ScanResult[Any]) -> dict[Hashable, float]:
    values = check.values(result.score)
    keyed: Mapping[Any, float | None] = values if isinstance(values, Mapping) else {None: values}
    return {key: check.measured(value) for key, value in keyed.items() if value is not None}

"""The rule by which `compare` judges figures.

Changes are counted in steps: a step is the figure's smallest change that matters. Within one step
nothing counts. A main figure fails if it loses more, and a minor one if it loses four steps; any
figure fails if it collapses on a scan.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median

from bidsgate.errors import UsageError
from bidsgate.results.comparison import Contrast, Finding, Ground
from bidsgate.stats.figures import Figure, Results
from bidsgate.stats.paired import Paired
from bidsgate.stats.repeatability import SD_PER_MAD

LARGE_STEPS = 4
# What a scan must lose to collapse, in steps and as a share of its value.
_COLLAPSE_OF_MEAN_SCORE = (5, 1 / 3)  # a main figure such as Dice, which each scan measures well
_COLLAPSE_OF_MAIN = (10, 0.75)
_COLLAPSE_OF_MINOR = (10, 0.9)
_EXACT_COLLAPSE_STEPS = 2
_NEARLY_ALL = 0.8
_SCATTER_SDS = 4.5  # normal noise exceeds this on one scan in 300,000
_FEWEST_FOR_SCATTER = 5  # scans
# Noise moves values both ways, and a fault moves them one way. So a change is no chance if the
# moves against it add up to less than this share of the moves along it.
_CHANCE_SHARE = 0.1
_CHANCE_SHARE_OF_LARGE = 0.25  # or one small gain would excuse any fall of a main figure
_CHANCE_ERRORS = 1.96  # as in a 95 % interval
_CHANCE_LESIONS = 4  # so many tossed coins all fall one way once in 16 times
_COLLAPSE_LESIONS = 5
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Compared:
    """One figure of two tools, each with all its results of the experiment."""

    experiment: str
    figure: Figure
    first: Results
    second: Results
    only: frozenset[str] | None = None
    """The scans to judge, if not all."""

    @cached_property
    def scans(self) -> set[str]:
        """Those that are judged: both tools have results for them."""
        shared = {each.scan for each in self.first} & {each.scan for each in self.second}
        return shared if self.only is None else shared & self.only

    @cached_property
    def paired(self) -> Paired:
        paired = Paired.of(self.figure, self.first, self.second)
        return paired if self.only is None else paired.of_scans(self.only)

    @cached_property
    def step(self) -> float:
        """The smaller of the two tools', so that their order does not matter."""
        return min(map(self.figure.smallest_change, (self.first, self.second)))


def judge(figures: Sequence[Compared], margin: float | None = None) -> list[Contrast]:
    """A contrast for each figure that both tools have values of.

    The first main figure leads, and `margin` applies to it.
    """
    figures = [each for each in figures if len(each.paired)]
    if not figures:
        return []
    leader = next((each for each in figures if each.figure.main), figures[0])
    if leader.figure.is_share and margin is not None and margin >= 1:
        raise UsageError(
            f"--margin is {margin:g}, but the main figure is a share; write 0.02 for 2 %"
        )
    leading = contrast(leader, margin=margin).model_copy(update={"leads": True})
    found = []
    for each in figures:
        if each is leader:
            found.append(leading)
            continue
        both_are_shares = leader.figure.is_share and each.figure.is_share
        own = contrast(each, allowance=margin if both_are_shares else None)
        if _can_be_traded(each.figure, own, leading) and own.steps < leading.gain_steps:
            own = own.model_copy(update={"finding": "trade-off", "grounds": [], "collapsed": []})
        found.append(own)
    return found


def contrast(
    compared: Compared, *, margin: float | None = None, allowance: float | None = None
) -> Contrast:
    """One figure on its own, which must have something to pair.

    A fall of `margin` must be ruled out; one within `allowance` is tolerated.
    """
    figure, paired = compared.figure, compared.paired
    tolerated = max(compared.step, allowance or 0.0) if margin is None else margin
    collapsed = _collapsed_scans(compared)
    finding = _finding(compared, tolerated)
    grounds: list[Ground] = []
    if collapsed:
        grounds.append("collapse")
    if finding == "worse":
        grounds.append("fall" if figure.main else "large loss")
    if grounds:
        finding = "worse"
    undecided, needed = False, None
    if margin is not None and finding != "worse" and not _rules_out(compared, margin):
        undecided, needed = True, paired.subjects_needed(margin)
    is_loss = finding in ("worse", "minor loss")
    return Contrast(
        experiment=compared.experiment,
        name=figure.name,
        label=figure.label,
        unit=figure.unit,
        percent=figure.percent,
        better="higher" if paired.sign < 0 else "lower",
        target=figure.target,
        main=figure.main,
        pairs=len(paired),
        subjects=len(paired.subjects),
        first=_value(figure, compared.first, compared.scans),
        second=_value(figure, compared.second, compared.scans),
        difference=paired.change,
        interval=None if paired.is_identical else paired.interval,
        matters=compared.step,
        steps=paired.loss / max(compared.step, _ROUNDING),
        finding=finding,
        grounds=grounds,
        collapsed=collapsed,
        fault=_fault(compared) if is_loss else "",
        margin=margin,
        undecided=undecided,
        subjects_needed=needed,
        by_scan=paired.change_by_scan,
    )


def _finding(compared: Compared, tolerated: float) -> Finding:
    """From the pooled change alone."""
    figure, paired = compared.figure, compared.paired
    if paired.is_identical:
        return "identical"
    is_loss = paired.loss > 0
    negligible = tolerated if is_loss else compared.step
    if abs(paired.loss) <= negligible + _ROUNDING:
        return "tolerated"
    is_large = abs(paired.loss) + _ROUNDING >= LARGE_STEPS * compared.step
    share = _CHANCE_SHARE_OF_LARGE if is_large and figure.main else _CHANCE_SHARE
    if not figure.exact and _may_be_chance(paired, share):
        return "unclear"
    if not is_loss:
        return "better"
    if figure.main or figure.exact or is_large:
        return "worse"
    return "minor loss"


def _may_be_chance(paired: Paired, share: float) -> bool:
    losses = paired.losses
    if paired.before.kind == "proportion" and abs(losses.sum()) <= _CHANCE_LESIONS + _ROUNDING:
        # To lose all of something is no chance, however little there was.
        return {paired.before.value, paired.after.value} != {0, 1}
    lost, gained = losses[losses > 0].sum(), -losses[losses < 0].sum()
    against, along = sorted((lost, gained))
    is_within_scatter = abs(paired.loss) <= _CHANCE_ERRORS * paired.scatter_error
    if against < share * along and not is_within_scatter:
        return False
    return paired.interval is None or paired.interval.low <= 0 <= paired.interval.high


def _rules_out(compared: Compared, margin: float) -> bool:
    """Whether the loss is shown to be within the margin."""
    paired = compared.paired
    if paired.is_identical or compared.figure.exact:
        return True
    if paired.interval is None:
        return False
    return max(paired.sign * paired.interval.low, paired.sign * paired.interval.high) <= margin


def _can_be_traded(figure: Figure, found: Contrast, leading: Contrast) -> bool:
    """Whether a larger gain in the leading figure would make up for this loss."""
    if found.finding == "minor loss":
        return True
    if found.grounds == ["collapse"] and not (figure.main or figure.exact):
        # A scan has not collapsed if it has gained in what counts most.
        sign = 1 if leading.better == "higher" else -1
        return all(sign * leading.by_scan.get(scan, 0) > 0 for scan in found.collapsed)
    return figure.one_sided and found.grounds in (["fall"], ["large loss"])


def _collapsed_scans(compared: Compared) -> list[str]:
    """The scans on which the figure falls so far that one of them is enough to fail."""
    figure, paired = compared.figure, compared.paired
    losses = {scan: paired.sign * change for scan, change in paired.change_by_scan.items()}
    results = {result.scan: result for result in compared.first}
    if figure.exact:
        fallen = [
            scan
            for scan, loss in losses.items()
            if loss > _EXACT_COLLAPSE_STEPS * figure.smallest_change([results[scan]])
        ]
        return sorted([*fallen, *paired.vanished])

    before = paired.before.by_scan() | paired.vanished
    noise = _SCATTER_SDS * _robust_sd(list(losses.values()))
    is_main_score = figure.main and figure.better == "higher"
    if is_main_score:  # a scan whose score is now undefined has lost all of it
        losses |= paired.vanished

    steps, share = _COLLAPSE_OF_MAIN if figure.main else _COLLAPSE_OF_MINOR
    if is_main_score and figure.pooling == "mean":
        steps, share = _COLLAPSE_OF_MEAN_SCORE

    def has_collapsed(scan: str, loss: float) -> bool:
        larger = before[scan] if figure.better == "higher" else before[scan] + loss
        least = max(share * larger, noise)
        if is_main_score:  # no scatter excuses the loss of nearly everything
            least = min(least, _NEARLY_ALL * larger)
        if loss + _ROUNDING < least:
            return False
        counts_lesions = figure.pooling == "proportion" and scan not in paired.vanished
        if counts_lesions and paired.losses[paired.before.scans == scan].sum() < _COLLAPSE_LESIONS:
            return False
        return loss + _ROUNDING >= steps * figure.smallest_change([results[scan]])

    return sorted(scan for scan, loss in losses.items() if loss > 0 and has_collapsed(scan, loss))


def _robust_sd(values: Sequence[float]) -> float:
    """From the median absolute deviation. A few scans cannot tell noise from a collapse."""
    if len(values) < _FEWEST_FOR_SCATTER:
        return 0.0
    middle = median(values)
    return SD_PER_MAD * median(abs(value - middle) for value in values)


def _value(figure: Figure, results: Results, shared: set[str]) -> float | None:
    """The card's value, less the scans that the other tool has no result for."""
    if figure.estimate:
        return figure.estimate([each for each in results if each.scan in shared]).value
    return figure.observe(results).of_scans(shared).value


def _fault(compared: Compared) -> str:
    worse = compared.figure.worse
    if isinstance(worse, str):
        return worse
    earlier = {each.scan: each.score for each in compared.first}
    shared = [each for each in compared.second if each.scan in earlier]
    return worse([(earlier[each.scan], each.score) for each in shared])

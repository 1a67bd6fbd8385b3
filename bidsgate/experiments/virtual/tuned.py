"""What `--tune` found: its figures, and its part of the card."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from bidsgate.experiments.virtual.records import VirtualScores
from bidsgate.experiments.virtual.tuning import Aim, Tuning, was_swept
from bidsgate.reports.blocks import Axis, Block, Cell, Curves, Heading, Series, Table, Text
from bidsgate.reports.figure_blocks import Headline, headline_of
from bidsgate.reports.numbers import number, span
from bidsgate.reports.section import Weakness
from bidsgate.stats.figures import Figure, PerGroup, Results
from bidsgate.stats.pooled import Estimate

_WORDS: dict[Aim, str] = {"dice": "Dice", "lesion_f1": "lesion F1"}
_GROUPS: dict[Aim, str] = {"dice": "tuned", "lesion_f1": "tuned_for_f1"}
_WORTH_SETTING = 0.05  # a gain in Dice from which the setting is one of the tool's weak points
_NO_LESION = "no lesion is large enough to count"
_NO_OTHERS = "it takes two subjects: one to choose the setting, and one to check it"


@dataclass(frozen=True)
class TunedFigures:
    """The figures of the setting that is best for one aim."""

    aim: Aim

    @property
    def all(self) -> list[Figure]:
        return [
            self._setting("threshold", "Best threshold", ""),
            self._setting("min_mm3", "Best smallest lesion", "mm³"),
            *map(self.at_best, _WORDS),
            self.held_out,
            self.gain,
        ]

    def at_best(self, figure: Aim) -> Figure:
        """What a card with that setting gives."""
        return self._figure(
            figure,
            f"Virtual {_WORDS[figure]}, tuned for {_WORDS[self.aim]}",
            cohort_values=lambda results: Tuning(results, self.aim).at_best(figure),
            better="higher",
            high=1,
            undefined=_NO_LESION,
        )

    @property
    def held_out(self) -> Figure:
        return self._figure(
            f"held_out_{self.aim}",
            f"Tuned {_WORDS[self.aim]}, held out",
            cohort_values=lambda results: Tuning(results, self.aim).held_out(),
            better="higher",
            high=1,
            undefined=_NO_OTHERS,
        )

    @property
    def gain(self) -> Figure:
        return self._figure(
            "gain",
            f"Gain in {_WORDS[self.aim]} from tuning",
            cohort_values=self._gains,
            low=-1,
            high=1,
            undefined=_NO_OTHERS,
        )

    def _gains(self, results: Results) -> list[float | None]:
        """Each scan's held-out value, less that of the card's own setting."""
        gains: list[float | None] = []
        for result, tuned in zip(results, Tuning(results, self.aim).held_out(), strict=True):
            untuned = getattr(result.score, self.aim)
            if tuned is None or untuned is None:
                gains.append(None)
            else:
                gains.append(round(tuned - untuned, 4))
        return gains

    def _setting(self, key: str, label: str, unit: str) -> Figure:
        def estimate(results: Results) -> Estimate:
            best = Tuning(results, self.aim).best
            if best is None:
                return Estimate(None, why=_NO_LESION)
            return Estimate(getattr(best, key), why="the tool wrote masks, not probabilities")

        return self._figure(key, f"{label} for {_WORDS[self.aim]}", unit=unit, estimate=estimate)

    @property
    def _figure(self) -> partial[Figure]:
        return partial(Figure, group=(_GROUPS[self.aim],), plot=None, column=False)


_BY_AIM = [TunedFigures(aim) for aim in _WORDS]


def _if_swept(results: Results) -> Mapping[str, str]:
    return {"tuned": "tuned"} if was_swept(results) else {}


TUNED_FIGURES = PerGroup(_if_swept, lambda *_: [f for each in _BY_AIM for f in each.all])


def headlines(scores: VirtualScores) -> Iterator[Headline]:
    """The best setting for Dice, if there was a sweep."""
    if not was_swept(scores.results):
        return
    figures, best = TunedFigures("dice"), Tuning(scores.results, "dice").best
    assert best
    gain = figures.gain.read(scores.summary).value
    checked = "one subject cannot check its gain"
    if gain is not None:
        checked = f"it gains {gain:+.2f} on subjects that did not choose it"
    yield headline_of(figures.at_best("dice"), scores, f"with {best.options}; {checked}")


def weaknesses(scores: VirtualScores) -> Iterator[Weakness]:
    gain = TunedFigures("dice").gain.read(scores.summary).value
    if gain is not None and gain >= _WORTH_SETTING:
        best = Tuning(scores.results, "dice").best
        assert best
        text = f"Is badly set: {best.options} gains {number(gain)} of virtual Dice."
        yield Weakness(text, min(2 * gain, 1), "The best settings")


def methods(scores: VirtualScores) -> str:
    if not was_swept(scores.results):
        return ""
    tuning = Tuning(scores.results, "dice")
    assert tuning.best
    swept = f"{len(tuning.sizes_mm3)} smallest lesion volumes"
    chosen = f"a smallest lesion of {tuning.best.min_mm3:g} mm³"
    if tuning.best.threshold is not None:
        swept = f"{len(tuning.thresholds)} thresholds and {swept}"
        chosen = f"a threshold of {tuning.best.threshold:g} and {chosen}"
    return (
        f"A sweep of {swept} on the virtual patients chose {chosen} for Dice. The gain was "
        "measured by leave-one-subject-out cross-validation."
    )


def body(scores: VirtualScores) -> Iterator[Block]:
    if not was_swept(scores.results):
        return
    tunings = [Tuning(scores.results, aim) for aim in _WORDS]
    yield Heading("Tuning")
    if not tunings[0].is_graded:
        yield Text(
            "The tool wrote masks, so only the smallest lesion was swept. To tune the threshold "
            "too, name its probability maps with --pred or --tool-output."
        )
    yield Table(
        "The best settings",
        ["For", "Options", "As scored", "Tuned", "Held out", "Gain", "95 % interval"],
        [_row(tuning, scores) for tuning in tunings if tuning.best],
        "Held out, each subject is scored at the setting that the others chose. The gain is from "
        "that. To apply a setting, give its options at the group level.",
    )
    yield from (_curves(tuning) for tuning in tunings if tuning.best)


def _row(tuning: Tuning, scores: VirtualScores) -> list[Cell]:
    assert tuning.best
    figures = TunedFigures(tuning.aim)
    gain = figures.gain.read(scores.summary)
    return [
        _WORDS[tuning.aim],
        tuning.best.options,
        getattr(scores.summary, tuning.aim),
        figures.at_best(tuning.aim).read(scores.summary).value,
        figures.held_out.read(scores.summary).value,
        gain.value,
        span(gain.interval, False) or None,
    ]


def _curves(tuning: Tuning) -> Curves:
    means, words = tuning.means, _WORDS[tuning.aim]
    assert means is not None
    figure = Axis(f"virtual {words}", low=0, high=1)
    if not tuning.is_graded:
        series = Series(line=list(zip(tuning.sizes_mm3, means[0].tolist(), strict=True)))
        sizes = Axis("smallest lesion, mm³", low=0)
        return Curves(f"Virtual {words} by smallest lesion", [series], sizes, figure)
    lines = [
        Series(number(size_mm3, "mm³"), list(zip(tuning.thresholds, column, strict=True)))
        for size_mm3, column in zip(tuning.sizes_mm3, means.T.tolist(), strict=True)
    ]
    return Curves(
        f"Virtual {words} by threshold",
        lines,
        Axis("threshold", low=0),
        figure,
        "The cohort's mean, with a line for each smallest lesion.",
    )

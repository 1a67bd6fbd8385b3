"""The experiment's section of the card, and its figure for `compare`."""

from collections.abc import Iterator

from bidsgate.reports.blocks import Axis, Block, Dots, Row, Table
from bidsgate.reports.section import Check, Headline, Section, Weakness, headline, scalars
from bidsgate_mirror.records import MirrorScores

_LABEL = "Dice when mirrored"


def _headlines(scores: MirrorScores) -> Iterator[Headline]:
    assert scores.summary
    yield headline(scores.summary, "dice", _LABEL, "mean over scans")


def _weaknesses(scores: MirrorScores) -> Iterator[Weakness]:
    if scores.summary and (dice := scores.summary.dice) is not None:
        yield Weakness(f"Agrees with itself by a Dice of {dice:.2f} on a mirrored head.", 1 - dice)


def _body(scores: MirrorScores) -> Iterator[Block]:
    total = scores.summary
    assert total
    points = [(each.scan, each.score.dice) for each in scores.results]
    row = Row("Dice", points, total.dice, total.intervals.get("dice"))
    yield Dots(_LABEL, [row], Axis("Dice; higher is better", 0, 1))
    yield Table("Scans", ["Scan", "Dice"], points, by_scan=True)


SECTION = Section(
    title="Mirroring",
    question="Does the tool's output mirror when the head is mirrored?",
    command="bidsgate BIDS_DIR OUTPUT_DIR participant --experiments mirror",
    caveat="A tool can agree with itself and still be wrong on both copies.",
    headlines=_headlines,
    weaknesses=_weaknesses,
    methods=lambda scores: f"Each scan was mirrored {scores.settings['mirror_axis']}.",
    body=_body,
    case_rows=lambda score: [scalars(score)],
    checks=[
        Check(
            "dice",
            _LABEL,
            lambda score: score.dice,
            "mean",
            "higher",
            primary=True,
            fault="Treats the two sides less alike.",
        )
    ],
)

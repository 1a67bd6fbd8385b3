"""Options of the gate, and of the commands that read saved results."""

from dataclasses import dataclass
from pathlib import Path

from bidsgate.settings.base import Settings, option


@dataclass(frozen=True, kw_only=True)
class Grouping(Settings):
    """Groups of scans"""

    by: tuple[str, ...] = option(
        (),
        "split the main figures by a column of participants.tsv or sessions.tsv, or by a sidecar "
        "field such as Manufacturer; may be repeated (default: the columns that a saved card has)",
        metavar="COLUMN",
        repeat=True,
    )


@dataclass(frozen=True, kw_only=True)
class GateSettings(Grouping):
    """The gate"""

    require: tuple[str, ...] = option(
        (),
        "a bound on a figure, as 'recovered_fraction>=0.9', or on its confidence bound, as "
        "'recovered_fraction.low>=0.8'; or a file with one on each line. A miss exits 1",
        metavar="BOUND",
        repeat=True,
    )


@dataclass(frozen=True, kw_only=True)
class SavedResults(Settings):
    """Saved results"""

    bidsgate: tuple[Path, ...] = option(
        (),
        "scores files, such as scores_lesions.json, and earlier segcards",
        aliases=("--scores",),
    )
    out: Path | None = option(
        None, "the card's path without an extension (default: NAME_segcard)", metavar="STEM"
    )


@dataclass(frozen=True, kw_only=True)
class CompareSettings(Grouping):
    """Comparing"""

    out: Path | None = option(
        None, "the report's path without an extension (default: comparison)", metavar="STEM"
    )
    fail_on_regression: bool = option(
        False,
        "exit 1 if a later card is worse than the first, or changes unexplained on the real scans",
    )
    margin: float | None = option(
        None,
        "exit 1 also unless the main figure is shown to fall by less than this, as 0.02 for Dice; "
        "implies --fail-on-regression",
        metavar="AMOUNT",
        low=0,
    )


@dataclass(frozen=True, kw_only=True)
class RankSettings(Grouping):
    """Ranking"""

    out: Path | None = option(
        None, "the report's path without an extension (default: ranking)", metavar="STEM"
    )
    figure: str | None = option(
        None,
        "the figure to rank by, named as for --require (default: the Dice on reference masks or "
        "virtual patients, or else all main figures together)",
    )
    tuned: bool = option(False, "rank each tool at the best setting that group --tune found for it")

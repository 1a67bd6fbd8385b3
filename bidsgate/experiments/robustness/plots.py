"""The plots and tables of the robustness section."""

from __future__ import annotations

from collections.abc import Iterator

from bidsgate.experiments.robustness.breaks import BREAKS_BELOW, LEAST_DICE
from bidsgate.experiments.robustness.figures import DICE, DICE_LOST, EMPTY, FAILED, VOLUME_CHANGE
from bidsgate.experiments.robustness.options import CORRUPTIONS
from bidsgate.experiments.robustness.records import (
    Aggregates,
    Break,
    Curve,
    Level,
    RobustnessEvidence,
)
from bidsgate.reports.blocks import Axis, Block, Cell, Curves, Heatmap, Series, Table
from bidsgate.reports.figure_blocks import heading
from bidsgate.reports.numbers import NBSP, number, span

_FAMILIES = {
    "Intensity": ("ricianNoise", "contrastCompression", "contrastExpansion", "biasField"),
    "Resolution": ("smoothing", "isoDownsample", "anisoDownsample"),
}
_OTHERS = "Movement and artefacts"
_ESTIMATED = " ≈ marks an estimate: some or all scans were not run at that severity."


def cause(total: RobustnessEvidence, found: Break) -> str:
    """What went wrong, in a few words."""
    name = ""
    if found.structure:
        name = total.by_structure[found.structure].name
    about = "an estimated " if found.estimated else ""
    if found.cause == "unmoved":
        return "the output does not follow the head"
    if found.cause == "volume":
        return f"the volume of {name} changes by {about}{number(found.value, '%', signed=True)}"
    dice = f"Dice of {name}" if name else "Dice"
    return f"{dice} falls to {about}{number(found.value)}"


def where_broken(total: RobustnessEvidence, found: Aggregates) -> str:
    """The severity of a break, or the range that it was seen to lie in; empty if there is none."""
    if found.breaks_at is None:
        return ""
    above = (severity for severity in total.severities if severity > found.holds_to)
    mildest = min(above, default=found.breaks_at)
    if not total.estimated_cases or mildest >= found.breaks_at:
        return str(found.breaks_at)
    return f"{mildest} to {found.breaks_at}"


def structures(total: RobustnessEvidence) -> Table:
    if total.estimated_cases:
        break_heading, unbroken = "Breaks by", "none tried"
    else:
        break_heading, unbroken = "Breaks at", "never"
    rows: list[dict[str, Cell]] = [
        {
            "Structure": each.name,
            "Volume, ml": each.volume_mm3 / 1000,
            break_heading: each.breaks_at or unbroken,
            "Largest volume change, %": number(each.volume_change_pct, signed=True),
            "Case of that change": each.volume_change_case,
            "Dice before corruption": each.clean_dice,
            "Lowest Dice": each.dice,
            "Case of that Dice": each.dice_case,
        }
        for each in total.by_structure.values()
    ]
    return _table(
        "By structure, worst first",
        rows,
        "The change is from the tool's own volume on the uncorrupted scan, beyond what a movement "
        "did to the true volume. Structures under 0.1 ml come last and break nothing.",
    )


def volume_map(total: RobustnessEvidence, tolerance_pct: float) -> Heatmap:
    def cell(level: Level) -> tuple[float, str] | None:
        size = level.abs_volume_change_pct
        if size is None:
            return None
        shade = 0.0
        if size:
            shade = size / (tolerance_pct + size)  # one half at the tolerance
        return shade, _cell_text(level, number(round(size, 2)))

    return Heatmap(
        "Volume change in %, by severity",
        [CORRUPTIONS[name] for name in total.by_corruption],
        list(map(str, total.severities)),
        [list(map(cell, curve.levels)) for curve in total.by_corruption.values()],
        caption="The mean size of the change, in the structure of 1 ml or more where that is "
        f"greatest. Over {number(tolerance_pct, '%')} is a break." + _estimate_note(total),
        darker="a larger change",
    )


def overlap(total: RobustnessEvidence) -> Iterator[Block]:
    names = [CORRUPTIONS[name] for name in total.by_corruption]
    severities = list(map(str, total.severities))
    curves = list(total.by_corruption.values())
    caption = f"In brackets: cases with an empty or no output.{_estimate_note(total)}"
    clean = total.clean.dice
    if total.truth == "consistency":
        clean = 1.0  # an output agrees with itself
    else:
        caption = f"Before corruption: {number(clean)}. {caption}"
    yield Heatmap(
        "Mean Dice, by severity",
        names,
        severities,
        [list(map(_dice_cell, curve.levels)) for curve in curves],
        caption=caption,
        darker="a higher Dice",
    )
    yield from _dice_curves(total, clean)


def _family(corruption: str) -> str:
    for family, members in _FAMILIES.items():
        if corruption in members:
            return family
    return _OTHERS


def _dice_curves(total: RobustnessEvidence, clean: float | None) -> Iterator[Curves]:
    """A plot for each family of corruptions. Every curve starts at the `clean` Dice."""
    families: dict[str, list[Series]] = {}
    for name, curve in total.by_corruption.items():
        family = _family(name)
        line = [(0, clean), *((each.severity, each.dice) for each in curve.levels)]
        estimated = [each.severity for each in curve.levels if each.estimated_cases]
        families.setdefault(family, []).append(Series(CORRUPTIONS[name], line, estimated=estimated))
    y = Axis(
        "mean Dice",
        0,
        1,
        reference=max(BREAKS_BELOW * (clean or 0), LEAST_DICE),
        reference_label="breaks below",
    )
    for family, series in families.items():
        yield Curves(f"Dice: {family.lower()}", series, _severity_axis(total), y)


def by_corruption(total: RobustnessEvidence) -> Table:
    def row(label: str, each: Aggregates, how: str | None) -> dict[str, Cell]:
        levels = each.levels if isinstance(each, Curve) else [total]
        estimated = any(level.estimated_cases for level in levels)

        def marked(value: float | None) -> Cell:
            if estimated and value is not None:
                return _as_estimate(number(value))
            return value

        return {
            "Corruption": label,
            "Breaks at": where_broken(total, each) or _why_unbroken(total, each),
            "How": how,
            heading(DICE): marked(each.dice_weighted_mean),
            heading(DICE_LOST): marked(each.dice_degradation),
            "Its interval": span(each.intervals.get("dice_degradation")) or None,
            heading(VOLUME_CHANGE): marked(each.abs_volume_change_pct_weighted_mean),
            heading(EMPTY): each.null_predictions,
            heading(FAILED): each.failed_cases,
        }

    no_cause = "" if total.breaks_at else None  # a column of None is left out
    rows = []
    for name, curve in total.by_corruption.items():
        how = no_cause
        if curve.first_break:
            how = cause(total, curve.first_break)
        rows.append(row(CORRUPTIONS[name], curve, how))
    rows.append(row("All", total, no_cause))
    caption = "Each severity weighs two thirds of the one before it."
    if total.estimated_cases:
        caption += " ≈ marks an estimate, and a range a break among severities that were not run."
    return _table("By corruption", rows, caption)


def _why_unbroken(total: RobustnessEvidence, found: Aggregates) -> str:
    if not found.holds_to:
        return "not judged"
    if found.holds_to == total.severities[-1]:
        return "never"
    return f"not up to {found.holds_to}"


def _table(title: str, rows: list[dict[str, Cell]], caption: str) -> Table:
    """Without the columns that this kind of tool has nothing in."""
    columns = [name for name in rows[0] if any(row[name] is not None for row in rows)]
    return Table(title, columns, [[row[name] for name in columns] for row in rows], caption)


def _severity_axis(total: RobustnessEvidence) -> Axis:
    return Axis("severity", ticks=[0, *total.severities])


def _as_estimate(text: str) -> str:
    """With one sign, though a tiny number comes with its own."""
    return f"≈{NBSP}{text.removeprefix('≈')}"


def _cell_text(level: Level, text: str) -> str:
    return _as_estimate(text) if level.estimated_cases else text


def _estimate_note(total: RobustnessEvidence) -> str:
    return _ESTIMATED if total.estimated_cases else ""


def _dice_cell(level: Level) -> tuple[float | None, str] | None:
    if level.dice is None:
        return None
    nulls = level.null_predictions + level.failed_cases
    shown = level.dice
    if shown < 0.99:  # a higher Dice keeps its digits, so that it does not read as 1
        shown = round(shown, 2)
    text = number(shown)
    if nulls:
        text += f" ({nulls})"
    return level.dice, _cell_text(level, text)

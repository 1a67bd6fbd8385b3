"""Numbers as a reader should see them."""

from __future__ import annotations

import math
from collections.abc import Iterable

from bidsgate.results.base import Interval

NBSP = "\u00a0"
ABSENT = "n/a"

_TINY = 1e-4


def number(value: float | None, unit: str = "", *, signed: bool = False) -> str:
    """Two decimals under 1, three digits above, and every digit of a whole number.

    >>> number(0.8312), number(-12.345), number(12345.6), number(0.00042), number(0.9991)
    ('0.83', '−12.3', '12,346', '0.00042', '0.999')
    >>> number(5.6e-06)
    '≈0'
    """
    if value is None or not math.isfinite(value):
        return ABSENT
    size = abs(value)
    if size >= 100 or size == round(size):
        text = f"{size:,.0f}"
    elif size >= 1:
        text = f"{size:.3g}"
    elif size >= 0.995:  # nearly perfect must not read as perfect
        text = f"{min(size, 0.999):.3f}"
    elif size < _TINY:
        return f"≈0{NBSP}{unit}" if unit else "≈0"
    else:
        text = f"{size:.2f}" if size >= 0.1 else f"{size:.2g}"
    if value < 0:
        text = f"−{text}"
    elif signed and value > 0:
        text = f"+{text}"
    return f"{text}{NBSP}{unit}" if unit else text


def percent(share: float | None, unit: str = "%", *, signed: bool = False) -> str:
    """A share of 1 in whole per cent; only all reads as 100, and only none as 0.

    >>> percent(0.834, ""), percent(0.9996, ""), percent(0.002, "")
    ('83', '99.9', '0.2')
    """
    if share is None:
        return ABSENT
    value = 100 * share
    if 0 < abs(value) < _TINY:
        return number(value, unit)
    if 99 < value < 100:
        value = min(round(value, 1), 99.9)
    elif abs(value) >= 1:
        value = round(value)
    else:
        value = float(f"{value:.1g}")
    text = f"{value:+,.12g}" if signed and value else f"{value:,.12g}"
    return text.replace("-", "−") + (f"{NBSP}{unit}" if unit else "")


def figure(
    value: float | None, unit: str = "", is_share: bool = False, signed: bool = False
) -> str:
    """`percent` for a share, else `number`."""
    return percent(value, signed=signed) if is_share else number(value, unit, signed=signed)


def span(interval: Interval | None, is_share: bool = False) -> str:
    """An interval, with a dagger if it holds for these scans only; empty if there is none."""
    if interval is None:
        return ""
    low = percent(interval.low, "") if is_share else number(interval.low)
    mark = "" if interval.over == "subjects" else "†"
    return f"{low} to {figure(interval.high, '', is_share)}{mark}"


def counted(count: int, noun: str, plural: str = "") -> str:
    """
    >>> counted(1, "scan"), counted(1200, "scan"), counted(2, "copy", "copies")
    ('1 scan', '1,200 scans', '2 copies')
    """
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Iterable[str]) -> str:
    """
    >>> listed(["a", "b", "c"])
    'a, b and c'
    """
    *others, last = list(items) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def first_clauses(text: str, length: int) -> str:
    """The clauses, between semicolons, that fit in `length` characters. The first always stays.

    >>> first_clauses("from 0.24 to 0.46; in 2 scans; of 3 subjects", 35)
    'from 0.24 to 0.46; in 2 scans'
    >>> first_clauses("from 0.24 to 0.46; in 2 scans", 16)
    'from 0.24 to 0.46'
    """
    kept, *others = text.split("; ")
    for clause in others:
        longer = f"{kept}; {clause}"
        if len(longer) > length:
            break
        kept = longer
    return kept


def listed_structures(kind: str, keys: Iterable[str], protocol: str | None) -> str:
    """What a label map was scored by, in brackets; nothing for another kind of output."""
    if protocol:
        return f" (regions {listed(keys)} of {protocol})"
    return f" (labels {listed(keys)})" if kind == "labels" else ""

"""Groups of scans, as `--by` makes them."""

import re

from bidsgate.results.base import Evidence

BY = "by"
"""The key under an experiment's evidence."""
NO_GROUP = "n/a"

Groups = dict[str, dict[str, str]]
"""By column, each scan's value."""

_IN_GROUP = re.compile(rf"(?P<experiment>[^.]+\.)?{BY}\.(?P<group>[^.]+\..+)\.(?P<key>[^.]+)")


class GroupEvidence(Evidence):
    """`evidence.<experiment>.by.<column>.<value>`: the experiment's figures on some scans."""

    failed_scans: int


def without_group(name: str) -> tuple[str, str]:
    """A figure's name for the whole cohort, and its column and value if it has them.

    >>> without_group("virtual.by.MagneticFieldStrength.1.5.dice")
    ('virtual.dice', 'MagneticFieldStrength.1.5')
    """
    match = _IN_GROUP.fullmatch(name)
    if match is None:
        return name, ""
    return (match["experiment"] or "") + match["key"], match["group"]


def in_group(full_name: str, group: str) -> str:
    """
    >>> in_group("virtual.dice", "site.A")
    'virtual.by.site.A.dice'
    """
    experiment, _, key = full_name.partition(".")
    return f"{experiment}.{BY}.{group}.{key}"

"""What the experiments that score structures record of each."""

from typing import Literal

from bidsgate.results.record import Record

ToolKind = Literal["lesions", "structure", "labels", "volumes"]

DESCRIPTIONS = {
    "lesions": "a lesion mask",
    "structure": "a mask of one structure",
    "labels": "a label map",
    "volumes": "a table of volumes",
}

SPECK_MM3 = 100.0
"""A smaller structure comes and goes with a few voxels, so it is listed but decides nothing."""
LARGE_MM3 = 1000.0
"""From this size up, a few per cent of a structure's volume are more than noise."""
ORGAN_MM3 = 300_000
"""Less than a brain's white matter, and more than nearly any tumour or stroke."""
MOST_LESION_MM3 = 500_000.0
"""More than the largest stroke."""


class OfOneKind(Record):
    """Results whose figures depend on the kind of tool."""

    tool_kind: ToolKind = "lesions"

    @property
    def marks_lesions(self) -> bool:
        """As opposed to structures that everyone has, which are judged by their volumes too."""
        return self.tool_kind == "lesions"

    @property
    def has_outlines(self) -> bool:
        """A table has none."""
        return self.tool_kind != "volumes"


class Structure(Record):
    """A label of a label map, or a column of a table."""

    name: str
    volume_mm3: float


def at_least(sizes_mm3: dict[str, float], least_mm3: float) -> list[str]:
    """The structures of some size; all of them if there is none, as in a table of millilitres."""
    return [key for key, size in sizes_mm3.items() if size >= least_mm3] or list(sizes_mm3)


def unlike(first: ToolKind, second: ToolKind) -> str | None:
    """Why two tools' scores of a scan do not compare, if they do not."""
    if first == second:
        return None
    return (
        f"one tool's output was read as {DESCRIPTIONS[first]} and the other's as "
        f"{DESCRIPTIONS[second]}; check them, or score both with the same --tool-kind"
    )

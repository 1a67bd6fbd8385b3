"""Writing the label maps of a case with lesions, on each grid that the scan has."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from bidsgate.imaging import Image, Scan
from bidsgate.storage.cases import CaseWriter
from bidsgate.transforms.host.painting import Painted, distinct_grids

Row = dict[str, object]


def grid_ending(scan: Scan, name: str) -> str:
    """What ends the `desc` of the truth on an image's grid: nothing on the main one."""
    first = next(first for first, names in distinct_grids(scan).items() if name in names)
    if first == scan.truth_channel:
        return ""
    return f"On{first}"


def write_labels(
    writer: CaseWriter,
    condition: str,
    painted: Painted,
    tables: Mapping[str, Sequence[Row]],
    unjudged: Mapping[str, Image] | None = None,
) -> None:
    """Write each grid's labels with their table, and any unjudged zone. Both are by image."""
    for name in distinct_grids(painted.scan):
        ending = grid_ending(painted.scan, name)
        rows = tables[name]
        # A narrow slab may show no lesion at all.
        columns = list(rows[0]) if rows else ["index", "name"]
        writer.truth_image(condition + ending, "dseg", painted.labels[name])
        writer.truth_table(condition + ending, "dseg", columns, rows)
        if unjudged is not None:
            writer.truth_image(f"{condition}Unjudged{ending}", "mask", unjudged[name])

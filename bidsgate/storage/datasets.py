"""The top-level files that make an output, and its cases, valid BIDS datasets."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import bidsgate
from bidsgate.errors import BidsgateError, CannotCreateError
from bidsgate.input_bounds import MAX_TABLE_BYTES
from bidsgate.storage.files import read_text, sweep, write_text
from bidsgate.storage.layout import Layout
from bidsgate.storage.records import read_json, write_json

BIDS_VERSION = "1.10.0"
DESCRIPTION = "dataset_description.json"
# The same words in every case, the clean twin included, so that they give nothing away.
ALTERED = "Altered by bidsgate to test software; not for clinical or scientific use."

_TRUTH_NAME = "bidsgate truth and scores"
_NOT_BIDS = (
    "*.html",
    "*_cases.json",
    "*_gallery.json",
    "*_truth.*",
    "*_jacobian.*",
    "/*_*.json",
    "!/dataset_description.json",
    "/*_*.json.gz",
    "/*_*.tsv",
    "/*_*.xml",
    "/*_*.md",
    "/*_plots",
    "/*_*.pictures.gz",
    "/comparison.*",
)
_TRUTH_README = """\
The output of bidsgate: the truth about changes that it made to copies of real scans, and the cards
of the tools that were scored on those copies. Keep this dataset away from the tool under test.
It tests software, and says nothing about disease.
"""
_CASES_README = f"""\
Cases for a tool under test: copies of real scans, each subject under one condition.
{ALTERED}
They are as identifying as the scans that they were made from, and fall under the same terms.
"""


def describe(root: Path, name: str, kind: str, readme: str) -> None:
    """Write a dataset's description and README, unless it has them; `kind` is raw or derivative."""
    description: dict[str, Any] = {"Name": name, "BIDSVersion": BIDS_VERSION, "DatasetType": kind}
    description["GeneratedBy"] = [{"Name": "bidsgate", "Version": bidsgate.__version__}]
    if not (root / DESCRIPTION).exists():
        write_json(root / DESCRIPTION, description)
    if not (root / "README").exists():
        write_text(root / "README", readme)


def describe_cases(root: Path) -> None:
    describe(root, "bidsgate cases", "raw", _CASES_README)


def create(layout: Layout) -> None:
    """Start an output, or join one."""
    for root, kind in {
        layout.top: "derivative",
        layout.root: "derivative",
        layout.cases: "raw",
    }.items():
        _refuse_foreign(root, kind)
    with layout.locked("root"):
        for root in (layout.root, layout.cases):
            for name in (DESCRIPTION, "README", ".bidsignore"):
                sweep(root, name)
        describe_cases(layout.cases)
        describe(layout.root, _TRUTH_NAME, "derivative", _TRUTH_README)
    update_ignored(layout)


def update_ignored(layout: Layout) -> None:
    """Add to .bidsignore what this release writes beside the BIDS files."""
    ignore = layout.root / ".bidsignore"
    with layout.locked("root"):
        lines = read_text(ignore, MAX_TABLE_BYTES).splitlines() if ignore.exists() else []
        absent = [line for line in _NOT_BIDS if line not in lines]
        if absent:
            write_text(ignore, "\n".join([*lines, *absent, ""]))


def holds_truth(folder: Path) -> bool:
    """Whether a folder is the root of a truth dataset of ours."""
    try:
        return read_json(folder / DESCRIPTION).get("Name") == _TRUTH_NAME
    except BidsgateError:
        return False


def refuse_writing_into(source: Path, layout: Layout) -> None:
    """Inputs are never written to, by whatever link; their derivatives folder is fine."""
    inside = source.resolve()
    for output in (layout.top, layout.cases):
        out = output.resolve()
        if out == inside or (inside in out.parents and inside / "derivatives" not in out.parents):
            raise CannotCreateError(
                f"{output} is, or lies in, the input dataset, whose images would be overwritten; "
                f"choose another folder, such as {source / 'derivatives' / 'bidsgate'}"
            )


def _refuse_foreign(root: Path, kind: str) -> None:
    if not os.path.lexists(root / DESCRIPTION):
        return
    try:
        description = read_json(root / DESCRIPTION)
        ours = description["GeneratedBy"][0]["Name"] == "bidsgate"
        ours = ours and description["Name"].startswith("bidsgate")
        if ours and description["DatasetType"] == kind:
            return
    except (BidsgateError, LookupError, TypeError, AttributeError):
        ours = False
    what = "the output of another bidsgate command" if ours else "a dataset that is not bidsgate's"
    raise CannotCreateError(f"{root} holds {what}; choose a new or empty output folder")

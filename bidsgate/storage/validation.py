"""Validating the input: with the full BIDS validator where it is installed, else by file names."""

from __future__ import annotations

import json
import logging
import os
import re
import subprocess
import sys
from collections.abc import Collection
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from bidsgate.errors import BidsgateError, InvalidDatasetError
from bidsgate.storage.records import read_json
from bidsgate.storage.selection import ignored_in

log = logging.getLogger("bidsgate")

REMEDY = "mend it, or pass --skip-bids-validator"
# These follow from validating some subjects only, or from a DataLad dataset that is partly fetched.
# The files that we read are checked as we read them.
_BESIDE_THE_POINT = (
    "SIDECAR_WITHOUT_DATAFILE",
    "SYMLINK_BROKEN",
    "EMPTY_FILE",
    "SCANS_FILENAME_NOT_MATCH_DATASET",
)
_DATATYPE = re.compile(r"/sub-[^/]+/(?:ses-[^/]+/)?([a-z]+)/")


@dataclass(frozen=True)
class Issue:
    """An error, at a path such as /sub-01/anat/x.nii; the path is empty for the whole dataset."""

    location: str
    problem: str

    def bears_on(self, datatypes: Collection[str]) -> bool:
        within = _DATATYPE.match(self.location)
        return not within or within[1] in datatypes

    def describe(self, root: Path) -> str:
        return f"{root}{self.location}: not valid BIDS ({self.problem})"


def check_description(root: Path) -> None:
    try:
        description = read_json(root / "dataset_description.json")
    except BidsgateError as error:
        raise InvalidDatasetError(f"not a BIDS dataset: {error}") from error
    missing = [key for key in ("Name", "BIDSVersion") if key not in description]
    if missing:
        raise InvalidDatasetError(
            f"{root / 'dataset_description.json'}: has no {' or '.join(missing)}; {REMEDY}"
        )


def find_issues(dataset: Path, datatypes: Collection[str]) -> list[Issue]:
    """The errors that bear on these datatypes. Those in other kinds of data are only logged."""
    issues = _full(dataset) if find_spec("bids_validator_deno") else misnamed_files(dataset)
    others = [issue for issue in issues if not issue.bears_on(datatypes)]
    if others:
        log.warning("%s; bidsgate does not read that file", others[0].describe(Path()))
    return [issue for issue in issues if issue.bears_on(datatypes)]


def _full(dataset: Path) -> list[Issue]:
    # We read headers ourselves, and accept some that the validator does not (X×Y×Z×1).
    options = ["--format", "json", "--ignoreNiftiHeaders", "--ignoreWarnings"]
    result = subprocess.run(
        [sys.executable, "-c", "import bids_validator_deno as v; v.cli()", *options, dataset],
        capture_output=True,
        stdin=subprocess.DEVNULL,
        env=os.environ | {"DENO_NO_UPDATE_CHECK": "1"},
        check=False,
    )
    try:
        issues = json.loads(result.stdout)["issues"]["issues"]
    except ValueError:  # as under `ulimit -v`, where its engine cannot reserve its address space
        log.warning("The full BIDS validator cannot run here, so only file names are checked.")
        log.debug("%s", result.stderr.decode(errors="replace"))
        return misnamed_files(dataset)
    return [
        Issue(
            issue.get("location", ""), " ".join(filter(None, map(issue.get, ("code", "subCode"))))
        )
        for issue in issues
        if issue.get("severity") == "error" and issue["code"] not in _BESIDE_THE_POINT
    ]


def misnamed_files(dataset: Path) -> list[Issue]:
    from bids_validator import BIDSValidator

    if read_json(dataset / "dataset_description.json").get("DatasetType") == "derivative":
        return []  # it knows raw names only
    ignored = ignored_in(dataset)
    validator, issues = BIDSValidator(), []
    for parent, folders, names in os.walk(dataset, followlinks=True):
        folders[:] = sorted(f for f in folders if not f.startswith(".") and f != "stimuli")
        for name in sorted(names):
            path = f"/{Path(parent, name).relative_to(dataset).as_posix()}"
            skipped = name.startswith(".") or ignored(path[1:])
            if not skipped and not validator.is_bids(path):
                issues.append(Issue(path, "not a BIDS file name"))
    return issues

"""Validating the input: with the full BIDS validator where it is installed, else by file names."""

from __future__ import annotations

import json
import logging
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from fnmatch import fnmatch
from importlib.util import find_spec
from pathlib import Path

from bidsgate.errors import BidsgateError, InvalidDatasetError
from bidsgate.input_bounds import MAX_TABLE_BYTES
from bidsgate.storage.files import read_text
from bidsgate.storage.records import read_json

REMEDY = "mend it, or pass --skip-bids-validator"
# These follow from validating some subjects only, or from a DataLad dataset that is partly fetched.
# The files that we read are checked as we read them.
_BESIDE_THE_POINT = (
    "SIDECAR_WITHOUT_DATAFILE",
    "SYMLINK_BROKEN",
    "EMPTY_FILE",
    "SCANS_FILENAME_NOT_MATCH_DATASET",
)
_OTHER_DATATYPE = re.compile(r"/sub-[^/]+/(ses-[^/]+/)?(?!anat/|ses-)[a-z]+/")


@dataclass(frozen=True)
class Issue:
    """An error, at a path such as /sub-01/anat/x.nii; the path is empty for the whole dataset."""

    location: str
    problem: str

    def describe(self, root: Path) -> str:
        return f"{root}{self.location}: not valid BIDS ({self.problem})"


def check_description(root: Path) -> None:
    try:
        description = read_json(root / "dataset_description.json")
    except BidsgateError as error:
        raise InvalidDatasetError(f"not a BIDS dataset: {error}") from error
    if missing := [key for key in ("Name", "BIDSVersion") if key not in description]:
        raise InvalidDatasetError(
            f"{root / 'dataset_description.json'}: has no {' or '.join(missing)}; {REMEDY}"
        )


def find_issues(dataset: Path) -> list[Issue]:
    """The errors that bear on anatomical scans. Those in other kinds of data are only logged."""
    issues = _full(dataset) if find_spec("bids_validator_deno") else misnamed_files(dataset)
    if others := [issue for issue in issues if _OTHER_DATATYPE.match(issue.location)]:
        logging.getLogger("bidsgate").warning(
            "%s; bidsgate does not read that file", others[0].describe(Path())
        )
    return [issue for issue in issues if not _OTHER_DATATYPE.match(issue.location)]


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
    except ValueError as error:
        said = result.stderr.decode(errors="replace").strip()[:300]
        raise InvalidDatasetError(f"the BIDS validator failed ({said}); {REMEDY}") from error
    return [
        Issue(
            issue.get("location", ""), " ".join(filter(None, map(issue.get, ("code", "subCode"))))
        )
        for issue in issues
        if issue.get("severity") == "error" and issue["code"] not in _BESIDE_THE_POINT
    ]


def misnamed_files(dataset: Path) -> list[Issue]:
    from bids_validator import BIDSValidator

    ignore = dataset / ".bidsignore"
    lines = read_text(ignore, MAX_TABLE_BYTES).splitlines() if ignore.exists() else []
    ignored = [line.strip().strip("/").removeprefix("**/") for line in lines if line.strip()]
    validator, issues = BIDSValidator(), []
    for parent, folders, names in os.walk(dataset, followlinks=True):
        folders[:] = sorted(f for f in folders if not f.startswith(".") and f != "stimuli")
        for name in sorted(names):
            path = f"/{Path(parent, name).relative_to(dataset).as_posix()}"
            skipped = name.startswith(".") or any(
                fnmatch(path, f"*/{line}") or fnmatch(path, f"*/{line}/*") for line in ignored
            )
            if not skipped and not validator.is_bids(path):
                issues.append(Issue(path, "not a BIDS file name"))
    return issues

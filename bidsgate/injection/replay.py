"""Finding and checking the plans that an earlier run saved, for `--replay`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from bidsgate.engine.source import Source
from bidsgate.errors import DataError, MissingInputError
from bidsgate.results.injection import PlannedTruth
from bidsgate.settings.channels import CHANNELS
from bidsgate.storage.layout import Layout, ScanFiles
from bidsgate.storage.records import read_record

NOTE = "Replayed from saved plans: the settings for drawing lesions were not used."

_KEY = "replay:"
Truth = TypeVar("Truth", bound=PlannedTruth)


def numbered_conditions(folder: Path, files: ScanFiles, stem: str) -> list[str]:
    """Those that an earlier output has for a scan, such as `limits1` and `limits2`."""
    conditions: list[str] = []
    while _sidecar(folder, files, f"{stem}{len(conditions) + 1}").is_file():
        conditions.append(f"{stem}{len(conditions) + 1}")
    return conditions


def inputs(folder: Path, files: ScanFiles, conditions: Sequence[str]) -> dict[str, Path]:
    """The files that hold the plans of these cases, for `Maker.other_inputs`."""
    found = {}
    for condition in conditions:
        path = _sidecar(folder, files, condition)
        if not path.is_file():
            raise MissingInputError(
                f"--replay: {path} does not exist; name the output folder of a run that made "
                f"“{condition}” from {files.name.base}"
            )
        found[_KEY + condition] = path
    return found


def saved_files(source: Source) -> dict[str, Path]:
    """Those of `inputs`, by condition."""
    saved = {key: path for key, path in source.inputs.items() if key.startswith(_KEY)}
    return {key.removeprefix(_KEY): path for key, path in saved.items()}


def read_truth(source: Source, path: Path, kind: type[Truth], generator_version: int) -> Truth:
    """A saved truth, once it is known to be of this scan and of a generator that is understood."""
    saved = read_record(path, kind)
    if saved.generator_version > generator_version:
        raise DataError(f"{path}: is from a later generator; upgrade bidsgate to replay it")
    other = changed_input(source, saved, [*source.files.paths, *CHANNELS])
    if other:
        raise DataError(
            f"{path}: was planned with another {other} than this scan has; replay it on the very "
            "files that it was made from"
        )
    return saved


def changed_input(source: Source, saved: PlannedTruth, keys: Iterable[str]) -> str | None:
    """The first of some images or options whose file is not the one that the plan had."""
    for key in keys:
        if saved.inputs.get(key) != source.hashes.get(key):
            return key
    return None


def _sidecar(folder: Path, files: ScanFiles, condition: str) -> Path:
    return Layout.existing(folder).truth_file(files.name, f"desc-{condition}_dseg.json")

"""What an fMRI pipeline writes about its model: confounds, censored volumes, design matrices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bidsgate.errors import DataError
from bidsgate.imaging import Array
from bidsgate.input_bounds import MAX_TABLE_BYTES
from bidsgate.storage.datasets import DESCRIPTION
from bidsgate.storage.files import read_text
from bidsgate.storage.records import read_json
from bidsgate.storage.sidecars import derivative_root
from bidsgate.storage.tables import Row, read_table

_CENSORING = "_outliers.tsv"  # XCP-D's
_CONFOUNDS = ("_desc-confounds_timeseries.tsv", "_desc-confounds_regressors.tsv")  # fMRIPrep's
_FLAGS = ("non_steady_state_outlier", "motion_outlier")
_MOTION = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")


@dataclass(frozen=True, eq=False)
class Confounds:
    """A table with a row for each volume."""

    flagged: Array
    """Whether the pipeline calls the volume an outlier."""
    motion: Array
    """Volumes × the motion parameters that it has."""

    def __len__(self) -> int:
        return len(self.flagged)


def read_confounds(series: Path, files: Sequence[Path]) -> Confounds | None:
    """From the table beside a series, if there is one."""
    beside = [path for path in files if path.parent == series.parent]
    for path in beside:
        if path.name.endswith(_CENSORING):
            rows = read_table(path, ["framewise_displacement"])
            flags = _columns(rows, ["framewise_displacement"])
            return Confounds(flags.sum(axis=1) > 0, np.empty((len(rows), 0)))
    for path in beside:
        if path.name.endswith(_CONFOUNDS):
            text = read_text(path, MAX_TABLE_BYTES)
            known = [name for name in (*_MOTION, "framewise_displacement") if name in text]
            rows = read_table(path, known[:1])  # by which the header and separator are found
            names = list(rows[0].cells) if rows else []
            flags = _columns(rows, [name for name in names if name.startswith(_FLAGS)])
            motion = _columns(rows, [name for name in names if name in _MOTION])
            return Confounds(flags.sum(axis=1) > 0, motion)
    return None


def _columns(rows: Sequence[Row], names: Sequence[str]) -> Array:
    """With zero for n/a, which fMRIPrep writes where a value does not apply."""
    values = [[row.number(name) if row.has(name) else 0.0 for name in names] for row in rows]
    return np.array(values).reshape(len(rows), len(names))


def design_column(effect: Path, files: Sequence[Path], trial_type: str) -> Array | None:
    """A condition's regressor in the design matrix beside a map."""
    for path in files:
        if path.name.endswith("design.tsv") and path.parent == effect.parent:
            rows = read_table(path, [])
            names = [name for name in rows[0].cells if name.endswith(trial_type)] if rows else []
            if names:
                return _columns(rows, names)[:, 0]
    return None


def written_by_fitlins(output: Path) -> bool:
    path = derivative_root(output) / DESCRIPTION
    if not path.is_file():
        return False
    about = read_json(path)
    return "fitlins" in str([about.get("PipelineDescription"), about.get("GeneratedBy")]).lower()


@dataclass(frozen=True, eq=False)
class FeatModel:
    """What gives a FEAT contrast its scale."""

    regressor: Array
    """The course of which the map holds the multiple."""
    mean: Path


def read_feat_model(cope: Path) -> FeatModel | None:
    """Of RUN.feat/stats/copeN, if that contrast weighs one regressor alone."""
    folder, number = cope.parent.parent, cope.name.partition(".")[0].removeprefix("cope")
    means = sorted(folder.glob("mean_func.nii*"))
    paths = folder / "design.mat", folder / "design.con"
    if not (number.isdecimal() and means and all(path.is_file() for path in paths)):
        return None
    design, contrasts = map(_fsl_matrix, paths)
    if not 1 <= int(number) <= len(contrasts):
        return None
    weights = contrasts[int(number) - 1, : design.shape[1]]
    if np.count_nonzero(weights) != 1:
        return None
    (column,) = np.flatnonzero(weights)
    return FeatModel(design[:, column] / abs(weights[column]), means[0])


def _fsl_matrix(path: Path) -> Array:
    _, _, numbers = read_text(path, MAX_TABLE_BYTES).partition("/Matrix")
    try:
        matrix = np.array([line.split() for line in numbers.splitlines() if line.strip()], float)
    except ValueError:
        matrix = np.empty(0)
    if matrix.ndim != 2:
        raise DataError(
            f"{path}: holds no table of numbers after /Matrix; give it as FEAT wrote it"
        )
    return matrix

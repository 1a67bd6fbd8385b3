"""Finding a run's series, maps and transforms among an fMRI pipeline's files, by their names."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from bidsgate.errors import DataError, MissingInputError
from bidsgate.imaging import Grid
from bidsgate.storage.case_names import entities
from bidsgate.storage.images import read_grid, strip_extension
from bidsgate.storage.names import suffix_of
from bidsgate.storage.series import SeriesFile

OWN_SPACE, T1W_SPACE = "orig", "T1w"
_SPACES = {
    **dict.fromkeys(("native", "boldref", "bold", "func", "scanner", "run"), OWN_SPACE),
    **dict.fromkeys(("anat", "T1"), T1W_SPACE),
}
_RUN_KEYS = {"ses", "task", "run"}
_NOT_OUTPUT = ("sourcedata", "code", "figures", "reports", "log", "logs")
_SURFACE = re.compile(r"\.([dp]tseries|[dp]scalar|dlabel|[dp]conn)\.nii")
# As FitLins and nilearn name them; then as FSL, SPM and people do.
_STATS = {
    "effect": r"effect(_?size)?|beta|cope\d*|con_\d+",
    "z": r"z|z_?(stat\d*|map|score)",
    "t": r"t|t_?(stat\d*|map)|spmt_\d+",
}
# What is made from a map to show it, as FEAT's thresh_zstat1 and cluster_mask_zstat1.
_MADE_FROM_A_MAP = re.compile(r"thresh|rendered|cluster|mask")
_COMPONENTS = re.compile(r"components|(^|_)melodic_")
# The words that tell an effect map from its statistic, within one contrast's names.
_STAT_WORD = re.compile(r"stat-[a-zA-Z]+|^(cope|zstat|tstat)(?=\d)|^(con|spmT)(?=_\d)")
_SERIES_BY_PREFERENCE = ("preproc", "denoised", "optcom")
_LEAST_SERIES_VOLUMES = 4
_TRANSFORM_ENDINGS = ("_xfm.txt", "_xfm.tfm", "_xfm.mat", "_xfm.h5", "_xfm.nii", "_xfm.nii.gz")


@dataclass(frozen=True)
class BoldOutput:
    """A series; or an effect map, a z or t map, or both."""

    series: Path | None = None
    effect: Path | None = None
    statistic: Path | None = None

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.series, self.effect, self.statistic) if path]

    @property
    def path(self) -> Path:
        return self.paths[0]

    @property
    def form(self) -> tuple[Any, ...]:
        """What the outputs for a case and its twin must share."""
        named = entities(self.path.name)
        parts = (bool(each) for each in (self.series, self.effect, self.statistic))
        return *parts, *map(named.get, ("space", "echo", "desc"))


class Transform(NamedTuple):
    """A file that resamples images of one space into another."""

    path: Path
    start: str
    end: str

    @property
    def is_linear(self) -> bool:
        return self.path.suffix in (".txt", ".tfm", ".mat")


def space_named(label: str) -> str:
    return _SPACES.get(label, label)


def space_of(path: Path) -> str | None:
    """As transforms name it, with the template's cohort."""
    found = entities(path.name)
    if "space" not in found:
        return None
    if "cohort" in found:
        return f"{space_named(found['space'])}+{found['cohort']}"
    return space_named(found["space"])


def space_with(grid: Grid, files: Sequence[Path]) -> str | None:
    """The space of a reference image on this grid, since FitLins leaves it out of its names."""
    for path in files:
        if "_boldref.nii" in path.name and read_grid(path).matches(grid):
            return space_of(path)
    return None


def brain_mask_of(series: Path, grid: Grid, files: Sequence[Path]) -> Path | None:
    """The mask beside a series, on its grid. fMRIPrep leaves it to the next step to apply it."""
    for path in files:
        is_beside = path.parent == series.parent and space_of(path) == space_of(series)
        if is_beside and "_desc-brain_mask.nii" in path.name and read_grid(path).matches(grid):
            return path
    return None


def echo_of(path: Path) -> int | None:
    echo = entities(path.name).get("echo", "")
    return int(echo) if echo.isdecimal() else None


def stat_of(path: Path) -> str | None:
    """`effect`, `z`, `t`, or another statistic's name."""
    named = entities(path.name).get("stat")
    words = (named or strip_extension(path.name) or "").lower()
    for stat, pattern in _STATS.items():
        if re.search(rf"(^|_|desc-)({pattern})(_statmap|_map)?$", words):
            return stat
    return named


def is_field_map(path: Path) -> bool:
    return path.parent.name == "fmap"


def transforms_among(files: Sequence[Path]) -> Iterator[Transform]:
    for path in files:
        named = entities(path.name)
        if not (path.name.endswith(_TRANSFORM_ENDINGS) and {"from", "to"} <= named.keys()):
            continue
        # Beside anatomy, `orig` is the T1w as acquired, and not the run.
        is_of_anatomy = path.parent.name == "anat" and "orig" in (named["from"], named["to"])
        if is_of_anatomy or named.get("desc") == "fmap":
            continue
        start, end = space_named(named["from"]), space_named(named["to"])
        if named.get("mode") == "points":  # points go the other way from images
            start, end = end, start
        yield Transform(path, start, end)


def files_of(base: str, root: Path) -> list[Path]:
    """A case's files in a folder. Its subject has no other run."""
    label = entities(base)["sub"]
    # A file that names no subject is this case's only if the folder is.
    of_folder = entities(root.as_posix()).get("sub")
    return [
        path
        for path in _walk(root, label)
        if entities(path.relative_to(root).as_posix()).get("sub", of_folder) == label
    ]


def _walk(root: Path, label: str) -> Iterator[Path]:
    for parent, folders, names in os.walk(root, followlinks=True):
        folders[:] = sorted(name for name in folders if _may_hold(Path(parent, name), label))
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def _may_hold(folder: Path, label: str) -> bool:
    if folder.name.startswith("sub-"):
        return entities(folder.name).get("sub") == label
    return not (folder.name.startswith(".") or folder.name in _NOT_OUTPUT or folder.is_symlink())


def dataset_of(output: Path) -> Path:
    """The folder in which to seek what goes with an output."""
    if output.is_dir():
        return output
    for folder in reversed(output.parents[:3]):
        if folder.name.startswith("sub-"):
            return folder.parent
    return output.parent


def find_output(
    root: Path, base: str, contrast: str, kind: str | None = None, space: str | None = None
) -> BoldOutput:
    """What to score in a folder; or a file, with the other map of its contrast.

    `kind` is `maps` or `series`. Without it, maps come first.
    """
    files = _images_in(root, base)
    if space and any(map(space_of, files)):
        wanted = space_named(space)
        files = [path for path in files if (space_of(path) or OWN_SPACE).split("+")[0] == wanted]
    if kind != "series":
        maps = [path for path in files if _is_map(path)]
        if maps:
            return _best_maps(maps, base, contrast)
    if kind != "maps":
        named = [path for path in files if suffix_of(path) == "bold" or _is_feat_series(path)]
        series = [path for path in named or files if _is_series(path)]
        if series:
            return BoldOutput(series=_best_series(series, base))
    where = f" in the space {space}" if space else ""
    raise MissingInputError(
        f"{root}: holds no {kind or 'series or maps'} of {base}{where}; write "
        f"{base}_desc-preproc_bold.nii.gz, or "
        f"{base}_contrast-{contrast}_stat-effect_statmap.nii.gz and the same with stat-z"
    )


def _images_in(root: Path, base: str) -> list[Path]:
    if root.is_dir():
        return [path for path in files_of(base, root) if _is_magnitude_volume(path)]
    contrast = _STAT_WORD.sub("*", root.name)
    return sorted(p for p in root.parent.iterdir() if _STAT_WORD.sub("*", p.name) == contrast)


def _is_magnitude_volume(path: Path) -> bool:
    """NIfTI, but neither a surface, a phase image nor the components of an ICA."""
    return (
        path.name.endswith((".nii", ".nii.gz"))
        and not _SURFACE.search(path.name)
        and entities(path.name).get("part", "mag") == "mag"
        and not _COMPONENTS.search(path.name)
        and "filtered_func_data.ica" not in path.parts
    )


def _is_map(path: Path) -> bool:
    """A stack of maps is not that of one contrast."""
    return stat_of(path) in _STATS and SeriesFile.open(path).volumes == 1


def _is_feat_series(path: Path) -> bool:
    return strip_extension(path.name) == "filtered_func_data"


def _is_series(path: Path) -> bool:
    if path.parent.name in ("anat", "fmap") or stat_of(path) or "_xfm" in path.name:
        return False
    return SeriesFile.open(path).volumes >= _LEAST_SERIES_VOLUMES


def _best(paths: Sequence[Path], *ranks: Callable[[Path], Any]) -> list[Path]:
    """Those of the lowest rank. Each further rank breaks the ties that are left."""
    for rank in ranks:
        lowest = min(map(rank, paths))
        paths = [path for path in paths if rank(path) == lowest]
    return list(paths)


def _by_space(path: Path) -> tuple[bool, bool, str, str]:
    """The pipeline's last step first: a template, the T1w, the run's own space."""
    space = space_of(path) or OWN_SPACE
    return space == OWN_SPACE, space == T1W_SPACE, space, entities(path.name).get("res", "")


def _by_echo(path: Path) -> tuple[bool, bool, int]:
    """The combination of echoes; else the second, which is nearest to the usual echo time."""
    echo = echo_of(path)
    return echo is not None, echo != 2, echo or 0


def _by_description(path: Path) -> tuple[int, bool]:
    desc = entities(path.name).get("desc")
    if desc in _SERIES_BY_PREFERENCE:
        return _SERIES_BY_PREFERENCE.index(desc), False
    return len(_SERIES_BY_PREFERENCE), desc is None


def _by_level(path: Path) -> tuple[bool, int]:
    """Of FitLins's levels, the run's, which has the design matrix and the longest names."""
    has_design = any(path.parent.glob("*design.tsv"))
    return not has_design, -len(_RUN_KEYS & entities(path.name).keys())


def _is_feat_copy(path: Path) -> bool:
    """FEAT's reg_standard holds copies in a template's space, without ITK transforms."""
    return "reg_standard" in path.parts[-3:]


def _is_made_from_a_map(path: Path) -> bool:
    without_labels = re.sub(r"(sub|ses|task|acq|contrast)-[^_]+", "", path.name)
    return bool(_MADE_FROM_A_MAP.search(without_labels.lower()))


def _only(paths: Sequence[Path], base: str) -> Path:
    if len(paths) > 1:
        raise DataError(
            f"{paths[0]} and {paths[1].name} could both be the result for {base}; name one "
            "with a pattern for --pred"
        )
    return paths[0]


def _best_series(paths: Sequence[Path], base: str) -> Path:
    return _only(_best(paths, _is_feat_copy, _by_description, _by_echo, _by_space), base)


def _best_maps(paths: Sequence[Path], base: str, contrast: str) -> BoldOutput:
    def is_of_another_contrast(path: Path) -> bool:
        return not entities(path.name).get("contrast", "").lower().endswith(contrast)

    chosen = _best(paths, is_of_another_contrast, _is_feat_copy, _by_level, _by_echo, _by_space)

    def among(*stats: str) -> Path | None:
        own = [path for path in chosen if stat_of(path) in stats]
        if not own:
            return None
        return _only(_best(own, _is_made_from_a_map, lambda p: stats.index(stat_of(p) or "")), base)

    return BoldOutput(effect=among("effect"), statistic=among("z", "t"))

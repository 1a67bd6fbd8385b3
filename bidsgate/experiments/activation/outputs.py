"""Finding a run's series, maps and transforms among a pipeline's files, by their names."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bidsgate.errors import DataError, MissingInputError
from bidsgate.experiments.activation.design import TRIAL_TYPE
from bidsgate.experiments.activation.options import ActivationScoring
from bidsgate.imaging import Grid
from bidsgate.storage.images import read_grid, strip_extension
from bidsgate.storage.patterns import entities
from bidsgate.storage.records import read_json
from bidsgate.storage.series import SeriesFile

OWN_SPACE, T1W_SPACE = "orig", "T1w"
_SPACES = {
    **dict.fromkeys(("native", "boldref", "bold", "func", "scanner", "run"), OWN_SPACE),
    **dict.fromkeys(("anat", "T1"), T1W_SPACE),
}
_RUN_KEYS = {"ses", "task", "run"}
_NOT_OUTPUT = ("sourcedata", "code", "figures", "reports", "log", "logs")
# As FitLins and nilearn name them; then as FSL, SPM and people do.
_STATS = {
    "effect": r"effect(_?size)?|beta|cope\d*|con_\d+",
    "z": r"z|z_?(stat\d*|map|score)",
    "t": r"t|t_?(stat\d*|map)|spmt_\d+",
}


@dataclass(frozen=True)
class Output:
    """A series; or an effect map, a z or t map, or both."""

    series: Path | None = None
    effect: Path | None = None
    statistic: Path | None = None

    @property
    def path(self) -> Path:
        return next(filter(None, (self.series, self.effect, self.statistic)))

    @property
    def form(self) -> tuple[Any, ...]:
        """What the outputs for a case and its twin must share."""
        named = entities(self.path.name)
        parts = (bool(each) for each in (self.series, self.effect, self.statistic))
        return *parts, *map(named.get, ("space", "echo", "desc"))


def space_named(label: str) -> str:
    return _SPACES.get(label, label)


def space_of(path: Path) -> str | None:
    """As transforms name it, with the template's cohort."""
    found = entities(path.name)
    if "space" not in found:
        return None
    return space_named(found["space"]) + (f"+{found['cohort']}" if "cohort" in found else "")


def space_with(grid: Grid, files: Sequence[Path]) -> str | None:
    """The space of a reference image on this grid, since FitLins leaves it out of its names."""
    references = (path for path in files if "_boldref.nii" in path.name)
    return next((space_of(path) for path in references if read_grid(path).matches(grid)), None)


def stat_of(path: Path) -> str | None:
    """`effect`, `z`, `t`, or another statistic's name."""
    stem = (strip_extension(path.name) or "").lower()
    named = entities(path.name).get("stat")
    words = named.lower() if named else stem
    for stat, pattern in _STATS.items():
        if re.search(rf"(^|_|desc-)({pattern})(_statmap|_map)?$", words):
            return stat
    return named


def sidecar(path: Path) -> dict[str, Any]:
    beside = path.with_name(f"{strip_extension(path.name)}.json")
    return read_json(beside) if beside.is_file() else {}


def files_of(base: str, root: Path) -> list[Path]:
    """A case's files in a folder. Its subject has no other run."""
    subject = base.split("_")[0]
    label = subject.removeprefix("sub-")
    # A file that names no subject is this case's only if the folder is.
    default = label if entities(root.as_posix()).get("sub") == label else None
    return [
        path
        for path in _walk(root, subject)
        if entities(path.relative_to(root).as_posix()).get("sub", default) == label
    ]


def _walk(root: Path, subject: str) -> Iterator[Path]:
    for parent, folders, names in os.walk(root, followlinks=True):
        folders[:] = sorted(
            name
            for name in folders
            if name.split("_")[0] == subject
            or not (
                name.startswith((".", "sub-"))
                or name in _NOT_OUTPUT
                or Path(parent, name).is_symlink()
            )
        )
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def dataset_of(output: Path) -> Path:
    """The folder in which to seek what goes with an output."""
    if output.is_dir():
        return output
    return next(
        (up.parent for up in output.parents[:3] if up.name.startswith("sub-")), output.parent
    )


def find_output(root: Path, base: str, scoring: ActivationScoring) -> Output:
    """What to score in a folder; or a file, with the other map of its contrast."""
    if root.is_dir():
        files = list(filter(_is_volume, files_of(base, root)))
    elif "stat" in entities(root.name):
        files = sorted(root.parent.glob(re.sub(r"stat-[a-zA-Z]+", "stat-*", root.name)))
    else:
        files = [root]
    if scoring.space:
        wanted = space_named(scoring.space)
        named = [path for path in files if (space_of(path) or OWN_SPACE).split("+")[0] == wanted]
        files = named if any(map(space_of, files)) else files
    maps = [path for path in files if stat_of(path) in _STATS]
    if maps and scoring.score_from != "series":
        return _maps(maps, base)
    named = [path for path in files if "_bold." in path.name]
    series = list(filter(_is_series, named or files))
    if series and scoring.score_from != "maps":
        return Output(series=_series(series, base))
    raise MissingInputError(
        f"{root}: holds no {scoring.score_from or 'series or maps'} of {base}"
        + (f" in the space {scoring.space}" if scoring.space else "")
        + f"; write {base}_desc-preproc_bold.nii.gz, or "
        f"{base}_contrast-{TRIAL_TYPE}_stat-effect_statmap.nii.gz and the same with stat-z"
    )


def _is_volume(path: Path) -> bool:
    """NIfTI, but neither a surface nor a phase image."""
    return (
        bool(re.search(r"(?<!\.[dp]tseries)(?<!\.[dp]scalar)(?<!\.dlabel)\.nii(\.gz)?$", path.name))
        and entities(path.name).get("part", "mag") == "mag"
    )


def _is_series(path: Path) -> bool:
    other = path.parent.name in ("anat", "fmap") or stat_of(path) or "_xfm" in path.name
    return not other and SeriesFile.open(path).volumes > 3


def _best(paths: Sequence[Path], *ranks: Callable[[Path], Any]) -> list[Path]:
    for rank in ranks:
        lowest = min(map(rank, paths))
        paths = [path for path in paths if rank(path) == lowest]
    return list(paths)


def _by_space(path: Path) -> tuple[int, str, str]:
    """The pipeline's last step first."""
    space = space_of(path) or OWN_SPACE
    return {T1W_SPACE: 1, OWN_SPACE: 2}.get(space, 0), space, entities(path.name).get("res", "")


def _by_echo(path: Path) -> float:
    """The combination of echoes; else the second, which is nearest to the usual echo time."""
    echo = entities(path.name).get("echo")
    return -1 if echo is None else abs(int(echo) - 2.1) if echo.isdecimal() else 99


def _only(paths: Sequence[Path], base: str) -> Path:
    if len(paths) > 1:
        raise DataError(
            f"{paths[0]} and {paths[1].name} could both be the result for {base}; name one "
            "with a pattern for --pred"
        )
    return paths[0]


def _series(paths: Sequence[Path], base: str) -> Path:
    def by_desc(path: Path) -> tuple[bool, bool]:
        desc = entities(path.name).get("desc")
        return desc is None, desc != "preproc"

    return _only(_best(paths, by_desc, _by_echo, _by_space), base)


def _maps(paths: Sequence[Path], base: str) -> Output:
    def by_contrast(path: Path) -> bool:
        return not entities(path.name).get("contrast", "").lower().endswith(TRIAL_TYPE)

    def by_level(path: Path) -> tuple[bool, int]:
        """Of FitLins's levels, the run's, which has the design matrix and the longest names."""
        return not any(path.parent.glob("*design.tsv")), -len(
            _RUN_KEYS & entities(path.name).keys()
        )

    chosen = _best(paths, by_contrast, by_level, _by_echo, _by_space)
    effect, z, t = ([path for path in chosen if stat_of(path) == stat] for stat in _STATS)
    return Output(
        effect=_only(effect, base) if effect else None,
        statistic=_only(z or t, base) if z or t else None,
    )

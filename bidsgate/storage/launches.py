"""The folder of a tool that bidsgate runs.

    derivatives/<pipeline>/
      bidsgate_tool.json           the tool that ran last
      <base>/                      what one launch wrote
      logs/<base>.{json,log}       that launch's record, written last, and its output
      logs/<base>.files.json       which files in <base>/ are the tool's
      logs/<base>.failed.{json,log}

A failure is recorded beside an earlier success and hides it, so a mistyped command costs no result.
"""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import Any

from bidsgate.errors import BidsgateError, CannotCreateError, DataError, MissingInputError
from bidsgate.results.cases import Case, CaseManifest, VisitSet
from bidsgate.results.launches import LastTool, Launch, UnitKind
from bidsgate.settings.prediction import PredictionSettings
from bidsgate.storage.files import TEMPORARY, writing
from bidsgate.storage.layout import Layout
from bidsgate.storage.own_files import replace_own, set_aside
from bidsgate.storage.patterns import Pattern
from bidsgate.storage.records import read_record, write_record
from bidsgate.storage.tool_outputs import files_in, is_image, size_of
from bidsgate.storage.workspaces import remove_tree

Unit = Case | VisitSet
_LAST_TOOL = "bidsgate_tool.json"
_AGAIN = "run the participant level with the tool again"


class FailedLaunchError(BidsgateError):
    """There is no output, since the tool failed on the case."""

    def __init__(self, launch: Launch) -> None:
        message = f"{launch.pipeline} failed on {launch.base}: {launch.reason}"
        super().__init__(message, launch.exit_code)
        self.log = launch.log


def kind_of(unit: Unit) -> UnitKind:
    return unit.kind if isinstance(unit, VisitSet) else "case"


def cases_of(unit: Unit) -> list[Case]:
    return unit.cases if isinstance(unit, VisitSet) else [unit]


def extras_of(unit: Unit) -> dict[str, str]:
    return {f"{c.base}:{name}": f.sha256 for c in cases_of(unit) for name, f in c.extras.items()}


def units_of(record: CaseManifest, mode: str) -> list[Unit]:
    """What a tool that takes scans, a BIDS App, or one that takes pairs or series is run on."""
    if mode == "scan":
        return list(record.cases)
    if mode == "app":
        sets = [s for s in record.visit_sets if len({c.subject for c in s.cases}) == 1]
        sets = [visits for visits in sets if not visits.is_control]
        together = {case.base for visits in sets for case in visits.cases}
        return [*sets, *(case for case in record.cases if case.base not in together)]
    return [visits for visits in record.visit_sets if visits.kind == mode]


def is_on(launch: Launch, unit: Unit) -> bool:
    """Whether it was given these very files."""
    return launch.inputs_digest == unit.digest and launch.extras.items() <= extras_of(unit).items()


class LaunchFiles:
    """Where one launch is kept. Whoever writes holds its lock."""

    def __init__(self, pipeline_folder: Path, base: str) -> None:
        self.folder = pipeline_folder / base
        logs = pipeline_folder / "logs"
        self.record, self.log = logs / f"{base}.json", logs / f"{base}.log"
        self.failure, self.failed_log = logs / f"{base}.failed.json", logs / f"{base}.failed.log"
        self.running_log = logs / f"{base}.running.log"
        self.inventory = logs / f"{base}.files.json"

    def latest(self) -> Launch | None:
        return _read(self.failure) or _read(self.record)

    def success(self) -> Launch | None:
        """The launch that wrote the folder, if its files are still there."""
        try:
            launch = _read(self.record)
            sizes = launch.sizes if launch else {}
            whole = all(size_of(self.folder / name) == size for name, size in sizes.items())
        except (OSError, DataError):
            return None
        return launch if whole else None

    def check_free(self) -> None:
        """Refuse a folder that holds someone else's results."""
        if not (self.inventory.exists() or self.record.exists()) and any(
            map(is_image, files_in(self.folder))
        ):
            raise CannotCreateError(
                f"derivatives/{self.folder.parent.name}/{self.folder.name} holds results that "
                "bidsgate did not write; move them, or give another name with --pipeline"
            )

    def keep(self, launch: Launch, outputs: Path) -> None:
        """Move a tool's files into place. Without its record, a folder counts for nothing."""
        staged = self.folder.with_name(f"{TEMPORARY}{self.folder.name}")
        with writing(self.folder):
            if not (self.inventory.exists() or self.record.exists()):
                foreign_logs = [self.log] if self.log.exists() else []
                set_aside(foreign_logs, self.log.parent, self.log.parent)
            try:
                remove_tree(staged)
                shutil.move(outputs, staged)
                searched = (staged / (launch.output or "")).is_dir()
                replace_own(self.folder, staged, self.inventory, self.record, searched)
                self.running_log.replace(self.log)
            finally:
                remove_tree(staged)
        write_record(self.record, launch)
        self.forget_failure()

    def reuse(self, launch: Launch, grounds: str) -> None:
        if launch.reused != grounds:
            self._amend(launch, reused=grounds)
        self.forget_failure()

    def note_repeat(self) -> None:
        launch = self.success()
        if launch:
            self._amend(launch, repeated=True)

    def note_run_finished(self) -> None:
        launch = self.success()
        if launch and launch.resumable:
            self._amend(launch, resumable=False)

    def _amend(self, launch: Launch, **fields: Any) -> None:
        """It keeps its time, which tells the tool's files from later ones without an inventory."""
        with writing(self.record):
            status = self.record.stat()
            write_record(self.record, launch.model_copy(update=fields))
            os.utime(self.record, ns=(status.st_atime_ns, status.st_mtime_ns))

    def fail(self, launch: Launch) -> None:
        write_record(self.failure, launch)
        with writing(self.failed_log):
            if launch.log:
                self.running_log.replace(self.failed_log)
            else:
                self.failed_log.unlink(missing_ok=True)

    def forget_failure(self) -> None:
        with writing(self.failure):
            for path in (self.failure, self.failed_log):
                if path.exists():
                    path.unlink(missing_ok=True)


def _read(path: Path) -> Launch | None:
    return read_record(path, Launch) if path.exists() else None


def last_tool(layout: Layout, pipeline: str) -> LastTool | None:
    path = layout.pipeline(pipeline) / _LAST_TOOL
    return read_record(path, LastTool) if path.exists() else None


def write_last_tool(layout: Layout, last: LastTool) -> None:
    write_record(layout.pipeline(last.pipeline) / _LAST_TOOL, last)


def pipelines(layout: Layout) -> list[str]:
    """The names of the tools that bidsgate has run here."""
    found = (layout.top / "derivatives").glob(f"*/{_LAST_TOOL}")
    return sorted({read_record(path, LastTool).pipeline for path in found})


def prediction_defaults(layout: Layout, pipeline: str) -> dict[str, Any]:
    """A preset's `pred_label`, `threshold`, `resample_pred` and `tool_kind`, where it sets them."""
    last = last_tool(layout, pipeline)
    return dict(last.prediction) if last else {}


def read_launch(layout: Layout, pipeline: str, base: str) -> Launch | None:
    """The latest launch on the case or visit set of this base name, failed or not."""
    return LaunchFiles(layout.pipeline(pipeline), base).latest()


def was_launched(layout: Layout, pipeline: str, case: Case) -> bool:
    """Whether the tool that ran last was given this very case, however that ended."""
    launch, last = read_launch(layout, pipeline, case.base), last_tool(layout, pipeline)
    if launch is None or last is None:
        return False
    return launch.tool.digest == last.tool.digest and is_on(launch, case)


def launch_output(
    layout: Layout, pipeline: str, unit: Unit, reading: PredictionSettings | None = None
) -> Path:
    """The file that `{out}` or the preset named, else the launch's folder; or why there is none."""
    last = last_tool(layout, pipeline)
    launches = _launches_on(layout, pipeline, unit)
    if not launches or last is None:
        raise MissingInputError(f"{pipeline} was not run on {unit.base}; {_AGAIN}, or give --pred")
    launch = next((each for each in launches if each.tool.digest == last.tool.digest), launches[0])
    _check(launch, unit, last)
    folder = layout.pipeline(pipeline) / launch.base
    if launch.base != unit.base:
        return Pattern(str(folder), "pred", reading).find(unit)
    path = folder / (launch.output or "")
    if not path.exists():
        raise MissingInputError(f"{path}: has been removed; {_AGAIN}")
    return path


def _launches_on(layout: Layout, pipeline: str, unit: Unit) -> list[Launch]:
    """Its own launch, and that of the BIDS App which got it among the visits of its subject."""
    own = read_launch(layout, pipeline, unit.base)
    found = [own] if own and own.kind == kind_of(unit) else []
    if unit.session and isinstance(unit, Case):
        whole = read_launch(layout, pipeline, unit.base.replace(f"_{unit.session}", ""))
        if whole and whole.output is None and unit.base in whole.cases:
            found.append(whole)
    return found


def check_not_stale(layout: Layout, path: Path, unit: Unit) -> None:
    """Refuse a path in one of our launches' folders that `launch_output` would refuse."""
    real = Path(os.path.realpath(path))
    # Not only below this layout: predictions may be taken from another output folder.
    for folder in (real, *real.parents):
        marker = folder.parent / _LAST_TOOL
        if folder.name.startswith("sub-") and marker.is_file():
            launch = LaunchFiles(folder.parent, folder.name).latest()
            if launch is None:
                raise DataError(f"{path}: its launch was cut short; {_AGAIN}")
            _check(launch, unit, read_record(marker, LastTool))
            return


def _check(launch: Launch, unit: Unit, last: LastTool) -> None:
    # A pair of two subjects is named after its later case, whose own launch saw only that.
    cases = cases_of(unit)[-1:] if launch.kind == "case" else cases_of(unit)
    if any(launch.cases.get(case.base) != case.digest for case in cases) or (
        launch.kind == kind_of(unit) and not is_on(launch, unit)
    ):
        raise DataError(
            f"the output of {launch.pipeline} for {unit.base} was made from other cases; {_AGAIN}"
        )
    if launch.tool.digest != last.tool.digest:
        raise DataError(
            f"the output for {unit.base} is from another tool or version than the one that ran "
            f"last as {launch.pipeline}; {_AGAIN}, or give each tool its own --pipeline"
        )
    if launch.reason is not None:
        raise FailedLaunchError(launch)

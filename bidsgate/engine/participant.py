"""The participant level: make each scan's cases, then run the tool on them."""

from __future__ import annotations

import logging
import math
import shutil
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import nibabel as nib

from bidsgate.engine.budget import runs_per_scan
from bidsgate.engine.making import Discarding, Making
from bidsgate.engine.registry import experiment
from bidsgate.engine.workers import cpus, duration, failure, run_all
from bidsgate.errors import BidsgateError, StorageError, UsageError
from bidsgate.results.base import Failure
from bidsgate.results.cases import CLEAN, Case, CaseManifest, VisitSet
from bidsgate.settings.common import Planning, Resources, Writing
from bidsgate.storage import datasets
from bidsgate.storage.case_store import CaseStore
from bidsgate.storage.layout import Layout, ScanFiles

if TYPE_CHECKING:
    from bidsgate.engine.launching import Launcher
    from bidsgate.settings.tool import ToolSettings

log = logging.getLogger("bidsgate")

_ANATOMY_BYTES = 250 * 2**20  # it works on coarse grids, whatever the scan's size


@dataclass(frozen=True)
class Forecast:
    """The work ahead."""

    scans: int
    cases: int
    """Each is one run of the tool."""
    disk_bytes: float
    """Still to be written."""
    runs_left: int
    seconds: float | None = None
    """That those runs will take; `None` until a launch of the tool has been timed."""

    def __str__(self) -> str:
        left = f", of which {self.runs_left:,} are left" * (self.runs_left != self.cases)
        time = f" Time: about {duration(self.seconds)}." if self.seconds else ""
        return (
            f"Scans: {self.scans:,}. Cases, a tool run each: {self.cases:,}{left}. "
            f"To write: about {self.disk_bytes / 1e9:.2f} GB.{time}"
        )


@dataclass(frozen=True)
class Prepared:
    """What the participant level made, and what it could not."""

    records: list[CaseManifest]
    failures: list[Failure]
    forecast: Forecast
    pipeline: str | None = None


def prepare_all(
    layout: Layout,
    scans: Sequence[ScanFiles],
    settings: Mapping[str, Any],
    *,
    resources: Resources | None = None,
    writing: Writing | None = None,
    tool: ToolSettings | None = None,
    planning: Planning | None = None,
) -> Prepared:
    """Make the cases of each experiment in `settings`, reusing those that are there."""
    resources, writing = resources or Resources(), writing or Writing()
    planning = planning or Planning()
    launcher = None
    if tool and tool.given:
        from bidsgate.engine.launching import Launcher

        threads = resources.omp_nthreads or max(1, cpus(resources) // tool.tool_jobs)
        launcher = Launcher(layout, tool, threads, resources.work_dir)
    elif writing.discard_cases:
        raise UsageError("--discard-cases needs a tool to run on them first, as with --cmd")
    jobs = tool.tool_jobs if tool else 1
    stage = _Stage(launcher, threading.Semaphore(jobs), {})
    discarding = Discarding(stage.launch_and_discard, launcher.is_done) if launcher else None
    making = Making(layout, settings, writing, planning.extra_inputs(), discarding)
    sizes = {scan.name.base: _float32_bytes(scan) for scan in scans}
    forecast = _forecast(making, scans, sizes, cpus(resources))
    if planning.dry_run:
        problems = [
            failure(scan.name, name, "prepare", scan.problem)
            for scan in scans
            for name in making.experiments_of(scan)
            if scan.problem
        ]
        return Prepared([], problems, forecast)
    datasets.create(layout)
    log.info("%s", forecast)
    _require_space(layout, forecast)
    factor = max(experiment(name).memory_factor for name in settings)
    stop = launcher.stop if launcher else None
    made = run_all(
        "Making cases",
        making.prepare,
        scans,
        resources,
        name=lambda scan: scan.name.base,
        memory=lambda scan: factor * sizes[scan.name.base] + _ANATOMY_BYTES,
        on_interrupt=stop,
    )
    records = [item for items in made for item in items if isinstance(item, CaseManifest)]
    failures = [item for items in made for item in items if isinstance(item, Failure)]
    if launcher is None:
        return Prepared(records, failures, forecast)
    # The clean twin belongs to several records, and is run once.
    units = {unit.base: (record, unit) for record in records for unit in launcher.units(record)}
    launched = run_all(
        "Running the tool",
        lambda job: stage.launch(*job),
        list(units.values()),
        resources,
        name=lambda job: job[1].base,
        workers=jobs,
        on_interrupt=stop,
    )
    failures += [each for each in launched if each]
    return Prepared(records, failures, forecast, launcher.pipeline)


def _float32_bytes(scan: ScanFiles) -> int:
    with suppress(Exception):  # it is refused, with the reason, when its turn comes
        images: list[Any] = [nib.load(path) for path in scan.paths.values()]
        return sum(4 * math.prod(image.shape) for image in images)
    return 0


def _forecast(
    making: Making, scans: Sequence[ScanFiles], sizes: Mapping[str, int], workers: int
) -> Forecast:
    cases, needed, passing = 0, 0.0, 0.0
    for scan in (scan for scan in scans if sizes[scan.name.base]):
        own = {name: making.settings[name] for name in making.experiments_of(scan)}
        cases += runs_per_scan(own) - bool(making.layout.main_condition)
        made = CaseStore(making.layout, scan.name, False).records()
        stored = sum(path.stat().st_size for path in scan.paths.values())
        beside = sum(path.stat().st_size for path in scan.companions if path.exists())
        for name, settings in own.items():
            # Noise in every voxel leaves gzip little to gain; other cases pack like the source.
            growth = 1.5 if experiment(name).local else 4
            case = min(0.9 * sizes[scan.name.base], growth * stored) + beside
            count = experiment(name).count_cases(settings)
            if making.discards(name):
                count, passing = 1, max(passing, 2 * workers * case)
            needed += max(0, count - len(made[name].cases if name in made else ())) * case
    return Forecast(len(scans), cases, needed + passing, cases)


def _require_space(layout: Layout, forecast: Forecast) -> None:
    if forecast.disk_bytes > (free := shutil.disk_usage(layout.cases).free):
        raise StorageError(
            f"{layout.top}: the cases need about {forecast.disk_bytes / 1e9:.2f} GB, and "
            f"{free / 1e9:.2f} GB is free; free some space, ask for fewer with --budget, or pass "
            "--discard-cases"
        )


@dataclass
class _Stage:
    launcher: Launcher | None
    tool_slots: threading.Semaphore
    early_launches: dict[str, Any]

    def launch_and_discard(self, case: Case, paths: Mapping[str, Path]) -> None:
        assert self.launcher
        if case.condition != CLEAN:
            with self.tool_slots:
                self.early_launches[case.base] = self.launcher.run(case, paths)
            for path in paths.values():
                shutil.rmtree(path.parent, ignore_errors=True)

    def launch(self, record: CaseManifest, unit: Case | VisitSet) -> Failure | None:
        assert self.launcher
        try:
            launch = self.early_launches.get(unit.base) or self.launcher.run(unit)
        except Exception as error:
            return failure(record, record.experiment, "run", error)
        if launch.reason is None:
            return None
        reported = BidsgateError(f"{unit.base}: {launch.reason}", launch.exit_code)
        return failure(record, record.experiment, "run", reported)

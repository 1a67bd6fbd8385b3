"""The participant level: make each scan's cases, then run the tool on them."""

from __future__ import annotations

import logging
import math
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import nibabel as nib

from bidsgate.engine.budget import runs_per_scan
from bidsgate.engine.making import Discarding, Making
from bidsgate.engine.registry import experiment
from bidsgate.engine.workers import cpus, duration, failure, run_all
from bidsgate.errors import StorageError, UsageError
from bidsgate.results.base import Failure, NotCovered
from bidsgate.results.cases import NEVER_DISCARDED, Case, CaseManifest, not_covered_in
from bidsgate.settings.common import Planning, Resources, Writing
from bidsgate.storage import datasets
from bidsgate.storage.case_store import CaseStore
from bidsgate.storage.layout import Layout, ScanFiles

if TYPE_CHECKING:
    from bidsgate.engine.launching import Launcher
    from bidsgate.settings.tool import ToolSettings

log = logging.getLogger("bidsgate")

_ANATOMY_BYTES = 400 * 2**20  # with the survey for lesions; both have grids of their own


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
        left = ""
        if self.runs_left != self.cases:
            left = f", of which {self.runs_left:,} are left"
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
    not_covered: Sequence[NotCovered] = ()
    """The scans that lose one experiment only, which is no failure."""


def prepare_all(
    layout: Layout,
    scans: Sequence[ScanFiles],
    settings: Mapping[str, Any],
    *,
    resources: Resources | None = None,
    writing: Writing | None = None,
    tool: ToolSettings | None = None,
    planning: Planning | None = None,
    scoring: Mapping[str, Any] | None = None,
    on_made: Callable[[], None] = lambda: None,
) -> Prepared:
    """Make the cases of each experiment in `settings`, reusing those that are there.

    The tool's first output is read by `scoring`. `on_made` is called before the tool runs.
    """
    resources, writing = resources or Resources(), writing or Writing()
    planning = planning or Planning()
    launcher, extras = None, list(planning.extra_inputs())
    if tool and tool.given:
        from bidsgate.engine.launching import Launcher

        threads = resources.omp_nthreads or max(1, cpus(resources) // tool.tool_jobs)
        launcher = Launcher(layout, tool, threads, resources.work_dir, extras, scoring)
    elif writing.discard_cases:
        raise UsageError("--discard-cases needs a tool to run on them first, as with --cmd")
    discarding = (
        Discarding(partial(_run_and_discard, launcher), launcher.is_done) if launcher else None
    )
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
        if launcher and tool:
            forecast = _with_launches(forecast, making, scans, launcher, tool.tool_jobs)
        return Prepared([], problems, forecast)
    datasets.create(layout)
    log.info("%s", forecast)
    _require_space(layout, forecast)
    factor = max(experiment(name).footprint.memory_factor for name in settings)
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
    manifests = [item for items in made for item in items if isinstance(item, CaseManifest)]
    records = [each for each in manifests if not each.not_covered]
    not_covered = not_covered_in(manifests)
    failures = [item for items in made for item in items if isinstance(item, Failure)]
    on_made()
    if launcher is None:
        return Prepared(records, failures, forecast, not_covered=not_covered)
    from bidsgate.engine.searching import search_all

    search = partial(search_all, making, launcher, scans, records, scoring or {}, resources)
    failures += launcher.run_all(records, resources, then=search)
    return Prepared(records, failures, forecast, launcher.pipeline, not_covered)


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
        has_twin = any(experiment(name).has_twin for name in own)
        cases += runs_per_scan(own) - bool(has_twin and making.layout.main_condition)
        made = CaseStore(making.layout, scan.name, False).records()
        stored = sum(path.stat().st_size for path in scan.paths.values())
        beside = sum(path.stat().st_size for path in scan.companions if path.exists())
        for name, settings in own.items():
            # Noise in every voxel leaves gzip little to gain; other cases pack like the source.
            growth = 1.5 if experiment(name).footprint.local else 4
            case = min(0.9 * sizes[scan.name.base], growth * stored) + beside
            count = experiment(name).count_cases(settings)
            if making.discards(name):
                count, passing = min(count, len(NEVER_DISCARDED)), max(passing, 2 * workers * case)
            needed += max(0, count - len(made[name].cases if name in made else ())) * case
    return Forecast(len(scans), cases, needed + passing, cases)


def _with_launches(
    forecast: Forecast, making: Making, scans: Sequence[ScanFiles], launcher: Launcher, jobs: int
) -> Forecast:
    """Less the runs that have been made, and with the time that the rest will take."""
    stores = (CaseStore(making.layout, scan.name, False) for scan in scans)
    made = [record for store in stores for record in store.records().values() if record.cases]
    staying = [record for record in made if making.would_keep(record)]
    cases = {case.base for record in staying for case in record.cases}
    left = launcher.forecast(staying)[0] + max(0, forecast.cases - len(cases))
    each = launcher.forecast(made)[1]
    seconds = None if each is None else each * left / jobs
    return replace(forecast, runs_left=left, seconds=seconds)


def _run_and_discard(launcher: Launcher, case: Case, paths: Mapping[str, Path]) -> None:
    if case.condition not in NEVER_DISCARDED:
        launcher.run(case, paths)
        for path in paths.values():
            shutil.rmtree(path.parent, ignore_errors=True)


def _require_space(layout: Layout, forecast: Forecast) -> None:
    free = shutil.disk_usage(layout.cases).free
    if forecast.disk_bytes > free:
        raise StorageError(
            f"{layout.top}: the cases need about {forecast.disk_bytes / 1e9:.2f} GB, and "
            f"{free / 1e9:.2f} GB is free; free some space, ask for fewer with --budget, or pass "
            "--discard-cases"
        )

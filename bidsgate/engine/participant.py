"""The participant level: make each scan's cases, then run the tool on them."""

from __future__ import annotations

import json
import logging
import shutil
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bidsgate
from bidsgate.engine.registry import experiment
from bidsgate.engine.source import Source, scan_seed
from bidsgate.engine.workers import cpus, failure, run_all
from bidsgate.errors import BidsgateError, StorageError, UsageError
from bidsgate.results.base import Failure
from bidsgate.results.cases import CLEAN, Case, CaseManifest, VisitSet, digest
from bidsgate.settings.common import Resources, Writing
from bidsgate.storage import datasets
from bidsgate.storage.case_store import CaseStore, ReplacementError
from bidsgate.storage.cases import CaseWriter
from bidsgate.storage.files import sha256
from bidsgate.storage.images import read_grid
from bidsgate.storage.layout import Layout, ScanFiles
from bidsgate.storage.patterns import Pattern, image_in

if TYPE_CHECKING:
    from bidsgate.engine.launching import Launcher
    from bidsgate.settings.tool import ToolSettings

log = logging.getLogger("bidsgate")

_ANATOMY_BYTES = 250 * 2**20  # it works on coarse grids, whatever the scan's size


@dataclass(frozen=True)
class Prepared:
    """What the participant level made, and what it could not."""

    records: list[CaseManifest]
    failures: list[Failure]
    pipeline: str | None = None


def prepare_all(
    layout: Layout,
    scans: Sequence[ScanFiles],
    settings: Mapping[str, Any],
    *,
    resources: Resources | None = None,
    writing: Writing | None = None,
    tool: ToolSettings | None = None,
) -> Prepared:
    """Make the cases of each experiment in `settings`, reusing those that are there."""
    resources, writing = resources or Resources(), writing or Writing()
    launcher = None
    if tool and tool.given:
        from bidsgate.engine.launching import Launcher

        threads = resources.omp_nthreads or max(1, cpus(resources) // tool.tool_jobs)
        launcher = Launcher(layout, tool, threads, resources.work_dir)
    elif writing.discard_cases:
        raise UsageError("--discard-cases needs a tool to run on them first, as with --cmd")
    jobs = tool.tool_jobs if tool else 1
    stage = _Stage(layout, settings, writing, launcher, threading.Semaphore(jobs))
    datasets.create(layout)
    sizes = {scan.name.base: _float32_bytes(scan) for scan in scans}
    stage.announce(scans, sizes, cpus(resources))
    factor = max(experiment(name).memory_factor for name in settings)
    stop = launcher.stop if launcher else None
    made = run_all(
        "Making cases",
        stage.prepare,
        scans,
        resources,
        name=lambda scan: scan.name.base,
        memory=lambda scan: factor * sizes[scan.name.base] + _ANATOMY_BYTES,
        on_interrupt=stop,
    )
    records = [item for items in made for item in items if isinstance(item, CaseManifest)]
    failures = [item for items in made for item in items if isinstance(item, Failure)]
    if launcher is None:
        return Prepared(records, failures)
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
    return Prepared(records, failures + [each for each in launched if each], launcher.pipeline)


def _float32_bytes(scan: ScanFiles) -> int:
    try:
        return sum(4 * read_grid(path).size for path in scan.paths.values())
    except BidsgateError:
        return 0  # refused, with the reason, when its turn comes


@dataclass
class _Stage:
    layout: Layout
    settings: Mapping[str, Any]
    writing: Writing
    launcher: Launcher | None
    tool_slots: threading.Semaphore
    patterns: dict[str, list[Pattern]] = field(init=False)
    early_launches: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.patterns = {
            name: [Pattern(text, option) for option, text in each.patterns("source").items()]
            for name, each in self.settings.items()
        }

    def discards(self, name: str) -> bool:
        return self.writing.discard_cases and experiment(name).discardable

    def announce(self, scans: Sequence[ScanFiles], sizes: Mapping[str, int], workers: int) -> None:
        """State the work ahead, and stop if it cannot fit on the disk."""
        counts = {name: experiment(name).count_cases(each) for name, each in self.settings.items()}
        needed, passing = 0.0, 0.0
        for scan in (scan for scan in scans if sizes[scan.name.base]):
            stored = sum(path.stat().st_size for path in scan.paths.values())
            for name, count in counts.items():
                # Noise in every voxel leaves gzip little to gain; other cases pack like the source.
                growth = 1.5 if experiment(name).local else 4
                case = min(0.9 * sizes[scan.name.base], growth * stored)
                if self.discards(name):
                    count, passing = 1, max(passing, 2 * workers * case)
                needed += 0 if self.layout.record(scan.name, name).exists() else count * case
        needed += passing
        twins = sum(experiment(name).has_twin for name in counts)
        shared = twins if self.layout.main_condition else max(0, twins - 1)
        cases = (sum(counts.values()) - shared) * len(scans)
        free = shutil.disk_usage(self.layout.cases).free
        log.info(
            "Scans: %d. Cases, a tool run each: %d. To write: about %.2f GB.",
            *(len(scans), cases, needed / 1e9),
        )
        if needed > free:
            raise StorageError(
                f"{self.layout.top}: the cases need about {needed / 1e9:.2f} GB, and "
                f"{free / 1e9:.2f} GB is free; free some space, ask for fewer, or "
                "pass --discard-cases"
            )

    def prepare(self, files: ScanFiles) -> list[CaseManifest | Failure]:
        source, store = Source(files), CaseStore(self.layout, files.name, self.writing.overwrite)
        results: list[CaseManifest | Failure] = []
        with self.layout.locked(files.name.base):
            store.clear_staging()
            for name in self.settings:
                try:
                    results.append(self._prepare(name, source, store))
                except Exception as error:
                    results.append(refusal := failure(files.name, name, "prepare", error))
                    if not isinstance(error, ReplacementError):
                        self._record_refusal(refusal, files, store)
                finally:
                    store.clear_staging()
        return results

    def _blank(self, name: str, files: ScanFiles) -> CaseManifest:
        return CaseManifest(
            **dict(files.name),
            experiment=name,
            status="started",
            bidsgate_version=bidsgate.__version__,
            generator_version=experiment(name).generator_version,
            settings=self.settings[name].recorded(),
            seed=scan_seed(files.name.base, self.settings[name].seed),
        )

    def _prepare(self, name: str, source: Source, store: CaseStore) -> CaseManifest:
        files, settings, chosen = source.files, self.settings[name], experiment(name).maker
        if files.problem:
            raise files.problem
        source.inputs = {
            each.option: image_in(each.find(files.name), each.option, files.name.base)
            for each in self.patterns[name]
        } | dict(chosen.other_inputs(settings, files) if chosen.other_inputs else {})
        hashes = {key: sha256(path) for key, path in {**files.paths, **source.inputs}.items()}
        if any(files.metadata.values()):
            hashes["metadata"] = digest([json.dumps(files.metadata, sort_keys=True)])
        record = self._blank(name, files).model_copy(update={"inputs": hashes})
        old = store.records().get(name)
        if old and old.cases:
            same = store.check_same(old, record)
            if same and old.status == "ready" and self._suffices(old) and store.is_intact(old):
                return old
        else:
            store.save(record)  # if this job is killed, the group level still knows of the scan
        source.seed, source.hashes, source.offsets = record.seed, hashes, {}
        writer = CaseWriter(self.layout, files, name, store.staging)
        writer.on_case = self._launch_and_discard if self.discards(name) else None
        chosen.prepare(source, settings, writer)
        writer.finish()
        made = {key: getattr(writer, key) for key in ("cases", "visit_sets", "truth", "notes")}
        made |= {
            "status": "ready",
            "offsets": dict(source.offsets),
            "discarded": self.discards(name),
        }
        record = record.model_copy(update=made)
        try:
            store.commit(record, writer)
        except ReplacementError:
            if not (old and old.cases):
                store.withdraw(name)
            raise
        store.withdraw_refused_visit(name)
        return record

    def _suffices(self, old: CaseManifest) -> bool:
        """Discarded cases are made again unless the tool has been run on all of them."""
        if not old.discarded:
            return True
        return bool(self.launcher and all(map(self.launcher.is_done, self.launcher.units(old))))

    def _record_refusal(self, refusal: Failure, files: ScanFiles, store: CaseStore) -> None:
        old = store.records().get(refusal.experiment)
        if old and old.cases and not self.writing.overwrite:
            return  # cases that were made are never lost to a source that cannot be read today
        update = {"status": "refused", "reason": refusal.reason, "exit_code": refusal.exit_code}
        try:
            store.commit(self._blank(refusal.experiment, files).model_copy(update=update))
        except BidsgateError as error:
            log.warning("%s", error)

    def _launch_and_discard(self, case: Case, paths: Mapping[str, Path]) -> None:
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

"""Running the tool under test on cases, once each."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import zip_longest
from pathlib import Path
from statistics import median
from typing import Any

from bidsgate.engine.first_output import FirstOutput
from bidsgate.engine.launch import Job, Launches, Result
from bidsgate.engine.releases import Releases
from bidsgate.engine.tool import ToolUnderTest
from bidsgate.engine.workers import failure, run_all
from bidsgate.errors import TRY_AGAIN, BidsgateError, UsageError
from bidsgate.results.base import Failure
from bidsgate.results.cases import CaseManifest
from bidsgate.results.launches import Launch
from bidsgate.settings.common import Resources
from bidsgate.settings.tool import ToolSettings
from bidsgate.storage.launches import Unit, units_of
from bidsgate.storage.layout import Layout

log = logging.getLogger("bidsgate")


class Launcher:
    """Launches one tool, from any number of threads; `tool_jobs` of them run at once.

    `extras` are the names of the user's extra inputs, and `scoring` has each experiment's scoring
    options, with which the first output is read. Making one writes nothing.
    """

    def __init__(
        self,
        layout: Layout,
        tool: ToolSettings,
        threads: int,
        work_dir: Path | None = None,
        extras: Sequence[str] = (),
        scoring: Mapping[str, Any] | None = None,
    ) -> None:
        self.layout = layout
        self.tool = ToolUnderTest(tool, layout, extras)
        self.pipeline = self.tool.pipeline
        if layout.pipeline(self.pipeline) == layout.root:
            raise UsageError(f"the name {self.pipeline} is taken; give another with --pipeline")
        self._launches = Launches(layout, self.tool, threads, work_dir)
        self._releases = Releases(self._launches, self._turn, self._keep)
        self._first = FirstOutput(layout, self.tool, scoring or {})
        self._slots = threading.Semaphore(tool.tool_jobs)
        self._state = threading.Condition()
        self._running = 0
        self._launched: dict[tuple[str, str], Launch] = {}
        self._used: dict[str, Job] = {}
        """The jobs whose outputs this command made or reused, by base name."""
        self._records: dict[str, CaseManifest] = {}
        self._halt: BidsgateError | None = None

    def units(self, record: CaseManifest) -> list[Unit]:
        """What the tool is run on, once each."""
        units = units_of(record, self.tool.template.mode)
        self._records |= dict.fromkeys((unit.base for unit in units), record)
        return units

    def run_all(
        self,
        manifests: Sequence[CaseManifest],
        resources: Resources,
        then: Callable[[], list[Failure]] = list,
    ) -> list[Failure]:
        """Launch the tool on all that is not done. Raises if its output could not be scored.

        `then` may launch more as a part of the same run, and gives its failures.
        """
        for record in manifests:
            if record.cases and not self.units(record):
                mode = self.tool.template.mode
                log.warning("%s: %s has no %s for the tool", record.base, record.experiment, mode)
        jobs = self._jobs(manifests)
        if not jobs:
            return []
        self._first.subjects = len({job.source_subject for job in jobs})
        self._releases.settle(jobs)
        left = [job for job in jobs if not self._done(job)]
        reused = sum(_key(job) not in self._launched for job in jobs) - len(left)
        if reused:
            message = "Reusing %d of the tool's outputs: %s (--rerun runs it again)."
            log.info(message, reused, self._releases.grounds)

        def failures(batch: Sequence[Job]) -> list[Failure]:
            found: list[Exception | None]
            try:
                found = [_error(each) for each in self._run(batch)]
            except Exception as error:
                found = [error] * len(batch)
            self._raise_if_halted()
            return _failures(batch, found)

        self._raise_if_halted()
        early = [self._launched.get(_key(job)) for job in jobs]
        done = run_all(
            "Running the tool",
            failures,
            batches(left, self.tool.settings.batch),
            resources,
            name=lambda batch: ", ".join(job.unit.base for job in batch),
            workers=self.tool.settings.tool_jobs,
            on_interrupt=self.stop,
        )
        found = _failures(jobs, [_error(each) if each else None for each in early])
        found += [each for batch in done for each in batch]
        found += then()
        self._raise_if_halted()
        if not any(each.exit_code == TRY_AGAIN for each in found):
            self._finish()
        return found

    def forecast(self, manifests: Sequence[CaseManifest]) -> tuple[int, float | None]:
        """How many of their runs remain, and the median seconds of those that were timed.

        Nothing is run or written, so a tool that has changed out of sight is not noticed.
        """
        jobs = self._jobs(manifests)
        timed = (self._launches.files(job).success() for job in jobs)
        seconds = [each.seconds for each in timed if each and each.seconds is not None]
        left = sum(not self._releases.reusable(job) for job in jobs)
        return left, median(seconds) if seconds else None

    def is_done(self, unit: Unit) -> bool:
        """Whether this tool's output for these very images is there, whole, and may be reused."""
        job = Job(unit, self._records.get(unit.base))
        self._releases.settle([job])
        return self._releases.reusable(job) is not None

    def run(self, unit: Unit, paths: Mapping[str, Path] | None = None) -> Launch:
        """Launch the tool, unless that has been done. Its faults are in the result's `reason`.

        `paths` has a case's images while they are not yet in the cases dataset.
        """
        job = Job(unit, self._records.get(unit.base), paths)
        self._releases.settle([job])
        return self._run([job])[0]

    def stop(self) -> None:
        """End the running launches, wait until nothing of them is left, and start no more."""
        with self._state:
            self._launches.executor.stopped.set()
            self._state.wait_for(lambda: not self._running, timeout=90)

    def _jobs(self, manifests: Sequence[CaseManifest]) -> list[Job]:
        """The clean twin belongs to several manifests, and is run once."""
        return [*{u.base: Job(u, each) for each in manifests for u in self.units(each)}.values()]

    def _finish(self) -> None:
        """From now on, the same command has nothing to resume."""
        for job in self._used.values():
            files = self._launches.files(job)
            with self.layout.locked(_lock_name(files.folder)):
                files.note_run_finished()

    def _raise_if_halted(self) -> None:
        if self._halt:
            raise self._halt

    def _done(self, job: Job) -> Launch | None:
        """This command's launch, or an earlier one that may be reused, which is then noted."""
        if _key(job) in self._launched:
            return self._launched[_key(job)]
        earlier = self._releases.reusable(job)
        if earlier is None:
            return None
        self._used[job.unit.base] = job
        self._launches.files(job).reuse(earlier, self._releases.grounds)
        self._read_first(job, Result(earlier, self._launches.files(job).folder))
        return earlier

    @contextmanager
    def _turn(self, jobs: Sequence[Job]) -> Iterator[None]:
        """Wait for the jobs' locks, and for a free slot."""
        with ExitStack() as held:
            for folder in sorted(self._launches.files(job).folder for job in jobs):
                held.enter_context(self.layout.locked(_lock_name(folder)))
            held.enter_context(self._slots)
            with self._state:
                self._running += 1
            try:
                yield
            finally:
                with self._state:
                    self._running -= 1
                    self._state.notify_all()

    def _run(self, jobs: Sequence[Job]) -> list[Launch]:
        with self._turn(jobs):
            done = {job.unit.base: self._done(job) for job in jobs}
            left = [job for job in jobs if not done[job.unit.base]]
            for job in left:
                done[job.unit.base] = self._refused(job)
            done |= self._launch([job for job in left if not done[job.unit.base]])
        return [each for each in done.values() if each]

    def _refused(self, job: Job) -> Launch | None:
        try:
            self._launches.files(job).check_free()
        except BidsgateError as error:
            launch = self._launches.record(job, reason=str(error), exit_code=error.exit_code)
            return self._keep(job, Result(launch, Path()))
        return None

    def _launch(self, jobs: Sequence[Job]) -> dict[str, Launch]:
        """Those that fail in a batch are halved and run again, so a bad case costs only itself."""
        if not jobs or self._halt or self._launches.executor.stopped.is_set():
            stopped = {"reason": "was stopped", "exit_code": TRY_AGAIN}
            return {job.unit.base: self._launches.record(job, **stopped) for job in jobs}
        done = {}
        with self._launches.run(jobs) as results:
            for job, result in zip(jobs, results, strict=True):
                if len(jobs) == 1 or not result.error:
                    done[job.unit.base] = self._keep(job, result)
        again = [job for job in jobs if job.unit.base not in done]
        return done | self._launch(again[::2]) | self._launch(again[1::2])

    def _keep(self, job: Job, result: Result) -> Launch:
        files = self._launches.files(job)
        resumable = not self.tool.why_unchanged  # the others' outputs are reused in any case
        update = {"tool": self._releases.tool, "resumable": resumable}
        launch = result.launch.model_copy(update=update)
        if launch.reason is not None:
            files.fail(launch)
        else:
            self._halt = self._halt or self._releases.launched()
            files.keep(launch, result.outputs)
            self._used[job.unit.base] = job
        self._launched[_key(job)] = launch
        self._read_first(job, Result(launch, files.folder, result.error))
        return launch

    def _read_first(self, job: Job, result: Result) -> None:
        self._halt = self._halt or self._first.objection(job, result)


def batches(jobs: Sequence[Job], size: int) -> list[list[Job]]:
    """Groups of up to `size`, with no two from one person, so none holds two copies of a scan."""
    by_subject: dict[str, list[Job]] = {}
    for job in jobs:
        by_subject.setdefault(job.source_subject, []).append(job)
    rounds = [[job for job in each if job] for each in zip_longest(*by_subject.values())]
    return [each[start : start + size] for each in rounds for start in range(0, len(each), size)]


def _lock_name(folder: Path) -> str:
    return f"launch-{folder.parent.name}-{folder.name}"


def _key(job: Job) -> tuple[str, str]:
    return job.unit.base, job.unit.digest


def _error(launch: Launch) -> BidsgateError | None:
    if launch.reason is None:
        return None
    return BidsgateError(f"{launch.base}: {launch.reason}", launch.exit_code)


def _failures(jobs: Sequence[Job], errors: Sequence[Exception | None]) -> list[Failure]:
    return [
        failure(job.record, job.record.experiment, "run", error)
        for job, error in zip(jobs, errors, strict=True)
        if error and job.record
    ]

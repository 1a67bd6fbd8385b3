"""Which of a tool's earlier outputs may be reused, or pooled with new ones.

A sealed image, or the user's `--tool-version`, vouches that a tool is unchanged. Nothing else can,
since a command may depend on any file. So another tool runs again on whatever a finished run had
done. Before it resumes a run, or adds to the outputs of other scans, it repeats one case. If that
output differs, this is a new release, with a digest of its own, and no earlier output counts.
"""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import islice

from bidsgate.engine.launch import Job, Launches, Result
from bidsgate.errors import BidsgateError, DataError
from bidsgate.results.cases import CLEAN, CaseManifest, digest
from bidsgate.results.launches import LastTool, Launch, Release
from bidsgate.storage.launches import cases_of, is_on, last_tool, units_of, write_last_tool
from bidsgate.storage.records import read_record
from bidsgate.storage.tool_outputs import Content, read_content

log = logging.getLogger("bidsgate")
_MOST_CANDIDATES = 20  # outputs that are read to find one that marks something
_NOISE = 3  # times the difference between two runs of today's tool

Done = tuple[Job, Launch]


class Releases:
    """`turn` waits until jobs may be launched, and `keep` stores a launch's result."""

    def __init__(
        self,
        launches: Launches,
        turn: Callable[[Sequence[Job]], AbstractContextManager[None]],
        keep: Callable[[Job, Result], Launch],
    ) -> None:
        self._launches, self._turn, self._keep = launches, turn, keep
        self._layout, self._under_test = launches.layout, launches.tool
        self._identity = launches.tool.identity
        self._started = time.time()
        self._slurm_array = os.environ.get("SLURM_ARRAY_JOB_ID")
        self._settling = threading.Lock()
        self._settled = self._confirmed = False
        self.grounds = self._under_test.why_unchanged or "another job had just made them"
        """Why earlier outputs are taken for this tool's."""
        self._set_release(self._last_release().digest)

    def of_this_release(self, job: Job) -> Launch | None:
        """This release's launch on these very images, if its files are there."""
        launch = self._launches.files(job).success()
        if launch and launch.tool.digest == self.tool.digest and is_on(launch, job.unit):
            return launch
        return None

    def reusable(self, job: Job) -> Launch | None:
        """An earlier launch that spares the job a run."""
        launch = self.of_this_release(job)
        if launch is None or self._under_test.settings.rerun:
            return None
        if self._under_test.why_unchanged or launch.resumable:
            return launch
        return None

    def settle(self, jobs: Sequence[Job]) -> None:
        """Decide, once, which release is running. The jobs are those that are asked for."""
        with self._settling:
            if not self._settled:
                with self._layout.locked(f"check-{self._under_test.pipeline}"):
                    self._decide(jobs)
                    self._save(confirmed=False)
                self._settled = True

    def launched(self) -> BidsgateError | None:
        """Note that a launch has ended well. If the tool changed under it, say so."""
        edited = self._under_test.edited_file()
        if edited:
            self._save_end_of_release()
            return DataError(
                f"{edited} changed while the tool was being run, so its outputs are not of one "
                "release; run the command again"
            )
        if not self._confirmed:
            self._save(confirmed=True)
        return None

    def _set_release(self, release: str) -> None:
        self.tool = self._identity.model_copy(update={"digest": release})

    def _last_release(self) -> Release:
        last = last_tool(self._layout, self._under_test.pipeline)
        if last and self._identity.digest in last.releases:
            return last.releases[self._identity.digest]
        return Release(digest=self._identity.digest)

    def _save(self, confirmed: bool) -> None:
        """A release is remembered only once it has run well, so a passing fault costs nothing."""
        release = None
        if confirmed:
            self._confirmed = True
            release = Release(
                digest=self.tool.digest,
                checked=time.time(),
                array=self._slurm_array,
                grounds=self.grounds,
            )
        self._write(self.tool.digest, release)

    def _save_end_of_release(self) -> None:
        successor = digest([self.tool.digest])
        self._write(successor, Release(digest=successor))

    def _write(self, current: str, release: Release | None) -> None:
        pipeline = self._under_test.pipeline
        with self._layout.locked(f"tool-{pipeline}"):
            last = last_tool(self._layout, pipeline)
            releases = dict(last.releases) if last else {}
            if release:
                releases[self._identity.digest] = release
            new = LastTool(
                pipeline=pipeline,
                tool=self._identity.model_copy(update={"digest": current}),
                prediction=self._under_test.prediction_defaults(),
                releases=releases,
            )
            write_last_tool(self._layout, new)

    def _decide(self, asked: Sequence[Job]) -> None:
        last = self._last_release()
        self._set_release(last.digest)
        if self._under_test.problem or self._under_test.why_unchanged:
            return
        own = list(self._done(asked))
        finished = [job for job, launch in own if not launch.resumable]
        if finished and not self._under_test.settings.rerun:
            log.info(
                "The tool runs again on cases that it had finished, since it may have changed. To "
                "reuse its outputs from now on, give the same --tool-version each time."
            )
        in_same_array = self._slurm_array and self._slurm_array == last.array
        if last.checked > self._started or in_same_array:  # another job has made the check
            self.grounds = last.grounds or self.grounds
            return
        bases = {job.unit.base for job in asked}
        other_jobs = (job for job in self._all_jobs() if job.unit.base not in bases)
        others = list(islice(self._done(other_jobs), _MOST_CANDIDATES))
        if others or any(self.reusable(job) for job, _ in own):
            self._check(own if len(own) > 1 else own + others)
        elif own:
            self._start_release()  # if this run is cut short, no old output fills its gaps

    def _start_release(self, why: str = "") -> None:
        if why:
            log.info("No earlier output of the tool is used: %s.", why)
        self._set_release(digest([self.tool.digest]))

    def _done(self, jobs: Iterator[Job] | Sequence[Job]) -> Iterator[Done]:
        for job in jobs:
            launch = self.of_this_release(job)
            if launch:
                yield job, launch

    def _all_jobs(self) -> Iterator[Job]:
        for path in self._layout.records():
            with suppress(BidsgateError):
                record = read_record(path, CaseManifest)
                units = units_of(record, self._under_test.template.mode)
                yield from (Job(unit, record) for unit in units)

    def _has_images(self, job: Job) -> bool:
        files = (file for case in cases_of(job.unit) for file in case.files)
        return bool(job.staged) or all((self._layout.root / f.path).exists() for f in files)

    def _job_to_repeat(self, earlier: Sequence[Done]) -> tuple[Job, Content] | None:
        """The job on which a change would show best: one with a change in it and a large output.

        Any two releases may agree on an empty mask, so that vouches only for other empty ones.
        """

        def merit(each: Done) -> tuple[bool, bool, bool, int]:
            job, launch = each
            changed = job.unit.condition != CLEAN
            return self._has_images(job), changed, not launch.repeated, sum(launch.sizes.values())

        blank = None
        for job, launch in sorted(earlier, key=merit, reverse=True)[:_MOST_CANDIDATES]:
            with suppress(BidsgateError):
                content = read_content(self._launches.files(job).folder, launch.sizes)
                if not content.is_blank:
                    return (job, content) if self._has_images(job) else None
                if blank is None and self._has_images(job):
                    blank = job, content
        return blank

    def _check(self, earlier: Sequence[Done]) -> None:
        """Repeat one launch. If its output differs, a second run tells whether that is chance."""
        chosen = self._job_to_repeat(earlier)
        if chosen is None:
            self._start_release("no case is left on which to check that it is unchanged")
            return
        job, old = chosen
        base = job.unit.base
        log.info("%s: running the tool again, to check that it has not changed.", base)
        with self._turn([job]), self._launches.run([job]) as (result,):
            first = _content(result)
            if first is None:
                self._reject(job, result, f"it fails on {base}")
                return
            if old.equals(first):
                self._accept(job, result, "the same output")
                return
        with self._turn([job]), self._launches.run([job]) as (result,):
            second = _content(result)
            if second and (old.equals(second) or old.is_near(first, second, _NOISE)):
                self._accept(job, result, "an output as near as two of its runs are")
            else:
                self._reject(job, result, f"it gives another output for {base}")

    def _accept(self, job: Job, result: Result, outcome: str) -> None:
        self.grounds = f"it was run again on {job.unit.base}, and gave {outcome}"
        self._save(confirmed=True)
        if not self.reusable(job):
            self._keep(job, result)
        self._launches.files(job).note_repeat()

    def _reject(self, job: Job, result: Result, why: str) -> None:
        self._start_release(why)
        self._keep(job, result)


def _content(result: Result) -> Content | None:
    return None if result.error else read_content(result.outputs, result.launch.sizes)

"""Telling whether a command still runs the tool that made the outputs which are there.

A command's hash cannot cover all that it depends on. So before outputs are reused, or added to, the
files that it leads to are compared, and one case is run again. If either differs, this is a new
release, with a digest of its own, and no earlier output counts. One check serves a whole job array.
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
_LOOKED_AT = 20  # outputs that are read, at most, to find one that marks something
_NOISE = 3  # times the difference between two runs of today's tool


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
        self._named = launches.tool.identity
        self._watch = launches.tool.watch()
        self._started, self._array = time.time(), os.environ.get("SLURM_ARRAY_JOB_ID")
        self._once = threading.Lock()
        self._settled = self._saved = False
        self.grounds = "another job had just made them"
        """Why earlier outputs are taken for this tool's."""
        self._become(self._known().digest)

    def kept(self, job: Job) -> Launch | None:
        """This release's launch on these very images, if its files are there."""
        launch = self._launches.files(job).success()
        ours = launch and launch.tool.digest == self.tool.digest and is_on(launch, job.unit)
        return launch if ours else None

    def settle(self, jobs: Sequence[Job]) -> None:
        """Decide, once, which release is running. The jobs are those that are asked for."""
        with self._once:
            if not self._settled:
                with self._layout.locked(f"check-{self._under_test.pipeline}"):
                    self._decide(jobs)
                    self._save(confirmed=False)
                self._settled = True

    def launched(self) -> BidsgateError | None:
        """Note that a launch has ended well. If the tool changed under it, say so."""
        if changed := self._watch.edited():
            self._save(confirmed=True, ended=True)
            return DataError(
                f"{changed} changed while the tool was being run, so its outputs are not of one "
                "release; run the command again"
            )
        if not self._saved:
            self._save(confirmed=True)
        return None

    def _become(self, release: str) -> None:
        self.tool = self._named.model_copy(update={"digest": release})

    def _last(self) -> LastTool | None:
        return last_tool(self._layout, self._under_test.pipeline)

    def _known(self) -> Release:
        releases = last.releases if (last := self._last()) else {}
        return releases.get(self._named.digest, Release(digest=self._named.digest))

    def _save(self, confirmed: bool, ended: bool = False) -> None:
        """A release is remembered only once it has run well, so a passing fault costs nothing."""
        under_test = self._under_test
        with self._layout.locked(f"tool-{under_test.pipeline}"):
            releases = dict(last.releases) if (last := self._last()) else {}
            tool = self.tool
            if ended:
                tool = tool.model_copy(update={"digest": digest([tool.digest])})
                releases[self._named.digest] = Release(digest=tool.digest)
            elif confirmed:
                releases[self._named.digest] = Release(
                    digest=tool.digest,
                    watched=self._watch.hashes,
                    checked=time.time(),
                    array=self._array,
                    grounds=self.grounds,
                )
            self._saved |= confirmed
            reading = under_test.preset.prediction() if under_test.preset else {}
            last = LastTool(
                pipeline=under_test.pipeline, tool=tool, prediction=reading, releases=releases
            )
            write_last_tool(self._layout, last)

    def _decide(self, jobs: Sequence[Job]) -> None:
        known = self._known()
        self._become(known.digest)
        if self._under_test.problem:
            return
        if changed := self._watch.differs_from(known.watched):
            self._renew(f"{changed} has changed")
        elif self._under_test.is_sealed:
            self.grounds = "its image and all that it is given are unchanged"
        elif known.checked > self._started or (self._array and self._array == known.array):
            self.grounds = known.grounds or self.grounds
        elif earlier := self._earlier(jobs):
            self._repeat(earlier, jobs)

    def _renew(self, why: str) -> None:
        log.info("No earlier output of the tool is used: %s.", why)
        self._become(digest([self.tool.digest]))

    def _earlier(self, jobs: Sequence[Job]) -> list[tuple[Job, Launch]]:
        """Jobs with this release's output: those asked for, and if need be other scans'."""
        found = [(job, launch) for job in jobs if (launch := self.kept(job))]
        if len(found) < 2:
            others = ((job, launch) for job in self._all_jobs() if (launch := self.kept(job)))
            found += islice(others, _LOOKED_AT)
        return found

    def _all_jobs(self) -> Iterator[Job]:
        for path in self._layout.records():
            with suppress(BidsgateError):
                record = read_record(path, CaseManifest)
                units = units_of(record, self._under_test.template.mode)
                yield from (Job(unit, record) for unit in units)

    def _at_hand(self, job: Job) -> bool:
        files = (file for case in cases_of(job.unit) for file in case.files)
        return bool(job.staged) or all((self._layout.root / f.path).exists() for f in files)

    def _telling(self, earlier: Sequence[tuple[Job, Launch]]) -> tuple[Job, Content] | None:
        """The job on which a change would show best: one with a change in it and a large output.

        Any two releases may agree on an empty mask, so that vouches only for other empty ones.
        """

        def worth(each: tuple[Job, Launch]) -> tuple[bool, bool, bool, int]:
            job, launch = each
            changed = job.unit.condition != CLEAN
            return self._at_hand(job), changed, not launch.repeated, sum(launch.sizes.values())

        blank = None
        for job, launch in sorted(earlier, key=worth, reverse=True)[:_LOOKED_AT]:
            with suppress(BidsgateError):
                content = read_content(self._launches.files(job).folder, launch.sizes)
                if not content.is_blank:
                    return (job, content) if self._at_hand(job) else None
                blank = blank or ((job, content) if self._at_hand(job) else None)
        return blank

    def _repeat(self, earlier: Sequence[tuple[Job, Launch]], asked: Sequence[Job]) -> None:
        if not (telling := self._telling(earlier)):
            self._renew("no case is left on which to check that it is unchanged")
            return
        job, old = telling
        base, files = job.unit.base, self._launches.files(job)
        log.info("%s: running the tool again, to check that it has not changed.", base)
        first = None
        with self._turn([job]):
            while True:
                with self._launches.run([job]) as (result,):
                    launch = result.launch
                    new = None if result.error else read_content(result.outputs, launch.sizes)
                    if new and (old.equals(new) or (first and old.is_near(first, new, _NOISE))):
                        alike = (
                            "an output as near as two of its runs are"
                            if first
                            else "the same output"
                        )
                        self.grounds = f"it was run again on {base}, and gave {alike}"
                        files.note_repeat()
                        self._watch.edited()
                        self._save(confirmed=True)
                        if self._under_test.settings.rerun:
                            self._keep(job, result)
                        return
                    if not new or first or not self._worth_another_run(asked):
                        self._renew(
                            f"it {'gives another output for' if new else 'fails on'} {base}"
                        )
                        self._keep(job, result)
                        return
                    first = new  # a second run tells a changed tool from one that is random

    def _worth_another_run(self, asked: Sequence[Job]) -> bool:
        """A whole, finished run that is asked for again has nothing to resume."""
        if not (self._under_test.settings.rerun or all(map(self.kept, asked))):
            return True
        bases = {job.unit.base for job in asked}
        return any(job.unit.base not in bases for job in self._all_jobs())

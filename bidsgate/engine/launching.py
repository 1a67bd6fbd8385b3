"""Running the tool under test on cases, once each."""

from __future__ import annotations

import logging
import os
import signal
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bidsgate.engine.tool import ToolUnderTest
from bidsgate.errors import BidsgateError, DataError, MissingInputError, UsageError
from bidsgate.results.cases import Case, CaseManifest, VisitSet
from bidsgate.results.launches import LastTool, Launch
from bidsgate.runners.base import INSIDE, Request, Workspace
from bidsgate.runners.executor import Executor, Outcome
from bidsgate.runners.template import MODALITIES
from bidsgate.settings.tool import ToolSettings
from bidsgate.storage import manifests, workspaces
from bidsgate.storage.files import writing
from bidsgate.storage.launches import LaunchFiles, Unit, cases_of, kind_of, size_of, write_last_tool
from bidsgate.storage.layout import Layout

log = logging.getLogger("bidsgate")
_TRY_AGAIN = 75


class Launcher:
    """Launches one tool, from any number of threads; `tool_jobs` of them run at once."""

    def __init__(
        self, layout: Layout, tool: ToolSettings, threads: int, work_dir: Path | None = None
    ) -> None:
        self.layout, self.threads, self.work_dir = layout, threads, work_dir
        self.tool = ToolUnderTest(tool, layout)
        self.pipeline: str = tool.pipeline or self.tool.name
        self._folder = layout.pipeline(self.pipeline)
        if self._folder == layout.root:
            raise UsageError(f"the name {self.pipeline} is taken; give another with --pipeline")
        self._identity = self.tool.identity
        self._executor = Executor(tool.timeout, tool.tool_mem_bytes())
        self._slots = threading.Semaphore(tool.tool_jobs)
        self._state = threading.Condition()
        self._running = 0
        self._announced = False
        self._launched: set[str] = set()
        self._records: dict[str, CaseManifest] = {}

    def units(self, record: CaseManifest) -> list[Case | VisitSet]:
        """What the tool is launched on, one launch each."""
        mode = self.tool.template.mode
        if mode == "scan":
            return list(record.cases)
        if mode == "app":
            sets = [s for s in record.visit_sets if len({c.subject for c in s.cases}) == 1]
            together = {case.base for visits in sets for case in visits.cases}
            return [*sets, *(case for case in record.cases if case.base not in together)]
        sets = [visits for visits in record.visit_sets if visits.kind == mode]
        if record.cases and not sets:
            log.warning("%s: %s has no %s for the tool", record.base, record.experiment, mode)
        self._records |= dict.fromkeys((visits.base for visits in sets), record)
        return list(sets)

    def is_done(self, unit: Unit) -> bool:
        """Whether this tool's output for these very images is there, whole."""
        files = LaunchFiles(self._folder, unit.base)
        done = self._reusable(files, unit) is not None
        if done:  # callers then skip `run`, and the output must count as the latest all the same
            self._announce()
            files.forget_failure()
        return done

    def run(self, unit: Unit, paths: Mapping[str, Path] | None = None) -> Launch:
        """Launch the tool, unless that has been done. Its faults are in the result's `reason`.

        `paths` has a case's images by modality, with their sidecars beside them, while they are
        not yet in the cases dataset.
        """
        files = LaunchFiles(self._folder, unit.base)
        with self.layout.locked(f"launch-{self._folder.name}-{unit.base}"):
            self._announce()
            if earlier := self._reusable(files, unit):
                if unit.base not in self._launched:
                    log.info("%s: reusing the tool's output (--rerun runs it again)", unit.base)
                files.forget_failure()
                return earlier
            with self._slots:
                with self._state:
                    if self._executor.stopped.is_set():
                        return self._record(unit, reason="was stopped", exit_code=_TRY_AGAIN)
                    self._running += 1
                    self._launched.add(unit.base)
                try:
                    return self._launch(unit, paths, files)
                finally:
                    with self._state:
                        self._running -= 1
                        self._state.notify_all()

    def stop(self) -> None:
        """End the running launches, wait until nothing of them is left, and start no more."""
        with self._state:
            self._executor.stopped.set()
            self._state.wait_for(lambda: not self._running, timeout=90)

    def _announce(self) -> None:
        with self._state:
            if not self._announced:
                preset = self.tool.preset
                reading = preset.prediction() if preset else {}
                last = LastTool(pipeline=self.pipeline, tool=self._identity, prediction=reading)
                write_last_tool(self.layout, last)
                self._announced = True

    def _reusable(self, files: LaunchFiles, unit: Unit) -> Launch | None:
        if self.tool.settings.rerun and unit.base not in self._launched:
            return None
        launch = files.success()
        wanted = (self._identity.digest, unit.digest)
        return launch if launch and (launch.tool.digest, launch.inputs_digest) == wanted else None

    def _record(self, unit: Unit, **fields: Any) -> Launch:
        return Launch(
            pipeline=self.pipeline,
            base=unit.base,
            kind=kind_of(unit),
            inputs_digest=unit.digest,
            cases={case.base: case.digest for case in cases_of(unit)},
            tool=self._identity,
            threads=self.threads,
            **fields,
        )

    def _launch(self, unit: Unit, paths: Mapping[str, Path] | None, files: LaunchFiles) -> Launch:
        measured: dict[str, Any] = {}
        with workspaces.workspace(files.folder, self.work_dir) as space:
            seen_as = Workspace(INSIDE) if self.tool.runner.contained else space
            try:
                if self.tool.problem:
                    raise MissingInputError(str(self.tool.problem))
                workspaces.write_view(space.inputs, self.layout, cases_of(unit), paths)
                if self.tool.template.mode == "series":
                    record = self._records[unit.base]
                    manifests.write_manifest(space.inputs, self.layout, record, cases_of(unit))
                outcome = self._execute(self._request(unit, space, seen_as), files.running_log)
                measured = _measurements(outcome)
                self._check(outcome, unit, files.running_log)
                name = self.tool.output_name(unit)
                with writing(space.outputs):
                    workspaces.settle_links(space, seen_as)
                kept = workspaces.checked_outputs(space.outputs, name)
            except (DataError, MissingInputError, UsageError, _ToolError) as error:
                reason = self.tool.shown(str(error).replace(f"{space.outputs}/", ""))
                if measured:
                    measured["log"] = self._relative(files.failed_log)
                    reason += f"; see {measured['log']}"
                launch = self._record(unit, reason=reason, exit_code=error.exit_code, **measured)
                files.fail(launch)
                return launch
            sizes = {path.relative_to(space.outputs).as_posix(): size_of(path) for path in kept}
            launch = self._record(
                unit,
                output=next(iter(sizes)) if name else None,
                sizes=sizes,
                log=self._relative(files.log),
                **measured,
            )
            files.keep(launch, space.outputs)
            return launch

    def _relative(self, path: Path) -> str:
        return path.relative_to(self.layout.top).as_posix()

    def _request(self, unit: Unit, space: Workspace, seen_as: Workspace) -> Request:
        tool, cases = self.tool, cases_of(unit)

        def image(case: Case, *modalities: str) -> str:
            found = next((case.images[m] for m in modalities if m in case.images), None)
            return str(seen_as.inputs / workspaces.in_view(case, found)) if found else ""

        name = tool.output_name(unit) or ""
        if "out" in tool.template.names:
            with writing(space.outputs):
                (space.outputs / name).parent.mkdir(parents=True, exist_ok=True)
        values = {key: image(cases[0], modality) for key, modality in MODALITIES.items()} | {
            "image": image(cases[0], "FLAIR", "T1w"),
            "before": image(cases[0], "T1w", "FLAIR"),
            "after": image(cases[-1], "T1w", "FLAIR"),
            "manifest": str(seen_as.inputs / manifests.MANIFEST),
            "bids_dir": str(seen_as.inputs),
            "out": str(seen_as.outputs / name),
            "out_dir": str(seen_as.outputs),
            "output_dir": str(seen_as.outputs),
            "threads": str(self.threads),
            "subject": unit.subject,
            "participant_label": unit.subject.removeprefix("sub-"),
            "session": unit.session or "",
            "base": unit.base,
        }
        request = Request(
            tool.template.filled(values),
            space,
            self.threads,
            to_entry_point=tool.template.is_arguments,
            variables=tool.variables,
            mounts=tool.mounts,
            gpus=tool.settings.gpus,
            network=tool.settings.network,
            memory_bytes=self._executor.memory_bytes,
        )
        return tool.descriptor.resolved(request, seen_as.outputs) if tool.descriptor else request

    def _execute(self, request: Request, log_path: Path) -> Outcome:
        with writing(log_path):
            log_path.parent.mkdir(parents=True, exist_ok=True)
            log_path.unlink(missing_ok=True)  # a killed job's tool may still hold the old one
            with log_path.open("ab", buffering=0) as file:
                file.write(os.fsencode(f"$ {request.line}".replace("\n", " ") + "\n"))
                return self._executor.run(self.tool.runner.command(request), file)

    def _check(self, outcome: Outcome, unit: Unit, log_path: Path) -> None:
        """Raise what went wrong, if the tool did not end well."""
        code = outcome.exit_code
        if outcome.timed_out:
            limit = f"{self._executor.timeout_seconds:g} s"
            raise _ToolError(f"the tool timed out after {limit}; raise --timeout", _TRY_AGAIN)
        remedy = "give it more (--tool-mem, or the job's), or lower --tool-jobs"
        if outcome.out_of_memory:
            raise _ToolError(f"the tool ran out of memory and was killed; {remedy}", _TRY_AGAIN)
        if code == 0:
            return
        if self._executor.stopped.is_set():
            raise _ToolError("the tool was stopped; run the command again", _TRY_AGAIN)
        number = -code if code < 0 else code - 128  # as a shell reports its child's signal
        if number == signal.SIGKILL:
            cause = "the tool was killed (SIGKILL), most likely when it ran out of memory"
            raise _ToolError(f"{cause}; {remedy}", _TRY_AGAIN)
        cause = f"the tool exited with code {code}"
        if number in signal.Signals.__members__.values():
            cause = f"the tool crashed ({signal.Signals(number).name})"
        if said := self.tool.shown(_last_line(log_path))[-200:]:
            cause += f", saying: {said}"
        for key in sorted(self.tool.template.names & set(MODALITIES)):
            if MODALITIES[key] not in cases_of(unit)[0].images:
                cause += f"; {{{key}}} was empty, since this scan has no {MODALITIES[key]}"
        if code in (126, 127):
            raise MissingInputError(f"{cause}; check that the program is installed and executable")
        raise _ToolError(cause, DataError.exit_code)


class _ToolError(BidsgateError):
    """The tool did not end well."""


def _measurements(outcome: Outcome) -> dict[str, Any]:
    by_itself = outcome.exit_code >= 0 and not (outcome.timed_out or outcome.out_of_memory)
    return {
        "tool_exit_code": outcome.exit_code if by_itself else None,
        "seconds": round(outcome.seconds, 2),
        "peak_memory_mb": round(outcome.peak_bytes / 2**20, 1) if outcome.peak_bytes else None,
    }


def _last_line(log_path: Path) -> str:
    with log_path.open("rb") as file:
        file.readline()  # the command
        file.seek(max(file.tell(), log_path.stat().st_size - 4096))
        lines = file.read().decode(errors="replace").strip().splitlines()
    return "".join(filter(str.isprintable, lines[-1])) if lines else ""

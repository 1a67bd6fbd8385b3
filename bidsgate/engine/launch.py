"""One launch of the tool, on one case or a batch: its folders, its command, and how it ended."""

from __future__ import annotations

import logging
import os
import shutil
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bidsgate.engine.tool import ToolUnderTest
from bidsgate.errors import TRY_AGAIN, BidsgateError, DataError, MissingInputError, UsageError
from bidsgate.results.cases import Case, CaseManifest
from bidsgate.results.launches import Launch
from bidsgate.results.redact import without_paths
from bidsgate.runners.base import INSIDE, Mount, Request, Workspace
from bidsgate.runners.executor import Executor, Outcome
from bidsgate.runners.template import OUTPUTS
from bidsgate.storage import manifests, workspaces
from bidsgate.storage.case_folders import name_outputs, write_case_folder
from bidsgate.storage.files import writing
from bidsgate.storage.launches import LaunchFiles, Unit, cases_of, extras_of, kind_of
from bidsgate.storage.layout import Layout
from bidsgate.storage.tool_outputs import checked_outputs, settle_links, size_of, split_batch

log = logging.getLogger("bidsgate")
_CANNOT_EXECUTE, _NOT_FOUND = 126, 127  # a shell's exit codes
_LOGGED_CHARACTERS = 200


@dataclass(frozen=True)
class Job:
    """A case or visit set to run the tool on."""

    unit: Unit
    record: CaseManifest | None = None
    staged: Mapping[str, Path] | None = None
    """A case's images, while they are not yet in the cases dataset."""

    @property
    def source_subject(self) -> str:
        if self.record:
            return self.record.subject
        return self.unit.subject.removesuffix(f"x{self.unit.condition}")


@dataclass(frozen=True)
class Result:
    """What a launch made of one job. `outputs` lasts only as long as the launch's folders."""

    launch: Launch
    outputs: Path
    error: BidsgateError | None = None


class ToolError(BidsgateError):
    """The tool did not end well."""


class Launches:
    """Carries out launches. The caller holds the jobs' locks, and decides what is kept."""

    def __init__(
        self, layout: Layout, tool: ToolUnderTest, threads: int, work_dir: Path | None
    ) -> None:
        self.layout, self.tool, self.threads, self.work_dir = layout, tool, threads, work_dir
        self.executor = Executor(tool.settings.tool_mem_bytes())

    def files(self, job: Job) -> LaunchFiles:
        return LaunchFiles(self.layout.pipeline(self.tool.pipeline), job.unit.base)

    def record(self, job: Job, **fields: Any) -> Launch:
        return Launch(
            pipeline=self.tool.pipeline,
            base=job.unit.base,
            kind=kind_of(job.unit),
            inputs_digest=job.unit.digest,
            cases={case.base: case.digest for case in cases_of(job.unit)},
            extras=extras_of(job.unit),
            tool=self.tool.identity,
            threads=self.threads,
            **fields,
        )

    @contextmanager
    def run(self, jobs: Sequence[Job]) -> Iterator[list[Result]]:
        """One launch for all the jobs. Each job's running log has what it printed."""
        logs = [self.files(job).running_log for job in jobs]
        measured: dict[str, Any] = {}
        with workspaces.workspace(self.files(jobs[0]).folder, self.work_dir) as space:
            seen_as = Workspace(INSIDE) if self.tool.runner.contained else space
            try:
                if self.tool.problem:
                    raise MissingInputError(str(self.tool.problem))
                self._write_inputs(jobs, space)
                outcome = self._execute(self._request(jobs, space, seen_as), logs[0], jobs)
                measured = _measurements(outcome, len(jobs))
                self._check(outcome, jobs[0].unit, logs[0])
                with writing(space.outputs):
                    settle_links(space, seen_as)
                    if self.tool.command.folder:
                        name_outputs(space.outputs, [job.unit.base for job in jobs])
                    for other in logs[1:]:
                        shutil.copyfile(logs[0], other)
                results = [self._collect(job, space, measured) for job in jobs]
            except (DataError, MissingInputError, UsageError, ToolError) as error:
                results = [self._failed(job, space.outputs, error, measured) for job in jobs]
            try:
                yield results
            finally:
                for path in logs:
                    path.unlink(missing_ok=True)

    def _collect(self, job: Job, space: Workspace, measured: dict[str, Any]) -> Result:
        name, folder = self.tool.output_name(job.unit), space.outputs
        try:
            with writing(space.root):
                if measured["batch"] > 1:
                    folder = space.root / job.unit.base
                    split_batch(space.outputs, job.unit.subject, folder)
                kept = checked_outputs(folder, name)
        except (DataError, MissingInputError) as error:
            return self._failed(job, folder, error, measured)
        sizes = {path.relative_to(folder).as_posix(): size_of(path) for path in kept}
        where = self._relative(self.files(job).log)
        output = next(iter(sizes)) if name else None
        return Result(self.record(job, output=output, sizes=sizes, log=where, **measured), folder)

    def _failed(
        self, job: Job, folder: Path, error: BidsgateError, measured: dict[str, Any]
    ) -> Result:
        files = self.files(job)
        reason = without_paths(str(error).replace(f"{folder}/", ""))
        where = self._relative(files.failed_log) if files.running_log.exists() else None
        if where:
            reason += f"; see {where}"
        reason = reason.encode(errors="replace").decode()  # a file's name may not be UTF-8
        launch = self.record(job, reason=reason, exit_code=error.exit_code, log=where, **measured)
        return Result(launch, folder, error)

    def _relative(self, path: Path) -> str:
        return path.relative_to(self.layout.top).as_posix()

    def _write_inputs(self, jobs: Sequence[Job], space: Workspace) -> None:
        tool, first = self.tool, jobs[0]
        cases = [case for job in jobs for case in cases_of(job.unit)]
        for case in cases:
            for name in tool.command.required:
                if not tool.files.paths(name, case):
                    raise MissingInputError(
                        f"{case.base} lacks {{{name}}}, which the tool reads; add that image to "
                        "the scan, and make its cases again with --overwrite"
                    )
        workspaces.write_view(space.inputs, self.layout, cases, first.staged)
        if tool.template.mode == "series" and first.record:
            manifests.write_manifest(space.inputs, self.layout, first.record, cases)
        if "in_dir" in tool.template.names:
            for place, case in enumerate(cases):
                self._write_in_dir(space.inputs, case, place)

    def _write_in_dir(self, view: Path, case: Case, place: int) -> None:
        files, command = self.tool.files, self.tool.command
        if command.folder:
            images = {
                name: view / path
                for name, placeholder in command.folder.items()
                for path in files.paths(placeholder, case)
            }
            write_case_folder(view / workspaces.CHANNELS, images, place)
        else:
            paths = [path for name in command.channels for path in files.paths(name, case)]
            workspaces.write_channels(view, case, paths or files.preferred(case))

    def _mounts(self, space: Workspace) -> list[Mount]:
        """The user's, and the launch's folders where a preset's container expects them."""
        folders = {"in_dir": space.inputs / workspaces.CHANNELS, "out_dir": space.outputs}
        targets = self.tool.command.mounts
        fixed = [Mount(folders[name], targets[name], writable=True) for name in sorted(targets)]
        if {"in_dir", "out_dir"} <= targets.keys():
            inputs, outputs = fixed
            if outputs.target.is_relative_to(inputs.target):
                # Make the mount point here, or the container engine would make it as root.
                mount_point = inputs.source / outputs.target.relative_to(inputs.target)
                with writing(space.inputs):
                    mount_point.mkdir(parents=True)
        return [*self.tool.mounts, *fixed]

    def _request(self, jobs: Sequence[Job], space: Workspace, seen_as: Workspace) -> Request:
        tool, units = self.tool, [job.unit for job in jobs]
        cases, name = cases_of(units[0]), tool.output_name(units[0]) or ""
        if "out" in tool.template.names:
            with writing(space.outputs):
                (space.outputs / name).parent.mkdir(parents=True, exist_ok=True)
        inputs = {key: tool.files.paths(key, cases[0]) for key in tool.files.names} | {
            "before": tool.files.main(cases[0]),
            "after": tool.files.main(cases[-1]),
            "manifest": [manifests.MANIFEST],
            "bids_dir": [Path()],
            "in_dir": [workspaces.CHANNELS],
        }
        values = {key: [str(seen_as.inputs / p) for p in paths] for key, paths in inputs.items()}
        values |= {key: [str(seen_as.outputs)] for key in OUTPUTS}
        values |= {
            "out": [str(seen_as.outputs / name)],
            "threads": [str(self.threads)],
            "device": ["cuda" if tool.settings.gpus else "cpu"],
            "subject": [unit.subject for unit in units],
            "participant_label": [unit.subject.removeprefix("sub-") for unit in units],
            "session": [unit.session or "" for unit in units],
            "base": [unit.base for unit in units],
            "source_subject": [job.source_subject for job in jobs],
        }
        return Request(
            tool.template.filled(values),
            space,
            self.threads,
            to_entry_point=tool.command.to_entry_point,
            variables=tool.variables,
            mounts=self._mounts(space),
            gpus=tool.settings.gpus,
            network=tool.settings.network,
            memory_bytes=self.executor.memory_bytes,
            start_in_outputs=tool.starts_in_outputs,
        )

    def _execute(self, request: Request, log_path: Path, jobs: Sequence[Job]) -> Outcome:
        with writing(log_path):
            log_path.parent.mkdir(parents=True, exist_ok=True)
            log_path.unlink(missing_ok=True)  # a killed job's tool may still hold the old one
            with log_path.open("ab", buffering=0) as file:
                if self.tool.descriptor:
                    labels = [job.unit.subject.removeprefix("sub-") for job in jobs]
                    request = self.tool.descriptor.resolved(request, self.tool.runner, labels, file)
                file.write(os.fsencode(f"$ {request.line}".replace("\n", " ") + "\n"))
                command = self.tool.runner.command(request)
                return self.executor.run(command, file, len(jobs) * self.tool.settings.timeout)

    def _check(self, outcome: Outcome, unit: Unit, log_path: Path) -> None:
        """Raise what went wrong, if the tool did not end well."""
        code = outcome.exit_code
        if outcome.timed_out:
            limit = f"{self.tool.settings.timeout:g} s"
            raise ToolError(f"the tool timed out after {limit}; raise --timeout", TRY_AGAIN)
        remedy = "give it more (--tool-mem, or the job's), or lower --tool-jobs"
        if outcome.out_of_memory:
            raise ToolError(f"the tool ran out of memory and was killed; {remedy}", TRY_AGAIN)
        if code == 0:
            return
        if self.executor.stopped.is_set():
            raise ToolError("the tool was stopped; run the command again", TRY_AGAIN)
        number = -code if code < 0 else code - 128  # as a shell reports its child's signal
        if number == signal.SIGKILL:
            cause = "the tool was killed (SIGKILL), most likely when it ran out of memory"
            raise ToolError(f"{cause}; {remedy}", TRY_AGAIN)
        cause = f"the tool exited with code {code}"
        if number in signal.Signals.__members__.values():
            cause = f"the tool crashed ({signal.Signals(number).name})"
        # The line goes to the log only. Cards show the reason, and a tool may print a token or a
        # patient's name.
        last_line = _last_line(log_path)[-_LOGGED_CHARACTERS:]
        if last_line:
            log.warning("%s: the tool's last line was: %s", unit.base, last_line)
        case, files = cases_of(unit)[0], self.tool.files
        for key in sorted(self.tool.template.names & set(files.names)):
            if not files.paths(key, case):
                lacking = " or ".join(files.suffixes(key, case)) or key
                cause += f"; {{{key}}} was empty, since this scan has no {lacking}"
        if code in (_CANNOT_EXECUTE, _NOT_FOUND):
            raise MissingInputError(f"{cause}; check that the program is installed and executable")
        raise ToolError(cause, DataError.exit_code)


def _measurements(outcome: Outcome, jobs: int) -> dict[str, Any]:
    by_itself = outcome.exit_code >= 0 and not (outcome.timed_out or outcome.out_of_memory)
    return {
        "tool_exit_code": outcome.exit_code if by_itself else None,
        "seconds": round(outcome.seconds / jobs, 2),
        "peak_memory_mb": round(outcome.peak_bytes / 2**20, 1) if outcome.peak_bytes else None,
        "batch": jobs,
    }


def _last_line(log_path: Path) -> str:
    with log_path.open("rb") as file:
        file.readline()  # the command
        file.seek(max(file.tell(), log_path.stat().st_size - 4096))
        lines = file.read().decode(errors="replace").strip().splitlines()
    return "".join(filter(str.isprintable, lines[-1])) if lines else ""

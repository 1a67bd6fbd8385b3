"""Running the tool on further cases, each of which an experiment chooses from the results so far.

These cases are kept as spare ones, so that two tools still have the same cases in common. Each tool
is scored on those that it was given.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from bidsgate.engine.context import ScoringContext
from bidsgate.engine.kinds import with_tool_kind
from bidsgate.engine.launching import Launcher
from bidsgate.engine.making import Making
from bidsgate.engine.outputs import locate_outputs
from bidsgate.engine.registry import experiment
from bidsgate.engine.source import Source
from bidsgate.engine.workers import failure, run_all
from bidsgate.errors import BidsgateError
from bidsgate.results.base import Failure
from bidsgate.results.cases import Case, CaseManifest
from bidsgate.settings.common import Resources
from bidsgate.storage.cases import CaseWriter
from bidsgate.storage.layout import ScanFiles


class Trials:
    """One scan's search. `context` gives the tool's output on every case so far."""

    def __init__(
        self, making: Making, launcher: Launcher, source: Source, record: CaseManifest, scoring: Any
    ) -> None:
        self._making, self._launcher, self._source = making, launcher, source
        self._record, self._scoring = record, scoring
        self._outputs = self._outputs_of(record.cases)
        self.context = ScoringContext(making.layout, record, scoring, self._outputs, {})
        self.failures: list[Failure] = []

    def run(self, condition: str, write: Callable[[CaseWriter], None]) -> Case:
        """Run the tool on one more case. `write` makes it, unless it is there already."""
        name = self._record.experiment
        case = self._making.add_spare(self._source, name, condition, write)
        launch = self._launcher.run(case)
        if launch.reason is not None:
            error = BidsgateError(f"{case.base}: {launch.reason}", launch.exit_code)
            self.failures.append(failure(self._record, name, "run", error))
        self._outputs.update(self._outputs_of([case]))
        return case

    def _outputs_of(self, cases: list[Case]) -> dict[str, Any]:
        record = self._record.model_copy(update={"cases": cases})
        layout, pipeline = self._making.layout, self._launcher.pipeline
        return locate_outputs(layout, pipeline, self._scoring, [record])[0]


def search_all(
    making: Making,
    launcher: Launcher,
    scans: Sequence[ScanFiles],
    records: Sequence[CaseManifest],
    scoring: Mapping[str, Any],
    resources: Resources,
) -> list[Failure]:
    """Carry out the searches that the manifests' settings leave runs for."""
    searched = [record for record in records if _is_searched(record)]
    if not searched:
        return []
    scoring = {name: launcher.tool.with_defaults(each) for name, each in scoring.items()}
    scoring = with_tool_kind(making.layout, launcher.pipeline, scoring, records)
    files = {scan.name.base: scan for scan in scans}

    def search(record: CaseManifest) -> list[Failure]:
        name, source = record.experiment, Source(files[record.base])
        own = experiment(name).maker.search
        assert own
        trials = Trials(making, launcher, source, record, scoring[name])
        try:
            own.run(source, making.settings[name], trials)
        except Exception as error:
            return [*trials.failures, failure(record, name, "score", error)]
        return trials.failures

    done = run_all(
        "Searching",
        search,
        searched,
        resources,
        name=lambda record: record.base,
        workers=launcher.tool.settings.tool_jobs,
        on_interrupt=launcher.stop,
    )
    return [each for failures in done for each in failures]


def _is_searched(record: CaseManifest) -> bool:
    search = experiment(record.experiment).maker.search
    return search is not None and search.wanted(record.settings)

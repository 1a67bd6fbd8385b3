"""Reading the tool's first output as the group level will, before more runs are spent."""

from __future__ import annotations

import logging
import threading
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from bidsgate.engine.context import ScoringContext
from bidsgate.engine.launch import Job, Result
from bidsgate.engine.registry import experiment, experiments
from bidsgate.engine.tool import ToolUnderTest
from bidsgate.engine.tool_kind import DESCRIPTIONS, is_table, recognise
from bidsgate.errors import BidsgateError, DataError, UsageError
from bidsgate.results.cases import Case
from bidsgate.storage.layout import Layout
from bidsgate.storage.patterns import pick_output
from bidsgate.storage.segmentations import read_segmentation
from bidsgate.storage.tool_outputs import OtherOutputError

log = logging.getLogger("bidsgate")
_MOST_READ = 4  # an empty or damaged output says nothing of the next


class _UnclearError(DataError):
    """The tool's way of writing, whatever the scan, leaves open what is to be scored."""


class FirstOutput:
    """Objects at once to several files or labels. Other trouble may be one bad scan's, so it must
    meet two subjects (or, with only one, two cases) and be of a kind that an option settles."""

    def __init__(self, layout: Layout, tool: ToolUnderTest, scoring: Mapping[str, Any]) -> None:
        self._layout, self._preset = layout, tool.preset.prediction() if tool.preset else {}
        self._scoring = {
            name: settings
            for name, settings in scoring.items()
            if experiment(name).tool_kinds
            and not any(getattr(settings, e.name) for e in settings.declared() if e.option.outputs)
        }
        self.subjects = 2
        """How many the tool is run on."""
        self._left = _MOST_READ if scoring else 0
        self._troubled: set[str] = set()
        self._lock = threading.Lock()

    def objection(self, job: Job, result: Result) -> UsageError | None:
        """Why no more should be run, if so."""
        case = job.unit
        names = [n for n in self._scoring if experiment(n).inputs.datatype == case.datatype]
        readable = names and isinstance(case, Case) and not result.launch.reason
        with self._lock:
            if not (self._left and (readable or isinstance(result.error, OtherOutputError))):
                return None
            self._left -= 1
            try:
                if result.error:
                    raise result.error
                if self._read(job, names, result.outputs / (result.launch.output or "")):
                    self._left = 0
            except BidsgateError as error:
                if "--" in str(error):
                    self._troubled.add(job.source_subject if self.subjects > 1 else job.unit.base)
                if isinstance(error, _UnclearError) or len(self._troubled) > 1:
                    self._left = 0
                    return UsageError(
                        f"stopped early, since the tool's output could not be scored: {error}. "
                        "Run this command again with that option"
                    )
            return None

    def _read(self, job: Job, names: list[str], output: Path) -> bool:
        """Whether it showed that the tool's outputs can be scored."""
        case = job.unit
        assert isinstance(case, Case)
        scoring = self._with_preset(self._scoring[names[0]])
        of_lesions = any(tuple(experiment(name).tool_kinds) == ("lesions",) for name in names)
        if of_lesions and not scoring.tool_kind and not is_table(output):
            scoring = replace(scoring, tool_kind="lesions")
        if not (scoring.tool_kind == "volumes" or is_table(output)):
            try:
                output = pick_output(output, scoring, case.base)
            except DataError as error:
                raise (_UnclearError(str(error)) if "--" in str(error) else error) from None
            found = read_segmentation(output, scoring.pred_label, scoring.threshold)
            if not found.values.data.any():
                return False
            unchosen = found.content == "labels" and not found.chosen and found.threshold is None
            tracked = case.time_years is not None and found.numbers_lesions
            if unchosen and not tracked and scoring.tool_kind in ("lesions", "structure"):
                listed = ", ".join(map(str, found.present[:12]))
                raise _UnclearError(
                    f"{output}: has several labels ({listed}); name those to score with "
                    f"--pred-label, or score each with --experiments {_taking('labels')}"
                )
            if found.labels.data.any() and job.record:
                outputs = {case.base: output}
                ScoringContext(self._layout, job.record, scoring, outputs, {}).prediction(case)
        kind = scoring.tool_kind or recognise(output, scoring)
        if unable := [name for name in names if kind not in experiment(name).tool_kinds]:
            raise _UnclearError(
                f"{output}: is {DESCRIPTIONS[kind]}, which {unable[0]} cannot score; name a mask "
                f"with --tool-output, or choose among --experiments {_taking(kind)}"
            )
        log.info("The tool's first output is read as %s (--tool-kind).", DESCRIPTIONS[kind])
        return True

    def _with_preset(self, scoring: Any) -> Any:
        overruled = ("pred_label", "threshold") * bool(
            scoring.pred_label or scoring.threshold is not None
        )
        unset = [key for key in self._preset if not (key in overruled or getattr(scoring, key))]
        return replace(scoring, **{key: self._preset[key] for key in unset})


def _taking(kind: str) -> str:
    able = (each for each in experiments().values() if kind in each.tool_kinds)
    return " ".join(each.name for each in able if not each.is_chosen_by_option)

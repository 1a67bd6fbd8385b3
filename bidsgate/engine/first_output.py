"""Reading the tool's first output as the group level will, before more runs are spent."""

from __future__ import annotations

import logging
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bidsgate.engine.context import ScoringContext
from bidsgate.engine.kinds import PipelineKind, scores_only_lesions
from bidsgate.engine.launch import Job, Result
from bidsgate.engine.registry import experiment, experiments
from bidsgate.engine.tool import ToolUnderTest
from bidsgate.errors import BidsgateError, NeedsOptionError, OtherKindError, UsageError
from bidsgate.results.cases import Case
from bidsgate.results.structures import DESCRIPTIONS, ToolKind
from bidsgate.storage.layout import Layout
from bidsgate.storage.patterns import is_table, pick_output
from bidsgate.storage.segmentations import Segmentation, read_segmentation

log = logging.getLogger("bidsgate")
_MOST_READ = 4  # an empty or damaged output says nothing of the next


class _UnclearToolError(NeedsOptionError):
    """The tool's way of writing, whatever the scan, leaves open what is to be scored."""


class _OtherKindError(_UnclearToolError):
    """Other experiments would score the output as it is."""


class FirstOutput:
    """Objects at once to several files or labels. Other trouble may be one bad scan's, so it must
    meet two subjects (or, with only one, two cases) and be of a kind that an option settles."""

    def __init__(self, layout: Layout, tool: ToolUnderTest, scoring: Mapping[str, Any]) -> None:
        self._layout, self._pipeline = layout, tool.pipeline
        self._scoring = {
            name: tool.with_defaults(settings)
            for name, settings in scoring.items()
            if experiment(name).tool_kinds and not _names_other_outputs(settings)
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
            if not (self._left and (readable or isinstance(result.error, NeedsOptionError))):
                return None
            self._left -= 1
            try:
                if result.error:
                    raise result.error
                if self._read(job, names, result.outputs / (result.launch.output or "")):
                    self._left = 0
            except NeedsOptionError as error:
                self._troubled.add(job.source_subject if self.subjects > 1 else job.unit.base)
                if isinstance(error, _UnclearToolError) or len(self._troubled) > 1:
                    self._left = 0
                    kind = OtherKindError if isinstance(error, _OtherKindError) else UsageError
                    return kind(
                        f"stopped early, since the tool's output could not be scored: {error}. "
                        "Run this command again with that option"
                    )
            except BidsgateError:
                pass  # the group level reports it for this scan
            return None

    def _read(self, job: Job, names: Sequence[str], output: Path) -> bool:
        """Whether it showed that the tool's outputs can be scored."""
        scoring = self._scoring[names[0]]
        lesions_expected = any(map(scores_only_lesions, names))
        decision = PipelineKind(self._layout, self._pipeline, scoring, lesions_expected)
        if scoring.tool_kind != "volumes" and not is_table(output):
            known = scoring.tool_kind or ("lesions" if lesions_expected else decision.stored())
            scoring = replace(scoring, tool_kind=known)
            try:
                output = pick_output(output, scoring, job.unit.base)
            except NeedsOptionError as error:
                raise _UnclearToolError(str(error)) from None
            if not self._marks_something(job, output, scoring):
                return False
        kind = scoring.tool_kind or decision.of(output)
        if kind is None:
            return False
        for name in names:
            if kind not in experiment(name).tool_kinds:
                raise _OtherKindError(
                    f"{output}: is {DESCRIPTIONS[kind]}, which {name} cannot score; name a mask "
                    f"with --tool-output, or choose among --experiments {_able_to_score(kind)}"
                )
        log.info("The tool's first output %s.", decision.describe(kind))
        if kind != "structure":  # one flooded scan looks like that, so the group level sees more
            decision.store(kind)
        return True

    def _marks_something(self, job: Job, image: Path, scoring: Any) -> bool:
        """Raises if the image could not be read, or placed on its case."""
        case = job.unit
        assert isinstance(case, Case)
        found = read_segmentation(image, scoring.pred_label, scoring.threshold)
        if not found.values.data.any():
            return False
        if scoring.tool_kind in ("lesions", "structure") and _has_labels_to_choose(found, case):
            listed = ", ".join(map(str, found.present[:12]))
            raise _OtherKindError(
                f"{image}: has several labels ({listed}); name those to score with --pred-label, "
                f"or score each with --tool-kind labels --experiments {_able_to_score('labels')}"
            )
        if found.labels.data.any() and job.record:
            context = ScoringContext(self._layout, job.record, scoring, {case.base: image}, {})
            context.prediction(case)
        return True


def _names_other_outputs(scoring: Any) -> bool:
    """Whether the options name what is to be scored, as `--pred` does."""
    return any(getattr(scoring, each.name) for each in scoring.declared() if each.option.outputs)


def _has_labels_to_choose(found: Segmentation, case: Case) -> bool:
    if found.content != "labels" or found.chosen or found.threshold is not None:
        return False
    tracks_lesions = case.time_years is not None and found.numbers_lesions
    return not tracks_lesions


def _able_to_score(kind: ToolKind) -> str:
    able = (each for each in experiments().values() if kind in each.tool_kinds)
    return " ".join(each.name for each in able if not each.is_chosen_by_option)

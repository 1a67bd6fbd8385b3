"""Finding again the outputs that a card was scored on, since the card itself keeps no mask."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bidsgate.engine.registry import experiment
from bidsgate.errors import BidsgateError
from bidsgate.results.base import ScanResult, Scores
from bidsgate.results.cases import CaseManifest
from bidsgate.results.untouched import UntouchedOutput
from bidsgate.storage.files import file_stem, write_text
from bidsgate.storage.layout import Layout
from bidsgate.storage.records import read_json, read_record

if TYPE_CHECKING:
    from bidsgate.engine.context import ScoringContext


def note_outputs(
    layout: Layout, pipeline: str, name: str, outputs: Iterable[Mapping[str, Path | BidsgateError]]
) -> None:
    """Write down where an experiment's outputs are, among the folder's private files."""
    paths = {
        base: str(path.absolute())
        for of_scan in outputs
        for base, path in of_scan.items()
        if isinstance(path, Path)
    }
    with suppress(BidsgateError, OSError):  # cases on a read-only disk can still be scored
        write_text(_notes(layout, pipeline, name), json.dumps(paths))


@dataclass(frozen=True)
class AtHand:
    """A tool's scores, and the output folder that its card lies in."""

    layout: Layout
    scores: Mapping[str, Scores[Any, Any]]

    def context(self, name: str, result: ScanResult[Any]) -> ScoringContext | None:
        """What a result was scored from; None if that is gone, or is now another release's."""
        from bidsgate.engine import untouched

        try:
            context = self._context(name, result)
            if context is None or result.untouched is None:
                return None
            read = experiment(name).scorer.untouched or untouched.on_twin
            now = read(context, result.score)
        except BidsgateError:
            return None
        return context if now and _sketches(now) == _sketches(result.untouched) else None

    def _context(self, name: str, result: ScanResult[Any]) -> ScoringContext | None:
        # Imported here, since most comparisons read no image.
        from bidsgate.engine.context import ScoringContext

        scores = self.scores[name]
        paths = read_json(_notes(self.layout, scores.pipeline, name))
        for file in self.layout.records(result.subject, result.scan):
            record = read_record(file, CaseManifest)
            if record.digest == result.cases_digest:
                outputs = {c.base: Path(paths[c.base]) for c in record.cases if c.base in paths}
                scoring: Any = experiment(name).scoring.pick(scores.scoring)
                return ScoringContext(self.layout, record, scoring, outputs, {})
        return None


def _notes(layout: Layout, pipeline: str, name: str) -> Path:
    return layout.private / "outputs" / file_stem(pipeline) / f"{name}.json"


def _sketches(output: UntouchedOutput) -> list[object]:
    return [output.beside_truth, *(each.sketch for each in output.structures.values())]

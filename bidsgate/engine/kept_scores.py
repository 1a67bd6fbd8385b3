"""Keeping a scan's score and its pictures, for as long as nothing that they depend on changes."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TypeVar

import bidsgate
from bidsgate.engine.context import ScoringContext
from bidsgate.engine.experiment import Experiment
from bidsgate.errors import BidsgateError
from bidsgate.results.base import Record
from bidsgate.results.cases import digest
from bidsgate.storage.files import file_stem, sha256, stamp, write_text
from bidsgate.storage.patterns import images_below
from bidsgate.storage.records import read_record

R = TypeVar("R", bound=Record)


class KeptScores:
    """Of one tool on one scan's cases. `contents` tells what a score holds beside its figures."""

    def __init__(
        self, context: ScoringContext, pipeline: str, experiment: Experiment, contents: str
    ) -> None:
        scores = context.layout.private / "scores" / file_stem(pipeline) / experiment.name
        self._folder = scores / file_stem(context.record.base)
        self._depends_on = [contents, *_depends_on(context, experiment)]

    def score(self, kind: type[R], make: Callable[[], R]) -> R:
        """The kept score, or else a new one, which replaces all that was kept."""
        path = self._folder / f"{digest(self._depends_on)}.json"
        return _kept_or_made(path, kind, make, stale=list(self._folder.glob("*")))

    def with_pictures(self, kind: type[R], wanted: object, draw: Callable[[], R]) -> R:
        """The kept score with the `wanted` pictures, or else a newly drawn one."""
        path = self._folder / f"{digest([*self._depends_on, repr(wanted)])}.json"
        return _kept_or_made(path, kind, draw, stale=[])


def _kept_or_made(path: Path, kind: type[R], make: Callable[[], R], stale: list[Path]) -> R:
    with suppress(BidsgateError):
        return read_record(path, kind)
    made = make()
    with suppress(BidsgateError, OSError):  # cases on a read-only disk can still be scored
        for old in stale:
            old.unlink()
        write_text(path, made.model_dump_json())
    return made


def _depends_on(context: ScoringContext, experiment: Experiment) -> Iterator[str]:
    """Everything whose change makes a kept score stale."""
    yield bidsgate.__version__
    yield _code_of(experiment.package)
    yield context.record.model_dump_json()
    yield json.dumps(context.scoring.recorded(), sort_keys=True)
    for file in context.record.truth.values():
        yield stamp(context.layout.root / file.path)
    reads = experiment.scorer.reads
    files = (context.outputs, context.second_outputs, context.inputs)
    for key, found in (item for each in files for item in each.items()):
        if isinstance(found, Path) and not reads:
            yield f"{key}:{stamp(found)}"
            yield from map(stamp, images_below(found))  # they may lie behind a linked folder
        else:
            yield f"{key}:{found}"
    if reads:
        yield from map(stamp, reads(context, context.scoring))


@cache
def _code_of(package: str) -> str:
    """A digest of an experiment's source, since a plug-in changes apart from bidsgate."""
    (folder, *_) = import_module(package).__path__
    return digest(map(sha256, sorted(Path(folder).rglob("*.py"))))

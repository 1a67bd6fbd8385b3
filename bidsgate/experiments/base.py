"""What an experiment is."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bidsgate.experiments.source import Source
    from bidsgate.experiments.trial import Trial
    from bidsgate.results.base import Evidence, Failure, Record, Scores
    from bidsgate.results.cases import Preparation
    from bidsgate.storage.cases import CaseWriter
    from bidsgate.storage.layout import ScanFiles


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """`bidsgate.experiments.<name>.EXPERIMENT`. Its settings are `settings_of(name)`.

    The stages own files, locks, seeds, reuse, failures and workers. `prepare` and `score` see one
    scan, and raise a `BidsgateError` to refuse it.
    """

    name: str
    generator_version: int
    """Raised whenever the same inputs and settings come to give other cases."""
    count_cases: Callable[[Any], int]
    """(settings): cases per scan, the twin included, for the estimate of disk space."""
    prepare: Callable[[Source, Any, CaseWriter], None]
    """(source, settings, writer)"""
    score: Callable[[Trial, Any], Record]
    """(trial, scoring)"""
    summarise: Callable[[Sequence[Any], Any], Evidence]
    """(one or more `ScanResult`, scoring)"""
    scores: type[Scores[Any, Any]]
    has_twin: bool = True
    """Whether `prepare` writes the clean twin, which experiments share."""
    local: bool = False
    """Whether most voxels keep their values, so that a case takes no more disk than its source."""
    memory_factor: float = 3.0
    """Peak memory while one scan is prepared, over the size of its images as float32."""
    discardable: bool = False
    """Whether `score` does without the changed cases' images, for `--discard-cases`."""
    other_inputs: Callable[[Any, ScanFiles], Mapping[str, Path]] | None = None
    """(settings, files): what `prepare` reads besides the scan and its patterns, to be hashed."""
    case_failures: Callable[[Any], Sequence[Failure]] | None = None
    """(score): the cases that failed in a scan that was scored all the same."""
    select: Callable[[Sequence[Preparation], Any], Sequence[Preparation]] | None = None
    """(all experiments' records, scoring): those to score, if not just this experiment's."""


def experiment(name: str) -> Experiment:
    return import_module(f"bidsgate.experiments.{name}").EXPERIMENT

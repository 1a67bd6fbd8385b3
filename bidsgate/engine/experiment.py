"""What an experiment is. Only the standard library is imported, so that `--help` stays quick."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from bidsgate.settings import Settings
from bidsgate.settings.command import Command
from bidsgate.settings.common import CaseSettings
from bidsgate.settings.inputs import ANATOMICAL, Inputs
from bidsgate.settings.prediction import TOOL_KINDS, PredictionSettings

if TYPE_CHECKING:
    from bidsgate.engine.context import ScoringContext
    from bidsgate.engine.searching import Trials
    from bidsgate.engine.source import Source
    from bidsgate.reports.section import Section
    from bidsgate.results.base import Evidence, Failure, Record, Scores
    from bidsgate.results.cases import CaseManifest
    from bidsgate.results.untouched import UntouchedOutput
    from bidsgate.storage.cases import CaseWriter
    from bidsgate.storage.layout import ScanFiles

EVIDENCE_KEYS = {"lesions": "injection"}
"""Where cards store an experiment's evidence, if not under its name."""


@dataclass(frozen=True, kw_only=True)
class Search:
    """Spending part of a `--budget` on cases that are chosen from the tool's results so far."""

    reserve: Callable[[Any], Any]
    """(settings that a budget has cut): the same, with some of their runs left for the search."""
    wanted: Callable[[Mapping[str, Any]], bool]
    """(a manifest's settings): whether any runs were left for it."""
    run: Callable[[Source, Any, Trials], None]
    """(source, settings, trials), once the tool has run on the scan's other cases."""


@dataclass(frozen=True, kw_only=True)
class Maker:
    """How cases are made. `prepare` sees one scan, and raises a `BidsgateError` to refuse it."""

    prepare: Callable[[Source, Any, CaseWriter], None]
    """(source, settings, writer)"""
    other_inputs: Callable[[Any, ScanFiles], Mapping[str, Path]] | None = None
    """(settings, files): what `prepare` reads besides the scan and its patterns, to be hashed."""
    search: Search | None = None


@dataclass(frozen=True)
class Illustrator:
    """Pictures that only the pooled evidence can choose, such as that of the worst case."""

    choose: Callable[[Sequence[Any], Any], Mapping[str, Any]]
    """(results, evidence): by scan, what to draw."""
    draw: Callable[[ScoringContext, Any, Any], Record]
    """(context, score, what to draw): the score, with its pictures."""


@dataclass(frozen=True, kw_only=True)
class Scorer:
    """How outputs are scored. `score` sees one scan, and raises a `BidsgateError` to fail it."""

    score: Callable[[ScoringContext, Any], Record]
    """(context, scoring)"""
    summarise: Callable[[Sequence[Any], Any], Evidence] | None = None
    """(one or more `ScanResult`, scoring): the evidence, if it holds more than the figures."""
    illustrator: Illustrator | None = None
    case_failures: Callable[[Any], Sequence[Failure]] | None = None
    """(score): the cases that failed in a scan that was scored all the same."""
    select: Callable[[Sequence[CaseManifest], Any], Sequence[CaseManifest]] | None = None
    """(all experiments' manifests, scoring): those to score, if not just this experiment's."""
    reads: Callable[[ScoringContext, Any], Iterable[Path]] | None = None
    """(context, scoring): the files that a score depends on, if not just its outputs and inputs."""
    only_some_have: str | None = None
    """A scoring option whose file a scan may lack. Such a scan is skipped, unless all are."""
    second_reading: Callable[[Any], Settings | None] = lambda scoring: None
    """(scoring): options that find a further file of each case, as probabilities beside a mask."""
    untouched: Callable[[ScoringContext, Any], UntouchedOutput | None] | None = None
    """(context, score): the tool's output on the scan itself, if not just that on the twin."""
    tests_lesions: Callable[[CaseManifest], bool] = lambda record: False
    """(manifest): whether its cases were asked for as a test of lesion masks."""
    read_saved: Callable[[Path], Scores[Any, Any]] | None = None
    """A file that one of `Experiment.saved` names, as scores."""


@dataclass(frozen=True, kw_only=True)
class Demo:
    """What `bidsgate demo` runs for an experiment that is not on anatomical scans."""

    subjects: Sequence[str]
    """Their labels, without `sub-`."""
    write: Callable[[Path, str], None]
    """(the dataset's root, a label): writes that subject."""
    pipeline: str
    arguments: str
    """The example tool, as arguments to Python with placeholders."""


@dataclass(frozen=True, kw_only=True)
class Footprint:
    """What an experiment's cases take in memory and on disk."""

    memory_factor: float = 3.0
    """Peak memory while one scan is prepared, over the size of its images as float32."""
    local: bool = False
    """Whether most voxels keep their values, so that a case takes no more disk than its source."""
    discardable: bool = False
    """Whether `score` does without the changed cases' images, for `--discard-cases`."""


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """What an entry point in the group `bidsgate.experiments` names.

    The engine owns files, locks, seeds, reuse, failures and workers. The experiment's own work is
    in four modules of `package`, each imported when it is first needed: `make.MAKER`,
    `score.SCORER`, `records.SCORES` and `report.SECTION`. A fifth, `demo.DEMO`, is optional.
    """

    name: str
    package: str
    generator_version: int
    """Raised whenever the same inputs and settings come to give other cases."""
    count_cases: Callable[[Any], int]
    """(settings): cases per scan, the clean twin included."""
    settings: type[CaseSettings] = CaseSettings
    """The options that act at the participant level."""
    scoring: type[Settings] = PredictionSettings
    """The options that act at the group level."""
    inputs: Inputs = ANATOMICAL
    tool_kinds: Sequence[str] = TOOL_KINDS
    """The kinds of output that it can score. With none, it reads outputs in a way of its own."""
    paints_lesions: Callable[[Mapping[str, Any]], bool] = lambda options: False
    """(the options that were given): whether painted lesions are asked for as its truth."""
    order: int = 100
    """Its place on cards."""
    has_twin: bool = True
    """Whether `prepare` writes the clean twin, which experiments share."""
    footprint: Footprint = Footprint()
    cheaper: Callable[[Any], Iterable[Mapping[str, Any]]] = lambda settings: ()
    """(settings): changes to them that give fewer cases, from which `--budget` chooses."""
    extendable: Sequence[str] = ()
    """Settings that only choose which cases exist: to ask for more needs no `--overwrite`."""
    may_differ: Sequence[str] = ()
    """Options in which results may differ and still be pooled or compared: those that only say how
    much is drawn or tried, or which of the tool's files are read."""
    saved: type[Settings] | None = None
    """Options of `bidsgate segcard` that name files for `Scorer.read_saved`."""
    commands: Sequence[Command] = ()

    @property
    def key(self) -> str:
        """Its name under a card's `evidence`."""
        return EVIDENCE_KEYS.get(self.name, self.name)

    @property
    def is_chosen_by_option(self) -> bool:
        """Whether a scoring option has its name, as `--reference` has.

        That option then asks for the experiment, on whatever cases are there.
        """
        return any(option.name == self.name for option in self.scoring.declared())

    @property
    def maker(self) -> Maker:
        return import_module(f"{self.package}.make").MAKER

    @property
    def scorer(self) -> Scorer:
        return import_module(f"{self.package}.score").SCORER

    @property
    def scores(self) -> type[Scores[Any, Any]]:
        return import_module(f"{self.package}.records").SCORES

    @property
    def section(self) -> Section:
        return import_module(f"{self.package}.report").SECTION

    def summarise(self, results: Sequence[Any], scoring: Settings) -> Evidence:
        """The evidence of one or more scans' results."""
        from bidsgate.stats.figures import evidence_fields

        if self.scorer.summarise:
            return self.scorer.summarise(results, scoring)
        evidence, _ = get_args(self.scores.model_fields["summary"].annotation)
        return evidence(**evidence_fields(self.section.figures, results))

    @property
    def demo(self) -> Demo | None:
        module = f"{self.package}.demo"
        return import_module(module).DEMO if find_spec(module) else None

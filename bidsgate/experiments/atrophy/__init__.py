"""The `atrophy` experiment: how much of a volume change is measured?"""

from __future__ import annotations

from collections.abc import Sequence

from bidsgate.experiments.atrophy.cases import prepare
from bidsgate.experiments.atrophy.pooling import summarise
from bidsgate.experiments.atrophy.scoring import score
from bidsgate.experiments.base import Experiment
from bidsgate.results.atrophy import AtrophyScores
from bidsgate.results.cases import Preparation
from bidsgate.settings.atrophy import AtrophyScoring, AtrophySettings
from bidsgate.storage.volumes import VolumeTable


def _count_cases(settings: AtrophySettings) -> int:
    pairs = len(settings.conditions)
    return 2 * pairs if settings.paired else pairs + 1


def _select(records: Sequence[Preparation], scoring: AtrophyScoring) -> list[Preparation]:
    if scoring.volumes:
        VolumeTable.read(scoring.volumes)  # an unreadable table is refused once, not for each scan
    return [record for record in records if record.experiment == "atrophy"]


EXPERIMENT = Experiment(
    name="atrophy",
    generator_version=1,
    count_cases=_count_cases,
    prepare=prepare,
    score=score,
    summarise=summarise,
    scores=AtrophyScores,
    has_twin=False,
    memory_factor=8.0,
    case_failures=lambda score: score.failures,
    select=_select,
)

"""The `atrophy` experiment: how much of a volume change is measured?"""

from bidsgate.engine.experiment import Experiment, Footprint
from bidsgate.engine.standard_commands import inject_command, score_command
from bidsgate.experiments.atrophy.options import AtrophyScoring, AtrophySettings


def _count_cases(settings: AtrophySettings) -> int:
    pairs = len(settings.conditions)
    return 2 * pairs if settings.paired else pairs + 1


EXPERIMENT = Experiment(
    name="atrophy",
    package=__name__,
    generator_version=3,
    count_cases=_count_cases,
    settings=AtrophySettings,
    scoring=AtrophyScoring,
    order=60,
    has_twin=False,
    footprint=Footprint(memory_factor=8.0),
    cheaper=lambda settings: ({"unchanged": n} for n in range(1, settings.unchanged)),
    extendable=["factor", "unchanged"],
    commands=[
        inject_command(
            "inject-atrophy",
            "write a copy of a dataset with a known loss of volume",
            __name__,
            AtrophySettings,
        ),
        score_command(
            "score-atrophy",
            "score the change that a tool measured on such a copy",
            __name__,
            AtrophyScoring,
        ),
    ],
)

"""The `longitudinal` experiment: is each lesion's fate called correctly?"""

from bidsgate.experiments.base import Experiment
from bidsgate.experiments.longitudinal.cases import prepare
from bidsgate.experiments.longitudinal.scoring import score, select, summarise
from bidsgate.results.longitudinal import SeriesScores

EXPERIMENT = Experiment(
    name="longitudinal",
    generator_version=1,
    count_cases=lambda settings: len(settings.times),
    prepare=prepare,
    score=score,
    summarise=summarise,
    scores=SeriesScores,
    has_twin=False,
    memory_factor=15.0,
    select=select,
)

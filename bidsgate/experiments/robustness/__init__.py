"""The `robustness` experiment: how does a tool degrade as its input is corrupted?"""

from bidsgate.experiments.base import Experiment
from bidsgate.experiments.robustness.cases import count_cases, prepare
from bidsgate.experiments.robustness.scoring import score, summarise
from bidsgate.results.robustness import RobustnessScores

EXPERIMENT = Experiment(
    name="robustness",
    generator_version=1,
    count_cases=count_cases,
    prepare=prepare,
    score=score,
    summarise=summarise,
    scores=RobustnessScores,
    memory_factor=13.0,
    discardable=True,
    case_failures=lambda score: score.failures,
)

"""The `limits` experiment: how small and how faint a lesion is still found?"""

from bidsgate.experiments import injection
from bidsgate.experiments.base import Experiment
from bidsgate.experiments.limits.cases import other_inputs, prepare
from bidsgate.experiments.limits.pooling import summarise
from bidsgate.experiments.limits.scoring import score
from bidsgate.results.limits import LimitsScores

EXPERIMENT = Experiment(
    name="limits",
    generator_version=injection.GENERATOR_VERSION,
    count_cases=lambda settings: 1 + settings.limits_cases,
    prepare=prepare,
    other_inputs=other_inputs,
    score=score,
    summarise=summarise,
    scores=LimitsScores,
    local=True,
)

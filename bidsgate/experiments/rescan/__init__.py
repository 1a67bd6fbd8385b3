"""The `rescan` experiment: what does a tool invent when nothing has changed?"""

from bidsgate.experiments.base import Experiment
from bidsgate.experiments.rescan.cases import prepare
from bidsgate.experiments.rescan.scoring import score, summarise
from bidsgate.results.rescan import RescanScores

EXPERIMENT = Experiment(
    name="rescan",
    generator_version=1,
    count_cases=lambda settings: settings.k,
    prepare=prepare,
    score=score,
    summarise=summarise,
    scores=RescanScores,
    has_twin=False,
    memory_factor=6.0,
)

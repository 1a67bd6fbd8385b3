"""The `lesions` experiment: which injected lesions are found?"""

from bidsgate.engine.experiment import Experiment, Footprint
from bidsgate.engine.standard_commands import inject_command, score_command
from bidsgate.experiments.lesions.options import LesionSettings
from bidsgate.settings.lesions import GENERATOR_VERSION, LesionScoring

EXPERIMENT = Experiment(
    name="lesions",
    package=__name__,
    generator_version=GENERATOR_VERSION,
    count_cases=lambda settings: 2,
    settings=LesionSettings,
    scoring=LesionScoring,
    tool_kinds=["lesions"],
    paints_lesions=lambda options: True,
    order=20,
    footprint=Footprint(local=True),
    may_differ=["n"],
    commands=[
        inject_command(
            "inject-lesions",
            "write a copy of a dataset with lesions in it",
            __name__,
            LesionSettings,
        ),
        score_command(
            "score-lesions",
            "score a tool's output on such a copy",
            __name__,
            LesionScoring,
            ["pred"],
        ),
    ],
)

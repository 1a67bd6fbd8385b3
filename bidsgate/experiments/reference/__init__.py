"""The `reference` experiment: how well does a tool agree with expert masks?"""

from bidsgate.engine.experiment import Experiment, Footprint
from bidsgate.experiments.reference.options import Evaluation, ReferenceScoring, SavedTable
from bidsgate.settings.command import Command
from bidsgate.settings.common import ONLY_WITH_A_TOOL, Pipeline, Resources
from bidsgate.settings.inputs import ANY_IMAGES

_EVALUATE = Command(
    name="evaluate",
    summary="score predictions against reference masks",
    module=f"{__name__}.commands",
    function="evaluate",
    options=[Evaluation, Pipeline, Resources],
    leave_out=ONLY_WITH_A_TOOL,
)

EXPERIMENT = Experiment(
    name="reference",
    package=__name__,
    generator_version=2,
    count_cases=lambda settings: 1,
    scoring=ReferenceScoring,
    inputs=ANY_IMAGES,
    order=80,
    footprint=Footprint(local=True),
    saved=SavedTable,
    commands=[_EVALUATE],
)

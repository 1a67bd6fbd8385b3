"""The `rescan` experiment: what does a tool invent when nothing has changed?"""

from bidsgate.engine.experiment import Experiment, Footprint
from bidsgate.experiments.rescan.options import RescanScoring, RescanSettings, SavedRescans
from bidsgate.settings.command import Argument, Command
from bidsgate.settings.common import Resources, Writing
from bidsgate.settings.inputs import ANY_IMAGES
from bidsgate.settings.tool import ToolSettings

_RESCANPHANTOM = Command(
    name="rescanphantom",
    summary="count what a tool invents between pseudo-rescans of one scan",
    module=f"{__name__}.commands",
    function="rescanphantom",
    arguments=[
        Argument("t1", "T1w", "the T1w image, which is only read"),
        Argument("flair", "FLAIR", "the same visit's FLAIR, if any", required=False),
        Argument("--out", "DIR", "for the copies and results"),
    ],
    options=[ToolSettings, RescanSettings, RescanScoring, Writing, Resources],
    leave_out=("pred", "volumes", "discard_cases"),
)

EXPERIMENT = Experiment(
    name="rescan",
    package=__name__,
    generator_version=3,
    count_cases=lambda settings: settings.k,
    settings=RescanSettings,
    scoring=RescanScoring,
    inputs=ANY_IMAGES,
    order=40,
    has_twin=False,
    footprint=Footprint(memory_factor=6.0),
    cheaper=lambda settings: ({"k": k} for k in range(2, settings.k)),
    extendable=["k"],
    may_differ=["k"],
    saved=SavedRescans,
    commands=[_RESCANPHANTOM],
)

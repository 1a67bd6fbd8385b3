"""The `longitudinal` experiment: is each lesion's fate called correctly?"""

from bidsgate.engine.experiment import Experiment, Footprint
from bidsgate.engine.standard_commands import SCORES_FOLDER
from bidsgate.experiments.longitudinal.options import SeriesScoring, SeriesSettings
from bidsgate.settings.command import Argument, Command
from bidsgate.settings.common import (
    ONLY_WITH_A_DATASET,
    ONLY_WITH_A_TOOL,
    Pipeline,
    Resources,
    Selection,
    Writing,
)
from bidsgate.settings.lesions import GENERATOR_VERSION

_MAKE = Command(
    name="longphantom",
    summary="write a series of visits with known lesion fates",
    module=f"{__name__}.commands",
    function="longphantom",
    arguments=[
        Argument("t1", "T1w", "the baseline's T1w, which is only read"),
        Argument("flair", "FLAIR", "the same visit's FLAIR"),
        Argument("lesions", "LESIONS", "its lesion mask (default: inject lesions)", required=False),
        Argument(
            "brainmask", "BRAINMASK", "its brain mask (default: the estimate)", required=False
        ),
        Argument("--out", "DIR", "for the visits and the truth"),
    ],
    options=[SeriesSettings, Writing, Resources],
    leave_out=("mask", "lesion_mask", "healthy", *ONLY_WITH_A_TOOL),
)
_SCORE = Command(
    name="longphantom score",
    summary="score a tracker on such a series",
    module=f"{__name__}.commands",
    function="score_longphantom",
    arguments=[
        Argument("phantom", "PHANTOM", "the folder that longphantom wrote"),
        Argument(
            "tracker_output",
            "TRACKER_OUTPUT",
            "a table of calls, lesiontrack's output folder, or a folder or pattern of masks",
        ),
        SCORES_FOLDER,
    ],
    options=[Pipeline, SeriesScoring, Selection, Resources],
    leave_out=("pred", "calls", *ONLY_WITH_A_TOOL, *ONLY_WITH_A_DATASET),
)

EXPERIMENT = Experiment(
    name="longitudinal",
    package=__name__,
    generator_version=GENERATOR_VERSION,
    count_cases=lambda settings: len(settings.made),
    settings=SeriesSettings,
    scoring=SeriesScoring,
    tool_kinds=["lesions"],
    paints_lesions=lambda options: True,
    order=70,
    has_twin=False,
    footprint=Footprint(memory_factor=15.0),
    cheaper=lambda settings: [{"visits": n} for n in range(2, len(settings.made))],
    extendable=["visits"],
    commands=[_MAKE, _SCORE],
)

"""The `activation` experiment: how much of a known BOLD response does an fMRI pipeline return?"""

from bidsgate.engine.experiment import Experiment, Footprint
from bidsgate.experiments.activation.options import ActivationScoring, ActivationSettings
from bidsgate.settings.inputs import Inputs

EXPERIMENT = Experiment(
    name="activation",
    package=__name__,
    generator_version=2,
    count_cases=lambda settings: 2,
    settings=ActivationSettings,
    scoring=ActivationScoring,
    inputs=Inputs(
        datatype="func",
        main=("bold",),
        per_run=True,
        companions=("anat/*", "fmap/*", "func/*"),
        placeholders={"bold": ("bold",), "events": ("events",), "t1": ("T1w",)},
    ),
    tool_kinds=(),
    may_differ=["score_from", "effect_units", "space", "transforms"],
    order=90,
    has_twin=False,
    footprint=Footprint(memory_factor=1.5, local=True, discardable=True),
)

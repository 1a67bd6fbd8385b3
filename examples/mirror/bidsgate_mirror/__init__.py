"""The `mirror` experiment: does a tool's output mirror when the head is mirrored?"""

from dataclasses import dataclass

from bidsgate.plugin import CaseSettings, Experiment, option

AXES = ("left-right", "posterior-anterior", "inferior-superior")


@dataclass(frozen=True, kw_only=True)
class MirrorSettings(CaseSettings):
    """Mirroring"""

    mirror_axis: str = option(AXES[0], "the direction that is reversed", choices=AXES)


EXPERIMENT = Experiment(
    name="mirror",
    package=__name__,
    generator_version=1,
    count_cases=lambda settings: 2,
    settings=MirrorSettings,
    tool_kinds=["lesions", "structure"],
)

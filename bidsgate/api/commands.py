"""Every command, as it is declared: the engine's own, and those of the experiments."""

from __future__ import annotations

from bidsgate.engine.options import Choice, app_settings
from bidsgate.engine.registry import experiments
from bidsgate.settings.command import Argument, Command
from bidsgate.settings.common import Resources, Writing
from bidsgate.settings.gate import CompareSettings, GateSettings, RankSettings, SavedResults

LEVELS = [
    Command(
        name=name,
        summary=summary,
        module="bidsgate.api.levels",
        function=name,
        options=app_settings(),
    )
    for name, summary in {
        "participant": "make the cases, and run the tool on them",
        "group": "score the tool, and write its card",
    }.items()
]
_DEMO = Command(
    name="demo",
    summary="gate an example tool on generated phantoms",
    module="bidsgate.api.demonstration",
    function="demo",
    arguments=[
        Argument(
            "folder",
            "DIR",
            "a new or empty folder, or an earlier demo's (default: bidsgate-demo)",
            required=False,
        )
    ],
    options=[Choice, Writing, Resources],
    leave_out=("discard_cases", "omp_nthreads"),
)
_SEGCARD = Command(
    name="segcard",
    summary="pool saved results on one card",
    module="bidsgate.api.cards",
    function="segcard",
    arguments=[Argument("name", "NAME", "the tool's name on the card")],
    options=[SavedResults, *(e.saved for e in experiments().values() if e.saved), GateSettings],
)
_COMPARE = Command(
    name="compare",
    summary="compare tools on the same cases",
    module="bidsgate.api.comparison",
    function="compare",
    arguments=[
        Argument(
            "cards",
            "CARD",
            "segcard or scores JSON files; each later one is held against the first",
            many=True,
        )
    ],
    options=[CompareSettings],
)
_RANK = Command(
    name="rank",
    summary="put any number of tools in order",
    module="bidsgate.api.ranking",
    function="rank",
    arguments=[
        Argument("cards", "CARD", "segcard or scores JSON files of the same cases", many=True)
    ],
    options=[RankSettings],
)
_OF_EXPERIMENTS = [command for each in experiments().values() for command in each.commands]
COMMANDS = {each.name: each for each in (_DEMO, *_OF_EXPERIMENTS, _SEGCARD, _COMPARE, _RANK)}

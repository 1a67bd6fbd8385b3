"""The usual `inject-` and `score-` commands, for experiments that offer them."""

from __future__ import annotations

from collections.abc import Collection

from bidsgate.settings import Settings
from bidsgate.settings.command import Argument, Command
from bidsgate.settings.common import (
    ONLY_WITH_A_DATASET,
    ONLY_WITH_A_TOOL,
    Pipeline,
    Resources,
    Selection,
    Writing,
)

SCORES_FOLDER = Argument(
    "--out", "DIR", "for the scores", required=False, default="bidsgate-scores"
)


def inject_command(name: str, summary: str, package: str, settings: type[Settings]) -> Command:
    return Command(
        name=name,
        summary=summary,
        module=f"{package}.commands",
        function=name.replace("-", "_"),
        arguments=[
            Argument("bids_dir", "BIDS", "the dataset, which is only read"),
            Argument("--out", "DIR", "the dataset to write"),
        ],
        options=[settings, Selection, Writing, Resources],
        leave_out=ONLY_WITH_A_TOOL,
    )


def score_command(
    name: str, summary: str, package: str, scoring: type[Settings], required: Collection[str] = ()
) -> Command:
    return Command(
        name=name,
        summary=summary,
        module=f"{package}.commands",
        function=name.replace("-", "_"),
        arguments=[Argument("--truth", "DIR", "the folder with the cases"), SCORES_FOLDER],
        options=[Pipeline, scoring, Selection, Resources],
        leave_out=ONLY_WITH_A_TOOL + ONLY_WITH_A_DATASET,
        required=required,
    )

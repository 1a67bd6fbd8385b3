"""The options of the BIDS App. Both levels take all of them, so one command line serves both."""

from __future__ import annotations

from dataclasses import dataclass

from bidsgate.engine.registry import experiments
from bidsgate.settings import Settings, option
from bidsgate.settings.common import Planning, Resources, Selection, Writing
from bidsgate.settings.gate import GateSettings
from bidsgate.settings.tool import ToolSettings

DEFAULT_EXPERIMENTS = ("virtual", "lesions")


@dataclass(frozen=True, kw_only=True)
class Choice(Settings):
    """Experiments"""

    experiments: tuple[str, ...] = option(
        (),
        f"what to make (default: {' and '.join(DEFAULT_EXPERIMENTS)}) or to score "
        "(default: all that were made)",
        choices=tuple(experiments()),
    )


def app_settings() -> list[type[Settings]]:
    making = [each.settings for each in experiments().values()]
    scoring = [each.scoring for each in experiments().values()]
    return [
        Selection,
        Choice,
        ToolSettings,
        Planning,
        *making,
        Writing,
        *scoring,
        GateSettings,
        Resources,
    ]

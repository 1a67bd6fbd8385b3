"""The options of the BIDS App. Both levels take all of them, so one command line serves both."""

from bidsgate.settings import EXPERIMENTS, Settings, settings_of
from bidsgate.settings.common import Choice, Resources, Selection, Writing
from bidsgate.settings.gate import GateSettings
from bidsgate.settings.tool import ToolSettings


def app_settings() -> list[type[Settings]]:
    making, scoring = zip(*map(settings_of, EXPERIMENTS), strict=True)
    return [Selection, Choice, ToolSettings, *making, Writing, *scoring, GateSettings, Resources]

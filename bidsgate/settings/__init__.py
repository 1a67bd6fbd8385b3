"""Every option, as light dataclasses. Only the standard library is imported here."""

from importlib import import_module
from importlib.util import find_spec

from bidsgate.settings.base import Settings, option

__all__ = ["EXPERIMENTS", "Settings", "option", "settings_of"]

# Each name is a module here and in `experiments`, `results` and `cards.sections`.
EXPERIMENTS = ("lesions", "limits", "rescan", "robustness", "atrophy", "longitudinal", "reference")
EXPERIMENTS = tuple(e for e in EXPERIMENTS if find_spec(f"{__name__}.{e}"))  # type: ignore[assignment]


def settings_of(experiment: str) -> tuple[type[Settings], type[Settings]]:
    """An experiment's settings for making cases, and for scoring them."""
    return import_module(f"{__name__}.{experiment}").SETTINGS

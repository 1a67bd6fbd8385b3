"""Every option, as light dataclasses. Only the standard library is imported here."""

from importlib import import_module

from bidsgate.settings.base import Settings, option

__all__ = ["EXPERIMENTS", "Settings", "option", "settings_of"]

# Each name is a module here and in `experiments`, `results` and `cards.sections`.
EXPERIMENTS = ("lesions", "limits", "rescan", "robustness", "atrophy", "longitudinal", "reference")


def settings_of(experiment: str) -> tuple[type[Settings], type[Settings]]:
    """An experiment's settings for making cases, and for scoring them."""
    return import_module(f"{__name__}.{experiment}").SETTINGS

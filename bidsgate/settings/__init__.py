"""The options that are no one experiment's own. Only the standard library is imported here."""

from bidsgate.settings.base import Settings, option

__all__ = ["Settings", "option"]

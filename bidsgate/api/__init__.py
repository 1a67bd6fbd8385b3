"""The commands as Python functions. Options are keywords, named like the flags.

Functions raise a `bidsgate.errors.BidsgateError` when nothing can be done. What went wrong with
single scans is in the result's `failures`.
"""

from importlib import import_module
from typing import Any

# Imported on first use, so that each command loads only what it needs.
_MODULES = {
    "participant": "app",
    "group": "app",
    "inject_lesions": "lesions",
    "score_lesions": "lesions",
    "inject_atrophy": "atrophy",
    "score_atrophy": "atrophy",
    "rescanphantom": "rescan",
    "longphantom": "longitudinal",
    "score_longphantom": "longitudinal",
    "evaluate": "evaluation",
    "segcard": "cards",
    "compare": "comparison",
    "demo": "demonstration",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

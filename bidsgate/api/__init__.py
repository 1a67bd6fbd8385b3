"""The commands as Python functions. Options are keywords, named like the flags.

Functions raise a `bidsgate.errors.BidsgateError` when nothing can be done. What went wrong with
single scans is in the result's `failures`. Editors and type checkers read the signatures from
`__init__.pyi`, which `tools/write_reference.py` writes from the same declarations.
"""

from typing import Any

from bidsgate.api.commands import COMMANDS, LEVELS

_DECLARED = {each.function: each for each in (*LEVELS, *COMMANDS.values())}
__all__ = list(_DECLARED)


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    """Functions are imported on first use, so that each loads only what it needs."""
    from bidsgate.api.signatures import function_of

    if name not in _DECLARED:
        raise AttributeError(name)
    globals()[name] = function = function_of(_DECLARED[name])
    return function

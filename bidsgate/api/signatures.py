"""A command's function, with its options as keyword parameters."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Sequence
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any

from bidsgate.engine.registry import leave_out_broken_plug_ins
from bidsgate.errors import UsageError
from bidsgate.settings.base import Declared
from bidsgate.settings.command import Command, PathName


def function_of(command: Command) -> Callable[..., Any]:
    leave_out_broken_plug_ins()
    function = command.load()
    whole = _signature(command, function)

    @wraps(function)
    def checked(*arguments: Any, **options: Any) -> Any:
        """A mistyped keyword must not pass for a default."""
        for name in sorted(options.keys() - whole.parameters.keys()):
            near = difflib.get_close_matches(name, whole.parameters, n=1)
            raise UsageError(f"there is no option {name}" + (f"; is it {near[0]}?" if near else ""))
        return function(*arguments, **options)

    checked.__signature__ = whole  # type: ignore[attr-defined]
    return checked


def _signature(command: Command, function: Callable[..., Any]) -> Signature:
    own = signature(function, eval_str=True)
    named = [each for each in own.parameters.values() if each.kind is not Parameter.VAR_KEYWORD]
    options = [
        Parameter(each.name, Parameter.KEYWORD_ONLY, default=each.default, annotation=_hint(each))
        for each in command.declared()
        if each.name not in own.parameters
    ]
    return own.replace(parameters=[*named, *options])


def _hint(declared: Declared) -> Any:
    one: Any = PathName if declared.is_path else declared.kind
    hint = Sequence[one] | one if declared.many else one
    return hint | None if declared.default is None else hint

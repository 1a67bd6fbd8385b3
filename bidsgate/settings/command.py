"""A subcommand, declared once for the command line and for `bidsgate.api`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from importlib import import_module
from os import PathLike
from typing import Any

from bidsgate.settings.base import Declared, Settings

PathName = str | PathLike[str]


@dataclass(frozen=True)
class Argument:
    """A named parameter of the command's function. With `--` before its name, it is a flag."""

    name: str
    metavar: str
    help: str
    required: bool = True
    default: str | None = None
    many: bool = False


@dataclass(frozen=True, kw_only=True)
class Command:
    """`module` has `function`, which takes the arguments and options and returns a result.

    It also has `show_<function>(result, options)`, which prints that and returns the exit code.
    """

    name: str
    summary: str
    module: str
    function: str
    arguments: Sequence[Argument] = ()
    options: Sequence[type[Settings]] = ()
    leave_out: Collection[str] = ()
    """Fields of `options` that mean nothing to this command."""
    required: Collection[str] = ()

    def declared(self) -> list[Declared]:
        """Each option once."""
        found: dict[str, Declared] = {}
        for each in (each for group in self.options for each in group.declared()):
            found.setdefault(each.name, each)
        return [each for name, each in found.items() if name not in self.leave_out]

    def load(self, prefix: str = "") -> Callable[..., Any]:
        return getattr(import_module(self.module), prefix + self.function)

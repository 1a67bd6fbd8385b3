"""Options, declared once. The command line, the descriptors and the Python API come from them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from functools import cache
from inspect import get_annotations
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Self, get_args, get_origin, get_type_hints

from bidsgate.errors import UsageError

Options = Mapping[str, Any]
Names = Literal["source", "case", "files"]


@dataclass(frozen=True)
class Option:
    """How a field is offered to users. Its flag is its name, with hyphens or underscores.

    Attributes
    ----------
    names
        Marks a pattern (or folder), and says what it finds: one file for each `source` scan, one
        for each `case`, or any number of `files`.
    repeat
        A tuple that takes one value each time that the flag is given.
    outputs
        It names the results of a tool that the user ran.
    """

    help: str
    metavar: str | None = None
    aliases: tuple[str, ...] = ()
    low: float | None = None
    high: float | None = None
    choices: Sequence[Any] | None = None
    names: Names | None = None
    repeat: bool = False
    outputs: bool = False


def option(default: Any, help: str, **details: Any) -> Any:
    """A field of `Settings`: a bool, int, float, str or Path, a tuple of those, or optional."""
    return field(default=default, metadata={"option": Option(help, **details)})


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


@dataclass(frozen=True)
class Declared:
    """A field with its option and its type taken apart."""

    name: str
    default: Any
    option: Option
    kind: type
    many: bool
    title: str
    """Its heading: the first line of the docstring of the class that declares it."""

    @classmethod
    def of(cls, declared: Field[Any], hint: Any, owner: type) -> Declared:
        if get_origin(hint) is UnionType:
            hint = next(part for part in get_args(hint) if part is not NoneType)
        many = get_origin(hint) is tuple
        kind = get_args(hint)[0] if many else hint
        title = (owner.__doc__ or "").partition("\n")[0].rstrip(".")
        return cls(declared.name, declared.default, declared.metadata["option"], kind, many, title)

    @property
    def is_path(self) -> bool:
        return self.kind is Path or self.option.names is not None

    def checked(self, value: Any) -> Any:
        if value is None:
            return self.default
        if not self.many:
            return self._checked_one(value)
        several = isinstance(value, list | tuple)
        return tuple(map(self._checked_one, value if several else [value]))

    def _checked_one(self, given: Any) -> Any:
        name, low, high = flag(self.name), self.option.low, self.option.high
        try:
            value = self.kind(given)
        except (TypeError, ValueError, OverflowError) as error:
            raise UsageError(f"{name} takes a number or a name, not {given!r}") from error
        if self.kind is int and isinstance(given, float) and value != given:
            raise UsageError(f"{name} takes a whole number, not {given}")
        if self.kind is float and not math.isfinite(value):
            raise UsageError(f"{name} takes a finite number, not {value}")
        if low is not None and value < low:
            raise UsageError(f"{name} is {value}, but must be at least {low:g}")
        if high is not None and value > high:
            raise UsageError(f"{name} is {value}, but must be at most {high:g}")
        if self.option.choices is not None and value not in self.option.choices:
            choices = ", ".join(map(str, self.option.choices))
            raise UsageError(f"{name} is {value!r}, but must be one of {choices}")
        return value


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A frozen group of options. Subclasses check rules between fields in `__post_init__`."""

    def __post_init__(self) -> None:
        for each in self.declared():
            object.__setattr__(self, each.name, each.checked(getattr(self, each.name)))

    @classmethod
    @cache
    def declared(cls) -> tuple[Declared, ...]:
        hints = get_type_hints(cls)
        owners = {name: base for base in reversed(cls.__mro__) for name in get_annotations(base)}
        return tuple(Declared.of(each, hints[each.name], owners[each.name]) for each in fields(cls))

    @classmethod
    def pick(cls, options: Mapping[str, Any]) -> Self:
        """These settings from a mapping that may hold other groups' options too."""
        return cls(**{f.name: options[f.name] for f in fields(cls) if f.name in options})

    def recorded(self) -> dict[str, Any]:
        """The values as results store them. Files are recorded by their hashes instead."""
        values = ((d.name, getattr(self, d.name)) for d in self.declared() if not d.is_path)
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values}

    def patterns(self, names: Names) -> dict[str, str]:
        """The patterns of one kind that were given, by option name."""
        return {
            each.name: getattr(self, each.name)
            for each in self.declared()
            if each.option.names == names and getattr(self, each.name)
        }

    def paths(self) -> dict[str, Path]:
        """The plain files and folders that were given, by option name."""
        values = ((each.name, getattr(self, each.name)) for each in fields(self))
        return {name: value for name, value in values if isinstance(value, Path)}

"""Flags from settings."""

from __future__ import annotations

import argparse
from collections.abc import Collection
from pathlib import Path
from typing import Any

from bidsgate.settings.base import Declared, Settings, flag


def add_options(
    parser: argparse.ArgumentParser,
    *groups: type[Settings],
    required: Collection[str] = (),
    leave_out: Collection[str] = (),
) -> None:
    """Add each field once, under the heading of the class that declares it.

    Flags that are not given stay out of the namespace, so the settings' defaults apply.
    """
    taken = {action.dest for action in parser._actions} | set(leave_out)
    for group in groups:
        for declared in group.declared():
            if declared.name in taken:
                continue
            taken.add(declared.name)
            owner = next(
                c for c in group.__mro__ if declared.name in vars(c).get("__annotations__", ())
            )
            title = (owner.__doc__ or "").splitlines()[0].rstrip(".")
            section = next((g for g in parser._action_groups if g.title == title), None)
            action = (section or parser.add_argument_group(title)).add_argument(
                flag(declared.name),
                *declared.option.aliases,
                dest=declared.name,
                default=argparse.SUPPRESS,
                required=declared.name in required,
                **_details(declared),
            )
            action.declared = declared  # type: ignore[attr-defined]  # descriptors read it


def _details(declared: Declared) -> dict[str, Any]:
    option, default = declared.option, declared.default
    text = option.help
    if option.choices:
        text += f": {', '.join(map(str, option.choices))}"
    if declared.kind is not bool and default not in (None, ()) and "(default" not in text:
        text += f" (default: {' '.join(map(str, default)) if declared.many else default})"
    details: dict[str, Any] = {"help": text.replace("%", "%%")}
    if declared.kind is bool:
        return details | {"action": "store_true"}
    usual = {int: "N", float: "X", Path: "PATH"}.get(declared.kind, "NAME")
    details["metavar"] = option.metavar or ("PATTERN" if option.names else usual)
    details["type"] = declared.kind
    if declared.many:
        details |= {"action": "append"} if option.repeat else {"action": "extend", "nargs": "+"}
    return details

"""Flags from settings."""

from __future__ import annotations

import argparse
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from bidsgate.settings.base import Declared, flag


def add_options(
    parser: argparse.ArgumentParser, options: Iterable[Declared], required: Collection[str] = ()
) -> None:
    """Flags that are not given stay out of the namespace, so the settings' defaults apply."""
    sections: dict[str, Any] = {}
    for declared in options:
        if declared.title not in sections:
            sections[declared.title] = parser.add_argument_group(declared.title)
        action = sections[declared.title].add_argument(
            flag(declared.name),
            *declared.option.aliases,
            dest=declared.name,
            default=argparse.SUPPRESS,
            required=declared.name in required,
            **_details(declared),
        )
        action.declared = declared  # descriptors read it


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

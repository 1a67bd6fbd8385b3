"""`bidsgate COMMAND`, for any declared command."""

from __future__ import annotations

from typing import Any

from bidsgate.cli.options import add_options
from bidsgate.cli.parser import Parser
from bidsgate.engine.registry import leave_out_broken_plug_ins
from bidsgate.settings.command import Argument, Command


def build_parser(command: Command) -> Parser:
    summary = f"{command.summary[0].upper()}{command.summary[1:]}."
    parser = Parser(f"bidsgate {command.name}", description=summary)
    for each in command.arguments:
        parser.add_argument(each.name, **_details(each))
    add_options(parser, command.declared(), command.required)
    return parser


def _details(argument: Argument) -> dict[str, Any]:
    details: dict[str, Any] = {"metavar": argument.metavar, "help": argument.help}
    if argument.default:
        details["default"] = argument.default
        details["help"] += f" (default: {argument.default})"
    if argument.name.startswith("--"):
        details["required"] = argument.required
    elif argument.many:
        details["nargs"] = "+"
    elif not argument.required:
        details["nargs"] = "?"
    return details


def run(command: Command, arguments: list[str]) -> int:
    options = build_parser(command).options(arguments)
    leave_out_broken_plug_ins()
    several = [value for each in command.arguments if each.many for value in options.pop(each.name)]
    return command.load("show_")(command.load()(*several, **options), options)

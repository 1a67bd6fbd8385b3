"""`bidsgate COMMAND`, for any declared command."""

from __future__ import annotations

from typing import Any

from bidsgate.cli.options import add_options
from bidsgate.cli.parser import Parser
from bidsgate.settings.command import Command


def build_parser(command: Command) -> Parser:
    summary = f"{command.summary[0].upper()}{command.summary[1:]}."
    parser = Parser(f"bidsgate {command.name}", description=summary)
    for each in command.arguments:
        text = f"{each.help} (default: {each.default})" if each.default else each.help
        details: dict[str, Any] = {"nargs": "+" if each.many else None if each.required else "?"}
        if each.name.startswith("--"):
            details = {"required": each.required}
        parser.add_argument(
            each.name, metavar=each.metavar, help=text, default=each.default, **details
        )
    add_options(parser, command.declared(), command.required)
    return parser


def run(command: Command, arguments: list[str]) -> int:
    options = build_parser(command).options(arguments)
    several = [value for each in command.arguments if each.many for value in options.pop(each.name)]
    return command.load("show_")(command.load()(*several, **options), options)

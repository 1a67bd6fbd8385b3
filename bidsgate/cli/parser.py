"""The habits that all commands' parsers share."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

import bidsgate
from bidsgate.errors import UsageError


class Parser(argparse.ArgumentParser):
    """Flags take hyphens or underscores, and a mistake exits 64, since BIDS Apps reserve 2."""

    def __init__(self, prog: str, **details: Any) -> None:
        details.setdefault("formatter_class", argparse.RawDescriptionHelpFormatter)
        super().__init__(prog, allow_abbrev=False, **details)
        self.add_argument("--version", action=_Version, nargs=0, help="print the version")
        self.add_argument(
            "-v", "--verbose", action="count", help="say more, and where an error arose"
        )

    def options(self, arguments: Sequence[str]) -> dict[str, Any]:
        def spelled(argument: str) -> str:
            name, equals, value = argument.partition("=")
            known = name.replace("_", "-") in self._option_string_actions
            return name.replace("_", "-") + equals + value if known else argument

        given, unknown = self.parse_known_intermixed_args([spelled(each) for each in arguments])
        if unknown:
            import difflib

            near = difflib.get_close_matches(unknown[0], self._option_string_actions, n=1)
            self.error(f"{unknown[0]} is not known here" + (f" (is it {near[0]}?)" if near else ""))
        options = vars(given)
        options.pop("version", None)
        del options["verbose"]  # `main` has acted on it
        return options

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(f"{parser.prog.split()[0]} {bidsgate.__version__}")
        parser.exit()

"""What all commands share: the parser's habits, logging, and the report of failures."""

from __future__ import annotations

import argparse
import logging
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

import bidsgate
from bidsgate.errors import UsageError

if TYPE_CHECKING:
    from bidsgate.results.base import Failure

_SHOWN_FAILURES = 20


@dataclass(frozen=True)
class Command:
    """`run` gets the options that were given, by name, and returns the exit code."""

    add_arguments: Callable[[argparse.ArgumentParser], None]
    run: Callable[[dict[str, Any]], int]


class Parser(argparse.ArgumentParser):
    """Flags take hyphens or underscores, and a mistake exits 64, since BIDS Apps reserve 2."""

    def __init__(self, prog: str, **details: Any) -> None:
        details.setdefault("formatter_class", argparse.RawDescriptionHelpFormatter)
        super().__init__(prog, allow_abbrev=False, **details)
        self.add_argument("--version", action=_Version, nargs=0, help="print the version")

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
        return options

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(f"{parser.prog.split()[0]} {bidsgate.__version__}")
        parser.exit()


class _ToStderr(logging.Handler):
    """Looks `sys.stderr` up for each line, because a progress bar takes it over."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


def start_logging(level: int = logging.INFO) -> None:
    log = logging.getLogger("bidsgate")
    log.handlers = [_ToStderr()]
    log.setLevel(level)


def report(failures: Sequence[Failure]) -> int:
    """Print what failed, and return the exit code: that of the first failure, or 0."""
    for each in failures[:_SHOWN_FAILURES]:
        verb = "refused" if each.stage == "prepare" else "failed"
        print(f"{each.scan} ({each.experiment}) {verb}: {each.reason}", file=sys.stderr)
    if len(failures) > _SHOWN_FAILURES:
        print(f"…and {len(failures) - _SHOWN_FAILURES} more", file=sys.stderr)
    return failures[0].exit_code if failures else 0

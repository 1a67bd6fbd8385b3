"""Arguments in, exit code out. Only the standard library is imported until a command runs."""

from __future__ import annotations

import atexit
import gc
import io
import logging
import signal
import sys
import threading
from collections.abc import Sequence
from importlib import import_module

from bidsgate.cli.parser import Command, Parser, start_logging
from bidsgate.errors import BidsgateError
from bidsgate.kernels import pin_kernels

# Each command's module here, and what it does.
COMMANDS = {
    "demo": ("demo", "gate the example segmenter on generated phantoms"),
    "inject-lesions": ("lesions", "write a copy of a dataset with lesions in it"),
    "score-lesions": ("lesions", "score a tool's output on such a copy"),
    "inject-atrophy": ("atrophy", "write a copy of a dataset with a known loss of volume"),
    "score-atrophy": ("atrophy", "score the change that a tool measured on such a copy"),
    "rescanphantom": ("rescan", "count what a tool invents between pseudo-rescans of one scan"),
    "longphantom": ("longitudinal", "write a series of visits with known lesion fates"),
    "longphantom score": ("longitudinal", "score a tracker on such a series"),
    "evaluate": ("evaluate", "score predictions against reference masks"),
    "segcard": ("segcard", "pool saved results on one card"),
    "compare": ("compare", "compare tools on the same cases"),
}


def command_parser(name: str) -> tuple[Parser, Command]:
    module, summary = COMMANDS[name]
    command: Command = import_module(f"{__name__}.{module}").COMMANDS[name]
    parser = Parser(f"bidsgate {name}", description=f"{summary[0].upper()}{summary[1:]}.")
    command.add_arguments(parser)
    return parser, command


def main(arguments: Sequence[str] | None = None) -> int:
    pin_kernels()
    if arguments is None:
        # The process is ours. Collecting among the libraries' objects, as they load and again at
        # exit, would take a fifth of a short command's time.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    start_logging()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # mm³ in a batch job's ASCII locale
    if threading.current_thread() is threading.main_thread():
        # Slurm and Docker end a job with SIGTERM; the tool must end with it, as on Ctrl-C.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _dispatch(arguments)
    except BidsgateError as error:
        logging.getLogger("bidsgate").debug("raised here", exc_info=error)
        print(f"bidsgate: {error}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        print("bidsgate: interrupted; the same command takes up the work again", file=sys.stderr)
        return 130


def _dispatch(arguments: list[str]) -> int:
    for words in (2, 1):
        if len(arguments) >= words and (name := " ".join(arguments[:words])) in COMMANDS:
            parser, command = command_parser(name)
            return command.run(parser.options(arguments[words:]))
    from bidsgate.cli import app

    return app.run(arguments)

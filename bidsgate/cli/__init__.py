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

from bidsgate.blas import pin_kernels
from bidsgate.console import start_logging
from bidsgate.errors import BidsgateError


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
    from bidsgate.api.commands import COMMANDS  # here, where a faulty plug-in can be reported
    from bidsgate.cli import app, subcommands

    for words in (2, 1):
        if len(arguments) >= words and (name := " ".join(arguments[:words])) in COMMANDS:
            return subcommands.run(COMMANDS[name], arguments[words:])
    return app.run(arguments)

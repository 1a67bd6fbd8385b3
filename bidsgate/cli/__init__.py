"""Arguments in, exit code out. Only the standard library is imported until a command runs."""

from __future__ import annotations

import atexit
import ctypes
import gc
import io
import logging
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

from bidsgate.blas import pin_kernels
from bidsgate.console import start_logging, start_verbose_logging
from bidsgate.errors import BidsgateError
from bidsgate.memory_limit import OUT_OF_MEMORY, is_lack_of_memory, require_room_for_libraries

_VERBOSE = ("-v", "-vv", "-vvv", "--verbose")
# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -2, -3, -8


def main(arguments: Sequence[str] | None = None) -> int:
    pin_kernels()
    if arguments is None:
        # The process is ours. Collecting among the libraries' objects, as they load and again at
        # exit, would take a fifth of a short command's time.
        gc.set_threshold(1_000_000)
        atexit.register(gc.freeze)
        _keep_freed_memory()
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if arguments == ["-v"]:  # as other BIDS Apps have it
        arguments = ["--version"]
    # Plug-ins load before any argument is parsed, and their faults belong in a verbose log.
    if any(word in _VERBOSE for word in arguments):
        start_verbose_logging()
    else:
        start_logging()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # mm³ in a batch job's ASCII locale
    if threading.current_thread() is threading.main_thread():
        # Slurm and Docker end a job with SIGTERM; the tool must end with it, as on Ctrl-C.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        require_room_for_libraries()
        return _dispatch(arguments)
    except BidsgateError as error:
        logging.getLogger("bidsgate").debug("raised here", exc_info=error)
        print(f"bidsgate: {error}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        print("bidsgate: interrupted; the same command takes up the work again", file=sys.stderr)
        return 130
    except Exception as error:
        if not is_lack_of_memory(error):
            raise
        print(f"bidsgate: {OUT_OF_MEMORY}", file=sys.stderr)
        return 75


def _keep_freed_memory() -> None:
    """glibc returns each large array's pages at once, and the next array must fault them in again.

    That is a twentieth of the time for making a case. Other C libraries are left as they are.
    """
    with suppress(AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 128 * 2**20)
        mallopt(_M_TOP_PAD, 16 * 2**20)
        mallopt(_M_ARENA_MAX, 1)  # so that what one thread has freed, another can use


def _dispatch(arguments: list[str]) -> int:
    from bidsgate.api.commands import COMMANDS  # after the log starts, for a broken plug-in's sake
    from bidsgate.cli import app, subcommands

    leading_flags = list(takewhile(lambda word: word in _VERBOSE, arguments))
    words = arguments[len(leading_flags) :]
    for length in (2, 1):
        name = " ".join(words[:length])
        if name in COMMANDS:
            return subcommands.run(COMMANDS[name], [*leading_flags, *words[length:]])
    return app.run(arguments)

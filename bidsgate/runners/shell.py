"""A tool that is installed on this machine."""

from bidsgate.blas import users_environment
from bidsgate.runners.base import Command, Request, Runner


class Shell(Runner):
    name = "shell"
    contained = False

    def command(self, request: Request) -> Command:
        gpus = {} if request.gpus in (None, "all") else {"CUDA_VISIBLE_DEVICES": str(request.gpus)}
        return Command(
            [request.shell, "-c", request.line],
            request.thread_limits() | users_environment() | gpus | dict(request.variables),
            request.folder(request.workspace) if request.start_in_workspace else None,
        )

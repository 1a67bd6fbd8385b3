"""A tool in a Docker image, through the docker SDK."""

import json
import os
import shlex
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from bidsgate.errors import MissingInputError
from bidsgate.runners.base import INSIDE, Command, Request, Runner, Workspace


class Docker(Runner):
    name = "docker"

    def __init__(self, image: str) -> None:
        self.image = image
        self._id = self._user = ""

    def image_digest(self) -> str:
        """The image's ID. Launches name the image by it, so a tag that moves changes nothing."""
        import docker

        try:
            with closing(docker.from_env()) as client:
                self._id = client.images.get(self.image).id
                security = os.getuid() and client.info().get("SecurityOptions")
        except docker.errors.APIError as error:
            raise MissingInputError(
                f"Docker has no image {self.image} ({error.explanation}); "
                f"build it, or fetch it with `docker pull {self.image}`"
            ) from error
        except (docker.errors.DockerException, OSError) as error:
            raise MissingInputError(
                f"no Docker engine answers ({error}); start one, set DOCKER_HOST, "
                "or use --apptainer"
            ) from error
        # A rootless engine's root is the user who started it.
        rootless = "name=rootless" in (security or ())
        self._user = "0:0" if rootless else f"{os.getuid()}:{os.getgid()}"
        return self._id

    def command(self, request: Request) -> Command:
        inside = Workspace(INSIDE)
        options: dict[str, Any] = {
            "image": self._id,
            "user": self._user,
            "working_dir": str(inside.outputs),
            "environment": {"HOME": str(inside.home)} | request.container_variables(),
            "labels": {"bidsgate.launch": request.workspace.root.name},
            "mounts": [
                {
                    "Type": "bind",
                    "Source": str(mount.source),
                    "Target": str(mount.target),
                    "ReadOnly": not mount.writable,
                }
                for mount in (*request.workspace.mounts(), *request.mounts)
            ],
            "shm_size": 2**31,  # PyTorch's loaders die in the default 64 MB; unused, it costs none
        }
        if request.to_entry_point:
            options["command"] = shlex.split(request.line)
        else:
            options |= {"entrypoint": [request.shell], "command": ["-c", request.line]}
        if not request.network:
            options["network_mode"] = "none"
        if request.memory_bytes:
            options["mem_limit"] = options["memswap_limit"] = request.memory_bytes
        if request.gpus:
            which = (
                {"Count": -1} if request.gpus == "all" else {"DeviceIDs": request.gpus.split(",")}
            )
            options["device_requests"] = [{"Capabilities": [["gpu"]], **which}]
        report = request.workspace.root / "report.json"
        script = Path(__file__).with_name("attend_container.py")
        return Command(
            [sys.executable, "-P", str(script), str(report)],
            # Not as an argument, which other users of the machine could read.
            dict(os.environ) | {"BIDSGATE_CONTAINER": json.dumps(options)},
            grace_seconds=60.0,
            report=report,
        )

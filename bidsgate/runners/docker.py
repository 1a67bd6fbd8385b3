"""A tool in a Docker image, through the docker SDK."""

import json
import os
import shutil
import sys
import tempfile
import threading
import weakref
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import IO, Any

from bidsgate.errors import MissingInputError
from bidsgate.runners.base import INSIDE, Command, Request, Workspace
from bidsgate.runners.container import Container, container_variables
from bidsgate.runners.docker_user import USER, Patch, home_of, read_accounts

_SHARED = ("", "/", "/tmp", "/nonexistent")


class Docker(Container):
    name = "docker"

    def __init__(self, image: str) -> None:
        super().__init__()
        self.image = image
        self._id, self._name, self._home, self._folder = "", USER, "", ""
        self._uid = self._gid = 0
        self._api_version = ""
        self._patch: IO[bytes] | None = None
        self._reading = threading.Lock()

    def image_digest(self) -> str:
        """The image's ID. Launches name the image by it, so a tag that moves changes nothing."""
        import docker

        try:
            with closing(docker.from_env()) as client:
                self._id = client.images.get(self.image).id
                self._api_version = client.api.api_version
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
        self._uid, self._gid = (0, 0) if rootless else (os.getuid(), os.getgid())
        return self._id

    def _inspect(self, request: Request) -> Sequence[str]:
        import docker

        try:
            with closing(docker.from_env()) as client:
                config = client.images.get(self._id).attrs["Config"]
                idle = client.containers.create(
                    self._id, entrypoint=["/bin/sh"], network_mode="none"
                )
                try:
                    self._read(idle, config, [mount.target for mount in request.mounts])
                finally:
                    idle.remove(v=True)
        except docker.errors.DockerException as error:
            raise MissingInputError(f"Docker cannot read {self.image} ({error})") from error
        return config.get("Entrypoint") or ()

    def _read(self, idle: Any, config: dict[str, Any], mounted: Sequence[Path]) -> None:
        uid, gid, passwd = str(self._uid), str(self._gid), read_accounts(idle, "passwd")
        variables = dict(each.partition("=")[::2] for each in config.get("Env") or ())
        home = variables.get("HOME") or home_of(config.get("User") or "", passwd)
        self._home = "" if home in _SHARED else home
        folder = config.get("WorkingDir") or ""
        self._folder = "" if folder in _SHARED else folder
        self._name = next((row[0] for row in passwd if row[2] == uid), USER)
        if self._uid:  # root may read and write anything
            self._patch = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._patch.close)
            patch = Patch(self._patch, self._uid, self._gid, mounted)
            home = self._home or str(Workspace(INSIDE).home)
            patch.accounts("passwd", passwd, [USER, "x", uid, gid, "", home, "/bin/sh"])
            patch.accounts("group", read_accounts(idle, "group"), [USER, "x", gid, ""])
            if self._folder:
                patch.own_folder(self._folder)
            if self._home:
                patch.own_tree(idle, self._home)
            patch.archive.close()

    def _command(self, request: Request, words: Sequence[str], to_entry_point: bool) -> Command:
        inside = Workspace(INSIDE)
        ours = request.start_in_outputs or request.start_in_workspace or not self._folder
        home = {"HOME": self._home or str(inside.home)}
        options: dict[str, Any] = {
            "api_version": self._api_version,
            "image": self._id,
            "user": f"{self._uid}:{self._gid}",
            "working_dir": str(request.folder(inside)) if ours else self._folder,
            "environment": home | container_variables(request, self._name),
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
        if to_entry_point:
            options["command"] = list(words)
        else:
            options |= {"entrypoint": [words[0]], "command": list(words[1:])}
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
        if self._patch:
            with self._reading, report.with_name("patch.tar").open("wb") as file:
                self._patch.seek(0)
                shutil.copyfileobj(self._patch, file)
        return Command(
            [sys.executable, "-P", str(script), str(report)],
            # Not as an argument, which other users of the machine could read.
            dict(os.environ) | {"BIDSGATE_CONTAINER": json.dumps(options)},
            grace_seconds=60.0,
            report=report,
        )

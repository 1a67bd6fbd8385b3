"""A tool in an Apptainer or Singularity image."""

import csv
import hashlib
import io
import os
import re
import shlex
import shutil
from pathlib import Path

from bidsgate.errors import MissingInputError
from bidsgate.runners.base import INSIDE, Command, Mount, Request, Runner, Workspace

# Clusters set these to show every container their whole file system, where the truth lies.
_INHERITED = re.compile(r"(APPTAINER|SINGULARITY)(_BIND|_BINDPATH|_MOUNT|_HOME|ENV_\w+)")


class Apptainer(Runner):
    name = "apptainer"

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.image = path.name
        self.program = shutil.which("apptainer") or shutil.which("singularity") or ""

    def image_digest(self) -> str:
        if not self.program:
            raise MissingInputError(
                "neither apptainer nor singularity is on the PATH; install one, or load its module"
            )
        if not (self.path.is_file() and os.access(self.path, os.R_OK)):
            raise MissingInputError(
                f"{self.path}: no image file to read; make one with "
                "`apptainer build TOOL.sif docker://IMAGE`"
            )
        with self.path.open("rb") as file:
            return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"

    def command(self, request: Request) -> Command:
        space, inside = request.workspace, Workspace(INSIDE)
        variables = request.container_variables()
        home = variables.pop("HOME", inside.home)
        argv: list[str | Path] = [self.program, "run" if request.to_entry_point else "exec"]
        # Without --no-eval, arguments and variables pass through a shell a second time.
        argv += ["--containall", "--no-eval", "--no-mount", "hostfs,cwd", "--pwd", inside.outputs]
        argv += ["--workdir", space.root, "--home", f"{space.home.name}:{home}"]
        for mount in (*space.mounts(), *request.mounts):
            if mount.target != Path(home):
                argv += ["--mount", _mount(mount)]
        if not request.network:
            argv += ["--net", "--network", "none"]
        if request.gpus:
            argv.append("--nv")
            # Slurm says in this variable which GPUs are the job's.
            ours = os.environ.get("CUDA_VISIBLE_DEVICES") if request.gpus == "all" else request.gpus
            if ours:
                variables.setdefault("CUDA_VISIBLE_DEVICES", ours)
        line = request.line
        words = shlex.split(line) if request.to_entry_point else [request.shell, "-c", line]
        prefix = f"{Path(self.program).name.upper()}ENV_"
        environment = {k: v for k, v in os.environ.items() if not _INHERITED.fullmatch(k)}
        environment |= {prefix + name: value for name, value in variables.items()}
        return Command([*map(str, argv), str(self.path), *words], environment, space.root, 10.0)


def _mount(mount: Mount) -> str:
    fields = ["type=bind", f"source={mount.source}", f"destination={mount.target}"]
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow(fields if mount.writable else [*fields, "ro"])
    return text.getvalue()

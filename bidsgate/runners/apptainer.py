"""A tool in an Apptainer or Singularity image."""

import csv
import hashlib
import io
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from bidsgate.errors import MissingInputError
from bidsgate.runners.base import INSIDE, Command, Mount, Request, Workspace
from bidsgate.runners.container import Container, container_variables

# Clusters set these to show every container their whole file system, where the truth lies.
_INHERITED = re.compile(r"(APPTAINER|SINGULARITY)(_BIND|_BINDPATH|_MOUNT|_HOME|ENV_\w+)")
_RUNSCRIPT = "/.singularity.d/runscript"
_QUOTED = r'"((?:\\.|[^"\\])*)"'


class Apptainer(Container):
    name = "apptainer"

    def __init__(self, path: Path, source: str = "docker://IMAGE") -> None:
        super().__init__()
        self.source = source
        self._home: dict[Path, Path | tuple[bytes, int] | None] = {}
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
                f"`apptainer build {self.path.name} {self.source}`, or name one with --apptainer"
            )
        with self.path.open("rb") as file:
            return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"

    def _inspect(self, request: Request) -> Sequence[str]:
        script = f"cat {_RUNSCRIPT}\n" + Path(__file__).with_name("image_home.sh").read_text()
        printed, space = self._try(request, ["/bin/sh", "-c", script])
        for path in sorted(space.home.rglob("*")):
            within = path.relative_to(space.home)
            if path.is_symlink():
                self._home[within] = path.readlink()
            else:
                file = path.is_file()
                self._home[within] = (path.read_bytes(), path.stat().st_mode) if file else None
        found = re.search(r"^OCI_ENTRYPOINT='(.*)'$", os.fsdecode(printed), re.MULTILINE)
        if found:
            return [word.replace('\\"', '"') for word in re.findall(_QUOTED, found[1])]
        return [_RUNSCRIPT]

    def _furnish(self, home: Path) -> None:
        for within, content in self._home.items():
            if isinstance(content, Path):
                (home / within).symlink_to(content)
            elif content:
                (home / within).write_bytes(content[0])
                (home / within).chmod(content[1] & 0o777)
            else:
                (home / within).mkdir()

    def _command(self, request: Request, words: Sequence[str], to_entry_point: bool) -> Command:
        space, inside = request.workspace, Workspace(INSIDE)
        self._furnish(space.home)
        variables = container_variables(request, os.environ.get("USER", "bidsgate"))
        home = variables.pop("HOME", inside.home)
        argv: list[str | Path] = [self.program, "run" if to_entry_point else "exec"]
        # Without --no-eval, arguments and variables pass through a shell a second time.
        argv += ["--containall", "--no-eval", "--no-mount", "hostfs,cwd"]
        argv += ["--pwd", request.folder(inside)]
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
        prefix = f"{Path(self.program).name.upper()}ENV_"
        environment = {k: v for k, v in os.environ.items() if not _INHERITED.fullmatch(k)}
        environment |= {prefix + name: value for name, value in variables.items()}
        return Command([*map(str, argv), str(self.path), *words], environment, space.root, 10.0)


def _mount(mount: Mount) -> str:
    fields = ["type=bind", f"source={mount.source}", f"destination={mount.target}"]
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow(fields if mount.writable else [*fields, "ro"])
    return text.getvalue()

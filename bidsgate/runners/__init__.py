"""Ways to start the tool under test, and the one executor that carries them out."""

import re
from contextlib import suppress
from pathlib import Path

from bidsgate.errors import MissingInputError
from bidsgate.runners.apptainer import Apptainer
from bidsgate.runners.base import Runner
from bidsgate.runners.boutiques import Descriptor
from bidsgate.runners.docker import Docker
from bidsgate.runners.shell import Shell
from bidsgate.settings.tool import ToolSettings


def runner_for(tool: ToolSettings, descriptor: Descriptor | None = None) -> Runner:
    """The runner that the options name; failing that, the descriptor's; else the shell."""
    if tool.docker:
        return Docker(tool.docker)
    if tool.apptainer:
        return Apptainer(tool.apptainer)
    if descriptor and descriptor.image:
        image = str(descriptor.image)
        if descriptor.engine == "docker":
            return Docker(image)
        return _singularity(descriptor, image)
    return Shell()


def _singularity(descriptor: Descriptor, image: str) -> Runner:
    """`index` and `image` are a name in a registry. Nothing is pulled, so a copy must be here:
    a file, named as Boutiques names what it pulls, or an image that Docker has."""
    source = image if "://" in image else f"{descriptor.index or 'shub://'}/{image}"
    scheme, _, name = source.rpartition("://")
    scheme, name = scheme or "docker", name.replace("//", "/").lstrip("/")
    stem = re.sub(r"[/:]", "-", image.rpartition("://")[2])
    folders = (descriptor.path.parent, Path())
    files = [folder / each for each in (image, f"{stem}.sif", f"{stem}.simg") for folder in folders]
    found = next(filter(Path.is_file, files), None)
    if found:
        return Apptainer(found)
    if image.endswith((".sif", ".simg", ".img")):
        return Apptainer(files[0])
    if scheme == "docker":
        with suppress(MissingInputError):
            docker = Docker(name)
            docker.image_digest()
            return docker
    return Apptainer(files[2], f"{scheme}://{name}")

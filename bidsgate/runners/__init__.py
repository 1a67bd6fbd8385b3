"""Ways to start the tool under test, and the one executor that carries them out."""

from pathlib import Path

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
        return Apptainer(descriptor.path.parent / Path(image))
    return Shell()

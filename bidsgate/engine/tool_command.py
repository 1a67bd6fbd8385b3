"""The tool's command, and the images that it asks for."""

from __future__ import annotations

from collections.abc import Sequence

from bidsgate.engine.channel_sets import ImagesRead
from bidsgate.engine.placeholders import FilePlaceholders
from bidsgate.errors import UsageError
from bidsgate.runners.boutiques import Descriptor
from bidsgate.runners.template import Template
from bidsgate.settings.channels import MAY_BE_EMPTY
from bidsgate.settings.tool import ToolSettings
from bidsgate.storage.presets import read_preset
from bidsgate.storage.records import read_json

_BIDS_APP = "{bids_dir} {output_dir} participant"


class ToolCommand:
    """From `--cmd`, a preset or a descriptor. With none of them, it is a BIDS App's."""

    def __init__(self, settings: ToolSettings, extras: Sequence[str] = ()) -> None:
        self.preset = read_preset(settings.preset) if settings.preset else None
        self.files = FilePlaceholders(extras, self.preset.declared() if self.preset else ())
        text = settings.cmd
        if text is None and self.preset:
            text = self.preset.command
        self.descriptor = None
        if settings.boutiques:
            given = Template.parse(text or "", self.files.names)
            self.descriptor = Descriptor(settings.boutiques, read_json(settings.boutiques), given)
            self.template = self.descriptor.template
        else:
            self.template = Template.parse(text or _BIDS_APP, self.files.names)
        self.channels: Sequence[str] = settings.channels
        if not self.channels and self.preset and self.template.names & {"in_dir", "bids_dir"}:
            self.channels = self.preset.channels
        for name in self.channels:
            if name not in self.files.names:
                raise UsageError(f"--channels has {name}; give {', '.join(self.files.names)}")

    @property
    def required(self) -> list[str]:
        """The placeholders of the images that the tool cannot do without."""
        in_command = [name for name in self.files.channels if name in self.template.names]
        return [*self.channels, *(name for name in in_command if name not in MAY_BE_EMPTY)]

    @property
    def images_read(self) -> ImagesRead:
        known = self.files.channels
        named = [name for name in known if name in self.channels or name in self.template.names]
        return ImagesRead(
            channels=tuple(known[name] for name in named),
            required=tuple(known[name].name for name in self.required if name in known),
            complete=bool(self.channels) or "bids_dir" not in self.template.names,
        )

"""The tool's command, and the images that it asks for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bidsgate.engine.channel_sets import ImagesRead
from bidsgate.engine.placeholders import ANY_IMAGE, FilePlaceholders
from bidsgate.errors import UsageError
from bidsgate.runners.boutiques import Descriptor
from bidsgate.runners.template import Template
from bidsgate.settings.channels import MAY_BE_EMPTY
from bidsgate.settings.tool import ToolSettings
from bidsgate.storage.presets import Preset, read_preset
from bidsgate.storage.records import read_json

_BIDS_APP = "{bids_dir} {output_dir} participant"


class ToolCommand:
    """From `--cmd`, a preset or a descriptor. With none of them, it is a BIDS App's.

    Attributes
    ----------
    to_entry_point
        Whether the command holds arguments for an image's entry point.
    mounts
        Where the container expects `in_dir` and `out_dir`, if at fixed places.
    channels
        The placeholders that `--channels` or the preset lists.
    folder
        The placeholder for each file of `{in_dir}`, if they are not named as nnU-Net's.
    """

    def __init__(self, settings: ToolSettings, extras: Sequence[str] = ()) -> None:
        self.preset = read_preset(settings.preset) if settings.preset else None
        self.files = FilePlaceholders(extras, self.preset.declared() if self.preset else ())
        self.descriptor = None
        if settings.boutiques:
            given = Template.parse(settings.cmd or "", self.files.names)
            self.descriptor = Descriptor(settings.boutiques, read_json(settings.boutiques), given)
            self.template = self.descriptor.template
        else:
            usual = self.preset.command if self.preset else _BIDS_APP
            self.template = Template.parse(settings.cmd or usual, self.files.names)
        self.to_entry_point = self.template.is_arguments
        self.mounts: dict[str, Path] = {}
        self.channels: Sequence[str] = settings.channels
        self.folder: dict[str, str] = {}
        if self.preset:
            self._follow_preset(self.preset, settings)
        for name in (*self.channels, *self.folder.values()):
            if name not in self.files.names:
                raise UsageError(f"--channels has {name}; give {', '.join(self.files.names)}")
        if settings.batch > 1 and not all("{number}" in name for name in self.folder):
            raise UsageError("this preset's tool takes one case at a time; leave out --batch")

    def _follow_preset(self, preset: Preset, settings: ToolSettings) -> None:
        if settings.docker or settings.apptainer:
            self.mounts = {name: Path(target) for name, target in preset.mounts.items()}
            self.template = replace(self.template, mounted=frozenset(self.mounts))
            # The user may repeat the preset's command, with further flags.
            starts_alike = self.template.text.split()[:1] == preset.command.split()[:1]
            if preset.entry_point and starts_alike:
                self.to_entry_point = True
        elif preset.entry_point and settings.cmd is None:
            raise UsageError(
                f"--preset {preset.name} is for a container; name it with --docker or "
                "--apptainer, or give --cmd with {in_dir} and {out_dir}"
            )
        if self.template.names & {"in_dir", "bids_dir"}:
            self.channels = settings.channels or preset.channels
            self.folder = preset.files

    @property
    def required(self) -> list[str]:
        """The placeholders of the images that the tool cannot do without."""
        in_command = [name for name in self.files.channels if name in self.template.names]
        return [*self.channels, *(name for name in in_command if name not in MAY_BE_EMPTY)]

    @property
    def images_read(self) -> ImagesRead:
        known = self.files.channels
        used = {*self.channels, *self.folder.values(), *self.template.names}
        named = [name for name in known if name in used]
        return ImagesRead(
            channels=tuple(known[name] for name in named),
            required=tuple(known[name].name for name in self.required if name in known),
            any_image=ANY_IMAGE in used,
            complete=bool(self.channels) or "bids_dir" not in self.template.names,
        )

"""Presets: how a known segmenter is run, and how its output is read."""

from __future__ import annotations

import tomllib
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, ValidationError

from bidsgate import runners
from bidsgate.errors import DataError, UsageError
from bidsgate.results.base import Record
from bidsgate.runners.base import INSIDE
from bidsgate.runners.template import BUILT_IN
from bidsgate.settings.channels import CHANNELS, Channel
from bidsgate.settings.prediction import PredictionSettings
from bidsgate.settings.tool import check_output_name
from bidsgate.storage.case_folders import EXTENSIONS
from bidsgate.storage.channel_files import filter_keys
from bidsgate.storage.files import read_text

FOLDER = Path(runners.__file__).with_name("presets")
Label = Annotated[str, Field(pattern=r"^[A-Za-z0-9]+$")]


class PresetChannel(Record):
    """A further kind of image that a preset's tool reads."""

    model_config = ConfigDict(extra="forbid")

    suffix: Label
    datatype: Label = "anat"
    entities: dict[Label, Label] = {}
    quantitative: bool = False
    like: str | None = None


class Preset(Record):
    # A mistyped key would otherwise leave the wrong label to be scored.
    model_config = ConfigDict(extra="forbid")

    name: str
    description: str = ""
    checked: Literal["run", "read"] | None = None
    """Whether the command has been run, or only read from the tool's source."""
    command: str = Field(pattern=r"^[^\x00]*$")
    entry_point: bool = False
    """Whether the command, which may then be empty, holds arguments for an image's entry point."""
    mounts: dict[Literal["in_dir", "out_dir"], str] = {}
    """Where a container expects those folders."""
    files: dict[str, str] = {}
    """What `{in_dir}` holds: a placeholder by each file name, in which `{number}` is the case."""
    output: str | None = None
    channels: list[str] = []
    """The images that the tool cannot do without, as for `--channels`."""
    channel: dict[Label, PresetChannel] = {}
    """Channels that are not built in, by their placeholders."""
    kind: str | None = None
    """The kind of tool, as for `--tool-kind`."""
    labels: list[int] = []
    threshold: float | None = None
    resample: bool = False
    notes: str = ""

    def declared(self) -> list[Channel]:
        return [
            Channel(name=name, placeholder=name, **dict(channel))
            for name, channel in self.channel.items()
        ]

    def prediction(self) -> dict[str, Any]:
        """The fields of `PredictionSettings` that it sets."""
        fields: dict[str, Any] = {} if self.threshold is None else {"threshold": self.threshold}
        if self.kind:
            fields["tool_kind"] = self.kind
        if self.labels:
            fields["pred_label"] = self.labels
        return fields | {"resample_pred": True} if self.resample else fields


def preset_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.toml"))


def read_preset(name: str) -> Preset:
    """One of ours by its name, or the user's by its path."""
    ours = name.lower().replace("_", "-")
    path = FOLDER / f"{ours}.toml" if ours in preset_names() else Path(name)
    if path.suffix != ".toml":
        raise UsageError(
            f"--preset is {name!r}; give one of {', '.join(preset_names())}, or a .toml file"
        )
    try:
        preset = Preset.model_validate({"name": path.stem} | tomllib.loads(read_text(path, 2**20)))
        PredictionSettings(**preset.prediction())
    except (tomllib.TOMLDecodeError, UsageError) as error:
        raise DataError(f"{path}: not a valid preset ({error})") from error
    except ValidationError as error:
        first = error.errors()[0]
        raise DataError(
            f"{path}: {first['loc'][0]}: {first['msg']}; a preset has the keys "
            f"{', '.join(Preset.model_fields)}"
        ) from error
    if not (preset.command.strip() or preset.entry_point):
        raise DataError(f"{path}: command: is empty; give one, or set entry_point = true")
    _check_channels(preset, path)
    _check_folders(preset, path)
    if preset.output is not None:
        check_output_name(preset.output, f"the output in {path}")
    return preset


def _check_channels(preset: Preset, path: Path) -> None:
    taken = {*BUILT_IN, "image", "metadata", "companions"}
    for channel in CHANNELS.values():
        taken.update(filter_keys(channel))
    for name, own in preset.channel.items():
        if name.lower() in taken or not (name[0].isalpha() and name.islower()):
            raise DataError(
                f"{path}: no channel can be called {name}; give a new name in lower case"
            )
        if own.like is not None and own.like not in CHANNELS:
            raise DataError(f"{path}: {name} is like {own.like}; give one of {', '.join(CHANNELS)}")


def _check_folders(preset: Preset, path: Path) -> None:
    for name in preset.files:
        within = PurePosixPath(name)
        if within.is_absolute() or ".." in within.parts or not name.endswith(EXTENSIONS):
            raise DataError(
                f"{path}: files has {name!r}; give a path within the folder that ends in "
                f"{' or '.join(EXTENSIONS)}"
            )
        if set("{}\0") & set(name.replace("{number}", "")):
            raise DataError(f"{path}: files has {name!r}; its names know only {{number}}")
    for target in map(PurePosixPath, preset.mounts.values()):
        if not target.is_absolute() or target.is_relative_to(INSIDE) or not target.name:
            raise DataError(f"{path}: mounts has {target}; give an absolute path outside {INSIDE}")

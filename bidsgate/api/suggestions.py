"""The command to give when the default experiments do not suit the scans or the tool."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bidsgate.engine.options import Choice, app_settings
from bidsgate.engine.registry import experiments
from bidsgate.errors import NothingSelectedError, OtherKindError, UnreadLesionsError
from bidsgate.settings.base import Options, flag
from bidsgate.settings.channels import CHANNELS, DIFFUSION, WITH_ANATOMY
from bidsgate.settings.command import PathName
from bidsgate.settings.gate import GateSettings
from bidsgate.settings.prediction import BRATS
from bidsgate.storage.presets import read_preset
from bidsgate.storage.selection import has_images

_BUDGET = 20


@contextmanager
def suggesting(bids_dir: PathName, output_dir: PathName, options: Options) -> Iterator[None]:
    """Add the command that suits to the errors that come from unsuited experiments."""
    by_default = not options.get("experiments")
    if by_default and _marks_no_lesions(options):
        raise OtherKindError(suited_command(bids_dir, output_dir, options))
    try:
        yield
    except (OtherKindError, NothingSelectedError) as error:
        if isinstance(error, NothingSelectedError):
            others_suit = by_default and _has_only_diffusion(Path(bids_dir))
        else:
            others_suit = by_default or isinstance(error, UnreadLesionsError)
        if others_suit:
            raise type(error)(
                f"{error}. {suited_command(bids_dir, output_dir, options)}"
            ) from error
        raise


def _has_only_diffusion(dataset: Path) -> bool:
    is_diffusion = has_images(dataset, [CHANNELS[name] for name in DIFFUSION])
    return is_diffusion and not has_images(dataset, [CHANNELS[name] for name in WITH_ANATOMY])


def _marks_no_lesions(options: Options) -> bool:
    """Whether the options say, before any run, that the tool writes a tumour's label map."""
    if options.keys() & {"pred_label", "threshold"}:
        return False
    preset = read_preset(options["preset"]) if options.get("preset") else None
    kind = options.get("tool_kind") or (preset and preset.kind)
    return kind == "labels" or options.get("protocol") in BRATS


def _for_any_images() -> list[str]:
    """The experiments that need no healthy anatomy, and no reference masks."""
    return [
        name
        for name, each in experiments().items()
        if not each.inputs.main and not each.is_chosen_by_option
    ]


def suited_command(bids_dir: PathName, output_dir: PathName, options: Options) -> str:
    """A sentence with the user's command, changed to the experiments that suit any scan."""
    suited = _for_any_images()
    dropped = {each.name for group in (Choice, GateSettings) for each in group.declared()}
    kept: set[str] = set()
    for name, each in experiments().items():
        own = {
            option.name for group in (each.settings, each.scoring) for option in group.declared()
        }
        (kept if name in suited else dropped).update(own)
    words = ["bidsgate", str(bids_dir), str(output_dir), "participant", "--experiments", *suited]
    declared = {each.name: each for group in app_settings() for each in group.declared()}
    for name, value in {"budget": _BUDGET, **options}.items():
        if name not in declared or name in dropped - kept:
            continue
        if any(experiments()[each].paints_lesions({name: value}) for each in suited):
            continue
        values = [str(each) for each in (value if isinstance(value, list | tuple) else [value])]
        if value is True:
            words.append(flag(name))
        elif declared[name].many and not declared[name].option.repeat:
            words += [flag(name), *values]
        else:
            for text in values:
                is_like_a_flag = text.startswith("-")
                words += [f"{flag(name)}={text}"] if is_like_a_flag else [flag(name), text]
    return (
        "The default experiments add lesions to a T1w or a FLAIR, for a tool that marks them. "
        f"For other scans and tools, such as those of tumours and strokes, run: {shlex.join(words)}"
    )

"""The command to give when the default experiments do not suit the scans or the tool."""

from __future__ import annotations

import shlex

from bidsgate.engine.options import app_settings
from bidsgate.engine.registry import experiments
from bidsgate.settings.base import Options, flag
from bidsgate.settings.command import PathName
from bidsgate.settings.gate import GateSettings

_BUDGET = 20


def for_any_images() -> list[str]:
    """The experiments that need no healthy anatomy, and no reference masks."""
    return [
        name
        for name, each in experiments().items()
        if not each.inputs.main and not each.is_chosen_by_option
    ]


def suited_command(bids_dir: PathName, output_dir: PathName, options: Options) -> str:
    """A sentence with the user's command, changed to the experiments that suit any scan."""
    suited = for_any_images()
    dropped = {each.name for each in GateSettings.declared()}
    kept = set()
    for name, each in experiments().items():
        own = {option.name for group in (each.settings, each.scoring) for option in group.declared()}
        (kept if name in suited else dropped).update(own)
    words = ["bidsgate", str(bids_dir), str(output_dir), "participant", "--experiments", *suited]
    declared = {each.name: each for group in app_settings() for each in group.declared()}
    for name, value in {"budget": _BUDGET, **options}.items():
        if name not in declared or name in dropped - kept:
            continue
        values = [str(each) for each in (value if isinstance(value, list | tuple) else [value])]
        if value is True:
            words.append(flag(name))
        elif declared[name].many and not declared[name].option.repeat:
            words += [flag(name), *values]
        else:
            words += [f"{flag(name)}={each}" for each in values]
    return (
        "The default experiments add lesions to a T1w or a FLAIR, for a tool that marks them. "
        f"For other scans and tools, such as those of tumours and strokes, run: {shlex.join(words)}"
    )

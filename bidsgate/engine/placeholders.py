"""What the placeholders of a command stand for in one launch."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from bidsgate.engine.registry import experiments
from bidsgate.errors import UsageError
from bidsgate.results.cases import Case, StoredFile
from bidsgate.runners.template import BUILT_IN
from bidsgate.settings.channels import CHANNELS, MAY_BE_EMPTY, Channel, truth_channel
from bidsgate.settings.inputs import ANATOMICAL
from bidsgate.storage.case_names import entities
from bidsgate.storage.workspaces import extra_in_view, in_view

ANY_IMAGE = "image"
"""The placeholder of the image that carries the truth."""


class FilePlaceholders:
    """Those for a case's files: the channels', the experiments' own, and the extra inputs.

    `declared` are a preset's channels.
    """

    def __init__(self, extras: Sequence[str] = (), declared: Sequence[Channel] = ()) -> None:
        self._inputs = [each.inputs for each in experiments().values()]
        of_plug_ins = [channel for each in self._inputs for channel in each.declared]
        self.channels = {
            channel.placeholder: channel
            for channel in (*CHANNELS.values(), *of_plug_ins, *declared)
            if channel.placeholder
        }
        own = [name for each in self._inputs for name in each.placeholders]
        known = dict.fromkeys([*self.channels, ANY_IMAGE, *own])
        for name in extras:
            if name in self.channels and name not in MAY_BE_EMPTY:
                del self.channels[name]  # the user supplies this image
            elif name in known or name in BUILT_IN:
                raise UsageError(f"{{{name}}} is a placeholder already; rename that --extra-input")
        self.names = tuple(dict.fromkeys([*known, *extras]))

    def suffixes(self, name: str, case: Case) -> tuple[str, ...]:
        """What a placeholder takes, in order of preference; nothing for another datatype's."""
        for inputs in self._inputs:
            if inputs.datatype == case.datatype and name in inputs.placeholders:
                return inputs.placeholders[name]
        if case.datatype != ANATOMICAL.datatype:
            return ()
        if name == ANY_IMAGE:
            return (truth_channel(case.images),)
        if name in self.channels:
            return (self.channels[name].name,)
        return ()

    def paths(self, name: str, case: Case) -> list[Path]:
        """Within a view."""
        if name in case.extras:
            return [extra_in_view(name, case.extras[name])]
        files = _first(case, self.suffixes(name, case))
        if not files and name in self.channels:
            files = _standing_in(self.channels[name], case)
        return [in_view(case, file) for file in files]

    def main(self, case: Case) -> list[Path]:
        """The image that the case is named after."""
        names = [n for each in self._inputs if each.datatype == case.datatype for n in each.main]
        return [in_view(case, file) for file in _first(case, [*names, *case.images])]

    def preferred(self, case: Case) -> list[Path]:
        """What a tool that takes any one image gets."""
        return self.paths(ANY_IMAGE, case) or self.main(case)


def _first(case: Case, suffixes: Sequence[str]) -> list[StoredFile]:
    return next(filter(None, map(case.with_suffix, suffixes)), [])


def _standing_in(channel: Channel, case: Case) -> list[StoredFile]:
    """A lone enhanced T1w is kept under the plain one's name, and serves as both."""
    image = case.images.get(channel.stands_in_for or "")
    if image and channel.has_entities(entities(Path(image.path).name)):
        return [image]
    return []

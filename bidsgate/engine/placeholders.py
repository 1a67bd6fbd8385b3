"""What the placeholders of a command stand for in one launch."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from bidsgate.engine.registry import experiments
from bidsgate.errors import UsageError
from bidsgate.results.cases import Case
from bidsgate.runners.template import BUILT_IN
from bidsgate.settings.inputs import Inputs
from bidsgate.storage.workspaces import extra_in_view, in_view


class FilePlaceholders:
    """Those for a case's files: the installed experiments' own, and the user's extra inputs."""

    def __init__(self, extras: Sequence[str] = ()) -> None:
        self._inputs = [each.inputs for each in experiments().values()]
        declared = dict.fromkeys(name for each in self._inputs for name in each.placeholders)
        if taken := [name for name in extras if name in declared or name in BUILT_IN]:
            raise UsageError(f"{{{taken[0]}}} is a placeholder already; rename that --extra-input")
        self.names = (*declared, *extras)

    def _of(self, case: Case) -> list[Inputs]:
        return [each for each in self._inputs if each.datatype == case.datatype]

    def suffixes(self, name: str, case: Case) -> tuple[str, ...]:
        """Those that a placeholder takes, in order of preference; none for another datatype's."""
        return next((e.placeholders[name] for e in self._of(case) if name in e.placeholders), ())

    def paths(self, name: str, case: Case) -> list[Path]:
        """Within a view."""
        if name in case.extras:
            return [extra_in_view(name, case.extras[name])]
        return _first(case, self.suffixes(name, case))

    def main(self, case: Case) -> list[Path]:
        """The image that the case is named after."""
        return _first(case, [suffix for each in self._of(case) for suffix in each.main])

    def preferred(self, case: Case) -> list[Path]:
        """What a tool that takes any one image gets."""
        return self.paths("image", case) or self.main(case)


def _first(case: Case, suffixes: Sequence[str]) -> list[Path]:
    files = next(filter(None, map(case.with_suffix, suffixes)), [])
    return [in_view(case, file) for file in files]

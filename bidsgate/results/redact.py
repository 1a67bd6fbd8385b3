"""Cards are shared, so they tell nothing of the machine that made them."""

from __future__ import annotations

import re
from typing import Any, TypeVar

from bidsgate.results.base import Record

R = TypeVar("R", bound=Record)

# A folder's name may have a few spaces in it, but what follows a space is no flag or placeholder.
_WORD = r"[^\s/'\"`:;,<>|]+"
_FOLDER = rf"(?:{_WORD}(?:(?:(?<!\.gz)(?<!\.nii) (?![-~{{])|['\"]+){_WORD}){{0,3}})?/"
_ABSOLUTE = re.compile(
    rf"(?:file://|(?<![\w.…/<}})\]%*])(?<!:(?=//))(?:~\w*)?)/(?:{_FOLDER})*(?=[^\s/])"
)
_PICTURE = re.compile('"data:image/[^"]*"')
_ARGUMENT = re.compile(r"""(?:'[^']*'|"[^"]*"|\\.|\S)+""")
_VARIABLE = re.compile(rf"(?<!\S)(?='?--env(?:=|\s+)'?(\w+)=)(?:--env\s+)?{_ARGUMENT.pattern}")


def without_paths(text: str) -> str:
    """The text with every absolute path cut to its last part.

    >>> without_paths("/home/Jo Doe/bids/sub-01_T1w.nii: cut off; see --out=/tmp/x, 1 / 2, mm/s")
    '…/sub-01_T1w.nii: cut off; see --out=…/x, 1 / 2, mm/s'
    """
    return _ABSOLUTE.sub("…/", text) if "/" in text else text


def command_without_paths(command: str) -> str:
    """The same for a command line, where a space outside quotes ends a path.

    The values of `--env` are cut too, since they may be secrets.

    >>> command_without_paths("bidsgate /data/bids out/x --mask '/my data/masks'")
    "bidsgate …/bids out/x --mask '…/masks'"
    """
    command = _VARIABLE.sub(r"--env \1=…", command)
    return _ARGUMENT.sub(lambda word: without_paths(word[0]), command)


def _scrubbed(content: Any) -> Any:
    """JSON content with `without_paths` applied to every string but pictures."""
    if isinstance(content, str):
        return content if content.startswith("data:image/") else without_paths(content)
    if isinstance(content, dict):
        return {without_paths(key): _scrubbed(value) for key, value in content.items()}
    if isinstance(content, list):
        return [_scrubbed(value) for value in content]
    return content


def shareable(record: R) -> R:
    """The record with no absolute path in it."""
    if "/" not in _PICTURE.sub("", record.model_dump_json()):
        return record
    return type(record).model_validate(_scrubbed(record.model_dump(mode="json")))

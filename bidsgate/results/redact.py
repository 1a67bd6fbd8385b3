"""Cards are shared, so they tell nothing of the machine that made them."""

from __future__ import annotations

import re
import shlex
from contextlib import suppress
from typing import Any, TypeVar

from bidsgate.results.base import Record

R = TypeVar("R", bound=Record)

# A folder's name may have a few spaces in it, but what follows a space is no flag or placeholder.
_WORD = r"[^\s/'\"`:;,<>|]+"
_FOLDER = rf"(?:{_WORD}(?:(?:(?<!\.gz)(?<!\.nii) (?![-~{{])|['\"]+){_WORD}){{0,3}})?/"
_ABSOLUTE = re.compile(
    rf"(?:file://|(?<![\w.…/<}})\]%*])(?<!:(?=//))(?:~\w*)?)/(?:{_FOLDER})*(?=[^\s/])"
)
_LAST_LINE = re.compile(r", saying: .*(?=; see )")  # the tool's, in what the first release stored
_PICTURE = re.compile('"data:image/[^"]*"')
_ARGUMENT = re.compile(r"""(?:'[^']*'|"[^"]*"|\\.|\S)+""")
_SECRET = re.compile(r"token|secret|key|pass|pw|pin\b|auth|credential|licen[cs]e|user|^-p$", re.I)
_SHELL_WORD = re.compile(r"""\n|[;&|()<>]+|(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s;&|()<>])+""", re.S)
_FLAG = re.compile(r"--[A-Za-z][\w-]*|-[A-Za-z]\w{0,2}|--?")
_PLACED = re.compile(r"\{\w+\}[\w./{}*-]*")
_CODE = re.compile(r"\.(py|sh|bash|r|m|pl|jl|jar|sif|pt|pth|ckpt|h5|onnx|safetensors)$", re.I)
_PLAIN = re.compile(r"-?\d{1,4}(\.\d{1,4})?|participant|group|cpu|cuda|true|false")
_URL = re.compile(r"(?<=://)[^/\s@]*@|(?<=\w\?)\w+=[^\s'\"]*")
_STARTS_ANOTHER = re.compile(r"env|nice|nohup|time|exec|sudo|do|then|else|if|[!{]")


def without_paths(text: str) -> str:
    """The text with every absolute path cut to its last part.

    >>> without_paths("/home/Jo Doe/bids/sub-01_T1w.nii: cut off; see --out=/tmp/x, 1 / 2, mm/s")
    '…/sub-01_T1w.nii: cut off; see --out=…/x, 1 / 2, mm/s'
    """
    return _ABSOLUTE.sub("…/", _LAST_LINE.sub("", text)) if "/" in text else text


def tool_command(command: str) -> str:
    """A tool's command without the values that it gives, since any of them may be a secret.

    What stays are programs, scripts and weights, flags, placeholders and short numbers.

    >>> tool_command("KEY=a1 /opt/seg --token b2 --url=https://c:d@e -n 3 {t1} > {out_dir}/a.txt")
    'KEY=… …/seg --token … --url=… -n 3 {t1} > {out_dir}/a.txt'
    """
    command, here_document, _ = command.replace("\\\n", " ").partition("<<")
    leading, previous = True, ""

    def shown(match: re.Match[str]) -> str:
        nonlocal leading, previous
        word, (after, previous) = match[0], (previous, match[0])
        if not word.strip(";&|()<>\n"):
            leading = (leading and word != "(") or word in ("\n", ";", "&&", "||", "|", "&")
            return word
        named = re.fullmatch(r"(-{0,2}[A-Za-z_][\w-]*)=(.+)", word, re.S)
        if named:
            is_flag = named[1].startswith("-")
            leading, previous = leading and not is_flag, ""
            return f"{named[1]}={_value(named[2], named[1] if is_flag else 'secret')}"
        leading = leading and not word.startswith("-")
        if _FLAG.fullmatch(word) and not (after.startswith("--") and _SECRET.search(after)):
            return word
        program, leading = leading, leading and bool(_STARTS_ANOTHER.fullmatch(word))
        bare = word.strip("'\"")
        if program and re.fullmatch(r"[\w.+~/ …-]+", bare):
            return without_paths(bare)
        return word if word.startswith("--") and _FLAG.fullmatch(word) else _value(word, after)

    redacted = _SHELL_WORD.sub(shown, command)
    if here_document:
        redacted += "<< …"
    return redacted


def _value(word: str, after: str) -> str:
    bare = word.strip("'\"")
    if _PLACED.fullmatch(bare):
        return word
    if _SECRET.search(after) or not re.fullmatch(r"[\w.+~/ …-]+", bare):
        return "…"
    if _CODE.search(bare) and " " not in bare.rpartition("/")[2]:
        return re.sub(r".*/", "…/", bare)
    return word if _PLAIN.fullmatch(bare) else "…"


def command_without_paths(command: str) -> str:
    """A command line of bidsgate's own, without folders, variables' values or the tool's secrets.

    >>> command_without_paths("bidsgate /data/bids out/x --mask '/my data/masks' --cmd 'seg x1'")
    "bidsgate …/bids out/x --mask '…/masks' --cmd 'seg …'"
    """
    previous = ""

    def shown(match: re.Match[str]) -> str:
        nonlocal previous
        word, (flag, previous) = match[0], (previous, match[0])
        start = ""
        joined = re.match(r"""['"]?(--cmd|--env)=""", word)
        if joined:
            flag, start, word = joined[1], f"{joined[1]} ", word.replace(f"{joined[1]}=", "", 1)
        if flag == "--cmd":
            with suppress(ValueError):
                return start + shlex.quote(tool_command(shlex.split(word)[0]))
            return f"{start}…"
        named = re.match(r"""['"]?(\w+)=""" if flag == "--env" else r"([A-Z_][A-Z\d_]*)=", word)
        if named:
            return f"{start}{named[1]}=…"
        return start + without_paths(_URL.sub("…", word))

    return _ARGUMENT.sub(shown, command)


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

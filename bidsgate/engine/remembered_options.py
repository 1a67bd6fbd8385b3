"""Options of the group level that were given at the participant level."""

from __future__ import annotations

import json
import logging
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bidsgate.engine.options import app_settings
from bidsgate.engine.ownership import WHICH_TOOL
from bidsgate.errors import UsageError
from bidsgate.results.cases import RememberedOptions, digest
from bidsgate.results.structures import ToolKind
from bidsgate.settings.base import Declared, Options, flag
from bidsgate.storage.layout import Layout
from bidsgate.storage.records import read_record, write_record

_EITHER = {"pred_label", "threshold"}


def overridden(earlier: Options, later: Options) -> dict[str, Any]:
    """Both sets of options. A later way of reading predictions replaces an earlier one."""
    replaced = _EITHER if later.keys() & _EITHER else set()
    return {**{k: v for k, v in earlier.items() if k not in replaced}, **later}


def remember(layout: Layout, pipeline: str | None, passed_on: Options, options: Options) -> None:
    """For the tool that bidsgate has run as `pipeline`, or else for any."""
    stored = {name: _storable(_declared()[name], value) for name, value in passed_on.items()}
    if not (stored or pipeline):
        return
    with layout.locked("options"):
        old = _read(layout)
        merged = overridden(old.options.get(pipeline or "", {}), stored)
        tools = dict(old.tools)
        if pipeline:
            tools[pipeline] = _tool(options)
        update = {"options": old.options | {pipeline or "": merged}, "tools": tools}
        write_record(layout.options, old.model_copy(update=update))


def remember_kind(layout: Layout, pipeline: str, reading: str, kind: ToolKind) -> None:
    """`reading` names the options with which the pipeline's output is of this kind."""
    if recall_kind(layout, pipeline, reading) == kind:
        return
    with layout.locked("options"):
        old = _read(layout)
        kinds = old.tool_kinds | {pipeline: old.tool_kinds.get(pipeline, {}) | {reading: kind}}
        write_record(layout.options, old.model_copy(update={"tool_kinds": kinds}))


def recall_kind(layout: Layout, pipeline: str, reading: str) -> ToolKind | None:
    return _read(layout).tool_kinds.get(pipeline, {}).get(reading)


def recall(layout: Layout, pipeline: str | None) -> dict[str, Any]:
    """Those for a tool that bidsgate has run, or with `None` for one that the user has."""
    found, declared = _read(layout).options, _declared()
    common = {name: value for name, value in found.get("", {}).items() if name in declared}
    if pipeline is None:
        return common
    common = {
        k: v for k, v in common.items() if not (declared[k].option.outputs or k == "pipeline")
    }
    return overridden(common, {k: v for k, v in found.get(pipeline, {}).items() if k in declared})


def announce(layout: Layout, recalled: Options, options: Options) -> None:
    used = overridden(recalled, options)
    for name in recalled.keys() - {"pipeline"}:
        values = recalled[name] if isinstance(recalled[name], list) else [recalled[name]]
        text = shlex.join([flag(name), *(str(each) for each in values if each is not True)])
        if name not in options and name in used:
            message = "Using %s from the participant level (kept in %s)."
        elif name in options and _storable(_declared()[name], options[name]) == recalled[name]:
            continue
        else:
            message = "This command replaces %s from the participant level (kept in %s)."
        logging.getLogger("bidsgate").info(message, text, layout.options)


def run_as(layout: Layout, pipelines: Sequence[str], options: Options) -> list[str]:
    """Those of the pipelines that are the tool which options such as `--cmd` describe."""
    asked, known = _tool(options), _read(layout).tools
    found = [name for name in pipelines if asked.items() <= known.get(name, asked).items()]
    if not found:
        flags = " and ".join(map(flag, asked))
        raise UsageError(
            f"the group level runs no tool, and none was run in {layout.top} with this {flags}; "
            "give it at the participant level first, or leave it out here"
        )
    return found


def _tool(options: Options) -> dict[str, str]:
    """As digests, since a command may hold a token."""
    return {name: digest([str(options[name])]) for name in WHICH_TOOL if name in options}


def _declared() -> dict[str, Declared]:
    return {each.name: each for group in app_settings() for each in group.declared()}


def _storable(declared: Declared, value: Any) -> Any:
    """With absolute paths, since the group level may start in another folder."""

    def one(each: Any) -> Any:
        is_path = declared.is_path or (declared.name == "require" and os.path.isfile(each))  # noqa: PTH113
        return str(Path(each).absolute()) if is_path else each

    checked = declared.checked(value)
    return json.loads(json.dumps([*map(one, checked)] if declared.many else one(checked)))


def _read(layout: Layout) -> RememberedOptions:
    exists = layout.options.exists()
    return read_record(layout.options, RememberedOptions) if exists else RememberedOptions()

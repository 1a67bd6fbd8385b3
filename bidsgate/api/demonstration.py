"""The whole gate, on generated data and an example tool."""

from __future__ import annotations

import shlex
import sys
from pathlib import Path
from typing import Any

from bidsgate.api.levels import group, participant
from bidsgate.console import report
from bidsgate.engine.experiment import Demo
from bidsgate.engine.options import DEFAULT_EXPERIMENTS, Choice
from bidsgate.engine.registry import experiment
from bidsgate.engine.workers import run_all
from bidsgate.errors import UsageError
from bidsgate.imaging.phantom import make_phantom
from bidsgate.results.card import Segcard
from bidsgate.settings.base import Options
from bidsgate.settings.command import PathName
from bidsgate.settings.common import Resources
from bidsgate.settings.inputs import ANATOMICAL, ANY_IMAGES
from bidsgate.storage.layout import Layout
from bidsgate.storage.phantoms import describe_phantoms, require_room, write_phantom

_HEADS: dict[str, dict[str, Any]] = {"01": {}, "02": {"lesions": 6}, "03": {"flair_slice_mm": 3}}
_PHANTOM_BYTES = 350 * 2**20


def _write_head(bids: Path, label: str) -> None:
    write_phantom(bids, make_phantom(int(label), **_HEADS[label]), label, truth=True)


SEGMENTER = Demo(
    subjects=list(_HEADS),
    write=_write_head,
    pipeline="baseline",
    arguments="-m bidsgate.baseline {bids_dir} {output_dir} participant",
)


def demo(folder: PathName | None = None, *, overwrite: bool = False, **options: Any) -> Segcard:
    """Write generated scans to `folder/bids`, and gate an example tool on them into `folder/out`.

    Returns the card.
    """
    chosen, top = _demo_of(options), _folder(folder, options)
    bids, out = top / "bids", top / "out"
    require_room(top, bids, chosen.subjects)
    describe_phantoms(bids, truth=chosen is SEGMENTER)
    run_all(
        "Making phantoms",
        lambda label: chosen.write(bids, label),
        chosen.subjects,
        Resources.pick(options),
        name="sub-{}".format,
        memory=lambda _: _PHANTOM_BYTES,
    )
    # This interpreter, since its scripts need not be on PATH. All else is left at its default,
    # so that another tool can join the same cases with no more flags.
    command = f"{shlex.quote(sys.executable)} -P {chosen.arguments}"
    participant(bids, out, cmd=command, pipeline=chosen.pipeline, overwrite=overwrite, **options)
    asked = Choice.pick(options).experiments
    shown = "bidsgate demo"
    if asked:
        shown += f" --experiments {' '.join(asked)}"
    options = {name: value for name, value in options.items() if name != "work_dir"}
    (card,) = group(bids, out, pipeline=chosen.pipeline, command=shown, **options)
    return card


def _demo_of(options: Options) -> Demo:
    names = Choice.pick(options).experiments or DEFAULT_EXPERIMENTS
    own = [name for name in names if experiment(name).inputs not in (ANATOMICAL, ANY_IMAGES)]
    if not own:
        return SEGMENTER
    found = experiment(own[0]).demo
    if found is None:
        raise UsageError(f"{own[0]} has no demo; run it on a dataset of your own")
    if len(set(names)) > 1:
        raise UsageError(f"{own[0]} has a demo of its own; give it alone to --experiments")
    return found


def _folder(folder: PathName | None, options: Options) -> Path:
    own = "" if _demo_of(options) is SEGMENTER else f"-{Choice.pick(options).experiments[0]}"
    return Path(folder or f"bidsgate-demo{own}")


def show_demo(card: Segcard, options: Options) -> int:
    print(*card.verdict.lines, "Open the card in a browser:", sep="\n")
    out = _folder(options["folder"], options) / "out"
    print(Layout.app(out).result(card.segmenter, "segcard.html"))
    return report(card.failures)

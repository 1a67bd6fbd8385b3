"""The whole gate, on phantoms and the baseline."""

from __future__ import annotations

import shlex
import sys
from pathlib import Path
from typing import Any

from bidsgate.api.levels import group, participant
from bidsgate.console import report
from bidsgate.engine.workers import run_all
from bidsgate.imaging.phantom import make_phantom
from bidsgate.results.card import Segcard
from bidsgate.settings.base import Options
from bidsgate.settings.command import PathName
from bidsgate.settings.common import Resources
from bidsgate.storage.layout import Layout
from bidsgate.storage.phantoms import describe_phantoms, require_room, write_phantom

PIPELINE = "baseline"
SUBJECTS: dict[str, dict[str, Any]] = {"01": {}, "02": {"lesions": 6}, "03": {"flair_slice_mm": 3}}
_PHANTOM_BYTES = 350 * 2**20


def demo(folder: PathName = "bidsgate-demo", *, overwrite: bool = False, **options: Any) -> Segcard:
    """Write three phantoms to `folder/bids`, and gate the baseline on them into `folder/out`.

    The options are those of `Resources`. Returns the card.
    """
    resources = Resources.pick(options)
    bids, out = Path(folder, "bids"), Path(folder, "out")
    require_room(Path(folder), bids, SUBJECTS)
    describe_phantoms(bids, truth=True)

    def write(label: str) -> None:
        write_phantom(bids, make_phantom(int(label), **SUBJECTS[label]), label, truth=True)

    run_all(
        "Making phantoms",
        write,
        list(SUBJECTS),
        resources,
        name="sub-{}".format,
        memory=lambda _: _PHANTOM_BYTES,
    )
    # This interpreter, since its scripts need not be on PATH.
    tool = f"{shlex.quote(sys.executable)} -P -m bidsgate.baseline"
    command = f"{tool} {{bids_dir}} {{output_dir}} participant"
    # Default settings, so that another tool can join the same cases with no more flags.
    participant(bids, out, cmd=command, pipeline=PIPELINE, overwrite=overwrite, **options)
    (card,) = group(bids, out, pipeline=PIPELINE, command="bidsgate demo", **options)
    return card


def show_demo(card: Segcard, options: Options) -> int:
    if found := card.evidence.get("injection"):
        print(
            f"The baseline recovered {found['recovered']} of {found['injected']} lesions injected "
            f"into {found['scans']} phantoms. Open its card in a browser:"
        )
    print(Layout.app(Path(options["folder"], "out")).result(card.segmenter, "segcard.html"))
    return report(card.failures)

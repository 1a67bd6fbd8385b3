"""The whole gate, on phantoms and the baseline."""

from __future__ import annotations

import shlex
import sys
from pathlib import Path
from typing import Any

from bidsgate.api.app import group, participant
from bidsgate.api.common import PathName, refuse_unknown
from bidsgate.experiments.workers import run_all
from bidsgate.imaging.phantom import make_phantom
from bidsgate.results.card import Segcard
from bidsgate.settings.common import Resources
from bidsgate.storage.phantoms import describe_phantoms, require_room, write_phantom

PIPELINE = "baseline"
SUBJECTS: dict[str, dict[str, Any]] = {"01": {}, "02": {"lesions": 6}, "03": {"flair_slice_mm": 3}}
_PHANTOM_BYTES = 350 * 2**20


def demo(folder: PathName = "bidsgate-demo", *, overwrite: bool = False, **options: Any) -> Segcard:
    """Write three phantoms to `folder/bids`, and gate the baseline on them into `folder/out`.

    The options are those of `Resources`. Returns the card.
    """
    refuse_unknown(options, Resources)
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

"""Writing the pseudo-rescans of one scan."""

from __future__ import annotations

from functools import partial

from bidsgate.engine.experiment import Maker
from bidsgate.engine.source import Source
from bidsgate.experiments.rescan.options import RescanSettings
from bidsgate.experiments.rescan.records import RescanTruth
from bidsgate.imaging import Image
from bidsgate.imaging.pictures import Panel, find_brain, strip
from bidsgate.parallel import prefetch
from bidsgate.results.base import Picture
from bidsgate.storage.cases import CaseWriter
from bidsgate.transforms import acquisition


def prepare(source: Source, settings: RescanSettings, writer: CaseWriter) -> None:
    # The images need no aligning: each keeps its grid, and one movement in the world serves all.
    scan = source.unaligned
    plans = {
        f"rescan{copy}": acquisition.draw(
            scan, source.rng("rescan", copy), reposition=settings.reposition
        )
        for copy in range(1, settings.k + 1)
    }
    copies = prefetch(partial(acquisition.apply, scan), plans.values(), scan.primary.grid.size)
    for (condition, plan), copy in zip(plans.items(), copies, strict=True):
        if not writer.keep(condition):
            matrix = acquisition.movement_matrix(plan)
            move = partial(acquisition.move_labels, matrix=matrix) if plan.movement else None
            writer.case(condition, copy, move=move)
        if condition == "rescan1":
            writer.pictures.append(_picture(scan.primary, copy.primary, scan.truth_channel))
    writer.truth_record("rescan", "truth", RescanTruth(plans=plans))


def _picture(source: Image, copy: Image, modality: str) -> Picture:
    panels = [Panel(source, "source"), Panel(copy, "rescan 1"), Panel(copy, "change", minus=source)]
    caption = (
        f"The {modality}, its first pseudo-rescan, and their difference (orange: brighter; blue: "
        "darker). The anatomy should be the same."
    )
    return strip(panels, find_brain(source, modality), caption=caption)


MAKER = Maker(prepare=prepare)

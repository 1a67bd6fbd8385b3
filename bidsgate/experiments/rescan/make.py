"""Writing the pseudo-rescans of one scan."""

from __future__ import annotations

from functools import partial

from bidsgate.engine.experiment import Maker
from bidsgate.engine.source import Source
from bidsgate.experiments.rescan.options import RescanSettings
from bidsgate.experiments.rescan.records import RescanTruth
from bidsgate.imaging import Image
from bidsgate.imaging.pictures import Panel, rough_brain, strip
from bidsgate.parallel import prefetch
from bidsgate.results.base import Picture
from bidsgate.storage.cases import CaseWriter
from bidsgate.transforms import acquisition
from bidsgate.transforms.signal import require_magnitude


def prepare(source: Source, settings: RescanSettings, writer: CaseWriter) -> None:
    # The images need no aligning: each keeps its grid, and one movement in the world serves all.
    scan = source.unaligned
    for modality, image in scan.images.items():
        require_magnitude(modality, image)
    plans = {
        f"rescan{copy}": acquisition.draw(
            scan, source.rng("rescan", copy), reposition=settings.reposition
        )
        for copy in range(1, settings.k + 1)
    }
    copies = prefetch(partial(acquisition.apply, scan), plans.values(), scan.primary.grid.size)
    for condition, copy in zip(plans, copies, strict=True):
        writer.case(condition, copy)
        if condition == "rescan1":
            writer.pictures.append(_picture(scan.primary, copy.primary, scan.primary_modality))
    writer.truth_record("rescan", "truth", RescanTruth(plans=plans))


def _picture(source: Image, copy: Image, modality: str) -> Picture:
    panels = [Panel(source, "source"), Panel(copy, "rescan 1"), Panel(copy, "change", minus=source)]
    caption = (
        f"The {modality}, its first pseudo-rescan, and their difference (orange: brighter; blue: "
        "darker). The anatomy should be the same."
    )
    return strip(panels, rough_brain(source), caption=caption)


MAKER = Maker(prepare=prepare)

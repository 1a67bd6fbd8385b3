"""Writing the pseudo-rescans of one scan."""

from __future__ import annotations

from functools import partial

from bidsgate.changes import rescan
from bidsgate.changes.signal import require_magnitude
from bidsgate.experiments.ahead import ahead
from bidsgate.experiments.source import Source
from bidsgate.imaging import Image
from bidsgate.imaging.pictures import Panel, rough_brain, strip
from bidsgate.results.base import Picture
from bidsgate.results.rescan import RescanTruth
from bidsgate.settings.rescan import RescanSettings
from bidsgate.storage.cases import CaseWriter


def prepare(source: Source, settings: RescanSettings, writer: CaseWriter) -> None:
    # The images need no aligning: each keeps its grid, and one movement in the world serves all.
    scan = source.unaligned
    for modality, image in scan.images.items():
        require_magnitude(modality, image)
    plans = {
        f"rescan{copy}": rescan.draw(
            scan, source.rng("rescan", copy), reposition=settings.reposition
        )
        for copy in range(1, settings.k + 1)
    }
    copies = ahead(partial(rescan.apply, scan), plans.values(), scan.primary.grid.size)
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

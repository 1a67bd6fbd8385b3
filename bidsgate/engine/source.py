"""A source scan as `prepare` sees it."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bidsgate.engine.worlds import World, by_outline, differ, preferred, traced
from bidsgate.errors import BidsgateError, DataError, UnsuitableScanError
from bidsgate.imaging import Image, Scan
from bidsgate.parallel import thread_map
from bidsgate.results.cases import Offset
from bidsgate.settings.channels import WITH_ANATOMY
from bidsgate.storage.images import read_image
from bidsgate.storage.layout import ScanFiles
from bidsgate.storage.segmentations import Segmentation, read_segmentation

if TYPE_CHECKING:
    from bidsgate.imaging.anatomy import Anatomy
    from bidsgate.transforms.host import Host


def scan_seed(base: str, seed: int) -> int:
    """A scan's own seed, so that no other scan and no order of work can change its draws."""
    return int.from_bytes(hashlib.sha256(f"{seed}:{base}".encode()).digest()[:6])


@contextmanager
def _naming(*paths: Path) -> Iterator[None]:
    """Estimates work on arrays, and cannot say which files they refuse."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{', '.join(path.name for path in paths)}: {error}") from error


@dataclass
class Source:
    """One scan. What is read or estimated is kept, since all experiments share it."""

    files: ScanFiles
    seed: int = 0
    """The scan's own seed."""
    inputs: Mapping[str, Path] = field(default_factory=dict)
    """The files that the current experiment's options name for this scan, by option."""
    hashes: Mapping[str, str] = field(default_factory=dict)
    """SHA-256 of those, and of the images by channel."""
    offsets: dict[str, Offset] = field(default_factory=dict)
    """What aligned the images, once the current experiment has asked for them aligned."""
    _unusable: dict[str, str] = field(default_factory=dict)
    _anatomies: dict[tuple[Path | None, ...], Anatomy] = field(default_factory=dict)
    _hosts: dict[tuple[Anatomy, Path | None], Host] = field(default_factory=dict)

    def rng(self, *purpose: str | int) -> np.random.Generator:
        """An independent stream for each purpose, such as `rng("rescan", 2)`."""
        return np.random.default_rng(scan_seed("/".join(map(str, purpose)), self.seed))

    @cached_property
    def unaligned(self) -> Scan:
        """The images where their headers put them: enough for changes that are not spatial."""
        names = list(self.files.paths)
        images = zip(names, thread_map(self._read, names), strict=True)
        return Scan({name: image for name, image in images if image}, self.files.inputs.declared)

    def _read(self, name: str) -> Image | None:
        from bidsgate.transforms.signal import zero_of

        path = self.files.paths[name]
        if name not in self.files.inputs.spare:
            return read_image(path)
        try:
            image = read_image(path)
            # Or an experiment would refuse the scan for its sake.
            zero_of(Scan({name: image}, self.files.inputs.declared), name)
        except BidsgateError as error:
            self._unusable[name] = str(error).replace(str(path), path.name)
            return None
        return image

    @property
    def left_out(self) -> dict[str, str]:
        """Why each of the spare channels that could not be used so far is missing."""
        return dict(sorted({**self.files.left_out, **self._unusable}.items()))

    @property
    def scan(self) -> Scan:
        """The images, aligned to the one that carries the truth."""
        scan, self.offsets = self._aligned
        return scan

    @cached_property
    def _aligned(self) -> tuple[Scan, dict[str, Offset]]:
        from bidsgate.imaging.align import AlignmentError, align

        images = dict(self.unaligned.images)
        with _naming(*self.files.paths.values()):
            while True:
                try:
                    scan, offsets = align(self.unaligned.with_images(images))
                    break
                except AlignmentError as error:
                    if error.channel not in self.files.inputs.spare:
                        raise
                    self._unusable[error.channel] = str(error)
                    del images[error.channel]
        return scan, {
            modality: Offset(
                matrix=offset.matrix.tolist(),
                shift_mm=round(offset.shift_mm, 3),
                rotation_deg=round(offset.rotation_deg, 3),
            )
            for modality, offset in offsets.items()
        }

    @property
    def anatomy(self) -> Anatomy:
        """The estimate, with `--mask`, `--wm-mask` and `--dseg` in its place where given."""
        from bidsgate.imaging.anatomy import estimate_anatomy

        if self.scan.anatomy_channel not in WITH_ANATOMY:
            raise UnsuitableScanError(
                "has no T1w or FLAIR, from which its anatomy could be estimated"
            )
        scan, key = self.scan, tuple(map(self.inputs.get, ("mask", "wm_mask", "dseg")))
        if key not in self._anatomies:
            mask, wm_mask, dseg = self.mask("mask"), self.mask("wm_mask"), self.labels("dseg")
            with _naming(self.files.paths[scan.anatomy_channel], *filter(None, key)):
                self._anatomies[key] = estimate_anatomy(scan, mask=mask, wm_mask=wm_mask, dseg=dseg)
        return self._anatomies[key]

    @property
    def host(self) -> Host:
        """The survey of the scan as a place for lesions, with `--lesion-mask` where given."""
        from bidsgate.transforms.host import Host

        key = self.anatomy, self.inputs.get("lesion_mask")
        if key not in self._hosts:
            self._hosts[key] = Host(self.scan, self.anatomy, self.mask("lesion_mask"))
        return self._hosts[key]

    def labels(self, option: str) -> Image | None:
        """The label map that an option names, in the scan's world; `None` if it was not given."""
        found = self.segmentation(option)
        return found.whole if found else None

    def mask(self, option: str) -> Image | None:
        """As `labels`, but true wherever a label is set or a probability is at least 0.5."""
        found = self.segmentation(option)
        return found.marked if found else None

    def segmentation(self, option: str, chosen: tuple[int, ...] = ()) -> Segmentation | None:
        """The file that an option names, moved with the image that it was drawn on."""
        path = self.inputs.get(option)
        if path is None:
            return None
        read, scan = read_segmentation(path, chosen, option=option), self.scan
        # Where nothing else tells, anatomy was drawn on the T1w, and lesions on the FLAIR.
        lesions = option in ("lesion_mask", "reference")
        worlds = [
            World(modality, stated, scan.images[modality].grid)
            for modality, image in self.unaligned.images.items()
            if modality in scan.images
            for stated in filter(None, (image.grid, image.header and image.header.qform))
        ]
        worlds = preferred(worlds, path, scan.truth_channel if lesions else scan.anatomy_channel)
        worlds = traced(read.values.grid, worlds) or worlds[:1]
        world = worlds[0]
        if differ(worlds):
            world = by_outline(worlds, [(read.drawn, list(scan.images.values()))])
        placed = world.place(read.values)
        if placed.grid is world.aligned:
            placed = scan.images[world.modality].with_data(placed.data)
        return replace(read, values=placed)

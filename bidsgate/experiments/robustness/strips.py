"""A strip of pictures for each corruption, collected while its cases pass by."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from bidsgate.experiments.robustness.corruptions import CorruptionPlan, move_mask
from bidsgate.experiments.robustness.corruptions.kspace import Motion
from bidsgate.experiments.robustness.corruptions.spatial import Downsampling
from bidsgate.experiments.robustness.options import CORRUPTIONS
from bidsgate.imaging import Array, Image
from bidsgate.imaging.pictures import Outline, Panel, strip, ventricle_level
from bidsgate.imaging.resample import resample
from bidsgate.results.base import Picture

_CORONAL, _AXIAL = 1, 2
_PIXELS = 170
_NEAR_MM = 12.0  # the slice is moved this far from the ventricles' level to show more of the truth
_SLAB_VOXELS = 2  # kept on each side of the slice


class Strips:
    """Keeps only a few slices of each case, so that memory does not grow with their number."""

    def __init__(self, clean: Image, modality: str, brain: Image, truth: Image | None) -> None:
        self.clean, self.modality, self.brain, self.truth = clean, modality, brain, truth
        self.voxel = _voxel_to_show(clean.canonical(), brain, truth)
        self.panels: dict[str, list[Panel]] = defaultdict(list)
        self.shown: dict[str, Array] = defaultdict(self.brain.data.copy)
        self.axes: dict[str, int] = {}

    def add(self, plan: CorruptionPlan, image: Image, truth: Image | None) -> None:
        axis = self.axes[plan.corruption] = _axis_across(plan)
        panels = self.panels[plan.corruption]
        if not panels:
            panels.append(self._panel("clean", self.clean, self.truth, self.brain, axis))
        # The brain moves with the head, or a large movement could bring the face into view.
        brain = move_mask(self.brain, plan) if plan.moves else self.brain
        self.shown[plan.corruption] |= brain.data
        panels.append(self._panel(f"severity {plan.severity}", image, truth, brain, axis))

    def pictures(self) -> Iterator[Picture]:
        for name, panels in self.panels.items():
            yield strip(
                panels,
                self.brain.with_data(self.shown[name]),
                at_mm=self.clean.canonical().grid.to_world(self.voxel),
                plane="axial" if self.axes[name] == _AXIAL else "coronal",
                pixels=_PIXELS,
                caption=f"{CORRUPTIONS[name]}, on the {self.modality}.",
            )

    def _panel(
        self, label: str, image: Image, truth: Image | None, brain: Image, axis: int
    ) -> Panel:
        slab = self._slab(image, axis)
        inside = resample(brain, slab.grid).data > 0.05
        outlines = [Outline(self._slab(truth, axis))] if truth else []
        # Each has its own grey scale, as a tool that normalises its input would see it.
        return Panel(slab.with_data(slab.data * inside), label, outlines, window=label)

    def _slab(self, image: Image, axis: int) -> Image:
        box = [slice(None)] * 3
        box[axis] = slice(
            max(self.voxel[axis] - _SLAB_VOXELS, 0), self.voxel[axis] + _SLAB_VOXELS + 1
        )
        slab = image.canonical().crop(tuple(box))
        return slab.with_data(slab.data.copy(order="F"))


def _voxel_to_show(image: Image, brain: Image, truth: Image | None) -> list[int]:
    """Slices near the lateral ventricles: those with most of the truth, if it is there at all."""
    grid = image.grid
    middle = np.rint(grid.to_voxels(ventricle_level(brain))).clip(0, np.array(grid.shape) - 1)
    voxel = middle.astype(int).tolist()
    if truth is None:
        return voxel
    for axis in (_CORONAL, _AXIAL):
        counts = np.count_nonzero(truth.canonical().data, axis=tuple({0, 1, 2} - {axis}))
        near = np.abs(np.arange(len(counts)) - voxel[axis]) * grid.spacing_mm[axis] <= _NEAR_MM
        if (counts * near).any():
            voxel[axis] = int(np.argmax(counts * near))
    return voxel


def _axis_across(plan: CorruptionPlan) -> int:
    """What acts from foot to head is seen on a coronal slice."""
    parameters = plan.spatial or next(iter(plan.images.values()))
    upright = isinstance(parameters, Downsampling) and parameters.directions == [
        "inferior-superior"
    ]
    return _CORONAL if upright or isinstance(parameters, Motion) else _AXIAL

"""Making one scan's sham, its "after" images and their truth."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from bidsgate.engine.experiment import Maker
from bidsgate.engine.source import Source
from bidsgate.errors import DataError
from bidsgate.experiments.atrophy.options import AtrophySettings
from bidsgate.experiments.atrophy.records import MASKS, AtrophyTruth, TrueChange, VolumeChange
from bidsgate.imaging import Image, Scan
from bidsgate.imaging.grid import bounding_box
from bidsgate.imaging.resample import resample_like
from bidsgate.imaging.spline import move_rigidly
from bidsgate.parallel import background
from bidsgate.results.acquisition import RescanPlan
from bidsgate.results.base import Picture
from bidsgate.results.cases import Case
from bidsgate.storage.cases import CaseWriter
from bidsgate.transforms import acquisition, warps
from bidsgate.transforms.signal import zero_of

SHAM = "sham"


def prepare(source: Source, settings: AtrophySettings, writer: CaseWriter) -> None:
    scan, factors = source.scan, settings.conditions
    if settings.noisy:
        for name in scan.images:
            zero_of(scan, name)
    shift = warps.choose_shift(scan)
    largest = max(factors, key=lambda condition: abs(factors[condition] - 1))
    changes = {}

    with background() as meanwhile:
        shifting = meanwhile(lambda: scan.map(lambda _, image: move_rigidly(image, shift)))
        brain = source.anatomy.brain
        region = _region(source, settings, brain)
        sham = shifting.result()
        pairs = _Pairs(source, settings, writer, sham, warps.Chain([shift]))

        # Masks keep their voxels, which is what resampling them by nearest neighbour would do.
        # Only the whole brain within a still skull depends on telling tissue from fluid.
        tissue = _tissue(source, sham, brain, checked=settings.model != "radial" and not region)
        meanwhile(pairs.write_sham)  # planning the warp leaves a CPU free
        plan = warps.draw(brain, tissue, region, model=settings.model, falloff_mm=settings.falloff)
        masks = {"target": plan.target, "tissue": tissue, "mask": brain}
        meanwhile(partial(_write_plan, writer, plan, masks))
        volumes = {name: _volumes(plan, mask) for name, mask in masks.items()}

        for condition, factor in factors.items():
            step, after, chain = plan.step(factor), sham, pairs.shift
            if step.strength:
                meanwhile(partial(_write_jacobian, writer, condition, plan, step))
                chain = warps.Chain([shift, step.warp])
                after = _rendered(chain, scan, sham)
            meanwhile(partial(pairs.write, condition, after, chain))
            changes[condition] = TrueChange(
                factor=factor,
                strength=step.strength,
                least_jacobian=round(step.least_jacobian, 4),
                largest_displacement_mm=round(step.warp.largest_mm, 4),
                **{name: at(step.strength) for name, at in volumes.items()},
            )
            if condition == largest:
                writer.pictures += _pictures(sham, after, masks, region, factor)

    truth = AtrophyTruth(
        model=settings.model,
        target="brain" if region is None else "region",
        shift_mm=shift[:3, 3].round(6).tolist(),
        changes=changes,
        rescans=pairs.rescans,
    )
    writer.truth_record("atrophy", "truth", truth)


def _tissue(source: Source, sham: Scan, brain: Image, *, checked: bool) -> Image:
    tissue = warps.find_tissue(sham.structural, brain, sham.anatomy_channel, checked)
    # Lesions that are dark on T1w would swell like CSF.
    mask = source.mask("lesion_mask")
    if mask:
        lesions = resample_like(mask, brain.grid).data
    elif "FLAIR" in sham.images and sham.anatomy_channel != "FLAIR":
        lesions = warps.bright_on_flair(sham.images["FLAIR"], tissue)
    else:
        return tissue
    return tissue.with_data(np.asfortranarray(tissue.data | (lesions & brain.data)))


def _rendered(chain: warps.Chain, scan: Scan, sham: Scan) -> Scan:
    return scan.map(lambda name, image: chain.render(image, sham.images[name]))


@dataclass
class _Pairs:
    """Writes before and after, as subjects that share one sham or as the visits of a subject."""

    source: Source
    settings: AtrophySettings
    writer: CaseWriter
    sham: Scan
    shift: warps.Chain
    rescans: dict[str, RescanPlan] = field(default_factory=dict)

    def write_sham(self) -> None:
        if not self.settings.paired:
            self._case(SHAM, self.sham, self.shift)

    def write(self, condition: str, after: Scan, chain: warps.Chain) -> None:
        if self.settings.paired:
            cases = [
                self._case(condition, self.sham, self.shift, "v0"),
                self._case(condition, after, chain, "v1"),
            ]
        else:
            cases = [self.writer.cases[0], self._case(condition, after, chain)]
        self.writer.visit_set("pair", condition, cases)
        if len(self.settings.conditions) == 1:  # or a constant answer could be the right one
            self.writer.control_pair("swapped", cases[::-1])

    def _case(
        self, condition: str, scan: Scan, chain: warps.Chain, visit: str | None = None
    ) -> Case:
        if not self.settings.noisy:
            return self.writer.case(condition, scan, visit, move=chain.move_labels)
        plan = acquisition.draw(scan, self.source.rng("atrophy", condition, visit or ""))
        case = self.writer.case(
            condition, acquisition.apply_intensity(scan, plan), visit, move=chain.move_labels
        )
        self.rescans[case.base] = plan
        return case


def _region(source: Source, settings: AtrophySettings, brain: Image) -> Image | None:
    given = source.labels("region") if settings.label else source.mask("region")
    if given is None:
        return None
    path = source.inputs["region"]
    if settings.label:
        each = [given.data == label for label in settings.label]
        absent = [n for n, mask in zip(settings.label, each, strict=True) if not mask.any()]
        if absent:
            raise DataError(f"{path}: has no label {absent[0]}; check --label")
        given = given.with_data(np.logical_or.reduce(each))
    region = np.asfortranarray(resample_like(given, brain.grid).data)
    if np.count_nonzero(region & brain.data) <= np.count_nonzero(region) / 2:
        raise DataError(
            f"{path}: the region is empty or lies mostly outside the brain; give one in the "
            "scan's own space"
        )
    return brain.with_data(region)


def _volumes(plan: warps.Atrophy, mask: Image) -> Callable[[float], VolumeChange]:
    """A mask's volume change as a function of the warp's strength."""
    before_mm3 = np.count_nonzero(mask.data) * mask.grid.voxel_mm3
    polynomial = plan.polynomial if mask is plan.target else plan.expansion.polynomial(mask)

    def at(strength: float) -> VolumeChange:
        factor = float(polynomial(strength))
        return VolumeChange(
            before_mm3=round(before_mm3, 3),
            after_mm3=round(before_mm3 * factor, 3),
            change_pct=round(100 * (factor - 1), 6) + 0.0,
        )

    return at


def _write_plan(writer: CaseWriter, plan: warps.Atrophy, masks: dict[str, Image]) -> None:
    for name, mask in masks.items():
        writer.truth_image(MASKS[name], "mask", mask)
    for axis, part in zip("XYZ", plan.pattern.displacement_mm, strict=True):
        writer.truth_image(f"displacement{axis}", "truth", Image(part, plan.pattern.grid))


def _write_jacobian(
    writer: CaseWriter, condition: str, plan: warps.Atrophy, step: warps.Step
) -> None:
    writer.truth_image(condition, "jacobian", plan.jacobian(step))


def _pictures(
    sham: Scan, after: Scan, masks: dict[str, Image], region: Image | None, factor: float
) -> list[Picture]:
    from bidsgate.imaging.pictures import BLUE, Outline, Panel, flicker, strip

    brain, body = masks["mask"], (region or masks["mask"]).canonical()
    body = body.crop(bounding_box(body.data))
    at_mm = body.grid.centre_mm + np.array([0, 0, 15])  # about the level of the ventricles
    if region is not None:
        # The region's own voxel nearest to its middle, since it may be curved or in two parts.
        points_mm = body.grid.to_world(np.argwhere(body.data))
        at_mm = points_mm[np.square(points_mm - points_mm.mean(axis=0)).sum(axis=1).argmin()]
    view: dict[str, Any] = {"at_mm": at_mm, "width_mm": None if region is None else 70}
    before, later = sham.structural, after.structural
    outlined = Panel(before, "target", [Outline(masks["target"], BLUE)])
    return [
        flicker(
            [Panel(before, "before"), Panel(later, "after")],
            brain,
            caption=f"Before and after a change of {100 * (factor - 1):+.3g} %".replace("-", "−"),
            **view,
        ),
        strip(
            [outlined, Panel(later, "after"), Panel(later, "difference", minus=before)],
            brain,
            caption="The target (blue), and where the image became darker (blue) or brighter "
            "(orange). Check that the outline follows the tissue.",
            **view,
        ),
    ]


MAKER = Maker(prepare=prepare)

"""Seeded synthetic heads with known anatomy, for the demo and for tests."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bidsgate.errors import UsageError
from bidsgate.imaging.axis_aligned import rotation
from bidsgate.imaging.grid import Array, Grid
from bidsgate.imaging.image import Image, Scan
from bidsgate.imaging.phantom import tissues
from bidsgate.imaging.phantom.brain import outline, paint_brain, paint_lesions
from bidsgate.imaging.phantom.canvas import Canvas, coordinates
from bidsgate.imaging.phantom.head import paint_head
from bidsgate.imaging.phantom.tissues import LABEL_NAMES, MODALITIES
from bidsgate.imaging.resample import resample

__all__ = ["LABEL_NAMES", "Phantom", "make_phantom"]

MAX_NATIVE_LESIONS = 20
_WHITE_SIGNAL = {"T1w": 600.0, "FLAIR": 300.0, "T2w": 250.0, "PDw": 700.0}
_NOISE = {"T1w": 0.025, "FLAIR": 0.04, "T2w": 0.04, "PDw": 0.025}  # SD, of white matter's signal
_BIAS = 0.03  # SD of the gain across the head


@dataclass(frozen=True, eq=False)
class Phantom:
    """A scan and its truth.

    `dseg` has FreeSurfer's labels (`LABEL_NAMES`) and, like the masks made from it, lies on the
    isotropic grid that all images but a thick-slice FLAIR share. `lesions` lies on the grid of
    `scan.primary`.
    """

    scan: Scan
    dseg: Image
    lesions: Image

    @property
    def brain(self) -> Image:
        """The brain with its ventricles and sulci."""
        return self.dseg.with_data(self.dseg.data > 0)

    @property
    def white_matter(self) -> Image:
        """Of the cerebrum, cerebellum and brainstem, lesions included."""
        return self.mask_of(*tissues.ALL_WHITE)

    @property
    def ventricles(self) -> Image:
        """The lateral ones."""
        return self.mask_of(tissues.VENTRICLE)

    def mask_of(self, *wanted: tissues.Tissue) -> Image:
        chosen = np.zeros(256, bool)
        chosen[[label for tissue in wanted for label in (tissue.left, tissue.right)]] = True
        return self.dseg.with_data(chosen[self.dseg.data])


def make_phantom(
    seed: int,
    spacing_mm: float = 1.0,
    modalities: Sequence[str] = ("T1w", "FLAIR"),
    stripped: bool = False,
    *,
    flair_slice_mm: float | None = None,
    lesions: int = 0,
    visit: int = 0,
) -> Phantom:
    """A synthetic head. The seed alone decides its size, pose and folds.

    Parameters
    ----------
    spacing_mm
        The size of the isotropic voxels, 0.5 to 4. The grid is RAS.
    modalities
        Any of T1w, FLAIR, T2w and PDw. Intensities are whole numbers, held as float32.
    stripped
        Whether everything outside the brain is zero.
    flair_slice_mm
        Gives the FLAIR axial slices this thick, on a tilted grid of its own in the same world.
    lesions
        The number of native white-matter lesions, up to 20. Above 10, some may touch.
    visit
        Another number gives the same head in the same pose with other bias and noise.
    """
    if not {"T1w", "FLAIR"} & set(modalities) or set(modalities) - set(MODALITIES):
        raise UsageError(f"a phantom's modalities are among {MODALITIES}, with a T1w or a FLAIR")
    if not 0.5 <= spacing_mm <= 4 or not spacing_mm <= (flair_slice_mm or spacing_mm) <= 10:
        raise UsageError("a phantom's voxels are 0.5 to 4 mm, and its slices from that to 10 mm")
    if not 0 <= lesions <= MAX_NATIVE_LESIONS:
        raise UsageError(f"a phantom has 0 to {MAX_NATIVE_LESIONS} lesions, not {lesions}")

    # A stream for each part, so that no option changes what another part draws.
    shape, scalp, disease = np.random.default_rng(seed).spawn(3)
    canvas = Canvas(_draw_pose(shape), spacing_mm, modalities)
    brain = outline(canvas, shape)
    if not stripped:
        paint_head(canvas, brain, scalp)
    paint_brain(canvas, brain, shape)
    if lesions:
        paint_lesions(canvas, lesions, disease)

    def sliced(data: Array, modality: str) -> Image:
        image = Image(data, canvas.grid)
        return _thick(image, flair_slice_mm) if flair_slice_mm and modality == "FLAIR" else image

    def mask(data: Array, modality: str) -> Image:
        image = sliced(data, modality)
        return image.with_data(image.data > 0.5)

    images = {}
    for modality, signal in canvas.images.items():
        rng = np.random.default_rng([seed, visit + 1, MODALITIES.index(modality)])
        signal *= canvas.refined(1 + _BIAS * canvas.noise(rng, 120.0))
        image = sliced(signal, modality)
        data = _acquired(image.data, modality, rng)
        if stripped:
            data *= mask(canvas.labels > 0, modality).data
        images[modality] = image.with_data(data)
    scan = Scan(images)
    return Phantom(
        scan, _with_sides(canvas), mask(canvas.labels == tissues.LESION.left, scan.truth_channel)
    )


def _rotation(angles_deg: Sequence[float] | Array) -> Array:
    matrix = np.eye(4)
    matrix[:3, :3] = rotation(np.radians(angles_deg))
    return matrix


def _draw_pose(rng: np.random.Generator) -> Array:
    # The template is larger than most heads: these scales give brains of 1150 to 1500 ml.
    scales = rng.uniform(0.86, 0.92) * rng.uniform(0.975, 1.025, 3)
    pose = _rotation(rng.uniform(-1, 1, 3) * (7, 3, 4)) @ np.diag([*scales, 1])
    pose[:3, 3] = rng.uniform(-2, 2, 3)
    return pose


def _thick(image: Image, slice_mm: float) -> Image:
    """Axial slices, tilted by 6°, that each average the thin slices within them."""
    step_mm = image.grid.spacing_mm[2]
    parts = int(np.ceil(slice_mm / step_mm))
    count = int(176 / slice_mm)
    affine = np.diag([step_mm, step_mm, slice_mm, 1.0])
    affine[:3, 3] = *image.grid.affine[:2, 3], 88 - (count - 0.5) * slice_mm
    grid = Grid((*image.grid.shape[:2], count), _rotation((6, 0, 0)) @ affine)
    split = np.diag([1, 1, 1 / parts, 1])
    split[2, 3] = (1 / parts - 1) / 2
    thin = resample(image, Grid((*grid.shape[:2], count * parts), grid.affine @ split)).data
    return Image(thin.reshape((*grid.shape[:2], parts, count), order="F").mean(axis=2), grid)


def _acquired(signal: Array, modality: str, rng: np.random.Generator) -> Array:
    """A magnitude image: Rician noise, in a scanner's whole numbers."""
    channels = rng.standard_normal((2, *signal.shape[::-1]), np.float32)
    channels *= _NOISE[modality]
    channels[0] += signal.T
    channels *= channels
    return np.rint(np.sqrt(channels[0] + channels[1]) * _WHITE_SIGNAL[modality]).T


def _with_sides(canvas: Canvas) -> Image:
    right_of = np.zeros(256, np.uint8)
    for tissue in tissues.LABELLED:
        right_of[tissue.left] = tissue.right
    right = coordinates(canvas.grid.moved(np.linalg.inv(canvas.pose)))[0] > 0
    return Image(np.where(right, right_of[canvas.labels], canvas.labels), canvas.grid)

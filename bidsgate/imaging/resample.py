"""Interpolation from one grid to another."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from bidsgate.imaging.grid import Array, Grid
from bidsgate.imaging.image import Image
from bidsgate.parallel import inner_threads

Order = Literal["nearest", "linear", "cubic"]

_INSET_MM = 0.001  # so that a header's rounding does not add a voxel to a box


def to_itk(data: Array, grid: Grid) -> Any:
    """A SimpleITK image in our world (RAS). A fourth, last axis makes it a vector image."""
    import SimpleITK as sitk

    stored = data.view(np.uint8) if data.dtype == bool else data
    image = sitk.GetImageFromArray(stored.swapaxes(0, 2), isVector=data.ndim == 4)
    image.SetOrigin(grid.affine[:3, 3].tolist())
    image.SetSpacing(grid.spacing_mm.tolist())
    image.SetDirection((grid.affine[:3, :3] / grid.spacing_mm).ravel().tolist())
    return image


def itk_affine(matrix: Array) -> Any:
    """A 4×4 world transform as SimpleITK's."""
    import SimpleITK as sitk

    return sitk.AffineTransform(matrix[:3, :3].ravel().tolist(), matrix[:3, 3].tolist())


def resample(
    image: Image,
    grid: Grid,
    order: Order = "linear",
    *,
    pull: Any = None,
    fill: float | None = 0.0,
) -> Image:
    """The image's values at the voxel centres of a grid.

    Parameters
    ----------
    order
        `nearest` keeps the data type; the others give float32.
    pull
        Where each world point of `grid` takes its value from: a 4×4 matrix or a SimpleITK
        transform. By default, from the same point.
    fill
        The value outside the image; `None` repeats the nearest edge voxel.
    """
    import SimpleITK as sitk

    interpolator = {
        "nearest": sitk.sitkNearestNeighbor,
        "linear": sitk.sitkLinear,
        "cubic": sitk.sitkBSpline,
    }[order]
    source = to_itk(image.data, image.grid)
    pull = np.eye(4) if pull is None else pull
    resampler = sitk.ResampleImageFilter()
    resampler.SetNumberOfThreads(inner_threads())
    resampler.SetSize(grid.shape)
    resampler.SetOutputOrigin(grid.affine[:3, 3].tolist())
    resampler.SetOutputSpacing(grid.spacing_mm.tolist())
    resampler.SetOutputDirection((grid.affine[:3, :3] / grid.spacing_mm).ravel().tolist())
    resampler.SetOutputPixelType(source.GetPixelID() if order == "nearest" else sitk.sitkFloat32)
    resampler.SetTransform(itk_affine(pull) if isinstance(pull, np.ndarray) else pull)
    resampler.SetInterpolator(interpolator)
    resampler.SetDefaultPixelValue(0.0 if fill is None else float(fill))
    resampler.SetUseNearestNeighborExtrapolator(fill is None)
    result = resampler.Execute(source)
    data = sitk.GetArrayFromImage(result).T
    return Image(data.view(image.data.dtype) if order == "nearest" else data, grid)


def resample_like(image: Image, grid: Grid, order: Order = "nearest") -> Image:
    """The image on a grid: reordered, cropped or padded if that will do, else interpolated."""
    return image.on_voxels_of(grid) or _copied(image, grid, order) or resample(image, grid, order)


def _copied(image: Image, grid: Grid, order: Order) -> Image | None:
    """What `resample` gives, if both grids are boxes of the same voxels; else None."""
    turned = image.reordered_like(grid)
    if not np.allclose(turned.grid.spacing_mm, grid.spacing_mm):
        return None
    box = grid.box_around(turned.grid.corners_mm, -_INSET_MM)
    shared = grid.crop(box)
    part = turned.crop(turned.grid.box_around(shared.corners_mm, -_INSET_MM))
    if not (shared.size and shared.matches(part.grid)):
        return None
    data = np.zeros(grid.shape, image.data.dtype if order == "nearest" else np.float32, order="F")
    data[box] = part.data
    return Image(data, grid)

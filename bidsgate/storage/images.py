"""Reading NIfTI and MGZ, and writing NIfTI."""

from __future__ import annotations

import io
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, cast

import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib
from nibabel.freesurfer.mghformat import MGHError, MGHHeader
from nibabel.spatialimages import HeaderDataError
from nibabel.volumeutils import array_from_file
from nibabel.wrapstruct import WrapStructError

from bidsgate.errors import DataError
from bidsgate.imaging import Array, Grid, Image
from bidsgate.input_bounds import MAX_VOXELS
from bidsgate.storage.files import require_file, write_chunks
from bidsgate.storage.quantising import Encoding

EXTENSIONS = (".nii.gz", ".nii", ".mgz", ".mgh")
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # NIfTI's codes for metres and microns
# A written image takes from its source the header's fields whose names start with these.
_GEOMETRY_FIELDS = ("qform", "sform", "quatern", "qoffset", "srow", "pixdim", "xyzt", "dim_info")
_CHUNK_BYTES = 2**21
_SAMPLE_STEP = 101  # a first, cheap look for fractions takes one voxel in so many
_LABEL_TOLERANCE = 0.01
# More steps from zero than this, float32 can barely tell a scaled file's values apart.
_FLOAT32_STEPS = 2**17
_DRAWN_VALUES = 64  # an image with fewer was drawn, and not converted from a scanner's integers
UNREADABLE: tuple[type[Exception], ...] = (
    EOFError,
    OSError,
    KeyError,
    ValueError,
    zlib.error,
    cast(type[Exception], isal_zlib.error),  # its stub calls the class an instance
    HeaderDataError,
    MGHError,
    WrapStructError,
)


@dataclass(frozen=True)
class Header:
    """What a file says about its voxels. `fields` is nibabel's header."""

    grid: Grid
    fields: Any
    slope: float
    intercept: float
    whole_floats: bool = False
    """Whether it is a scan whose floating-point type holds only whole numbers."""

    @property
    def encoding(self) -> Encoding:
        dtype = self.fields.get_data_dtype().newbyteorder("=")
        whole = dtype.kind != "f" or self.whole_floats
        return Encoding(dtype, self.slope, self.intercept, whole)

    @property
    def scaled(self) -> bool:
        return (self.slope, self.intercept) != (1.0, 0.0)

    @property
    def qform(self) -> Grid | None:
        """The grid by the qform, where that disagrees with the sform. ITK may read either."""
        if not isinstance(self.fields, nib.Nifti1Header) or not self.fields["qform_code"]:
            return None
        try:
            grid = Grid(self.grid.shape, _in_mm(self.fields.get_qform(), self.fields))
        except UNREADABLE:
            return None
        if grid.voxel_mm3 > 0 and not self.grid.matches(grid):
            return grid
        return None


def strip_extension(name: str) -> str | None:
    """A file name less its image extension; `None` if it is not an image's."""
    for extension in EXTENSIONS:
        if name.lower().endswith(extension):
            return name[: -len(extension)]
    return None


def header_of(path: Path) -> Header:
    with opened(path) as file:
        return read_header(file, path)


def read_grid(path: Path) -> Grid:
    return header_of(path).grid


def read_image(path: Path) -> Image:
    """Intensities as float32 (float64 where that would lose digits); non-finite ones become 0."""
    raw, header = _read(path)
    wide = raw.dtype.itemsize == 8 or (raw.dtype.itemsize == 4 and raw.dtype.kind != "f")
    data = raw.astype(np.float32, copy=False)
    if wide and not np.array_equal(data, raw):
        data = raw.astype(np.float64, copy=False)
    if raw.dtype.kind == "f" and _is_converted_from_integers(raw):
        header = replace(header, whole_floats=True)
    if header.scaled:
        largest = max(-float(data.min()), float(data.max()))
        if (
            header.encoding.whole
            and largest + abs(header.intercept / header.slope) > _FLOAT32_STEPS
        ):
            data = data.astype(np.float64, copy=False)
        data *= header.slope
        data += header.intercept
    return Image(data, header.grid, header)


def _is_converted_from_integers(raw: Array) -> bool:
    sample = raw.ravel(order="F")[::_SAMPLE_STEP]
    if not np.array_equal(sample, np.rint(sample)) or np.unique(sample).size < _DRAWN_VALUES:
        return False
    return np.array_equal(raw, np.rint(raw))


def read_values(path: Path) -> Image:
    """A mask, a label map or probabilities: of an integer type if all values are whole."""
    data, header = _read(path)
    flat = data.ravel(order="F")
    if not header.scaled and data.dtype.kind == "f" and _has_fractions(flat[::_SAMPLE_STEP]):
        data = data.astype(np.float32, copy=False)
    elif header.scaled or data.dtype.kind == "f":
        # Without an intercept zeros stay zeros, so only the other voxels need converting.
        where = slice(None) if header.intercept else np.flatnonzero(flat != 0)
        values = flat[where] * np.float64(header.slope) + header.intercept
        tolerance = _LABEL_TOLERANCE
        if header.scaled and data.dtype.kind != "f":
            # Labels saved as scaled integers miss by up to half a step: 1 reads 1.0039 from 8 bits.
            tolerance = np.clip(abs(header.slope) * 0.51, _LABEL_TOLERANCE, 0.25)
        values = _as_labels_or_float32(values, tolerance)
        data = np.zeros(data.shape, values.dtype, order="F")
        data.ravel(order="F")[where] = values
    return Image(data, header.grid, header)


def _as_labels_or_float32(values: Array, tolerance: float) -> Array:
    """Integers if every value is within `tolerance` of one that int32 holds, and else float32."""
    whole = np.rint(values)
    low, high = whole.min(initial=0), whole.max(initial=0)
    is_whole = np.abs(values - whole).max(initial=0) <= tolerance
    if is_whole and low >= 0 and high < 256:
        return whole.astype(np.uint8)
    if is_whole and max(-low, high) < 2**31:
        return whole.astype(np.int32)
    return values.astype(np.float32)


def _has_fractions(values: Array) -> bool:
    return bool((np.abs(values - np.rint(values)) > _LABEL_TOLERANCE).any())


def write_image(path: Path, image: Image) -> str:
    """Write intensities in their source's geometry, type and scaling; return the file's SHA-256."""
    if image.header is None:
        return write_values(path, image)
    encoding = image.header.encoding
    return _write(path, image, encoding, encoding.slabs(image.data, image.header.grid))


def highest_storable(image: Image) -> float:
    """The intensity at which `write_image` stops."""
    return image.header.encoding.limits[1] if image.header else np.inf


def write_values(path: Path, image: Image) -> str:
    """Write an array as it is, in its source's geometry, and return the file's SHA-256."""
    if image.data.dtype == bool:
        image = image.with_data(image.data.view(np.uint8))
    return _write(path, image, Encoding(image.data.dtype), _slabs(image.data))


def copy_image(source: Path, path: Path) -> str:
    """Write a file's very numbers, NaN too, under a header like a case's; return the SHA-256."""
    stored, header = _read_stored(source)
    return _write(path, Image(stored, header.grid, header), header.encoding, _slabs(stored))


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    if strip_extension(require_file(path).name) is None:
        raise DataError(f"{path}: not NIfTI or MGZ; convert it to one of {', '.join(EXTENSIONS)}")
    compressed = path.suffix.lower() in (".gz", ".mgz")
    try:
        with igzip.open(path) if compressed else path.open("rb") as file:
            yield file
    except DataError:
        raise
    except UNREADABLE as error:
        raise DataError(
            f"{path}: cut off, damaged or not what its name says ({error}); copy or write it again"
        ) from error


def read_header(file: Any, path: Path, series: bool = False) -> Header:
    """The header at the start of an opened file. A `series` may have a fourth axis."""
    fields: Any
    if path.suffix.lower() in (".mgz", ".mgh"):
        # nibabel would seek past the voxels for a footer that we do not need.
        fields = MGHHeader(file.read(MGHHeader._hdrdtype.itemsize))
        affine, slope, intercept = fields.get_affine(), None, None
    else:
        fields = _read_nifti_fields(file, path)
        affine = _in_mm(fields.get_best_affine(), fields)
        slope, intercept = fields.get_slope_inter()
    shape = tuple(int(n) for n in fields.get_data_shape())
    _check_shape(path, shape, series)
    if fields.get_data_dtype().kind not in "iuf":
        raise DataError(f"{path}: holds colour or complex voxels; give the magnitude image")
    if not np.isfinite(affine).all() or abs(np.linalg.det(affine)) < 1e-12:
        raise DataError(f"{path}: its affine gives the voxels no size; mend the header")
    return Header(Grid(shape[:3], affine), fields, slope or 1.0, intercept or 0.0)


def _read_nifti_fields(file: Any, path: Path) -> Any:
    """nibabel's header of a NIfTI-1 or NIfTI-2 file, which must have an orientation."""
    start = file.read(nib.Nifti2Header.sizeof_hdr)
    fields: Any
    if nib.Nifti2Header.may_contain_header(start):
        fields = nib.Nifti2Header(start)
    elif nib.Nifti1Header.may_contain_header(start):
        fields = nib.Nifti1Header(start[: nib.Nifti1Header.sizeof_hdr])
    else:
        raise HeaderDataError("no NIfTI header")
    # By the standard, an offset of 0 in a single file means "straight after the header".
    fields["vox_offset"] = max(fields["vox_offset"], fields.single_vox_offset)
    if not (fields["sform_code"] or fields["qform_code"]):
        raise DataError(
            f"{path}: has no orientation (its qform and sform codes are 0), so left and right "
            "are unknown; convert it again, or copy the geometry of the image it came from"
        )
    return fields


def _check_shape(path: Path, shape: tuple[int, ...], series: bool) -> None:
    if series:
        axes, wanted = 4, "a 4D series"
    else:
        axes, wanted = 3, "a single 3D volume"
    size = "×".join(map(str, shape))
    if len(shape) < 3 or min(shape) < 1 or any(n != 1 for n in shape[axes:]):
        raise DataError(f"{path}: its shape is {size}; give {wanted}")
    if shape[0] * shape[1] * shape[2] > MAX_VOXELS:
        raise DataError(
            f"{path}: its header claims {size} voxels, above the limit of {MAX_VOXELS:,}; "
            "check the file, or crop the image"
        )


def _in_mm(affine: Array, fields: Any) -> Array:
    affine[:3] *= _MM_PER_UNIT.get(int(fields["xyzt_units"]) & 7, 1.0)
    return affine


def _read(path: Path) -> tuple[Array, Header]:
    """The voxels as stored, in native byte order and all finite."""
    data, header = _read_stored(path)
    if data.dtype.kind == "f":
        finite = np.isfinite(data)
        if not finite.all():
            data[~finite] = 0
            if _is_failed_output(finite, data):
                raise DataError(
                    f"{path}: holds NaN in place of values, so what wrote it has failed; write it "
                    "again"
                )
    return data, header


def _read_stored(path: Path) -> tuple[Array, Header]:
    with opened(path) as file:
        header = read_header(file, path)
        dtype, offset = header.fields.get_data_dtype(), header.fields.get_data_offset()
        flat, step = np.empty(header.grid.size, dtype), _CHUNK_BYTES // dtype.itemsize
        # In one piece, the stream would copy it all again, at up to four times the cost.
        for first in range(0, flat.size, step):
            part, at = flat[first : first + step], offset + first * dtype.itemsize
            part[:] = array_from_file(part.shape, dtype, file, at, mmap=False)
        file.read(_CHUNK_BYTES)  # gzip checks its CRC only at the end
    flat = flat.astype(flat.dtype.newbyteorder("="), copy=False)
    return flat.reshape(header.grid.shape, order="F"), header


def _is_failed_output(finite: Array, values: Array) -> bool:
    """Whether NaN fills the image, or its middle alone. Around a result it is only background."""
    if not finite.any():
        return True
    middle = finite[tuple(slice(n // 3, n - n // 3) for n in finite.shape)]
    return bool(finite[0, 0, 0] and middle.mean() < 0.5 and not values.any())


def _slabs(data: Array) -> Iterator[Array]:
    step = max(1, _CHUNK_BYTES // data[..., 0].nbytes)
    return (data[..., first : first + step] for first in range(0, data.shape[2], step))


def _write(path: Path, image: Image, encoding: Encoding, slabs: Iterable[Array]) -> str:
    """`slabs` are the stored numbers, in order along the last axis."""
    header = _geometry(image)
    header.set_data_dtype(encoding.dtype)
    header.set_slope_inter(encoding.slope, encoding.intercept)
    written = io.BytesIO()
    header.write_to(written)
    start = written.getvalue().ljust(header.get_data_offset(), b"\0")
    return write_gzip(path, chain([start], (slab.ravel(order="F").data for slab in slabs)))


def write_gzip(path: Path, chunks: Iterable[bytes | memoryview]) -> str:
    """Write with no name or time in the file, so the same image is the same SHA-256, returned."""
    packer = isal_zlib.compressobj(1, wbits=31)

    def packed() -> Iterator[bytes]:
        yield from map(packer.compress, chunks)
        yield packer.flush()

    return write_chunks(path, packed())


def _geometry(image: Image) -> Any:
    """A new header with the source's forms and units, and none of its free text."""
    source = getattr(image.header, "fields", None)
    if isinstance(source, nib.Nifti1Header):  # a NIfTI-2 header is one too
        header = type(source)()
        header.set_data_shape(image.grid.shape)
        for name in source:
            if name.startswith(_GEOMETRY_FIELDS):
                header[name] = source[name]
    else:
        header = nib.Nifti1Header()
        header.set_data_shape(image.grid.shape)
        affine = (image.header or image).grid.affine
        header.set_qform(affine, code="scanner")
        header.set_sform(affine, code="scanner")
        header.set_xyzt_units("mm")
    return header

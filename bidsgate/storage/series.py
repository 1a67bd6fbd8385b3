"""Reading and writing 4D NIfTI, in the type that it is stored in."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import nibabel as nib
import numpy as np

from bidsgate.errors import DataError
from bidsgate.imaging import Array, Grid
from bidsgate.storage.images import Header, opened, read_header, write_gzip

_TIME_UNIT_BITS = 56
_SECONDS_PER_UNIT = {16: 1e-3, 24: 1e-6}  # NIfTI's codes for milliseconds and microseconds
_MAX_VALUES = 2**34  # 1,200 volumes at 1 mm are half of it


@dataclass(frozen=True)
class SeriesFile:
    """A file of volumes, of which only the header has been read."""

    path: Path
    header: Header

    @classmethod
    def open(cls, path: Path) -> SeriesFile:
        with opened(path) as file:
            found = cls(path, read_header(file, path, series=True))
        if not isinstance(found.header.fields, nib.Nifti1Header):
            raise DataError(f"{path}: not NIfTI; convert it")
        if found.volumes * found.grid.size > _MAX_VALUES:
            raise DataError(
                f"{path}: its header claims {found.volumes:,} volumes of {found.grid.size:,} "
                f"voxels, above the limit of {_MAX_VALUES:,} values; check the file"
            )
        return found

    @property
    def grid(self) -> Grid:
        return self.header.grid

    @property
    def volumes(self) -> int:
        return int((*self.header.fields.get_data_shape(), 1)[3])

    @property
    def step_s(self) -> float | None:
        """The time between volumes; None if the header holds 0, or a default of 1 with no unit."""
        step = float(self.header.fields["pixdim"][4])
        unit = int(self.header.fields["xyzt_units"]) & _TIME_UNIT_BITS
        if not step > 0 or (step == 1 and not unit):
            return None
        return step * _SECONDS_PER_UNIT.get(unit, 1)

    def stored(self) -> Array:
        """All values unscaled, in the file's type and byte order."""
        shape = (*self.grid.shape, self.volumes)
        data = np.empty(shape, self.header.fields.get_data_dtype(), order="F")
        for index, volume in enumerate(self._stored_volumes()):
            data[..., index] = volume
        return data

    def __iter__(self) -> Iterator[Array]:
        """One volume at a time, scaled, as float32, and with 0 for what is not finite."""
        for stored in self._stored_volumes():
            volume = stored.astype(np.float32)
            if self.header.scaled:
                volume = volume * self.header.slope + self.header.intercept
            volume[~np.isfinite(volume)] = 0
            yield volume

    def write_copy(self, target: Path, stored: Array | None = None) -> str:
        """Write its stored values, or others, as `.nii.gz` under its header; return the SHA-256."""
        with opened(self.path) as file:
            start = file.read(self.header.fields.get_data_offset())
        volumes = self._stored_volumes() if stored is None else np.moveaxis(stored, 3, 0)
        return write_gzip(target, chain([start], (each.tobytes("F") for each in volumes)))

    def _stored_volumes(self) -> Iterator[Array]:
        kind = self.header.fields.get_data_dtype()
        with opened(self.path) as file:
            file.seek(self.header.fields.get_data_offset())
            for _ in range(self.volumes):
                block = file.read(self.grid.size * kind.itemsize)
                yield np.frombuffer(block, kind).reshape(self.grid.shape, order="F")
            file.read(1)  # gzip checks its CRC only at the end

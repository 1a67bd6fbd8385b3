"""A generated BOLD run, for the demo and for tests."""

from __future__ import annotations

from pathlib import Path

import nibabel as nib
import numpy as np

from bidsgate.engine.experiment import Demo
from bidsgate.imaging import Array, Grid, Image
from bidsgate.imaging.axis_aligned import rotation
from bidsgate.imaging.filters import gaussian
from bidsgate.imaging.grid import bounding_box
from bidsgate.imaging.phantom import make_phantom
from bidsgate.imaging.spline import move_rigidly
from bidsgate.storage.images import write_gzip
from bidsgate.storage.records import write_json

TR_S = 2.0
_WHITE_SIGNAL = 800
_THERMAL_SD, _PHYSIOLOGICAL_SD, _RHO = 0.006, 0.008, 0.6


def make_run(
    seed: int, volumes: int = 100, spacing_mm: float = 3.0, motion_mm: float = 1.5
) -> tuple[Array, Grid]:
    """A resting head that nods and slides now and then, with autocorrelated noise in the brain."""
    phantom = make_phantom(seed, spacing_mm, ("T1w", "T2w"), stripped=True)
    box = bounding_box(phantom.brain.data, 12 / spacing_mm)
    t2w = phantom.scan.images["T2w"].crop(box)
    level = np.median(t2w.data[phantom.white_matter.data[box]])
    # An echo-planar image has the T2w's order of tissues, and less contrast.
    head = Image(gaussian((t2w.data / level) ** 0.4, 0.6), t2w.grid)
    rng = np.random.default_rng(seed)
    series = np.empty((*head.grid.shape, volumes), np.int16, order="F")
    slow = rng.standard_normal(head.grid.shape, np.float32)
    for index in range(volumes):
        if index % 10 == 0:
            shift_mm = motion_mm * np.sin(2 * np.pi * index / volumes)
            pose = np.eye(4)
            pose[:3, :3] = rotation([shift_mm / 150, 0, 0])
            pose[:3, 3] = shift_mm * np.array([0.3, 0.5, 0.7])
            signal = np.maximum(move_rigidly(head, pose).data, 0)
        fresh, thermal = rng.standard_normal((2, *head.grid.shape), np.float32)
        slow = _RHO * slow + (1 - _RHO**2) ** 0.5 * fresh
        noise = _PHYSIOLOGICAL_SD * slow * signal**3 + _THERMAL_SD * thermal
        series[..., index] = np.rint(_WHITE_SIGNAL * np.abs(signal + noise))
    return series, head.grid


def write_run(root: Path, label: str) -> None:
    """One subject, whose slices are interleaved."""
    series, grid = make_run(int(label))
    image = nib.Nifti1Image(series, grid.affine)
    image.header.set_xyzt_units("mm", "sec")
    image.header.set_zooms((*grid.spacing_mm, TR_S))
    stem = root / f"sub-{label}" / "func" / f"sub-{label}_task-rest_bold"
    write_gzip(Path(f"{stem}.nii.gz"), [image.to_bytes()])
    order = np.argsort(np.arange(grid.shape[2]) % 2, kind="stable").argsort()
    times = (order * TR_S / len(order)).round(4).tolist()
    write_json(
        Path(f"{stem}.json"),
        {"TaskName": "rest", "RepetitionTime": TR_S, "EchoTime": 0.03, "SliceTiming": times},
    )


DEMO = Demo(
    subjects=["01"],
    write=write_run,
    pipeline="example",
    arguments=f"-m {__package__}.example {{bold}} {{out_dir}}",
)

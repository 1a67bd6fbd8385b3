"""A small fMRI pipeline for the demo: slice timing, motion correction and light smoothing.

python -m bidsgate.experiments.activation.example BOLD OUT_DIR
"""

from __future__ import annotations

import argparse
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy.interpolate import make_interp_spline

from bidsgate.experiments.activation.acquisition import middle_times, read_timing, sample_times
from bidsgate.experiments.activation.motion import estimate_motion
from bidsgate.imaging import Image
from bidsgate.imaging.filters import gaussian
from bidsgate.imaging.spline import move_rigidly
from bidsgate.storage.records import write_json
from bidsgate.storage.series import SeriesFile
from bidsgate.storage.sidecars import output_metadata


def preprocess(bold: Path, folder: Path, fwhm_mm: float, start_time_s: float | None) -> None:
    file = SeriesFile.open(bold)
    timing, grid = read_timing(file, output_metadata(bold)), file.grid
    series = np.stack([volume.T for volume in file]).T
    poses = estimate_motion(series, grid)
    middles = middle_times(timing)
    slices = np.moveaxis(series, timing.slice_axis, 0)
    for values, times in zip(slices, sample_times(timing), strict=True):
        spline = make_interp_spline(times, np.eye(timing.volumes))
        values[:] = values @ spline(middles.clip(times[0], times[-1])).T.astype(np.float32)
    for index, pose in enumerate(poses):
        aligned = move_rigidly(Image(series[..., index], grid), np.linalg.inv(pose))
        series[..., index] = gaussian(aligned.data, fwhm_mm / 2.355 / grid.spacing_mm)
    stem = folder / f"{bold.name.rpartition('_')[0]}_desc-preproc_bold"
    start_s = middles[0] if start_time_s is None else start_time_s
    metadata = {"RepetitionTime": timing.tr_s, "SliceTimingCorrected": True, "StartTime": start_s}
    write_json(Path(f"{stem}.json"), metadata)
    nib.Nifti1Image(series, None, file.header.fields, dtype=np.float32).to_filename(f"{stem}.nii")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bold", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--fwhm-mm", type=float, default=3.0, help="of the smoothing")
    parser.add_argument("--start-time-s", type=float, help="to declare, in place of the true one")
    preprocess(**vars(parser.parse_args()))

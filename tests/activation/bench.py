"""Generated runs, and pipelines whose faults are known. They share no code with the scorer."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy.interpolate import CubicSpline
from scipy.stats import gamma

from bidsgate import api
from bidsgate.experiments.activation.demo import make_run
from bidsgate.experiments.activation.records import ActivationScores
from tests.app.helpers import read

TR, VOLUMES = 2.0, 80


@cache
def head(motion_mm=0.0):
    series, grid = make_run(1, VOLUMES, 3.5, motion_mm)
    return series, grid.affine


def ascending(slices):
    return (np.arange(slices) * TR / slices).round(4).tolist()


def save(path, data, affine, tr=TR, **sidecar):
    image = nib.Nifti1Image(
        data,
        affine,
        nib.Nifti1Header(endianness=data.dtype.byteorder.replace("=", "<").replace("|", "<")),
        dtype=data.dtype,
    )
    image.header.set_xyzt_units("mm", "sec")
    image.header["pixdim"][4] = tr
    path.parent.mkdir(parents=True, exist_ok=True)
    image.to_filename(path)
    if sidecar:
        path.with_name(f"{path.name.split('.')[0]}.json").write_text(json.dumps(sidecar))
    return path


def write_run(bids, data, affine, entities="", tr=TR, **sidecar):
    path = bids / f"sub-01/func/sub-01_task-rest{entities}_bold.nii"
    save(path, data, affine, tr, **{"TaskName": "rest", "RepetitionTime": TR, **sidecar})
    (bids / "dataset_description.json").write_text('{"Name": "Runs", "BIDSVersion": "1.10.0"}')
    return path


def response(events, times):
    """SPM's double gamma by brute force, where an endless stimulus settles at 1."""
    fine = np.arange(-50, times.max() + 50, 0.01)
    on = sum((fine >= onset) & (fine < onset + duration) for onset, duration in events)
    kernel = gamma.pdf(np.arange(0, 32, 0.01), 6) - gamma.pdf(np.arange(0, 32, 0.01), 16) / 6
    return np.interp(times, fine, np.convolve(on, kernel / kernel.sum())[: len(fine)])


def correct_slices(data, slice_times):
    """To the middle of each volume."""
    result, volumes = np.empty(data.shape, np.float32), np.arange(data.shape[3]) * TR
    for index, time in enumerate(slice_times):
        spline = CubicSpline(volumes + time, np.eye(len(volumes)), bc_type="natural")
        result[:, :, index] = data[:, :, index] @ spline(volumes + TR / 2).T
    return result


def fit(data, regressor, rho, confounds=()):
    """Effects in per cent, and t, with one AR(1) coefficient for all voxels."""
    mean = data.mean(axis=3)
    brain = mean > mean.mean()
    model = np.column_stack(
        [regressor, np.vander(np.linspace(-1, 1, len(regressor)), 3), *confounds]
    )
    x, y = (a[1:] - rho * a[:-1] for a in (model, (100 * data[brain] / mean[brain, None]).T))
    beta = np.linalg.pinv(x) @ y
    variance = (
        ((y - x @ beta) ** 2).sum(axis=0) / (len(x) - x.shape[1]) * np.linalg.inv(x.T @ x)[0, 0]
    )
    maps = np.zeros((2, *brain.shape), np.float32)
    maps[:, brain] = beta[0], beta[0] / np.sqrt(variance)
    return maps


@dataclass
class Bench:
    """One run's cases."""

    bids: Path
    out: Path

    @classmethod
    def make(cls, folder, **options):
        bench = cls(folder / "bids", folder / "out")
        options |= {"experiments": ["activation"], "skip_bids_validator": True, "nprocs": 1}
        api.participant(bench.bids, bench.out, **options)
        return bench

    def path(self, condition, ending="bold.nii*"):
        (found,) = self.out.glob(f"sourcedata/cases/sub-01x{condition}/func/*{ending}")
        return found

    @property
    def truth(self):
        return read(*self.out.glob("sub-01/func/*_desc-activation_truth.json"))

    @property
    def events(self):
        return np.loadtxt(self.path("null", "events.tsv"), skiprows=1, usecols=(0, 1))

    def cases(self, ending="bold.nii*"):
        """The stem of each one's outputs, its voxels and its affine."""
        for condition in ("activation", "null"):
            image, subject = nib.load(self.path(condition, ending)), f"sub-01x{condition}"
            stem = f"{subject}/func/{subject}_task-rest"
            yield stem, image.get_fdata(dtype=np.float32), image.affine

    def corrected(self, order=1):
        for stem, data, affine in self.cases():
            yield stem, correct_slices(data, ascending(data.shape[2])[::order]), affine

    def write_series(self, folder, cases, change=lambda data: data, **sidecar):
        for stem, data, affine in cases:
            timing = {"RepetitionTime": TR, "StartTime": TR / 2, **sidecar}
            save(folder / f"{stem}_desc-preproc_bold.nii", change(data), affine, **timing)
        return folder

    def write_maps(
        self, folder, cases, start=TR / 2, tr=TR, rho=0.45, scale=1, confounds=(), **sidecar
    ):
        regressor = response(self.events, start + tr * np.arange(VOLUMES))
        for stem, data, affine in cases:
            effect, t = fit(data, regressor, rho, confounds)
            name = f"{stem}_contrast-stimulus_stat-{{}}_statmap.nii"
            save(folder / name.format("effect"), scale * effect, affine, **sidecar)
            save(folder / name.format("t"), t, affine)
        return folder

    def card(self, folder, **options):
        (card,) = api.group(self.bids, self.out, pred=str(folder), pipeline=folder.name, **options)
        return card

    def score(self, folder, **options):
        card = self.card(folder, **options)
        assert not card.failures, card.failures
        return ActivationScores(**card.details.scores["activation"]).results[0].score


def still_bench(folder, **options):
    data, affine = head()
    write_run(
        folder / "bids",
        data,
        affine,
        SliceTiming=ascending(data.shape[2]),
        PhaseEncodingDirection="j-",
    )
    return Bench.make(folder, **options)

"""A pipeline of niimath and nilearn, and changes to it. It runs in the peers' `fmri` environment.

python activation_pipelines.py CASES OUT NAME...

To add a change, write a function that alters a `Run`, and put `@change(...)` above it with the
right verdicts. Then run `python -m benchmarks.accuracy.activation FOLDER --only ITS_NAME`.
"""

import json
import subprocess
import sys
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from nilearn import image, masking, signal
from nilearn.glm import compute_contrast
from nilearn.glm.first_level import make_first_level_design_matrix, run_glm
from scipy import ndimage

CHANGES = {}
MOTION = ["trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z"]


def change(series, maps, *, must=None, may=(), against="matched", **preprocessing):
    """Declare a change, with what `compare` should say of it from the series and from the maps.

    series, maps
        "pass" or "fail"; None to skip; or "by loss", which fails if regressing the confounds out
        takes over 8 % of the response, as this file works it out.
    must, may
        The cause that a failing card must name, and the others that would be true too. Causes are
        functions in bidsgate/experiments/activation/causes.py.
    preprocessing
        Options of `preprocess`.
    """

    def declare(alter):
        expected = {"series": series, "maps": maps, "must": must, "may": may, "against": against}
        CHANGES[alter.__name__.replace("_", "-")] = alter, preprocessing, expected
        return alter

    return declare


@dataclass
class Run:
    """After slice timing and motion correction."""

    data: np.ndarray
    affine: np.ndarray
    motion: np.ndarray
    events: pd.DataFrame
    times: np.ndarray
    """Of the volumes, as the model takes them."""
    sidecar: dict
    mask: np.ndarray
    confounds: np.ndarray | None = None
    """The maps' model has them, and they are regressed out of the series."""
    flagged: list = field(default_factory=list)
    """Volumes that the maps' model leaves out, and the confounds table flags."""
    has_table: bool = False
    model: dict = field(default_factory=lambda: {"hrf_model": "spm"})
    noise_model: str = "ar1"
    contrast: float = 1.0

    @property
    def image(self):
        return nib.Nifti1Image(self.data, self.affine)

    def keep_volumes(self, kept):
        self.data, self.motion = self.data[..., kept], self.motion[kept]
        self.times = self.times[kept]

    def keep_voxels(self, mask):
        self.data, self.mask = self.data * mask[..., None], self.mask & mask

    def brighten_start(self):
        self.data[..., :3] *= np.float32([1.3, 1.1, 1.03])

    def resample(self, interpolation):
        """Onto a grid that lies half a voxel away along each axis."""
        order = {"linear": 1, "spline": 3}[interpolation]
        for axis in range(3):
            matrix = ndimage.shift(np.eye(self.data.shape[axis]), (-0.5, 0), order=order)
            moved = np.tensordot(matrix.astype(np.float32), self.data, (1, axis))
            self.data = np.moveaxis(moved, 0, axis)
        self.affine = self.affine @ nib.affines.from_matvec(np.eye(3), [0.5] * 3)
        self.mask = head_mask(self.data)

    def shift_start(self, seconds):
        """Misstate the time of the first volume."""
        self.times = self.times + seconds
        self.sidecar["StartTime"] += seconds

    def brain(self):
        mean = nib.Nifti1Image(self.data.mean(axis=3), self.affine)
        return masking.compute_epi_mask(mean).get_fdata() > 0

    def jerks(self, count):
        """The volumes that moved most, each with the next."""
        moved = np.abs(np.diff(self.motion, axis=0, prepend=self.motion[:1])).sum(axis=1)
        worst = np.argsort(-moved[:-1])[:count]
        return np.union1d(worst, worst + 1)


def head_mask(data):
    mean = data.mean(axis=3)
    return mean > mean.mean()


def expanded(columns):
    """With their derivatives, and the squares of both (Satterthwaite et al., 2013)."""
    columns = columns - columns.mean(axis=0)
    steps = np.diff(columns, axis=0, prepend=columns[:1])
    return np.hstack([columns, steps, columns**2, steps**2])


@change("pass", "pass")
def matched(run):
    pass


@change("pass", "pass", reference_volume=77, reference_tr=0.0)
def other_references(run):
    run.model |= {"drift_model": "polynomial", "drift_order": 3}


@change("by loss", "pass", must="denoising")
def motion_6(run):
    run.confounds = run.motion


@change("by loss", "pass", must="denoising")
def motion_24(run):
    run.confounds = expanded(run.motion)


@change("by loss", "pass", must="denoising")
def global_signal(run):
    run.confounds = run.data[run.mask].mean(axis=0)[:, None]


@change("by loss", "pass", must="denoising")
def compcor(run):
    run.confounds = signal.high_variance_confounds(run.data[run.mask].T)


@change("fail", "fail", must="noise_model", may=["denoising"])
def band_pass(run):
    series = run.data[run.mask].T
    tr_s = run.sidecar["RepetitionTime"]
    passed = signal.butterworth(series - series.mean(axis=0), 1 / tr_s, 0.08, 0.008, order=2)
    run.data[run.mask] = (passed + series.mean(axis=0)).T


@change("pass", "pass")
def despiked(run):
    """As AFNI's 3dDespike: beyond 2.5 SD from a smooth curve, values are drawn in to 4 SD."""
    series = run.data[run.mask]
    curve = ndimage.median_filter(series, (1, 9), mode="mirror")
    sd = 1.4826 * np.quantile(np.abs(series - curve), 0.55, axis=1, keepdims=True) + 1e-6
    size = np.abs(series - curve) / sd
    drawn_in = curve + np.sign(series - curve) * sd * (2.5 + 1.5 * np.tanh((size - 2.5) / 1.5))
    run.data[run.mask] = np.where(size > 2.5, drawn_in, series)


@change("pass", "pass")
def dummies_flagged(run):
    """As fMRIPrep keeps them."""
    run.brighten_start()
    run.flagged, run.has_table = [0, 1, 2], True


@change("pass", "fail", may=["undetected"])
def dummies_unflagged(run):
    """bidsgate's model finds them, and the pipeline's own does not."""
    run.brighten_start()


@change("pass", "pass")
def dummies_dropped(run):
    """As XCP-D drops them, with the sidecar unchanged."""
    run.keep_volumes(slice(4, None))


@change(None, "fail", may=["shift", "scale", "undetected", "loss", "reversed_sign"])
def onsets_not_moved(run):
    times = run.times[:-4]
    run.keep_volumes(slice(4, None))
    run.times = times


@change("pass", "pass")
def scrubbed(run):
    run.keep_volumes(np.delete(np.arange(len(run.times)), run.jerks(8)))


@change("pass", "pass")
def scrubbing_flagged(run):
    run.flagged, run.has_table = run.jerks(8), True


@change("pass", "pass")
def resampled_spline(run):
    run.resample("spline")


@change("fail", "fail", must="blur")
def resampled_linear(run):
    run.resample("linear")


@change("fail", "fail", must="blur")
def smoothed(run):
    run.data = image.smooth_img(run.image, 6).get_fdata(dtype=np.float32)


@change("pass", "pass")
def sound_mask(run):
    run.keep_voxels(run.brain())


@change("fail", "fail", must="tight_mask")
def eroded_mask(run):
    run.keep_voxels(ndimage.binary_erosion(run.brain(), iterations=2))


@change("fail", "fail", must="tight_mask")
def mask_without_the_top(run):
    mask = run.brain()
    mask[:, :, int(np.percentile(np.nonzero(mask)[2], 65)) :] = False
    run.keep_voxels(mask)


@change(None, "fail", must="reversed_sign")
def reversed_contrast(run):
    run.contrast = -1.0


@change("fail", None, must="reversed_sign")
def reversed_series(run):
    run.data = 2 * run.data.mean(axis=3, keepdims=True) - run.data


@change("fail", "fail", must="slices", slice_order=None)
def no_slice_correction(run):
    pass


@change("fail", "fail", must="slices", slice_order=-1)
def reversed_slices(run):
    pass


@change("fail", "fail", must="shift")
def half_tr(run):
    run.shift_start(-run.sidecar["RepetitionTime"] / 2)


@change("fail", "fail", may=["shift", "denoising"], against="motion-24")
def half_tr_with_motion_24(run):
    motion_24(run)
    half_tr(run)


@change("fail", "fail", must="wrong_tr")
def wrong_tr(run):
    run.times = run.times * 1.015
    run.sidecar["RepetitionTime"] *= 1.015


@change("fail", "fail", must="flip")
def flipped(run):
    run.data, run.mask = run.data[::-1], run.mask[::-1]


@change(None, "fail", must="noise_model")
def ols(run):
    run.noise_model = "ols"


@change("pass", "pass")
def scaled_to_100(run):
    """As afni_proc.py scales each voxel, with values capped at 200."""
    mean = np.maximum(run.data.mean(axis=3, keepdims=True), 1)
    run.data = np.minimum(100 * run.data / mean, 200)
    run.keep_voxels(run.mask)


@change("pass", "pass")
def reoriented_integers(run):
    """Stored from the other side, with an affine that says so, and rounded."""
    turn = nib.orientations.inv_ornt_aff([[0, -1], [1, 1], [2, 1]], run.mask.shape)
    run.data, run.mask, run.affine = np.rint(run.data[::-1]), run.mask[::-1], run.affine @ turn


@change("fail", "fail", may=["noise_model", "denoising", "loss", "scale"])
def smoothed_in_time(run):
    """FEAT's low-pass filter."""
    run.data = ndimage.gaussian_filter1d(run.data, 2.8 / run.sidecar["RepetitionTime"], axis=3)


@change("fail", "fail", may=["noise_model", "denoising", "loss", "undetected", "scale"])
def high_pass_mistyped(run):
    """0.1 Hz for 0.01 Hz."""
    series = run.data[run.mask].T
    rate_hz = 1 / run.sidecar["RepetitionTime"]
    passed = signal.butterworth(series - series.mean(axis=0), rate_hz, high_pass=0.1, order=2)
    run.data[run.mask] = (passed + series.mean(axis=0)).T


@change("fail", "fail", must="position", may=["loss", "undetected"])
def cropped_with_the_old_origin(run):
    """Two empty planes are cut off, and the affine is not moved."""
    run.data, run.mask = run.data[2:], run.mask[2:]


@change(None, None, reference_volume=None)
def no_motion_correction(run):
    """These runs hardly move, so it is for the benchmark's part `motion`."""


def preprocess(bold, cache, slice_order=1, reference_volume=0, reference_tr=0.5):
    """Slices are shifted to `reference_tr` of the TR, and volumes aligned to `reference_volume`."""
    base = bold.name.removesuffix("_bold.nii.gz")
    metadata = json.loads(bold.with_name(f"{base}_bold.json").read_text())
    tr_s, steps = metadata["RepetitionTime"], []
    target = cache / f"{slice_order}-{reference_volume}-{reference_tr}-{bold.stem}"
    motion_file = Path(f"{target}.1D")
    if slice_order:
        times = ",".join(map(str, metadata["SliceTiming"][::slice_order]))
        steps += ["-stc", "--slicetiming", times, "-tzero", str(reference_tr * tr_s)]
    if reference_volume is not None:
        steps += ["-moco", "-ref", str(reference_volume), "-1Dfile", motion_file]
    if not target.exists():
        cache.mkdir(parents=True, exist_ok=True)
        niimath = Path(sys.executable).with_name("niimath")
        subprocess.run([niimath, bold, *steps, "-gz", "0", target], check=True)
    loaded = nib.load(target, mmap=False)
    data = loaded.get_fdata(dtype=np.float32)
    return Run(
        data=data,
        affine=loaded.affine,
        motion=np.loadtxt(motion_file) if motion_file.exists() else np.zeros((data.shape[3], 6)),
        events=pd.read_csv(bold.with_name(f"{base}_events.tsv"), sep="\t"),
        times=(np.arange(data.shape[3]) + reference_tr) * tr_s,
        sidecar={"RepetitionTime": tr_s, "StartTime": reference_tr * tr_s},
        mask=head_mask(data),
    )


def design_of(run):
    """The response and the drifts. nilearn needs times without gaps, so those are cut out after."""
    tr_s = np.diff(run.times).min()
    rows = np.rint((run.times - run.times[0]) / tr_s).astype(int)
    times = run.times[0] + tr_s * np.arange(rows[-1] + 1)
    return make_first_level_design_matrix(times, run.events, **run.model).to_numpy()[rows]


def write_maps(run, stem):
    design = design_of(run)
    if run.confounds is not None:
        design = np.hstack([design, run.confounds / run.confounds.std(axis=0)])
    kept = np.delete(np.arange(len(design)), run.flagged)
    series = run.data[run.mask].T[kept]
    percent = 100 * series / np.maximum(series.mean(axis=0), 1) - 100
    labels, fits = run_glm(percent, design[kept], noise_model=run.noise_model, bins=20)
    contrast = compute_contrast(labels, fits, run.contrast * np.eye(design.shape[1])[0])
    for stat, values in (("effect", contrast.effect_size()), ("z", contrast.z_score())):
        volume = np.zeros(run.mask.shape, np.float32)
        volume[run.mask] = values
        path = f"{stem}_contrast-stimulus_stat-{stat}_statmap.nii.gz"
        nib.Nifti1Image(volume, run.affine).to_filename(path)


def write_series(run, stem):
    """Returns the share of the response that regressing the confounds out leaves."""
    kept = 1.0
    if run.confounds is not None:
        basis = np.linalg.qr(run.confounds - run.confounds.mean(axis=0))[0].astype(np.float32)
        run.data -= np.tensordot(run.data @ basis, basis, (3, 1))
        design = design_of(run)
        kept = np.linalg.lstsq(design, design[:, 0] - basis @ (basis.T @ design[:, 0]))[0][0]
    run.image.to_filename(f"{stem}_desc-preproc_bold.nii")
    Path(f"{stem}_desc-preproc_bold.json").write_text(json.dumps(run.sidecar))
    if run.has_table:
        table = pd.DataFrame(run.motion, columns=MOTION)
        for number, volume in enumerate(run.flagged):
            table[f"motion_outlier{number:02}"] = (table.index == volume).astype(int)
        table.to_csv(f"{stem}_desc-confounds_timeseries.tsv", sep="\t", index=False)
    return kept


def run_change(cases, out, name):
    alter, preprocessing, expected = CHANGES[name]
    kept = []
    for bold in sorted(cases.glob("sub-*/func/*_bold.nii.gz")):
        stem = out / name / bold.relative_to(cases).parent / bold.name.rpartition("_")[0]
        stem.parent.mkdir(parents=True, exist_ok=True)
        run = preprocess(bold, out / ".cache", **preprocessing)
        alter(run)
        write_maps(run, stem)
        kept.append(write_series(run, stem))
    (out / name / "expected.json").write_text(json.dumps({**expected, "kept": np.mean(kept)}))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if len(sys.argv) == 1:
        print(*CHANGES)
    for name in sys.argv[3:]:
        run_change(Path(sys.argv[1]), Path(sys.argv[2]), name)

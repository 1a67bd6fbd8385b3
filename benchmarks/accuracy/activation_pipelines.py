"""Pipelines of niimath and nilearn, sound and faulty. It runs in the peers' `fmri` environment.

python activation_pipelines.py CASES OUT NAME...
"""

import json
import subprocess
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
from nilearn.glm.first_level import FirstLevelModel
from nilearn.image import smooth_img


@dataclass(frozen=True)
class Pipeline:
    slices: str = "right"  # or "reversed", or "none"
    motion: int | None = 0  # the volume that the others are aligned to
    reference: float = 0.5  # the time that slices are shifted to, in TRs
    declared: float | None = None  # what the sidecar and the model say of that
    tr_factor: float = 1.0
    fwhm_mm: float = 0.0
    flip: bool = False
    noise: str = "ar1"
    confounds: bool = False


PIPELINES = {
    "matched": Pipeline(),
    "as-good": Pipeline(motion=77, reference=0.0, confounds=True),
    "smoothed": Pipeline(fwhm_mm=6),
    "no-slice-correction": Pipeline(slices="none"),
    "reversed-slices": Pipeline(slices="reversed"),
    "half-tr": Pipeline(declared=0.0),
    "wrong-tr": Pipeline(tr_factor=1.015),
    "flipped": Pipeline(flip=True),
    "ols": Pipeline(noise="ols"),
    "no-motion-correction": Pipeline(motion=None),
}


def preprocess(bold, metadata, pipeline, cache):
    target = cache / f"{pipeline.slices}-{pipeline.motion}-{pipeline.reference}-{bold.stem}"
    times = metadata["SliceTiming"][:: -1 if pipeline.slices == "reversed" else 1]
    zero = pipeline.reference * metadata["RepetitionTime"]
    steps = ["-stc", "--slicetiming", ",".join(map(str, times)), "-tzero", str(zero)]
    steps = steps * (pipeline.slices != "none")
    if pipeline.motion is not None:
        steps += ["-moco", "-ref", str(pipeline.motion), "-1Dfile", f"{target}.1D"]
    if not target.exists():
        cache.mkdir(parents=True, exist_ok=True)
        niimath = Path(sys.executable).with_name("niimath")
        subprocess.run([niimath, bold, *steps, "-gz", "0", target], check=True)
    return target


def fit(image, events, tr_s, reference, pipeline, confounds):
    mean = np.asanyarray(image.dataobj).mean(axis=3)
    model = FirstLevelModel(
        t_r=tr_s,
        slice_time_ref=reference,
        hrf_model="spm",
        noise_model=pipeline.noise,
        drift_model="polynomial" if pipeline.confounds else "cosine",
        drift_order=3,
        mask_img=nib.Nifti1Image((mean > mean.mean()).astype(np.uint8), image.affine),
    )
    return model.fit(image, events, confounds).compute_contrast("stimulus", output_type="all")


def run(bold, out, name):
    pipeline, base = PIPELINES[name], bold.name.removesuffix("_bold.nii.gz")
    stem = out / name / base.split("_")[0] / "func" / base
    if Path(f"{stem}_contrast-stimulus_stat-z_statmap.nii.gz").exists():
        return
    stem.parent.mkdir(parents=True, exist_ok=True)
    metadata = json.loads(bold.with_name(f"{base}_bold.json").read_text())
    path = preprocess(bold, metadata, pipeline, out / ".cache")
    image, series = nib.load(path), Path(f"{stem}_desc-preproc_bold.nii")
    if pipeline.fwhm_mm:
        image = smooth_img(image, pipeline.fwhm_mm)
    if pipeline.flip:
        image = nib.Nifti1Image(np.asanyarray(image.dataobj)[::-1], image.affine, image.header)
    series.unlink(missing_ok=True)
    if image.get_filename():
        series.hardlink_to(path)
    else:
        image.to_filename(series)
    tr_s = metadata["RepetitionTime"] * pipeline.tr_factor
    reference = pipeline.reference if pipeline.declared is None else pipeline.declared
    timing = {"RepetitionTime": tr_s, "SliceTimingCorrected": pipeline.slices != "none"}
    if pipeline.slices != "none":
        timing["StartTime"] = reference * tr_s
    series.with_suffix(".json").write_text(json.dumps(timing))
    confounds = np.loadtxt(f"{path}.1D") if pipeline.confounds else None
    maps = fit(image, bold.with_name(f"{base}_events.tsv"), tr_s, reference, pipeline, confounds)
    for stat, key in (("effect", "effect_size"), ("z", "z_score")):
        maps[key].to_filename(f"{stem}_contrast-stimulus_stat-{stat}_statmap.nii.gz")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    cases, out, *names = sys.argv[1:]
    for name in names:
        for bold in sorted(Path(cases).glob("sub-*/func/*_bold.nii.gz")):
            run(bold, Path(out), name)

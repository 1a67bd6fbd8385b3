"""A three-class tumour tool and a stroke tool, by thresholds, with a few faulty releases.

`python tools.py FUNCTION ARGUMENTS` runs them, each function in the way of another convention.
"""

import sys
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

CORE, OEDEMA, ENHANCING = 1, 2, 3


def relative(path, sigma_mm=1.0):
    """An image, smoothed, over its median within the brain."""
    image = nib.load(path)
    data = np.asarray(image.dataobj, np.float32)
    spacing_mm = np.array(image.header.get_zooms()[:3])
    smooth = ndimage.gaussian_filter(data, sigma_mm / spacing_mm)
    brain = smooth > 0.6 * smooth[smooth > smooth.mean()].mean()
    return smooth / np.median(smooth[brain]), image


def largest_piece(mask):
    pieces, count = ndimage.label(mask)
    if not count:
        return mask
    return pieces == np.bincount(pieces[mask]).argmax()


def tumour(flair_path, t1c_path, out, release="first"):
    flair, image = relative(flair_path)
    t1c, _ = relative(t1c_path)
    whole = ndimage.binary_opening(flair > (1.351 if release == "harmless" else 1.35))
    whole = ndimage.binary_fill_holes(largest_piece(whole))
    labels = np.where(whole, OEDEMA, 0).astype(np.uint8)
    if release != "ignores-t1c":
        labels[whole & (t1c < 0.7)] = CORE
        labels[whole & (t1c > 1.3)] = ENHANCING
    if release == "swapped":
        labels = np.array([0, ENHANCING, OEDEMA, CORE], np.uint8)[labels]
    nib.Nifti1Image(labels, image.affine).to_filename(out)


def stroke(trace_path, adc_path, out):
    trace, image = relative(trace_path)
    adc = np.asarray(nib.load(adc_path).dataobj, np.float32)
    mask = (trace > 1.5) & (adc < np.median(adc[trace > 0.6]))
    nib.Nifti1Image(mask.astype(np.uint8), image.affine).to_filename(out)


def brats(in_dir, out_dir):
    for case in Path(in_dir).iterdir():
        t1n, t1c, t2w, t2f = (
            case / f"{case.name}-{n}.nii.gz" for n in ("t1n", "t1c", "t2w", "t2f")
        )
        assert t1n.exists()
        assert t2w.exists()
        tumour(t2f, t1c, Path(out_dir, f"{case.name}.nii.gz"))


def infer(data_path, output_path):
    brats(data_path.removeprefix("--data_path="), output_path.removeprefix("--output_path="))


def app(bids_dir, output_dir, *_):
    for flair in Path(bids_dir).glob("sub-*/anat/*_FLAIR.nii.gz"):
        subject = flair.parents[1].name
        t1, t1c, t2 = (
            flair.with_name(f"{subject}_{n}.nii.gz") for n in ("T1w", "ce-gad_T1w", "T2w")
        )
        assert t1.exists()
        assert t2.exists()
        (folder := Path(output_dir, subject, "anat")).mkdir(parents=True)
        tumour(flair, t1c, folder / f"{subject}_dseg.nii.gz")


def deepisles(*words):
    given = dict(zip(words[::2], words[1::2], strict=True))
    trace, adc, flair = (
        Path("/app/data", given[f"--{n}_file_name"]) for n in ("dwi", "adc", "flair")
    )
    assert flair.exists()
    stroke(trace, adc, "/app/data/results/lesion_msk.nii.gz")


def isles(in_dir, out_dir):
    import SimpleITK as sitk

    (trace_path,) = Path(in_dir, "images/dwi-brain-mri").glob("*.mha")
    (_,) = Path(in_dir, "images/adc-brain-mri").glob("*.mha")
    (_,) = Path(in_dir).glob("*adc-mri-parameters.json")
    trace = sitk.ReadImage(trace_path)
    values = sitk.GetArrayFromImage(trace)
    out = Path(out_dir, "images/stroke-lesion-segmentation", trace_path.name)
    out.parent.mkdir(parents=True)
    sitk.WriteImage(trace > 1.8 * float(np.median(values[values > 0])), out)
    Path(out_dir, "results.json").write_text("[]")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])

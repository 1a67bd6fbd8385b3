import shutil
import subprocess
import sys

import pytest

import bidsgate
from bidsgate.baseline import main
from bidsgate.metrics import dice
from bidsgate.storage.images import read_grid, read_values
from tests.phantoms import phantom, write_dataset

PATIENT = {"lesions": 5, "flair_slice_mm": 4}


@pytest.fixture
def bids(tmp_path):
    return write_dataset(tmp_path / "raw [é] data", ("01", "02"), **PATIENT)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def run(*words):
    return main([str(word) for word in words])


def written(out):
    return sorted(path.name for path in out.rglob("*.nii.gz"))


def test_the_dataset_its_truth_and_the_masks_are_valid_bids(tmp_path, out):
    bids = write_dataset(tmp_path / "bids", 1, ("a", "b"), masks=True, **PATIENT)
    subprocess.run(["bidsgate-baseline", bids, out, "participant"], check=True)
    assert written(out) == ["sub-01_ses-a_label-L_mask.nii.gz", "sub-01_ses-b_label-L_mask.nii.gz"]
    mask = read_values(out / "sub-01/ses-a/anat/sub-01_ses-a_label-L_mask.nii.gz")
    assert mask.grid.matches(read_grid(bids / "sub-01/ses-a/anat/sub-01_ses-a_FLAIR.nii.gz"))
    assert dice(mask.data, phantom(1, **PATIENT).lesions.data) > 0.7
    for root in (bids, bids / "derivatives/phantom", out):
        checked = subprocess.run(["bids-validator-deno", root], capture_output=True, text=True)
        assert checked.returncode == 0, checked.stdout


def test_both_forms_and_any_number_of_threads_write_the_same_bytes(bids, out):
    assert run(bids, out, "participant", "--n-cpus", 2, "--skip_bids_validator") == 0
    stem, single = bids / "sub-02/anat/sub-02", out / "new/mask.nii.gz"
    assert run("--flair", f"{stem}_FLAIR.nii.gz", f"--t1={stem}_T1w.nii.gz", "--out", single) == 0
    assert single.read_bytes() == (out / "sub-02/anat/sub-02_label-L_mask.nii.gz").read_bytes()


def test_a_rerun_leaves_one_result_for_each_selected_scan(bids, out):
    assert run(bids, out, "participant", "--participant-label", "sub-02", "02") == 0
    assert written(out) == ["sub-02_label-L_mask.nii.gz"]
    assert run(bids, out, "participant", "--participant_label", "02", "--probability") == 0
    assert written(out) == ["sub-02_label-L_probseg.nii.gz"]


@pytest.mark.parametrize(
    ("names", "bases"),
    [
        (["FLAIR"], ["sub-01"]),
        (["acq-a_T1w", "acq-b_FLAIR"], ["sub-01_acq-a"]),
        (["run-1_T1w", "run-1_FLAIR", "run-2_FLAIR"], ["sub-01_run-1", "sub-01_run-2"]),
        (["T1w", "ce-gd_T1w", "acq-b_FLAIR"], ["sub-01"]),
        (["run-1_T1w", "run-2_T1w", "acq-b_run-02_FLAIR"], ["sub-01_run-2"]),
        (["T1w", "part-mag_FLAIR", "part-phase_FLAIR"], ["sub-01"]),
    ],
)
def test_masks_are_named_after_their_scans(bids, out, tmp_path, names, bases):
    source = (bids / "sub-01/anat").rename(tmp_path / "source")
    (bids / "sub-01/anat").mkdir()
    for name in names:
        image = source / f"sub-01_{name.rpartition('_')[2]}.nii.gz"
        shutil.copy(image, bids / f"sub-01/anat/sub-01_{name}.nii.gz")
    assert run(bids, out, "participant", "--participant_label", "01") == 0
    assert written(out) == [f"{base}_label-L_mask.nii.gz" for base in bases]


@pytest.mark.parametrize("cause", ["cut off", "no FLAIR"])
def test_a_bad_scan_loses_its_old_mask_and_stops_no_other(bids, out, capsys, cause):
    assert run(bids, out, "participant", "--participant_label", "01") == 0
    flair = bids / "sub-01/anat/sub-01_FLAIR.nii.gz"
    if cause == "cut off":
        flair.write_bytes(flair.read_bytes()[:5000])
    else:
        flair.unlink()
    assert run(bids, out, "participant") == 65
    assert written(out) == ["sub-02_label-L_mask.nii.gz"]
    (line,) = capsys.readouterr().err.splitlines()
    assert "sub-01" in line
    assert cause in line


@pytest.mark.parametrize(
    ("template", "code"),
    [
        ("{bids} {out} group", 17),
        ("{bids} {out} participant --participant_label 01 09", 18),
        ("{bids} {out} participant --session_label 1", 18),
        ("{bids} {out}", 64),
        ("{bids} {out} participant --threshold nan", 64),
        ("{bids} {out} participant --nprocs 0", 64),
        ("--flair {flair} --out {out}/mask.mgz", 64),
        ("{out}/absent {out} participant", 66),
        ("{bids} {bids} participant", 73),
        ("--flair {flair} --out {flair}", 73),
    ],
)
def test_misuse_has_its_exit_code_and_writes_nothing(bids, out, template, code):
    before = {path: path.read_bytes() for path in bids.rglob("*.*")}
    flair = bids / "sub-01/anat/sub-01_FLAIR.nii.gz"
    assert run(*(w.format(bids=bids, out=out, flair=flair) for w in template.split())) == code
    assert before == {path: path.read_bytes() for path in bids.rglob("*.*")}
    assert not out.exists()


def test_the_version_is_the_packages(capsys):
    with pytest.raises(SystemExit, match="0"):
        run("--version")
    assert capsys.readouterr().out == f"bidsgate-baseline {bidsgate.__version__}\n"


def test_it_imports_neither_slow_libraries_nor_the_gates_anatomy():
    code = "import sys, bidsgate.baseline.app; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "bidsgate.baseline.segment" in loaded
    assert not loaded & {"bids", "SimpleITK", "pydantic", "bidsgate.imaging.anatomy"}

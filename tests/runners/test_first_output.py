"""An output that the group level could not score stops the run at its start."""

import logging

import nibabel as nib
import numpy as np
import pytest

from bidsgate.engine.registry import experiment
from bidsgate.errors import UsageError
from tests.runners.bench import COUNT, calls, cohort, run_all


@pytest.fixture
def three(bench, tmp_path):
    labels = np.zeros((12, 10, 8), np.float32)
    labels[2:5, 2:5, 2:5], labels[5:7, 2:5, 2:5] = 1, 2
    for name, data in {"labels": labels, "mask": labels > 1, "bad": labels * 70.3}.items():
        nib.save(nib.Nifti1Image(np.float32(data), np.eye(4)), f"{name}.nii.gz")
    return cohort(tmp_path)


def run(three, cmd, name="lesions", options=None, **reading):
    scoring = {name: experiment(name).scoring.pick(reading)}
    return run_all(three, f"{COUNT}; {cmd}", scoring=scoring, **options or {})


def copies(*names):
    return "; ".join(f"cp mask.nii.gz {{out_dir}}/{name}.nii.gz" for name in names)


@pytest.mark.parametrize(
    ("cmd", "option", "runs"),
    [
        ("cp labels.nii.gz {out}", "--pred-label", 1),
        (copies("a", "b"), "--tool-output", 1),
        ("echo 12 > {out}", "--experiments .*rescan", 1),
        ("cp bad.nii.gz {out}", "--threshold", 2),
        (": {out}; " + copies("seg"), "--tool-output", 2),
    ],
)
def test_it_stops_and_names_the_option(three, cmd, option, runs):
    with pytest.raises(UsageError, match=option):
        run(three, cmd)
    assert len(calls()) == runs


def test_a_pipeline_keeps_its_kind_until_another_is_stated(three):
    run(three, "cp mask.nii.gz {out}", "rescan")
    with pytest.raises(UsageError, match="--tool-kind labels"):
        run(three, "cp labels.nii.gz {out}", "rescan")
    assert run(three, "cp labels.nii.gz {out}", "rescan", {"pipeline": "other"}) == []
    assert run(three, "cp labels.nii.gz {out}", "rescan", tool_kind="labels") == []
    assert run(three, "cp labels.nii.gz {out}", "rescan") == []


def test_the_option_settles_it_and_the_kind_is_said(three, caplog):
    caplog.set_level(logging.INFO, "bidsgate")
    assert run(three, "cp labels.nii.gz {out}", pred_label=[2]) == []
    assert "read as a lesion mask" in caplog.text
    assert run(three, "cp labels.nii.gz {out}", "rescan") == []
    assert "read as a label map" in caplog.text
    assert run(three, copies("lesion_mask", "lesion_prob", "brain_mask")) == []


@pytest.mark.parametrize("fault", ["cp bad.nii.gz {out}", "exit 1", copies("other")])
def test_one_bad_scan_stops_no_other(three, fault):
    run(three, f"case {{base}} in sub-01*) {fault};; *) cp mask.nii.gz {{out}};; esac")
    assert len(calls()) == 6

"""Cases of another datatype: 4D runs, with their anatomy, field maps and events."""

import json

import nibabel as nib
import numpy as np

from bidsgate.settings.common import Selection
from bidsgate.settings.inputs import Inputs
from bidsgate.storage.bids import find_scans
from bidsgate.storage.cases import CaseWriter
from bidsgate.storage.companions import missing_field_sources
from bidsgate.storage.layout import Layout
from tests.app.helpers import read, validator_errors

BOLD = Inputs(
    datatype="func", main=("bold",), per_run=True, companions=("anat/*", "fmap/*", "func/sbref")
)
RUNS = [f"ses-2/func/sub-1_ses-2_task-a_run-{run}_echo-{e}_bold" for run in (1, 2) for e in (1, 2)]


def write(root, name, **metadata):
    path = root / "sub-1" / f"{name}.nii.gz"
    path.parent.mkdir(parents=True, exist_ok=True)
    image = nib.Nifti1Image(np.ones((4, 4, 4, 5)[: 3 + ("bold" in name)], "i2"), np.eye(4))
    image.header.set_xyzt_units("mm", "sec")
    image.to_filename(path)
    path.with_name(path.name.replace(".nii.gz", ".json")).write_text(json.dumps(metadata))


def test_each_run_is_a_valid_subject_whose_links_lead_to_its_own_files(tmp_path):
    (root := tmp_path / "bids").mkdir()
    (root / "task-a_bold.json").write_text('{"TaskName": "a", "RepetitionTime": 1}')
    for number, name in enumerate(RUNS):
        write(root, name, EchoTime=0.01 + 0.01 * (number % 2), B0FieldSource="b0")
    write(root, "ses-2/func/sub-1_ses-2_task-a_run-2_echo-1_sbref", EchoTime=0.01)
    write(root, "ses-1/anat/sub-1_ses-1_T1w")
    intended = [f"{name}.nii.gz" for name in RUNS[:3]] + [f"bids::sub-1/{RUNS[3]}.nii.gz"]
    times = {"EchoTime1": 0.004, "EchoTime2": 0.006, "B0FieldIdentifier": "b0"}
    write(root, "ses-2/fmap/sub-1_ses-2_phasediff", IntendedFor=intended, **times)
    write(root, "ses-2/fmap/sub-1_ses-2_magnitude1")

    first, second = find_scans(root, Selection(skip_bids_validator=True), [BOLD])
    assert list(second.paths) == ["echo-1_bold", "echo-2_bold"]
    assert (len(first.companions), len(second.companions)) == (3, 4)
    layout = Layout.app(tmp_path / "out")
    events = (["onset", "duration"], [{"onset": 1, "duration": 2}])
    writer = CaseWriter(layout, second, "x", layout.top)
    case = writer.case_of_files("null", second.paths, {"events": events})

    subject = "sub-1ses2taskarun2xnull"
    assert (case.subject, case.images["echo-2_bold"].shape) == (subject, (4, 4, 4, 5))
    assert [len(case.with_suffix(s)) for s in ("bold", "events", "T1w")] == [2, 1, 1]
    run = f"ses-2/func/{subject}_ses-2_task-a_run-2"
    field_map = read(layout.cases / subject / f"ses-2/fmap/{subject}_ses-2_phasediff.json")
    assert field_map["IntendedFor"] == [
        f"{run}_echo-1_bold.nii.gz",
        f"bids::{subject}/{run}_echo-2_bold.nii.gz",
    ]
    assert read(layout.cases / subject / f"{run}_echo-1_bold.json")["B0FieldSource"] == "b0"
    (layout.cases / "dataset_description.json").write_text('{"Name":"x","BIDSVersion":"1.10.0"}')
    assert validator_errors(layout.cases) == []


def test_field_maps_linked_by_identifier_come_from_any_datatype_and_the_nearest_visit(tmp_path):
    (root := tmp_path / "bids").mkdir()
    timing = {"RepetitionTime": 1, "PhaseEncodingDirection": "j", "TotalReadoutTime": 0.05}
    (root / "task-a_bold.json").write_text(json.dumps({"TaskName": "a", **timing}))
    write(root, "ses-3/func/sub-1_ses-3_task-a_dir-AP_bold", B0FieldSource=["pair", "b0", "gone"])
    write(root, "ses-3/func/sub-1_ses-3_task-a_dir-PA_bold", B0FieldIdentifier="pair")
    write(root, "ses-3/func/sub-1_ses-3_task-a_dir-PA_sbref", B0FieldIdentifier="pair")
    write(root, "ses-3/func/sub-1_ses-3_task-a_dir-LR_sbref", B0FieldIdentifier="other")
    for visit in (1, 2):
        stem = f"ses-{visit}/fmap/sub-1_ses-{visit}"
        write(root, f"{stem}_phasediff", B0FieldIdentifier="b0", EchoTime1=0.004, EchoTime2=0.006)
        write(root, f"{stem}_magnitude1")

    scan, _ = find_scans(root, Selection(skip_bids_validator=True), [BOLD])
    assert missing_field_sources(scan) == ["gone"]
    layout = Layout.app(tmp_path / "out")
    case = CaseWriter(layout, scan, "x", layout.top).case_of_files("null", scan.paths)
    images = [each.path for each in case.companions if each.path.endswith(".nii.gz")]
    assert sorted(path.rpartition("xnull_")[2] for path in images) == [
        "ses-2_magnitude1.nii.gz",
        "ses-2_phasediff.nii.gz",
        "ses-3_acq-taska_dir-PA_epi.nii.gz",
        "ses-3_task-a_dir-PA_sbref.nii.gz",
    ]
    assert read(*layout.cases.glob("*/ses-3/fmap/*_epi.json"))["B0FieldIdentifier"] == "pair"

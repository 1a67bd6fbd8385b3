"""Which files make a scan. Only names matter here, so the images are a few bytes."""

import json
import subprocess
import sys

import pytest

from bidsgate.errors import DataError, InvalidDatasetError
from bidsgate.settings.common import Selection
from bidsgate.storage import validation
from bidsgate.storage.bids import find_scans
from tests.phantoms import write_dataset


def dataset(root, *names):
    root.mkdir(exist_ok=True)
    (root / "dataset_description.json").write_text('{"Name": "x", "BIDSVersion": "1.10.0"}')
    for name in names:
        folders = [part for part in name.split("_")[:2] if part.startswith(("sub-", "ses-"))]
        path = root.joinpath(*folders, "anat", name if "." in name else f"{name}.nii.gz")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"image")
    return root


def found(root, **options):
    scans = find_scans(root, Selection(**{"skip_bids_validator": True, **options}))
    return {
        scan.name.base: scan.problem or sorted(p.name.split(".")[0] for p in scan.paths.values())
        for scan in scans
    }


@pytest.mark.parametrize(
    ("base", "names"),
    [
        ("sub-1", ["sub-1_FLAIR"]),
        ("sub-1", ["sub-1_T1w"]),
        ("sub-a+b", ["sub-a+b_T1w"]),
        ("sub-1_acq-mprage", ["sub-1_acq-mprage_T1w", "sub-1_acq-tse_run-2_FLAIR.nii"]),
        (
            "sub-1_ses-a",
            ["sub-1_ses-a_T1w", "sub-1_ses-a_FLAIR", "sub-1_ses-a_T2w", "sub-1_ses-a_PDw"],
        ),
    ],
)
def test_a_visits_images_are_one_scan(tmp_path, base, names):
    assert found(dataset(tmp_path, *names)) == {base: sorted(n.split(".")[0] for n in names)}


def test_runs_pair_up_whatever_their_padding(tmp_path):
    names = (
        "sub-1_run-01_T1w",
        "sub-1_run-02_T1w",
        "sub-1_acq-x_run-1_FLAIR",
        "sub-1_acq-x_run-2_FLAIR",
    )
    assert found(dataset(tmp_path, *names)) == {
        "sub-1_run-01": [names[2], names[0]],
        "sub-1_run-02": [names[3], names[1]],
    }


def test_phase_images_are_left_out(tmp_path):
    names = ("sub-1_part-mag_T1w", "sub-1_part-phase_T1w", "sub-1_ce-gad_T1w", "sub-1_FLAIR")
    assert found(dataset(tmp_path, *names)) == {"sub-1_part-mag": [names[3], names[2], names[0]]}


def test_an_ambiguity_is_named_and_a_filter_settles_it(tmp_path):
    root = dataset(tmp_path / "b", "sub-1_T1w", "sub-1_acq-fast_T1w", "sub-1_FLAIR", "sub-2_T1w")
    scans = found(root)
    assert scans["sub-2"] == ["sub-2_T1w"]
    assert all(words in str(scans["sub-1"]) for words in ("acq-fast_T1w", "--bids-filter-file"))
    (filters := tmp_path / "filter.json").write_text('{"t1w": {"acquisition": null}, "bold": {}}')
    assert found(root, bids_filter_file=filters)["sub-1"] == ["sub-1_FLAIR", "sub-1_T1w"]
    filters.write_text('{"t1w": {"aquisition": "fast"}}')
    with pytest.raises(DataError, match="aquisition"):
        found(root, bids_filter_file=filters)


def test_metadata_is_inherited(tmp_path):
    root = dataset(tmp_path, "sub-1_run-01_T1w")
    sidecars = {
        "T1w.json": {"A": "root", "B": "root", "C": "root"},
        "acq-other_T1w.json": {"A": "another acquisition"},
        "FLAIR.json": {"A": "another suffix"},
        "sub-1/sub-1_T1w.json": {"B": "subject", "C": "subject"},
        "sub-1/anat/sub-1_run-1_T1w.json": {"C": "image"},
    }
    for name, content in sidecars.items():
        (root / name).write_text(json.dumps(content))
    (scan,) = find_scans(root, Selection(skip_bids_validator=True))
    assert scan.metadata == {"T1w": {"A": "root", "B": "subject", "C": "image"}}


@pytest.mark.parametrize("full", [True, False])
def test_validation_refuses_a_subject_or_the_dataset(tmp_path, monkeypatch, full):
    if not full:
        monkeypatch.setattr(validation, "find_spec", lambda name: None)
    root = dataset(tmp_path, "sub-1_T1w", "sub-1_flair", "sub-2_T1w", "sub-3_t1")
    scans = found(root, skip_bids_validator=False)
    assert scans["sub-2"] == ["sub-2_T1w"]
    assert "sub-1_flair.nii.gz" in str(scans["sub-1"])
    assert isinstance(scans["sub-3"], InvalidDatasetError)
    (root / "notes.txt").write_text("stray")
    with pytest.raises(InvalidDatasetError, match=r"notes\.txt"):
        found(root, skip_bids_validator=False, participant_label="2")
    (root / ".bidsignore").write_text("*.txt\n")
    assert found(root, skip_bids_validator=False, participant_label="2") == {"sub-2": ["sub-2_T1w"]}


def test_what_bidsgate_does_not_read_refuses_no_scan(tmp_path):
    root = dataset(tmp_path, "sub-1_T1w", "sub-2_FLAIR")
    (root / "FLAIR.json").write_text("{}")
    (func := root / "sub-1/func").mkdir()
    (func / "sub-1_task-a_bold.nii.gz").symlink_to("not fetched")
    (func / "sub-1_task-b_bold.nii.gz").write_text("has no sidecar")
    assert found(root, participant_label="1", skip_bids_validator=False) == {"sub-1": ["sub-1_T1w"]}


def test_other_subjects_are_never_looked_into(tmp_path):
    root = dataset(tmp_path, "sub-1_T1w", "sub-10_T1w", "sub-2_T1w")
    touched = []
    events = ("open", "os.listdir", "os.scandir", "os.symlink")
    watching = [True]
    sys.addaudithook(lambda e, a: watching and e in events and touched.append(str(a[0])))
    scans = found(root, participant_label="1", skip_bids_validator=False)
    watching.clear()
    assert list(scans) == ["sub-1"]
    assert any("sub-1/anat" in path for path in touched)
    assert not [path for path in touched if "sub-2" in path or "sub-10" in path]


def test_a_converters_copies_are_not_scans(tmp_path):
    root = dataset(tmp_path, "sub-1_T1w", "sub-2_T1w")
    dataset(root / "tmp_dcm2bids", "sub-1_T1w", "sub-2_T1w")
    assert found(root, participant_label="1") == {"sub-1": ["sub-1_T1w"]}


def test_a_visit_whose_only_image_is_misnamed_does_not_vanish(tmp_path, monkeypatch):
    monkeypatch.setattr(validation, "find_spec", lambda name: None)
    root = dataset(tmp_path, "sub-1_ses-a_T1w", "sub-1_ses-b_t1", "sub-2_ses-b_t1")
    scans = found(root, skip_bids_validator=False)
    assert list(scans) == ["sub-1_ses-a", "sub-1_ses-b", "sub-2_ses-b"]
    assert isinstance(scans["sub-1_ses-b"], InvalidDatasetError)
    assert list(found(root, skip_bids_validator=False, session_label="a")) == ["sub-1_ses-a"]


def test_a_filter_that_matches_nothing_does_not_leave_the_other_image_alone(tmp_path):
    names = ("sub-1_acq-3d_FLAIR", "sub-1_T1w", "sub-2_acq-2d_FLAIR", "sub-2_T1w", "sub-3_T1w")
    (filters := tmp_path / "filter.json").write_text('{"flair": {"acquisition": "3d"}}')
    scans = found(dataset(tmp_path / "b", *names), bids_filter_file=filters)
    assert (scans["sub-1"], scans["sub-3"]) == (sorted(names[:2]), ["sub-3_T1w"])
    assert "none of its FLAIR" in str(scans["sub-2"])


def test_a_filter_that_names_a_session_leaves_the_others_out(tmp_path):
    names = [f"sub-1_ses-{s}_{m}" for s in (1, 2) for m in ("T1w", "FLAIR")] + ["sub-2_ses-1_FLAIR"]
    root, filters = dataset(tmp_path / "b", *names), tmp_path / "filter.json"
    for session in ('"2"', "2", '"ses-2"', '["2"]'):
        filters.write_text(f'{{"t1w": {{"session": {session}}}}}')
        assert found(root, bids_filter_file=filters) == {"sub-1_ses-2": sorted(names[2:4])}


def test_a_subject_without_sessions_is_in_every_session(tmp_path):
    root = dataset(tmp_path, "sub-1_ses-a_T1w", "sub-1_ses-b_T1w", "sub-2_T1w")
    assert list(found(root, session_label="a")) == ["sub-1_ses-a", "sub-2"]


@pytest.mark.parametrize("line", ["*space-MNI*", "**/anat/*_space-*", "/sub-1/anat/*FLAIR.nii.gz"])
def test_ignored_files_are_not_used(tmp_path, line):
    root = dataset(tmp_path, "sub-1_T1w", "sub-1_space-MNI_FLAIR")
    assert "different spaces" in str(found(root)["sub-1"])
    (root / ".bidsignore").write_text(f"# copies\n{line}\n")
    assert found(root) == {"sub-1": ["sub-1_T1w"]}


def test_a_derivatives_native_image_is_used_under_a_raw_name(tmp_path):
    names = ("sub-1_desc-preproc_T1w", "sub-1_space-MNI152NLin2009cAsym_desc-preproc_T1w")
    assert found(dataset(tmp_path, *names)) == {"sub-1": [names[0]]}
    assert "ambiguous" in str(found(dataset(tmp_path, "sub-1_desc-other_T1w"))["sub-1"])


@pytest.mark.parametrize(
    "text",
    [
        "sub-1\n3\n",
        "participant_id\nsub-1\nsub-3\n",
        "age\tparticipant_id\tsex\n31\tsub-1\tF\n\n2\tsub-3\tM\n",
        '\ufeff"Participant_ID";"age"\r\n"sub-1";"2"\r\n"sub-3";"2"\r\n',
    ],
)
def test_labels_come_from_a_list_or_a_table(tmp_path, text):
    root = dataset(tmp_path / "b", "sub-1_T1w", "sub-2_T1w", "sub-3_T1w")
    (listed := tmp_path / "participants.tsv").write_text(text)
    assert list(found(root, participant_label=str(listed))) == ["sub-1", "sub-3"]


def test_a_validator_that_cannot_start_leaves_the_names_to_check(tmp_path, monkeypatch):
    monkeypatch.setattr(validation.sys, "executable", "false")
    scans = found(dataset(tmp_path, "sub-1_T1w", "sub-2_t1"), skip_bids_validator=False)
    assert scans["sub-1"] == ["sub-1_T1w"]
    assert isinstance(scans["sub-2"], InvalidDatasetError)


def test_a_scans_rank_does_not_depend_on_the_selection(tmp_path):
    root = dataset(tmp_path, "sub-1_ses-a_T1w", "sub-1_ses-b_T1w", "sub-2_ses-a_T1w", "sub-3_T1w")
    ranks = {s.name.base: s.rank for s in find_scans(root, Selection(skip_bids_validator=True))}
    assert sorted(ranks.values()) == [0, 1, 2, 3]
    one = Selection(participant_label="1", session_label="b", skip_bids_validator=True)
    assert [scan.rank for scan in find_scans(root, one)] == [ranks["sub-1_ses-b"]]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_valid_dataset_is_accepted_under_a_limit_on_address_space(tmp_path):
    """The validator's runtime reserves far more than it uses, and cannot start."""
    bids = write_dataset(tmp_path / "bids")
    command = 'ulimit -v 16000000 && bidsgate "$0" "$1" participant --dry-run'
    assert subprocess.run(["sh", "-c", command, bids, tmp_path / "out"]).returncode == 0

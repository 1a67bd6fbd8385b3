import contextlib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidsgate.errors import BidsgateError, DataError, MissingInputError
from bidsgate.results.cases import Name
from bidsgate.settings.prediction import PredictionSettings
from bidsgate.storage import datasets
from bidsgate.storage.files import file_stem
from bidsgate.storage.layout import Layout
from bidsgate.storage.patterns import Pattern

VISIT = Name(subject="sub-1", session="ses-2", base="sub-1_ses-2_run-01")
PLAIN = Name(subject="sub-1", base="sub-1")


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root / names[0]


def test_one_pattern_serves_scans_with_and_without_visits(tmp_path):
    pattern = Pattern(f"{tmp_path}/{{subject}}/{{session}}/{{subject}}_{{session}}_*.nii", "pred")
    assert touch(tmp_path, "sub-1/ses-2/sub-1_ses-2_mask.nii") == pattern.find(VISIT)
    assert touch(tmp_path, "sub-1/sub-1_mask.nii") == pattern.find(PLAIN)


def test_a_folder_is_searched_by_entities(tmp_path):
    others = (
        "sub-10_ses-2_run-1",
        "sub-1_ses-1_run-1",
        "sub-1_ses-2_run-2",
        "sub-1xclean_ses-2",
        "sub-1",
    )
    wanted = touch(tmp_path, "x/sub-1_ses-2_run-1_seg.mgz", *(f"x/{n}_seg.mgz" for n in others))
    assert Pattern(str(tmp_path), "pred").find(VISIT) == wanted


def test_entities_may_be_in_folder_names(tmp_path):
    wanted = touch(tmp_path, "sub-1/ses-2/seg.mgz", "sub-1/ses-1/seg.mgz")
    assert Pattern(str(tmp_path), "pred").find(VISIT) == wanted


def test_each_option_takes_its_own_kind_and_rivals_are_named(tmp_path):
    names = (
        "sub-1_desc-brain_mask.nii",
        "sub-1_label-L_mask.nii",
        "sub-1_dseg.nii",
        "sub-1_T1w.nii",
    )
    touch(tmp_path, *names)
    for option, name in zip(("mask", "pred", "dseg"), names, strict=False):
        assert Pattern(str(tmp_path), option).find(PLAIN).name == name
    touch(tmp_path, "sub-1_label-L_probseg.nii")
    assert Pattern(str(tmp_path), "pred").find(PLAIN).name == names[1]
    touch(tmp_path, "sub-1_label-lesion_mask.nii")
    with pytest.raises(DataError, match=r"label-L_mask.*label-lesion_mask.*--tool-output"):
        Pattern(str(tmp_path), "pred").find(PLAIN)


@pytest.mark.parametrize("option", ["lesion_mask", "wm_mask"])
def test_a_brain_mask_does_not_stand_in_for_an_absent_mask(tmp_path, option):
    touch(tmp_path, "sub-2_label-L_mask.nii", "sub-1_desc-brain_mask.nii")
    with pytest.raises(MissingInputError):
        Pattern(str(tmp_path), option).find(PLAIN)


PIECES = st.sampled_from(
    [*"{}*/[]?.\\ \0é'\"", "{base}", "{subject}", "{session}", "{x}", "x" * 300]
)


@settings(max_examples=400)
@given(st.lists(PIECES | st.text(max_size=3), max_size=8).map("".join))
def test_any_pattern_finds_a_file_or_says_why_not(tmp_path_factory, text):
    root = tmp_path_factory.getbasetemp() / "patterns"
    touch(root, "sub-1.nii")
    with contextlib.suppress(BidsgateError):
        assert Pattern(f"{root}/{text.replace('..', '.')}", "pred").find(PLAIN).exists()


@given(st.text(), st.text())
def test_names_become_distinct_plain_file_names(first, second):
    stem = file_stem(first)
    assert stem[0] not in ".-"
    assert not set(stem) & set("/\\<>=*? \0")
    assert (stem == file_stem(second)) == (first == second)


@pytest.mark.parametrize("text", ["derivatives", "derivatives/*/{subject}/anat/*.nii.gz"])
def test_the_truth_is_not_taken_for_a_prediction(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    datasets.create(Layout.injected(tmp_path))
    truth = touch(Path("derivatives/bidsgate"), "sub-1/anat/sub-1_desc-lesions_dseg.nii.gz")
    with pytest.raises(MissingInputError):
        Pattern(text, "pred").find(PLAIN)
    wanted = touch(Path("derivatives/tool"), "sub-1/anat/sub-1_seg.nii.gz")
    assert Pattern(text, "pred").find(PLAIN) == wanted
    for named in ("derivatives/bidsgate", "derivatives/bidsgate/{subject}/*/*dseg.nii.gz"):
        assert Pattern(named, "pred").find(PLAIN) == truth


def test_a_star_matches_no_other_scans_file_and_no_sidecar(tmp_path):
    folder = tmp_path / "run-7"
    touch(folder, "sub-10_ses-2_mask.nii", "sub-1_ses-1_mask.nii")
    pattern = Pattern(f"{folder}/{{subject}}*", "mask")
    with pytest.raises(MissingInputError):
        pattern.find(VISIT)
    assert touch(folder, "sub-1_ses-2_mask.nii", "sub-1_ses-2_mask.json") == pattern.find(VISIT)
    first_visit = Pattern(f"{folder}/{{subject}}_ses-1_*", "mask")
    assert first_visit.find(VISIT).name == "sub-1_ses-1_mask.nii"


def test_fmripreps_folder_gives_the_mask_in_the_scans_own_space(tmp_path):
    touch(
        tmp_path / "sub-1",
        "anat/sub-1_space-MNI152NLin2009cAsym_desc-brain_mask.nii.gz",
        "func/sub-1_task-rest_space-T1w_desc-brain_mask.nii.gz",
        "anat/sub-1_label-WM_probseg.nii.gz",
    )
    with pytest.raises(MissingInputError):
        Pattern(str(tmp_path), "mask").find(PLAIN)
    wanted = touch(tmp_path, "sub-1/anat/sub-1_desc-brain_mask.nii.gz")
    assert Pattern(str(tmp_path), "mask").find(PLAIN) == wanted


def test_subjects_may_be_linked_into_a_folder(tmp_path):
    target = touch(tmp_path, "work/3f/anat/seg.nii").parents[1]
    (tmp_path / "pred").mkdir()
    (tmp_path / "pred/sub-1").symlink_to(target)
    (target / "latest").symlink_to("anat")
    assert Pattern(str(tmp_path / "pred"), "pred").find(PLAIN).parts[-3:-1] == ("sub-1", "anat")


@pytest.mark.parametrize("subject", ["sub-01xclean", "sub-01xlesions", "sub-prob1xclean"])
@pytest.mark.parametrize(("kind", "name"), [("lesions", "wmh"), ("structure", "seg")])
def test_a_cases_own_name_does_not_choose_among_its_files(tmp_path, subject, kind, name):
    touch(tmp_path, *(f"{subject}_{each}.nii" for each in ("wmh", "wmh_prob", "seg")))
    pattern = Pattern(str(tmp_path), "pred", PredictionSettings(tool_kind=kind))
    assert pattern.find(Name(subject=subject, base=subject)).name == f"{subject}_{name}.nii"


@pytest.mark.parametrize("name", ["desc-brain_mask", "brainmask", "label-WM_probseg"])
def test_anatomy_does_not_stand_in_for_absent_lesions(tmp_path, name):
    touch(tmp_path, f"sub-1xlesions_{name}.nii")
    pattern = Pattern(str(tmp_path), "pred", PredictionSettings(tool_kind="lesions"))
    with pytest.raises(MissingInputError, match="marks no lesions"):
        pattern.find(Name(subject="sub-1xlesions", base="sub-1xlesions"))

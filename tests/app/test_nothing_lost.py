"""Inputs are never written to, and nothing stale is ever scored."""

import os
import shutil

import pytest

from tests.app.helpers import ONLY, QUICK, one_voxel_each, perfect, predict, read, run, score, tree


@pytest.mark.parametrize("output", ["bids", "link", "bids/sub-01", "link/out", "bids/derivatives"])
def test_the_input_is_never_the_output(bids, tmp_path, output):
    (tmp_path / "link").symlink_to(bids)
    before = tree(bids)
    assert run(bids, tmp_path / output, "participant", ONLY, "--overwrite") == 73
    assert run("inject-lesions", bids, "--out", tmp_path / output, "--overwrite") == 73
    assert tree(bids) == before


def test_its_derivatives_folder_is_fine_and_is_not_read_back(made, bids):
    for _ in range(2):
        assert run(bids, bids / "derivatives/gate", "participant", ONLY, QUICK) == 0
    assert tree(bids / "derivatives/gate") == tree(made / "out")


@pytest.mark.parametrize("described", [True, False])
def test_another_dataset_is_not_overwritten(made, bids, described):
    if not described:
        (bids / "dataset_description.json").unlink()
    before = tree(bids / "sub-01"), (bids / "README").read_text()
    assert run("inject-lesions", made / "bids", "--out", bids, "--overwrite", QUICK) == 73
    assert (tree(bids / "sub-01"), (bids / "README").read_text()) == before


def test_the_users_own_files_in_the_output_stay(made, tmp_path):
    for name in ("README", ".bidsignore"):
        (tmp_path / name).write_text("mine\n")
    assert run(made / "bids", tmp_path, "participant", ONLY, "--subject", "01", QUICK) == 0
    assert (tmp_path / "README").read_text() == "mine\n"
    assert (tmp_path / ".bidsignore").read_text().startswith("mine\n*.html")


@pytest.mark.parametrize("change", [("--seed", 1), ("--n", 3), ("--flair-contrast", 0.3)])
def test_different_cases_are_not_replaced(made, out, capsys, change):
    assert run(made / "bids", out, "participant", ONLY, QUICK, *change) == 73
    assert "--overwrite" in capsys.readouterr().err
    assert tree(out) == tree(made / "out")


def test_nor_are_cases_of_a_source_that_has_changed(made, bids, out, capsys):
    shutil.copy(bids / "sub-02/anat/sub-02_T1w.nii.gz", bids / "sub-01/anat/sub-01_T1w.nii.gz")
    assert run(bids, out, "participant", ONLY, QUICK) == 73
    assert "T1w file" in capsys.readouterr().err
    assert tree(out) == tree(made / "out")


def test_nor_are_lesion_cases_by_atrophy(made, tmp_path):
    common = (made / "bids", "--out", tmp_path, "--subject", "01", QUICK)
    assert run("inject-lesions", *common) == 0
    before = tree(tmp_path)
    assert run("inject-atrophy", *common) == 73
    assert tree(tmp_path) == before
    assert run("inject-atrophy", *common, "--overwrite") == 0
    assert not list(tmp_path.rglob("*desc-lesions*"))


def test_old_predictions_are_not_scored_on_new_cases(made, out, tmp_path):
    pred = predict(out, tmp_path / "pred", perfect)
    again = ("--participant-label", "01", "--seed", 1, "--overwrite", QUICK)
    assert run(made / "bids", out, "participant", ONLY, *again) == 0
    code, scores = score(out, pred, tmp_path)
    assert (code, [each["subject"] for each in scores["results"]]) == (65, ["sub-02"])
    assert "run the tool again" in scores["failures"][0]["reason"]
    assert score(out, predict(out, pred, perfect), tmp_path)[1]["summary"]["recovered"] == 24


def test_cases_made_in_different_ways_are_not_pooled(made, out, tmp_path, capsys):
    again = ("--participant-label", "01", "--flair-contrast", 0.1, "--overwrite", QUICK)
    assert run(made / "bids", out, "participant", ONLY, *again) == 0
    assert run(made / "bids", out, "group", "--pred", predict(out, tmp_path / "p", perfect)) == 65
    assert "flair_contrast" in capsys.readouterr().err


def test_damaged_output_is_not_scored_and_a_rerun_mends_it(made, out, tmp_path):
    pred = predict(out, tmp_path / "pred", perfect)
    shutil.copy(
        pred / "sub-01xclean_mask.nii.gz", out / "sub-01/anat/sub-01_desc-lesions_dseg.nii.gz"
    )
    (out / "sub-02/anat/sub-02_desc-lesions_cases.json").write_text("{")
    code, scores = score(out, pred, tmp_path)
    assert (code, len(scores["failures"])) == (65, 2)
    assert run(made / "bids", out, "participant", ONLY, QUICK) == 0
    assert tree(out) == tree(made / "out")


def test_refused_scans_are_on_the_card_until_they_are_mended(made, bids, tmp_path):
    out = tmp_path / "out"
    assert run(bids, out, "participant", ONLY, QUICK, "--mask", tmp_path / "{subject}.nii") == 66
    assert run(bids, out, "group", "--pred", tmp_path) == 66
    card = read(out / "tool_segcard.json")
    assert [each["scan"] for each in card["failures"]] == ["sub-01", "sub-02"]
    assert run(bids, out, "participant", ONLY, QUICK) == 0
    differing = {name for name, _ in tree(made / "out").items() - tree(out).items()}
    assert differing == {"sub-01.html", "sub-02.html"}  # which link to the card


def test_a_subject_without_cases_fails_the_gate_unless_it_is_left_out(made, out, tmp_path):
    gate = ("group", "--pred", predict(out, tmp_path / "pred", perfect), "--require", "recovered>1")
    shutil.rmtree(out / "sub-02")
    assert run(made / "bids", out, *gate) == 1
    (failure,) = read(out / "tool_segcard.json")["failures"]
    assert (failure["scan"], "no lesions cases" in failure["reason"]) == ("sub-02", True)
    assert run(made / "bids", out, *gate, "--participant-label", "01") == 0
    (filters := tmp_path / "filter.json").write_text('{"t1w": {"subject": "01"}}')
    assert run(made / "bids", out, *gate, "--bids-filter-file", filters) == 0


def test_so_does_one_that_lacks_a_single_experiment(made, out, tmp_path):
    one = ("--experiments", "rescan", "--k", 2, "--participant-label", "01", QUICK)
    assert run(made / "bids", out, "participant", *one) == 0
    run(made / "bids", out, "group", "--pred", predict(out, tmp_path / "pred", perfect))
    failures = read(out / "tool_segcard.json")["failures"]
    absent = [(f["scan"], f["experiment"]) for f in failures if f["stage"] == "prepare"]
    assert absent == [("sub-02", "rescan")]


@pytest.mark.parametrize("mistake", [("--mask", "typo/{subject}.nii"), ("--replay", "typo")])
def test_a_failed_overwrite_deletes_nothing(made, out, mistake):
    assert run(made / "bids", out, "participant", ONLY, QUICK, "--overwrite", *mistake) == 66
    assert tree(out) == tree(made / "out")


def test_cases_of_a_source_that_broke_stay_but_are_not_scored(made, bids, out, tmp_path):
    pred = predict(out, tmp_path / "pred", perfect)
    (bids / "sub-02/anat/sub-02_T1w.nii.gz").write_text("broken")
    assert run(bids, out, "participant", ONLY, QUICK, "--overwrite") == 65
    assert tree(out / "sourcedata") == tree(made / "out/sourcedata")
    assert [each["scan"] for each in score(out, pred, tmp_path)[1]["failures"]] == ["sub-02"]


def test_predictions_count_for_the_bytes_that_they_were_made_for(made, out, tmp_path):
    def make(folder, seed):
        flags = ("--participant-label", "01", "--seed", seed, "--overwrite", QUICK)
        assert run(made / "bids", folder, "participant", ONLY, *flags) == 0

    def failed(folder, pred):
        return len(score(folder, pred, tmp_path, "--participant-label", "01")[1]["failures"])

    first = predict(out, tmp_path / "first", perfect)
    make(tmp_path / "new", 1)
    assert failed(tmp_path / "new", first) == 1
    make(out, 1)
    second = predict(out, tmp_path / "second", perfect)
    make(out, 0)
    assert (failed(out, first), failed(out, second)) == (0, 1)
    shutil.rmtree(out / "sourcedata")
    make(out, 0)
    assert failed(out, first) == 0


def test_the_cases_are_not_written_into_an_input_named_sourcedata(bids, tmp_path):
    source = bids.rename(tmp_path / "sourcedata")
    assert run(source, tmp_path, "participant", ONLY, QUICK) == 73
    assert not (source / "cases").exists()


def failed_scans(out, pred, into):
    return [each["scan"] for each in score(out, pred, into)[1]["failures"]]


def test_neither_a_new_link_nor_a_new_log_makes_an_old_prediction_new(made, out, tmp_path):
    for path in predict(out, tmp_path / "old", perfect).glob("*.gz"):
        (folder := tmp_path / "pred" / path.name.split("_")[0]).mkdir(parents=True)
        shutil.copy(path, folder / "seg.nii.gz")
    again = ("--participant-label", "01", "--seed", 1, "--overwrite", QUICK)
    assert run(made / "bids", out, "participant", ONLY, *again) == 0
    (tmp_path / "pred/sub-01xlesions/report.txt").write_text("the output exists; nothing to do")
    assert failed_scans(out, tmp_path / "pred/{base}", tmp_path) == ["sub-01"]
    shutil.copytree(tmp_path / "old", tmp_path / "links", copy_function=os.symlink)
    assert failed_scans(out, tmp_path / "links", tmp_path) == ["sub-01"]


@pytest.mark.parametrize("other", ["manual", "first_pass"])
def test_a_file_that_other_cases_pass_over_does_not_stand_in(out, tmp_path, other):
    pred = predict(out, tmp_path / "pred", one_voxel_each)
    for path in predict(out, tmp_path / "other", perfect).glob("*.gz"):
        path.rename(pred / path.name.replace("mask", other))
    assert failed_scans(out, pred, tmp_path) == []
    (pred / "sub-02xlesions_mask.nii.gz").unlink()
    assert failed_scans(out, pred, tmp_path) == ["sub-02"]


def test_a_gate_needs_the_dataset_that_it_is_to_cover(made, bids, out, tmp_path):
    gate = ("group", "--pred", predict(out, tmp_path / "pred", perfect), "--require", "recovered>1")
    assert run(made, out, *gate) == 18  # the folder above it
    (bids / "sub-02/ses-post").mkdir()
    assert run(bids, out, *gate, "--session-label", "post", "psot") == 18

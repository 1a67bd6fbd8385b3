"""Tumour and stroke tools, from their folders to a card and a verdict."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import integers

from bidsgate.engine.structures import region_dice
from bidsgate.errors import DataError
from bidsgate.storage.presets import read_preset
from tests.app.helpers import QUICK, read, run, save, voxels
from tests.channels import tools
from tests.channels.patients import BRATS, ISLES, TOOLS, patient, write_patient

REGIONS = {"WT": (1, 2, 3), "TC": (1, 3), "ET": (3,)}
PROTOCOL = ("--protocol", "brats2023-gli")
CASES = ("--experiments", "rescan", "robustness", "--k", 2, QUICK)
CASES += ("--corruptions", "affine", "ricianNoise", "--severities", 1)


def counted(first, second, labels):
    first, second = np.isin(first, labels), np.isin(second, labels)
    return 2 * (first & second).sum() / (first.sum() + second.sum())


@given(*[arrays(np.uint8, (4, 3, 2), elements=integers(0, 3))] * 2)
def test_dice_of_regions(first, second):
    present = {n: own for n, own in REGIONS.items() if np.isin([first, second], own).any()}
    expected = {name: counted(first, second, own) for name, own in present.items()}
    assert region_dice(first, second, REGIONS) == pytest.approx(expected)


@pytest.fixture(scope="module")
def bids(tmp_path_factory):
    """sub-02 has no enhancing tumour."""
    root = write_patient(tmp_path_factory.mktemp("bids"), BRATS)
    return write_patient(root, BRATS, "sub-02", enhancing=False)


@pytest.fixture(scope="module", params=["reference", "consistency"])
def cases(request, bids, tmp_path_factory):
    out = tmp_path_factory.mktemp(request.param)
    masks = ("--reference", bids / "derivatives/expert") if request.param == "reference" else ()
    assert run(bids, out, "participant", *CASES, *PROTOCOL, *masks) == 0
    return out


def card_of(bids, out, release, change=None):
    """The tool is run in this process, which is quicker."""
    (folder := out / f"pred-{release}").mkdir(exist_ok=True)
    for case in out.glob("sourcedata/cases/sub-*"):
        flair, t1c = (case / f"anat/{case.name}_{n}.nii.gz" for n in ("FLAIR", "ce-gad_T1w"))
        tools.tumour(flair, t1c, path := folder / f"{case.name}.nii.gz", release)
        if change:
            save(path, change(voxels(path)), patient()[2])
    code = run(bids, out, "group", "--pred", folder, "--pipeline", release)
    return code, out / f"{release}_segcard.json"


def test_regions_are_scored_and_a_rightly_absent_one_is_no_failure(bids, cases):
    code, card = card_of(bids, cases, "first")
    evidence = read(card)["evidence"]
    assert code == 0

    def output(case):
        return voxels(cases / f"pred-first/{case}.nii.gz")

    rescans, robustness = evidence["rescan"]["by_structure"], evidence["robustness"]
    assert set(rescans) == set(robustness["by_structure"]) == set(REGIONS)
    pair = output("sub-01xrescan1"), output("sub-01xrescan2")
    assert rescans["ET"]["dice"] == pytest.approx(counted(*pair, REGIONS["ET"]))
    assert rescans["ET"]["missing_copies"] == 0
    assert robustness["by_structure"]["ET"]["dice"] > 0.6
    assert robustness["breaks_at"] is None
    if "reference" in evidence:
        for name, labels in REGIONS.items():
            dice = [counted(output("sub-01xclean"), patient()[1], labels), 1.0]
            if name != "ET":
                dice[1] = counted(output("sub-02xclean"), patient(False)[1], labels)
            clean_dice = robustness["by_structure"][name]["clean_dice"]
            assert clean_dice == pytest.approx(np.mean(dice), abs=1e-5)
    else:
        assert robustness["truth"] == "consistency"
    page = card.with_suffix(".html").read_text()
    assert all(words in page for words in ("What the tool read", "oedema", "T1w, FLAIR, T2w, T1c"))


@pytest.mark.parametrize(("release", "code"), [("swapped", 1), ("ignores-t1c", 1), ("harmless", 0)])
def test_compare(bids, cases, release, code, tmp_path):
    first = cases / "first_segcard.json"
    if not first.exists():
        card_of(bids, cases, "first")
    second = card_of(bids, cases, release)[1]
    assert run("compare", first, second, "--out", tmp_path, "--fail-on-regression") == code


def test_labels_of_another_protocol_are_refused(bids, cases, capsys):
    code, _ = card_of(bids, cases, "old", lambda labels: np.where(labels == 3, 4, labels))
    assert code != 0
    assert "fit protocol brats2020" in capsys.readouterr().err


def test_a_brats_tool_gets_its_folders_in_a_batch(bids, tmp_path):
    tool = ("--preset", "brats", "--cmd", f"{TOOLS} brats {{in_dir}} {{out_dir}}", "--batch", 2)
    masks = ("--experiments", "reference", "--reference", bids / "derivatives/expert", *PROTOCOL)
    assert run(bids, tmp_path, "participant", *tool, *masks, QUICK) == 0
    for subject, enhancing in (("sub-01", True), ("sub-02", False)):
        (output,) = tmp_path.glob(f"derivatives/brats/{subject}xclean/*.nii.gz")
        assert (3 in voxels(output)) == enhancing
    assert run(bids, tmp_path, "group", "--require", "reference.dice_mean>=0.8") == 0


def test_an_isles_tool_gets_its_files(tmp_path):
    bids, out = write_patient(tmp_path / "bids", ISLES), tmp_path / "out"
    tool = ("--preset", "isles", "--cmd", f"{TOOLS} isles {{in_dir}} {{out_dir}}")
    masks = ("--experiments", "reference", "--reference", bids / "derivatives/expert")
    assert run(bids, out, "participant", *tool, *masks) == 0
    assert run(bids, out, "group", "--require", "reference.dice_mean>=0.95") == 0
    assert ": trace, ADC" in (out / "isles_segcard.html").read_text()


def test_a_tumour_tool_is_told_the_command_before_any_case_is_made(bids, tmp_path, capsys):
    assert run(bids, tmp_path / "out", "participant", "--preset", "brats", "--docker", "x") == 64
    assert "--experiments rescan robustness --budget 20" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('files = {"../a.nii.gz" = "t1"}', "within the folder"),
        ('files = {"{case}.nii.gz" = "t1"}', "only {number}"),
        ('mounts = {in_dir = "input"}', "absolute path"),
        ('channel.flair = {suffix = "FA"}', "can be called flair"),
        ('channel.fa = {suffix = "FA", like = "PET"}', "give one of"),
    ],
)
def test_a_bad_preset_is_refused(tmp_path, line, message):
    (path := tmp_path / "mine.toml").write_text(f'command = "tool"\n{line}')
    with pytest.raises(DataError, match=message):
        read_preset(str(path))

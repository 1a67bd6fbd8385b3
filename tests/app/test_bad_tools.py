"""Tools that are broken, or ignore their input, earn no figure that a gate would accept."""

import resource
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import psutil
import pytest

from bidsgate import api
from bidsgate.engine.workers import failure
from bidsgate.errors import UnsuitableScanError
from bidsgate.injection import virtual
from bidsgate.results.cases import Name
from tests.app.helpers import QUICK, read, run, save, voxels
from tests.phantoms import phantom, write_dataset

ONE_CASE = ("--experiments", "robustness", "--corruptions", "ghosting", "--severities", 1)


@pytest.fixture
def coarse(tmp_path, monkeypatch):
    """Two people's 4 mm T1w in `bids`, with a perfect brain mask of each beside it."""
    monkeypatch.chdir(tmp_path)
    made, every_other = phantom(), (slice(None, None, 2),) * 3
    image, brain = made.scan.images["T1w"].crop(every_other), made.brain.crop(every_other)
    affine = np.array(image.grid.affine)
    for subject, shift in (("sub-01", 0), ("sub-02", 1)):
        data, mask = (np.roll(each.data, shift, axis=0) for each in (image, brain))
        save(Path(f"bids/{subject}/anat/{subject}_T1w.nii.gz"), data, affine)
        save(Path(f"{subject}.nii.gz"), mask, affine)
    Path("bids/dataset_description.json").write_text('{"Name": "x", "BIDSVersion": "1.9.0"}')
    box = np.zeros(image.grid.shape, bool)
    box[14:30, 14:34, 16:32] = True
    save(Path("box.nii.gz"), box, affine)
    save(Path("empty.nii.gz"), box & False, affine)
    speck = np.zeros_like(box)
    speck[20, 20, 20] = True
    save(Path("speck.nii.gz"), speck, affine)


def level(name, *options):
    return run("bids", "out", name, QUICK, "--participant-label", "01", *options)


def evidence(pipeline):
    return read(f"out/{pipeline}_segcard.json")["evidence"]


@pytest.mark.parametrize(
    ("options", "bound"),
    [
        (("--experiments", "rescan", "--k", 2), "rescan.mean_dice>=0.99"),
        ((*ONE_CASE, "--robustness-truth", "consistency"), "robustness.dice_weighted_mean>=0.99"),
    ],
)
def test_a_fixed_box_fails_where_a_perfect_mask_passes(coarse, options, bound):
    for name, code in (("sub-01", 0), ("box", 1)):
        level("participant", *options, "--pipeline", name, "--cmd", f"cp {name}.nii.gz {{out}}")
        gate = ("--tool-kind", "structure", "--require", bound)
        assert level("group", "--pipeline", name, *gate) == code


def test_a_fixed_change_fails_atrophy_where_one_that_follows_the_visits_passes(coarse):
    follows = "case {before} in *sham*) echo -5;; *) echo 5.26;; esac"
    bounds = ("--require", "atrophy.recovery_mean>=0.8", "--require", "atrophy.recovery_mean<=1.2")
    for name, answer, code in (("follows", follows, 0), ("fixed", "echo -5", 1)):
        cmd = f": {{before}} {{after}}; ({answer}) > {{out}}"
        options = ("--experiments", "atrophy", "--model", "radial", "--mask", "sub-01.nii.gz")
        assert level("participant", *options, "--pipeline", name, "--cmd", cmd) == 0
        assert level("group", "--pipeline", name, *bounds) == code


def test_a_lesion_tool_that_comes_to_mark_the_whole_brain_is_no_brain_extractor(coarse):
    options = (*ONE_CASE, "--robustness-truth", "consistency")
    bound = ("--require", "robustness.dice_weighted_mean>=0.6")
    level("participant", *options, "--pipeline", "seg", "--cmd", "cp speck.nii.gz {out}")
    for pipeline, kind in (("seg", "lesions"), ("new", "structure")):
        level("participant", *options, "--pipeline", pipeline, "--cmd", "cp sub-01.nii.gz {out}")
        assert level("group", "--pipeline", pipeline, *bound) == 1
        card = read(f"out/{pipeline}_segcard.json")
        assert card["details"]["scores"]["robustness"]["scoring"]["tool_kind"] == kind
    assert "--tool-kind structure" in card["verdict"]["requirements"][0]["finding"]
    of_structure = ("--require", "robustness.by_structure.1.dice>=0.9")
    assert level("group", "--pipeline", "new", *bound, *of_structure) == 0
    assert level("group", "--pipeline", "seg", "--tool-kind", "structure", *bound) == 0


def test_a_constant_table_meets_no_bound_although_no_head_was_deformed(coarse):
    options = (QUICK, *ONE_CASE, "--robustness-truth", "consistency")
    for name, answer, code in (("own", "echo {base} | cut -c6", 0), ("fixed", "echo 1", 1)):
        cmd = f"printf 'volume_mm3\\n400%s\\n' $({answer}) > {{out_dir}}/volumes.csv"
        assert run("bids", "out", "participant", *options, "--pipeline", name, "--cmd", cmd) == 0
        gate = ("--pipeline", name, "--require", "robustness.holds_to>=1")
        assert run("bids", "out", "group", QUICK, *gate) == code
    assert "as if the tool ignored its input" in Path("out/fixed_segcard.html").read_text()
    cards = ("out/own_segcard.json", "out/fixed_segcard.json")
    assert run("compare", *cards, "--fail-on-regression") == 1


@pytest.mark.parametrize(
    ("table", "options", "doubt"),
    [
        ("subject,change_pct\n01,-5\n02,-5", (), "only one answer"),
        ("subject,change_pct\n01,-5\n02,-4.9", (), ""),
        ("subject,volume_before_mm3,volume_after_mm3\n01,1200,1140\n02,1200,1140", (), "only one"),
        ("subject,volume_mm3\n01xsham,1200\n01xatrophy,1140", ("--participant-label", "01"), ""),
        ("subject,volume_before_mm3,volume_after_mm3\n01,500,475\n02,400,380", (), "far from"),
        (
            "subject,volume_before_mm3,volume_after_mm3\n01,500,475\n02,400,380",
            ("--measures", "target"),
            "",
        ),
    ],
)
def test_a_table_meets_a_bound_on_atrophy_only_if_it_shows_something(coarse, table, options, doubt):
    cases = ("--experiments", "atrophy", "--model", "radial", "--mask", "{subject}.nii.gz")
    assert run("bids", "out", "participant", QUICK, *cases) == 0
    Path("v.csv").write_text(table)
    gate = ("--volumes", "v.csv", "--require", "atrophy.recovery_mean>=0.8")
    assert run("bids", "out", "group", QUICK, *gate, *options) == bool(doubt)
    assert doubt in read("out/tool_segcard.json")["verdict"]["requirements"][0]["finding"]


@pytest.mark.parametrize("discard", [(), ("--discard-cases",)])
def test_a_budget_finds_each_tools_own_break_and_the_two_still_compare(coarse, discard):
    options = ("--experiments", "robustness", "--corruptions", "ghosting", "--budget", 4, *discard)
    for name, severities in (("frail", "2-5"), ("sturdy", "5")):
        cmd = (
            f"case {{base}} in *[{severities}]) m=empty;; *) m=sub-01;; esac; cp $m.nii.gz {{out}}"
        )
        tool = ("--robustness-truth", "consistency", "--pipeline", name, "--cmd", cmd)
        assert level("participant", *options, *tool) == 0
        assert len(list(Path("out/derivatives", name).glob("sub-*"))) == 4
    assert level("group") == 0
    found = [evidence(name)["robustness"] for name in ("frail", "sturdy")]
    assert [(each["holds_to"], each["breaks_at"]) for each in found] == [(1, 2), (4, 5)]
    cards = ("out/sturdy_segcard.json", "out/frail_segcard.json")
    assert run("compare", *cards, "--fail-on-regression") == 1
    assert run("compare", *cards[::-1], "--fail-on-regression") == 0


def test_a_card_that_lacks_a_subject_sets_the_exit_code(coarse):
    level("participant", "--experiments", "rescan", "--k", 2, "--cmd", "cp sub-01.nii.gz {out}")
    assert (level("group"), run("bids", "out", "group")) == (0, 66)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps to this limit")
def test_a_limit_on_memory_is_not_called_a_fault(coarse, monkeypatch):
    def limited():
        resource.setrlimit(resource.RLIMIT_AS, (100 * 2**20,) * 2)

    words = [sys.executable, "-m", "bidsgate", "bids", "out", "participant", QUICK]
    done = subprocess.run(words, preexec_fn=limited, capture_output=True, text=True, timeout=100)
    assert (done.returncode, "out of memory" in done.stderr) == (75, True)

    def exit_code(error, limit_bytes):
        monkeypatch.setattr(resource, "getrlimit", lambda _: (limit_bytes, limit_bytes))
        return failure(Name(subject="sub-01", base="sub-01"), "virtual", "prepare", error).exit_code

    unmapped, in_use = ImportError("failed to map segment"), psutil.Process().memory_info().vms
    assert exit_code(unmapped, in_use) == 75
    assert exit_code(unmapped, 100 * in_use) == exit_code(KeyError("T1w"), in_use) == 70


def test_false_marks_cost_dice_under_robustness_and_truths_are_never_mixed(tmp_path, monkeypatch):
    hosted = virtual.virtual_patient

    def refusing_the_second(source, settings):
        if source.files.name.subject == "sub-02":
            raise UnsuitableScanError("has a tumour")
        return hosted(source, settings)

    monkeypatch.setattr(virtual, "virtual_patient", refusing_the_second)
    bids, out = write_dataset(tmp_path / "bids", subjects=2), tmp_path / "out"
    assert run(bids, out, "participant", QUICK, *ONE_CASE) == 0
    truth = nib.load(out / "sub-01/anat/sub-01_desc-uncorrupted_mask.nii.gz")
    lesions = voxels(truth.get_filename()) > 0
    false = np.zeros_like(lesions)
    false[:20, :20, :22] = True  # 70 ml

    def card(name, on_twin, **options):
        for case in out.glob("sourcedata/cases/sub-*"):
            marks = on_twin if case.name == "sub-01xclean" else on_twin | lesions
            save(tmp_path / name / f"{case.name}_mask.nii.gz", marks, truth.affine)
        (made,) = api.group(bids, out, pred=tmp_path / name, tool_kind="lesions", **options)
        return made

    sound, flooding = card("sound", false & False), card("flooding", false)
    assert sound.evidence["robustness"]["dice_weighted_mean"] == 1
    assert flooding.evidence["robustness"]["dice_weighted_mean"] < 0.5
    assert [each.scan for each in sound.failures] == ["sub-02"]
    alone = card("alone", false, participant_label="02", require="robustness.holds_to>=1")
    (bound,) = alone.verdict.requirements
    assert (bound.met, "--robustness-truth consistency" in bound.finding) == (False, True)
    assert alone.evidence["robustness"]["truth"] == "consistency"
    assert "has a tumour" in (out / "tool_segcard.html").read_text()

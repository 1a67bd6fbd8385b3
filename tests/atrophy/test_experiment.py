"""`inject-atrophy`, `score-atrophy` and the BIDS App, with tools whose answer is known."""

import json
import shlex
import sys

import nibabel as nib
import numpy as np
import pytest
from nibabel.orientations import axcodes2ornt
from scipy.ndimage import gaussian_filter

from bidsgate import api
from bidsgate.cli import main
from bidsgate.errors import DataError, UsageError
from bidsgate.experiments.atrophy.score import summarise
from tests.compared import challenger, worse
from tests.phantoms import BRAIN_MASK, DSEG, write_dataset

TRUTH = "derivatives/bidsgate/sub-01/anat/sub-01_desc-"
HEADER = "subject\tvolume_before_mm3\tvolume_after_mm3\n"
QUICK = {"skip_bids_validator": True}


def array(path):
    return np.asanyarray(nib.load(path).dataobj)


def anat(root, subject, suffix="T1w"):
    return root / subject / "anat" / f"{subject}_{suffix}.nii.gz"


@pytest.fixture(scope="module")
def bids(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("bids"), masks=True, flair_slice_mm=5)


@pytest.fixture(scope="module")
def t1_only(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("t1"), masks=True, modalities=("T1w",))


@pytest.fixture(scope="module")
def cases(bids, tmp_path_factory):
    out = tmp_path_factory.mktemp("cases")
    assert main(["inject-atrophy", str(bids), "--out", str(out), "--nprocs", "2"]) == 0
    return out


@pytest.fixture(scope="module")
def doses(t1_only, tmp_path_factory):
    out = tmp_path_factory.mktemp("doses")
    assert not api.inject_atrophy(t1_only, out, factor=[0.998, 0.98], unchanged=2, **QUICK).failures
    return out


@pytest.fixture
def scored(cases, tmp_path):
    def score(text, truth=cases, **options):
        (tmp_path / "v.tsv").write_text(text)
        return api.score_atrophy(truth, tmp_path / "scores", volumes=tmp_path / "v.tsv", **options)

    return score


@pytest.fixture
def scored_maps(cases, tmp_path):
    def score(before, after, suffix="T1w", **options):
        for subject, data in (("sub-01xsham", before), ("sub-01", after)):
            affine = nib.load(anat(cases, subject, suffix)).affine
            nib.Nifti1Image(data, affine).to_filename(tmp_path / f"{subject}.nii.gz")
        pred = str(tmp_path / "{subject}.nii.gz")
        return api.score_atrophy(cases, tmp_path / "scores", pred=pred, **options)

    return score


def test_the_truth_is_the_saved_jacobians_integral(cases):
    truth = json.loads((cases / f"{TRUTH}atrophy_truth.json").read_text())["changes"]["atrophy"]
    jacobian = array(cases / f"{TRUTH}atrophy_jacobian.nii.gz")
    for name, desc in {"target": "target", "tissue": "tissue", "mask": "brain"}.items():
        inside = jacobian[array(cases / f"{TRUTH}{desc}_mask.nii.gz") > 0]
        assert truth[name]["before_mm3"] == pytest.approx(8 * inside.size)
        assert truth[name]["after_mm3"] == pytest.approx(8 * inside.sum(dtype=float), rel=1e-6)
    assert truth["target"]["change_pct"] == -5
    assert truth["mask"]["change_pct"] == pytest.approx(0, abs=0.005)


def test_every_image_is_warped_on_its_own_grid(bids, cases):
    for suffix in ("T1w", "FLAIR"):
        paths = (anat(root, "sub-01", suffix) for root in (bids, cases))
        source, after = map(nib.load, paths)
        np.testing.assert_array_equal(after.affine, source.affine)
        # CSF is dark on both, and there is more of it.
        assert after.get_fdata().sum() < 0.995 * array(anat(cases, "sub-01xsham", suffix)).sum()


def test_neither_storage_order_nor_threads_change_the_result(t1_only, tmp_path):
    turned = write_dataset(tmp_path / "turned", modalities=("T1w",))
    order = axcodes2ornt("PIL")
    nib.load(anat(t1_only, "sub-01")).as_reoriented(order).to_filename(anat(turned, "sub-01"))
    for name, source, cpus in (("a", t1_only, 1), ("b", t1_only, 2), ("c", turned, 1)):
        api.inject_atrophy(source, tmp_path / name, nprocs=cpus, **QUICK)
    a, b, c = (anat(tmp_path / name, "sub-01") for name in "abc")
    assert a.read_bytes() == b.read_bytes()
    expected = nib.load(a).as_reoriented(order).get_fdata()
    np.testing.assert_allclose(array(c), expected, atol=1e-3 * expected.max())


def test_one_label_shrinks_and_an_absent_one_is_refused(t1_only, tmp_path, scored):
    options = {"region": str(t1_only / DSEG), "mask": str(t1_only / BRAIN_MASK), **QUICK}
    (refusal,) = api.inject_atrophy(t1_only, tmp_path / "a", label=999, **options).failures
    assert "has no label 999" in refusal.reason
    api.inject_atrophy(t1_only, tmp_path / "b", label=2, **options)
    labels = array(next(t1_only.glob("derivatives/*/sub-01/anat/*_dseg.nii.gz")))
    jacobian = array(tmp_path / "b" / f"{TRUTH}atrophy_jacobian.nii.gz")
    assert jacobian[labels == 2].mean(dtype=float) == pytest.approx(0.95, abs=1e-6)
    assert jacobian[labels == 41].mean(dtype=float) == pytest.approx(1, abs=0.003)
    table = f"{HEADER}01\t100\t99\n"
    assert scored(table, tmp_path / "b").summary.recovery_mean == pytest.approx(0.2)
    assert (
        -2 < scored(table, tmp_path / "b", measures="tissue").summary.injected_change_pct_mean < 0
    )


@pytest.mark.parametrize(
    "table",
    [
        f"{HEADER}sub-01\t1000\t960\n",
        "\ufeffSubject;Volume before (mm³);Volume after (mm³)\r\n01;1000,0;960,0\r\n",
        "participant_id,change_pct\nsub-01,-4 %\nsub-99,1\n",
        "subject,factor,PBVC\nsub-01,0.95,-4\n",
        "subject\tvolume_mm3\nsub-01\t960\nsub-01xsham\t1000\n",
        "subject,condition,volume_mm3\nsub-01,atrophy,960\nsub-01,sham,1000\n",
    ],
)
def test_a_table_is_scored(scored, tmp_path, table):
    assert not scored(table, pipeline="x").failures
    saved = json.loads((tmp_path / "scores/scores_atrophy.json").read_text())
    ((subject, score),) = [(each["subject"], each["score"]) for each in saved["results"]]
    assert (saved["pipeline"], subject, score["injected_change_pct"]) == ("x", "sub-01", -5)
    assert (score["measured_change_pct"], score["recovery"]) == pytest.approx((-4, 0.8))
    assert "data:image/webp" in (tmp_path / "scores/scorecard_atrophy.html").read_text()


def test_a_truth_near_zero_gives_an_error_and_no_recovery(scored):
    scores = scored(f"{HEADER}sub-01\t1000\t990\n", measures="mask")
    score = scores.results[0].score
    assert score.recovery is None is scores.summary.recovery_mean
    assert "near zero" in score.undefined["recovery"]
    assert score.error_pct == pytest.approx(-1, abs=0.02)


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ("sub-01\t1000\t960\n01\t1000\t950\n", "line 3: repeats line 2"),
        ("sub-01\t0\t960\n", "line 2: volume_before_mm3 is 0"),
        ("sub-01\t1000\t\n", "line 2: volume_after_mm3 is blank"),
        ("sub-01\t1000\t-3\n", "line 2: volume_after_mm3 is -3"),
        ("sub-02\t1000\t960\n", "no row for sub-01"),
    ],
)
def test_a_bad_row_fails_its_scan_by_name(scored, rows, reason):
    scores = scored(HEADER + rows)
    assert scores.summary is None
    assert reason in scores.failures[0].reason


def test_no_results_or_no_header_is_refused(scored, cases, tmp_path):
    with pytest.raises(DataError, match="no header line has the columns subject with"):
        scored("subject\tnote\nsub-01\tdone\n")
    with pytest.raises(UsageError, match="--volumes"):
        api.score_atrophy(cases, tmp_path)


def test_a_row_must_say_which_visit(tmp_path, scored):
    bids = write_dataset(tmp_path / "bids", sessions=("1", "2"), modalities=("T1w",))
    api.inject_atrophy(bids, out := tmp_path / "out", model="radial", **QUICK)
    assert "fits both" in scored(f"{HEADER}sub-01\t100\t96\n", out).failures[0].reason
    scores = scored("subject,session,change_pct\nsub-01,2,-1\nsub-01_ses-1,,-4\n", out)
    assert [result.score.recovery for result in scores.results] == pytest.approx([0.8, 0.2])


def test_several_factors_give_a_slope_an_intercept_and_a_floor(scored, doses):
    # Half of the change, less 0.1.
    changes = {"atrophy1": -0.2, "0.98": -1.1, "unchanged1": 0.1, "unchanged2": -0.3}
    rows = [f"sub-01,{condition},{change}\n" for condition, change in changes.items()]
    total = scored("subject,condition,change_pct\n" + "".join(rows), doses).summary
    assert (total.slope, total.intercept_pct) == pytest.approx((0.5, -0.1))
    assert total.floor_pct == pytest.approx(1.96 * 0.05**0.5)
    assert total.smallest_detectable_change_pct == pytest.approx(2 * total.floor_pct)
    assert [dose.detected for dose in total.by_condition.values()] == [0, 1, None, None]

    partly = scored("subject,condition,change_pct\n" + "".join(rows[1:]), doses)
    assert partly.summary.pairs == 3
    assert "no row for the condition atrophy1" in partly.failures[0].reason
    assert "needs a condition" in scored(f"{HEADER}sub-01\t9\t8\n", doses).failures[0].reason


def test_each_image_of_a_dose_response_has_its_own_noise(doses):
    air = [array(path)[:3].tobytes() for path in doses.glob("sub-*/anat/*_T1w.nii.gz")]
    assert len(set(air)) == len(air) == 5


def test_each_structures_truth_is_the_jacobian_over_the_tools_own_label(
    bids, cases, scored_maps, tmp_path
):
    before = array(next(bids.glob("derivatives/*/sub-01/anat/*_dseg.nii.gz"))).astype(np.int16)
    before[:3, :3, :3] = 165
    after = before.copy()
    after.flat[np.flatnonzero(before == 2)[:500]] = 4
    (tmp_path / "names.tsv").write_text("index\tname\n2\tleft white\n")
    score = scored_maps(before, after, region_names=tmp_path / "names.tsv").results[0].score
    found = {each.label: each for each in score.pairs[0].structures}
    jacobian = array(cases / f"{TRUTH}atrophy_jacobian.nii.gz")
    for label, each in found.items():
        truth = 100 * (jacobian[before == label].mean(dtype=float) - 1)
        assert each.injected_change_pct == pytest.approx(truth, abs=1e-4)
    assert found[2].measured_change_pct == pytest.approx(-100 * 500 / np.sum(before == 2))
    assert (found[2].name, found[41].recovery, found[165].recovery) == ("left white", 0, None)
    assert [found[label].in_total for label in (2, 3, 4, 165)] == [True, True, False, False]
    one = scored_maps(before, after, pred_label=2).results[0].score
    assert one.recovery == pytest.approx(found[2].recovery)


def test_masks_and_shares_of_voxels_are_measured(cases, scored_maps):
    target = array(cases / f"{TRUTH}target_mask.nii.gz")
    shares = scored_maps(target.astype(np.float32), target * np.float32(0.95))
    assert shares.summary.recovery_mean == pytest.approx(1, abs=1e-4)
    assert scored_maps(target, target * np.uint8(255)).summary.recovery_mean == 0
    whole = array(cases / f"{TRUTH}brain_mask.nii.gz")
    assert scored_maps(whole, whole).summary.recovery_mean is None
    assert scored_maps(whole, whole, measures="tissue").summary.recovery_mean == 0
    assert "marks nothing" in scored_maps(0 * whole, whole).failures[0].reason
    image = array(anat(cases, "sub-01")).astype(np.int16)
    assert "a copy of the scan" in scored_maps(image, image).failures[0].reason


def test_an_empty_after_mask_is_a_failure_and_no_great_loss(cases, scored_maps):
    target = array(cases / f"{TRUTH}target_mask.nii.gz")
    scores = scored_maps(target, 0 * target)
    assert scores.summary is None
    assert "sub-01.nii.gz: marks nothing" in scores.failures[0].reason


def test_probabilities_up_to_255_are_not_taken_for_labels(cases, scored_maps):
    brain = array(cases / f"{TRUTH}brain_mask.nii.gz") > 0
    graded = (255 * gaussian_filter(brain.astype(float), 0.8)).round().astype(np.uint8)
    assert "--threshold" in scored_maps(graded, graded).failures[0].reason
    assert not scored_maps(graded, graded, threshold=128).failures
    x, y, z = np.indices(brain.shape) // 12
    parcels = (brain * (1 + x + 10 * y + 100 * z)).astype(np.int16)
    assert len(scored_maps(parcels, parcels).summary.by_structure) > 100


def test_failing_on_the_largest_change_lowers_no_error(scored, doses):
    rows = "subject,condition,change_pct\nsub-01,atrophy1,0\nsub-01,unchanged1,0\n"
    (partial,) = scored(rows, doses).results
    (whole,) = scored(rows + "sub-01,atrophy2,0\n", doses).results
    total = summarise([partial, whole])
    assert (total.scans, total.by_condition["atrophy2"].scans) == (2, 1)
    assert (total.injected_change_pct_mean, total.abs_error_pct_mean) == pytest.approx((-2, 2))


def test_a_mask_on_the_flairs_grid_is_scored_there(cases, scored_maps):
    flair = array(anat(cases, "sub-01xsham", "FLAIR"))
    middle = np.zeros(flair.shape, np.uint8)
    middle[tuple(slice(size // 4, -size // 4) for size in flair.shape)] = 1
    score = scored_maps(middle, middle, "FLAIR").results[0].score
    assert score.volume_before_mm3 == pytest.approx(middle.sum() * 20, rel=1e-4)
    assert (score.measured_change_pct, -6 < score.injected_change_pct < 0) == (0, True)


@pytest.mark.parametrize("paired", [False, True])
def test_a_tool_that_compares_two_visits_gets_the_pair_in_order(tmp_path, paired):
    # The radial model shrinks a stripped brain evenly, so its summed intensity falls alike.
    code = (
        "import sys, nibabel as n; a, b = (n.load(p).get_fdata().sum() for p in sys.argv[1:3]); "
        "open(sys.argv[3], 'w').write(str(100 * (b / a - 1)))"
    )
    bids = write_dataset(tmp_path / "bids", modalities=("T1w",), stripped=True)
    cmd = f"{shlex.quote(sys.executable)} -c {shlex.quote(code)} {{before}} {{after}} {{out}}"
    options = {"experiments": "atrophy", "model": "radial", "paired": paired, **QUICK}
    assert not api.participant(bids, tmp_path / "out", cmd=cmd, **options).failures
    visits = sorted(p.name for p in (tmp_path / "out/sourcedata/cases/sub-01xatrophy").iterdir())
    assert visits == (["ses-v0", "ses-v1"] if paired else ["anat"])
    (card,) = api.group(bids, tmp_path / "out")
    assert card.evidence["atrophy"]["recovery_mean"] == pytest.approx(1, abs=0.03)


def test_a_tool_may_write_each_images_volume(cases, tmp_path):
    def score(before, after):
        for subject, text in (("sub-01xsham", before), ("sub-01", after)):
            (tmp_path / f"{subject}.txt").write_text(text)
        return api.score_atrophy(cases, tmp_path / "s", pred=str(tmp_path / "{subject}.txt"))

    assert score("volume_mm3\n200\n", "volume_mm3\n190\n").summary.recovery_mean == pytest.approx(1)
    assert "needs a header line" in score("4.1", "3.9").failures[0].reason


@pytest.mark.data
def test_on_a_real_head_the_tissue_is_freesurfers_and_ten_per_cent_does_not_fold(tmp_path):
    from tests.outside import DATA

    heads = DATA / "heads"
    assert not api.inject_atrophy(heads, tmp_path, participant_label="mne", factor=0.9).failures
    aseg = array(heads / "derivatives/freesurfer/sub-mne/anat/sub-mne_dseg.nii.gz")
    matter = (aseg > 0) & ~np.isin(aseg, (4, 5, 14, 15, 24, 31, 43, 44, 63, 72))
    tissue = array(next(tmp_path.rglob("*_desc-tissue_mask.nii.gz"))) > 0
    assert 2 * np.sum(matter & tissue) / (matter.sum() + tissue.sum()) > 0.9


ASEG = """# Title Segmentation Statistics
# Measure BrainSeg, BrainSegVol, Brain Segmentation Volume, 1.0, mm^3
# Measure lhCortex, lhCortexVol, Left hemisphere cortical gray matter volume, {0}, mm^3
# Measure rhCortex, rhCortexVol, Right hemisphere cortical gray matter volume, {0}, mm^3
# Measure Cortex, CortexVol, Total cortical gray matter volume, {1}, mm^3
# Measure CerebralWhiteMatter, CerebralWhiteMatterVol, Total cerebral white matter, {2}, mm^3
# Measure SurfaceHoles, SurfaceHoles, Total number of defect holes, 40, unitless
# Measure EstimatedTotalIntraCranialVol, eTIV, Estimated Total Intracranial Volume, 1500000, mm^3
# ColHeaders  Index SegId NVoxels Volume_mm3 StructName normMean
  1   4  9000  {3}  Left-Lateral-Ventricle  30.0
  2   8  9000  {4}  Left-Cerebellum-Cortex  60.0
  3  72     0  0.0  5th-Ventricle  0.0
  4 251   900  900  CC_Posterior  100.0
"""


def test_aseg_stats_adds_up_each_piece_of_tissue_once(cases, tmp_path):
    (tmp_path / "sub-01xsham.stats").write_text(ASEG.format(250e3, 500e3, 400e3, 9e3, 100e3))
    (tmp_path / "sub-01.stats").write_text(ASEG.format(240e3, 480e3, 385e3, 12e3, 95e3))
    pred = f"{tmp_path}/{{base}}.stats"
    total = api.score_atrophy(cases, tmp_path / "a", pred=pred).summary
    added = {key for key, each in total.by_structure.items() if each.in_total}
    assert added == {"lhcortexvol", "rhcortexvol", "cerebralwhitemattervol", "8"}
    assert total.recovery_mean == pytest.approx(0.8)  # 1,000 ml became 960
    assert total.by_structure["4"].measured_change_pct_mean == pytest.approx(100 / 3)
    assert "sum of CerebralWhiteMatterVol," in (tmp_path / "a/scorecard_atrophy.html").read_text()
    one = api.score_atrophy(cases, tmp_path / "b", pred=pred, pred_label=8)
    assert "a part's true change is not known" in one.failures[0].reason


def test_synthsegs_volumes_of_all_cases(scored):
    table = (
        "subject,total intracranial,left cerebral white matter,left cerebral cortex,csf,ctx-lh-a\n"
        "sub-01xsham_T1w,1400000,500000,500000,300000,20000\n"
        "sub-01_T1w,1400000,470000,490000,340000,10000\n"
    )
    assert scored(table).summary.measured_change_pct_mean == pytest.approx(-4)
    assert scored(table, measures="mask").summary.abs_error_pct_mean == pytest.approx(0, abs=0.01)
    assert (
        "no volume of left cerebral cortex"
        in scored(table.replace("490000", "nan")).failures[0].reason
    )
    tissues = ["Left-Cerebral-Cortex", "left cerebral white matter", "ctx-lh-a"]
    named = scored(table, pred_column=tissues).summary
    assert named.measured_change_pct_mean == pytest.approx(-100 * 50 / 1020)


def test_one_part_is_not_scored_against_the_whole_brains_change(scored):
    cortex = scored("subject,cortex\n01xsham,500000\n01,481500\n")
    assert cortex.summary is None
    assert "--region" in cortex.failures[0].reason
    brain = scored("subject,brain\n01xsham,1000000\n01,950000\n")
    assert brain.summary.recovery_mean == pytest.approx(1)


def test_columns_that_are_not_the_brain_are_not_added_up(scored):
    table = "subject,left hippocampus,right hippocampus\n01xsham,4000,4000\n01,3800,3800\n"
    assert "--pred-column" in scored(table).failures[0].reason
    assert "has no structure amygdala" in scored(table, pred_column="amygdala").failures[0].reason


def test_summary_rows_are_no_subjects(scored):
    total = scored(f"{HEADER}sub-01\t1000\t960\nMean\t1000\t900\nTotal\t1\t2\n").summary
    assert (total.scans, total.recovery_mean) == (1, pytest.approx(0.8))


def test_a_mask_of_everything_is_not_without_error(cases, scored_maps):
    everything = np.ones(array(anat(cases, "sub-01")).shape, np.uint8)
    assert "outside the brain" in scored_maps(everything, everything).failures[0].reason


def test_a_constant_answer_has_no_floor_and_is_a_regression(scored, doses):
    def scores(*changes):
        names = ("atrophy1", "atrophy2", "unchanged1", "unchanged2")
        rows = (f"sub-01\t{name}\t{pct}\n" for name, pct in zip(names, changes, strict=True))
        return scored("subject\tcondition\tchange_pct\n" + "".join(rows), doses)

    exact, lucky, blind = scores(-0.2, -2, 0, 0), scores(-2, -2, -2, -2), scores(0, 0, 0, 0)
    assert (exact.summary.floor_pct, blind.summary.floor_pct) == (0, None)
    assert worse(exact, lucky) == {"slope"}
    assert challenger(exact, lucky).lacking == ["atrophy.floor_pct"]
    assert "recovery_mean" in worse(exact, blind)

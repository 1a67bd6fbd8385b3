import numpy as np
import pytest

from bidsgate.engine.participant import prepare_all
from bidsgate.errors import UsageError
from bidsgate.experiments.robustness.corruptions import move_mask
from bidsgate.experiments.robustness.options import RobustnessSettings
from bidsgate.experiments.robustness.records import RobustnessTruth
from bidsgate.imaging import Grid, Image, Scan
from bidsgate.settings.common import Resources
from bidsgate.storage.images import read_image, read_values, write_values
from bidsgate.storage.layout import Layout
from bidsgate.storage.records import read_record
from tests.phantoms import phantom
from tests.rescan.tools import loose_files, make_cases, scores_of
from tests.robustness.orders import restored

GRID = Grid((90, 100, 50), np.diag([1.0, 1.0, 2.0, 1.0]))
DIAGONAL_MM = np.sqrt(90**2 + 100**2 + 100**2)
LABELS = np.zeros(GRID.shape, np.uint8)
LABELS[35:55, 40:60, 20:30] = 17
LABELS[10:20, 10:20, 10:20] = 4
CUBE = Image(LABELS == 17, GRID)
NOTHING = CUBE.with_data(np.zeros(GRID.shape, bool))
SCAN = Scan({"T1w": CUBE.with_data(np.float32(20 + 100 * CUBE.data + 10 * (LABELS == 4)))})


def with_reference(folder, image, **options):
    write_values(folder / "reference.nii.gz", image)
    reference = str(folder / "reference.nii.gz")
    return make_cases(folder, "robustness", [SCAN], reference=reference, **options)


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    labels = restored(Image(LABELS, GRID), ((1, 2, 0), (-1, 1, 1)))
    return with_reference(tmp_path_factory.mktemp("suite"), labels, reference_label=17)


def following(layout, mask):
    """A perfect tool: it gives the mask as each case has moved it."""

    def tool(record, case):
        path = layout.root / record.truth["desc-robustness_truth.json"].path
        plan = read_record(path, RobustnessTruth).plans.get(case.condition)
        return move_mask(mask, plan) if plan else mask

    return tool


def except_on(tool, **others):
    return lambda record, case: others.get(case.condition, tool(record, case))


def test_the_suite_is_55_cases_and_the_clean_one(suite):
    (record,) = suite[1]
    conditions = [case.condition for case in record.cases]
    assert len({case.digest for case in record.cases}) == len(conditions) == 56
    assert conditions[:4] == ["clean", "ricianNoise1", "ricianNoise2", "ricianNoise3"]


def test_a_perfect_tool_is_perfect_and_never_breaks(suite, tmp_path):
    scores = scores_of(following(suite[0], CUBE), *suite, tmp_path)
    total = scores.summary
    assert (total.truth, total.cases, total.breaks_at, total.holds_to) == ("reference", 56, None, 5)
    assert (total.dice_weighted_mean, total.dice_degradation) == pytest.approx((1, 0))
    assert (total.hd95_weighted_mean_mm, total.hd95_degradation_mm) == (0, 0)
    assert len(scores.results[0].score.strips) == len(total.by_corruption) == 11


def test_the_truth_is_where_the_images_have_the_structure(suite, tmp_path):
    def threshold(record, case):
        image = read_image(suite[0].root / case.images["T1w"].path)
        return image.with_data(image.data >= 70)

    curves = scores_of(threshold, *suite, tmp_path).summary.by_corruption
    for name in ("affine", "elasticDeformation", "isoDownsample", "anisoDownsample"):
        assert curves[name].dice_weighted_mean > 0.99


def test_a_fixed_mask_breaks_only_when_the_head_moves(suite, tmp_path):
    curves = scores_of(lambda *_: CUBE, *suite, tmp_path).summary.by_corruption
    assert curves["affine"].breaks_at == 1
    assert curves["motion"].breaks_at is curves["ricianNoise"].breaks_at is None


def test_null_missing_and_unreadable_predictions_are_counted_apart(suite, tmp_path):
    shifted = CUBE.with_data(np.roll(CUBE.data, 2, axis=2))
    elsewhere = CUBE.moved(np.eye(4) + np.eye(4, k=3) * 17)
    tool = except_on(
        following(suite[0], CUBE), motion2=shifted, motion3=NOTHING, motion4=None, motion5=elsewhere
    )
    scores = scores_of(tool, *suite, tmp_path)
    curve = scores.summary.by_corruption["motion"]
    assert [level.dice for level in curve.levels] == pytest.approx([1, 0.8, 0, 0, 0])
    assert [level.hd95_mm for level in curve.levels] == pytest.approx([0, 4, *[DIAGONAL_MM] * 3])
    assert [level.hd95_without_nulls_mm for level in curve.levels] == [0, 4, None, None, None]
    assert (curve.null_predictions, curve.failed_cases) == (1, 2)
    assert (curve.breaks_at, curve.holds_to, scores.summary.holds_to) == (3, 2, 2)
    assert [failure.reason[:7] for failure in scores.failures] == ["motion4", "motion5"]


def test_a_missing_clean_prediction_fails_the_scan(suite, tmp_path):
    scores = scores_of(except_on(lambda *_: CUBE, clean=None), *suite, tmp_path)
    assert scores.summary is None
    assert len(scores.failures) == 1


def test_a_subset_on_one_cpu_is_the_same_bytes_as_in_the_suite(suite, tmp_path):
    settings = RobustnessSettings(
        corruptions=("motion", "ricianNoise", "motion"),
        severities=4,
        robustness_truth="consistency",
    )
    arguments = (
        Layout.app(tmp_path / "out"),
        [loose_files(tmp_path, SCAN)],
        {"robustness": settings},
    )
    (record,) = prepare_all(*arguments, resources=Resources(nprocs=1)).records
    assert [case.condition for case in record.cases] == ["clean", "ricianNoise4", "motion4"]
    assert {case.digest for case in record.cases} < {case.digest for case in suite[1][0].cases}


def test_consistency_is_against_the_tools_own_clean_prediction(tmp_path):
    options = {"corruptions": ("affine", "ghosting"), "severities": 1}
    made = make_cases(tmp_path, "robustness", [SCAN], robustness_truth="consistency", **options)
    wrong = CUBE.with_data(np.roll(CUBE.data, 15, axis=0))
    total = scores_of(except_on(following(made[0], wrong), ghosting1=CUBE), *made, tmp_path).summary
    assert total.truth == "consistency"
    assert [curve.levels[0].dice for curve in total.by_corruption.values()] == [1, 0.25]
    assert "marks nothing" in scores_of(lambda *_: NOTHING, *made, tmp_path).failures[0].reason


def test_a_truth_that_a_corruption_removes_is_in_no_mean(tmp_path):
    dot = np.zeros(GRID.shape, bool)
    dot[40, 40, 20] = True
    made = with_reference(tmp_path, Image(dot, GRID), corruptions="anisoDownsample", severities=5)
    total = scores_of(lambda *_: Image(dot, GRID), *made, tmp_path).summary
    assert (total.empty_truths, total.dice_degradation, total.breaks_at) == (1, None, None)
    assert "nothing of the truth" in total.undefined["dice_degradation"]


def test_a_reference_on_a_finer_grid_is_brought_to_the_scans(tmp_path):
    fine = np.diag([1.0, 1.0, 1.0, 1.0])
    fine[2, 3] = -0.5
    reference = Image(CUBE.data.repeat(2, axis=2), Grid((90, 100, 100), fine))
    made = with_reference(tmp_path, reference, corruptions="smoothing", severities=1)
    assert scores_of(lambda *_: CUBE, *made, tmp_path).summary.dice_weighted_mean == 1


def test_an_empty_reference_is_refused(tmp_path):
    write_values(tmp_path / "empty.nii.gz", NOTHING)
    settings = {"robustness": RobustnessSettings(reference=str(tmp_path / "empty.nii.gz"))}
    prepared = prepare_all(Layout.app(tmp_path / "out"), [loose_files(tmp_path, SCAN)], settings)
    assert "empty.nii.gz: marks nothing" in prepared.failures[0].reason


@pytest.mark.parametrize(
    "options",
    [
        {"robustness_truth": "reference"},
        {"severities": 6},
        {"corruptions": "blur"},
        {"severities": ()},
    ],
)
def test_senseless_options_are_refused(options):
    with pytest.raises(UsageError):
        RobustnessSettings(**options)


@pytest.fixture(scope="module")
def patient(tmp_path_factory):
    made = phantom(lesions=4, flair_slice_mm=3)
    options = {"corruptions": ("biasField", "affine", "elasticDeformation"), "severities": 2}
    options["robustness_truth"] = "lesions"
    layout, records = make_cases(tmp_path_factory.mktemp("p"), "robustness", [made.scan], **options)
    injected = read_values(layout.root / records[0].truth["desc-uncorrupted_mask.nii.gz"].path)
    return layout, records, made.lesions.with_data(made.lesions.data != 0), injected


def test_a_perfect_tool_on_a_patient_is_not_blamed_for_real_lesions(patient, tmp_path):
    layout, records, real, injected = patient
    both = real.with_data(real.data | (injected.data != 0))
    total = scores_of(
        except_on(following(layout, both), clean=real), layout, records, tmp_path
    ).summary
    assert (total.truth, total.cases) == ("lesions", 4)
    assert (total.dice_weighted_mean, total.hd95_weighted_mean_mm) == pytest.approx((1, 0))


def test_marking_everything_earns_nothing_on_injected_lesions(patient, tmp_path):
    layout, records, real, _ = patient
    everything = real.with_data(np.ones_like(real.data))
    total = scores_of(lambda *_: everything, layout, records, tmp_path).summary
    assert (total.dice_weighted_mean, total.dice_degradation, total.holds_to) == (0, 1, 0)

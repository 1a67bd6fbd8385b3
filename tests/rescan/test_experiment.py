import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from bidsgate.engine.compare import compare_findings
from bidsgate.engine.segcard import Findings
from bidsgate.experiments.rescan.records import RescanTruth
from bidsgate.experiments.rescan.repeatability import Marks
from bidsgate.experiments.rescan.report import SECTION
from bidsgate.imaging import Grid, Image, Scan
from bidsgate.storage.images import read_image
from bidsgate.storage.records import read_record
from bidsgate.transforms.acquisition import movement_matrix
from tests.compared import challenger
from tests.phantoms import phantom
from tests.rescan.tools import make_cases, scores_of
from tests.robustness.orders import restored

GRID = Grid((64, 72, 40), np.diag([1.0, 1.0, 2.0, 1.0]))


def cubes(*corners, side=3):
    """Each of 2·side³ mm³."""
    data = np.zeros(GRID.shape, bool)
    for corner in corners:
        data[tuple(slice(start, start + side) for start in corner)] = True
    return Image(data, GRID)


STEADY = [(10, 10, 10), (40, 50, 25)]
EXTRA = [(20, 20 + 8 * n, 15) for n in range(5)]
BRIGHT = cubes(*STEADY, *EXTRA, (30, 30, 0), side=4)
SCAN = Scan({"FLAIR": BRIGHT.with_data(np.float32(100 + 100 * BRIGHT.data))})


@pytest.fixture(scope="module")
def still(tmp_path_factory):
    return make_cases(tmp_path_factory.mktemp("still"), "rescan", [SCAN])


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    return make_cases(tmp_path_factory.mktemp("moved"), "rescan", [SCAN], reposition=True, k=4)


def in_turn(*masks):
    return lambda record, case: masks[record.cases.index(case)]


def test_a_fixed_mask_invents_nothing(still, tmp_path):
    total = scores_of(lambda *_: cubes(*STEADY), *still, tmp_path).summary
    assert (total.copies, total.pairs, total.mean_dice) == (3, 3, 1)
    assert total.invented_new_per_pair == total.invented_resolved_per_pair == 0
    assert total.abs_volume_change_pct_mean == total.believable_volume_change_mm3 == 0
    assert total.believable_count_change == total.believable_new_lesions == 1


def test_added_blobs_are_reported_with_their_number_volume_and_place(still, tmp_path):
    masks = cubes(*STEADY), cubes(*STEADY, *EXTRA), cubes(*STEADY, *EXTRA[:2])
    score = scores_of(in_turn(*masks), *still, tmp_path).results[0].score
    assert [(p.new, p.new_mm3, p.resolved, p.resolved_mm3) for p in score.per_pair] == [
        (5, 270, 0, 0),
        (2, 108, 0, 0),
        (0, 0, 3, 162),
    ]
    assert [p.dice for p in score.per_pair] == pytest.approx([4 / 9, 4 / 6, 8 / 11])
    assert [p.volume_change_pct for p in score.per_pair] == pytest.approx([250, 100, -300 / 7])
    spread = 1.96 * np.sqrt((25 + 4 + 9) / 3)  # 6.98 lesions
    assert (score.believable_count_change, score.believable_new_lesions) == (7, 6)
    assert score.believable_volume_change_mm3 == pytest.approx(54 * spread)
    assert {f.centre_mm: f.marked_on for f in score.flickering} == {
        (21, 21 + 8 * n, 32): ["rescan2", "rescan3"] if n < 2 else ["rescan2"] for n in range(5)
    }
    assert all(each.picture for each in score.flickering)


def test_a_lesion_that_only_crosses_the_size_limit_is_not_invented(still, tmp_path):
    masks = cubes(STEADY[0], side=1), cubes(STEADY[0]), cubes(STEADY[0])
    score = scores_of(in_turn(*masks), *still, tmp_path).results[0].score
    assert [copy.lesions for copy in score.per_copy] == [0, 1, 1]
    assert score.invented_new_per_pair == 0


@pytest.mark.parametrize(("min_mm3", "new"), [(54, 1), (54.1, 0), (0, 1)])
def test_min_mm3_is_inclusive(still, tmp_path, min_mm3, new):
    masks = cubes(*STEADY), cubes(*STEADY, EXTRA[0]), cubes(*STEADY)
    scores = scores_of(in_turn(*masks), *still, tmp_path, min_mm3=min_mm3)
    assert scores.results[0].score.per_pair[0].new == new


def test_predictions_may_come_in_any_axis_order(still, tmp_path):
    mask = cubes(*STEADY, *EXTRA)
    masks = mask, restored(mask, ((2, 0, 1), (1, -1, 1))), restored(mask, ((0, 1, 2), (-1, -1, 1)))
    assert scores_of(in_turn(*masks), *still, tmp_path).summary.mean_dice == 1


def test_empty_masks_are_a_result_and_no_claim_of_steadiness(still, tmp_path):
    total = scores_of(lambda *_: cubes(), *still, tmp_path).summary
    assert (total.empty_copies, total.invented_new_per_pair) == (3, None)
    for name in ("mean_dice", "believable_count_change", "believable_volume_change_pct"):
        assert getattr(total, name) is None
        assert "nothing" in total.undefined[name]


def test_marking_nothing_is_a_regression_and_no_improvement(tmp_path):
    cases = make_cases(tmp_path, "rescan", [SCAN] * 3)
    tools = in_turn(cubes(*STEADY), cubes(*STEADY, *EXTRA), cubes(*STEADY)), lambda *_: cubes()
    found = challenger(*(scores_of(tool, *cases, tmp_path) for tool in tools)).contrasts
    assert {each.name: each.finding for each in found} == {"empty_fraction": "worse"}


def test_one_empty_mask_counts_against_the_tool(still, tmp_path):
    total = scores_of(in_turn(cubes(), cubes(*STEADY), cubes(*STEADY)), *still, tmp_path).summary
    assert total.mean_dice == pytest.approx(1 / 3)
    assert total.abs_volume_change_pct_mean == pytest.approx(200 / 3)
    assert total.invented_new_per_pair == pytest.approx(4 / 3)


def test_a_missing_prediction_fails_the_scan(still, tmp_path):
    scores = scores_of(in_turn(cubes(*STEADY), None, cubes(*STEADY)), *still, tmp_path)
    assert scores.summary is None
    assert "rescan2" in scores.failures[0].reason


def test_scoring_undoes_the_movement_for_a_tool_that_follows_the_head(moved, tmp_path):
    layout, records = moved

    def threshold(record, case):
        image = read_image(layout.root / case.images["FLAIR"].path)
        return image.with_data(image.data > 1.5 * np.median(image.data))

    total = scores_of(threshold, layout, records, tmp_path).summary
    assert total.repositioned
    assert total.invented_new_per_pair == total.invented_resolved_per_pair == 0
    assert total.mean_dice > 0.75
    (failure,) = scores_of(lambda *_: BRIGHT, layout, records, tmp_path).failures
    assert "although the head moved" in failure.reason


def test_a_blob_on_a_moved_copy_is_placed_in_the_sources_world(moved, tmp_path):
    layout, (record,) = moved
    truth = layout.root / record.truth["desc-rescan_truth.json"].path
    plan = read_record(truth, RescanTruth).plans["rescan2"]
    masks = cubes(), cubes((30, 30, 20)), cubes(), cubes()
    (found,) = scores_of(in_turn(*masks), *moved, tmp_path).results[0].score.flickering
    expected = np.linalg.solve(movement_matrix(plan), [31, 31, 42, 1])[:3]
    assert found.centre_mm == pytest.approx(expected, abs=1.1)
    assert found.volume_mm3 == 54


def test_pairs_are_pooled_over_scans(tmp_path):
    layout, records = make_cases(tmp_path, "rescan", [SCAN] * 3, k=2)

    def tool(record, case):
        return cubes(*STEADY, *EXTRA[: records.index(record) * record.cases.index(case)])

    total = scores_of(tool, layout, records, tmp_path).summary
    assert (total.scans, total.pairs, total.invented_new_per_pair) == (3, 3, 1)
    assert total.intervals["invented_new_per_pair"].high > 1
    assert len({case.digest for record in records for case in record.cases}) == 6


@given(st.integers(0, 2**32), st.integers(0, 4))
def test_absent_lesions_agree_with_a_loop_over_components(seed, least):
    first, second = np.random.default_rng(seed).random((2, 8, 8, 8)) < 0.08

    def marks(mask):
        labels, _ = ndimage.label(mask)
        return Marks("", labels, np.bincount(labels[mask], minlength=1), mask, least)

    labels, count = ndimage.label(first)
    parts = [labels == n for n in range(1, count + 1)]
    expected = sum(part.sum() >= least and not second[part].any() for part in parts)
    assert marks(first).absent_from(marks(second)).sum() == expected


def test_one_mask_for_everybody_meets_no_bound_and_each_ones_own_does(tmp_path):
    heads = [phantom(seed, modalities=["FLAIR"], lesions=4) for seed in (1, 2)]
    layout, records = make_cases(tmp_path, "rescan", [each.scan for each in heads], k=2)

    def scores(masks, **options):
        return scores_of(lambda r, _: masks[records.index(r)], layout, records, tmp_path, **options)

    own = [each.lesions.with_data(each.lesions.data > 0) for each in heads]
    assert scores(own).summary.invented_new_per_pair == 0
    for mask in (own[0], heads[0].dseg):
        total = (constant := scores([mask] * 2)).summary
        assert (total.invented_new_per_pair, total.mean_dice, total.by_structure) == (
            None,
            None,
            {},
        )
        assert "ignores its input" in total.undefined["believable_volume_change_pct"]
        assert "ignores its input" in next(SECTION.weaknesses(constant)).text
        assert list(SECTION.body(constant))
    tools = [Findings("tool", {"rescan": scores(masks)}) for masks in (own, [own[0]] * 2)]
    assert "rescan.mean_dice" in compare_findings(tools).others[0].lacking
    brains = scores([each.brain for each in heads], tool_kind="lesions")
    assert ["no lesion" in each.reason for each in brains.failures] == [True, True]

"""Values that are published, or that can be worked out by hand."""

import subprocess
import sys
from math import inf, sqrt

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from bidsgate import metrics
from bidsgate.errors import DataError, UsageError
from bidsgate.metrics._runs.outlines import surfel_areas
from tests.metrics.pairs import line, pair_a

EMPTY = np.zeros((32, 32, 32), bool)


def test_overlap_of_pair_a():
    prediction, reference = pair_a()
    assert metrics.confusion(prediction, reference) == metrics.Confusion(900, 136, 100, 31632)
    assert metrics.dice(prediction, reference) == approx(0.884086, abs=1e-6)
    assert metrics.iou(prediction, reference) == 900 / 1136
    assert metrics.sensitivity(prediction, reference) == 0.9
    assert metrics.precision(prediction, reference) == 900 / 1036
    assert metrics.specificity(prediction, reference) == 31632 / 31768
    assert metrics.volume_difference(prediction, reference) == approx(3.6)
    kappa = 999 * 1000 / 31768
    assert metrics.normalised_dice(prediction, reference) == approx(1800 / (1900 + 136 * kappa))


@pytest.mark.parametrize(
    ("convention", "at_1mm", "at_3mm"),
    [
        ("pooled", 1, 1),
        ("directed", 16.8196, 30.8221),
        ("surfel", 16.8226, 30.8869),
        ("in-plane", 17.3781, 32.1111),
        ("foreground", 1, 1),
    ],
)
def test_hd95_of_pair_a(convention, at_1mm, at_3mm):
    assert metrics.hd95(*pair_a(), 1, convention) == approx(at_1mm, abs=5e-5)
    assert metrics.hd95(*pair_a(), (1, 1, 3), convention) == approx(at_3mm, abs=5e-5)


def test_nsd_and_assd_of_pair_a():
    assert metrics.nsd(*pair_a(), 1, 1, "surfel") == approx(0.954701, abs=1e-6)
    assert metrics.nsd(*pair_a(), 1, 1) == approx(0.966337, abs=1e-6)
    assert metrics.assd(*pair_a(), 1) == approx(0.919416, abs=1e-6)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("convention", metrics.CONVENTIONS)
def test_spacing_follows_the_axes_and_is_in_mm(order, convention):
    cube = np.asarray(pair_a()[1], order=order)
    shifted = np.asarray(np.roll(cube, 2, axis=2), order=order)
    assert metrics.hd95(shifted, cube, (1, 1, 3), convention) == 6


def test_a_rounded_voxel_size_does_not_tip_a_tolerance():
    assert metrics.nsd(*pair_a(), 1 + 1e-7, 1) == metrics.nsd(*pair_a(), 1, 1)


def test_surfel_areas_are_those_of_simple_solids():
    areas = surfel_areas(np.array([1.0, 2.0, 3.0]))
    assert areas[0] == areas[255] == 0
    assert areas[[0b00001111, 0b00110011, 0b01010101]] == approx([6, 3, 2])  # flat faces
    assert areas[1] == approx(sqrt(6**2 + 3**2 + 2**2) / 8)  # a cut corner
    assert areas[0b11] == approx(3 * sqrt(0.5**2 + 1**2))  # a bevelled edge


def test_empty_masks():
    cube = pair_a()[1]
    for measure in (metrics.hd95, metrics.hausdorff, metrics.assd):
        assert measure(EMPTY, cube, 1) == measure(cube, EMPTY, 1) == inf
        assert measure(EMPTY, EMPTY, 1) is None
    assert metrics.nsd(EMPTY, cube, 1, 1) == metrics.dice(EMPTY, cube) == 0
    assert metrics.nsd(EMPTY, EMPTY, 1, 1) is metrics.dice(EMPTY, EMPTY) is None
    assert metrics.precision(EMPTY, cube) is metrics.sensitivity(cube, EMPTY) is None
    assert (metrics.normalised_dice(EMPTY, EMPTY), metrics.normalised_dice(cube, EMPTY)) == (1, 0)
    assert metrics.label(EMPTY)[1] == metrics.largest(EMPTY).sum() == 0
    assert metrics.overlap_table(EMPTY, cube).voxels.size == 0


@pytest.mark.parametrize(
    ("reference", "prediction", "threshold", "expected"),
    [
        ([(0, 10)], [(0, 6), (7, 10)], 0.5, ["1/1/0", "1/1/0", "1/0/0", "1/0/0"]),
        ([(0, 10)], [(0, 4), (5, 9)], 0.5, ["0/2/1", "0/2/1", "0/2/1", "1/0/0"]),
        ([(0, 10), (11, 15)], [(0, 3), (4, 14)], 0.2, ["1/1/1", "2/0/0", "1/0/1", "2/0/0"]),
    ],
)
def test_matchers_on_a_line(reference, prediction, threshold, expected):
    masks = line(*prediction), line(*reference)
    found = [
        metrics.lesionwise(*masks, 1, matching=matching, connectivity=1, threshold=threshold)
        for matching in ("greedy", "hungarian", "merge", "overlap")
    ]
    assert [f"{s.tp}/{s.fp}/{s.fn}" for s in found] == expected


def greedy(prediction, reference, **options):
    return metrics.lesionwise(
        prediction, reference, 1, **{"matching": "greedy", "connectivity": 3, **options}
    )


def test_a_score_at_the_threshold_matches_unless_strict():
    masks = line((0, 5)), line((0, 10))
    assert (greedy(*masks).tp, greedy(*masks, strict=True).tp) == (1, 0)
    assert greedy(*masks, strict=True, score="dice").tp == 1


def test_lesion_scores_by_hand():
    masks = line((0, 3), (12, 13), (17, 19)), line((0, 4), (8, 10))
    scores = greedy(*masks, missed_distance=10)
    assert (scores.tp, scores.fp, scores.fn, scores.fp_volume_mm3) == (1, 2, 1, 3)
    assert (scores.precision, scores.recall, scores.f1) == (1 / 3, 0.5, 0.4)
    assert (scores.sq_iou, scores.pq_iou) == approx((0.75, 0.3))
    assert (scores.sq_dice, scores.pq_dice, scores.lesion_dice) == approx((6 / 7, 2.4 / 7, 6 / 28))
    assert scores.lesion_hd95 == approx((0.95 + 30) / 4)
    assert greedy(*masks).lesion_hd95 == inf


def test_only_a_match_with_a_small_target_excuses_a_prediction():
    small = line((0, 2))
    matched, touching = (greedy(p, small, min_target_volume=2) for p in (small, line((1, 9))))
    assert (matched.tp, matched.fp, matched.fn, matched.f1) == (0, 0, 0, None)
    assert [row.outcome for row in matched.table()] == ["ignored", "ignored"]
    assert (touching.tp, touching.fp, touching.fn, touching.sq_iou) == (0, 1, 0, 0)


def test_a_false_alarm_on_an_empty_reference_is_counted_with_its_volume():
    scores = metrics.lesionwise(pair_a()[1], EMPTY, (1, 1, 3), matching="merge", connectivity=3)
    assert (scores.fp, scores.fp_volume_mm3, scores.f1, scores.recall) == (1, 3000, 0, None)


@pytest.mark.parametrize("matching", ["greedy", "hungarian", "merge", "overlap"])
def test_208_unmatched_lesions_on_each_side(matching):
    reference = np.zeros((13 * 4, 16 * 4, 2), np.uint8)
    reference[::4, ::4] = 1
    scores = greedy(np.roll(reference, 2, axis=0), reference, matching=matching)
    assert (scores.tp, scores.fp, scores.fn) == (0, 208, 208)


def test_merges_and_splits_are_counted_on_both_sides():
    two, bridge = line((0, 4), (6, 10)), line((0, 10))
    merged = greedy(bridge, two, matching="overlap")
    assert (merged.tp, merged.matched_predictions, merged.merges, merged.splits) == (2, 1, 1, 0)
    assert [(r.side, r.partners, r.merged, r.split, r.centre[0]) for r in merged.table()] == [
        ("reference", (1,), True, False, 1.5),
        ("reference", (1,), True, False, 7.5),
        ("predicted", (1, 2), True, False, 4.5),
    ]
    split = greedy(two, bridge, matching="overlap")
    assert (split.tp, split.matched_predictions, split.merges, split.splits) == (1, 2, 0, 1)
    assert split.table()[0].dice == 16 / 18


@pytest.mark.parametrize(
    ("call", "error", "says"),
    [
        (lambda: metrics.dice([0.2, 0.9], [0, 1]), DataError, "threshold it"),
        (lambda: metrics.dice([np.nan, 1], [0, 1]), DataError, "NaN"),
        (lambda: metrics.dice([1, 0], [1, 0, 0]), DataError, "one grid"),
        (lambda: metrics.dice(EMPTY[None], EMPTY[None]), DataError, "3D"),
        (lambda: metrics.overlap_table([-1], [1]), DataError, "below 0"),
        (lambda: metrics.hd95(EMPTY, EMPTY, (1, 1)), UsageError, "spacing_mm"),
        (lambda: metrics.hd95(EMPTY, EMPTY, (1, 0, 1)), UsageError, "spacing_mm"),
        (lambda: metrics.hd95(EMPTY, EMPTY, 1, "medpy"), UsageError, "pooled"),
        (lambda: metrics.hausdorff(EMPTY, EMPTY, 1, 101), UsageError, "percentile"),
        (lambda: metrics.label(EMPTY, 26), UsageError, "1, 2 or 3"),
        (lambda: greedy(EMPTY, EMPTY, dilation=1), UsageError, "overlap only"),
        (lambda: greedy(EMPTY, EMPTY, threshold=50), UsageError, "0 to 1"),
    ],
)
def test_bad_input_is_refused(call, error, says):
    with pytest.raises(error, match=says):
        call()


def test_importing_the_metrics_loads_no_heavy_library():
    heavy = "{'scipy', 'skimage', 'SimpleITK', 'nibabel', 'pydantic'}"
    code = f"import sys, bidsgate.metrics; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"

"""The sweep against scoring each setting by itself, and the choice among settings."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage

from bidsgate.experiments.virtual.records import Sweep
from bidsgate.experiments.virtual.tuning import Setting, Tuning, was_swept
from bidsgate.imaging import Grid, Image
from bidsgate.injection.virtual import judged, score_lesions
from bidsgate.metrics.sweep import sweep

THRESHOLDS, SIZES_MM3 = (0.3, 0.5, 0.7, 0.999), (0, 6, 30)


@pytest.mark.parametrize("seed", range(6))
def test_the_sweep_equals_scoring_at_each_setting(seed):
    rng = np.random.default_rng(seed)
    shape, spacing_mm = (30, 24, 18), np.array([1.0, 1.0, rng.choice([1.0, 3.0])])
    first, second, third = (ndimage.gaussian_filter(rng.normal(size=shape), 1.2) for _ in range(3))
    truth = first > 0.16
    zone = (third > 0.12) & ~truth
    values = np.float32(np.clip(2.5 * first + 2 * second + 0.1, 0, 0.99))
    if seed % 2:
        values = np.asfortranarray(values)[::-1]
    dice, lesion_f1 = sweep(values, truth, zone, spacing_mm, THRESHOLDS, SIZES_MM3)

    grid = Grid(shape, np.diag([*spacing_mm, 1]))
    for row, threshold in enumerate(THRESHOLDS):
        pieces, _ = ndimage.label(values >= threshold)
        volumes_mm3 = np.bincount(pieces.ravel())[pieces] * spacing_mm.prod()
        for column, size_mm3 in enumerate(SIZES_MM3):
            mask = (pieces > 0) & (volumes_mm3 >= size_mm3)
            counted = judged(mask, zone)
            expected = 2 * (counted & truth).sum() / (counted.sum() + truth.sum())
            assert dice[row, column] == pytest.approx(expected)
            scored = score_lesions(*(Image(each, grid) for each in (mask, truth, zone)))
            assert lesion_f1[row, column] == pytest.approx(scored.values["lesion_f1"])
    assert len(np.unique(lesion_f1)) > 2


def scan(subject, dice, thresholds=(0.2, 0.5, 0.8)):
    swept = Sweep(
        thresholds=thresholds, sizes_mm3=[0], usual_row=1, graded=True, dice=dice, lesion_f1=[]
    )
    return SimpleNamespace(subject=subject, score=SimpleNamespace(sweep=swept))


def test_a_subject_is_checked_at_the_setting_that_the_others_choose():
    """Its second scan has no say either."""
    scans = [scan("a", [0.9, 0.5, 0.1]), scan("a", [0.9, 0.5, 0.2]), scan("b", [0.3, 0.5, 0.7])]
    tuning = Tuning(scans, "dice")
    assert (tuning.best, tuning.at_best("dice")) == (Setting(0.2, 0), [0.9, 0.9, 0.3])
    assert tuning.held_out() == [0.1, 0.2, 0.3]
    assert Tuning(scans[:2], "dice").held_out() == [None, None]
    assert Tuning(scans, "lesion_f1").best is None


@pytest.mark.parametrize(
    ("dice", "threshold"),
    [
        ([0.3, 0.3, 0.6, 0.601, 0.602, 0.1], 4),  # the middle of a plateau, not its edge
        ([0.6, 0.1, 0.1, 0.1, 0.59, 0.1], 1),  # never the valley between two peaks
        ([0.5, 0.6, 0.59, 0.59, 0.59, 0.59], 2),  # never worse than the usual one
    ],
)
def test_the_threshold_is_a_safe_one(dice, threshold):
    assert Tuning([scan("a", dice, range(1, 7))], "dice").best == Setting(threshold, 0)


def test_sweeps_over_other_thresholds_are_not_pooled():
    assert not was_swept([scan("a", [1, 1, 1]), scan("b", [1, 1, 1], (50, 128, 200))])

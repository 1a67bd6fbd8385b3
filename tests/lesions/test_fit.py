"""The fit of detection limits, on simulated tools."""

import numpy as np
import pytest

from bidsgate.experiments.limits.fit import fit_limits
from bidsgate.transforms.lesions import graded


def design(subjects=1):
    rng = np.random.default_rng(0)
    asked = [r for _ in range(subjects) for r in graded(128, (5, 1500), (0.1, 0.8), rng)]
    volumes, contrasts = np.transpose([(r.volume_mm3, r.contrasts["FLAIR"]) for r in asked])
    return volumes, contrasts, np.repeat(range(subjects), 128)


def fit(tool, subjects=1):
    volumes, contrasts, owners = design(subjects)
    return fit_limits(volumes, contrasts, tool(volumes, contrasts, owners), owners.tolist(), 0.5)


def test_the_design_covers_both_ranges_evenly():
    volumes, contrasts, _ = design()
    counts = np.histogram2d(
        volumes, contrasts, [np.geomspace(5, 1500, 5), np.linspace(0.1, 0.8, 5)]
    )
    assert counts[0].sum() == 128
    assert 6 <= counts[0].min() <= counts[0].max() <= 10


@pytest.mark.parametrize("limit", [12, 50, 700])
@pytest.mark.parametrize("faintest", [0, 0.3])
def test_a_sharp_limit_is_found_whether_or_not_faint_lesions_are_missed(limit, faintest):
    value, low, high = fit(lambda v, c, _: (v >= limit) & (c > faintest)).limit_mm3(0.5)
    assert value == pytest.approx(limit, rel=0.1)
    assert limit / 1.4 < low < limit < high < limit * 1.4


def test_a_limit_that_falls_with_contrast_is_stated_at_the_typical_one():
    found = fit(lambda v, c, _: v * c**2 > 20)
    assert found.limit_mm3(0.5)[0] == pytest.approx(80, rel=0.15)
    assert found.probability([200, 200], [0.2, 0.7]) == pytest.approx([0, 1], abs=0.1)


def test_a_soft_limit_gives_both_shares():
    chance = np.random.default_rng(1).logistic(size=6 * 128)
    found = fit(lambda v, *_: chance < 2 * np.log(v / 40), subjects=6)
    for share, true in ((0.5, 40), (0.9, 120)):
        value, low, high = found.limit_mm3(share)
        assert low < true < high
        assert value == pytest.approx(true, rel=0.2)


def test_a_tool_that_misses_a_quarter_of_any_size_never_reaches_90_percent():
    found = fit(lambda v, *_: (v > 30) & (np.arange(128) % 4 > 0))
    assert found.limit_mm3(0.5)[0] == pytest.approx(30, rel=0.2)
    assert found.limit_mm3(0.9)[0] == np.inf


def test_finding_all_or_none_puts_the_limit_outside_the_range():
    assert fit(lambda v, *_: v > 0).limit_mm3(0.5)[2] < 5
    assert fit(lambda v, *_: v < 0).limit_mm3(0.5)[1] > 1500


def test_intervals_take_the_subject_as_the_unit():
    volumes, contrasts, owners = design(4)
    found = volumes > np.array([20, 40, 80, 160])[owners]
    apart, as_one = (
        fit_limits(volumes, contrasts, found, who, 0.5) for who in (owners.tolist(), [0] * 512)
    )
    assert (apart.over_subjects, as_one.over_subjects) == (True, False)
    assert apart.limit_mm3(0.5)[0] == as_one.limit_mm3(0.5)[0]
    # Student's interval for the mean of the four logarithms is 14 to 235.
    assert apart.limit_mm3(0.5)[1] < 30 < as_one.limit_mm3(0.5)[1]
    assert apart.limit_mm3(0.5)[2] > 110 > as_one.limit_mm3(0.5)[2]

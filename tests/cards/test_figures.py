"""A figure's declaration, against values worked out by hand."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bidsgate.engine.registry import experiments
from bidsgate.reports.figure_blocks import headline_of, plots, scan_table
from bidsgate.results.base import Evidence
from bidsgate.stats.figures import Figure, PerGroup, Relative, evidence_fields
from bidsgate.stats.observations import Weighted


def results_of(*scores, subjects=None):
    """Each score stands for itself, so that a figure's values can be `itself`."""
    subjects = subjects or range(len(scores))
    return [
        SimpleNamespace(scan=f"scan{place}", subject=f"sub-{subject}", score=score)
        for place, (subject, score) in enumerate(zip(subjects, scores, strict=True))
    ]


def itself(score):
    return score


@pytest.mark.parametrize(
    ("pooling", "scores", "pooled", "by_scan"),
    [
        ("mean", [1, None, 4, math.nan], 2.5, {"scan0": 1, "scan2": 4}),
        ("mean", [Weighted(1, 3), Weighted(5, 1)], 2, {"scan0": 1, "scan1": 5}),
        (
            "proportion",
            [{1: True, 2: True, 3: False}, {1: False}],
            0.5,
            {"scan0": 2 / 3, "scan1": 0},
        ),
        ("rate", [2, 5], 3.5, {"scan0": 2, "scan1": 5}),
        ("total", [2, 5], 7, {"scan0": 2, "scan1": 5}),
        ("repeatability", [{1: 1, 2: -7}, -5], 9.8, {"scan0": 9.8, "scan1": 9.8}),
    ],
)
def test_each_way_of_pooling(pooling, scores, pooled, by_scan):
    figure, results = Figure("x", "X", itself, pooling=pooling), results_of(*scores)
    assert figure.pool(results).value == pytest.approx(pooled)
    assert figure.observe(results).value == pytest.approx(pooled)
    assert figure.observe(results).by_scan() == pytest.approx(by_scan)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.floats(0, 1), st.integers(1, 9), st.integers(0, 3)), min_size=1),
    st.sampled_from(["mean", "total", "repeatability"]),
)
def test_resampling_is_pooling_the_subjects_that_were_drawn(rows, pooling):
    figure = Figure("x", "X", itself, pooling=pooling)
    results = results_of(*(Weighted(value, weight) for value, weight, _ in rows))
    counts = [times for _, _, times in rows]
    drawn = [result for result, times in zip(results, counts, strict=True) for _ in range(times)]
    subjects = [result.subject for result in results]
    (found,) = figure.observe(results).resampled(subjects, np.array([counts]))
    expected = figure.observe(drawn).value if drawn else math.nan
    assert found == pytest.approx(expected, nan_ok=True)


def test_only_what_both_tools_have_is_paired():
    figure = Figure("x", "X", itself)
    first = figure.observe(results_of({"a": 1, "b": 2}, 3))
    second = figure.observe(results_of({"c": 9, "b": 20, "a": 10}, None))
    own, theirs = first.paired_with(second)
    assert (own.values.tolist(), theirs.values.tolist()) == ([1, 2], [10, 20])


def test_the_smallest_change_is_absolute_or_a_share_of_the_value_or_of_the_load():
    def smallest(matters):
        figure = Figure("x", "X", itself, better="lower", matters=matters)
        return figure.smallest_change(results_of(10, 30))

    assert smallest(3) == 3
    assert smallest(Relative(0.25, least=1)) == 5
    assert smallest(Relative(0.25, least=7)) == 7
    assert smallest(Relative(0.25, least=1, load=lambda score: 400)) == 100


def test_a_judged_figure_must_say_which_way_is_better():
    with pytest.raises(ValueError, match="no `better`"):
        Figure("x", "X", itself, matters=1)


def test_one_declaration_gives_the_evidence_headline_plot_and_column():
    found = Figure(
        "found", "Found", itself, pooling="proportion", percent=True, counts=("hits", "n")
    )
    results = results_of({1: True, 2: False}, {1: True, 2: True})
    evidence = Evidence.model_validate_json(
        Evidence(**evidence_fields([found], results)).model_dump_json()
    )
    scores = SimpleNamespace(results=results, summary=evidence)
    assert (evidence.found, evidence.hits, evidence.n) == (0.75, 3, 4)
    headline = headline_of(found, scores)
    assert (headline.label, headline.text.split(), headline.of) == (
        "Found",
        ["75", "%"],
        "3 of 4 lesions",
    )
    ((row,),) = [plot.rows for plot in plots([found], scores)]
    assert (row.value, row.points) == (0.75, [("scan0", 0.5), ("scan1", 1)])
    assert scan_table([found], scores).columns == ["Scan", "Found"]


def test_a_group_may_have_a_dot_in_its_name_and_a_null_figure_its_reason():
    def figures(key, name):
        yield Figure("x", name, lambda score: score[key], undefined="why", group=("by_part", key))

    parts = PerGroup(lambda results: {"a.b": "A", "c": "C"}, figures)
    fields = evidence_fields([parts], results_of({"a.b": 2, "c": None}))
    assert fields["by_part"]["a.b"]["x"] == 2
    assert fields["by_part"]["c"] == {"x": None, "intervals": {}, "undefined": {"x": "why"}}


def test_a_figure_that_an_old_card_lacks_is_null_with_a_reason():
    found = Figure("new", "New", itself).read(Evidence(scans=1, subjects=1))
    assert found.value is None
    assert "did not measure" in found.why


def test_no_two_figures_have_one_name_or_one_label():
    owned = [(e.key, f) for e in experiments().values() for f in e.section.figures_of()]
    names = [f"{key}.{figure.name}" for key, figure in owned]
    labels = [figure.label for _, figure in owned]
    assert [name for name in names if names.count(name) > 1] == []
    assert [label for label in labels if labels.count(label) > 1] == []

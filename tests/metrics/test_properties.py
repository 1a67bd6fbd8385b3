"""Invariances, and agreement with slow, plain SciPy versions of the definitions."""

import tracemalloc
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from scipy import ndimage
from scipy.spatial import cKDTree

from bidsgate import metrics, parallel
from bidsgate.metrics import matching
from bidsgate.metrics._runs import lesion_distances, surface_octree
from tests.metrics.pairs import blobs, tumour

MATCHERS = ("greedy", "hungarian", "merge", "overlap", "msseg")
FIGURES = ("tp", "fp", "fn", "matched_predictions", "splits", "merges", "pq_iou", "lesion_hd95")

seeds = st.integers(0, 10_000)
spacings = st.tuples(*[st.sampled_from([0.1, 0.47, 0.8, 1.0, 1.3, 3.0, 9.0])] * 3).map(np.array)
orders = st.sampled_from(list(permutations(range(3))))
flips = st.tuples(*[st.sampled_from([slice(None), slice(None, None, -1)])] * 3)


@st.composite
def pairs(draw):
    """Two masks that are not empty: alike, unrelated, far apart, or plain noise."""
    seed, kind = draw(seeds), draw(st.sampled_from(["alike", "unrelated", "tumour", "noise"]))
    if kind == "tumour":
        prediction, reference = (m > 0 for m in tumour((40, 30, 30), (1, 1, 1), seed, 9))
        return np.roll(prediction, seed % 15, axis=0), reference
    if kind == "noise":
        rng = np.random.default_rng(seed)
        masks = rng.random((2, *rng.integers(1, 9, 3))) < rng.random()
        masks[:, 0, 0, 0] = True
        return tuple(masks)
    return blobs(seed)[0], blobs(seed + (kind == "unrelated"))[1]


def plain_distances(prediction, reference, spacing_mm, convention):
    def surface(mask):
        if convention == "in-plane":
            inner = ndimage.binary_erosion(mask, np.ones((3, 3, 1)), border_value=1)
            if (mask == inner).all():
                inner = ndimage.binary_erosion(mask, np.ones((3, 3, 1)))
        elif convention == "foreground" or mask.size == 1:
            return mask
        else:
            inner = ndimage.binary_erosion(mask.squeeze()).reshape(mask.shape)
        return mask & ~inner

    first, second = surface(prediction), surface(reference)
    return [
        ndimage.distance_transform_edt(~to, spacing_mm)[start]
        for start, to in ((first, second), (second, first))
    ]


@given(pairs(), spacings, st.sampled_from([0, 12.5, 50, 90, 95, 99, 100]), st.sampled_from("CF"))
def test_distances_agree_with_a_distance_transform(masks, spacing_mm, percentile, order):
    masks = [np.asarray(mask, order=order) for mask in masks]
    for convention in ("directed", "in-plane", "foreground", "pooled"):
        both = plain_distances(*masks, spacing_mm, convention)
        pooled = np.concatenate(both)
        parts = both if convention in ("directed", "in-plane") else [pooled]
        expected = max(np.percentile(part, percentile) for part in parts)
        assert metrics.hausdorff(*masks, spacing_mm, percentile, convention) == approx(expected)
    assert metrics.assd(*masks, spacing_mm) == approx(pooled.mean())
    for tolerance_mm in (0, 1, 4.321):
        expected = np.mean(pooled <= tolerance_mm + 1e-9)
        assert metrics.nsd(*masks, spacing_mm, tolerance_mm) == approx(expected)


@given(pairs(), st.integers(1, 3), orders, flips)
def test_components_agree_with_scipy(masks, connectivity, order, flip):
    first, second = (mask.transpose(order)[flip] for mask in masks)
    expected, count = ndimage.label(first, ndimage.generate_binary_structure(3, connectivity))
    labels, found = metrics.label(first, connectivity)
    assert found == count
    assert np.array_equal(labels, expected)
    sizes = np.bincount(expected.ravel()) * (np.arange(count + 1) > 0)
    assert np.array_equal(metrics.largest(first, connectivity), expected == sizes.argmax())
    kept = metrics.remove_small(first, 6, (1, 1, 2), connectivity)
    assert np.array_equal(kept, sizes[expected] >= 3)
    other, _ = metrics.label(second)
    both = first & second
    table, voxels = np.unique([expected[both], other[both]], axis=1, return_counts=True)
    assert np.array_equal(metrics.overlap_table(labels, other), [*table, voxels])


def surface_figures(prediction, reference, spacing_mm):
    return [
        measure(prediction, reference, spacing_mm, *extra, convention)
        for measure, extra in ((metrics.hd95, ()), (metrics.assd, ()), (metrics.nsd, (1.7,)))
        for convention in ("directed", "pooled", "surfel", "foreground")
    ] + [metrics.dice(prediction, reference), metrics.iou(prediction, reference)]


def lesion_figures(prediction, reference, spacing_mm, matching, **options):
    if matching == "overlap":
        options |= {"dilation": 1, "dilation_connectivity": 2, "convention": "surfel"}
    options = {"connectivity": 1, "strict": True, "missed_distance": 50, **options}
    scores = metrics.lesionwise(prediction, reference, spacing_mm, matching=matching, **options)
    return [getattr(scores, name) for name in FIGURES]


@given(pairs(), spacings, orders, flips, st.sampled_from(MATCHERS), st.sampled_from("CFK"))
def test_axis_order_and_flips_change_nothing(masks, spacing_mm, order, flip, matching, memory):
    prediction, reference = (mask.transpose(order)[flip] for mask in masks)
    turned = np.asarray(prediction, order=memory), reference, spacing_mm[list(order)]
    assert surface_figures(*turned) == approx(surface_figures(*masks, spacing_mm))
    assert lesion_figures(*turned, matching) == approx(lesion_figures(*masks, spacing_mm, matching))


@given(pairs(), spacings, st.sampled_from(["greedy", "hungarian"]))
def test_symmetric_metrics_are_symmetric(masks, spacing_mm, matching):
    assert surface_figures(*masks, spacing_mm) == approx(surface_figures(*masks[::-1], spacing_mm))
    tp, fp, fn, matched, splits, merges, *scores = lesion_figures(*masks, spacing_mm, matching)
    swapped = lesion_figures(*masks[::-1], spacing_mm, matching)
    assert swapped == approx([tp, fn, fp, matched, merges, splits, *scores])


@given(pairs(), spacings, st.sampled_from(MATCHERS))
def test_a_mask_matches_itself_perfectly(masks, spacing_mm, matching):
    mask = masks[0]
    assert surface_figures(mask, mask, spacing_mm) == [0] * 8 + [1] * 6
    _, fp, fn, *_, quality, distance_mm = lesion_figures(mask, mask, spacing_mm, matching)
    assert (fp, fn, quality, distance_mm) == (0, 0, 1, 0)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, ">i4", np.uint64, np.float32])
def test_the_data_type_changes_nothing(dtype):
    prediction, reference = blobs(1)
    typed = (prediction * 64).astype(dtype), (reference * 2).astype(dtype)
    assert surface_figures(*typed, 1) == surface_figures(prediction, reference, 1)


@given(seeds, spacings)
def test_each_lesion_is_measured_as_if_alone(seed, spacing_mm):
    masks = blobs(seed, (20, 18, 16))
    predicted, true = (metrics.label(mask, 2)[0] for mask in masks)
    for row in metrics.lesionwise(*masks, spacing_mm, matching="overlap", connectivity=2).table():
        if row.outcome == "tp":
            alone = np.isin(predicted, row.matches), true == row.lesion
            assert row.hd95_mm == approx(metrics.hd95(*alone, spacing_mm))
            assert (row.dice, row.iou) == approx((metrics.dice(*alone), metrics.iou(*alone)))
            assert row.centre == approx(ndimage.center_of_mass(alone[1]))


@pytest.mark.parametrize("seed", range(5))
def test_the_paths_for_huge_inputs_give_the_same_scores(seed, monkeypatch):
    arguments = *blobs(seed, level=1.0), 1, "hungarian"
    expected = lesion_figures(*arguments, threshold=0.01)
    monkeypatch.setattr(matching, "_DENSE_CELLS", 0)
    monkeypatch.setattr(lesion_distances, "_BATCH_RUNS", 50)
    assert lesion_figures(*arguments, threshold=0.01) == approx(expected)


@pytest.mark.parametrize("connectivity", [1, 3])
@pytest.mark.parametrize("convention", metrics.CONVENTIONS)
def test_a_prediction_that_sprawls_over_many_lesions(convention, connectivity, monkeypatch):
    monkeypatch.setattr(lesion_distances, "_SPRAWLING_RUNS", 100)
    prediction = np.random.default_rng(0).random((30, 26, 22)) < (0.35, 0.12)[connectivity > 1]
    masks, spacing_mm = (prediction, blobs(2, level=1.5)[1]), (0.7, 1, 2)
    predicted, true = (metrics.label(mask, connectivity)[0] for mask in masks)
    rows = metrics.lesionwise(
        *masks, spacing_mm, matching="overlap", connectivity=connectivity, convention=convention
    ).table()
    assert max(len(row.matches) for row in rows if row.side == "predicted") >= 3
    for row in (row for row in rows if row.outcome == "tp"):
        alone = np.isin(predicted, row.matches), true == row.lesion
        assert row.hd95_mm == approx(metrics.hd95(*alone, spacing_mm, convention))


def test_a_lesion_looks_up_few_points_of_the_noise_that_swamps_it(monkeypatch):
    looked_up = []

    class Tree(cKDTree):
        def query(self, points):
            looked_up.append(len(points))
            return super().query(points)

    monkeypatch.setattr(surface_octree, "kd_tree", Tree)
    prediction = np.random.default_rng(0).random((80, 80, 80)) < 0.4
    reference = np.zeros_like(prediction)
    reference[20:22, 20:62:20, 20:62:20] = True
    prediction |= reference
    rows = metrics.lesionwise(prediction, reference, 1, matching="overlap", connectivity=3).table()
    first = np.isin(metrics.label(prediction)[0], rows[0].matches), metrics.label(reference)[0] == 1
    assert rows[0].hd95_mm == approx(metrics.hd95(*first, 1))
    assert 0 < sum(looked_up) < 9 * prediction.sum() / 10


@pytest.mark.parametrize("matching", MATCHERS)
def test_memory_does_not_grow_with_the_product_of_the_lesion_counts(matching):
    reference = np.zeros((100, 100, 80), bool)
    reference[::2, ::2, ::2] = True
    prediction = reference.copy()
    prediction[:20] = np.roll(reference[:20], 1, axis=1)
    tracemalloc.start()
    scores = metrics.lesionwise(
        prediction, reference, 1, matching=matching, connectivity=3, missed_distance=3
    )
    found = scores.tp, scores.fp, scores.fn, scores.lesion_hd95
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found == (80_000, 20_000, 20_000, 1)
    assert peak_bytes < 200e6  # a byte for each pair of lesions would be 10 GB


def test_a_second_thread_changes_no_value(monkeypatch):
    def figures(threads):
        monkeypatch.setattr(parallel, "inner_threads", lambda: threads)
        return surface_figures(*blobs(4), 0.8), lesion_figures(*blobs(4), 0.8, "merge")

    monkeypatch.setattr(parallel, "_WORTH_A_THREAD_RUNS", 0)
    assert figures(1) == figures(2)

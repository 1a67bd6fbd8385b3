"""What is added to a run, checked on the files."""

import gzip

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.distance import cdist, pdist

from bidsgate.experiments.activation import blobs, design, motion, plan
from bidsgate.experiments.activation.acquisition import read_timing
from bidsgate.imaging import Grid
from bidsgate.imaging.phantom import make_phantom
from bidsgate.storage.series import SeriesFile
from tests.activation.bench import TR, VOLUMES, Bench, ascending, head, response, write_run
from tests.app.helpers import QUICK, read, run, validator_errors


def added(bench, ending="bold.nii*"):
    """The relative change of every voxel, and the affine."""
    (_, case, affine), (_, twin, _) = bench.cases(ending)
    return (case - twin) / np.maximum(twin, 1), affine


def cores(bench, affine, shape):
    points = nib.affines.apply_affine(affine, np.moveaxis(np.indices(shape[:3]), 0, -1))
    for blob in bench.truth["blobs"]:
        if blob["kind"] == "activation":
            yield blob, np.argwhere(np.linalg.norm(points - blob["centre_mm"], axis=-1) < 4.3)


def test_each_core_carries_its_amplitude_even_below_one_grey_level(bench):
    change, affine = added(bench)
    times, found = np.array(ascending(change.shape[2])), {}
    for blob, voxels in cores(bench, affine, change.shape):
        x = response(bench.events, times[voxels[:, 2], None] + TR * np.arange(VOLUMES))
        share = (change[tuple(voxels.T)] * x).sum() / (x * x).sum() / blob["amplitude_pct"] * 100
        found.setdefault(blob["amplitude_pct"], []).append(share)
    assert sorted(found) == [0.125, 0.25, 0.5, 1, 2, 4]
    assert [np.mean(each) for each in found.values()] == pytest.approx([1] * 6, abs=0.03)


def test_nothing_else_changes_and_both_datasets_are_valid(bench):
    source = next(bench.bids.glob("sub-01/func/*.nii")).read_bytes()
    assert gzip.decompress(bench.path("null").read_bytes()) == source
    assert gzip.decompress(bench.path("activation").read_bytes())[:352] == source[:352]
    events = [bench.path(each, "events.tsv").read_text() for each in ("activation", "null")]
    assert events[0] == events[1]
    change, affine = added(bench)
    changed = nib.affines.apply_affine(affine, np.argwhere(change.any(axis=3)))
    centres = [blob["centre_mm"] for blob in bench.truth["blobs"]]
    assert cdist(changed, centres).min(axis=1).max() < 7.8
    assert validator_errors(bench.out / "sourcedata/cases") == validator_errors(bench.out) == []


def test_blobs_lie_in_grey_matter(bench):
    phantom = make_phantom(1, 2.0, ("T1w",), stripped=True)
    centres = np.array([blob["centre_mm"] for blob in bench.truth["blobs"]])
    around = centres[:, None] + 2.0 * (np.argwhere(np.ones((3, 3, 3))) - 1)
    assert phantom.brain.at(around).all()
    assert phantom.ventricles.at(around).mean() < 0.02
    assert (
        phantom.white_matter.at(around).mean()
        < 0.8 * phantom.white_matter.data[phantom.brain.data].mean()
    )


@pytest.mark.parametrize("kind", [">i2", "f4"])
def test_slices_may_lie_along_any_axis_in_any_type_and_scale(tmp_path, kind):
    data, affine = head()
    data, affine = data.transpose(2, 0, 1, 3).astype(kind), affine[:, [2, 0, 1, 3]]
    if kind == "f4":
        data[0, 0, 0] = np.nan
    times = ascending(len(data))
    path = write_run(
        tmp_path / "bids",
        (data - 500).astype(kind),
        affine,
        SliceTiming=times,
        SliceEncodingDirection="i-",
    )
    stored = bytearray(path.read_bytes())
    stored[112:120] = np.array([2, 1000], f"{kind[:-2]}f4").tobytes()  # scl_slope and scl_inter
    path.write_bytes(stored)
    bench = Bench.make(tmp_path, design="event")
    assert gzip.decompress(bench.path("activation").read_bytes())[:352] == stored[:352]
    change, affine = added(bench)
    assert np.isnan(change).sum() == (kind == "f4") * VOLUMES
    peak = response([(0, 1)], np.arange(0, 20, 0.1)).max()
    for blob, voxels in cores(bench, affine, change.shape):
        at = np.array(times[::-1])[voxels[:, 0], None] + TR * np.arange(VOLUMES)
        expected = blob["amplitude_pct"] / 100 * response(bench.events, at) / peak
        assert change[tuple(voxels.T)] == pytest.approx(
            expected, abs=0.0022 if kind != "f4" else 0.0003
        )


@pytest.mark.parametrize(
    ("volumes", "given", "cause"),
    [
        (30, {}, "too short, with 30 volumes"),
        (VOLUMES, {"tr": 2.03}, "2.03 s in the header and 2 s in the sidecar"),
        (VOLUMES, {"RepetitionTime": None}, "no RepetitionTime"),
        (VOLUMES, {"RepetitionTime": "2 s"}, "give a number"),
        (VOLUMES, {"SliceTiming": [0, 1]}, "has 8 slices along k, but 2 values"),
        (VOLUMES, {"SliceTiming": list(range(0, 2000, 250))}, "give it in seconds"),
        (VOLUMES, {}, "is blank"),
    ],
)
def test_a_doubtful_run_is_refused_with_the_cause(tmp_path, capsys, volumes, given, cause):
    path = write_run(tmp_path / "bids", np.ones((8, 8, 8, volumes), "i2"), np.eye(4), **given)
    arguments = (tmp_path / "bids", tmp_path / "out", "participant", "--experiments", "activation")
    assert run(*arguments, QUICK) == 65
    said = " ".join("".join(capsys.readouterr()).split())
    assert cause in said
    assert path.name in said


@pytest.mark.parametrize(("header_tr", "unit"), [(0, "sec"), (1, "unknown")])
def test_a_header_without_a_tr_leaves_it_to_the_sidecar(tmp_path, header_tr, unit):
    image = nib.Nifti1Image(np.ones((8, 8, 8, VOLUMES), "i2"), np.eye(4))
    image.header.set_xyzt_units("mm", unit)
    image.header["pixdim"][4] = header_tr
    image.to_filename(tmp_path / "bold.nii")
    timing = read_timing(SeriesFile.open(tmp_path / "bold.nii"), {"RepetitionTime": 2.5})
    assert timing.tr_s == 2.5


def test_no_blob_may_lie_in_the_ventricles_where_lost_signal_brings_the_surface_near():
    data, affine = head()
    grid, phantom = Grid(data.shape[:3], affine), make_phantom(1, 2.0, ("T1w",), stripped=True)
    points = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
    ventricles = phantom.ventricles.at(points) > 0
    data = data[..., :12].copy()
    data[points[..., 2] < np.percentile(points[ventricles][:, 2], 30) - 9] = 0
    sites = points[plan.survey(data, grid, 0).grey > 0]
    assert len(sites) > 300
    apart_mm = cdist(sites, points[ventricles]).min(axis=1)
    assert apart_mm.min() > 0
    assert np.mean(apart_mm < blobs.CORE_MM) < 0.005


def test_echoes_get_more_the_later_they_are_and_their_best_sum_recovers_all(tmp_path):
    data, affine = head()
    times = np.array([0.012, 0.03, 0.048])
    for echo, time in enumerate(times, 1):
        decayed = (data * np.exp(-time / 0.045)).astype("f4")
        write_run(tmp_path / "bids", decayed, affine, f"_echo-{echo}", EchoTime=time)
    bench = Bench.make(tmp_path)
    sizes = np.array([added(bench, f"echo-{e}_bold.nii*")[0].max() for e in (1, 2, 3)])
    assert sizes / sizes[1] == pytest.approx(times / times[1], rel=1e-3)
    assert "no SliceTiming" in read(*bench.out.glob("*/func/*_cases.json"))["notes"][0]

    echoes = [list(bench.cases(f"echo-{e}_bold.nii*")) for e in (1, 2, 3)]
    weights = (times * np.exp(-times / 0.045)).astype("f4")
    summed = [
        (stem, sum(w * each[index][1] for w, each in zip(weights, echoes, strict=True)), affine)
        for index, (stem, _, _) in enumerate(echoes[0])
    ]
    last = [(f"{stem}_echo-3", data, affine) for stem, data, _ in echoes[2]]
    for name, cases in (("summed", summed), ("last", last)):
        score = bench.score(bench.write_series(tmp_path / name, cases, StartTime=0))
        assert (score.recovery, score.lag_s) == pytest.approx((1, 0), abs=0.02)
        assert "no SliceTiming" in score.notes[0]


def test_motion_is_found_across_a_jump():
    data, affine = head()
    shifts = np.array([[0, 0, 0], [1.5, -1, 0.8], [0, 0, 0], [0.2, 0.1, 0], [-0.5, 0.3, -1.6]])
    series = np.stack([ndimage.shift(data[..., i], s, order=2) for i, s in enumerate(shifts)], -1)
    poses = motion.estimate_motion(series - 20_000, Grid(data.shape[:3], affine))
    assert poses[:, :3, 3] == pytest.approx(shifts * 3.5, abs=0.25)


@given(st.integers(0, 2**32), st.sampled_from(["block", "event"]), st.floats(90, 900))
def test_events_fit_the_run_and_never_overlap(seed, kind, duration):
    onsets, durations = design.draw_events(kind, duration, np.random.default_rng(seed)).T
    assert len(onsets) >= 2
    assert (onsets + durations < np.append(onsets[1:], duration)).all()


@given(st.integers(0, 2**32))
def test_blobs_keep_apart_and_off_each_others_mirror_images(seed):
    rng = np.random.default_rng(seed)
    sites, mirror = rng.uniform(-50, 50, (200, 3)), np.diag([-1.0, 1, 1, 1])
    centres = blobs.place(sites, rng.random(200), mirror, 12, rng)
    assert len(centres) == 12
    assert pdist(centres).min() > 24
    assert cdist(centres, centres * (-1, 1, 1)).min() > 12

"""Placement, against a phantom's true anatomy and FreeSurfer's."""

from functools import cache

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import cKDTree

from bidsgate.imaging import Scan
from bidsgate.imaging.anatomy import estimate_anatomy
from bidsgate.imaging.morphology import dilate
from bidsgate.results.injection import LOCATIONS
from bidsgate.storage.images import read_image, read_values
from bidsgate.transforms import lesions
from bidsgate.transforms.host import Host
from bidsgate.transforms.lesions.shapes import ellipsoid, irregular
from tests.outside import DATA
from tests.phantoms import phantom

WHITE = [2, 41, 7, 46, 16, 28, 60, 77, 251, 252, 253, 254, 255]
BELOW = [7, 8, 46, 47, 16]


@cache
def head(**options):
    made = phantom(spacing_mm=1.0, **options)
    return made, estimate_anatomy(made.scan, dseg=made.dseg)


def map_of(scan, anatomy, lesion_mask=None, place_in=None):
    return lesions.build_placement_map(Host(scan, anatomy, lesion_mask), place_in)


def inject(placement_map, shapes=ellipsoid, seed=0, requests=None, **options):
    rng = np.random.default_rng(seed)
    plan = lesions.draw(placement_map, requests or lesions.standard(), rng, shapes, **options)
    return lesions.apply(placement_map.host.scan, plan)


def points_mm(image, where):
    return image.grid.to_world(np.argwhere(where.T)[:, ::-1])


def each_label_mm(labels):
    points = points_mm(labels, labels.data > 0)
    owners = labels.at(points)
    return [points[owners == index] for index in range(1, owners.max() + 1)]


def locations_by(dseg, injected):
    ventricles, cortex = (
        cKDTree(points_mm(dseg, np.isin(dseg.data, codes)), balanced_tree=False)
        for codes in ([4, 43, 5, 44], [3, 42])
    )
    for lesion, body in zip(injected.lesions, each_label_mm(injected.label_map), strict=True):
        if dseg.at(lesion.centre_mm) in (7, 8, 46, 47, 16):
            yield "infratentorial"
        elif ventricles.query(body)[0].min() <= 3.01:
            yield "periventricular"
        else:
            yield "juxtacortical" if cortex.query(body)[0].min() <= 3.01 else "deep"


@pytest.mark.parametrize("shapes", [ellipsoid, irregular])
def test_lesions_lie_wholly_in_white_matter_apart_and_at_all_four_locations(shapes):
    made, anatomy = head()
    injected = inject(map_of(made.scan, anatomy), shapes)
    bodies = each_label_mm(injected.label_map)
    volumes = [lesion.nominal_volume_mm3 for lesion in injected.lesions]
    assert volumes == [30, 80, 200, 600, 1500] * 2 + [30, 80]
    assert [len(body) for body in bodies] == pytest.approx(volumes, rel=0.1, abs=8)
    assert np.isin(made.dseg.at(np.concatenate(bodies)), WHITE).all()
    for index, body in enumerate(bodies[1:], 1):
        assert cKDTree(np.concatenate(bodies[:index])).query(body)[0].min() > 3
    recorded = [lesion.location for lesion in injected.lesions]
    assert recorded == list(locations_by(made.dseg, injected))
    assert set(recorded) == set(LOCATIONS)
    heights = points_mm(made.brain, made.brain.data)[:, 2]
    for lesion in injected.lesions:
        height = (lesion.centre_mm[2] - heights.min()) / np.ptp(heights)
        assert lesion.height == pytest.approx(height, abs=0.03)
        assert shapes is irregular or lesion.depth_mm > lesion.semi_axes_mm[0]


def test_realistic_periventricular_lesions_point_away_from_the_ventricle():
    made, anatomy = head()
    requests = [lesions.standard(3)[n % 2 + 1] for n in range(32)]
    injected = inject(map_of(made.scan, anatomy), irregular, requests=requests)
    ventricles = cKDTree(points_mm(made.ventricles, made.ventricles.data))
    cosines = []
    for lesion, body in zip(injected.lesions, each_label_mm(injected.label_map), strict=True):
        if lesion.location == "periventricular":
            away = body.mean(axis=0) - ventricles.data[ventricles.query(body.mean(axis=0))[1]]
            longest = np.linalg.eigh(np.cov(body.T))[1][:, 2]
            cosines.append(abs(longest @ away) / np.linalg.norm(away))
    assert len(cosines) >= 6
    assert np.mean(cosines) > 0.75  # random directions give 0.5


@pytest.mark.parametrize("given", [False, True])
def test_the_scans_own_lesions_are_avoided(given):
    made = phantom(spacing_mm=1.0, lesions=15)
    own = made.lesions.with_data(made.lesions.data > 0)
    # With a mask they must be avoided even where the FLAIR cannot show them.
    scan = Scan({"T1w": made.scan.images["T1w"]}) if given else made.scan
    near = ndimage.maximum_filter(own.data, 15)
    everywhere = estimate_anatomy(
        scan, dseg=made.dseg, wm_mask=own.with_data(made.white_matter.data | own.data)
    )
    placement_map = map_of(scan, everywhere, own if given else None, own.with_data(near))
    labels = inject(placement_map, requests=lesions.standard(1) * 40).label_map.data
    assert labels.max() >= 20
    assert not labels[ndimage.maximum_filter(own.data, 3)].any()


def test_place_in_confines_lesions_and_a_shortfall_keeps_the_small_ones():
    made, anatomy = head()
    box = np.zeros(made.brain.grid.shape, bool)
    deepest = inject(map_of(made.scan, anatomy)).lesions[4].centre_mm
    box[made.brain.grid.box_around(deepest, 4)] = True  # ten voxels a side
    placement_map = map_of(made.scan, anatomy, place_in=made.brain.with_data(box))
    injected = inject(placement_map, requests=lesions.standard(5))
    assert 1 <= len(injected.lesions) < 5
    assert box[injected.label_map.data > 0].all()
    assert [lesion.index for lesion in injected.lesions] == list(
        range(1, len(injected.lesions) + 1)
    )


def test_on_thick_slices_faint_positions_are_drawn_again_or_kept_as_asked():
    made, anatomy = head(flair_slice_mm=5)
    placement_map, requests = (
        map_of(made.scan, anatomy),
        lesions.standard(1) * 30,
    )
    moved, kept = (inject(placement_map, requests=requests, keep_faint=k) for k in (False, True))
    peaks = [[lesion.peak_contrast / 0.6 for lesion in each.lesions] for each in (moved, kept)]
    assert min(peaks[1]) < 0.5 <= min(peaks[0]) < max(peaks[0]) - 0.1
    for labels in (*moved.labels.values(), *kept.labels.values()):
        assert np.unique(labels.data[labels.data > 0]).tolist() == list(range(1, 31))


def test_lesions_stay_within_an_image_that_shows_part_of_the_brain():
    made, anatomy = head()
    flair = made.scan.primary.canonical()
    middle = round(flair.grid.to_voxels(anatomy.grid.centre_mm)[2])
    slab = flair.crop((slice(None), slice(None), slice(middle, middle + 30)))
    injected = inject(map_of(Scan({**made.scan.images, "FLAIR": slab}), anatomy))
    assert len(injected.lesions) >= 8
    assert not injected.label_map.data[..., [0, -1]].any()


def test_a_few_voxels_more_or_less_of_white_matter_change_no_lesion():
    made, anatomy = head()
    white = anatomy.white_matter
    fewer = white.data.copy()
    fewer[tuple(np.argwhere(fewer)[::60_000].T)] = False
    first, second = (
        inject(map_of(made.scan, anatomy, place_in=white.with_data(mask))).lesions
        for mask in (white.data, fewer)
    )
    assert [lesion.centre_mm for lesion in first] == [lesion.centre_mm for lesion in second]


def aged(made, every_mm):
    """Bright white matter around the ventricles, and in specks all over the cerebrum."""
    own = dilate(made.ventricles.data, 10)
    own[::every_mm, ::every_mm, ::every_mm] = True
    return made.brain.with_data(own & ~dilate(np.isin(made.dseg.data, BELOW), 6))


def test_in_an_old_brain_large_lesions_go_below_the_tentorium_no_more_often_than_small_ones():
    made, anatomy = head()
    placement_map = map_of(made.scan, anatomy, aged(made, 14))
    below = {1500: [], 30: []}
    for seed in range(6):
        requests = lesions.standard(8, volumes_mm3=(1500, 30))
        plan = lesions.draw(placement_map, requests, np.random.default_rng(seed))
        for each in plan.lesions:
            below[each.nominal_volume_mm3].append(made.dseg.at(each.centre_mm) in BELOW)
    assert len(below[1500]) >= 20
    assert 0 < np.mean(below[1500]) <= 0.3
    assert np.mean(below[30]) == 0.25
    labels = lesions.apply(made.scan, plan).label_map.data
    assert np.bincount(labels.ravel())[1::2] == pytest.approx(1500, rel=0.05)
    assert not labels[aged(made, 14).data].any()


def test_a_size_that_only_fits_below_the_tentorium_is_left_out():
    made, anatomy = head()
    white = anatomy.white_matter
    sheets = anatomy.infratentorial.data.copy()
    sheets[np.arange(len(sheets)) % 6 > 0] = True  # five voxels thick
    sheets[:, ::8] = sheets[..., ::8] = False
    sheets |= anatomy.infratentorial.data
    placement_map = map_of(made.scan, anatomy, place_in=white.with_data(sheets))
    placed = inject(placement_map, requests=lesions.standard(8, volumes_mm3=(600, 30))).lesions
    assert [each.nominal_volume_mm3 for each in placed] == [30] * 4


@pytest.mark.data
def test_a_lesion_in_the_brainstem_is_infratentorial_whatever_lies_near():
    scan, aseg = freesurfers_head()
    # FreeSurfer's brainstem ends within the midbrain, whose peduncles are in labels 28 and 60.
    stem = np.isin(aseg.data, (16, 28, 60)) & dilate(aseg.data == 16, 6)
    placement_map = map_of(scan, estimate_anatomy(scan), place_in=aseg.with_data(stem))
    placed = inject(placement_map, requests=lesions.standard(1) * 40).lesions
    top_mm = points_mm(aseg, aseg.data == 16)[:, 2].max()
    assert sum(each.centre_mm[2] > top_mm - 12 for each in placed) >= 3
    assert {each.location for each in placed} == {"infratentorial"}


def freesurfers_head():
    scan = Scan({"T1w": read_image(DATA / "heads/sub-mne/anat/sub-mne_T1w.nii.gz")})
    return scan, read_values(DATA / "heads/derivatives/freesurfer/sub-mne/anat/sub-mne_dseg.nii.gz")


@pytest.mark.data
def test_on_a_real_head_lesions_lie_in_freesurfers_white_matter():
    scan, aseg = freesurfers_head()
    injected = inject(map_of(scan, estimate_anatomy(scan)))
    assert np.isin(aseg.at(np.concatenate(each_label_mm(injected.label_map))), WHITE).mean() > 0.97
    pairs = zip(injected.lesions, locations_by(aseg, injected), strict=True)
    assert sum(lesion.location == theirs for lesion, theirs in pairs) >= 10

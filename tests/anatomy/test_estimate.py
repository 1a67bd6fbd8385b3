import os
import subprocess
import sys
from functools import cache, partial

import numpy as np
import pytest
from scipy import ndimage

from bidsgate.errors import DataError
from bidsgate.imaging import Grid, Image, Scan
from bidsgate.imaging.anatomy import estimate_anatomy
from bidsgate.imaging.anatomy.edge import find_edge
from bidsgate.imaging.anatomy.fit import correct_bias
from bidsgate.imaging.axis_aligned import axis_aligned
from bidsgate.imaging.resample import resample_like
from tests.anatomy import perturb, real
from tests.anatomy.perturb import dice
from tests.outside import ROOT
from tests.phantoms import phantom

TISSUES = ("white_matter", "ventricles", "cortex", "infratentorial")
WHITE = (2, 41, 7, 46, 16, 28, 60, 77, 251, 252, 253, 254, 255)


def from_t1w(image, **overrides):
    return estimate_anatomy(Scan({"T1w": image}), **overrides)


@cache
def plain():
    return from_t1w(phantom().scan.structural)


def test_finds_a_phantoms_brain_on_the_images_own_grid():
    made, anatomy = phantom(), plain()
    assert anatomy.brain.grid is made.scan.structural.grid
    assert dice(anatomy.brain.data, made.brain.data) > 0.95
    assert anatomy.brain_volume_ml == pytest.approx(made.brain.data.sum() * 8e-3, rel=0.08)


@pytest.mark.parametrize(("modality", "least"), [("T1w", 0.97), ("FLAIR", 0.9)])
def test_finds_a_phantoms_tissues(modality, least):
    made = phantom(spacing_mm=1.0)
    anatomy = estimate_anatomy(Scan({modality: made.scan.images[modality]}))
    labels = resample_like(made.dseg, anatomy.grid).data
    assert np.isin(labels[anatomy.white_matter.data], WHITE).mean() > least
    assert anatomy.white_matter.data[np.isin(labels, WHITE)].mean() > 0.5
    assert dice(anatomy.ventricles.data, np.isin(labels, (4, 43))) > 0.8
    assert anatomy.infratentorial.data[np.isin(labels, (7, 8, 46, 47, 16))].mean() > 0.9
    assert anatomy.infratentorial.data[np.isin(labels, (2, 3, 41, 42))].mean() < 0.02
    assert anatomy.cortex.data[np.isin(labels, (3, 42))].mean() > 0.5
    assert anatomy.brainstem.data[labels == 16].mean() > 0.8
    assert anatomy.brainstem.data[np.isin(labels, (3, 42, 8, 47))].mean() < 0.02
    assert not (anatomy.brainstem.data & anatomy.cortex.data).any()


def test_depth_is_the_distance_to_the_edge():
    depth_mm = plain().depth_mm.data
    exact = ndimage.distance_transform_edt(depth_mm > 0) - 0.5
    assert np.percentile(np.abs(depth_mm - exact)[depth_mm > 0], 95) < 1.2


CHANGES = {
    "bias": perturb.biased,
    "pitch": perturb.tilted,
    "roll and yaw": partial(perturb.tilted, degrees=(0, 18, -18)),
    "5 mm slices": partial(perturb.sliced, thickness_mm=5.0),
    "slab": perturb.slab,
    "child": perturb.child,
    "large": partial(perturb.scaled, factor=1.18),
    "noise": perturb.noisy,
    "raised floor": lambda image, brain: (image.with_data(image.data + image.data.max()), brain),
    "long neck": perturb.long_necked,
    "thin skull": perturb.thin_skulled,
    "stripped": perturb.stripped,
    "z-scored": perturb.z_scored,
    "z-scored within the brain": perturb.z_scored_within,
    "MP2RAGE": perturb.mp2rage,
}


@pytest.mark.parametrize("change", CHANGES)
def test_harder_scans(change):
    image, brain = CHANGES[change](phantom().scan.structural, phantom().brain)
    assert dice(from_t1w(image).brain.data, brain.data) > (0.995 if change == "stripped" else 0.93)


@pytest.mark.parametrize(
    ("order", "flips"),
    [((0, 1, 2), (-1, -1, 1)), ((2, 0, 1), (1, -1, -1)), ((0, 2, 1), (-1, 1, 1))],
)
def test_axis_order_and_origin_change_no_voxel(order, flips):
    far = perturb.rigid((0, 0, 0), shift_mm=(900.3, -1500.7, 400.1))
    image = phantom().scan.structural
    anatomy = from_t1w(perturb.restored(image.moved(far), order, flips))
    assert np.array_equal(anatomy.brain.reordered_like(image.grid).data, plain().brain.data)
    assert anatomy.grid.matches(plain().grid.moved(far))
    for name in (*TISSUES, "depth_mm"):
        assert np.array_equal(getattr(anatomy, name).data, getattr(plain(), name).data)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_unit_of_intensity_does_not_matter(unit):
    image = phantom().scan.structural
    anatomy = from_t1w(image.with_data(image.data * np.float32(unit)))
    white = resample_like(anatomy.white_matter, plain().grid).data
    assert dice(white, plain().white_matter.data) > 0.99


def noise_like(image):
    return np.random.default_rng(0).random(image.grid.shape, np.float32)


def one_voxel(image):
    data = np.zeros_like(image.data)
    data[40, 40, 40] = 1
    return image.with_data(data)


NOT_BRAINS = {
    "blank": lambda image, brain: image.with_data(image.data * 0),
    "noise": lambda image, brain: image.with_data(noise_like(image)),
    "one voxel": lambda image, brain: one_voxel(image),
    "negative": lambda image, brain: image.with_data(-image.data),
    "featureless": lambda image, brain: image.with_data(brain.data * (9 + noise_like(image))),
    "one slice": lambda image, brain: image.crop(np.s_[:, :, 50:51]),
    "a corner": lambda image, brain: image.crop(np.s_[35:50, 35:50, 50:65]),
    "half size": lambda image, brain: perturb.scaled(image, brain, 0.4)[0],
    "metres": lambda image, brain: perturb.scaled(image, brain, 1000)[0],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", NOT_BRAINS)
def test_refuses_what_it_cannot_fit(kind):
    with pytest.raises(DataError, match=r"T1w.*(--mask|check)"):
        from_t1w(NOT_BRAINS[kind](phantom().scan.structural, phantom().brain))


@pytest.mark.data
@pytest.mark.parametrize("visit", [real.CHILD, *real.HEADS, *real.CLINICAL])
def test_real_heads_agree_with_deepbet(visit):
    image, brain = real.head(visit)
    anatomy = from_t1w(image)
    assert dice(anatomy.brain.data, brain.data) > 0.95
    white = anatomy.white_matter.data
    assert white.sum() > 250_000
    assert resample_like(brain, anatomy.grid).data[white].all()


@pytest.mark.data
def test_tissues_agree_with_freesurfer():
    anatomy = from_t1w(real.image_of("heads/sub-mne", "T1w"))
    labels = resample_like(real.derived("heads/sub-mne", "freesurfer"), anatomy.grid).data
    assert np.isin(labels[anatomy.white_matter.data], WHITE).mean() > 0.97
    assert dice(anatomy.ventricles.data, np.isin(labels, (4, 43))) > 0.85
    assert dice(anatomy.cortex.data, np.isin(labels, (3, 42))) > 0.8
    assert dice(anatomy.infratentorial.data, np.isin(labels, (7, 8, 46, 47, 15, 16))) > 0.85


@pytest.mark.data
@pytest.mark.parametrize("modality", ["T1w", "FLAIR"])
def test_a_stripped_scan_with_many_lesions_keeps_its_outline(modality):
    image = real.image_of("ms-1mm/sub-19", modality)
    assert dice(estimate_anatomy(Scan({modality: image})).brain.data, image.data != 0) > 0.99


def test_an_oblique_header_turns_the_working_grid_with_it():
    turn = perturb.rigid((0, 0, 0), (20, -10, 5))
    image = phantom().scan.structural
    anatomy = from_t1w(Image(image.data, Grid(image.grid.shape, turn @ image.grid.affine)))
    assert anatomy.grid.matches(plain().grid.moved(turn))


def test_a_noisy_background_does_not_change_the_brain():
    noisy = from_t1w(perturb.mp2rage(phantom().scan.structural, phantom().brain)[0])
    assert noisy.brain_volume_ml == pytest.approx(plain().brain_volume_ml, rel=0.03)


@pytest.mark.parametrize("turn", range(1, 24))
def test_each_wrong_header_is_refused_by_name(turn):
    """T1w and FLAIR, whole and stripped, take turns; the benchmark tries all on real scans."""
    modality = ("T1w", "FLAIR")[turn % 2]
    image = phantom(stripped=turn % 4 > 1).scan.images[modality]
    with pytest.raises(DataError, match=f"{modality}: its header"):
        estimate_anatomy(Scan({modality: image.moved(perturb.TURNS[turn])}))


@pytest.mark.parametrize(
    ("grown_mm", "stripped", "fault"),
    [(0, False, None), (16, False, "skull or scalp"), (16, True, "tissue"), (-16, False, "bone")],
)
def test_an_edge_is_judged_by_what_a_brain_can_be(grown_mm, stripped, fault):
    made = phantom(stripped=stripped)
    image = axis_aligned(made.scan.primary)[0]
    inside, outside = (
        ndimage.distance_transform_edt(m, 2) for m in (made.brain.data, ~made.brain.data)
    )
    depth = image.with_data(np.float32(inside - outside + grown_mm - 2))
    found = find_edge(correct_bias(image), depth).fault
    assert fault in found if fault else found is None


def test_places_in_the_template_are_anatomical():
    ventricles = resample_like(phantom().ventricles, plain().grid).data
    x, y, z = plain().to_mni(np.flatnonzero(ventricles.T))
    assert np.allclose([x.mean(), y.mean(), z.mean()], (0, -13, 15), atol=(2, 10, 6))
    assert plain().template_map("ventricles").data[ventricles].mean() > 0.5


def test_a_lesion_as_dark_as_fluid_on_the_t1w_is_no_ventricle():
    made = phantom()
    lesion = ndimage.binary_dilation(made.ventricles.data, iterations=2) & made.white_matter.data
    lesion[len(lesion) // 2 :] = False
    gains = {"T1w": 0.2, "FLAIR": 1.6}
    scan = made.scan.map(
        lambda m, i: i.with_data(i.data * np.where(lesion, gains[m], 1).astype("f"))
    )
    found = estimate_anatomy(scan).ventricles
    assert resample_like(found, made.brain.grid).data[lesion].mean() < 0.1
    assert resample_like(found, made.brain.grid).data[made.ventricles.data].mean() > 0.7


_FINGERPRINT = """
from hashlib import sha256
from bidsgate.imaging import Scan
from bidsgate.imaging.align import align
from bidsgate.imaging.anatomy import estimate_anatomy
from bidsgate.imaging.phantom import make_phantom

scan = make_phantom(1, 2.0, flair_slice_mm=4).scan
shift = [[1, 0, 0, 3], [0, 1, 0, -2], [0, 0, 1, 4], [0, 0, 0, 1]]
scan, offsets = align(Scan({"FLAIR": scan.primary, "T1w": scan.structural.moved(shift)}))
anatomy = estimate_anatomy(scan)
print(offsets["T1w"].matrix.tolist(), offsets["T1w"].agreement, anatomy.quality)
for name in ("brain", "depth_mm", "white_matter", "ventricles", "cortex"):
    print(sha256(getattr(anatomy, name).data.tobytes()).hexdigest())
"""


def test_the_blas_kernels_change_no_bit():
    others = {name: value for name, value in os.environ.items() if name != "OPENBLAS_CORETYPE"}
    # The processor's own kernels, and ones that lack fused multiplication.
    own, plainest = (
        subprocess.check_output([sys.executable, "-c", _FINGERPRINT], env=others | env, cwd=ROOT)
        for env in ({}, {"OPENBLAS_CORETYPE": "Sandybridge"})
    )
    assert own == plainest


@pytest.mark.data
def test_a_childs_brain_has_no_scalp_and_its_cortex_is_found():
    image, brain = real.head(real.CHILD)
    anatomy = from_t1w(image)
    assert anatomy.brain_volume_ml == pytest.approx(
        brain.data.sum() * image.grid.voxel_mm3 / 1000, rel=0.03
    )
    assert resample_like(brain, anatomy.grid).data[anatomy.cortex.data].mean() > 0.96
    assert anatomy.cortex.data.sum() > 500_000


def test_a_t1w_slab_beside_a_whole_flair_is_refused_by_name():
    made = phantom()
    slabs = made.scan.map(lambda _, image: perturb.slab(image, made.brain, 0.4, 0.75)[0])
    assert estimate_anatomy(slabs).has_locations
    with pytest.raises(DataError, match="the T1w shows"):
        estimate_anatomy(Scan({"T1w": slabs.structural, "FLAIR": made.scan.primary}))


def test_a_bright_background_that_was_smoothed_needs_a_mask():
    image, brain = perturb.mp2rage(phantom().scan.structural, phantom().brain)
    smooth = image.with_data(ndimage.gaussian_filter(image.data, 1.0))
    with pytest.raises(DataError, match=r"T1w: .*--mask"):
        from_t1w(smooth)
    assert np.array_equal(from_t1w(smooth, mask=brain).brain.data, brain.data)

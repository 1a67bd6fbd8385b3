from functools import cache, partial

import numpy as np
import pytest
from scipy import ndimage

from bidsgate.errors import DataError
from bidsgate.imaging import Grid, Image, Scan
from bidsgate.imaging.anatomy import estimate_anatomy
from bidsgate.imaging.resample import resample_like
from tests.anatomy import perturb, real
from tests.anatomy.perturb import dice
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
    "upside down": lambda image, brain: image.with_data(image.data[:, :, ::-1]),
    "back to front": lambda image, brain: image.with_data(image.data[:, ::-1]),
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
@pytest.mark.parametrize("visit", real.HEADS + real.CLINICAL)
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

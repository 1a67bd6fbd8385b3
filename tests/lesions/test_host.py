"""The survey that every experiment with lesions shares."""

import numpy as np
import pytest
from scipy import ndimage

from bidsgate.errors import DataError
from bidsgate.imaging import Image, Scan
from bidsgate.imaging.anatomy import estimate_anatomy
from bidsgate.transforms import lesions, virtual
from bidsgate.transforms.host import Host, survey
from tests.app.helpers import QUICK, run
from tests.phantoms import phantom, write_dataset


def inject(host, count=12):
    requests = lesions.standard(count, volumes_mm3=(600,))
    plan = lesions.draw(lesions.build_placement_map(host), requests, np.random.default_rng(0))
    return lesions.apply(host.scan, plan)


def ball_in(head, radius):
    """A ball of so many voxels in one hemisphere's white matter."""
    centre = np.add(ndimage.center_of_mass(head.brain.data), (-14, 5, 11))
    apart = np.linalg.norm(np.indices(head.brain.grid.shape).T - centre, axis=-1).T
    return apart < radius


def test_under_a_bias_field_each_lesion_has_the_stated_contrast():
    head = phantom()
    flair = head.scan.primary
    bias = np.exp(0.6 * np.linspace(-1, 1, flair.grid.shape[1], dtype="f4"))[:, None]
    scan = head.scan.with_images({**head.scan.images, "FLAIR": flair.with_data(flair.data * bias)})
    injected = inject(Host(scan, estimate_anatomy(scan)))
    before, after = scan.primary.data, injected.scan.primary.data
    levels = []
    for lesion in injected.lesions:
        inside = injected.label_map.data == lesion.index
        levels.append(np.median(before[inside]))
        contrast = (after - before)[inside].mean() / levels[-1]
        assert contrast == pytest.approx(lesion.mean_contrast, rel=0.06)
    assert max(levels) > 1.4 * min(levels)


@pytest.mark.parametrize("channel", ["T1w", "FLAIR"])
def test_no_lesion_lies_in_a_cavity_even_if_the_white_matter_mask_holds_it(channel):
    head = phantom()
    image = head.scan.images[channel]
    cavity = ball_in(head, 10)
    fluid = np.median(image.data[ndimage.binary_erosion(head.ventricles.data)])
    scan = Scan({channel: image.with_data(np.where(cavity & head.brain.data, fluid, image.data))})
    host = Host(scan, estimate_anatomy(scan, wm_mask=head.white_matter))
    core = ndimage.binary_erosion(cavity)
    assert (core & head.white_matter.data).sum() > 1000
    assert not inject(host, 40).label_map.data[core].any()
    plan = virtual.draw(host, virtual.shipped_maps(), 30_000, np.random.default_rng(0), 0)
    assert not virtual.apply(plan).label_map.data[core].any()


def test_an_enhanced_t1w_gets_the_t1ws_lesions_and_an_unknown_channel_is_refused():
    head = phantom()
    images, anatomy = head.scan.images, estimate_anatomy(head.scan)
    made = inject(Host(Scan({**images, "T1c": images["T1w"]}), anatomy_of(images, "T1c")), 3).scan
    assert np.array_equal(made.images["T1c"].data, made.images["T1w"].data)
    assert np.array_equal(made.primary.data, inject(Host(head.scan, anatomy), 3).scan.primary.data)
    with pytest.raises(DataError, match="how a lesion shows in the MTR"):
        inject(Host(Scan({**images, "MTR": images["T1w"]}), anatomy_of(images, "MTR")))


def anatomy_of(images, added):
    return estimate_anatomy(Scan({**images, added: images["T1w"]}))


def test_the_experiments_of_a_run_look_for_own_lesions_once(tmp_path, monkeypatch):
    calls, find = [], survey.lesion_chances
    monkeypatch.setattr(survey, "lesion_chances", lambda *a: calls.append(1) or find(*a))
    assert run(write_dataset(tmp_path / "bids"), tmp_path / "out", "participant", QUICK) == 0
    assert len(calls) == 1


def test_a_large_bright_lesion_does_not_raise_the_level():
    head = phantom()
    flair = head.scan.primary
    lesion = ball_in(head, 14) & head.brain.data
    brighter = flair.with_data(np.where(lesion, 1.45 * flair.data, flair.data))
    scan = head.scan.with_images({**head.scan.images, "FLAIR": brighter})
    host = Host(scan, estimate_anatomy(scan))
    points_mm = flair.grid.to_world(np.argwhere(lesion & head.white_matter.data))
    relative = Image(host.relative, host.grid).at(points_mm)
    assert np.median(relative) == pytest.approx(1.45, abs=0.07)

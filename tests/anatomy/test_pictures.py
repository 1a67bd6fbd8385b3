import base64
import io
from functools import partial
from itertools import permutations

import numpy as np
import pytest
from PIL import Image as Raster
from scipy import ndimage

from bidsgate.imaging import pictures
from bidsgate.imaging.grid import Grid
from bidsgate.imaging.image import Image
from bidsgate.imaging.pictures import BLUE, ORANGE, Outline, Panel
from bidsgate.imaging.resample import resample_like
from tests.anatomy import perturb
from tests.phantoms import phantom


def opened(picture):
    return Raster.open(io.BytesIO(base64.b64decode(picture.source.partition(",")[2])))


def pixels(picture):
    return np.asarray(opened(picture).convert("RGB")).astype(int)


def world(spacing=(2, 2, 2), size_mm=240):
    affine = np.diag([*spacing, 1.0])
    affine[:3, 3] = -size_mm / 2
    grid = Grid(tuple(size_mm // s + 1 for s in spacing), affine)
    return grid, grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))


def ball(points, centre, radius):
    return np.linalg.norm(points - centre, axis=-1) <= radius


@pytest.fixture(scope="module")
def marked():
    """A grey ball with a bright spot on the left, in front and above."""
    grid, points = world((2, 2, 4), 120)
    brain, spot = ball(points, 0, 50), ball(points, (-20, 20, 20), 10)
    return Image(brain + 1.0 * spot, grid), Image(brain, grid), Image(spot, grid)


@pytest.mark.parametrize(
    ("plane", "left"), [("axial", True), ("coronal", True), ("sagittal", False)]
)
def test_left_is_left_up_is_up_and_a_ball_is_round(marked, plane, left):
    image, brain, _ = marked
    panels = [Panel(image, window=(0, 2.5))]
    grey = pixels(pictures.strip(panels, brain, at_mm=(-20, 20, 20), plane=plane))[:-16, :, 1]
    rows, columns = np.nonzero(grey > 160)
    assert rows.mean() < 90
    assert columns.mean() < 90 if left else columns.mean() > 140
    assert np.ptp(rows) == pytest.approx(np.ptp(columns), rel=0.15)


def test_storage_order_changes_no_byte(marked):
    def draw(image, brain, spot):
        planes = ("axial", "coronal", "sagittal")
        panels = [Panel(image, outlines=[Outline(spot)], plane=plane) for plane in planes]
        return pictures.strip(panels, brain, at_mm=(-20, 20, 20))

    for order in permutations(range(3)):
        flips = (slice(None, None, -1), slice(None), slice(None, None, -1))
        stored = [
            Image(i.data.transpose(order), i.grid.transpose(order)).crop(flips) for i in marked
        ]
        assert draw(*stored) == draw(*marked)


def test_two_equal_masks_both_show_where_they_are(marked):
    image, brain, spot = marked
    panel = Panel(image, outlines=[Outline(spot, BLUE), Outline(spot, ORANGE)])
    shown = pixels(pictures.close_up([panel], brain, (-20, 20, 20), pixels=240))[:, 242:]
    warmth = shown[..., 0] - shown[..., 2]
    for coloured in (warmth > 25, warmth < -25):
        radii_mm = np.linalg.norm(np.argwhere(coloured) - 119.5, axis=1) * 40 / 240
        assert len(radii_mm) > 100
        assert radii_mm.mean() == pytest.approx(10, abs=1)


def test_panels_share_a_window_by_name(marked):
    image, brain, _ = marked
    dim = image.with_data(image.data / 2)
    panels = [Panel(image), Panel(dim), Panel(dim, window="own")]
    shown = pixels(pictures.close_up(panels, brain, (0, 0, 0)))
    first, second, third = shown[80, 242::162, 1]
    assert second == pytest.approx(first / 2, abs=4)
    assert third > 1.3 * second


def test_a_flicker_has_a_frame_for_each_panel(marked):
    image, brain, _ = marked
    assert opened(pictures.flicker([Panel(image, "a"), Panel(image, "b")], brain)).n_frames == 2


def test_all_beyond_the_brain_is_black(marked):
    image, brain, _ = marked
    bright = image.with_data(np.ones(image.grid.shape))
    shown = pixels(pictures.strip([Panel(bright)], brain, width_mm=120, pixels=120))
    shown = shown[:100, 122:, 1]
    radii_mm = np.linalg.norm(np.argwhere(shown > 60) - 59.5, axis=1)
    assert 50 < radii_mm.max() < 57


def test_a_close_up_is_led_by_a_whole_slice_that_frames_it(marked):
    image, brain, _ = marked
    shown = pixels(pictures.close_up([Panel(image)], brain, (-20, 20, 20)))
    whole, close = shown[16:-16, :160], shown[:, 162:]
    frame = np.argwhere(whole[..., 0] - whole[..., 2] > 50)
    spot = np.argwhere(whole[..., 2] > 200)
    assert np.allclose(frame.mean(axis=0), spot.mean(axis=0), atol=3)
    assert np.ptp(frame[:, 1]) == pytest.approx(2 * np.ptp(spot[:, 1]), rel=0.15)
    assert np.count_nonzero(close[152, 15:60, 1] > 225) == pytest.approx(40, abs=2)  # 10 mm


def test_the_usual_slice_passes_through_the_ventricles():
    for made in (phantom(), phantom(2)):
        z = round(made.brain.grid.to_voxels(pictures.ventricle_level(made.brain))[2])
        areas = made.ventricles.data.sum(axis=(0, 1))
        assert areas[z] > 0.5 * areas.max()


@pytest.mark.parametrize("change", [perturb.z_scored, perturb.mp2rage, perturb.raised])
def test_no_background_brings_the_face_into_view(change):
    made = phantom()
    found = pictures.find_brain(change(made.scan.structural, made.brain)[0], "T1w")
    shown = resample_like(found, made.brain.grid).data
    assert shown[made.brain.data].mean() > 0.93
    assert ndimage.distance_transform_edt(~made.brain.data, 2)[shown].max() < 10


def test_without_a_brain_no_voxel_of_the_image_is_drawn():
    head = phantom().scan.structural
    noise = head.with_data(np.random.default_rng(0).random(head.grid.shape, np.float32))
    box = head.crop(np.s_[30:70, 60:100, 30:70])
    not_brains = (
        None,
        pictures.find_brain(noise),
        head.with_data(ndimage.binary_fill_holes(head.data > 0.1 * head.data.max())),
        box.with_data(box.data > -1),
    )
    for mask in not_brains:
        for draw in (
            pictures.strip,
            pictures.flicker,
            partial(pictures.close_up, at_mm=(0, 70, 0)),
        ):
            assert draw([Panel(head)], mask) == draw([Panel(noise)], mask)
            assert draw([Panel(head, minus=noise)], mask) == draw([Panel(noise)], mask)


def test_a_prediction_of_the_whole_head_does_not_outline_the_face(marked):
    image, brain, _ = marked
    head = Image(np.ones((57, 57, 29), bool), image.grid.crop(np.s_[2:59, 2:59, 1:30]))
    small = brain.moved(np.diag([0.7, 0.7, 0.7, 1]))
    with_head, without = (
        pictures.strip([Panel(image, outlines=each)], small, width_mm=130)
        for each in ([Outline(head)], [])
    )
    assert with_head == without

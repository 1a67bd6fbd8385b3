import base64
import io
from itertools import permutations

import numpy as np
import pytest
from PIL import Image as Raster

from bidsgate.imaging import pictures
from bidsgate.imaging.grid import Grid
from bidsgate.imaging.image import Image
from bidsgate.imaging.pictures import BLUE, ORANGE, Outline, Panel
from bidsgate.storage.images import read_image, read_values
from tests.outside import DATA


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
    assert columns.mean() < 90 if left else columns.mean() > 130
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
    shown = pixels(pictures.close_up([panel], brain, (-20, 20, 20), pixels=240))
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
    first, second, third = shown[60, 60::122, 1]
    assert second == pytest.approx(first / 2, abs=4)
    assert third > 1.3 * second


def test_a_flicker_has_a_frame_for_each_panel(marked):
    image, brain, _ = marked
    assert opened(pictures.flicker([Panel(image, "a"), Panel(image, "b")], brain)).n_frames == 2


def test_all_beyond_the_brain_is_black(marked):
    image, brain, _ = marked
    bright = image.with_data(np.ones(image.grid.shape))
    shown = pixels(pictures.strip([Panel(bright)], brain, width_mm=120, pixels=120))[:100, :, 1]
    radii_mm = np.linalg.norm(np.argwhere(shown > 60) - 59.5, axis=1)
    assert 50 < radii_mm.max() < 57


def test_without_a_mask_the_face_and_scalp_are_hidden():
    grid, points = world()
    skull = ball(points, (0, 0, 15), 88)
    face = ball(points, (0, 50, -70), 45) | ball(points, (0, 100, -50), 14)
    kept = pictures.rough_brain(Image((skull | face) * 100.0, grid))
    assert kept.at([(0, 0, 15), (0, 60, 45), (0, -40, -30), (55, 0, 15)]).all()
    assert not kept.at([(0, 100, -50), (0, 80, -80), (30, 65, -20), (84, 0, 15)]).any()


def test_empty_images_and_masks_give_a_black_picture(marked):
    nothing = marked[0].with_data(np.zeros(marked[0].grid.shape))
    for brain in (None, nothing):
        assert pixels(pictures.levels(nothing, brain))[:-20].max() < 10


@pytest.mark.data
@pytest.mark.parametrize("subject", ["sub-mne", "sub-myconnectome"])
def test_a_real_heads_rough_brain_stays_near_its_brain(subject):
    from scipy.spatial import KDTree

    head = read_values(next(DATA.glob(f"heads/{subject}/anat/*_T1w.nii.gz")))
    mask = read_image(next(DATA.glob(f"heads/derivatives/deepbet/{subject}/anat/*.nii.gz")))
    rough, brain = pictures.rough_brain(head), mask.crop((slice(None, None, 4),) * 3)
    shown, inside = (each.grid.to_world(np.argwhere(each.data)) for each in (rough, brain))
    assert rough.at(inside).mean() > 0.9
    front = shown[shown[:, 1] > inside[:, 1].max() - 30]
    assert KDTree(inside).query(front)[0].max() < 30

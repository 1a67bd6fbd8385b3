import cc3d
import numpy as np
import pytest

from bidsgate.errors import UsageError
from bidsgate.imaging.anatomy import estimate_anatomy
from bidsgate.imaging.phantom import LABEL_NAMES, make_phantom
from bidsgate.imaging.phantom.tissues import MODALITIES
from bidsgate.imaging.resample import resample_like
from bidsgate.metrics import dice
from tests.phantoms import phantom


def volume_ml(mask):
    return mask.data.sum() * mask.grid.voxel_mm3 / 1000


def centre_mm(image, where):
    return image.grid.to_world(np.argwhere(where).mean(axis=0))


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_volumes_are_an_adults(seed):
    made = phantom(seed)
    assert 1100 < volume_ml(made.brain) < 1600
    assert 400 < volume_ml(made.white_matter) < 650
    assert 8 < volume_ml(made.ventricles) < 40
    assert not made.lesions.data.any()


def test_the_seed_decides_the_head_and_no_other_option_does():
    first, again = phantom(1), make_phantom(1, 2.0, MODALITIES)
    assert np.array_equal(first.scan.primary.data, again.scan.primary.data)
    assert np.array_equal(first.dseg.data, phantom(1, stripped=True).dseg.data)
    assert dice(first.white_matter.data, phantom(2).white_matter.data) < 0.8


def test_another_visit_is_the_same_head_with_other_noise():
    first, second = phantom(1), phantom(1, visit=1)
    assert np.array_equal(first.dseg.data, second.dseg.data)
    ratio = second.scan.primary.data[first.brain.data] / first.scan.primary.data[first.brain.data]
    assert np.median(ratio) == pytest.approx(1, abs=0.1)
    assert 0.02 < np.median(np.abs(ratio - np.median(ratio))) < 0.1


def test_tissues_rank_as_on_a_scanner():
    made = phantom(1, modalities=MODALITIES, lesions=5)
    labels = {"fluid": 4, "grey": 3, "white": 2, "lesion": 77}
    ranks = {
        modality: sorted(labels, key=lambda t: np.median(image.data[made.dseg.data == labels[t]]))
        for modality, image in made.scan.images.items()
    }
    assert ranks["T1w"] == ["fluid", "grey", "lesion", "white"]
    assert ranks["FLAIR"] == ["fluid", "white", "grey", "lesion"]
    assert ranks["T2w"] == ["white", "grey", "lesion", "fluid"]
    assert ranks["PDw"][:2] == ["white", "grey"]


def test_labels_lie_where_their_names_say():
    dseg = phantom(1, lesions=5).dseg
    assert set(np.unique(dseg.data)) == {0, *LABEL_NAMES}
    at = {name: centre_mm(dseg, dseg.data == label) for label, name in LABEL_NAMES.items()}
    for name in (name for name in at if name.startswith("Left-")):
        assert at[name][0] + 12 < at[name.replace("Left", "Right")][0]
    assert at["Left-Caudate"][1] > at["Left-Thalamus"][1] > at["Left-Cerebellum-Cortex"][1]
    assert at["Left-Lateral-Ventricle"][2] > at["Left-Hippocampus"][2] > at["Brain-Stem"][2]


def test_stripping_keeps_just_the_brain():
    made = phantom(1, stripped=True)
    assert np.array_equal(made.scan.structural.data > 0, made.brain.data)
    assert (phantom(1).scan.structural.data[~made.brain.data] > 200).mean() > 0.15


@pytest.mark.parametrize(("seed", "count"), [(1, 5), (2, 20), (3, 1)])
def test_a_patient_has_that_many_lesions_in_white_matter(seed, count):
    lesions = phantom(seed, lesions=count).lesions.data
    assert cc3d.connected_components(lesions, return_N=True)[1] == count
    assert phantom(seed).white_matter.data[lesions].all()


def test_a_thick_flair_shows_the_same_lesions_on_its_own_grid():
    thin, thick = phantom(1, lesions=5), phantom(1, lesions=5, flair_slice_mm=4)
    flair = thick.scan.primary
    assert flair.grid.spacing_mm == pytest.approx([2, 2, 4])
    assert thick.lesions.grid.matches(flair.grid)
    for made in (thin, thick):
        assert np.median(made.scan.primary.data[made.lesions.data]) > 1.4 * 300
    stripped = phantom(1, stripped=True, flair_slice_mm=4).scan.primary
    apart = centre_mm(stripped, stripped.data > 0) - centre_mm(thin.brain, thin.brain.data)
    assert np.abs(apart).max() < 0.3


@pytest.mark.parametrize("spacing_mm", [1.5, 4.0])
def test_any_spacing_shows_the_same_head(spacing_mm):
    brain = phantom(1, spacing_mm).brain
    assert brain.grid.spacing_mm == pytest.approx([spacing_mm] * 3)
    assert dice(resample_like(phantom(1).brain, brain.grid).data, brain.data) > 0.97


@pytest.mark.parametrize(
    "options", [{}, {"stripped": True}, {"modalities": ("FLAIR",), "flair_slice_mm": 4}]
)
def test_the_anatomy_estimate_fits(options):
    made = phantom(2, **options)
    anatomy = estimate_anatomy(made.scan)
    assert dice(anatomy.brain.data, resample_like(made.brain, anatomy.brain.grid).data) > 0.95
    assert (
        resample_like(made.white_matter, anatomy.grid).data[anatomy.white_matter.data].mean() > 0.9
    )


@pytest.mark.parametrize(
    "options",
    [
        {"modalities": ("T2w",)},
        {"modalities": ("T1w", "bold")},
        {"spacing_mm": 0.01},
        {"flair_slice_mm": 0.5},
        {"lesions": 21},
    ],
)
def test_impossible_options_are_refused(options):
    with pytest.raises(UsageError, match="phantom"):
        make_phantom(1, **options)

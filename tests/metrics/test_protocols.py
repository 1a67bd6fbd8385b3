import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from bidsgate.errors import DataError
from bidsgate.metrics import PROTOCOLS, brats_labels, score_protocol
from tests.metrics.pairs import line, pair_a, tumour

EMPTY = np.zeros((32, 32, 32), np.uint8)


def values(prediction, reference, protocol, *keys, spacing_mm=1):
    """Of the last region, with masks given that region's label."""
    label = (*PROTOCOLS[protocol].tissues, 1)[0]
    regions = score_protocol(prediction * label, reference * label, spacing_mm, protocol)
    found = list(regions.values())[-1].values
    return tuple(found[key] for key in keys)


LESIONWISE = "lesion_dice", "lesion_hd95_surfel_mm"
COUNTS = "tp", "fp", "fn"


def test_brats2023_worked_values():
    prediction, reference = pair_a()
    assert values(prediction, reference, "brats2023-gli", *LESIONWISE) == approx((0.45, 187.5))
    whole = values(prediction, reference, "brats2023-gli", "dice", "hd95_surfel_mm")
    assert whole == approx((0.884086, 16.8226), abs=5e-5)
    stray = reference.copy()
    stray[30, 30, 30] = True
    assert values(stray, reference, "brats2023-gli", *LESIONWISE) == (0.5, 187)


@pytest.mark.parametrize(
    ("challenge", "beside", "fifty_mm3"),
    [("gli", 1, 0), ("ssa", 1, 0), ("ped", 1, 0), ("men", 0, 0), ("met", 0, 1)],
)
def test_each_challenge_has_its_dilation_and_smallest_lesion(challenge, beside, fifty_mm3):
    protocol, voxel, small = f"brats2023-{challenge}", EMPTY.copy(), EMPTY.copy()
    voxel[15, 8, 8] = small[:5, :5, :2] = 1
    found = values(voxel, pair_a()[1], protocol, *COUNTS, "lesion_dice")
    assert found == ((1, 0, 0, 0) if beside else (0, 1, 1, 0))
    assert values(EMPTY, small, protocol, "fn", "lesion_dice") == (fifty_mm3, 1 - fifty_mm3)


@pytest.mark.parametrize(
    ("protocol", "distance", "penalty"),
    [("brats2020", "hd95_directed_mm", 373.12866), ("brats2023-gli", "hd95_surfel_mm", 374)],
)
def test_brats_states_its_values_for_empty_regions(protocol, distance, penalty):
    cube, keys = pair_a()[1], ("dice", distance, "sensitivity")
    assert values(EMPTY, EMPTY, protocol, *keys) == (1, 0, 1)
    assert values(EMPTY, cube, protocol, *keys) == (0, penalty, 0)
    assert values(cube, EMPTY, protocol, *keys) == (0, penalty, 0)


def test_brats_scores_nested_regions():
    reference = np.array([2, 2, 1, 4, 4, 0]).reshape(-1, 1, 1)
    regions = score_protocol(reference[[0, 2, 3, 3, 5, 5]], reference, 1, "brats2020")
    dice = {name: region.values["dice"] for name, region in regions.items()}
    assert dice == approx({"WT": 8 / 9, "TC": 2 / 3, "ET": 1 / 2})
    assert values(*pair_a(), "brats2020", "hd95_directed_mm") == approx((16.8196,), abs=5e-5)


def test_tissue_masks_make_the_label_map():
    labels, _ = tumour((30, 30, 30), (1, 1, 1), radius_mm=9)
    separate = brats_labels(labels == 3, labels == 2, labels == 1, "brats2023-men")
    nested = brats_labels(labels == 3, labels > 0, labels % 2, "brats2023-men")
    assert np.array_equal(separate, labels)
    assert np.array_equal(nested, labels)


@pytest.mark.parametrize(
    ("protocol", "labels", "fits"),
    [
        ("brats2023-gli", [1, 2, 4], "brats2020"),
        ("brats2020", [1, 2, 3], "brats2023-gli"),
        ("msseg", [1, 2, 4], "brats2020"),
        ("brats2020", [1, 2, 7], "no protocol fits"),
    ],
)
def test_foreign_labels_are_refused_with_the_protocol_that_fits(protocol, labels, fits):
    with pytest.raises(DataError, match=f"the prediction holds.*{fits}"):
        score_protocol(labels, [1, 1, 1], 1, protocol)
    with pytest.raises(DataError, match=f"the reference holds.*{fits}"):
        score_protocol([1, 1, 1], labels, 1, protocol)


@pytest.mark.parametrize(
    ("prediction", "recall", "precision", "why"),
    [
        ([(100, 110)], 0, 1, "a cover of 10 % is too little"),
        ([(100, 111)], 1, 1, "11 % is enough"),
        ([(30, 130)], 1, 1, "70 % outside is allowed"),
        ([(29, 130)], 0, 1, "more is not"),
        ([(0, 107), (110, 123)], 1, 0.5, "65 % of the cover comes from a tight piece"),
        ([(0, 107), (110, 122)], 0, 0.5, "less does, so the spilling one counts"),
        ([(100, 150), (160, 163), (210, 213)], 1, 1, "pieces of 3 mm³ are deleted"),
        ([(100, 150), (210, 214)], 1, 0.5, "those of 4 mm³ are not"),
    ],
)
def test_msseg_detection(prediction, recall, precision, why):
    masks = line(*prediction, size=220), line((100, 200), size=220)
    found = values(*masks, "msseg", "lesion_recall", "lesion_precision", "lesion_f1")
    # Seen from a piece, the lesion is a prediction, and spills if over 70 % of it is unmarked.
    covered = np.count_nonzero(masks[0] & masks[1])
    precision *= covered >= 30
    assert found == approx((recall, precision, 2 * recall * precision / (1 + precision))), why


def test_msseg_lesions_are_6_connected_isbis_18_and_wmhs_26():
    corners = EMPTY.copy()
    corners[:2, :2, :2] = corners[2:4, 2:4, 2:4] = 1
    found = [values(corners, corners, p, "tp")[0] for p in ("msseg", "wmh2017", "isbi2015")]
    assert found == [2, 1, 2]
    edges = np.roll(corners, -2, axis=2)
    edges[:2, :2, :2] = 1
    edges[..., 2:] = 0
    assert values(edges, edges, "isbi2015", "tp") == (1,)


def test_msseg_on_an_empty_reference_reports_count_and_volume():
    region = score_protocol(pair_a()[0], EMPTY, 1)["lesion"]
    assert (region.values["fp"], region.values["fp_volume_mm3"]) == (2, 1036)
    assert region.values["lesion_f1"] is region.values["hd95_directed_mm"] is None
    assert region.reasons["lesion_f1"] == "the reference is empty"


def test_wmh2017():
    keys = "dice", "hd95_in_plane_mm", "abs_volume_difference_pct", "lesion_recall", "lesion_f1"
    prediction, reference = pair_a()
    found = values(prediction, reference, "wmh2017", *keys, spacing_mm=(1, 1, 3))
    assert found == approx((0.884086, 32.1111, 3.6, 1, 2 / 3), abs=5e-5)
    other = reference + 2 * (np.indices(reference.shape)[0] > 20)
    assert values(prediction, other, "wmh2017", *keys) == approx((0.9, 1, 0, 1, 1))
    assert values(EMPTY, EMPTY, "wmh2017", *keys) == (None, None, None, 1, 1)
    assert values(prediction, EMPTY, "wmh2017", *keys) == (0, None, None, 1, 0)
    assert values(EMPTY, reference, "wmh2017", *keys) == (0, None, 100, 0, 0)


def test_isbi2015_counts_each_side_by_itself():
    masks = line((0, 7), (12, 13)), line((0, 2), (4, 6), (16, 20))
    found = values(*masks, "isbi2015", "dice", "precision", "ltpr", "lfpr")
    assert found == approx((0.5, 0.5, 2 / 3, 0.5))


def test_classes_are_scored_apart_and_an_absent_one_is_not_zero():
    regions = score_protocol([1, 1, 2, 0], [1, 1, 2, 2], 1, "isbi2015", classes=[1, 2, 3])
    assert [region.values["dice"] for region in regions.values()] == [1, 2 / 3, None]
    assert regions["class3"].reasons["dice"] == "both masks are empty"


def test_wmh_hd95_is_that_of_itks_erosion_where_masks_reach_the_border():
    import SimpleITK as sitk
    from scipy.spatial import cKDTree

    def points(mask):
        eroded = sitk.BinaryErode(sitk.GetImageFromArray(mask.T), (1, 1, 0))
        return np.argwhere(mask - sitk.GetArrayFromImage(eroded).T) * (1, 1, 3)

    prediction, reference = EMPTY.copy(), EMPTY.copy()
    prediction[:9, :20, 3:6] = reference[:4, 2:, 3:6] = 1
    a, b = points(prediction), points(reference)
    expected = max(np.percentile(cKDTree(y).query(x)[0], 95) for x, y in ((a, b), (b, a)))
    found = values(prediction, reference, "wmh2017", "hd95_in_plane_mm", spacing_mm=(1, 1, 3))
    assert found == approx((expected,))


def test_brats2024_keeps_the_cavity_apart_and_groups_and_deletes_predictions():
    reference = np.zeros((80, 30, 30), np.uint8)
    reference[2:6, 2:6, 2:6], reference[60:64, 2:6, 2:6] = 3, 4
    prediction = np.where(reference == 3, reference, 0)
    prediction[20:22, 20:25, 20] = 3  # 10 mm³: deleted
    prediction[40:42, 20:23, 20] = prediction[45:47, 20:23, 20] = 3  # one group of 12 mm³
    found = score_protocol(prediction, reference, 1, "brats2024-gli")
    scores = {name: tuple(r.values[k] for k in (*LESIONWISE, "fp")) for name, r in found.items()}
    right = dict.fromkeys(("WT", "TC", "NETC", "SNFH"), (1, 0, 0))  # these delete up to 20 mm³
    assert scores == right | {"ET": (0.5, 168.5, 1), "RC": (0, 337, 0)}


@pytest.mark.parametrize(("between", "lesions", "dice"), [(4, 1, 2 / 3), (2, 2, 1 / 2)])
def test_brats2024_joins_enhancing_lesions_through_a_cavity_but_not_oedema(between, lesions, dice):
    reference = np.zeros((40, 8, 8), np.uint8)
    reference[2:36, 2:6, 2:6] = 3
    reference[6:32, 2:6, 2:6] = between
    prediction = reference.copy()
    prediction[32:] = 0
    found = score_protocol(prediction, reference, 1, "brats2024-gli")["ET"].values
    assert (found["tp"] + found["fn"], found["lesion_dice"]) == (lesions, approx(dice))


def test_brats2024_gives_nsd_for_each_lesion_and_for_the_whole_image():
    reference = np.zeros((60, 20, 20), np.uint8)
    reference[2:12, 2:12, 2:12] = reference[40:50, 2:12, 2:12] = 3
    prediction = np.roll(reference, 1, axis=1)
    prediction[30:] = 0
    found = score_protocol(prediction, reference, 1, "brats2024-gli")
    # Every point of one cube is within 1 mm of its prediction, and the other cube is missed.
    values = found["ET"].values
    assert (values["lesion_nsd_1mm"], values["nsd_1mm"]) == approx((1 / 2, (1 + 1 / 2) / 2))
    # Four of six faces slide within their own plane, and nine tenths of each still coincide.
    assert values["lesion_nsd_05mm"] == approx(4 / 6 / 2, abs=0.02)
    assert values["nsd_05mm"] == approx(1.5 * values["lesion_nsd_05mm"])
    assert (found["RC"].values["lesion_nsd_05mm"], found["RC"].values["nsd_1mm"]) == (1, 1)

import csv
import json
from itertools import count

import nibabel as nib
import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from bidsgate import api, metrics
from bidsgate.cli import main
from bidsgate.errors import MissingInputError, UsageError
from bidsgate.experiments.reference import options as settings
from tests.metrics.pairs import blobs, pair_a, tumour

PREDICTION, REFERENCE = pair_a()
EMPTY = np.zeros_like(REFERENCE)
THICK = np.diag([1.0, 1, 3, 1])


def save(path, data, affine=THICK):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.Nifti1Image(data.astype(np.uint8) if data.dtype == bool else data, affine).to_filename(path)
    return path


def table(path):
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))


@pytest.fixture
def evaluate(tmp_path):
    """Score pairs (prediction or None, reference) as the cases c0, c1… of two new folders."""
    folders = (tmp_path / str(number) for number in count())

    def run(*pairs, **options):
        folder = next(folders)
        (folder / "pred").mkdir(parents=True)
        for index, pair in enumerate(pairs):
            for side, data in zip(("pred", "ref"), pair, strict=True):
                if data is not None:
                    save(folder / side / f"c{index}.nii.gz", data)
        return api.evaluate(folder / "ref", folder / "pred", tmp_path / "out", **options)

    return run


def values(result, region="lesion"):
    return result.results[0].score.regions[region].values


def test_the_command_writes_tables_json_and_a_page(tmp_path, capsys):
    pred, ref = save(tmp_path / "p é'.nii.gz", PREDICTION), save(tmp_path / "=<b>.nii", REFERENCE)
    out = tmp_path / "out"
    assert main(["evaluate", "--reference", str(ref), "--pred", str(pred), "--out", str(out)]) == 0
    assert "0.884" in capsys.readouterr().out
    (case,) = table(out / "cases.tsv")
    assert (case["case"], case["status"], case["tp"], case["fp"]) == ("'=<b>", "scored", "1", "1")
    assert float(case["hd95_directed_mm"]) == approx(30.8221, abs=1e-4)
    lesions = [
        [row[key] for key in ("side", "outcome", "volume_mm3", "x_mm", "z_mm", "dice")]
        for row in table(out / "lesions.tsv")
    ]
    assert lesions == [
        ["reference", "tp", "3000", "8.5", "25.5", "0.9"],
        ["predicted", "matched", "3000", "9.5", "25.5", "n/a"],
        ["predicted", "fp", "108", "23.5", "69", "n/a"],
    ]
    saved = json.loads((out / "evaluation.json").read_text())
    assert (saved["format_version"], saved["summary"]["protocol"]) == (1, "msseg")
    page = (out / "evaluation.html").read_text()
    assert "=&lt;b&gt;" in page
    assert "HD95, directed" in page
    assert "data:image/webp" in page


@pytest.mark.parametrize("protocol", [*settings.PROTOCOLS, "custom"])
def test_an_empty_missing_or_refused_prediction_improves_no_mean(evaluate, protocol):
    """Not even in place of a dreadful one, which is where dropping a case would pay most."""
    label = np.uint8({"brats2020": 4}.get(protocol, 3 if "brats" in protocol else 1))
    dreadful = np.indices(EMPTY.shape)[2] > 27
    options = {"missed_distance": 1} if protocol == "custom" else {}

    def means(last):
        pairs = [(REFERENCE, REFERENCE), (PREDICTION, REFERENCE)]
        pairs = [(p * label, r * label) for p, r in pairs] + [(last, REFERENCE * label)]
        total = evaluate(*pairs, protocol=protocol, **options).summary
        assert total.scans == 3
        region = next(iter(total.regions.values()))
        sign = {"higher": 1, "lower": -1, None: 0}
        return total, {
            key: None if spread.mean is None else spread.mean * sign[total.measures[key].better]
            for key, spread in region.measures.items()
        }

    _, before = means(dreadful * label)
    failures = {"empty": EMPTY * label, "missing": None, "refused": EMPTY * np.nan}
    for kind, prediction in failures.items():
        total, after = means(prediction)
        assert getattr(total, f"{kind}_predictions") == 1
        assert after["dice"] == approx((1 + 0.884086) / 3, abs=1e-6)
        assert [k for k, mean in after.items() if mean is not None and mean > before[k]] == []


def test_failures_are_explained_and_set_the_exit_code(evaluate, tmp_path):
    broken = REFERENCE * np.arange(32, dtype=np.uint8)
    result = evaluate((EMPTY, REFERENCE), (None, REFERENCE), (PREDICTION, broken), (EMPTY, None))
    empty, missing, unusable = table(tmp_path / "out/cases.tsv")
    assert (empty["dice"], empty["hd95_directed_mm"]) == ("0", "n/a")
    assert "the prediction is empty" in empty["note"]
    assert f"hd95_directed_mm counts as {32 * 11**0.5:.6g}" in empty["note"]
    assert (missing["status"], missing["dice"], missing["fn"]) == ("missing", "n/a", "1")
    assert (unusable["case"], unusable["status"]) == ("c2", "no_reference")
    assert "--reference-label" in unusable["note"]
    assert [failure.exit_code for failure in result.failures] == [66, 65]
    assert result.unpaired_predictions == [str(tmp_path / "0/pred/c3.nii.gz")]
    given = ["--reference", tmp_path / "0/ref", "--pred", tmp_path / "0/pred", "--out", tmp_path]
    assert main(["evaluate", *map(str, given)]) == 66


def test_empty_references(evaluate):
    total = evaluate((EMPTY, EMPTY), (REFERENCE, EMPTY), (REFERENCE, REFERENCE)).summary
    region = total.regions["lesion"]
    assert (total.dice_mean, region.measures["dice"].not_applicable) == (0.5, 1)
    assert (region.totals["fp"], region.totals["fp_volume_mm3"]) == (1, 3000)
    assert (region.measures["hd95_directed_mm"].cases, total.empty_predictions) == (1, 0)
    assert evaluate((EMPTY, EMPTY)).summary.undefined["dice_mean"] == "it applies to no case"
    # Without a file, a tool gets no credit for a region that is rightly empty.
    assert evaluate((None, EMPTY), protocol="brats2023-gli").summary.dice_mean == 0


@pytest.mark.parametrize("protocol", ["custom", "wmh2017"])
def test_storage_order_changes_nothing(tmp_path, protocol):
    affine = np.diag([0.7, 1.1, 3, 1])
    images = [nib.Nifti1Image(mask.astype(np.uint8), affine) for mask in blobs(3)]
    as_is, lps, turned = (
        [[0, 1], [1, 1], [2, 1]],
        [[0, -1], [1, -1], [2, 1]],
        [[2, -1], [0, 1], [1, -1]],
    )
    options = {"match_threshold": 0.05} if protocol == "custom" else {}
    written = set()
    for orders in ((as_is, as_is), (lps, as_is), (lps, turned), (turned, turned)):
        paths = tmp_path / "pred.nii", tmp_path / "a.nii"
        for image, order, path in zip(images, orders, paths, strict=True):
            image.as_reoriented(order).to_filename(path)
        assert not api.evaluate(*paths[::-1], tmp_path, protocol=protocol, **options).failures
        written.add(tuple((tmp_path / name).read_text() for name in ("cases.tsv", "lesions.tsv")))
    assert len(written) == 1


def test_a_shifted_grid_is_refused_unless_resampled(tmp_path):
    shifted = THICK.copy()
    shifted[0, 3] = 17
    paths = save(tmp_path / "r.nii", REFERENCE), save(tmp_path / "p.nii", REFERENCE, shifted)
    reason = api.evaluate(*paths, tmp_path).failures[0].reason
    assert all(part in reason for part in ("(32.50, 15.50", "(15.50, 15.50", "--resample-pred"))
    assert values(api.evaluate(*paths, tmp_path, resample_pred=True))["dice"] == 0
    save(paths[1], np.roll(REFERENCE, 3, axis=0), THICK - np.eye(4, k=3) * 3)
    assert values(api.evaluate(*paths, tmp_path, resample_pred=True))["dice"] == 1


def test_what_could_be_read_in_two_ways_is_asked_for(evaluate):
    byte = REFERENCE * np.uint8(255)
    assert values(evaluate((byte, byte), protocol="wmh2017"))["dice"] == 1
    assert values(evaluate((REFERENCE * np.float32(0.4) + 0.2, byte)))["dice"] == 1
    labels = np.where(REFERENCE, 99, 2).astype(np.uint8)
    assert "--pred-label" in evaluate((labels, REFERENCE)).failures[0].reason
    assert values(evaluate((labels, labels), pred_label=99, reference_label=99))["dice"] == 1
    assert values(evaluate((labels, REFERENCE), threshold=50))["dice"] == 1
    by_class = evaluate((labels, labels), classes=[2, 5, 99]).summary.regions
    assert [region.measures["dice"].mean for region in by_class.values()] == [1, None, 1]


def test_brats_from_label_maps_or_tissue_masks(evaluate, tmp_path):
    pair = tumour((32, 32, 32), (1, 1, 1), radius_mm=9)
    expected = metrics.score_protocol(*pair, (1, 1, 3), "brats2023-met")
    options = {"protocol": "brats2023-met"}
    from_maps = evaluate(pair, **options)
    for side, labels in zip(("pred", "reference"), pair, strict=True):
        for tissue, label in zip(settings.TISSUES, (3, 2, 1), strict=True):
            save(tmp_path / side / f"c0_{tissue}.nii", labels == label)
            options[f"{side}_{tissue}"] = tmp_path / side / f"{{base}}_{tissue}.nii"
    for result in (from_maps, api.evaluate(out=tmp_path / "out", **options)):
        for name, region in expected.items():
            assert values(result, name) == approx(region.values)
    old = tumour((32, 32, 32), (1, 1, 1), radius_mm=9, enhancing=4)
    for wrong in (old, (old[0], pair[1])):
        assert (
            "fit protocol brats2020" in evaluate(wrong, protocol="brats2023-met").failures[0].reason
        )


def test_custom_rules_reach_the_matcher(evaluate):
    half = REFERENCE & (np.indices(EMPTY.shape)[0] < 9)
    assert values(evaluate((half, REFERENCE), protocol="custom"))["tp"] == 1
    strict = values(evaluate((half, REFERENCE), protocol="custom", strict=True, missed_distance=7))
    assert (strict["tp"], strict["lesion_hd95_directed_mm"], strict["hd100_directed_mm"]) == (
        0,
        7,
        5,
    )


def test_the_isbi_score(evaluate):
    depth = np.indices(EMPTY.shape)[0]
    pairs = [(REFERENCE & (depth < 4 + n), REFERENCE & (depth < 4 + 2 * n)) for n in (1, 2, 4)]
    overall = evaluate(*pairs, protocol="isbi2015").summary.regions["lesion"].overall
    assert overall == approx({"volume_correlation": 1, "isbi_score": 2 / 3 / 8 + 7 / 8})


def test_only_the_worst_cases_are_drawn_and_workers_change_no_byte(evaluate, tmp_path):
    pairs = [(np.roll(REFERENCE, shift, axis=0), REFERENCE) for shift in range(8)]
    result = evaluate(*pairs, nprocs=2)
    assert [bool(case.score.picture) for case in result.results] == [False] * 2 + [True] * 6
    api.evaluate(tmp_path / "0/ref", tmp_path / "0/pred", tmp_path / "again", nprocs=1)
    for file in (tmp_path / "out").iterdir():
        assert file.read_bytes() == (tmp_path / "again" / file.name).read_bytes()


def test_cases_are_drawn_on_their_scan_or_else_without_it(evaluate, tmp_path, caplog):
    save(tmp_path / "scans/c0_flair.nii", np.indices(EMPTY.shape, np.float32).sum(axis=0))
    pairs = [(PREDICTION, REFERENCE)] * 2
    plain, drawn = evaluate(*pairs).results, evaluate(*pairs, image=tmp_path / "scans").results
    same = [a.score.picture == b.score.picture for a, b in zip(plain, drawn, strict=True)]
    assert same == [False, True]
    assert "c1 is drawn without its scan" in caplog.text


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"matching": "merge"}, "needs --protocol custom"),
        ({"protocol": "brats2020", "pred_label": 1}, "reads a label map"),
        ({"protocol": "brats2020", "classes": 1}, "sets its own labels"),
        ({"pred_oedema": "x"}, "or all of"),
        ({"protocl": "msseg"}, "is it protocol"),
    ],
)
def test_options_that_would_be_ignored_are_refused(evaluate, options, says):
    with pytest.raises(UsageError, match=says):
        evaluate((PREDICTION, REFERENCE), **options)


def test_no_reference_is_an_error(tmp_path):
    with pytest.raises(MissingInputError, match="no image matches"):
        api.evaluate(tmp_path, tmp_path, tmp_path / "out")


def test_the_options_offer_every_protocol_and_convention():
    assert tuple(metrics.PROTOCOLS) == settings.PROTOCOLS
    offered = {each.name: each.option.choices for each in settings.CustomProtocol.declared()}
    assert offered["convention"] == tuple(metrics.CONVENTIONS)


def test_a_cropped_prediction_needs_no_flag_but_cannot_hide_false_marks(tmp_path):
    whole, cropped = save(tmp_path / "a.nii", PREDICTION), save(tmp_path / "b.nii", REFERENCE[:20])
    assert values(api.evaluate(whole, cropped, tmp_path))["dice"] == approx(0.884086, abs=1e-6)
    assert "--resample-pred" in api.evaluate(cropped, whole, tmp_path).failures[0].reason
    found = values(api.evaluate(cropped, whole, tmp_path, resample_pred=True))
    both = (PREDICTION & REFERENCE)[:20].sum()
    assert found["dice"] == approx(2 * both / (PREDICTION.sum() + REFERENCE[:20].sum()))


@pytest.mark.parametrize(
    ("true", "other", "reference"),
    [("c1_gt", "c2_pred", "d/*_gt.nii"), ("sub-1_label-L_mask", "sub-1_desc-tool_mask", "d")],
)
def test_a_reference_is_not_taken_for_its_own_prediction(tmp_path, true, other, reference):
    save(tmp_path / f"d/{true}.nii", REFERENCE)
    assert values(api.evaluate(tmp_path / "d", tmp_path / "d", tmp_path))["dice"] == 1
    save(tmp_path / f"d/{other}.nii", EMPTY)
    result = api.evaluate(tmp_path / reference, tmp_path / "d", tmp_path)
    assert "is its reference" in result.failures[0].reason
    assert result.results[0].score.status == "missing"


def test_without_any_prediction_no_mean_is_shown(evaluate, tmp_path):
    evaluate((None, REFERENCE), (None, REFERENCE))
    page = (tmp_path / "out/evaluation.html").read_text()
    assert "No prediction could be scored" in page
    assert "Dice" not in page


def test_a_label_map_is_scored_label_by_label(evaluate, tmp_path):
    depth = np.indices(EMPTY.shape)[0]
    reference = np.uint8(np.where(depth < 9, 17, 53) * REFERENCE)
    prediction = np.uint8(np.where(depth < 10, 17, 53) * REFERENCE + 2 * (depth > 20))
    (tmp_path / "lut.txt").write_text("53 Right-Hippocampus 220 216 20 0\n")
    pairs = (prediction, reference), (reference, reference * (depth < 9))
    total = evaluate(*pairs, tool_kind="labels", region_names=tmp_path / "lut.txt").summary
    dice = {total.title(name): r.measures["dice"].mean for name, r in total.regions.items()}
    assert dice == approx({"Label 17": (10 / 11 + 1) / 2, "Right-Hippocampus": (8 / 9 + 0) / 2})
    assert "Right-Hippocampus" in (tmp_path / "out/evaluation.html").read_text()
    assert (
        "--pred-label" in evaluate((prediction, REFERENCE), tool_kind="labels").failures[0].reason
    )


def test_pieces_under_the_smallest_lesion_are_removed_from_the_prediction_alone(evaluate):
    reference = np.zeros((20, 20, 20), bool)
    reference[2:6, 2:6, 2:6] = reference[10, 10, 10] = True
    prediction = reference.copy()
    prediction[16, 16, 16] = True
    two_voxels_mm3 = 2 * abs(np.linalg.det(THICK))
    found = evaluate((prediction, reference), min_mm3=two_voxels_mm3)
    assert values(found)["dice"] == approx(2 * 64 / (64 + 65))

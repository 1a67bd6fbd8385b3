"""`limits`, `--replay` and `--lesion-library`, through the command line."""

import json
import re
import shutil

import nibabel as nib
import numpy as np
import pytest

from bidsgate.errors import UsageError
from bidsgate.experiments.lesions.options import LesionSettings
from bidsgate.experiments.limits.options import LimitsSettings
from tests.app.helpers import QUICK, read, run, save, tree, voxels
from tests.phantoms import write_dataset

LIMITS = ("--experiments", "limits", QUICK)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Default `limits` cases of a phantom with a 1 mm T1w and a FLAIR of 4 mm slices."""
    folder = tmp_path_factory.mktemp("limits")
    write_dataset(folder / "bids", spacing_mm=1.0, flair_slice_mm=4)
    assert run(folder / "bids", folder / "out", "participant", *LIMITS) == 0
    return folder


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("small"), flair_slice_mm=4, lesions=3, masks=True)


def gate(made, tmp_path, tool, *options, grid=""):
    """`evidence.limits` for a tool that is given the labels and the truth's lesions."""
    out = shutil.copytree(made / "out", tmp_path / "out")
    for case in ("limits1", "limits2"):
        labels = nib.load(out / f"sub-01/anat/sub-01_desc-{case}{grid}_dseg.nii.gz")
        truth = read(out / f"sub-01/anat/sub-01_desc-{case}_dseg.json")
        marked = tool(np.asanyarray(labels.dataobj), truth["lesions"])
        save(tmp_path / f"pred/sub-01x{case}_mask.nii.gz", marked, labels.affine)
    save(tmp_path / "pred/sub-01xclean_mask.nii.gz", np.zeros(labels.shape, bool), labels.affine)
    scoring = ("--pred", tmp_path / "pred", "--pipeline", "tool", *options)
    assert run(made / "bids", out, "group", *scoring, QUICK) == 0
    return read(out / "tool_segcard.json")["evidence"]["limits"], out / "tool_segcard.html"


@pytest.mark.parametrize("grid", ["", "OnT1w"])
def test_a_perfect_tool_recovers_every_lesion_on_either_grid(made, tmp_path, grid):
    found, card = gate(made, tmp_path, lambda labels, _: labels > 0, grid=grid)
    assert found["recovered"] == found["injected"] == 128
    assert found["volume_50_mm3"] is None
    assert found["limit_50"]["position"] == found["limit_90"]["position"] == "below"
    assert found["operating_points"] == []
    assert "below the smallest volume tried" in card.read_text()
    truth = read(made / "out/sub-01/anat/sub-01_desc-limits1_dseg.json")
    assert "half of own peak" in {lesion["label_rule"] for lesion in truth["lesions"]}


def test_a_built_in_volume_limit_is_fitted(made, tmp_path):
    def tool(labels, _):
        return (labels > 0) & (np.bincount(labels.ravel(order="K")) >= 60)[labels]

    found, _ = gate(made, tmp_path, tool, "--require", "limits.volume_50_mm3<=80", grid="OnT1w")
    assert found["volume_50_mm3"] == pytest.approx(60, rel=0.15)
    assert found["intervals"]["volume_50_mm3"]["over"] == "lesions"
    cells = [cell for row in found["map"]["cells"] for cell in row]
    assert sum(cell["lesions"] for cell in cells) == 128
    assert all(row[0]["recovered"] == 0 < row[-1]["recovered"] for row in found["map"]["cells"])


def test_a_limit_that_contrast_sets_says_so_and_pictures_the_extremes(made, tmp_path):
    recovered = []

    def tool(labels, lesions):
        bright = [each for each in lesions if each["contrasts"]["FLAIR"] > 0.6]
        recovered.extend(bright)
        return np.isin(labels, [each["index"] for each in bright])

    _, card = gate(made, tmp_path, tool)
    page = card.read_text()
    assert "Contrast is why the limit for 50 % is over" in page
    smallest = min(each["nominal_volume_mm3"] for each in recovered)
    faintest = min(each["contrasts"]["FLAIR"] for each in recovered)
    assert f"the smallest, {smallest:.3g}" in page
    assert re.search(f"the faintest, [^<]* at contrast {faintest:.2f}</figcaption>", page)


def test_an_empty_tool_has_no_limit_in_the_range(made, tmp_path):
    found, card = gate(made, tmp_path, lambda labels, _: labels < 0)
    assert found["limit_50"]["position"] == "above"
    assert found["limit_50"]["at_most_mm3"] is None
    assert "not reached by the largest volume tried" in card.read_text()


def test_probabilities_give_a_curve_and_an_untried_contrast_no_limit(made, tmp_path):
    def tool(labels, lesions):
        values = np.array([0] + [0.7 if e["index"] % 2 else 0.3 for e in lesions], "f4")[labels]
        values[2, 2, 2], values[8, 8, 2] = 0.15, 0.6
        return values

    found, card = gate(made, tmp_path, tool, "--typical-contrast", 2)
    curve = {
        point["threshold"]: (point["recovered_fraction"], point["induced_fp_components_per_scan"])
        for point in found["operating_points"]
    }
    assert [curve[t] for t in (0.1, 0.2, 0.5, 0.65, 0.8)] == [
        (1, 2),
        (1, 1),
        (0.5, 1),
        (0.5, 0),
        (0, 0),
    ]
    assert "Sensitivity against false positives" in card.read_text()
    assert found["limit_50"] is None
    assert "--typical-contrast" in found["undefined"]["volume_50_mm3"]


def test_replay_rebuilds_the_limits_cases(made, tmp_path):
    options = ("--replay", made / "out", "--seed", 9, "--limits-cases", 1)
    assert run(made / "bids", tmp_path, "participant", *LIMITS, *options) == 0
    assert tree(tmp_path / "sourcedata/cases") == tree(made / "out/sourcedata/cases")


def test_library_lesions_replay_without_the_library_and_only_on_their_own_scan(
    small, tmp_path, capsys
):
    mask = np.zeros((30, 30, 30), bool)
    mask[5:23, 5:9, 5:9] = True
    library = save(tmp_path / "library/bar.nii.gz", mask, np.eye(4))
    first, second = tmp_path / "first", tmp_path / "second"
    inject = ("inject-lesions", small, QUICK, "--out")
    assert run(*inject, first, "--lesion-library", library.parent / "*.nii.gz", "--n", 3) == 0
    sidecar = "derivatives/bidsgate/sub-01/anat/sub-01_desc-lesions_dseg.json"
    truth = read(first / sidecar)
    assert [e["semi_axes_mm"][0] / e["semi_axes_mm"][2] for e in truth["lesions"]] == pytest.approx(
        [4.5] * 3, rel=0.1
    )
    assert len({lesion["contrasts"]["FLAIR"] for lesion in truth["lesions"]}) == 3
    library.unlink()
    assert run(*inject, second, "--replay", first) == 0
    assert tree(second / "sub-01") == tree(first / "sub-01")
    assert read(second / sidecar)["lesions"] == truth["lesions"]

    for name, change, reason in (
        ("other", lambda t: t["inputs"].update(FLAIR="0"), "another FLAIR"),
        ("later", lambda t: t.update(generator_version=99), "upgrade bidsgate"),
        (
            "cut",
            lambda t: t["plan"]["lesions"][0]["shape"]["outline"].update(bits="AAAA"),
            "damaged",
        ),
    ):
        edited = json.loads(json.dumps(truth))
        change(edited)
        (first / sidecar).write_text(json.dumps(edited))
        assert run(*inject, tmp_path / name, "--replay", first) == 65
        assert reason in capsys.readouterr().err


def test_contrasts_reach_every_image_and_a_shortfall_is_noted(tmp_path):
    bids = write_dataset(tmp_path / "bids", modalities=("T1w", "FLAIR", "T2w"))
    flair = nib.load(bids / "sub-01/anat/sub-01_FLAIR.nii.gz")
    part = np.zeros(flair.shape, bool)
    part[: flair.shape[0] // 2, 45:60, 52:62] = True
    options = (
        "--flair-contrast",
        0.4,
        "--t1-contrast",
        -0.1,
        "--n",
        40,
        "--experiments",
        "lesions",
    )
    options += ("--place-in", save(tmp_path / "part.nii.gz", part, flair.affine))
    assert run(bids, tmp_path / "out", "participant", QUICK, *options) == 0
    stem = tmp_path / "out/sub-01/anat/sub-01_desc-lesions"
    truth = read(f"{stem}_dseg.json")
    assert f"only {len(truth['lesions'])} of 40" in read(f"{stem}_cases.json")["notes"][0]
    labels = voxels(f"{stem}_dseg.nii.gz")
    assert labels.max() == len(truth["lesions"]) > 5
    cases = tmp_path / "out/sourcedata/cases"
    for name, contrast in (("FLAIR", 0.4), ("T1w", -0.1), ("T2w", 0.5)):
        clean, case = (
            voxels(cases / f"sub-01x{c}/anat/sub-01x{c}_{name}.nii.gz")
            for c in ("clean", "lesions")
        )
        change = (case - clean) / np.median(clean[labels > 0])
        assert change.flat[np.abs(change).argmax()] == pytest.approx(contrast, rel=0.05)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (LesionSettings, {"lesion_shape": "ellipsoid", "lesion_library": "x"}),
        (LesionSettings, {"replay": "x", "lesion_library": "x"}),
        (LimitsSettings, {"limits_volumes": (100, 10)}),
        (LimitsSettings, {"limits_volumes": (100, 110)}),
        (LimitsSettings, {"limits_contrasts": (0.5,)}),
    ],
)
def test_options_that_contradict_each_other_are_refused(kind, options):
    with pytest.raises(UsageError, match=list(options)[-1].replace("_", "-")):
        kind(**options)


def test_a_flood_of_false_lesions_is_a_regression(made, tmp_path):
    def speckled(labels, _):
        marked = labels > 0
        marked[::8, ::8, 0] = True
        return marked

    tools = {"exact": lambda labels, _: labels > 0, "speckled": speckled}
    cards = [gate(made, tmp_path / n, tool)[1].with_suffix(".json") for n, tool in tools.items()]
    assert run("compare", *cards, "--fail-on-regression", "--out", tmp_path / "both.html") == 1


@pytest.mark.parametrize("experiment", ["lesions", "limits"])
def test_a_data_type_without_room_for_the_lesions_is_refused(tmp_path, capsys, experiment):
    bids = write_dataset(tmp_path / "bids")
    path = bids / "sub-01/anat/sub-01_FLAIR.nii.gz"
    flair = nib.load(path)
    values = flair.get_fdata()
    white_matter = np.median(values[values > values.mean()])
    nearly_full = np.uint8(np.clip(values * 215 / white_matter, 0, 255))
    nib.Nifti1Image(nearly_full, flair.affine).to_filename(path)
    assert run(bids, tmp_path / "out", "participant", "--experiments", experiment, QUICK) != 0
    assert "sub-01_FLAIR.nii.gz: its data type has no room" in capsys.readouterr().err

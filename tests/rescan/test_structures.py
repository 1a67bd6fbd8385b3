"""Kinds of tool, their tables, and each structure's figures."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import sampled_from

from bidsgate.engine.group import score_all
from bidsgate.engine.kinds import recognise
from bidsgate.engine.structures import label_dice
from bidsgate.errors import DataError
from bidsgate.experiments.rescan.options import RescanScoring
from bidsgate.experiments.rescan.records import RescanTruth
from bidsgate.experiments.rescan.report import SECTION
from bidsgate.storage.names import name_of
from bidsgate.storage.records import read_record
from bidsgate.storage.segmentations import Segmentation
from bidsgate.storage.volumes import VolumeTable, read_volumes, volumes_of
from bidsgate.transforms.acquisition import move_labels, movement_matrix
from tests.compared import challenger
from tests.phantoms import phantom
from tests.rescan.tools import make_cases, scores_of
from tests.robustness.test_structures import DATA, LABELS, SCAN, relabelled

MAPS = arrays(np.int32, (4, 3, 5), elements=sampled_from([0, 1, 2, 70_000]))


@given(MAPS, MAPS)
def test_each_labels_dice_is_that_of_its_two_masks(first, second):
    expected = {
        str(k): 2
        * np.sum((first == k) & (second == k))
        / (np.sum(first == k) + np.sum(second == k))
        for k in {*first.flat, *second.flat} - {0}
    }
    assert label_dice(first, second) == pytest.approx(expected)


def test_the_kind_of_tool_is_recognised():
    made = phantom(lesions=8)
    grid = made.brain.grid

    def kind(image, *chosen):
        return recognise(Segmentation(Path("out.nii.gz"), image, chosen))

    def balls(radius_mm, *offsets_mm):
        points_mm = grid.to_world(np.argwhere(np.ones(grid.shape))) - grid.centre_mm
        inside = [np.linalg.norm(points_mm - each, axis=1) < radius_mm for each in offsets_mm]
        return made.brain.with_data(np.any(inside, axis=0).reshape(grid.shape))

    assert kind(made.brain) == kind(balls(10, (-25, 0, 0), (25, 2, 1))) == "structure"
    assert kind(made.dseg) == kind(made.dseg, 2, 3) == "labels"
    everything = made.brain.with_data(np.ones_like(made.brain.data))
    lesions = made.lesions.with_data(made.lesions.data != 0)
    assert kind(lesions) == kind(everything) == "lesions"
    for large in (balls(15, (0, 0, 0)), balls(35, (20, 0, 0)), balls(10, (20, 0, 0), (20, 40, 0))):
        assert kind(large) == "lesions"
    assert kind(balls(0, (0, 0, 0))) is None


@pytest.mark.parametrize(
    "text",
    [
        "subject,left hippocampus,csf\nsub-01_T1w,4000.5,300\n",
        ",left hippocampus,csf\nsub-01_T1w,4000.5,300\n",
        "Left-Hippocampus;CSF\n4000,5;300\n",
        "name\tvolume_ml\nLeft-Hippocampus\t4.0005\nCSF\t0.3\n",
        "# Measure Left-Hippocampus, 4000.500000, mm^3\n# Measure CSF, 300.000000, mm^3\n",
        "# Measure Unknown, 9000000.0, mm^3\n# Measure Left-Hippocampus, 4000.5, mm^3\n"
        "# Measure Skull, 6e5, mm^3\n# Measure Soft_Nonbrain_Tissue, 2e6, mm^3\n"
        "# Measure Fluid_Inside_Eyes, 9000, mm^3\n# Measure CSF, 300, mm^3\n",
        "name,volume\nBackground,9000000\nLeft-Hippocampus,4000.5\nCSF,300\n",
        "Input-file,background,left hippocampus,csf\n/data/2/sub-01_T1w.nii.gz,9e6,4000.5,300\n",
        "made,by,qc_score,runtime_s,mean_thickness,left hippocampus,csf,on\n"
        "2026-01-05,7.4.1,0.98,51,2.5,4000.5,300,Prisma 3T\n",
    ],
)
def test_tables_of_volumes_as_tools_write_them(text, tmp_path):
    (tmp_path / "volumes.csv").write_text(text)
    found = {key: each.volume_mm3 for key, each in read_volumes(tmp_path).items()}
    assert found == pytest.approx({"left_hippocampus": 4000.5, "csf": 300})


@pytest.mark.parametrize(
    "text",
    [
        "",
        "1234\n",
        "a,b\n1,2\n3,4\n",
        "subject,gm\nsub-01,-5\n",
        "gm,wm\n5,#DIV/0!\n",
        "gm,wm\n5,about 3000\n",
    ],
)
def test_what_is_no_table_of_one_cases_volumes_is_refused(text, tmp_path):
    (path := tmp_path / "volumes.csv").write_text(text)
    with pytest.raises(DataError, match=r"volumes\.csv"):
        read_volumes(path)


@pytest.mark.parametrize("heading", ["Input-file", "T1 image", ""])
@pytest.mark.parametrize(
    "cell", ["/study/run-3/{}_desc-seg_dseg.nii.gz", "C:\\out-2\\{}\\anat\\T1w.nii", "{}"]
)
def test_a_row_names_its_case_by_any_path_under_any_heading(tmp_path, heading, cell):
    rows = [f"{cell.format(f'sub-01xrescan{n}')},{4000 + n}\n" for n in (1, 2)]
    (path := tmp_path / "all.csv").write_text(f"{heading},hippocampus\n" + "".join(rows))
    (row,) = VolumeTable.read(path).rows(name_of("sub-01xrescan2"))
    assert {key: each.volume_mm3 for key, each in volumes_of(row).items()} == {"hippocampus": 4002}


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    return make_cases(tmp_path_factory.mktemp("copies"), "rescan", [SCAN])


def test_labels_that_trade_voxels_are_unsteady_though_their_sum_is_not(copies, tmp_path):
    biased = relabelled(np.s_[23, 18:38, 12:32], 3)
    scores = scores_of(
        lambda _, c: biased if c.condition == "rescan3" else LABELS, *copies, tmp_path
    )
    total = scores.summary
    assert list(total.by_structure)[2:] == ["17", "72"]
    found = total.by_structure["2"]
    assert (found.volume_change_pct, found.largest_volume_change_pct) == pytest.approx(
        (-20 / 3, -10)
    )
    assert found.believable_volume_change_pct == pytest.approx(1.96 * np.sqrt(200 / 3))
    assert found.dice == pytest.approx((1 + 2 * 18 / 19) / 3)
    assert total.abs_volume_change_pct_mean == pytest.approx(20 / 3)
    assert (total.by_structure["17"].dice, total.invented_new_per_pair) == (1, None)
    assert [each.label for each in SECTION.headlines(scores)][1].startswith("Believable volume")


def test_a_label_that_one_copy_lacks_comes_first(copies, tmp_path):
    without = relabelled(DATA == 17, 0)
    scores = scores_of(
        lambda _, c: without if c.condition == "rescan1" else LABELS, *copies, tmp_path
    )
    key, found = next(iter(scores.summary.by_structure.items()))
    assert (key, found.missing_copies, found.dice) == ("17", 1, pytest.approx(1 / 3))
    assert "Lacks label 17 on 1 of 3" in " ".join(w.text for w in SECTION.weaknesses(scores))


def test_a_movement_is_undone_for_labels(tmp_path):
    layout, records = make_cases(tmp_path, "rescan", [SCAN], reposition=True, k=2)
    path = layout.root / records[0].truth["desc-rescan_truth.json"].path
    plans = read_record(path, RescanTruth).plans

    def follows(_, case):
        return move_labels(LABELS, movement_matrix(plans[case.condition]))

    moved = scores_of(follows, layout, records, tmp_path).summary.by_structure["2"]
    assert moved.dice > 0.95


def test_a_table_for_each_copy(copies, tmp_path):
    for case, size in zip(copies[1][0].cases, (4000, 4000, 4400), strict=True):
        (tmp_path / f"{case.base}.csv").write_text(f"subject,wm,hippocampus\nx,500000,{size}\n")
    scoring = {"rescan": RescanScoring(pred=f"{tmp_path}/{{base}}.csv")}
    scores = score_all(copies[0], "tool", scoring, records=copies[1])["rescan"]
    found = scores.summary.by_structure
    assert (list(found), scores.summary.mean_dice) == (["hippocampus", "wm"], None)
    assert found["hippocampus"].believable_volume_change_mm3 == pytest.approx(784 * np.sqrt(2 / 3))
    assert "By structure, worst first" in [getattr(b, "title", "") for b in SECTION.body(scores)]


def test_a_release_without_a_label_is_a_regression_that_names_it(copies, tmp_path):
    whole, lacking = (
        scores_of(lambda *_, image=image: image, *copies, tmp_path)
        for image in (LABELS, relabelled(DATA == 3, 0))
    )
    (change,) = challenger(whole, lacking).untouched[0].unexplained
    assert (change.name, change.volumes_mm3[1]) == ("label 3", 0)


@pytest.mark.parametrize("unit", ["", "_ml"])
def test_millilitres_are_not_taken_for_specks(copies, tmp_path, unit):
    for case, size in zip(copies[1][0].cases, (4, 4, 5), strict=True):
        text = f"subject,tiv{unit},gm{unit},hippocampus{unit}\nx,1500,600,{size}\n"
        (tmp_path / f"{case.base}.csv").write_text(text)
    scoring = {"rescan": RescanScoring(pred=f"{tmp_path}/{{base}}.csv")}
    scores = score_all(copies[0], "tool", scoring, records=copies[1])["rescan"]
    if unit:
        assert scores.summary.abs_volume_change_pct_mean == pytest.approx(50 / 3)
    else:
        assert "_ml" in scores.failures[0].reason

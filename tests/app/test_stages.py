"""What the levels record and report, on images so small that no anatomy is needed."""

import shutil
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest

from bidsgate import api
from bidsgate.api.levels import _tools
from bidsgate.engine import registry
from bidsgate.engine.context import ScoringContext
from bidsgate.engine.participant import prepare_all
from bidsgate.engine.source import Source
from bidsgate.imaging import Scan
from bidsgate.storage.images import write_image, write_values
from bidsgate.storage.layout import Layout
from tests.rescan.test_experiment import SCAN, STEADY, cubes
from tests.rescan.tools import loose_files

RESCANS = {"experiments": "rescan", "k": 2, "skip_bids_validator": True}
SHIFT = np.array([[1, 0, 0, 6.0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


@pytest.fixture
def misaligned(tmp_path, monkeypatch):
    """A scan whose T1w has to move by `SHIFT` to meet its FLAIR."""

    def align(scan):
        moved = scan.map(lambda name, image: image.moved(SHIFT) if name == "T1w" else image)
        return moved, {"T1w": SimpleNamespace(matrix=SHIFT, shift_mm=6.0, rotation_deg=0.0)}

    monkeypatch.setattr(import_module("bidsgate.imaging.align"), "align", align)
    return loose_files(tmp_path, Scan(dict.fromkeys(("T1w", "FLAIR"), SCAN.primary)))


def test_one_experiments_alignment_stays_out_of_anothers_record(misaligned, tmp_path):
    aligned = {"robustness_truth": "consistency", "corruptions": "ricianNoise", "severities": 1}
    settings = {
        "robustness": registry.experiment("robustness").settings(**aligned),
        "rescan": registry.experiment("rescan").settings(k=2),
    }
    first, second = prepare_all(Layout.app(tmp_path / "out"), [misaligned], settings).records
    assert first.offsets["T1w"].shift_mm == 6
    assert second.offsets == {}
    context = ScoringContext(Layout.app(tmp_path / "out"), first, None, {}, {})
    for regions in (SCAN.primary, SCAN.primary.crop((slice(1, None),) * 3)):
        moved = context.placed(regions, first.cases[0], "T1w")[1]
        assert moved.grid.centre_mm - regions.grid.centre_mm == pytest.approx([6, 0, 0])


def test_anatomy_on_a_grid_of_its_own_moves_with_the_t1w(misaligned, tmp_path):
    cropped = cubes(*STEADY).crop((slice(1, None),) * 3)
    write_values(path := tmp_path / "aseg.nii.gz", cropped)
    source = Source(misaligned, inputs={"dseg": path, "lesion_mask": path})
    assert source.labels("dseg").grid.centre_mm - cropped.grid.centre_mm == pytest.approx([6, 0, 0])
    assert source.mask("lesion_mask").grid.matches(cropped.grid)


def test_a_visit_without_cases_is_named_and_a_refused_subject_stays(tmp_path):
    bids, out = tmp_path / "bids", tmp_path / "out"
    for subject, session in (("1", "a"), ("1", "b"), ("2", "b")):
        name = f"sub-{subject}/ses-{session}/anat/sub-{subject}_ses-{session}_FLAIR.nii.gz"
        write_image(bids / name, SCAN.primary)
    options = RESCANS | {"participant_label": ["1", "2"], "session_label": "a"}
    for case in api.participant(bids, out, **options).records[0].cases:
        write_values(tmp_path / f"pred/{case.base}.nii.gz", cubes(*STEADY))
    (card,) = api.group(bids, out, pred=tmp_path / "pred", **options)
    assert [each.scan for each in card.failures] == ["sub-2"]
    shutil.rmtree(out / "sub-2")
    (card,) = api.group(bids, out, pred=tmp_path / "pred")
    assert [each.scan for each in card.failures] == ["sub-1_ses-b", "sub-2_ses-b"]


def test_rescanphantom_reads_the_label_that_a_preset_names(tmp_path):
    marks = cubes(*STEADY)
    write_values(tmp_path / "seg.nii.gz", marks.with_data(np.where(marks.data, 99, 2).astype("u1")))
    preset = tmp_path / "mine.toml"
    preset.write_text(f'command = "cp {tmp_path}/seg.nii.gz {{out}}"\nlabels = [99]')
    image = loose_files(tmp_path, SCAN).paths["FLAIR"]
    assert api.rescanphantom(image, out=tmp_path / "out", preset=preset, k=2).mean_dice == 1


def test_the_group_level_takes_calls_without_a_launch(tmp_path):
    assert list(_tools(Layout.app(tmp_path), {"calls": "calls.tsv", "pipeline": "mine"})) == [
        "mine"
    ]

"""The output folders that a release stored must open whole.

Each is of one coarse phantom, with the baseline's launches and card. That of 1.0.0 has every
experiment. Pages, tables and displacement fields, which bidsgate never reads back, are left out.
"""

import jsonschema
import nibabel as nib
import numpy as np
import pytest

from bidsgate.cli import main
from bidsgate.engine.manifests import read_records
from bidsgate.reports.pages import subject_page
from bidsgate.results.cases import Gallery
from bidsgate.storage.layout import Layout
from bidsgate.storage.records import read_record
from tests.outside import ROOT
from tests.stored.archives import differences, read, unpack

EVIDENCE = {
    "format-1": {
        "injection",
        "limits",
        "rescan",
        "robustness",
        "atrophy",
        "longitudinal",
        "reference",
    },
    "2.0.0": {"virtual", "injection"},
}
SCHEMAS = {
    "Segcard": "*_segcard.json",
    "Preparation": "sub-*/anat/*_cases.json",
    "LesionTruth": "sub-*/anat/*desc-lesions_dseg.json",
    "Launch": "derivatives/*/logs/sub-*xclean.json",
}
pytestmark = pytest.mark.parametrize("archive", EVIDENCE)


def test_stored_cases_and_predictions_score_as_they_did(archive, tmp_path):
    unpack(archive, tmp_path)
    card = tmp_path / "out/baseline_segcard.json"
    then = read(card)["evidence"]
    card.unlink()
    arguments = [tmp_path / "bids", tmp_path / "out", "group"]
    if "reference" in EVIDENCE[archive]:
        arguments += ["--reference", tmp_path / "bids/derivatives"]
    assert main(list(map(str, arguments))) == 0
    assert set(then) >= EVIDENCE[archive]
    assert list(differences(read(card)["evidence"], then)) == []


def test_stored_files_fit_the_published_schemas_and_make_the_subject_page(archive, tmp_path):
    out = unpack(archive, tmp_path) / "out"
    for schema, pattern in SCHEMAS.items():
        files = list(out.glob(pattern))
        assert files
        for path in files:
            jsonschema.validate(read(path), read(ROOT / f"docs/schemas/{schema}.json"))
    shown = []
    for record in read_records(Layout.existing(out)):
        gallery = out / f"sub-01/anat/sub-01_desc-{record.experiment}_gallery.json"
        shown.append((record, read_record(gallery, Gallery) if gallery.exists() else None))
    assert "data:image/" in subject_page("sub-01", shown)


def test_stored_plans_replay_to_the_stored_cases(archive, tmp_path):
    out = unpack(archive, tmp_path) / "out"
    arguments = [tmp_path / "bids", tmp_path / "again", "participant", "--replay", out]
    assert main([*map(str, arguments), "--skip-bids-validator"]) == 0
    stored = list(out.glob("sourcedata/cases/sub-01xlesions/anat/*.nii.gz"))
    assert stored
    for path in stored:
        again = nib.load(tmp_path / "again" / path.relative_to(out))
        assert np.allclose(
            again.get_fdata(), nib.load(path).get_fdata(), rtol=0, atol=1
        )  # now rounded

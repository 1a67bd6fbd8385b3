"""What version 1 stored must open whole in every later release. The archive is never remade."""

import json
import tarfile

import jsonschema
import pytest

from bidsgate.cli import main
from tests.outside import ROOT

EVIDENCE = {"injection", "limits", "rescan", "robustness", "atrophy", "longitudinal", "reference"}


@pytest.fixture
def stored(tmp_path):
    """The output for a coarse phantom: every experiment, with the baseline's launches and card.

    Pages, tables and displacement fields, which bidsgate never reads back, are left out.
    """
    with tarfile.open(ROOT / "tests/stored/format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def read(path):
    return json.loads(path.read_text())


def holds(now, then):
    """Whether every stored key still has its value. Keys may have been added."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == (pytest.approx(then, rel=1e-3, abs=1e-6) if isinstance(then, float) else then)


def test_stored_cases_and_predictions_score_as_they_did(stored):
    card = stored / "out/baseline_segcard.json"
    then = read(card)["evidence"]
    card.unlink()
    arguments = [
        stored / "bids",
        stored / "out",
        "group",
        "--reference",
        stored / "bids/derivatives",
    ]
    assert main(list(map(str, arguments))) == 0
    now = read(card)["evidence"]
    assert set(then) >= EVIDENCE
    assert [key for key in then if not holds(now[key], then[key])] == []


def test_a_stored_card_goes_on_a_new_card_and_into_a_comparison(stored):
    old = stored / "out/baseline_segcard.json"
    assert main(["segcard", "again", "--bidsgate", str(old), "--out", str(stored / "new")]) == 0
    assert holds(read(stored / "new.json")["evidence"], read(old)["evidence"])
    both = [str(old), str(stored / "new.json"), "--out", str(stored / "both")]
    assert main(["compare", *both, "--fail-on-regression"]) == 0


@pytest.mark.parametrize(
    ("schema", "pattern"),
    [
        ("Segcard", "*_segcard.json"),
        ("Preparation", "sub-*/anat/*_cases.json"),
        ("LesionTruth", "sub-*/anat/*desc-lesions_dseg.json"),
        ("Launch", "derivatives/*/logs/*.json"),
    ],
)
def test_stored_files_fit_the_published_schemas(stored, schema, pattern):
    files = list((stored / "out").glob(pattern))
    assert files
    for path in files:
        jsonschema.validate(read(path), read(ROOT / f"docs/schemas/{schema}.json"))

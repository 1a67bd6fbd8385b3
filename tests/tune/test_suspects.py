"""Planted failures are listed with their cause, and sound outputs are not."""

import csv
from types import SimpleNamespace

import numpy as np
import pytest

from bidsgate.engine.inspection import inspection_of
from bidsgate.engine.suspects import find_suspects
from bidsgate.results.base import NotCovered
from bidsgate.results.untouched import SketchedStructure, UntouchedOutput
from tests.phantoms import phantom

HEAD = phantom(1, lesions=8)


def test_the_card_and_the_table_list_the_failed_scans_worst_first(study):
    def failing(lesions, subject, condition):
        if condition == "clean" and subject == "sub-03":
            return np.zeros_like(lesions)
        if condition == "clean" and subject == "sub-01":
            return np.roll(lesions, 5, axis=1)
        return lesions

    study.predict("failing", failing)
    card = study.card("failing")
    found = [(each["scan"], each["fault"]) for each in card["evidence"]["untouched"]["suspects"]]
    assert found == [("sub-03", "empty"), ("sub-01", "shifted")]
    assert "sub-03: the output is empty" in card["verdict"]["weakest_points"][0]
    with (study.out / "failing_suspects.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert [row["scan"] for row in rows] == ["sub-03", "sub-01"]
    assert "shifted" in rows[1]["reason"]
    assert study.page("failing").split("Their outputs")[-1].count("data:image/") == 2
    assert study.group("failing", "--require", "untouched.suspect_scans==0") == 1


@pytest.mark.parametrize(("labels", "channel"), [(HEAD.lesions, "FLAIR"), (HEAD.dseg, "T1w")])
def test_a_moved_output_is_told_from_a_sound_one(labels, channel):
    def seen(data):
        return inspection_of(labels.with_data(data), HEAD.scan.images[channel], HEAD.brain)

    sound = seen(labels.data)
    assert (sound.mirrored, sound.shift_mm, sound.outside_brain_mm3) == (False, 0, 0)
    assert seen(labels.data[:, ::-1]).mirrored
    rng = np.random.default_rng(0)
    for voxels in rng.integers(2, 9, (3, 3)) * rng.choice([-1, 1], (3, 3)):
        found = seen(np.roll(labels.data, voxels, (0, 1, 2)))
        assert found.shift_mm == pytest.approx(2 * np.linalg.norm(voxels), abs=2)


def test_marks_outside_the_brain_are_measured():
    data = HEAD.lesions.data > 0
    data[:5, :5, -5:] = True
    found = inspection_of(HEAD.lesions.with_data(data), HEAD.scan.primary, HEAD.brain)
    assert found.outside_brain_mm3 == pytest.approx(125 * 8)


def suspects_among(kind, volumes_ml, not_covered=()):
    results = []
    for number, own in enumerate(volumes_ml):
        structures = {
            str(key): SketchedStructure(name=f"label {key}", volume_mm3=1000 * volume_ml)
            for key, volume_ml in enumerate(own, 1)
        }
        output = UntouchedOutput(read_on="clean", tool_kind=kind, structures=structures)
        results.append(SimpleNamespace(scan=f"sub-{number}", subject="", untouched=output))
    scores = SimpleNamespace(results=results, scoring={}, not_covered=not_covered)
    return {each.scan: each.fault for each in find_suspects({"any": scores}, results)}


@pytest.mark.parametrize(
    ("kind", "volumes_ml", "expected"),
    [
        ("structure", [[1200], [1350], [1500]], {}),
        ("structure", [[1200], [1350], [700]], {"sub-2": "volume"}),
        ("structure", [[0]], {"sub-0": "empty"}),
        ("volumes", [[1200, 4], [1350, 3.5], [1300, 0]], {"sub-2": "volume"}),
        ("labels", [[4, 0.1], [3.5, 0.3], [3, 0]], {}),
        ("lesions", [[0.8], [25], [73]], {}),
        ("lesions", [[0], [25], [900]], {"sub-0": "empty", "sub-2": "flooded"}),
        ("lesions", [[0], [0], [3]], {}),
    ],
)
def test_volumes_are_held_against_the_cohort(kind, volumes_ml, expected):
    assert suspects_among(kind, volumes_ml) == expected


def test_a_tumour_is_listed_and_a_missing_flair_is_not():
    refused = [
        NotCovered(subject=scan, scan=scan, experiment="virtual", cause=cause, reason="")
        for scan, cause in (("sub-8", "mass"), ("sub-9", "no FLAIR"))
    ]
    assert suspects_among("lesions", [[5]], refused) == {"sub-8": "other_disease"}
    cohort = [[5]] * 8
    assert suspects_among("lesions", [*cohort, [200]], refused) == {"sub-8": "other_disease"}
    assert suspects_among("lesions", [*cohort, [0]], refused) == {"sub-8": "empty"}

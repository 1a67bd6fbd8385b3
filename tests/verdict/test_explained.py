"""What explains a change on an untouched scan, and what does not."""

from types import SimpleNamespace

import numpy as np
import pytest

from bidsgate.engine.structures import label_surfaces_mm2
from bidsgate.imaging import Grid, Image
from bidsgate.results.untouched import (
    Inspection,
    MarksBesideTruth,
    SketchedStructure,
    UntouchedOutput,
)
from bidsgate.stats.sketch import sketch_of_places
from bidsgate.stats.untouched import compare_scans

ADDED, OWN, FALSE = 0, 100_000, 200_000  # where each kind of mark begins


def marks(*stretches):
    places = np.concatenate([np.arange(start, start + mm3) for start, mm3 in stretches])
    return sketch_of_places(places, (100, 100, 100), np.eye(4))


def lesion_tool(added=5000, own=2000, false=0, **facts):
    beside_truth = MarksBesideTruth(
        added_mm3=10_000,
        on_added=marks((ADDED, added)),
        unjudged=marks((OWN, own)),
        false=marks((FALSE, false)),
    )
    output = UntouchedOutput.of_lesions("virtual1", marks((OWN, own), (FALSE, false)))
    return output.model_copy(update={"beside_truth": beside_truth}).knowing({"1": facts})


def table(mm3, **facts):
    structure = SketchedStructure(name="hippocampus", volume_mm3=mm3, **facts)
    return UntouchedOutput(read_on="clean", tool_kind="volumes", structures={"h": structure})


def two_sides(left_mm3, right_mm3):
    sides = {"left": left_mm3, "right": right_mm3}
    structures = {name: SketchedStructure(name=name, volume_mm3=mm3) for name, mm3 in sides.items()}
    return UntouchedOutput(read_on="clean", tool_kind="volumes", structures=structures)


def compared(first, second, gain_steps=5):
    pair = [SimpleNamespace(scan="sub-01", untouched=each) for each in (first, second)]
    (scan,) = compare_scans([pair], gain_steps)
    return scan


@pytest.mark.parametrize(
    ("first", "second", "is_explained"),
    [
        (lesion_tool(), lesion_tool(own=2200), True),
        (lesion_tool(), lesion_tool(own=4000), False),
        (lesion_tool(), lesion_tool(added=9000, own=4000), True),
        (lesion_tool(), lesion_tool(added=9000, own=0), False),
        (lesion_tool(), lesion_tool(added=6000, own=20_000), False),
        (lesion_tool(false=70_000), lesion_tool(), True),
        (lesion_tool(false=70_000), lesion_tool(own=0), False),
        (lesion_tool(false=70_000), lesion_tool(own=0, false=70_000), False),
        (lesion_tool(added=100, own=0, false=5000), lesion_tool(added=0, own=0), False),
        (lesion_tool(expert_dice=0.5), lesion_tool(own=4000, expert_dice=0.8), True),
        (lesion_tool(expert_dice=0), lesion_tool(own=4000, expert_dice=0), False),
        (table(4000), table(4100), True),
        (table(4000), table(3400), False),
        (table(4), table(3), False),
        (two_sides(4000, 4100), two_sides(4100, 4000), False),
        (two_sides(4000, 4100), two_sides(4090, 4010), True),
        (table(4000, rescan_change_mm3=200), table(3400, rescan_change_mm3=200), True),
        (table(4000, rescan_change_mm3=10), table(3400, rescan_change_mm3=900), False),
    ],
)
def test_what_explains_a_change(first, second, is_explained):
    scan = compared(first, second)
    assert (not scan.unexplained, scan.identical) == (is_explained, False)


def test_a_new_column_changes_nothing_but_a_lost_one_does():
    both = two_sides(4000, 4100)
    one = both.model_copy(update={"structures": {"left": both.structures["left"]}})
    assert not compared(one, both).unexplained
    assert [each.name for each in compared(both, one).unexplained] == ["right"]


def test_labels_of_one_size_are_named_as_swapped():
    def labels(*starts):
        structures = {
            name: SketchedStructure(name=name, volume_mm3=4000, sketch=marks((start, 4000)))
            for name, start in zip(("left", "right"), starts, strict=True)
        }
        return UntouchedOutput(read_on="clean", tool_kind="labels", structures=structures)

    changes = compared(labels(0, OWN), labels(OWN, 0)).unexplained
    assert [each.swapped_with for each in changes] == ["right", "left"]


def test_half_of_the_marks_may_go_only_for_a_clear_gain():
    whole, half = lesion_tool(false=20_000), lesion_tool(added=2500, own=1000, false=10_000)
    assert compared(whole, half, gain_steps=1).unexplained
    assert not compared(whole, half, gain_steps=3).unexplained


@pytest.mark.parametrize(("fit", "is_explained"), [(0.85, True), (0.3, False)])
def test_nothing_explains_marks_that_have_left_the_scans_edges(fit, is_explained):
    first, second = (
        lesion_tool(false=mm3).model_copy(update={"inspection": Inspection(fit=own)})
        for mm3, own in ((70_000, 0.9), (0, fit))
    )
    assert (not compared(first, second).unexplained) == is_explained


def test_the_surface_of_a_ball():
    x, y, z = np.ogrid[-30:31, -30:31, -15:16]
    ball = 7 * (x**2 + y**2 + (2 * z) ** 2 < 25**2)
    found = label_surfaces_mm2(Image(ball, Grid(ball.shape, np.diag([1.0, 1, 2, 1]))))
    assert found == pytest.approx({"7": 4 * np.pi * 25**2}, rel=0.02)

"""Releases whose verdict is plain to a maintainer, from their outputs to the exit code."""

import shutil
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
from scipy.ndimage import binary_dilation

from tests.app.helpers import QUICK, read, run, save, voxels
from tests.contract.tools import run_tool
from tests.phantoms import LESION_MASK, phantom, write_dataset

HEAD = {"modalities": ("FLAIR",), "lesions": 6}


class Bench:
    """Cases, and the cards of tools that are functions of what is true of each case."""

    def __init__(self, folder, *flags):
        self.bids, self.out = folder / "bids", folder / "out"
        assert run(self.bids, self.out, "participant", QUICK, *flags) == 0

    def card(self, name, tool, *flags):
        def write(out, manifest, case, folder):
            (image,) = case["images"].values()
            data = tool(self.known(manifest, case))
            save(folder / f"{case['base']}_mask.nii.gz", data, np.array(image["affine"]))

        card = self.out / f"{name}_segcard.json"
        if not card.exists():
            pred = run_tool(write, self.out, self.out.parent / name)
            assert (
                run(self.bids, self.out, "group", "--pipeline", name, "--pred", pred, *flags) == 0
            )
        return card

    def known(self, manifest, case):
        head = phantom(int(manifest["subject"][4:]), **HEAD)
        own = head.lesions.data > 0
        truth = manifest["truth"].get(f"desc-{case['condition']}_dseg.nii.gz")
        added = voxels(self.out / truth["path"]) > 0 if truth else np.zeros_like(own)
        return SimpleNamespace(own=own, added=added, all=own | added, brain=head.brain.data > 0)

    def compare(self, capsys, *cards_and_flags):
        capsys.readouterr()
        code = run("compare", *cards_and_flags, "--fail-on-regression", "--out", self.out / "both")
        return code, capsys.readouterr().out


@pytest.fixture(scope="module")
def virtual(tmp_path_factory):
    folder = tmp_path_factory.mktemp("virtual")
    bids = write_dataset(folder / "bids", 3, masks=True, **HEAD)
    flags = "--experiments", "virtual", "--lesion-load", 8, "--lesion-mask", bids / LESION_MASK
    return Bench(folder, *flags)


def thinned(mask, every):
    kept = mask.copy()
    kept.flat[np.flatnonzero(mask)[::every]] = False
    return kept


def perfect(known):
    return known.all


def test_a_change_too_small_to_print_passes(virtual, capsys):
    new = virtual.card("tiny", lambda known: thinned(known.all, 300))
    code, said = virtual.compare(capsys, virtual.card("perfect", perfect), new)
    assert (code, "within 0.02 does not matter" in said) == (0, True)


def test_a_better_release_passes_although_the_real_scans_change_with_it(virtual, capsys):
    def better(known):
        marks = known.all.copy()
        marks.flat[np.flatnonzero(np.roll(known.added, 1, 0) & ~marks)[:60:3]] = True
        return marks

    old = virtual.card("thin", lambda known: thinned(known.all, 3))
    new = virtual.card("better", better)
    for flags in ((), ("--margin", 0.05)):
        code, said = virtual.compare(capsys, old, new, *flags)
        assert (code, "Improved" in said) == (0, True)
    for scan in read(virtual.out / "both.json")["others"][0]["untouched"]:
        assert scan["volumes_mm3"][1] > 1.4 * scan["volumes_mm3"][0]
    assert virtual.compare(capsys, new, old)[0] == 1


@pytest.mark.parametrize(
    ("name", "tool"),
    [
        ("blind", lambda known: known.added),
        ("flooding", lambda known: known.all if known.added.any() else binary_dilation(known.own)),
    ],
)
def test_a_release_that_breaks_only_on_real_lesions_fails(virtual, capsys, name, tool):
    code, said = virtual.compare(capsys, virtual.card("perfect", perfect), virtual.card(name, tool))
    own_ml = 8 * np.count_nonzero(phantom(1, **HEAD).lesions.data) / 1000
    assert code == 1
    assert f"{own_ml:.3g} to " in said
    assert " ml on sub-01" in said
    page = (virtual.out / "both.html").read_text()
    assert "On the untouched scans" in page
    assert "<img" in page


def test_a_release_with_no_output_on_the_real_scans_fails(virtual, capsys):
    old = virtual.card("perfect", perfect)
    pred = shutil.copytree(
        virtual.out.parent / "perfect",
        virtual.out.parent / "partial",
        ignore=shutil.ignore_patterns("*xclean*"),
    )
    assert run(virtual.bids, virtual.out, "group", "--pipeline", "partial", "--pred", pred) == 0
    new = virtual.out / "partial_segcard.json"
    code, said = virtual.compare(capsys, old, new)
    assert (code, "clean twins" in said) == (1, True)
    code, said = virtual.compare(capsys, new, new)
    assert (code, "goes unseen" in said) == (0, True)


def test_outputs_that_a_later_release_has_replaced_are_not_pictured(virtual, capsys):
    old = virtual.card("perfect", perfect)
    new = virtual.card("replaced", lambda known: known.added)
    for path in (virtual.out.parent / "replaced").iterdir():
        save(path, voxels(path)[::-1], nib.load(path).affine)
    assert virtual.compare(capsys, old, new)[0] == 1
    page = (virtual.out / "both.html").read_text()
    assert "<img" not in page
    assert "A card keeps no mask" in page


def labels(known, hippocampus_voxels=5):
    x, y, z = np.indices(known.brain.shape) - np.argwhere(known.brain).mean(0)[:, None, None, None]
    is_hippocampus = (abs(x) - 13) ** 2 + y**2 + z**2 < hippocampus_voxels**2
    left, right = np.where(is_hippocampus, 17, 2), np.where(is_hippocampus, 53, 41)
    return (np.where(x < 0, left, right) * known.brain).astype(np.uint8)


@pytest.mark.parametrize(
    ("name", "tool", "cause"),
    [
        ("swapped", lambda known: labels(known)[::-1], "in other places"),
        ("shifted", lambda known: np.roll(labels(known), 2, 1), "in other places"),
        ("small", lambda known: labels(known, 3.5), "Label 17: 4.06 to 1.43 ml on sub-01"),
        ("same", lambda known: labels(known, 5.03), None),
    ],
)
def test_a_label_tool_is_held_to_its_structures(rescans, capsys, name, tool, cause):
    code, said = rescans.compare(capsys, rescans.card("old", labels), rescans.card(name, tool))
    assert code == bool(cause)
    assert (cause or "No clear change") in said


@pytest.fixture(scope="module")
def rescans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rescans")
    write_dataset(folder / "bids", **HEAD)
    return Bench(folder, "--experiments", "rescan", "--k", 2)

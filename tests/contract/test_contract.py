"""What every registered experiment must hold to."""

import shutil
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest

from bidsgate.engine.registry import experiments
from tests.app.helpers import QUICK, read, run, save, tree, voxels
from tests.contract.one_value import check_one_value
from tests.contract.tools import contract_of, run_tool


@pytest.fixture(scope="module", params=list(experiments()))
def made(request, tmp_path_factory):
    name, top = request.param, tmp_path_factory.mktemp(request.param)
    contract, bids, out = contract_of(name), top / "bids", top / "out"
    contract.dataset(bids)
    flags = [
        "--experiments",
        name,
        QUICK,
        *(f.replace("{bids}", str(bids)) for f in contract.flags),
    ]
    assert run(bids, out, "participant", "--nprocs", 2, *flags) == 0
    cases = tree(out)

    def group(pipeline, pred, *more):
        pred = pred / contract.pattern
        code = run(bids, out, "group", "--pipeline", pipeline, "--pred", pred, *flags, *more)
        return code, read(out / f"{pipeline}_segcard.json")

    key, perfect = experiments()[name].key, run_tool(contract.perfect, out, top / "perfect")
    bound = ("--require", f"{key}.{contract.figure}>=0.9")
    code, card = group("perfect", perfect, *bound)
    return SimpleNamespace(**locals())


def test_the_bytes_are_the_same_for_any_nprocs_and_selection(made, tmp_path):
    first = min(path.name for path in made.bids.glob("sub-*"))
    alone = ("--nprocs", 1, "--participant-label", first)
    assert run(made.bids, tmp_path, "participant", *alone, *made.flags) == 0
    assert any(name.endswith(".nii.gz") for name in tree(tmp_path))
    assert tree(tmp_path).items() <= made.cases.items()


def test_a_perfect_tool_scores_one_and_passes(made):
    assert (made.code, made.card["failures"]) == (0, [])
    figure = made.card["evidence"][made.key][made.contract.figure]
    assert figure == pytest.approx(1, abs=made.contract.tolerance)


def test_an_empty_tool_misses_the_bound_and_is_a_regression(made, tmp_path):
    pred = run_tool(made.contract.empty, made.out, tmp_path / "empty")
    code, card = made.group("empty", pred, *made.bound)
    assert (code, card["verdict"]["requirements"][0]["met"]) == (1, False)
    cards = [made.out / f"{name}_segcard.json" for name in ("perfect", "empty")]
    assert run("compare", *cards, "--out", tmp_path, "--fail-on-regression") == 1


def test_a_missing_prediction_is_listed_and_fails_the_gate(made, tmp_path):
    pred = shutil.copytree(made.perfect, tmp_path / "pred")
    last = max(path.name for path in made.bids.glob("sub-*"))
    for path in pred.glob(f"{last}*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    code, card = made.group("partial", pred, *made.bound)
    assert (code, {each["subject"] for each in card["failures"]}) == (1, {last})


def figures_with_intervals(content):
    if isinstance(content, dict):
        for name, interval in content.get("intervals", {}).items():
            yield name, content[name], interval
    for value in content.values() if isinstance(content, dict) else content:
        if isinstance(value, dict | list):
            yield from figures_with_intervals(value)


@pytest.fixture(scope="module")
def uneven(made):
    """The card of a tool whose outputs are empty for one subject, so that the subjects differ."""
    pred = run_tool(made.contract.empty, made.out, made.top / "uneven")
    last = max(path.name for path in made.bids.glob("sub-*"))
    ignore = shutil.ignore_patterns(f"{last}*")
    shutil.copytree(made.perfect, pred, ignore=ignore, dirs_exist_ok=True)
    return made.group("uneven", pred)[1]


def test_each_figure_lies_inside_its_interval(made, uneven):
    cards = (made.card, uneven)
    found = [each for card in cards for each in figures_with_intervals(card["evidence"])]
    assert found
    assert [n for n, value, i in found if not i["low"] - 1e-9 <= value <= i["high"] + 1e-9] == []


def test_one_name_has_one_value_on_every_page_and_in_every_file(made, uneven, tmp_path):
    first, second = (made.out / f"{name}_segcard.json" for name in ("perfect", "uneven"))
    if uneven["failures"]:  # its figures are then of other scans than the first card's
        first = second
    check_one_value(made.name, first, second, tmp_path)


def test_one_name_has_one_value_under_a_budget(tmp_path):
    """Each scan gets other severities, and the harsher the case, the less the tool marks."""

    def fading(rate):
        def tool(out, manifest, case, folder):
            contract.perfect(out, manifest, case, folder)
            severity = int(case["condition"][-1]) if case["condition"][-1].isdigit() else 0
            (path,) = folder.glob(f"{case['base']}_*")
            mask = voxels(path).copy()
            marked = np.flatnonzero(mask)
            mask.flat[marked[: int(len(marked) * rate * severity)]] = 0
            save(path, mask, nib.load(path).affine)

        return tool

    contract, bids, out = contract_of("robustness"), tmp_path / "bids", tmp_path / "out"
    contract.dataset(bids)
    flags = ["--experiments", "robustness", QUICK, "--corruptions", "ricianNoise", "biasField"]
    assert run(bids, out, "participant", *flags, "--budget", 4, "--nprocs", 1) == 0
    for name, rate in (("first", 0.05), ("second", 0.15)):
        pred = run_tool(fading(rate), out, tmp_path / name)
        assert run(bids, out, "group", "--pipeline", name, "--pred", pred, "--nprocs", 1) == 0
    assert read(out / "second_segcard.json")["evidence"]["robustness"]["estimated_cases"]
    check_one_value("robustness", out / "first_segcard.json", out / "second_segcard.json", tmp_path)


def test_a_stored_result_loads_again_and_equals_itself(made, tmp_path):
    stored = made.out / "perfect_segcard.json"
    assert run("segcard", "again", "--bidsgate", stored, "--out", tmp_path / "again") == 0
    assert read(tmp_path / "again.json")["evidence"] == made.card["evidence"]
    both = (stored, tmp_path / "again.json", "--out", tmp_path / "both")
    assert run("compare", *both, "--fail-on-regression") == 0

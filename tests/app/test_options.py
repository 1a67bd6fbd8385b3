"""An option is applied, passed on to the group level, or refused."""

import inspect
import shutil
import subprocess
import sys

import pytest

from bidsgate import api
from bidsgate.errors import UsageError
from bidsgate.storage.images import write_values
from tests.app.helpers import QUICK, read, run, tree
from tests.app.small import marks, small_dataset

RESCANS = ("--experiments", "rescan", "--k", 2, QUICK)


@pytest.fixture
def levels(tmp_path):
    """Both levels on one small scan, with a tool whose map is 0.6 in its lesions."""
    write_values(tmp_path / "map.nii.gz", marks().with_data(marks().data.astype("f4") * 0.6))
    bids, out = small_dataset(tmp_path / "bids"), tmp_path / "out"
    tool = ("--cmd", f"cp {tmp_path}/map.nii.gz {{out}}", "--pipeline", "t")
    return (
        lambda *more: run(bids, out, "participant", *RESCANS, *tool, *more),
        lambda *more: run(bids, out, "group", *more),
        lambda: read(out / "t_segcard.json")["evidence"]["rescan"],
        tool,
    )


def test_scoring_options_and_bounds_reach_the_group_level(levels, capsys):
    participant, group, evidence, _ = levels
    bound = ("--tool-kind", "structure", "--require", "rescan.mean_dice>=0.9")
    assert participant("--threshold", 0.7, *bound) == 0
    assert (group(), evidence()["empty_copies"]) == (1, 2)
    assert "Using --threshold 0.7" in capsys.readouterr().err
    assert (group("--threshold", 0.5), evidence()["mean_dice"]) == (0, 1)
    assert "replaces --threshold 0.7" in capsys.readouterr().err
    assert participant() == 0  # as when one task of an array is run again
    assert group() == 1


def test_one_set_of_flags_serves_both_levels(levels):
    participant, group, _, tool = levels
    flags = ("--seed", 3, "--budget", 2, "--timeout", 99, "--overwrite", "--min-mm3", 5)
    assert (participant(*flags), group(*RESCANS, *tool, *flags)) == (0, 0)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--k", 3), "made with 2"),
        (("--seed", 1), "made with 0"),
        (("--reposition",), "made with its default"),
        (("--n", 3), "option of lesions"),
        (("--budget", 1), "has 2 cases"),
        (("--extra-input", "a=b"), "made without it"),
        (("--cmd", "false {out}"), "--cmd"),
        (("--dry-run",), "participant level"),
    ],
)
def test_the_group_level_refuses_what_the_cases_were_not_made_with(levels, capsys, flags, words):
    participant, group, *_ = levels
    assert (participant(), group(*flags)) == (0, 64)
    assert words in capsys.readouterr().err


def test_an_experiment_for_lesions_refuses_another_kind_of_tool(tmp_path):
    with pytest.raises(UsageError, match="among rescan"):
        api.participant(tmp_path, tmp_path / "out", tool_kind="structure")


def test_a_dry_run_counts_and_writes_nothing(levels, tmp_path, capsys):
    participant, *_ = levels
    assert participant("--dry-run") == 0
    assert "a tool run each: 2." in capsys.readouterr().out
    assert not (tmp_path / "out").exists()
    assert participant("--tool-version", 1) == 0
    before = tree(tmp_path / "out")
    assert participant("--dry-run", "--k", 5, "--tool-version", 1) == 0
    said = capsys.readouterr().out
    assert ("5, of which 3 are left" in said, "Time: about" in said) == (True, True)
    assert tree(tmp_path / "out") == before


def test_the_api_has_its_options_as_parameters():
    assert {"participant", "inject_lesions", "evaluate"} <= set(dir(api))
    parameters = inspect.signature(api.participant).parameters
    assert (parameters["k"].default, parameters["k"].annotation) == (3, int)
    with pytest.raises(UsageError, match="is it seed"):
        api.participant("a", "b", sead=1)


@pytest.mark.skipif(not shutil.which("mypy"), reason="needs mypy")
def test_a_type_checker_knows_the_options(tmp_path):
    calls = ("seed=1, experiments=['rescan']", "sead=1", "seed='one'")
    lines = ["from bidsgate import api", *(f"api.participant('a', 'b', {c})" for c in calls)]
    (tmp_path / "use.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "use.py"]
    said = subprocess.run(command, capture_output=True, text=True).stdout
    assert [f"use.py:{line}: error" in said for line in (2, 3, 4)] == [False, True, True]

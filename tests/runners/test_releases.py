"""A changed tool's outputs are never reused or pooled, and an unchanged tool's cost one run."""

import sys
from pathlib import Path

import pytest

from bidsgate.errors import BidsgateError, DataError
from bidsgate.reports.cost import launch_notes
from bidsgate.storage.launches import launch_output, read_launch
from tests.runners.bench import COPY, COUNT, calls, cohort, run_all

# No reading of the command leads to the file `choice`.
HIDDEN = f"{COUNT}; . ./$(echo eciohc | rev); cp $image {{out}}".replace(
    "$image", '"$(test $use = t1 && echo {t1} || echo {flair})"'
)


@pytest.fixture
def three(bench, tmp_path):
    Path("choice").write_text("use=flair")
    return cohort(tmp_path)


def outputs(benches):
    """Which image each output is a copy of, or that the group level refuses it."""

    def one(bench, case):
        try:
            content = launch_output(bench.layout, "tool", case).read_bytes()
        except BidsgateError:
            return "refused"
        return next(m for m in case.images if bench.bytes_of(case, m) == content)

    return [one(bench, case) for bench in benches for case in (bench.clean, bench.changed)]


def test_resuming_costs_one_run_and_the_card_says_what_was_reused(three):
    run_all(three[:2], HIDDEN)
    assert len(calls()) == 4
    assert three[0].launcher(HIDDEN).forecast([each.record() for each in three])[0] == 2
    run_all(three, HIDDEN)
    checked, *new = calls()
    assert ("xlesions" in checked, new) == (True, ["sub-03xclean", "sub-03xlesions"])
    launches = [read_launch(b.layout, "tool", c.base) for b in three for c in b.writer.cases]
    (note,) = launch_notes(launches)
    assert note.startswith("4 of the tool's 6 outputs were reused")
    assert checked in note
    run_all(three, HIDDEN)
    assert [each != checked for each in calls()] == [True]


def test_a_change_out_of_sight_is_found_by_running_one_case(three):
    run_all(three, HIDDEN)
    Path("choice").write_text("use=t1")
    calls()
    assert run_all(three, HIDDEN) == []
    assert (outputs(three), len(calls())) == (["T1w"] * 6, 6)


@pytest.mark.parametrize("rerun", [False, True])
def test_subjects_that_ran_apart_are_not_pooled_across_a_change(three, rerun):
    run_all(three[:1], HIDDEN)
    Path("choice").write_text("use=t1")
    run_all(three[1:], HIDDEN, rerun=rerun)
    assert outputs(three) == ["refused"] + ["T1w"] * 5  # one was run again, as the check


@pytest.mark.parametrize(
    ("cmd", "name"),
    [
        ("sh wrapper.sh", "lib/inner.sh"),
        ("true model", "model/fold_0/weights.pt"),
        ("true --weights=weights.bin", "weights.bin"),
        ("true limits.txt", "limits.txt"),
        ("true masks/{base}.nii.gz", "masks/sub-02xclean.nii.gz"),
        ("true sites/$site/level.txt", "sites/b/level.txt"),
        ("true $LEVEL", None),
    ],
)
def test_a_change_in_sight_counts_though_the_checked_case_is_the_same(
    three, cmd, name, monkeypatch
):
    Path("wrapper.sh").write_text('here=$(dirname "$0"); sh $here/lib/inner.sh')
    for version in ("1", "2"):
        if name:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(f": {version}")
        monkeypatch.setenv("LEVEL", version)
        run_all(three[:2], f"{cmd}; {COUNT}; {COPY}")
        assert len(calls()) == 4


def test_an_editable_package_is_watched(three, tmp_path):
    script, info = Path("env/bin/seg"), Path("env/lib/python3.9/site-packages/s.dist-info")
    for folder in (script.parent, info, Path("project/src/seg")):
        folder.mkdir(parents=True)
    script.write_text(f"#!{sys.executable} -S\nimport sys\n")
    script.chmod(0o755)
    (info / "RECORD").write_text("../../../bin/seg,sha256=x,1\n")
    origin = f'{{"url": "{(tmp_path / "project").as_uri()}", "dir_info": {{"editable": true}}}}'
    (info / "direct_url.json").write_text(origin)
    for version in "12":
        Path("project/src/seg/__init__.py").write_text(version)
        run_all(three[:1], f"{script}; {COUNT}; {COPY}")
        assert len(calls()) == 2


def test_an_edit_in_the_middle_of_a_run_stops_it(three):
    Path("inner.sh").write_text(":")
    edit = "test {base} != sub-02xclean || echo : >> inner.sh"
    with pytest.raises(DataError, match=r"inner\.sh changed while"):
        run_all(three, f"sh inner.sh; {edit}; {COPY}")
    assert set(outputs(three)) == {"refused"}


def test_an_empty_output_is_not_the_one_that_is_checked(three):
    cmd = f"{COUNT}; case {{base}} in *02xclean) echo 1;; *) echo 0.000;; esac > {{out_dir}}/v.txt"
    run_all(three, cmd)
    calls()
    run_all(three, cmd)
    assert calls() == ["sub-02xclean"]


def test_the_time_and_folder_of_a_launch_are_no_change(three):
    cmd = f"{COUNT}; (date +'# %s.%N'; echo {{t1}} 1400) > {{out_dir}}/volumes.txt"
    run_all(three[:1], cmd)
    calls()
    run_all(three[:1], cmd)
    assert len(calls()) == 1


def test_an_array_checks_once(three, monkeypatch):
    for array, runs in (("7", 6), ("8", 1)):
        monkeypatch.setenv("SLURM_ARRAY_JOB_ID", array)
        for task in three:
            run_all([task], HIDDEN)
        assert len(calls()) == runs


def test_a_random_tool_is_resumed_only_while_it_stays_within_its_noise(three):
    counter = "n=$(cat n || echo 0); echo $((n + 1)) > n"
    cmd = f"{COUNT}; {counter}; . ./$(echo eciohc | rev); echo $((v + n % 2)) > {{out_dir}}/v.txt"
    Path("choice").write_text("v=100")
    run_all(three[:1], cmd)
    calls()
    run_all(three[:2], cmd)
    assert len(calls()) == 2 + 2
    Path("choice").write_text("v=200")
    run_all(three, cmd)
    assert {each.written("v.txt", c)[:2] for each in three for c in each.writer.cases} == {"20"}


def test_a_passing_fault_costs_no_earlier_output(three):
    run_all(three, f"{HIDDEN}")
    Path("choice").write_text("exit 1")
    assert len(run_all(three, HIDDEN)) == 6
    assert set(outputs(three)) == {"refused"}
    Path("choice").write_text("use=flair")
    calls()
    run_all(three, HIDDEN)
    assert (outputs(three), len(calls())) == (["FLAIR"] * 6, 1)

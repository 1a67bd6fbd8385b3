"""A changed tool's outputs are never reused or pooled, and resuming costs one run."""

import logging
from pathlib import Path

import pytest

from bidsgate.errors import BidsgateError, DataError
from bidsgate.reports.cost import launch_notes
from bidsgate.settings.common import Resources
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


def interrupt(benches, cmd):
    """Run the tool on these subjects, as a command that is cut short after them."""
    launcher = benches[0].launcher(cmd)
    for each in benches:
        for unit in launcher.units(each.record()):
            launcher.run(unit)
    calls()


def test_resuming_costs_one_run_and_the_card_says_what_was_reused(three):
    interrupt(three[:2], HIDDEN)
    assert three[0].launcher(HIDDEN).forecast([each.record() for each in three])[0] == 2
    run_all(three, HIDDEN)
    checked, *new = calls()
    assert ("xlesions" in checked, new) == (True, ["sub-03xclean", "sub-03xlesions"])
    launches = [read_launch(b.layout, "tool", c.base) for b in three for c in b.writer.cases]
    (note,) = launch_notes(launches)
    assert note.startswith("4 of the tool's 6 outputs were reused")
    assert checked in note
    run_all(three, HIDDEN)
    assert len(calls()) == 6


@pytest.mark.parametrize("victim", range(6))
def test_a_finished_run_is_repeated_so_a_change_to_any_one_case_shows(three, victim, caplog):
    caplog.set_level(logging.INFO, "bidsgate")
    cmd = HIDDEN.replace("$use = t1", "$use = {base}")
    run_all(three, cmd)
    Path("choice").write_text(f"use={sorted(calls())[victim]}")
    run_all(three, cmd)
    assert outputs(three) == ["T1w" if n == victim else "FLAIR" for n in range(6)]
    assert (len(calls()), "--tool-version" in caplog.text) == (6, True)


def test_a_stated_version_is_reused_without_a_run_until_it_changes(three):
    for version, runs in (("1.0", 6), ("1.0", 0), ("1.1", 6), (None, 6)):
        run_all(three, HIDDEN, tool_version=version)
        assert len(calls()) == runs
        assert read_launch(three[0].layout, "tool", "sub-01xclean").tool.version == version


def test_a_repeat_that_is_cut_short_is_not_filled_with_old_outputs(three):
    run_all(three, HIDDEN)
    stopped = three[0].launcher(HIDDEN)
    stopped._launches.executor.stopped.set()
    stopped.run_all([each.record() for each in three], Resources(nprocs=1))
    assert set(outputs(three)) == {"refused"}


def test_one_subject_run_again_leaves_the_others_and_costs_no_extra_run(three):
    run_all(three, HIDDEN)
    calls()
    run_all(three[:1], HIDDEN)
    assert (outputs(three), sorted(calls())) == (["FLAIR"] * 6, ["sub-01xclean", "sub-01xlesions"])


@pytest.mark.parametrize(("fault", "runs"), [("kill -9 $$", 2), ("exit 1", 6)])
def test_only_a_run_that_can_be_tried_again_is_unfinished(three, fault, runs):
    cmd = f"test {{base}} != sub-03xclean -o -e mended || {fault}; {HIDDEN}"
    assert len(run_all(three, cmd)) == 1
    Path("mended").touch()
    calls()
    assert (run_all(three, cmd), len(calls())) == ([], runs)


def test_a_change_out_of_sight_is_found_by_running_one_case(three):
    interrupt(three, HIDDEN)
    Path("choice").write_text("use=t1")
    assert run_all(three, HIDDEN) == []
    assert (outputs(three), len(calls())) == (["T1w"] * 6, 6 + 1)  # is it chance?


@pytest.mark.parametrize("rerun", [False, True])
def test_subjects_that_ran_apart_are_not_pooled_across_a_change(three, rerun):
    run_all(three[:1], HIDDEN)
    Path("choice").write_text("use=t1")
    run_all(three[1:], HIDDEN, rerun=rerun)
    assert outputs(three) == ["refused"] + ["T1w"] * 5  # one was run again, as the check


def test_an_edit_in_the_middle_of_a_run_stops_it(three):
    Path("inner.sh").write_text(":")
    edit = "test {base} != sub-02xclean || echo : >> inner.sh"
    with pytest.raises(DataError, match=r"inner\.sh changed while"):
        run_all(three, f"sh inner.sh; {edit}; {COPY}")
    assert set(outputs(three)) == {"refused"}


def test_an_empty_output_is_not_the_one_that_is_checked(three):
    cmd = f"{COUNT}; case {{base}} in *02xclean) echo 1;; *) echo 0.000;; esac > {{out_dir}}/v.txt"
    interrupt(three, cmd)
    run_all(three, cmd)
    assert calls() == ["sub-02xclean"]


def test_the_time_and_folder_of_a_launch_are_no_change(three):
    cmd = f"{COUNT}; (date +'# %s.%N'; echo {{t1}} 1400) > {{out_dir}}/volumes.txt"
    interrupt(three[:1], cmd)
    run_all(three[:1], cmd)
    assert len(calls()) == 1


def test_an_array_checks_once(three, monkeypatch):
    interrupt(three, HIDDEN)
    monkeypatch.setenv("SLURM_ARRAY_JOB_ID", "8")
    for task in three:
        run_all([task], HIDDEN)
    assert len(calls()) == 1


def test_a_random_tool_is_resumed_only_while_it_stays_within_its_noise(three):
    counter = "n=$(cat n || echo 0); echo $((n + 1)) > n"
    cmd = f"{COUNT}; {counter}; . ./$(echo eciohc | rev); echo $((v + n % 2)) > {{out_dir}}/v.txt"
    Path("choice").write_text("v=100")
    interrupt(three[:1], cmd)
    run_all(three[:2], cmd)
    assert len(calls()) == 2 + 2
    Path("choice").write_text("v=200")
    run_all(three, cmd)
    assert {each.written("v.txt", c)[:2] for each in three for c in each.writer.cases} == {"20"}

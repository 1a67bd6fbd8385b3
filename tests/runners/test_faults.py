"""Tools that misbehave, and a bidsgate that is interrupted or killed."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest
import requests

from bidsgate.errors import BidsgateError
from bidsgate.runners.attend_container import attend
from bidsgate.storage.launches import launch_output, read_launch
from tests.outside import ROOT
from tests.runners.bench import COPY, Bench, alive, wait_until

# One child ignores SIGTERM, and one leaves the session and loses its parent.
STUBBORN = (
    "(trap '' TERM; exec sleep 300) & echo $! >> pids; "
    "(setsid sleep 300 & echo $! >> pids); echo $$ >> pids; wait"
)


def pids():
    return Path("pids").read_text().split() if Path("pids").exists() else []


@pytest.mark.parametrize(
    ("cmd", "reason", "exit_code"),
    [
        ("false", "exited with code 1", 65),
        (f"{COPY}; echo no weights >&2; exit 3", "exited with code 3; see", 65),
        (f"{COPY}; kill -SEGV $$", "crashed (SIGSEGV)", 65),
        ("sh -c 'kill -KILL $$'; exit $?", "out of memory", 75),
        ("no-such-segmenter {t1} {out}", "127; check that the program is installed", 66),
        ("true {t1} {out}", "wrote nothing", 65),
        ("true {bids_dir}; echo {} > {output_dir}/dataset_description.json", "wrote nothing", 65),
        (": > {out}", "empty", 65),
        ("head -c 700 {flair} > {out}", "cut off", 65),
        ("head -c 700 {flair} > {out_dir}/a.nii.gz", "cut off", 65),
        ("zcat {flair} | head -c 700 > {out_dir}/a.nii", "cut off", 65),
        ("cp {flair} {out}.nii.gz", "wrote sub-01xlesions_mask.nii.gz.nii.gz, but not", 65),
        ("cp {t2} {out}", "this scan has no T2w", 65),
        ("read answer", "exited with code 1", 65),
    ],
)
def test_a_fault_of_the_tool_is_a_failure_with_its_reason(bench, cmd, reason, exit_code):
    launch = bench.run(cmd)
    assert reason in launch.reason
    assert launch.exit_code == exit_code
    assert (bench.layout.top / launch.log).is_file()
    assert read_launch(bench.layout, "tool", bench.changed.base) == launch
    assert not (bench.layout.pipeline("tool") / bench.changed.base).exists()
    with pytest.raises(BidsgateError, match="failed on sub-01xlesions"):
        launch_output(bench.layout, "tool", bench.changed)


def test_a_failed_launch_is_tried_again(bench):
    cmd = f"test -e ready && {COPY}"
    assert bench.run(cmd).reason
    Path("ready").touch()
    assert bench.run(cmd).reason is None
    assert not list(bench.layout.pipeline("tool").rglob("*failed*"))


def test_a_time_out_ends_every_process(bench):
    launch = bench.run(f"{COPY}; trap 'exit 0' TERM; {STUBBORN}", timeout=1)
    assert ("timed out after 1 s" in launch.reason, launch.exit_code) == (True, 75)
    assert [alive(pid) for pid in pids()] == [False] * 3


def test_what_a_tool_leaves_running_is_ended(bench):
    assert bench.run(f"{COPY}; sleep 300 & echo $! > pids").reason is None
    assert [alive(pid) for pid in pids()] == [False]


def test_a_tool_that_needs_too_much_memory_is_ended(bench):
    code = 'import time; x = b"x" * 99 * 2**20; time.sleep(300)'
    launch = bench.run(f"{sys.executable} -S -c '{code}'", tool_mem="50M")
    assert "ran out of memory" in launch.reason


def test_memory_is_limited_where_shared_pages_may_not_be_counted(bench, monkeypatch):
    def denied(process):
        raise psutil.AccessDenied

    monkeypatch.setattr(psutil.Process, "memory_full_info", denied)
    hold = f"{sys.executable} -S -c 'import time; x = b\"x\" * 40 * 2**20; time.sleep(20)'"
    assert "ran out of memory" in bench.run(f"{hold} & {hold}", tool_mem="70M").reason


def test_a_slow_answer_from_the_engine_does_not_end_the_container():
    asked = threading.Semaphore(0)

    def stats(**_):
        asked.release()
        raise requests.ReadTimeout

    container = Mock(stats=stats, attrs={"State": {"Running": 0, "ExitCode": 0, "OOMKilled": 0}})
    container.logs.return_value = []
    container.wait = lambda: setattr(
        container, "twice", all(asked.acquire(timeout=9) for _ in "ab")
    )
    assert attend(container, threading.Event())["exit_code"] == 0
    assert container.twice is True


def test_stopping_ends_the_running_launch_and_starts_no_other(bench):
    launcher = bench.launcher(STUBBORN)
    with ThreadPoolExecutor(2) as pool:
        launches = pool.map(launcher.run, [bench.clean, bench.changed])
        wait_until(lambda: len(pids()) == 3)
        launcher.stop()
        assert [alive(pid) for pid in pids()] == [False] * 3
        assert ["stopped" in launch.reason for launch in launches] == [True, True]
    assert not list(bench.work.iterdir())


@pytest.mark.parametrize("orphan", [False, True])
def test_a_rerun_after_kill_9_is_right(bench, tmp_path, orphan):
    """With `orphan`, the supervisor is killed too, so that the first tool goes on writing."""
    cmd = (
        f"if test -e pids; then {COPY}; sleep 0.3; else echo $$ $PPID > pids; "
        "for n in $(seq 3000); do mkdir -p {out_dir}; echo junk | tee {out}; sleep 0.02; done; fi"
    )
    code = f"from {Bench.__module__} import *; import pathlib, sys; "
    code += "Bench(pathlib.Path.cwd()).run(sys.argv[1])"
    job = subprocess.Popen(
        [sys.executable, "-c", f"import sys; sys.path.append({str(ROOT)!r}); {code}", cmd]
    )
    wait_until(pids)
    tool, supervisor = pids()
    if orphan:
        job.send_signal(signal.SIGSTOP)
        os.kill(int(supervisor), signal.SIGKILL)
    job.kill()
    job.wait()
    try:
        with pytest.raises(BidsgateError, match="not run"):
            launch_output(bench.layout, "tool", bench.changed)
        launch = bench.run(cmd)
        path = launch_output(bench.layout, "tool", bench.changed)
        assert path.read_bytes() == bench.bytes_of(bench.changed)
        assert "\njunk" not in (bench.layout.top / launch.log).read_text()
        assert alive(tool) == orphan
    finally:
        if alive(tool):
            os.kill(int(tool), signal.SIGTERM)

"""What a tool in a container can see and do, and what is left when it ends."""

import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from bidsgate.storage.launches import launch_output
from tests.containers.engines import run
from tests.phantoms import write_dataset
from tests.runners.bench import COPY, wait_until

pytestmark = pytest.mark.container


@pytest.fixture(params=["docker", "apptainer", "boutiques"])
def tool(request, images, tmp_path):
    """`tool(template)` has the options that run a shell command in the baseline's image."""
    if request.param == "docker":
        return lambda cmd: {"cmd": cmd, "docker": images.baseline}
    if request.param == "apptainer":
        return lambda cmd: {"cmd": cmd, "apptainer": request.getfixturevalue("baseline_sif")}

    def described(cmd):
        line = cmd.replace("{flair}", "[F]").replace("{out}", "[O]").replace("{out_dir}", ".")
        inputs = [{"id": k, "name": k, "type": "File", "value-key": f"[{k}]"} for k in "FO"]
        content = {"name": "probe", "description": "A probe", "tool-version": "1"}
        content |= {"schema-version": "0.5", "command-line": f": [F] [O]; {line}", "inputs": inputs}
        content["container-image"] = {"type": "docker", "image": images.baseline}
        (tmp_path / "probe.json").write_text(json.dumps(content))
        return {"cmd": "F={flair} O={out}", "boutiques": tmp_path / "probe.json"}

    return described


def test_a_tool_sees_its_one_case_and_no_truth(bench, tool, monkeypatch):
    # As clusters set it; and the working folder is above the truth too.
    monkeypatch.setenv("APPTAINER_BIND", str(Path.cwd()))
    listing = "find / -path /proc -prune -o -path /sys -prune -o -print > {out_dir}/seen.txt"
    launcher = bench.launcher(**tool(f"{listing}; {COPY}"), tool_jobs=2)
    with ThreadPoolExecutor(2) as pool:
        launches = list(pool.map(launcher.run, [bench.clean, bench.changed]))
    assert [launch.reason for launch in launches] == [None, None]
    for case in (bench.clean, bench.changed):
        seen = bench.written("seen.txt", case).splitlines()
        assert len(seen) > 1000
        assert {Path(path).name for path in seen if "sub-01" in path} == {
            *(case.subject, "anat"),
            *(f"{case.base}_{m}.{e}" for m in ("T1w", "FLAIR") for e in ("json", "nii.gz")),
        }


def test_a_tool_gets_what_was_asked_for_and_nothing_else(bench, tool, monkeypatch):
    Path("licence é.txt").write_text("licensed")
    monkeypatch.setenv("PASSED", "a 'b' $(c)")
    monkeypatch.setenv("PRIVATE", "secret")
    probe = (
        '{ cat /licence.txt; echo; echo "$PASSED|$PRIVATE|$OMP_NUM_THREADS"; id -u; '
        "sed -n 's/:.*//p' /proc/net/dev | xargs; "
        "for f in {flair} /licence.txt $HOME/x /tmp/x; do touch $f && echo rw || echo ro; done; "
        "} > {out_dir}/probe.txt; ln -s /etc/passwd {out_dir}/link; " + COPY
    )
    launch = bench.run(**tool(probe), mount=["licence é.txt:/licence.txt"], env=["PASSED"])
    assert launch.reason is None
    assert bench.written("probe.txt").splitlines() == [
        *("licensed", "a 'b' $(c)||1", str(os.getuid()), "lo"),
        *("ro", "ro", "rw", "rw"),
    ]
    output = launch_output(bench.layout, "tool", bench.changed)
    assert output.read_bytes() == bench.bytes_of(bench.changed)
    assert output.stat().st_uid == os.getuid()
    assert not output.with_name("link").exists()


def test_the_network_is_there_when_asked_for(bench, baseline_sif):
    cmd = "cut -d: -f1 /proc/net/dev > {out_dir}/devices.txt"
    bench.run(cmd, apptainer=baseline_sif, network=True)
    assert bench.written("devices.txt") == run("cut", "-d:", "-f1", "/proc/net/dev")


@pytest.mark.parametrize(
    ("cmd", "options", "reason"),
    [
        ("echo no weights; exit 3", {}, "exited with code 3"),
        ("sleep 300", {"timeout": 4}, "timed out"),
        (
            "python -c 'import time; x = b\"x\" * 400 * 2**20; time.sleep(99)'",
            {"tool_mem": "200M"},
            "ran out of memory",
        ),
    ],
    ids=["crash", "time-out", "memory"],
)
def test_a_fault_is_a_failure_and_leaves_nothing(bench, tool, cmd, options, reason):
    assert reason in bench.run(**tool(cmd), **options).reason
    assert not left_behind(bench.work)


def left_behind(work):
    """The containers and processes that have one of this folder's launches mounted."""
    mark, mounted = f"/{work.parent.parent.name}/", []
    for process in psutil.process_iter():
        with suppress(OSError):
            if mark in Path(f"/proc/{process.pid}/mountinfo").read_text():
                mounted.append(process)
    listed = run("docker", "ps", "--all", "--quiet").split()
    inspected = (subprocess.run(["docker", "inspect", c], capture_output=True) for c in listed)
    return mounted + [i for i in inspected if mark.encode() in i.stdout]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl_c", "kill"])
def test_no_container_outlives_bidsgate(tool, number, tmp_path):
    work = tmp_path / "a" / "work"
    options = [f"--{key}={value}" for key, value in tool("touch {out}; sleep 300").items()]
    places = [write_dataset(tmp_path / "bids", 1), tmp_path / "out", "participant"]
    job = subprocess.Popen(
        ["bidsgate", *places, "--skip-bids-validator", "-w", work, *options],
        # As a terminal would start it; a background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        wait_until(lambda: list(work.glob("*/out/*.nii.gz")), 120)
        assert left_behind(work)
    finally:
        job.send_signal(number)
    assert job.wait(90) in (130, -signal.SIGKILL)
    wait_until(lambda: not left_behind(work), 0 if number == signal.SIGINT else 60)


def test_a_containers_memory_is_measured(bench, tool):
    hold = "python -c 'import time; x = b\"x\" * 300 * 2**20; time.sleep(2)'"
    assert 300 < bench.run(**tool(f"{hold}; {COPY}")).peak_memory_mb < 450


def test_arguments_go_to_the_entry_point(bench, images, baseline_sif):
    for image in ({"docker": images.baseline}, {"apptainer": baseline_sif}):
        launch = bench.run("--flair {flair} --out {out} --threshold 'a (b)'", **image)
        assert "invalid float value: 'a (b)'" in (bench.layout.top / launch.log).read_text()


def test_a_missing_image_is_a_failure_with_the_remedy(bench):
    launch = bench.run(docker="localhost/no-such-tool:1")
    assert ("docker pull localhost/no-such-tool:1" in launch.reason, launch.exit_code) == (True, 66)
    assert "apptainer build" in bench.run(apptainer="absent.sif").reason

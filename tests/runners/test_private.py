"""The user's files are never deleted, and their secrets never recorded."""

import os
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bidsgate.results.redact import command_without_paths, tool_command
from bidsgate.storage.launches import launch_output
from tests.runners.bench import COPY

PLACES = [
    "KEY=@ seg {t1}",
    "export KEY='a @'; seg",
    "env -i K=@ seg",
    "seg --token @ {t1}",
    "seg --api-key=@",
    "seg --frobnicate @",
    "seg --token -@",
    "seg -p@",
    "seg @",
    "--token @ -i {t1}",
    "--level=2 @",
    "seg https://me:@@host/model.pt",
    "seg 'https://host/a?sig=@'",
    'curl -H "Authorization: Bearer @" host',
    "echo @ | seg",
    "sh -c 'KEY=@ seg {t1}'",
    "seg \\\n @",
    "seg <<END\n@\nEND",
    "seg $(echo @)",
    "seg # @",
    "scan={flair} token=@",
]


@given(st.from_regex(r"[A-Za-z0-9]{2}[A-Za-z0-9_+/-]{0,20}[0-9]Zq", fullmatch=True))
def test_a_secret_is_cut_wherever_it_stands(secret):
    for place in PLACES:
        cmd = place.replace("@", secret, 1)
        lines = (shlex.join(["bidsgate", *words]) for words in (["--cmd", cmd], [f"--cmd={cmd}"]))
        shown = tool_command(cmd)
        assert tool_command(shown) == shown
        for text in (shown, *map(command_without_paths, lines)):
            assert "Zq" not in text, cmd


def test_what_tells_the_tool_stays():
    cmd = "python3 tools/seg.py -i '{flair}' --fold 2 --out={out} && gzip {out_dir}/a.nii"
    assert tool_command(cmd) == cmd.replace("tools", "…")
    assert tool_command("seg --pin 1234") == "seg --pin …"


def contents(folder):
    return {path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_someone_elses_results_are_left_and_the_tool_is_not_run(bench):
    theirs = bench.layout.pipeline("tool") / bench.changed.base / "anat/mask.nii.gz"
    theirs.parent.mkdir(parents=True)
    theirs.write_text("mine")
    launch = bench.run(COPY)
    assert ("--pipeline" in launch.reason, launch.seconds) == (True, None)
    assert theirs.read_text() == "mine"


@pytest.mark.parametrize("inventory", [True, False], ids=["now", "first_release"])
def test_a_new_launch_replaces_only_what_the_last_one_wrote(bench, inventory):
    bench.run("mkdir {out_dir}/old; echo old | tee {out_dir}/old/a > {out_dir}/b; " + COPY)
    pipeline = bench.layout.pipeline("tool")
    folder = pipeline / bench.changed.base
    if not inventory:
        next(pipeline.glob("logs/*.files.json")).unlink()
    bench.run("sleep 0.02; false")
    mine = {"notes.txt": b"notes", "b": b"edited", "overlay.nii.gz": b"overlay"}
    for name, content in mine.items():
        (folder / name).write_bytes(content)
    os.utime(folder / "notes.txt", (0, 0))  # as if it had been moved here
    bench.run("echo new > {out_dir}/b; cp {t1} {out_dir}/seg.nii.gz")
    assert sorted(path.name for path in folder.iterdir()) == ["b", "notes.txt", "seg.nii.gz"]
    assert launch_output(bench.layout, "tool", bench.changed) == folder
    assert set(mine.values()) <= contents(pipeline)
    assert b"old\n" not in contents(pipeline)

"""After each fault, nothing is lost and nothing is wrong."""

import os
import random
import resource
import shutil
import signal
import subprocess
import sys

import nibabel as nib
import pytest

from tests.app.helpers import ONLY, QUICK, perfect, predict, read, run, score, tree

# Dies at the n-th time that it renames or deletes something: the moments at which state changes.
DOOMED = """
import itertools, os, signal, sys
from bidsgate.cli import main
steps = itertools.count(1)
def hook(event, _):
    if event in ("os.rename", "os.remove") and next(steps) == int(sys.argv[1]):
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(hook)
sys.exit(main(sys.argv[2:]))
"""


def killed_at(step, *arguments):
    command = [sys.executable, "-c", DOOMED, str(step), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, check=False).returncode == -signal.SIGKILL


@pytest.mark.parametrize("step", sorted(random.Random(0).sample(range(1, 60), 5)))
def test_participant_level_killed(made, tmp_path, step):
    arguments = (made / "bids", out := tmp_path / "out", "participant", ONLY, QUICK)
    assert killed_at(step, *arguments)
    for case in out.glob("sourcedata/cases/sub-*/anat"):
        assert tree(case) == tree(made / "out" / case.relative_to(out))
    assert run(*arguments) == 0
    assert tree(out) == tree(made / "out")


@pytest.mark.parametrize("step", sorted(random.Random(0).sample(range(25, 60), 4)))
def test_killed_while_overwriting(made, out, tmp_path, step):
    one = ("--subject", "01")
    arguments = (made / "bids", out, "participant", ONLY, QUICK, "--overwrite", *one)
    pred = predict(out, tmp_path / "pred", perfect)
    assert killed_at(step, *arguments, "--seed", 1)
    _, scores = score(out, pred, tmp_path, *one)
    untouched = tree(out).items() >= tree(made / "out").items()
    assert scores["failures"] or (untouched and scores["summary"]["recovered"] == 12)
    assert run(*arguments) == 0
    assert tree(out) == tree(made / "out")


@pytest.mark.parametrize("step", sorted(random.Random(0).sample(range(1, 16), 3)))
def test_group_level_killed(made, out, tmp_path, step):
    pred = predict(out, tmp_path / "pred", lambda labels: labels > 2)
    arguments = (made / "bids", out, "group", "--pred", pred)
    assert killed_at(step, *arguments)
    assert run(*arguments) == 0
    after = tree(out)
    shutil.rmtree(out)
    shutil.copytree(made / "out", out)
    assert run(*arguments) == 0
    assert after == tree(out)


def test_a_full_disk(made, tmp_path):
    def no_room():  # writing past this size fails, as it does on a full disk
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    arguments = [made / "bids", out := tmp_path / "out", "participant", ONLY, QUICK]
    ended = subprocess.run(
        ["bidsgate", *arguments], preexec_fn=no_room, capture_output=True, text=True
    )
    assert ended.returncode == 74
    assert "free some space" in ended.stderr
    assert "Traceback" not in ended.stderr
    assert not list(out.rglob("*.nii.gz"))
    assert run(*arguments) == 0
    assert tree(out) == tree(made / "out")


def test_a_disk_too_small_stops_the_run_early(made, tmp_path, monkeypatch, capsys):
    usage = shutil.disk_usage(tmp_path)._replace(free=10**6)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert run(made / "bids", tmp_path, "participant", ONLY, QUICK) == 74
    assert "GB is free" in capsys.readouterr().err
    assert not list(tmp_path.glob("sub-*"))


@pytest.mark.parametrize("level", ["participant", "group"])
def test_a_read_only_output(made, out, tmp_path, level):
    pred = predict(out, tmp_path / "pred", perfect)
    subprocess.run(["chmod", "-R", "a-w", out], check=True)
    # Root writes anywhere until it gives that power up.
    plain = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    command = [*plain, "bidsgate", made / "bids", out, level, QUICK, "--pred", pred]
    command += ["--seed=1", "--overwrite"] * (level == "participant")
    ended = subprocess.run(command, capture_output=True, text=True)
    subprocess.run(["chmod", "-R", "u+w", out], check=True)
    assert ended.returncode == 73
    assert "Traceback" not in ended.stderr
    assert tree(out) == tree(made / "out")


def test_two_jobs_for_one_subject(made, tmp_path):
    command = ["bidsgate", made / "bids", tmp_path, "participant", ONLY, QUICK]
    jobs = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
    assert [job.wait() for job in jobs] == [0, 0]
    assert tree(tmp_path) == tree(made / "out")


def cut_off(anat):
    path = anat / "sub-01_FLAIR.nii.gz"
    path.write_bytes(path.read_bytes()[:50_000])


def annexed(anat):
    (path := anat / "sub-01_FLAIR.nii.gz").unlink()
    path.symlink_to("../../.git/annex/objects/absent")


def malformed(anat):
    (anat / "sub-01_FLAIR.json").write_text('{"EchoTime": 0.1,')


def unoriented(anat):
    path = anat / "sub-01_FLAIR.nii.gz"
    nib.Nifti1Image(nib.load(path).get_fdata(), None).to_filename(path)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (cut_off, "cut off"),
        (annexed, "git annex get"),
        (malformed, "JSON"),
        (unoriented, "orientation"),
    ],
)
def test_one_bad_scan_stops_no_other_and_does_not_vanish(made, bids, tmp_path, damage, words):
    damage(bids / "sub-01/anat")
    out = tmp_path / "out"
    assert run(bids, out, "participant", ONLY) != 0
    assert tree(out / "sub-02") == tree(made / "out/sub-02")
    assert run(bids, out, "group", "--pred", predict(out, tmp_path / "pred", perfect)) != 0
    (failure,) = read(out / "tool_segcard.json")["failures"]
    assert "sub-01_FLAIR" in failure["reason"]
    assert words in failure["reason"]


def test_cases_outlive_a_source_that_is_absent_today(made, bids, out):
    annexed(bids / "sub-01/anat")
    assert run(bids, out, "participant", ONLY, QUICK) == 66
    assert tree(out) == tree(made / "out")


def test_spaces_quotes_and_accents_in_paths(made, tmp_path):
    odd = tmp_path / """Zoë's "data" [1] $HOME & #co%20"""
    bids, out = shutil.copytree(made / "bids", odd / "in put"), odd / "out put"
    tool = ("--cmd", "bidsgate-baseline --flair {flair} --out {out}", "--pipeline", "é b")
    masks = ("--mask", bids / "derivatives/phantom", "-w", odd)
    assert run(bids, out, "participant", ONLY, "--subject", "01", *tool, *masks) == 0
    assert run(bids, out, "group") == 66  # the other subject has no cases
    (card,) = map(read, out.glob("*_segcard.json"))
    assert (card["verdict"]["status"], len(card["failures"])) == ("incomplete", 1)
    assert card["segmenter"] == "é b"
    assert card["evidence"]["injection"]["recovered"] >= 6

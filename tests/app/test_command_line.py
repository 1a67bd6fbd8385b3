import json
import os
import pty
import subprocess
import sys

import pytest

from bidsgate import api, cli
from bidsgate.api.commands import COMMANDS
from bidsgate.errors import UsageError
from tests.app.helpers import ONLY, QUICK, perfect, predict, read, run, tree, validator_errors
from tests.outside import ROOT


def test_version_comes_from_the_version_file(capsys):
    for flag in ("--version", "-v"):
        with pytest.raises(SystemExit) as ended:
            run(flag)
        assert ended.value.code == 0
        assert capsys.readouterr().out.split() == [
            "bidsgate",
            (ROOT / "version").read_text().strip(),
        ]


def test_help_loads_no_scientific_library():
    code = (
        "import contextlib, sys\nfrom bidsgate.cli import main\n"
        f"for command in {['', *COMMANDS]}:\n"
        "    with contextlib.suppress(SystemExit):\n"
        "        assert main([*command.split(), '--help']) is None\n"
        "assert not {'numpy', 'pydantic', 'jinja2', 'docker'} & set(sys.modules)"
    )
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert shown.stdout.count("usage: bidsgate") == len(COMMANDS) + 1


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["{bids}", "{new}", "session"], 17, "participant or group"),
        (["{bids}", "{new}"], 64, "ANALYSIS_LEVEL is missing"),
        (["{bids}", "{new}", "participant", ONLY, "--participant_label", "77"], 18, "sub-77"),
        (
            ["{bids}", "{new}", "participant", ONLY, "--atrophy", "0.9"],
            64,
            "option of longitudinal",
        ),
        (["{bids}", "{new}", "participant", ONLY, "--timeout", "9"], 64, "for running a tool"),
        (["{bids}", "{new}", "participant", ONLY, "--budget", "1"], 64, "at least"),
        (["{bids}", "{new}", "participant", ONLY, "--require", "dise>1"], 64, "no figure"),
        (["{bids}", "{new}", "participant", ONLY, "--seeds", "1"], 64, "--seed?"),
        (["{bids}", "{new}", "participant", ONLY, "--n", "0"], 64, "at least 1"),
        (["{bids}", "{new}", "participant", ONLY, "--n", "10000000"], 64, "at most"),
        (["{bids}", "{new}", "participant", ONLY, "--flair-contrast", "nan"], 64, "finite"),
        (["{bids}", "{new}", "participant", ONLY, "--mem", "lots"], 64, "8G"),
        (["{bids}", "{new}", "participant", ONLY, "--mask", "{{subjet}}", QUICK], 64, "{subject}"),
        (["{bids}/nowhere", "{new}", "participant"], 66, "no such folder"),
        (["{bids}/sub-01", "{new}", "participant"], 16, "dataset_description.json"),
        (["{bids}", "{new}", "group"], 18, "participant level"),
        (["{bids}", "{out}", "group"], 64, "--pred"),
        (["--invocation", "x.json", "--seed", "1"], 19, "no other arguments"),
        (["inject-lesion", "{bids}"], 64, "inject-lesions?"),
    ],
)
def test_exit_codes(made, tmp_path, capsys, arguments, code, words):
    places = {"bids": made / "bids", "out": made / "out", "new": tmp_path / "new"}
    assert run(*(each.format(**places) for each in arguments)) == code
    assert words in capsys.readouterr().err


def test_spelling_selection_and_workers_change_no_byte(made, tmp_path):
    bids, out = made / "bids", tmp_path / "out"
    named = ["--input-dataset", bids, "--output-location", out, "--analysis_level", "subject"]
    assert (
        run(*named, "--participant_label", "sub-02", "--n_cpus", 1, ONLY, "--skip_bids_validator")
        == 0
    )
    assert not (out / "sub-01").exists()
    (labels := tmp_path / "labels.txt").write_text("01\n")
    invocation = {"InputDataset": str(bids), "OutputLocation": str(out), "AnalysisLevel": "subject"}
    (tmp_path / "call.json").write_text(
        json.dumps(
            invocation
            | {"SubjectLabel": [str(labels)], "RandomSeed": 0.0, "Experiments": ["lesions"]}
        )
    )
    assert run("--invocation", tmp_path / "call.json") == 0
    assert tree(out) == tree(made / "out")


def test_the_seed_and_the_name_each_change_the_lesions(made, bids, tmp_path):
    for path in sorted((bids / "sub-01").rglob("sub-01*")):
        twin = bids / "sub-09/anat" / path.name.replace("01", "09")
        twin.parent.mkdir(parents=True, exist_ok=True)
        twin.write_bytes(path.read_bytes())
    api.participant(
        bids,
        tmp_path / "a",
        participant_label="09",
        skip_bids_validator=True,
        experiments="lesions",
    )
    api.participant(
        bids,
        tmp_path / "b",
        participant_label="01",
        skip_bids_validator=True,
        experiments="lesions",
        seed=1,
    )
    centres = [
        tuple(read(next(out.glob(f"{subject}/anat/*lesions_dseg.json")))["lesions"][0]["centre_mm"])
        for out, subject in (
            (made / "out", "sub-01"),
            (tmp_path / "a", "sub-09"),
            (tmp_path / "b", "sub-01"),
        )
    ]
    assert len(set(centres)) == 3


def test_a_mistyped_keyword_is_not_a_default(made, tmp_path):
    with pytest.raises(UsageError, match="flair_contrast"):
        api.inject_lesions(made / "bids", tmp_path, flair_contast=0.3)


def test_both_fronts_make_the_same_valid_cases(made, out, tmp_path):
    assert run("inject-lesions", made / "bids", "--out", tmp_path / "flat", "--subject", "01") == 0
    case = out / "sourcedata/cases/sub-01xlesions/anat/sub-01xlesions_FLAIR.nii.gz"
    assert (tmp_path / "flat/sub-01/anat/sub-01_FLAIR.nii.gz").read_bytes() == case.read_bytes()
    pred = predict(out, tmp_path / "pred", perfect)
    assert run(made / "bids", out, "group", "--pred", pred, "--pipeline", "mine") == 0
    assert read(out / "mine_segcard.json")["evidence"]["injection"]["recovered"] == 24
    flat = tmp_path / "flat"
    for dataset in (out, out / "sourcedata/cases", flat, flat / "derivatives/bidsgate"):
        assert validator_errors(dataset) == []


def test_cases_give_nothing_away(made):
    cases = made / "out/sourcedata/cases"
    endings = {path.name.rpartition("_")[2] for path in cases.glob("sub-*/**/*.*")}
    assert endings == {"T1w.nii.gz", "T1w.json", "FLAIR.nii.gz", "FLAIR.json"}
    clean, changed = (
        read(next(cases.glob(f"sub-01x{c}/anat/*FLAIR.json"))) for c in ("clean", "lesions")
    )
    assert clean == changed
    assert "seed" not in json.dumps(changed).lower()


def test_a_bar_on_a_terminal_and_lines_elsewhere(made, out, capsys):
    assert run(made / "bids", out, "participant", ONLY, QUICK) == 0
    plain = capsys.readouterr().err
    assert "Making cases: 2 of 2" in plain
    assert "\x1b" not in plain
    ours, theirs = pty.openpty()
    command = ["bidsgate", made / "bids", out, "participant", ONLY, QUICK]
    subprocess.run(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}, check=True)
    shown = os.read(ours, 2**16).decode(errors="replace")
    assert "2/2" in shown
    assert "2 of 2" not in shown


def test_the_kernels_are_chosen_before_any_command_runs(monkeypatch):
    calls = []
    monkeypatch.setattr(cli, "pin_kernels", lambda: calls.append("pin"))
    monkeypatch.setattr(cli, "_dispatch", lambda _: calls.append("command"))
    run("demo")
    assert calls == ["pin", "command"]

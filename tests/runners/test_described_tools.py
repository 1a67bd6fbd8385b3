"""Tools that a preset or a Boutiques descriptor describes, run on this machine."""

import json
import shutil
from pathlib import Path

import pytest

from bidsgate.engine.placeholders import FilePlaceholders
from bidsgate.errors import DataError, UsageError
from bidsgate.runners.template import Template
from bidsgate.storage.launches import launch_output, prediction_defaults
from bidsgate.storage.presets import FOLDER, preset_names, read_preset


@pytest.mark.parametrize("name", preset_names())
def test_a_preset_is_a_per_scan_command_that_says_how_it_was_checked(name):
    preset = read_preset(name)
    template = Template.parse(preset.command, FilePlaceholders().names)
    assert template.mode == "scan"
    assert {*template.names, *preset.mounts} & {"out", "out_dir"}
    assert preset.checked
    assert preset.output or preset.files


def test_a_copied_preset_fills_in_command_output_and_label(bench):
    text = Path(shutil.copy(FOLDER / "samseg.toml", "mine.toml")).read_text()
    text = text.replace("run_samseg", "cp {flair} {out_dir}/seg.nii.gz; cp {t1} {out_dir}; : ")
    Path("mine.toml").write_text(text.replace("seg.mgz", "seg.nii.gz"))
    launcher = bench.launcher(preset="mine.toml", pipeline=None)
    launcher.run(bench.changed)
    output = launch_output(bench.layout, "mine", bench.changed)
    assert output.read_bytes() == bench.bytes_of(bench.changed)
    assert prediction_defaults(bench.layout, "mine") == {"pred_label": [99], "tool_kind": "lesions"}
    bench.run("cp {flair} {out}", pipeline="mine")
    assert prediction_defaults(bench.layout, "mine") == {"pred_space": "FLAIR"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('command = "a"\nlabel = 3', "label: Extra"),
        ('output = "a"', "command: Field required"),
        ('command = "a"\nlabels = [1]\nthreshold = 0.5', "exclude each other"),
        ("command = a", "not a valid preset"),
    ],
)
def test_a_faulty_preset_is_refused(bench, text, message):
    Path("mine.toml").write_text(text)
    with pytest.raises(DataError, match=message):
        bench.launcher(preset="mine.toml")


def describe(line, **kinds):
    pytest.importorskip("boutiques")
    inputs = [
        {"id": name, "name": name, "type": kind, "value-key": f"[{name.upper()}]"}
        for name, kind in kinds.items()
    ]
    content = {"name": "described", "description": "A tool", "tool-version": "1"}
    content |= {"schema-version": "0.5", "command-line": line, "inputs": inputs}
    Path("tool.json").write_text(json.dumps(content))
    return "tool.json"


def test_a_descriptor_of_a_bids_app_needs_no_template(bench):
    path = describe(
        "echo [ANALYSISLEVEL] [SUBJECTLABEL] $(ls [INPUTDATASET]) > [OUTPUTLOCATION]/said.txt",
        **{"InputDataset": "File", "OutputLocation": "File"},
        **{"AnalysisLevel": "String", "SubjectLabel": "String"},
    )
    assert bench.run(boutiques=path).reason is None
    assert set(bench.written("said.txt").split()) == {
        *("participant", "01xlesions", "README", "dataset_description.json", "sub-01xlesions")
    }


def test_a_descriptor_of_a_per_scan_tool_takes_its_inputs_from_the_template(bench):
    path = describe("cp [SCAN] seg.nii.gz; echo [LEVEL] > level.txt", scan="File", level="Number")
    assert bench.run("scan={flair} level=2.5", boutiques=path).reason is None
    assert bench.written("level.txt") == "2.5\n"
    refused = bench.run("scan={flair}", boutiques=path)
    assert "'level' is a required" in (bench.layout.top / refused.log).read_text()
    for cmd, message in ((None, "name its inputs"), ("image={flair}", "ids of tool.json are scan")):
        with pytest.raises(UsageError, match=message):
            bench.launcher(cmd, boutiques=path)


def test_each_case_gets_its_own_command_though_boutiques_is_asked_once(bench):
    launcher = bench.launcher("scan={t1}", boutiques=describe("cp [SCAN] a.nii.gz", scan="File"))
    for case in (bench.clean, bench.changed):
        launcher.run(case)
        written = launch_output(bench.layout, "tool", case) / "a.nii.gz"
        assert written.read_bytes() == bench.bytes_of(case, "T1w")


def test_an_input_called_level_need_not_be_the_analysis_level(bench):
    kinds = dict.fromkeys(("bids_dir", "output_dir", "level", "analysis_level"), "String")
    path = describe("mkdir work; touch work/a; echo [ANALYSIS_LEVEL] > [OUTPUT_DIR]/said", **kinds)
    content = json.loads(Path(path).read_text())
    content["command-line"] += "; : [BIDS_DIR] [LEVEL]"
    content["inputs"][2] |= {"value-choices": ["minimal", "full"], "optional": True}
    Path(path).write_text(json.dumps(content))
    assert list(bench.run(boutiques=path).sizes) == ["said"]
    assert bench.written("said") == "participant\n"


@pytest.mark.parametrize("index", ["docker://", "docker.io", "docker://docker.io"])
def test_a_singularity_image_is_a_name_in_a_registry(bench, index, monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
    path = describe("cp [SCAN] a.nii.gz", scan="File")
    image = {"container-image": {"type": "singularity", "index": index, "image": "lab/seg:1"}}
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | image))
    source = bench.launcher("scan={t1}", boutiques=path).tool.runner.source
    assert source == (
        "docker://lab/seg:1" if index == "docker://" else "docker://docker.io/lab/seg:1"
    )
    Path("lab-seg-1.simg").touch()
    assert bench.launcher("scan={t1}", boutiques=path).tool.runner.image == "lab-seg-1.simg"


@pytest.mark.parametrize(
    ("name", "program", "on_cpu", "on_gpu"),
    [
        ("flames", "nnUNetv2_predict", "-device cpu -npp 1", "-device cuda"),
        ("lst-ai", "lst", "--threads 1 --device cpu", "--device 0"),
        ("wmh-synthseg", "mri_WMHsynthseg", "--device cpu --threads 1", "--device cuda"),
    ],
)
def test_a_preset_passes_the_device_and_threads(bench, name, program, on_cpu, on_gpu, monkeypatch):
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=":")
    Path(program).write_text('#!/bin/sh\necho "$@" > given.log')
    Path(program).chmod(0o755)
    for gpus, expected in ((None, on_cpu), ("all", on_gpu)):
        bench.run(preset=name, gpus=gpus)
        assert expected in Path("given.log").read_text()


def test_a_missing_engine_is_a_failure_with_the_remedy(bench, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
    for options, remedy in (({"docker": "a"}, "start one"), ({"apptainer": "a.sif"}, "install")):
        launch = bench.run(**options)
        assert (remedy in launch.reason, launch.exit_code) == (True, 66)

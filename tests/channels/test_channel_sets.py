"""Which images make a scan, for which experiments and which tool."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest

from bidsgate.engine.channel_sets import resolve
from bidsgate.engine.coverage import covering
from bidsgate.engine.manifests import read_records
from bidsgate.engine.source import Source
from bidsgate.engine.tool_command import ToolCommand
from bidsgate.experiments.robustness.options import RobustnessSettings
from bidsgate.experiments.robustness.start import start_of
from bidsgate.results.cases import CaseManifest
from bidsgate.settings.common import Selection
from bidsgate.settings.inputs import ANATOMICAL, ANY_IMAGES, Inputs
from bidsgate.settings.tool import ToolSettings
from bidsgate.storage.bids import find_scans
from bidsgate.storage.layout import Layout
from tests.app.helpers import QUICK, read, run, save, validator_errors, voxels
from tests.channels.patients import BRATS, ISLES, write_patient
from tests.storage.test_discovery import dataset

EVERYTHING = (*BRATS, *ISLES, "anat/swi", "anat/T2starw")
RESCAN = ("participant", "--experiments", "rescan", "--k", 2, QUICK)
T2_STAR = Inputs(datatype="anat", main=("T2starw",))


def scans_for(root, cmd=None, inputs=(ANY_IMAGES,), filters=None):
    filter_file = None
    if filters:
        (filter_file := root / "filters.json").write_text(json.dumps(filters))
    kinds = resolve(inputs, ToolCommand(ToolSettings(cmd=cmd)).images_read, root)
    selection = Selection(skip_bids_validator=True, bids_filter_file=filter_file)
    return find_scans(root, selection, kinds)


def endings(scan):
    return {name: path.name.partition("_")[2][:-7] for name, path in scan.paths.items()}


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    return write_patient(tmp_path_factory.mktemp("bids"), EVERYTHING)


@pytest.mark.parametrize(
    ("cmd", "channels"),
    [
        (None, "T1w FLAIR T2w T1c trace ADC swi T2starw"),
        ("t {flair} {out}", "T1w FLAIR T2w T1c"),
        ("t {t1c} {flair} {out}", "T1w FLAIR T2w T1c"),
        ("t {trace} {out}", "trace ADC"),
        ("t {flair} {swi} {out}", "T1w FLAIR T2w T1c swi"),
        ("t {image} {swi} {out}", "T1w FLAIR T2w T1c swi"),
        ("t {t2star} {out}", "T2starw"),
    ],
)
def test_a_scan_holds_what_the_tool_may_read(everything, cmd, channels):
    (scan,) = scans_for(everything, cmd)
    assert set(scan.paths) == set(channels.split())


def test_a_plug_ins_image_joins_the_scan_of_other_experiments(everything):
    (alone,) = scans_for(everything, inputs=[T2_STAR])
    (shared,) = scans_for(everything, "t {flair} {out}", [ANATOMICAL, T2_STAR])
    assert endings(alone) == {"T2starw": "T2starw"}
    assert {"FLAIR", "T2starw"} <= set(shared.paths)


@pytest.mark.parametrize(
    ("names", "filters", "expected"),
    [
        (["T1w", "ce-gad_T1w"], None, {"T1w": "T1w", "T1c": "ce-gad_T1w"}),
        (["ce-gad_T1w", "FLAIR"], None, {"T1w": "ce-gad_T1w", "FLAIR": "FLAIR"}),
        (["T1w", "ce-a_T1w", "ce-b_T1w"], None, {"T1w": "T1w"}),
        (["T1w", "ce-gad_T1w", "FLAIR"], {"t1w": None}, {"FLAIR": "FLAIR"}),
        (["T1w", "ce-gad_T1w"], {"t1c": None}, {"T1w": "T1w"}),
        (["T1w", "acq-gad_T1w"], {"t1c": {"acq": "gad"}}, {"T1w": "T1w", "T1c": "acq-gad_T1w"}),
        (
            ["ce-pre_T1w", "ce-post_T1w"],
            {"t1w": {"ce": "pre"}},
            {"T1w": "ce-pre_T1w", "T1c": "ce-post_T1w"},
        ),
        (
            ["T1w", "acq-SWI_T2starw", "T2starw"],
            None,
            {"T1w": "T1w", "swi": "acq-SWI_T2starw", "T2starw": "T2starw"},
        ),
    ],
)
def test_images_of_one_suffix_are_told_apart(tmp_path, names, filters, expected):
    root = dataset(tmp_path, *(f"sub-1_{name}" for name in names))
    (scan,) = scans_for(root, filters=filters)
    assert endings(scan) == expected


def test_an_enhanced_image_that_two_runs_share_keeps_a_name_of_its_own(tmp_path):
    root = dataset(tmp_path, "sub-1_run-1_T1w", "sub-1_run-2_T1w", "sub-1_ce-gad_T1w")
    assert [scan.bases["T1c"] for scan in scans_for(root)] == [
        "sub-1_ce-gad_run-1",
        "sub-1_ce-gad_run-2",
    ]


def test_a_scan_is_refused_by_name_for_an_image_that_the_tool_reads(tmp_path):
    root = dataset(tmp_path, "sub-1_T1w", "sub-2_T1w", "sub-2_ce-a_T1w", "sub-2_ce-b_T1w")
    lacking, unclear = scans_for(root, "t {t1c} {out}")
    assert "has no T1c" in str(lacking.problem)
    assert "ce-b_T1w" in str(unclear.problem)


def test_a_diffusion_series_is_no_trace(tmp_path):
    root = write_patient(tmp_path, ["dwi/adc"])
    save(root / "sub-01/dwi/sub-01_dwi.nii.gz", np.ones((4, 4, 4, 7), np.int16), np.eye(4))
    (scan,) = scans_for(root, "t {trace} {adc} {out}")
    assert "has no trace" in str(scan.problem)


def test_each_placeholder_is_its_changed_image_and_the_cases_are_valid(everything, tmp_path):
    names = {"t1": "T1w", "t1c": "ce-gad_T1w", "trace": "dwi", "adc": "adc", "t2star": "T2starw"}
    names["swi"] = "swi"
    copies = "".join(f"cp {{{name}}} {tmp_path}/{name}.nii.gz; " for name in names)
    cmd = ("--cmd", copies + "echo volume_mm3 > {out}; echo 1 >> {out}")
    assert run(everything, tmp_path / "out", *RESCAN, *cmd) == 0
    for name, ending in names.items():
        source = voxels(next(everything.glob(f"sub-01/*/sub-01_{ending}.nii.gz")))
        given = voxels(tmp_path / f"{name}.nii.gz")
        assert not np.array_equal(given, source)
        assert np.abs(given - source).sum() < 0.1 * source.sum()
    assert validator_errors(tmp_path / "out/sourcedata/cases") == []


def test_a_lone_enhanced_t1w_serves_as_both(tmp_path):
    bids = write_patient(tmp_path / "bids", ["anat/ce-gad_T1w"])
    cmd = "test -f {t1c} && cmp {t1} {t1c} && echo volume_mm3 > {out} && echo 1 >> {out}"
    assert run(bids, tmp_path / "out", *RESCAN, "--cmd", cmd) == 0


def test_an_unusable_image_refuses_the_scan_only_if_it_is_needed(tmp_path, capsys):
    bids = write_patient(tmp_path / "bids", BRATS)
    (bids / "sub-01/anat/sub-01_ce-gad_T1w.nii.gz").write_bytes(b"damaged")
    assert run(bids, tmp_path / "spare", *RESCAN) == 0
    (manifest,) = map(read, tmp_path.glob("spare/sub-01/anat/*_cases.json"))
    assert set(manifest["cases"][0]["images"]) == {"T1w", "FLAIR", "T2w"}
    assert "The T1c is left out" in manifest["notes"][0]
    capsys.readouterr()
    assert run(bids, tmp_path / "needed", *RESCAN, "--channels", "t1c", "flair") == 65
    assert "sub-01_ce-gad_T1w.nii.gz" in capsys.readouterr().err


def test_cases_that_lack_a_spare_image_are_kept(tmp_path):
    bids = write_patient(tmp_path / "bids", ["anat/T1w"])
    assert run(bids, tmp_path / "out", *RESCAN) == 0
    write_patient(bids, ["anat/ce-gad_T1w"])
    assert run(bids, tmp_path / "out", *RESCAN) == 0
    assert run(bids, tmp_path / "out", *RESCAN, "--channels", "t1c") == 73


def test_the_command_in_the_message_works_on_a_stroke_dataset(tmp_path, capsys):
    bids, out = write_patient(tmp_path / "bids", ISLES), tmp_path / "out"
    assert run(bids, out, "participant", "--budget", 5) == 18
    _, *suited = shlex.split(capsys.readouterr().err.partition("run: ")[2])
    assert run(*suited) == 0
    manifests = [read(path) for path in out.glob("sub-01/anat/*_cases.json")]
    assert [each["truth_channel"] for each in manifests] == ["trace", "trace"]
    write_patient(bids, ISLES, "sub-02")
    records = covering(bids, read_records(Layout.app(out)), ["rescan"], Selection())
    assert [each.base for each in records if each.status == "refused"] == ["sub-02"]


@pytest.mark.parametrize(
    ("images", "truth", "anatomy"),
    [(["T1w"], "T1w", "T1w"), (["FLAIR"], "FLAIR", "FLAIR"), (["T1w", "FLAIR"], "FLAIR", "T1w")],
)
def test_an_earlier_manifest_gets_its_channels(images, truth, anatomy):
    stored = {"subject": "sub-1", "base": "sub-1", "experiment": "lesions", "status": "ready"}
    stored |= {"bidsgate_version": "2.0.0", "generator_version": 1, "settings": {}, "seed": 0}
    manifest = CaseManifest.model_validate(stored | {"inputs": dict.fromkeys(images, "")})
    assert (manifest.truth_channel, manifest.anatomy_channel) == (truth, anatomy)


def test_a_preset_declares_a_channel(tmp_path):
    bids = write_patient(tmp_path / "bids", ["anat/T1w", "anat/T1map"])
    Path(preset := tmp_path / "mine.toml").write_text(f"""
        command = "cp {{qt1}} {tmp_path}/seen.nii.gz; echo volume_mm3 > {{out}}; echo 1 >> {{out}}"
        channel.qt1 = {{ suffix = "T1map", quantitative = true }}
    """)
    assert run(bids, tmp_path / "out", *RESCAN, "--preset", preset) == 0
    source, seen = (
        voxels(bids / "sub-01/anat/sub-01_T1map.nii.gz"),
        voxels(tmp_path / "seen.nii.gz"),
    )
    assert seen.sum() == pytest.approx(source.sum(), rel=0.002)
    assert not np.array_equal(seen, source)


@pytest.mark.parametrize(
    ("reads", "chosen"),
    [
        ("{t2star}", ""),
        ("{trace} {adc}", "--experiments virtual"),
        ("{swi}", "--experiments lesions"),
        ("{swi}", "--experiments limits --limits-cases 1"),
        ("{swi}", "--experiments longitudinal"),
        ("{swi}", "--experiments robustness --robustness-truth lesions"),
        ("{swi}", "--experiments rescan robustness --robustness-truth virtual"),
    ],
)
def test_guessed_contrasts_are_no_truth(everything, tmp_path, capsys, reads, chosen):
    tool = ("--cmd", f"true {reads} {{out}}", "--dry-run", QUICK)
    assert run(everything, tmp_path / "out", "participant", *chosen.split(), *tool) == 64
    cause, _, command = capsys.readouterr().err.partition("run: ")
    assert "the contrast of a painted lesion is a guess" in cause
    assert run(*shlex.split(command)[1:]) == 0


@pytest.mark.parametrize("reads", ["{t1c}", "{t2} {swi}", "{image} {adc}", "{bids_dir} {swi}"])
def test_one_structural_image_is_enough_for_painted_lesions(everything, tmp_path, reads):
    tool = ("--cmd", f"true {reads} {{out}}", "--dry-run", QUICK)
    assert run(everything, tmp_path / "out", "participant", *tool) == 0


def test_robustness_paints_no_guess_where_another_experiment_brings_a_flair(everything):
    (scan,) = scans_for(everything, "t {t2star} {out}", [ANY_IMAGES, ANATOMICAL])
    start = start_of(Source(scan), RobustnessSettings())
    assert start.truth == "consistency"
    assert "no test of a tool for the T2starw" in start.why_not_virtual

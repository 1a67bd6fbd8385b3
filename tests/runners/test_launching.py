"""What a tool is given, and when its output is reused or refused."""

import csv
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from bidsgate.errors import BidsgateError, DataError, MissingInputError, UsageError
from bidsgate.settings.tool import ToolSettings
from bidsgate.storage import launches
from bidsgate.storage.manifests import MASKS
from tests.runners.bench import COPY, Bench, calls

COUNTED = f"echo {{base}} >> calls.txt; {COPY}"


def output(bench, case=None):
    return launches.launch_output(bench.layout, "tool", case or bench.changed)


def test_the_output_is_kept_and_found_under_awkward_paths(tmp_path):
    bench = Bench(tmp_path / 'Zoë\'s "own" $HOME; folder')
    launch = bench.run("cp '{flair}' \"{out}\" && echo to the log")
    assert (launch.reason, launch.exit_code, launch.tool_exit_code) == (None, 0, 0)
    assert output(bench).read_bytes() == bench.bytes_of(bench.changed)
    assert (bench.layout.top / launch.log).read_text().endswith("\nto the log\n")
    assert launches.pipelines(bench.layout) == ["tool"]
    assert not list(bench.work.iterdir())


def test_the_view_is_valid_bids_with_one_case_and_may_be_written_to(bench):
    before = bench.bytes_of(bench.changed)
    bench.run("cp -r {bids_dir} {output_dir}/seen; find {bids_dir} -type f -exec truncate -s0 {} +")
    seen = output(bench) / "seen"
    assert {path.name for path in seen.rglob("*") if path.is_file()} == {
        "README",
        "dataset_description.json",
        *(f"sub-01xlesions_{m}.{e}" for m in ("T1w", "FLAIR") for e in ("json", "nii.gz")),
    }
    assert bench.bytes_of(bench.changed) == before
    pytest.importorskip("bids_validator_deno")
    assert subprocess.run(["bids-validator-deno", seen], capture_output=True).returncode == 0


def test_a_launch_is_reused_only_for_the_same_images_and_tool(bench):
    assert not bench.launcher(COUNTED).is_done(bench.changed)
    bench.run(COUNTED)
    assert bench.launcher(COUNTED, timeout=50, tool_jobs=2).is_done(bench.changed)
    assert bench.run(COUNTED).seconds is not None
    assert not bench.launcher(COUNTED, env=["LEVEL=1"]).is_done(bench.changed)
    bench.run(COUNTED, env=["LEVEL=2"])
    bench.changed = bench.case("lesions", seed=9)
    with pytest.raises(DataError, match="other cases"):
        output(bench)
    bench.run(COUNTED, env=["LEVEL=2"])
    assert output(bench).read_bytes() == bench.bytes_of(bench.changed)


@pytest.mark.parametrize("cmd", ["sh seg {t1} {flair} {out}", "seg {t1} {flair} {out}"])
def test_an_edited_script_is_another_tool(bench, cmd, monkeypatch):
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=":")
    for argument, modality in (("$1", "T1w"), ("$2", "FLAIR")):
        Path("seg").write_text(f'#!/bin/sh\ncp "{argument}" "$3"\n')
        Path("seg").chmod(0o755)
        bench.run(cmd)
        assert output(bench).read_bytes() == bench.bytes_of(bench.changed, modality)


def test_new_weights_are_another_tool_but_a_growing_log_is_not(bench):
    cmd = f"true --weights=w.pt; echo {{base}} | tee -a calls.txt >> stats.json; {COPY}"
    for weights, done in (("a", False), ("a", True), ("b", False)):
        Path("w.pt").write_text(weights)
        assert bench.launcher(cmd).is_done(bench.changed) == done
        bench.run(cmd)


def test_rerun_launches_each_case_once_more(bench):
    bench.run(COUNTED)
    launcher = bench.launcher(COUNTED, rerun=True)
    launcher.run(bench.changed)
    launcher.run(bench.changed)
    assert len(calls()) == 2


def test_an_output_that_was_cut_or_removed_is_made_again(bench):
    bench.run(COUNTED)
    output(bench).write_bytes(b"x")
    bench.run(COUNTED)
    output(bench).unlink()
    with pytest.raises(MissingInputError, match="removed"):
        output(bench)
    bench.run(COUNTED)
    assert len(calls()) == 3


def test_a_failure_hides_the_earlier_output_and_loses_none(bench):
    bench.run(COUNTED)
    path = output(bench)
    assert bench.run("false").reason
    with pytest.raises(BidsgateError, match="exited with code 1"):
        output(bench)
    with pytest.raises(BidsgateError, match="exited with code 1"):
        launches.check_not_stale(bench.layout, path, bench.changed)
    assert bench.launcher(COUNTED).is_done(bench.changed)
    bench.run(COUNTED)
    assert output(bench) == path


def test_launches_of_two_tools_are_never_pooled(bench):
    bench.launcher(COPY).run(bench.clean)
    path = output(bench, bench.clean)
    bench.run("cp {t1} {out}")
    with pytest.raises(DataError, match="another tool"):
        output(bench, bench.clean)
    with pytest.raises(DataError, match="another tool"):
        launches.check_not_stale(bench.layout, path, bench.clean)


def test_a_users_path_is_checked_only_inside_our_folders(bench, tmp_path):
    bench.run(COPY)
    (tmp_path / "link.nii.gz").symlink_to(output(bench))
    launches.check_not_stale(bench.layout, tmp_path / "link.nii.gz", bench.changed)
    other = bench.case("lesions", seed=9)
    launches.check_not_stale(bench.layout, tmp_path / "sub-01" / "own.nii.gz", other)
    with pytest.raises(DataError, match="other cases"):
        launches.check_not_stale(bench.layout, tmp_path / "link.nii.gz", other)


def test_jobs_that_race_segment_a_case_once(bench):
    with ThreadPoolExecutor(4) as pool:
        jobs = [bench.launcher(f"sleep 0.2; {COUNTED}") for _ in range(4)]
        done = list(pool.map(lambda job: job.run(bench.changed), jobs))
    assert [launch.reason for launch in done] == [None] * 4
    assert calls() == [bench.changed.base]


def test_a_case_that_was_altered_is_not_given_to_the_tool(bench):
    (bench.layout.root / bench.changed.images["T1w"].path).write_bytes(b"other")
    assert "has changed since" in bench.run(COPY).reason


def test_a_case_can_be_run_before_it_is_in_the_dataset(bench, tmp_path):
    expected = bench.bytes_of(bench.changed)
    staged = tmp_path / "staging/sourcedata/cases" / bench.changed.subject / "anat"
    os.renames(bench.layout.cases / bench.changed.subject / "anat", staged)
    paths = {m: staged / Path(image.path).name for m, image in bench.changed.images.items()}
    bench.launcher(COPY).run(bench.changed, paths)
    assert output(bench).read_bytes() == expected


@pytest.mark.parametrize(
    "cmd", ["ln -s {flair} {out}", "cp {flair} {out_dir}/a; ln -s {out_dir}/a {out}"]
)
def test_an_output_that_is_a_link_outlives_the_view(bench, cmd):
    bench.run(cmd)
    assert output(bench).read_bytes() == bench.bytes_of(bench.changed)


def test_an_extra_input_and_the_source_subject_have_placeholders(bench):
    extra = bench.clean.images["T1w"]
    case = bench.changed.model_copy(update={"extras": {"brain": extra}})
    cmd = "cp {brain} {out}; echo {source_subject} {device} > {out_dir}/who.txt"
    bench.launcher(cmd, extras=["brain"]).run(case)
    assert output(bench, case).read_bytes() == bench.bytes_of(bench.clean, "T1w")
    assert bench.written("who.txt") == "sub-01 cpu\n"
    other = case.model_copy(update={"extras": {"brain": bench.clean.images["FLAIR"]}})
    assert not bench.launcher(cmd, extras=["brain"]).is_done(other)


def test_a_series_is_kept_whole_and_text_is_named_as_text(bench):
    nib.save(nib.Nifti1Image(np.ones((3, 3, 3, 5), np.float32), np.eye(4)), "series.nii.gz")
    bench.run("cp series.nii.gz {out}")
    assert nib.load(output(bench)).shape == (3, 3, 3, 5)
    bench.run("echo brain_ml 1400 > {out}")
    assert (output(bench).suffix, output(bench).read_text()) == (".txt", "brain_ml 1400\n")


def test_a_pair_goes_to_the_tool_in_order(bench):
    bench.writer.visit_set("pair", "lesions", [bench.clean, bench.changed])
    launcher = bench.launcher("basename {before} > {out}; basename {after} >> {out}")
    (pair,) = launcher.units(bench.record())
    launcher.run(pair)
    assert output(bench, pair).read_text().split() == [
        "sub-01xclean_T1w.nii.gz",
        "sub-01xlesions_T1w.nii.gz",
    ]
    with pytest.raises(MissingInputError):
        output(bench, bench.changed)
    assert bench.launcher("app {bids_dir}").units(bench.record()) == [bench.clean, bench.changed]


def test_a_bids_app_gets_a_subjects_visits_at_once(bench):
    visits = [bench.case("series", 5 + n, f"v{n}", n) for n in range(3)]
    bench.writer.visit_set("series", "series", visits)
    launcher = bench.launcher(
        "for f in {bids_dir}/*/*/anat/*FLAIR.nii.gz; "
        "do cp $f {output_dir}/$(basename $f FLAIR.nii.gz)mask.nii.gz; done"
    )
    series, *others = launcher.units(bench.record())
    assert others == [bench.clean, bench.changed]
    launcher.run(series)
    assert len(list(output(bench, series).iterdir())) == 3
    for visit in visits:
        assert output(bench, visit).read_bytes() == bench.bytes_of(visit)


def test_a_tracker_gets_each_visit_with_masks_that_hold_no_labels(bench):

    visits = [bench.case("series", 5 + n, f"v{n}", n / 2) for n in range(2)]
    labels = bench.scan(7).primary
    for name in ("v0", "v1"):
        mask = labels.with_data(labels.data > 50)
        bench.writer.truth_image(name, "dseg", labels)
        bench.writer.truth_image(MASKS["mask"].format(visit=name), "mask", mask)
    bench.writer.visit_set("series", "series", visits)
    launcher = bench.launcher("cp -r {bids_dir}/. {out_dir}; test -f {manifest}")
    (series,) = launcher.units(bench.record())
    assert launcher.run(series).reason is None
    path = output(bench, series) / "derivatives/masks/manifest.tsv"
    rows = list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))
    assert [(row["session"], row["time_years"]) for row in rows] == [
        ("ses-v0", "0"),
        ("ses-v1", "0.5"),
    ]
    assert (path.parent / rows[1]["flair"]).read_bytes() == bench.bytes_of(visits[1])
    assert np.array_equal(nib.load(path.parent / rows[1]["mask"]).dataobj, labels.data > 50)
    assert not list(output(bench, series).rglob("*dseg*"))


def test_records_hold_no_absolute_path_and_no_value_of_a_variable(bench, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter22")
    script = tmp_path / "my tools" / "seg.sh"
    script.parent.mkdir()
    script.write_text('echo "cannot use $TOKEN $KEY on $1" >&2; exit 3')
    launch = bench.run(f"sh '{script}' {{t1}}", env=["TOKEN", "KEY=open sesame"])
    assert "cannot use" not in launch.reason
    assert "cannot use hunter22" in (bench.layout.top / launch.log).read_text()
    assert (launch.tool.variables, list(launch.tool.files)[-1]) == (["KEY", "TOKEN"], "seg.sh")
    for path in bench.layout.pipeline("tool").rglob("*.json"):
        text = json.dumps(json.loads(path.read_text()))
        assert not [s for s in ("hunter22", "sesame", tmp_path.name, "my tools") if s in text]


def test_time_and_memory_are_the_tools_own(bench):
    ballast = b"x" * 300 * 2**20  # a child would inherit it in the kernel's figure
    hold = f"{sys.executable} -S -c 'import time; x = b\"x\" * 60 * 2**20; time.sleep(1.5)'"
    assert bench.run(COPY).peak_memory_mb < 30 < len(ballast) >> 20
    launch = bench.run(f"{hold} & {hold}; wait; {COPY}")
    assert 120 < launch.peak_memory_mb < 160
    assert launch.seconds >= 1.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"docker": "a", "apptainer": "b.sif"}, "exclude each other"),
        ({"cmd": " "}, "empty"),
        ({"cmd": COPY, "tool_output": "../truth.nii.gz"}, "within the tool's output"),
        ({"cmd": COPY, "tool_output": "{case}.nii.gz"}, "knows"),
        ({"cmd": COPY, "tool_mem": "lots"}, "--tool-mem"),
        ({"cmd": COPY, "env": ["NOT_SET_ANYWHERE"]}, "not set"),
        ({"cmd": COPY, "mount": ["/usr"]}, "for containers"),
        ({"apptainer": "a.sif", "mount": ["."]}, "the truth"),
        ({"apptainer": "a.sif", "mount": ["out/sub-01:/x"]}, "the truth"),
        ({"apptainer": "a.sif", "mount": ["/usr:x"]}, "absolute target"),
        ({"cmd": COPY, "batch": 2}, "no {flair}"),
        ({"cmd": "a {in_dir}", "batch": 2, "tool_output": "seg.mgz"}, "each case's output"),
        ({"cmd": "a {in_dir}", "channels": ["T1w"]}, "give t1, flair"),
        ({"cmd": COPY, "extras": ["out"]}, "a placeholder already"),
        ({"preset": "samsung"}, "samseg"),
    ],
)
def test_options_that_make_no_sense_are_refused_at_once(bench, options, message):
    with pytest.raises(UsageError, match=message):
        bench.launcher(**options)


def test_a_tool_is_given_only_by_its_own_flags():
    assert not ToolSettings(pipeline="x", timeout=3).given
    assert ToolSettings(preset="samseg").given

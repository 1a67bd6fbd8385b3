"""The scripts that chain containers and submit jobs, with scripts in the engines' places."""

import os
import subprocess

import pytest

from tests.outside import ROOT

# As the segmenter, it says what it sees and writes a mask for each case that is not in $BAD.
APPTAINER = r"""
[ "$1" = exec ] && exit
case "$*" in *tool.sif*) ;; *) echo "gate ${APPTAINER_BIND:-none}"; exit;; esac
folder() { printf '%s\n' "$@" | sed -n "s|.*source=\(.*\)\",destination=/$END.*|\1|p"; }
seen=$(cd "$(END=in folder "$@")" && echo sub-*) out=$(END=out folder "$@")
echo "tool ${APPTAINER_BIND:-none} $seen"
mkdir "$out/$seen" && echo new > "$out/$seen/${seen}_mask.nii.gz" && [ "$seen" != "${BAD:-}" ]
"""


@pytest.fixture
def script(tmp_path):
    def run(path, *words, programs, **variables):
        for name, text in programs.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
            (tmp_path / name).chmod(0o755)
        given = {"PATH": f"{tmp_path}:{os.defpath}", **variables}
        command = [ROOT / path, *words]
        done = subprocess.run(command, cwd=tmp_path, env=given, capture_output=True, text=True)
        return done.returncode, done.stdout.splitlines()

    return run


def test_the_segmenter_sees_one_case_and_only_its_own_files_are_deleted(script, tmp_path):
    def chain(**variables):
        words = ("containers/chain", "apptainer", "gate.sif", "tool.sif", ".", "out")
        code, said = script(
            *words, programs={"apptainer": APPTAINER}, APPTAINER_BIND="/data", **variables
        )
        return code, [line for line in said if not line.startswith("segmenting")]

    results, cases = tmp_path / "out/derivatives/tool", tmp_path / "out/sourcedata/cases"
    (notes := results / "sub-1xlesions/notes.txt").parent.mkdir(parents=True)
    notes.touch()
    assert chain() == (66, ["gate /data"])
    for name in ("sub-1xclean", "sub-1xlesions", "README", "dataset_description.json"):
        (cases / name).mkdir(parents=True)
    seen = ["tool none sub-1xclean", "tool none sub-1xlesions"]
    assert chain() == (0, ["gate /data", *seen, "gate /data"])
    assert len(list(results.rglob("*.nii.gz"))) == 2
    assert chain(BAD="sub-1xlesions")[0] == 1
    (mask,) = results.rglob("*.nii.gz")
    assert (mask.parent.name, notes.exists()) == ("sub-1xclean", True)
    mask.write_text("corrected")
    assert chain() == (73, ["gate /data"])
    assert mask.read_text() == "corrected"


def test_an_array_stays_within_the_clusters_limit_and_the_jobs_memory(script, tmp_path):
    for number in range(7):
        (tmp_path / f"bids/sub-{number}").mkdir(parents=True)
    sbatch = """
        case "$*" in *--dependency*) echo 2; exit;; esac
        tasks=$(echo "$*" | sed 's/.*--array 1-\\([0-9]*\\).*/\\1/'); shift 7
        for n in $(seq $tasks); do SLURM_ARRAY_TASK_ID=$n bash "$@" >> ran.txt; done; echo 1"""
    programs = {"sbatch": sbatch, "scontrol": "echo 'MaxArraySize  = 4'"}
    programs["bidsgate"] = 'shift 3; echo "$@"'
    job = {"SLURM_MEM_PER_CPU": "500", "SLURM_CPUS_ON_NODE": "2", "SLURM_CPUS_PER_TASK": "2"}
    assert script("slurm/submit", "bids", "out", programs=programs, **job) == (0, ["1 2"])
    assert (tmp_path / "ran.txt").read_text().splitlines() == [
        f"--nprocs 2 --mem 1000 --participant-label {labels}"
        for labels in ("sub-0 sub-1 sub-2", "sub-3 sub-4 sub-5", "sub-6")
    ]

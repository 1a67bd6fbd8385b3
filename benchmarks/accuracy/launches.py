"""deepbet, a PyTorch tool: in batches, and in containers whose image does not know the user.

Run as `python -m benchmarks.accuracy.launches heads|phantoms|containers`. The last needs root,
podman, apptainer, DOCKER_HOST and BASE_IMAGE, as `pytest -m container` does.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import nibabel as nib
import numpy as np

from benchmarks.harness import DATA, PEERS, peer
from bidsgate import api
from tests.phantoms import write_dataset

HEADS = DATA / "heads"
CASES = {
    "experiments": ["rescan"],
    "budget": 3,
    "channels": ["t1"],
    "nprocs": 1,
    "skip_bids_validator": True,
}
ONE_CASE = CASES | {"experiments": ["virtual"], "budget": 1}
DEEPBET = "{} -i {{in_dir}} -o {} -m {{out_dir}}"
RECIPE = """FROM {}
RUN : > /etc/passwd
ENV PYTHONPATH=/opt/packages
"""
# PyTorch's compiler, which nnU-Net imports, asks for the user's name.
IN_IMAGE = "python -c 'import torch._dynamo; from deepbet.ui.cli import run_cli; run_cli()'"


def masks(out, pipeline):
    found = sorted((out / "derivatives" / pipeline).glob("sub-*/*.nii.gz"))
    return {path.name: np.asarray(nib.load(path).dataobj) for path in found}


def differing(out, one, other):
    first, second = masks(out, one), masks(out, other)
    assert first
    assert first.keys() == second.keys()
    return sum(np.count_nonzero(first[name] != second[name]) for name in first)


def tool_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def batch(out, bids, largest, cases):
    cmd, spent, scores = DEEPBET.format(peer("torch", "deepbet-cli"), "{in_dir}"), {}, {}
    for size in (1, largest):
        start = tool_seconds()
        made = api.participant(bids, out, cmd=cmd, batch=size, pipeline=f"by{size}", **cases)
        assert not made.failures, made.failures
        spent[size] = tool_seconds() - start
        (card,) = api.group(bids, out, pipeline=f"by{size}", nprocs=1)
        scores[size], cost = json.dumps(card.evidence | {"cost": None}), card.evidence["cost"]
        assert not card.failures, card.failures
        runs = cost["launches"]
        print(
            f"--batch {size}: {spent[size] / runs:.2f} CPU s, {cost['seconds_mean']:.2f} s a case"
        )
    print(f"{runs} cases: {spent[1] / spent[largest]:.2f} times as fast, in CPU seconds")
    print("voxels that differ:", differing(out, "by1", f"by{largest}"))
    print("same scores:", scores[1] == scores[largest])


def heads(out):
    batch(out, HEADS, 4, CASES)


def phantoms(out):
    batch(out / "out", write_dataset(out / "bids", 8), 8, ONE_CASE)


def containers(out):
    def run(*words, **options):
        return subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)

    (packages,) = PEERS.glob("torch/lib/python*/site-packages")
    image, sif, layers = "deepbet-nobody:1", out / "deepbet.sif", out / "layers"
    (out / "image").mkdir()
    (out / "image/Dockerfile").write_text(RECIPE.format(os.environ["BASE_IMAGE"]))
    run("podman", "build", "--network=none", "--tag", image, out / "image", check=True)
    run("podman", "save", "--format=oci-dir", "--uncompressed", "-o", layers, image, check=True)
    quick = ("--disable-cache", "--mksquashfs-args", "-noI -noD -noF -noX")
    run("apptainer", "build", *quick, sif, f"oci:{layers}", check=True)
    os.umask(0)  # so that the launch's folders are the stranger's too
    bids, options = write_dataset(out / "bids", 1), dict(ONE_CASE)
    cmd = DEEPBET.format(peer("torch", "deepbet-cli"), "{in_dir}")
    api.participant(bids, out / "out", cmd=cmd, pipeline="host", **options)
    options |= {"cmd": DEEPBET.format(IN_IMAGE, "."), "mount": [f"{packages}:/opt/packages"]}
    for engine, name in (("docker", image), ("apptainer", sif)):
        with patch("os.getuid", lambda: 54321):
            made = api.participant(bids, out / "out", pipeline=engine, **{engine: name}, **options)
        assert not made.failures, made.failures
        print(f"--{engine}: {differing(out / 'out', 'host', engine)} voxels differ from the host's")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        {"heads": heads, "phantoms": phantoms, "containers": containers}[sys.argv[1]](Path(folder))

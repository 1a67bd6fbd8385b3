"""What tests need from outside. Each is skipped without it, except under `.ci/run`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from bidsgate.blas import pin_kernels
from tests.outside import DATA, PEERS

pin_kernels()  # as the commands do; pytest's workers would otherwise fight over BLAS threads

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

NEEDS = {
    "data": (DATA.is_dir(), "the real scans; set BIDSGATE_DATA"),
    "peers": (PEERS.is_dir(), "the peers; set BIDSGATE_PEERS (benchmarks/install-peers)"),
    "container": (
        all(map(os.environ.get, ("DOCKER_HOST", "BASE_IMAGE"))) and shutil.which("apptainer"),
        "container engines: DOCKER_HOST, BASE_IMAGE, podman and apptainer",
    ),
    "slurm": (os.environ.get("SLURM_CONF") and shutil.which("sbatch"), "Slurm and SLURM_CONF"),
    "browser": (shutil.which("chromium"), "chromium on PATH"),
}


def pytest_configure():
    # The commands under test are those of this interpreter, whether or not it was activated.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    for marker, (present, what) in NEEDS.items():
        if item.get_closest_marker(marker) and not present:
            (pytest.fail if os.environ.get("BIDSGATE_RUN_ALL") else pytest.skip)(f"needs {what}")


@pytest.fixture(scope="session")
def demo(tmp_path_factory, worker_id):
    """The folder that `bidsgate demo` wrote, with its scripts off PATH; all workers share it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "Zoë's {work} folder"
    folder.mkdir(exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "said").exists():
            command = [sys.executable, shutil.which("bidsgate"), "demo"]
            bare = os.environ | {"PATH": "/usr/bin:/bin"}
            ran = subprocess.run(command, cwd=folder, env=bare, capture_output=True, check=False)
            assert ran.returncode == 0, ran.stderr.decode()
            (folder / "said").write_bytes(ran.stdout)
    return folder / "bidsgate-demo"

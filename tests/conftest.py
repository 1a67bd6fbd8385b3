"""What tests need from outside. Each is skipped without it, except under `.ci/run`."""

import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from tests.outside import DATA, PEERS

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
    import sys

    # The commands under test are those of this interpreter, whether or not it was activated.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    for marker, (present, what) in NEEDS.items():
        if item.get_closest_marker(marker) and not present:
            (pytest.fail if os.environ.get("BIDSGATE_RUN_ALL") else pytest.skip)(f"needs {what}")

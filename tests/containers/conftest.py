"""The images, built from this checkout once for all of pytest's workers."""

import os
import shutil
from types import SimpleNamespace

import pytest
from filelock import FileLock

from tests.containers.engines import BASELINE, GATE, run
from tests.outside import DATA, ROOT
from tests.phantoms import write_dataset
from tests.runners.bench import Bench


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """`once(name, make)` is the path that `make(path)` has filled, in whichever worker."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder

    def made(name, make):
        with FileLock(folder / f"{name}.lock"):
            if not (folder / f"{name}.done").exists():
                make(folder / name)
                (folder / f"{name}.done").touch()
        return folder / name

    return made


@pytest.fixture(scope="session")
def images(once):
    build = [ROOT / "containers/build", "--network=host"]
    once("images", lambda _: run(*build, BUILDER="podman", IMAGE_PREFIX=""))
    return SimpleNamespace(gate=GATE, baseline=BASELINE)


def image_file(once, image):
    def convert(path):
        layers = path.with_suffix(".oci")  # nothing is compressed, which would take minutes
        run("podman", "save", "--format=oci-dir", "--uncompressed", "--output", layers, image)
        quick = ["--disable-cache", "--force", "--mksquashfs-args", "-noI -noD -noF -noX"]
        run("apptainer", "build", *quick, path, f"oci:{layers}")
        shutil.rmtree(layers)

    return once(f"{image.partition(':')[0]}.sif", convert)


@pytest.fixture(scope="session")
def gate_sif(once, images):
    return image_file(once, images.gate)


@pytest.fixture(scope="session")
def baseline_sif(once, images):
    return image_file(once, images.baseline)


@pytest.fixture(scope="session")
def dataset(once):
    """`dataset(name)` is those real scans or, where they are absent, phantoms in their place."""

    def found(name):
        if (DATA / name).is_dir():
            return DATA / name
        sessions = ("1", "2") if name == "ms-clinical" else ()
        return once(name, lambda path: write_dataset(path, 2, sessions))

    return found


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Bench(tmp_path / "Zoë's scans: a")

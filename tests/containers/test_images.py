"""Images that behave as real tools' do, run by a user whom they do not know."""

import json
import os
from pathlib import Path

import pytest

from tests.containers.conftest import image_file
from tests.containers.engines import run
from tests.outside import ROOT

pytestmark = pytest.mark.container

# It asks for its user's name as PyTorch does, keeps private weights in HOME and caches beside them,
# writes ./work as fMRIPrep does, and is found only in the environment that its entry point sets up.
SEGMENT = """#!/bin/sh -e
name=$(python -c 'import getpass; print(getpass.getuser())')
cat ~/.cache/model/weights > /dev/null
echo held >> ~/.cache/model/lock
touch ~/.cache/model/new /tmp/new
mkdir work
cp "$1"/sub-*/anat/*T1w.nii.gz work
cp "$1"/sub-*/anat/*FLAIR.nii.gz "$2"
echo "$name $(id -un) $(cat ~/.cache/model/lock)" > "$2/who.txt"
"""
FILES = {
    "segment": SEGMENT,
    "entry": '#!/bin/sh\nexport PATH=/opt/env:$PATH\nexec "$@"\n',
    "site.sh": "export FROM_PROFILE=yes\n",
}
RECIPE = """FROM {base}
COPY . /opt/env/
RUN chmod 755 /opt/env/* && cp /opt/env/site.sh /etc/profile.d && mkdir -p {home}/.cache/model \\
 && cd {home}/.cache/model && head -c 20000 /dev/zero > weights && chmod 600 weights \\
 && touch lock && chmod 700 {home}
{more}
ENTRYPOINT ["/opt/env/entry", "segment"]
"""
HOMES = {"root": ("/root", ""), "own": ("/home/tool", "ENV HOME=/home/tool")}


def built(once, which):
    def build(folder):
        folder.mkdir()
        home, more = HOMES[which]
        recipe = RECIPE.format(base=os.environ["BASE_IMAGE"], home=home, more=more)
        for name, text in (FILES | {"Dockerfile": recipe}).items():
            (folder / name).write_text(text)
        run("podman", "build", "--network=none", "--tag", f"picky-{which}:1", folder)

    once(f"picky-{which}", build)
    return f"picky-{which}:1"


@pytest.fixture
def stranger(monkeypatch):
    """Root's stand-in for an ordinary user, who owns the launch's folders."""
    monkeypatch.setattr("bidsgate.runners.docker.os.getuid", lambda: 54321)
    mask = os.umask(0)
    yield
    os.umask(mask)


def check(bench, launch):
    assert launch.reason is None, (bench.layout.top / launch.log).read_text()
    assert list(launch.sizes) == ["sub-01xlesions_FLAIR.nii.gz"]
    return bench.written("who.txt").split()


@pytest.mark.parametrize(
    ("which", "cmd"), [("root", "segment {bids_dir} {out_dir}"), ("own", None)]
)
def test_docker(once, bench, stranger, which, cmd):
    launcher = bench.launcher(cmd, docker=built(once, which))
    launcher.run(bench.clean)
    # podman would make up an account, named after the number; Docker makes none.
    assert check(bench, launcher.run(bench.changed)) == ["bidsgate", "bidsgate", "held"]


def test_a_mount_in_home_is_not_written_to(once, bench, stranger):
    Path("cache").mkdir()
    options = {"docker": built(once, "root"), "mount": ["cache:/root/.cache:rw"]}
    assert bench.run("cp {flair} {out}", **options).reason is None
    assert not list(Path("cache").iterdir())


def test_apptainer(once, bench):
    sif = image_file(once, built(once, "own"))
    assert check(bench, bench.run("segment {bids_dir} {out_dir}", apptainer=sif))[2] == "held"
    inputs = [{"id": "scan", "name": "scan", "type": "File", "value-key": "[SCAN]"}]
    content = {"name": "probe", "description": "A probe", "tool-version": "1", "inputs": inputs}
    content |= {"schema-version": "0.5", "command-line": "echo $FROM_PROFILE > said.txt; : [SCAN]"}
    Path("probe.json").write_text(json.dumps(content))
    bench.run("scan={t1}", boutiques="probe.json", apptainer=sif)
    assert bench.written("said.txt") == "yes\n"


@pytest.mark.parametrize("engine", ["docker", "apptainer"])
def test_the_chains_segmenter(once, bench, tmp_path, engine):
    image = built(once, "own")
    for name in ("README", "dataset_description.json"):
        (bench.layout.cases / name).touch()
    image = image if engine == "docker" else image_file(once, image)
    run(ROOT / "containers/segment", engine, image, bench.layout.cases, tmp_path / "made")
    assert sorted(path.name for path in (tmp_path / "made").rglob("*.nii.gz")) == [
        f"{case.base}_FLAIR.nii.gz" for case in (bench.clean, bench.changed)
    ]

"""Every way of running the gate and the baseline gives the scores of a plain install."""

import json
import shutil

import pytest

from bidsgate.engine.registry import experiments
from tests.containers.engines import LESIONS, VERSION, outcome, plain, run
from tests.outside import ROOT
from tests.phantoms import write_dataset

pytestmark = pytest.mark.container


@pytest.fixture(scope="session")
def bids(dataset):
    return dataset("ms-1mm")


@pytest.fixture(scope="session")
def expected(once, bids):
    return outcome(once("plain", lambda out: plain(bids, out)))


def test_three_docker_containers(images, bids, expected, tmp_path):
    run(
        ROOT / "containers/chain",
        "docker",
        images.gate,
        images.baseline,
        bids,
        tmp_path / "é o",
        *LESIONS,
    )
    assert outcome(tmp_path / "é o") == expected


def test_three_apptainer_containers(gate_sif, baseline_sif, bids, expected, tmp_path):
    run(
        ROOT / "containers/chain",
        "apptainer",
        gate_sif,
        baseline_sif,
        bids,
        tmp_path / "é o",
        *LESIONS,
    )
    assert outcome(tmp_path / "é o") == expected


@pytest.mark.parametrize("engine", ["docker", "apptainer"])
def test_three_boutiques_launches(request, engine, images, bids, expected, tmp_path):
    files = ["gate_sif", "baseline_sif"] if engine == "apptainer" else []
    own = shutil.copytree(ROOT / "boutiques/invocations", tmp_path / "invocations")
    first = own / "1-participant.json"
    first.write_text(json.dumps(json.loads(first.read_text()) | {"experiments": ["lesions"]}))
    sifs = map(request.getfixturevalue, files)
    run(ROOT / "boutiques/chain", bids, tmp_path, *sifs, INVOCATIONS=own)
    assert outcome(tmp_path / "gate/out") == expected


@pytest.mark.parametrize("runner", ["docker", "apptainer", "boutiques"])
def test_each_runner(request, runner, images, bids, expected, tmp_path):
    tools = {"docker": images.baseline, "boutiques": ROOT / "boutiques/bidsgate-baseline.json"}
    tool = tools.get(runner) or request.getfixturevalue("baseline_sif")
    run("bidsgate", bids, tmp_path, "participant", f"--{runner}", tool, "--tool-jobs", 2, *LESIONS)
    run("bidsgate", bids, tmp_path, "group")
    assert outcome(tmp_path) == expected
    if runner == "apptainer":
        digest = run("sha256sum", tool).split()[0]
    else:
        digest = run("docker", "inspect", "--format", "{{.Id}}", images.baseline).strip()
    assert digest in (tmp_path / "bidsgate-baseline_segcard.json").read_text()


def test_the_check_that_circleci_runs(images, tmp_path):
    # Against podman 4.3, `docker run --rm` loses the exit code, so the results are read.
    printed = run(ROOT / "containers/check", tmp_path, IMAGE_PREFIX="")
    assert printed.count("appears to be BIDS compatible") == 3, printed
    assert outcome(tmp_path / "out")["injection"]["scans"] > 1
    card = json.loads((tmp_path / "out/bidsgate-baseline_segcard.json").read_text())
    ours = {each.key for each in experiments().values() if each.package.startswith("bidsgate.")}
    assert {*card["evidence"], *card["missing"]} > ours


def test_the_image_needs_no_user_no_home_and_no_writable_folder(images, tmp_path):

    bids, out = write_dataset(tmp_path / "bids", 1), tmp_path / "out"
    out.mkdir()
    out.chmod(0o777)
    # podman would add scratch folders to a read-only container, which Docker does not.
    confined = ["podman", "run", "--rm", "--read-only", "--read-only-tmpfs=false"]
    confined += ["--network=none", "--user=54321:54321", "--passwd=false", "--entrypoint=env"]
    confined += [f"--volume={bids}:/in:ro", f"--volume={out}:/out", images.gate, "-u", "HOME"]
    options = ["--cmd", "bidsgate-baseline --flair {flair} --out {out}"]
    run(*confined, "bidsgate", "/in", "/out", "participant", *options)
    run(*confined, "bidsgate", "/in", "/out", "group")
    assert outcome(out)["injection"]["scans"] == 1
    assert {path.stat().st_uid for path in out.rglob("*")} == {54321}
    assert not run(*confined, "sh", "-c", "command -v cc gcc g++ clang; true")


def test_the_image_is_labelled_and_small(images):
    (image,) = json.loads(run("docker", "inspect", images.gate))
    assert image["Config"]["Labels"]["org.opencontainers.image.version"] == VERSION
    assert image["Size"] < 900e6

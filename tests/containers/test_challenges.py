"""Stand-ins for the containers of BraTS and ISLES, and a four-channel tool by every route."""

import json
import shutil

import pytest

from tests.app.helpers import read
from tests.channels.patients import BRATS, ISLES, TOOLS, write_patient
from tests.containers.conftest import image_file
from tests.containers.engines import run
from tests.outside import ROOT

pytestmark = pytest.mark.container

# The last line of each stand-in's Dockerfile.
STARTS = {
    "brats": 'CMD ["python", "/app/tools.py", "brats", "/input", "/output"]',
    "brats-mlcube": 'ENTRYPOINT ["python", "tools.py"]',
    "isles": 'ENTRYPOINT ["python", "tools.py", "isles", "/input", "/output"]',
    "deepisles": 'ENTRYPOINT ["python", "tools.py", "deepisles"]',
}
PROTOCOL = "brats2023-gli"


def stand_in(images, preset, folder):
    (folder := folder / preset).mkdir()
    shutil.copy(ROOT / "tests/channels/tools.py", folder)
    lines = [f"FROM {images.gate}", "WORKDIR /app", "COPY tools.py .", "ENTRYPOINT []"]
    (folder / "Dockerfile").write_text("\n".join([*lines, STARTS[preset]]))
    run("podman", "build", "--pull=never", "--tag", f"stand-in-{preset}:1", folder)
    return f"stand-in-{preset}:1"


def dice(bids, out, *options):
    masks = ("--experiments", "reference", "--reference", bids / "derivatives/expert")
    run("bidsgate", bids, out, "participant", *masks, "--pipeline", "tool", *options)
    run("bidsgate", bids, out, "group")
    return read(out / "tool_segcard.json")["evidence"]["reference"]["dice_mean"]


@pytest.fixture(scope="module")
def tumours(tmp_path_factory):
    root = write_patient(tmp_path_factory.mktemp("bids"), BRATS)
    return write_patient(root, BRATS, "sub-02", enhancing=False)


@pytest.fixture(scope="module")
def expected(tumours, tmp_path_factory):
    command = f"test -f {{t1}} -a -f {{t2}} && {TOOLS} tumour {{flair}} {{t1c}} {{out}}"
    found = dice(tumours, tmp_path_factory.mktemp("out"), "--protocol", PROTOCOL, "--cmd", command)
    assert found > 0.8
    return found


@pytest.mark.parametrize(
    ("preset", "engine", "batch"),
    [("brats", "docker", 2), ("brats-mlcube", "docker", 1), ("brats", "apptainer", 1)],
)
def test_brats(images, once, tumours, expected, tmp_path, preset, engine, batch):
    image = stand_in(images, preset, tmp_path)
    if engine == "apptainer":
        image = image_file(once, image)
    options = ("--preset", preset, f"--{engine}", image, "--batch", batch, "--protocol", PROTOCOL)
    assert dice(tumours, tmp_path / "out", *options) == expected


@pytest.mark.parametrize("preset", ["isles", "deepisles"])
def test_isles(images, tmp_path, preset):
    bids = write_patient(tmp_path / "bids", (*ISLES, "anat/FLAIR"))
    image = stand_in(images, preset, tmp_path)
    assert dice(bids, tmp_path / "out", "--preset", preset, "--docker", image) > 0.8


def test_the_boutiques_chain(images, tumours, expected, tmp_path):
    descriptor = read(ROOT / "boutiques/bidsgate-baseline.json")
    descriptor["container-image"]["image"] = stand_in(images, "brats", tmp_path)
    line = descriptor["command-line"]
    descriptor["command-line"] = line.replace("bidsgate-baseline", "python /app/tools.py app")
    (segmenter := tmp_path / "segmenter.json").write_text(json.dumps(descriptor))
    own = shutil.copytree(ROOT / "boutiques/invocations", tmp_path / "invocations")
    added = {
        "1-participant.json": {
            "experiments": ["reference"],
            "channels": ["t1", "t1c", "t2", "flair"],
        },
        "3-group.json": {"reference": "bids/derivatives/expert", "protocol": PROTOCOL},
    }
    for name, inputs in added.items():
        (own / name).write_text(json.dumps(read(own / name) | inputs))
    run(ROOT / "boutiques/chain", tumours, tmp_path, INVOCATIONS=own, SEGMENTER=segmenter)
    card = read(tmp_path / "gate/out/bidsgate-baseline_segcard.json")
    assert card["evidence"]["reference"]["dice_mean"] == expected

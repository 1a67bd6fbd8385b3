import json
import shutil

import pytest

from bidsgate.cli import main
from bidsgate.storage.files import sha256
from bidsgate.storage.images import read_grid, read_values
from tests.phantoms import write_dataset


def test_the_demo_gates_the_baseline_and_can_run_again(demo, tmp_path):
    card, bids = demo.parent / (demo.parent / "said").read_text().splitlines()[-1], demo / "bids"
    assert card == demo / "out/baseline_segcard.html"
    assert "baseline" in card.read_text()
    saved = json.loads(card.with_suffix(".json").read_text())
    found = saved["evidence"]["injection"]
    assert (saved["failures"], found["scans"], found["injected"]) == ([], 3, 36)
    assert found["recovered"] >= 18
    assert read_grid(bids / "sub-03/anat/sub-03_FLAIR.nii.gz").spacing_mm[2] == pytest.approx(3)
    own = read_values(bids / "derivatives/phantom/sub-02/anat/sub-02_label-L_mask.nii.gz")
    assert own.data.any()

    folder = shutil.copytree(demo, tmp_path / "again")
    images = {path: sha256(path) for path in folder.rglob("*.nii.gz")}
    (card := folder / "out" / card.name).unlink()
    assert main(["demo", str(folder)]) == 0
    assert card.is_file()
    assert images == {path: sha256(path) for path in folder.rglob("*.nii.gz")}


@pytest.mark.parametrize("kind", ["loose file", "dataset", "added subject", "link", "file"])
def test_a_folder_with_other_data_is_refused_untouched(tmp_path, capsys, kind):
    folder = tmp_path / "demo"
    if kind == "file":
        folder.write_text("mine")
    elif kind == "link":
        folder.mkdir()
        (tmp_path / "study").mkdir()
        (tmp_path / "study/README").write_text("mine")
        (folder / "bids").symlink_to(tmp_path / "study")
    elif kind == "loose file":
        folder.mkdir()
        (folder / "notes.txt").write_text("mine")
    else:
        write_dataset(folder / "bids", ["mine" if kind == "added subject" else "01"])
        if kind == "dataset":
            (folder / "bids/dataset_description.json").write_text('{"Name": "My study"}')

    def contents():
        return {path: path.is_file() and sha256(path) for path in tmp_path.rglob("*")}

    before = contents()
    assert main(["demo", str(folder)]) == 73
    assert str(folder) in capsys.readouterr().err
    assert contents() == before

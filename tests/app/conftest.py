import shutil

import pytest

from tests.app.helpers import ONLY, QUICK, run
from tests.phantoms import write_dataset


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    """A dataset of two phantoms and its output. Tests that change either use the copies below."""
    folder = tmp_path_factory.mktemp("made")
    write_dataset(folder / "bids", 2, masks=True)
    assert run(folder / "bids", folder / "out", "participant", ONLY, QUICK) == 0
    return folder


@pytest.fixture
def bids(made, tmp_path):
    return shutil.copytree(made / "bids", tmp_path / "bids")


@pytest.fixture
def out(made, tmp_path):
    return shutil.copytree(made / "out", tmp_path / "out")

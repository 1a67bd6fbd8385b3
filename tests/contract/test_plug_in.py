"""examples/mirror, as a package of its own beside bidsgate."""

import os
import subprocess
import tomllib
from dataclasses import dataclass, replace

import numpy as np
import pytest

from bidsgate.engine.registry import GROUP, check_distinct, experiment
from bidsgate.errors import UsageError
from bidsgate.settings import option
from bidsgate.settings.common import CaseSettings
from tests.app.helpers import QUICK, read, save, voxels
from tests.outside import ROOT
from tests.phantoms import write_dataset

EXAMPLE = ROOT / "examples/mirror"


def installed(folder, points):
    """A command that finds these entry points, as pip would have recorded them."""
    (info := folder / "plug_in-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plug-in\nVersion: 1\n")
    lines = [f"[{GROUP}]", *(f"{name} = {target}" for name, target in points.items())]
    (info / "entry_points.txt").write_text("\n".join(lines))
    env = os.environ | {"PYTHONPATH": f"{folder}{os.pathsep}{EXAMPLE}"}
    return lambda *words: subprocess.run(
        ["bidsgate", *map(str, words)], env=env, cwd=folder, capture_output=True, text=True
    )


def test_it_gets_its_flags_its_section_the_gate_and_compare(tmp_path):
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    bidsgate = installed(tmp_path, project["entry-points"][GROUP])
    bids, out = write_dataset(tmp_path / "bids"), tmp_path / "out"
    assert "--mirror-axis" in bidsgate("--help").stdout
    assert "option of mirror" in bidsgate(bids, out, "participant", "--mirror-axis=x").stderr
    assert bidsgate(bids, out, "participant", "--experiments", "mirror", QUICK).returncode == 0

    (manifest,) = map(read, out.glob("sub-01/anat/*_cases.json"))
    flairs = {case["base"]: case["images"]["FLAIR"] for case in manifest["cases"]}
    clean, mirrored = (voxels(out / each["path"]) for each in flairs.values())
    assert np.allclose(mirrored, clean[::-1], atol=0.01)
    for base, flair in flairs.items():
        bright = voxels(out / flair["path"]) > np.quantile(clean, 0.9) + 0.5
        save(tmp_path / f"even/{base}.nii.gz", bright, np.array(flair["affine"]))
        bright[len(bright) // 2 :] = False
        save(tmp_path / f"left/{base}.nii.gz", bright, np.array(flair["affine"]))
    for name, code, dice in (("even", 0, 1), ("left", 1, 0)):
        gate = ("--pred", name, "--pipeline", name, "--require", "mirror.dice>=0.9")
        assert bidsgate(bids, out, "group", *gate, "--tool-kind=lesions").returncode == code
        assert read(out / f"{name}_segcard.json")["evidence"]["mirror"]["dice"] == dice
    assert "mirror when the head is mirrored" in (out / "even_segcard.html").read_text()
    cards = (out / "even_segcard.json", out / "left_segcard.json")
    compared = bidsgate("compare", *cards, "--fail-on-regression")
    assert (compared.returncode, "Dice when mirrored" in compared.stdout) == (1, True)


def test_a_broken_plug_in_is_named(tmp_path):
    ended = installed(tmp_path, {"broken": "nowhere:EXPERIMENT"})("--help")
    assert (ended.returncode, "broken (nowhere:EXPERIMENT)" in ended.stderr) == (64, True)


@pytest.mark.parametrize("name", ["k", "budget", "nthreads"])
def test_two_that_declare_one_flag_are_an_error(name):
    fields = {"__annotations__": {name: int}, name: option(1, "")}
    settings = dataclass(frozen=True, kw_only=True)(type("Mine", (CaseSettings,), fields))
    mine = replace(experiment("reference"), name="mine", settings=settings, commands=())
    with pytest.raises(UsageError, match=f"both declare --{name}"):
        check_distinct([experiment("rescan"), mine])

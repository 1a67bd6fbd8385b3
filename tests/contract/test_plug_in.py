"""examples/mirror, as a package of its own beside bidsgate."""

import os
import re
import subprocess
import sys
import tomllib
from importlib.metadata import EntryPoint
from textwrap import dedent

import numpy as np
import pytest

from bidsgate import plugin
from bidsgate.api.commands import COMMANDS
from bidsgate.cli.app import build_parser
from bidsgate.engine import registry
from bidsgate.engine.registry import GROUP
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
    marked = [voxels(tmp_path / f"left/{base}.nii.gz").sum(dtype=int) for base in flairs]
    evidence = read(out / "left_segcard.json")["evidence"]["mirror"]
    assert evidence["volume_change_mm3"] == pytest.approx(8 * abs(marked[0] - marked[1]))
    assert "Volume change when mirrored" in (out / "even_segcard.html").read_text()
    cards = (out / "even_segcard.json", out / "left_segcard.json")
    compared = bidsgate("compare", *cards, "--fail-on-regression")
    assert (compared.returncode, "Dice when mirrored" in compared.stdout) == (1, True)


def test_it_imports_only_the_public_modules_and_names_each_figure_once():
    source = "".join(path.read_text() for path in EXAMPLE.glob("*/*.py"))
    imported = set(re.findall(r"^(?:from|import) (bidsgate\b\S*)", source, re.MULTILINE))
    assert imported == {"bidsgate.plugin", "bidsgate.metrics"}
    assert source.count("volume_change_mm3") == 1


def test_every_public_name_exists_and_those_for_the_declaration_load_no_library():
    for name in plugin.__all__:
        getattr(plugin, name)
    names = [name for each in plugin.NAMES_BY_FILE["__init__.py"].values() for name in each]
    code = f"import sys; from bidsgate.plugin import {', '.join(names)}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pydantic"} & set(loaded)


def declaration(name="mine", flag="mine_size", more=""):
    return dedent(f"""
        from dataclasses import dataclass
        from bidsgate.plugin import CaseSettings, Command, Experiment, option

        @dataclass(frozen=True, kw_only=True)
        class Mine(CaseSettings):
            {flag}: int = option(1, "")

        EXPERIMENT = Experiment(
            name="{name}", package=__name__, generator_version=1, count_cases=len, settings=Mine,
            {more}
        )
    """)


def command(name, function):
    return f"commands=[Command(name='{name}', summary='', module='', function='{function}')]"


@pytest.fixture
def experiments_with(tmp_path, monkeypatch):
    """The experiments that are found beside a plug-in with this source."""

    def load(name, source):
        (tmp_path / "a_plug_in.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        points = [EntryPoint(name, "a_plug_in:EXPERIMENT", GROUP)]
        points += registry.entry_points(group=GROUP)
        monkeypatch.setattr(registry, "entry_points", lambda group: points)
        return registry.experiments.__wrapped__()

    yield load
    sys.modules.pop("a_plug_in", None)


def test_a_sound_plug_in_comes_last(experiments_with):
    built_in = list(registry.experiments())
    assert list(experiments_with("mine", declaration())) == [*built_in, "mine"]


@pytest.mark.parametrize(
    ("name", "source", "cause"),
    [
        ("mine", "import nowhere", "No module named 'nowhere'"),
        ("mine", "raise SystemExit(3)", "SystemExit(3)"),
        ("mine", "EXPERIMENT = 1", "is not an Experiment"),
        ("my-own", declaration("my-own"), "only letters and digits"),
        ("lesions", declaration("lesions"), "already declares the name lesions"),
        ("injection", declaration("injection"), "already declares the name injection"),
        ("cost", declaration("cost"), "already declares the name cost"),
        ("mine", declaration(flag="k"), "rescan already declares --k"),
        ("mine", declaration(flag="nthreads"), "bidsgate already declares --nthreads"),
        ("mine", declaration(flag="verbose"), "already declares --verbose"),
        ("mine", declaration(more=command("evaluate", "mine")), "the command evaluate"),
        ("mine", declaration(more=command("mine", "compare")), "the function compare"),
    ],
)
def test_a_broken_or_clashing_plug_in_is_reported_and_left_out(
    experiments_with, caplog, name, source, cause
):
    built_in = dict(registry.experiments())
    assert experiments_with(name, source) == built_in
    assert f"{name} (a_plug_in) is left out" in caplog.text
    assert cause in caplog.text


def test_every_flag_and_command_of_bidsgate_is_closed_to_plug_ins():
    claims = [*registry._own_claims()]
    for each in registry.experiments().values():
        claims += registry._claims_of(each)
    in_use = {*build_parser()._option_string_actions, *(f"the command {name}" for name in COMMANDS)}
    assert in_use <= dict(claims).keys()


def test_commands_work_beside_plug_ins_that_break_early_or_late(tmp_path):
    (tmp_path / "late").mkdir()
    (tmp_path / "late/__init__.py").write_text(declaration("late"))  # and none of its modules
    bidsgate = installed(tmp_path, {"early": "nowhere:EXPERIMENT", "late": "late:EXPERIMENT"})
    helped = bidsgate("--help")
    assert (helped.returncode, "early (nowhere) is left out" in helped.stderr) == (0, True)
    (tmp_path / "dice.tsv").write_text("subject\tdice\nsub-01\t0.7\n")
    carded = bidsgate("segcard", "tool", "--reference=dice.tsv", "--require=dice_mean>=0.6")
    assert (carded.returncode, "late (late) is left out" in carded.stderr) == (0, True)
    asked = bidsgate(".", "out", "participant", "--experiments=late")
    assert (asked.returncode, "late is not available" in asked.stderr) == (64, True)

"""The files that describe bidsgate to others: Boutiques, the images' pins and the listing."""

import json
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, metadata, packages_distributions

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from bidsgate.cli import main
from bidsgate.cli.app import build_parser
from bidsgate.cli.descriptors import FILES, descriptor
from tests.outside import ROOT
from tests.phantoms import write_dataset

boutiques = pytest.importorskip("boutiques")


def saved(form):
    return ROOT / "boutiques" / FILES[form]


@pytest.mark.parametrize("form", FILES)
def test_a_descriptor_is_current_and_valid(form):
    remedy = "run: python -m bidsgate.cli.descriptors boutiques"
    assert json.loads(saved(form).read_text()) == descriptor(form), remedy
    bids = [] if form == "spec" else ["--bids"]
    assert subprocess.run(["bosh", "validate", *bids, saved(form)]).returncode == 0


def test_the_flag_prints_the_specifications_form(capsys):
    assert main(["--bids-exec-spec"]) == 0
    ids = {each["id"] for each in json.loads(capsys.readouterr().out)["inputs"]}
    assert ids > {"InputDataset", "OutputLocation", "AnalysisLevel", "Help", "ToolVersion"}


def test_the_cbrain_form_has_what_its_integrator_needs_and_no_shell():
    made = descriptor("cbrain")
    inputs = {each["id"]: each for each in made["inputs"]}
    assert set(inputs) > {"bids_dir", "analysis_level", "participant_label", "output_dir_name"}
    assert made["container-image"]["type"] == "singularity"
    assert {inputs[name]["type"] for name in ("pred", "mask", "bids_filter_file")} == {"File"}
    (copied,) = made["custom"]["cbrain:integrator_modules"]["BoutiquesInputCopier"]
    assert (inputs[copied]["type"], inputs[copied]["value-key"]) == ("File", "[OUTPUT_DIR]")
    assert not {"cmd", "preset", "env"} & set(inputs)
    for path in (ROOT / "boutiques/invocations").iterdir():
        assert not re.search(r"[{}* ]", "".join(json.loads(path.read_text()).values()))


def example(each):
    number = each.get("minimum", -0.25 if not each.get("integer") else 1)
    value = {"Flag": True, "Number": number}.get(each["type"], "a 'b'")
    value = each.get("value-choices", [value])[0]
    return [value] * each.get("max-list-entries", 2) if each.get("list") else value


@pytest.mark.parametrize("form", ["cbrain", "spec"])
def test_the_parser_reads_back_every_input_of_a_descriptor(form, tmp_path):
    made = descriptor(form)
    left_out = ("Help", "ToolVersion", "participant_level_analysis_dir", "require_file")
    inputs = [each for each in made["inputs"] if each["id"] not in left_out]
    given = {each["id"]: example(each) for each in inputs}
    line = boutiques.execute("simulate", json.dumps(made), "-i", json.dumps(given)).shell_command
    options = build_parser().options(shlex.split(line.partition("bidsgate ")[2]))
    dests = {flag: a.dest for a in build_parser()._actions for flag in a.option_strings}
    for each in inputs[3:]:
        value, read = given[each["id"]], options[dests[each["command-line-flag"]]]
        if each["type"] == "File":
            read = list(map(str, read)) if each.get("list") else str(read)
        assert read == value, each["id"]


def test_the_images_pin_every_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = (ROOT / "containers/requirements.txt").read_text().split()
    pins = dict(line.split("==") for line in lines)
    for text in (*project["dependencies"], *project["optional-dependencies"]["validator"]):
        needed = Requirement(text)
        assert pins[canonicalize_name(needed.name)] in needed.specifier, "run: containers/pin"
    assert set((ROOT / "containers/requirements-baseline.txt").read_text().split()) < set(lines)


def test_the_images_label_names_their_libraries_licences():
    label = re.search(r'LICENCES="(.*)"', (ROOT / "Dockerfile").read_text())[1].split(" AND ")
    for name in re.findall(r"(\S+)==", (ROOT / "containers/requirements.txt").read_text()):
        with suppress(PackageNotFoundError):
            for needed in (metadata(name).get("License-Expression") or "MIT").split(" AND "):
                assert set(needed.split(" OR ")) & set(label), name


def test_circleci_calls_our_scripts_and_publishes_only_on_a_tag():
    text = (ROOT / ".circleci/config.yml").read_text()
    scripts = re.findall(r"containers/\w+", text)
    assert [(ROOT / name).is_file() for name in scripts] == [True] * 3
    (entry,) = yaml.safe_load((ROOT / "containers/apps.yml").read_text())
    publish = yaml.safe_load(text)["workflows"][entry["workflow"]]["jobs"][1]["publish"]
    assert publish["filters"]["branches"] == {"ignore": "/.*/"}
    refused = subprocess.run([ROOT / "containers/publish", "v0.0.0"], capture_output=True)
    assert (refused.returncode, b"the version is" in refused.stderr) == (64, True)


def test_the_baseline_runs_on_what_its_image_holds(tmp_path):
    def pinned(name):
        return set(re.findall(r"(\S+)==", (ROOT / "containers" / name).read_text()))

    absent = pinned("requirements.txt") - pinned("requirements-baseline.txt")
    owners = packages_distributions().items()
    blocked = [module for module, names in owners if canonicalize_name(names[0]) in absent]
    assert "bids" in blocked
    code = f"import sys; sys.modules.update(dict.fromkeys({blocked})); import bidsgate.baseline"
    places = [write_dataset(tmp_path / "bids", 1), tmp_path / "out", "participant"]
    command = [sys.executable, "-c", f"{code}; sys.exit(bidsgate.baseline.main())", *places]
    assert subprocess.run(command).returncode == 0

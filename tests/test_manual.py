"""The manual's commands run, its links lead somewhere, and what is generated is current."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from tests.outside import ROOT
from tools.write_reference import commands_page, schemas

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.name)
def test_commands_run(demo, tmp_path, page):
    shutil.copytree(demo, tmp_path / "bidsgate-demo")
    for language, code in blocks(page):
        shell = ["bash", "-euo", "pipefail"] if language == "sh" else [sys.executable]
        ended = subprocess.run([*shell, "-c", code], cwd=tmp_path, capture_output=True, text=True)
        assert ended.returncode == 0, f"{code}\n{ended.stdout}\n{ended.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text() == commands_page(), (
        "run tools/write_reference.py"
    )


def test_the_schemas_are_current():
    def keys(schema):  # pydantic's releases word the rest differently
        records = [schema, *schema.get("$defs", {}).values()]
        return sorted(sorted(each.get("properties", ())) for each in records)

    stored = {path.stem: json.loads(path.read_text()) for path in (ROOT / "docs/schemas").iterdir()}
    assert {n: keys(s) for n, s in stored.items()} == {n: keys(s) for n, s in schemas().items()}

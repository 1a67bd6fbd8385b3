"""The manual's commands run, its links lead somewhere, and what is generated is current."""

import ast
import json
import re
import shutil
import subprocess
import sys

import pytest

from tests.outside import ROOT
from tools.write_reference import GENERATED_PAGES, PLUGIN_STUB, STUB, api_stub, plugin_stub, schemas

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
STALE = "run python tools/write_reference.py"


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.name)
def test_commands_run(demo, tmp_path, page):
    shutil.copytree(demo, tmp_path / "bidsgate-demo")
    for language, code in blocks(page):
        shell = ["bash", "-euo", "pipefail"] if language == "sh" else [sys.executable]
        ended = subprocess.run([*shell, "-c", code], cwd=tmp_path, capture_output=True, text=True)
        expected = 1 if code.endswith("# exits 1\n") else 0
        assert ended.returncode == expected, f"{code}\n{ended.stdout}\n{ended.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    names = [page.name for page in (ROOT / "docs").glob("*.md")]
    assert [name for name in names if f"(docs/{name})" not in readme] == []


@pytest.mark.parametrize("name", GENERATED_PAGES)
def test_a_generated_page_is_current(name):
    assert (ROOT / "docs" / name).read_text() == GENERATED_PAGES[name](), STALE


@pytest.mark.parametrize(("path", "write"), [(STUB, api_stub), (PLUGIN_STUB, plugin_stub)])
def test_the_stubs_are_current(path, write):
    assert ast.dump(ast.parse(path.read_text())) == ast.dump(ast.parse(write())), STALE


def test_the_schemas_are_current():
    def keys(schema):  # pydantic's releases word the rest differently
        records = [schema, *schema.get("$defs", {}).values()]
        return sorted(sorted(each.get("properties", ())) for each in records)

    stored = {path.stem: json.loads(path.read_text()) for path in (ROOT / "docs/schemas").iterdir()}
    assert {n: keys(s) for n, s in stored.items()} == {n: keys(s) for n, s in schemas().items()}

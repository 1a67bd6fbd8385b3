"""One name, one value: each figure as every page and file of a card and a comparison gives it."""

import csv
import html
import re

import pytest

from bidsgate.engine.registry import experiment
from bidsgate.engine.saved import read_findings
from bidsgate.reports.exports import plain
from bidsgate.reports.numbers import figure as in_words
from tests.app.helpers import read, run


def stored_value(evidence, name):
    for part in name.split("."):
        evidence = evidence[part]
    return evidence


def check_one_value(name, first, second, folder):
    """`first` and `second` are the JSON of two cards with the same scans."""
    assert run("compare", first, second, "--out", folder / "comparison") == 0
    (challenger,) = read(folder / "comparison.json")["others"]
    contrasts = [each for each in challenger["contrasts"] if each["experiment"] == name]
    assert contrasts
    for side, path in (("first", first), ("second", second)):
        evidence = read(path)["evidence"][experiment(name).key]
        compared = {each["name"]: each[side] for each in contrasts}
        on_the_card = {figure: stored_value(evidence, figure) for figure in compared}
        assert compared == pytest.approx(on_the_card)
    _check_card(name, second, folder)


def _check_card(name, path, folder):
    key, scores = experiment(name).key, read_findings(path).scores[name]
    evidence = read(path)["evidence"][key]
    figures = experiment(name).section.figures_of(scores.results)
    values = {figure.name: stored_value(evidence, figure.name) for figure in figures}
    known = [figure for figure in figures if values[figure.name] is not None]

    bounds = [f"--require={key}.{figure.name}>=0" for figure in known]
    run("segcard", "again", "--bidsgate", path, "--out", folder / "again", *bounds)
    judged = read(folder / "again.json")["verdict"]["requirements"]
    page = html.unescape((folder / "again.html").read_text())
    summary = (folder / "again.md").read_text()
    with (folder / "again_scans.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))

    tiles = re.findall('"name">([^<]*)</span>\n.*?<b>(.*?)</b>', page)
    assert tiles
    for figure, judgement in zip(known, judged, strict=True):
        value = values[figure.name]
        assert judgement["value"] == value
        assert judgement["label"].startswith(figure.label)
        text = in_words(value, figure.unit, figure.percent)
        for shown in [shown for label, shown in tiles if label == figure.label]:
            assert shown == text
            assert f"| {plain(figure.label)} | {plain(text)} |" in summary
        if figure.is_judged:
            seen = figure.observe(scores.results)
            assert seen.value == pytest.approx(value), figure.name
            column = {row["scan"]: row[f"{key}.{figure.name}"] for row in rows}
            written = {scan: float(cell) for scan, cell in column.items() if cell != "n/a"}
            assert written == pytest.approx(seen.by_scan(), rel=1e-4, abs=1e-6)

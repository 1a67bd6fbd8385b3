"""`--by`: reading the groups, and the card, the gate and the comparison that they split."""

import json

import numpy as np
import pytest

from bidsgate import api
from bidsgate.cli import main
from bidsgate.engine.compare import compare_findings
from bidsgate.engine.manifests import stand_in
from bidsgate.engine.segcard import Findings
from bidsgate.errors import BidsgateError, DataError, UsageError
from bidsgate.experiments.virtual.figures import DICE as VIRTUAL_DICE
from bidsgate.settings.gate import GateSettings
from bidsgate.stats.groups import shortfall
from bidsgate.stats.observations import Observations
from bidsgate.storage.groups import read_groups
from bidsgate.storage.names import name_of
from tests.choosing.made_up import card, virtual_scores
from tests.stored.archives import read, unpack

SITES = ["Oslo", "Oslo", "Lund 1.5", "Lund 1.5", "Oslo", "Oslo"]
DICE = [0.44, 0.40, 0.04, 0.06, 0.48, 0.44]
SCANS = ["sub-01_ses-a", "sub-01_ses-b", "sub-02_ses-a"]


@pytest.fixture
def groups_of(tmp_path):
    """Of a dataset of empty images, after writing these files into it."""
    for base in SCANS:
        folder = tmp_path.joinpath(*base.split("_"), "anat")
        folder.mkdir(parents=True)
        for suffix in ("T1w", "FLAIR"):
            (folder / f"{base}_{suffix}.nii.gz").touch()
    records = [stand_in(name_of(base), "virtual", BidsgateError("")) for base in SCANS]

    def groups(column, files):
        for name, content in files.items():
            text = json.dumps(content) if isinstance(content, dict) else content
            (tmp_path / name).write_text(text)
        return list(read_groups(tmp_path, records, [column])[column].values())

    return groups


def test_a_session_comes_before_its_subject(groups_of):
    files = {
        "participants.tsv": "participant_id\tSite\nsub-01\tNA\n02\tLund\n",
        "sub-01/sub-01_sessions.tsv": "session_id\tsite\nses-a\tn/a\nses-b\tOslo\n",
    }
    assert groups_of("site", files) == ["NA", "Oslo", "Lund"]


def test_a_sidecar_field_is_inherited_and_is_that_of_the_image_with_the_truth(groups_of):
    files = {
        "FLAIR.json": {"Manufacturer": "Siemens", "MagneticFieldStrength": 3},
        "T1w.json": {"Manufacturer": "GE"},
        "sub-01/ses-b/anat/sub-01_ses-b_FLAIR.json": {"MagneticFieldStrength": 3.0},
        "sub-02/sub-02_FLAIR.json": {"Manufacturer": "SIEMENS", "MagneticFieldStrength": 1.5},
    }
    assert groups_of("Manufacturer", files) == ["Siemens"] * 3
    assert groups_of("MagneticFieldStrength", {}) == ["3", "3", "1.5"]


def test_a_scan_without_a_value_keeps_a_group_and_bad_input_is_named(groups_of):
    table = "participant_id\tsite\nsub-01\tOslo\n"
    assert groups_of("site", {"participants.tsv": table}) == ["Oslo", "Oslo", "n/a"]
    with pytest.raises(UsageError, match="is it site"):
        groups_of("sites", {})
    with pytest.raises(DataError, match="line 3: repeats line 2"):
        groups_of("site", {"participants.tsv": f"{table}sub-01\tLund\n"})
    with pytest.raises(DataError, match=r"participants\.tsv: has no site for any subject"):
        groups_of("site", {"participants.tsv": "participant_id\tsite\n1\tOslo\n2\tLund\n"})


def test_a_bad_site_gets_its_figures_its_bound_and_the_first_weak_point(tmp_path):
    bounds = ["virtual.by.site.Oslo.dice>=40%", "virtual.by.site.*.dice>=0.3"]
    path = card(tmp_path, "tool", DICE, sites=SITES, gate=GateSettings(require=bounds))
    written = read(path)
    by_site = written["evidence"]["virtual"]["by"]["site"]
    assert {site: (each["scans"], each["dice"]) for site, each in by_site.items()} == {
        "Lund 1.5": (2, pytest.approx(0.05)),
        "Oslo": (4, pytest.approx(0.44)),
    }
    assert [(each["figure"], each["met"]) for each in written["verdict"]["requirements"]] == [
        ("virtual.by.site.Oslo.dice", True),
        ("virtual.by.site.Lund 1.5.dice", False),
        ("virtual.by.site.Oslo.dice", True),
    ]
    assert "site is Lund 1.5" in written["verdict"]["weakest_points"][0]
    assert "By site" in path.with_suffix(".html").read_text()
    again = api.segcard("again", bidsgate=path, out=tmp_path)
    assert again.evidence["virtual"]["by"] == written["evidence"]["virtual"]["by"]
    (tool,) = api.rank(path, out=tmp_path).tools
    assert tool.by["site"]["Lund 1.5"].value == pytest.approx(0.05)


def test_a_site_that_failed_altogether_or_was_never_split_off_misses_its_bound(tmp_path):
    gate = GateSettings(require=["virtual.by.site.*.dice>=0"])
    failed = read(card(tmp_path, "a", [0.4, 0.4, None, None, 0.4, 0.4], sites=SITES, gate=gate))
    assert failed["evidence"]["virtual"]["by"]["site"]["Lund 1.5"]["failed_scans"] == 2
    assert [each["met"] for each in failed["verdict"]["requirements"]] == [False, True]
    unsplit = read(card(tmp_path, "b", DICE, gate=gate))
    assert [each["met"] for each in unsplit["verdict"]["requirements"]] == [False]


def test_sites_that_differ_by_chance_are_seldom_called_worse():
    scans = np.array([str(number) for number in range(16)], object)

    def is_named(dice):
        seen = Observations("mean", scans, scans, scans, dice, np.ones(16))
        return any(shortfall(VIRTUAL_DICE, seen, set(scans[n::4]), 0.02, 4) for n in range(4))

    cohorts = np.random.default_rng(0).normal(0.6, 0.12, (600, 16))
    assert np.mean([is_named(dice) for dice in cohorts]) < 0.045  # 0.025 is allowed on average
    one_bad_site = cohorts[:100] - np.tile([0.3, 0, 0, 0], 4)
    assert np.mean([is_named(dice) for dice in one_bad_site]) > 0.8


def test_compare_finds_a_fall_at_one_site_that_the_mean_hides(tmp_path):
    sites = ["A"] * 4 + ["B"] * 16
    before = 0.5 + np.random.default_rng(0).normal(0, 0.05, 20)
    change = np.where(np.array(sites) == "A", -0.06, 0.015) + np.tile([0.004, -0.004], 10)
    released = card(tmp_path, "released", before)
    assert not api.compare(released, card(tmp_path, "new", before + change), out=tmp_path).regressed
    with pytest.raises(UsageError, match="group --by site"):
        api.compare(released, tmp_path / "new_segcard.json", by=["site"], out=tmp_path)
    split = card(tmp_path, "split", before + change, sites=sites)
    comparison = api.compare(released, split, by=["site"], out=tmp_path)
    assert comparison.regressed
    by_site = comparison.others[0].by["site"]
    assert by_site["A"][0].difference == pytest.approx(-0.06)
    assert [by_site[site][0].finding == "worse" for site in "AB"] == [True, False]
    assert "Where site is A" in (tmp_path / "comparison.md").read_text()
    assert not api.compare(split, split, out=tmp_path).regressed


def test_small_groups_seldom_fail_a_release_that_differs_only_by_noise():
    rng = np.random.default_rng(0)
    groups = {"site": {f"sub-{n + 1:02}": f"site {n // 2}" for n in range(16)}}
    released = Findings("old", {"virtual": virtual_scores("old", [0.5] * 16)}, groups=groups)
    alarms = 0
    for dice in rng.normal(0.5, 0.04, (40, 16)):
        new = Findings("new", {"virtual": virtual_scores("new", dice)})
        alarms += bool(compare_findings([released, new]).others[0].worse_groups)
    assert alarms <= 3


def test_the_group_level_splits_every_experiment(tmp_path):
    unpack("2.0.0", tmp_path)
    (tmp_path / "bids/participants.tsv").write_text("participant_id\tsite\nsub-01\tOslo\n")
    assert main([str(tmp_path / "bids"), str(tmp_path / "out"), "group", "--by", "site"]) == 0
    evidence = read(tmp_path / "out/baseline_segcard.json")["evidence"]
    for key, name in (("virtual", "dice"), ("injection", "recovered_fraction")):
        assert evidence[key]["by"]["site"]["Oslo"][name] == evidence[key][name]

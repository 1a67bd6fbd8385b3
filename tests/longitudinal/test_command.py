"""`longphantom`, and the experiment in the BIDS App with each kind of tool."""

import json
import sys

import nibabel as nib
import numpy as np
import pytest

from bidsgate import api
from bidsgate.cli import main
from bidsgate.engine.manifests import read_records
from bidsgate.errors import BidsgateError, UsageError
from bidsgate.experiments.longitudinal.options import SeriesScoring
from bidsgate.experiments.longitudinal.score import select
from bidsgate.storage.layout import Layout
from tests.longitudinal.series import COUNTS, TIMES, Series, read_tsv, write_baseline
from tests.phantoms import write_dataset

# Calls each component of the first visit's mask stable, from nothing but the manifest.
TRACKER = """
import csv, pathlib, sys, cc3d, nibabel as nib, numpy as np
manifest = pathlib.Path(sys.argv[1])
rows = list(csv.DictReader(manifest.open(), delimiter="\\t"))
assert [row["time_years"] for row in rows] == ["0", "2"]
assert all((manifest.parent / r[c]).is_file() for r in rows for c in ("t1", "flair", "brainmask"))
image = nib.load(manifest.parent / rows[0]["mask"])
mask = np.asarray(image.dataobj)
assert mask.max() == 1
centres = cc3d.statistics(cc3d.connected_components(mask))["centroids"][1:]
with open(sys.argv[2], "w") as out:
    print("call,x_mm,y_mm,z_mm", file=out)
    for centre in nib.affines.apply_affine(image.affine, centres):
        print("stable", *centre, sep=",", file=out)
"""
OPTIONS = {"experiments": ["longitudinal"], "times": (0, 2), "skip_bids_validator": True}
OPTIONS |= {"enlarging": 1, "shrinking": 1, "resolving": 1, "new": 2, "stable": 2}


def test_the_tables_have_their_documented_columns(series):
    assert list(series.rows[0])[:6] == [
        "visit",
        "time_years",
        "lesion",
        "origin",
        "fate",
        "volume_mm3",
    ]
    assert len(series.rows) == 3 * len(series.lesions)
    assert list(series.manifest[0]) == [
        "subject",
        "session",
        "time_years",
        "t1",
        "flair",
        "mask",
        "brainmask",
    ]
    assert [row["session"] for row in series.manifest] == ["ses-v0", "ses-v1", "ses-v2"]
    for visit in range(3):  # the brain mask has moved with the head
        brain, inside = series.image(visit, "brainmask") > 0, series.image(visit, "t1") > 0
        assert np.count_nonzero(brain & ~inside) < 0.002 * brain.sum()


def test_neither_axis_order_nor_threads_change_the_series(series, tmp_path):
    turned = write_baseline(tmp_path, lambda i: i.as_reoriented([[2, -1], [0, 1], [1, -1]]))
    api.longphantom(*turned, out=tmp_path / "out", times=TIMES, nprocs=1, **COUNTS)
    other = Series(tmp_path / "out")
    assert other.rows == series.rows
    for column in ("flair", "mask"):
        ours, theirs = (
            nib.as_closest_canonical(nib.load(each.out / each.manifest[2][column])).get_fdata()
            for each in (series, other)
        )
        assert np.abs(ours - theirs).max() <= 1e-3 * ours.max()


def test_another_design_does_not_replace_a_series(baseline, series):
    with pytest.raises(BidsgateError, match="--overwrite"):
        api.longphantom(*baseline, out=series.out, times=TIMES, seed=1, **COUNTS)
    assert read_tsv(series.out / "truth.tsv") == series.rows


def test_a_shortfall_is_printed_and_on_the_card(baseline, tmp_path, capsys):
    out, scores = tmp_path / "a b", tmp_path / "scores"
    asked = [
        "--times",
        "0",
        "1",
        "--enlarging",
        "30",
        "--shrinking",
        "0",
        "--resolving",
        "0",
        "--new",
        "1",
        "--atrophy",
        "1",
    ]
    assert main(["longphantom", *map(str, baseline), "--out", str(out), *asked]) == 0
    made = len(Series(out).designed("enlarging"))
    assert f"only {made} of 30 enlarging" in capsys.readouterr().out
    assert main(["longphantom", "score", str(out), f"{out}/truth.tsv", "--out", str(scores)]) == 0
    assert "truth \\ call" in capsys.readouterr().out
    card = (scores / "scorecard_longitudinal.html").read_text()
    assert f"{30 - made} enlarging of those" in card
    assert "Before and after" in card
    assert main(["longphantom", "score", str(out), f"{out}/nothing"]) == 66


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    """A whole head with thick FLAIR slices and no lesion mask."""
    folder = tmp_path_factory.mktemp("app")
    return write_dataset(folder / "bids", sessions=["2"], flair_slice_mm=4), folder / "out"


def evidence(app, pipeline, **options):
    api.group(*app, pipeline=pipeline, skip_bids_validator=True, **options)
    card = json.loads((app[1] / f"{pipeline}_segcard.json").read_text())
    assert not card["failures"]
    return card["evidence"]["longitudinal"]


def test_a_tracker_gets_the_manifest_of_an_injected_baseline(app, tmp_path):
    (tmp_path / "tracker.py").write_text(TRACKER)
    cmd = f"{sys.executable} {tmp_path}/tracker.py {{manifest}} {{out}}"
    assert not api.participant(*app, cmd=cmd, pipeline="tracker", **OPTIONS).failures
    assert (app[1] / "sourcedata/cases/sub-01ses2xseries/ses-v1/anat").is_dir()
    found = evidence(app, "tracker")
    calls = {fate: found["confusion"][fate]["stable"] for fate in found["confusion"]}
    assert calls == {"new": 0, "enlarging": 1, "stable": 2, "shrinking": 1, "resolved": 1}
    assert (found["correct"], found["missed"], found["false_lesions"]) == (2, 2, 0)


@pytest.mark.parametrize(
    "cmd",
    [
        "bidsgate-baseline {bids_dir} {output_dir} participant",
        "bidsgate-baseline --flair {flair} --t1 {t1} --out {out}",
    ],
)
def test_a_segmenter_gets_the_visits(app, cmd):
    pipeline = f"segmenter{len(cmd)}"
    cmd = cmd.replace("bidsgate-baseline", f"{sys.executable} -m bidsgate.baseline")
    assert not api.participant(*app, cmd=cmd, pipeline=pipeline, **OPTIONS).failures
    found = evidence(app, pipeline)
    assert found["by_fate"]["resolved"]["correct"] == 1
    assert found["by_fate"]["new"]["correct"] >= 1


def test_a_tracker_that_fails_is_named(app):
    api.participant(*app, cmd="false {manifest} {out}", pipeline="broken", **OPTIONS)
    (card,) = api.group(*app, pipeline="broken", skip_bids_validator=True)
    (failure,) = card.failures
    assert "broken failed on sub-01ses2xseries" in failure.reason
    assert failure.stage == "run"


def test_one_set_of_calls_is_not_scored_for_several_series(series, tmp_path):
    records = read_records(Layout.app(series.out)) * 2
    table = series.out / "truth.tsv"
    for given in ({"calls": table}, {"pred": str(table)}, {"calls": tmp_path}):
        with pytest.raises(UsageError, match="all 2 series"):
            select(records, SeriesScoring(**given))


def test_a_t1w_alone_needs_the_word_that_it_is_healthy(tmp_path):
    bids = write_dataset(tmp_path / "bids", modalities=("T1w",))
    (failure,) = api.participant(bids, tmp_path / "refused", **OPTIONS).failures
    assert "--healthy" in failure.reason
    assert not api.participant(bids, tmp_path / "made", healthy=True, **OPTIONS).failures

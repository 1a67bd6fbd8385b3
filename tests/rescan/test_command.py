import json

import pytest

from bidsgate import api
from bidsgate.cli import main
from bidsgate.experiments.rescan.records import RescanSummary
from bidsgate.storage.images import write_values
from bidsgate.storage.records import read_record
from bidsgate.storage.tables import read_table
from tests.phantoms import write_dataset
from tests.rescan.test_experiment import EXTRA, SCAN, STEADY, cubes
from tests.rescan.tools import loose_files

# Marks one more blob on each run, and talks while it works.
TOOL = 'echo working; n=$(cat count || echo 0); echo $((n + 1)) > count; cp mask$n.nii.gz "$1"'


@pytest.fixture
def run(tmp_path, monkeypatch):
    folder = tmp_path / "a b'é"
    image = loose_files(folder, SCAN).paths["FLAIR"]
    for n in range(3):
        write_values(tmp_path / f"mask{n}.nii.gz", cubes(*STEADY, *EXTRA[:n]))
    (tmp_path / "tool.sh").write_text(f"cd {tmp_path}; {TOOL}")
    monkeypatch.chdir(tmp_path)

    def call(*flags, cmd=f"sh {tmp_path}/tool.sh {{out}}"):
        return main(["rescanphantom", str(image), str(image), "--cmd", cmd, "--out", "out", *flags])

    return call


def test_it_prints_and_writes_the_known_number_of_blobs(run, tmp_path, capfd):
    assert run() == 0
    printed = json.loads(capfd.readouterr().out)
    assert printed == json.loads((tmp_path / "out/summary.json").read_text())
    assert (printed["copies"], printed["pairs"], printed["format_version"]) == (3, 3, 1)
    assert printed["invented_new_per_pair"] == pytest.approx(4 / 3)
    assert printed["invented_resolved_per_pair"] == 0
    assert printed["mean_dice"] == pytest.approx((4 / 5 + 4 / 6 + 6 / 7) / 3)
    assert printed["abs_volume_change_pct_mean"] == pytest.approx((50 + 100 + 100 / 3) / 3)
    columns = ["a", "b", "invented_new", "invented_new_mm3"]
    rows = read_table(tmp_path / "out/pairs.tsv", columns)
    assert [[row.number(name) for name in columns] for row in rows] == [
        [1, 2, 1, 54],
        [1, 3, 2, 108],
        [2, 3, 1, 54],
    ]
    page = (tmp_path / "out/scorecard_rescan.html").read_text()
    assert "lower bound" in page
    assert "marked on 1 of 3 copies" in page
    scores = read_record(tmp_path / "out/summary.json", RescanSummary).as_scores()
    assert scores.summary.invented_new_per_pair == printed["invented_new_per_pair"]


def test_a_failing_tool_gets_no_earlier_tools_figures(run, tmp_path, capfd):
    assert run() == 0
    capfd.readouterr()
    assert run(cmd="false {out}") != 0
    assert capfd.readouterr().out == ""
    assert not (tmp_path / "out/summary.json").exists()


def test_another_seed_needs_overwrite(run, tmp_path, capfd):
    fixed = f"cp {tmp_path}/mask0.nii.gz {{out}}"
    assert run(cmd=fixed) == 0
    first = (tmp_path / "out/summary.json").read_text()
    assert run("--seed", "1", cmd=fixed) != 0
    assert "--overwrite" in capfd.readouterr().err
    assert (tmp_path / "out/summary.json").read_text() == first
    assert run("--seed", "1", "--overwrite", cmd=fixed) == 0
    assert (tmp_path / "out/summary.json").read_text() != first


@pytest.mark.parametrize("k", ["1", "51"])
def test_the_number_of_copies_is_bounded(run, k):
    assert run("--k", k) == 64


def test_both_experiments_reach_the_card_and_cases_can_be_discarded(tmp_path):
    bids, out = write_dataset(tmp_path / "bids", masks=True, lesions=4), tmp_path / "out"
    (mask,) = bids.glob("derivatives/*/sub-01/anat/*_label-L_mask.nii.gz")
    prepared = api.participant(
        bids,
        out,
        experiments=("rescan", "robustness"),
        k=2,
        corruptions=("affine", "ghosting"),
        severities=(1, 5),
        reference=str(mask),
        discard_cases=True,
        cmd=f"sh -c 'case $0 in *ghosting5*) exit 3;; esac; cp {mask} $0' {{out}}",
    )
    assert len(prepared.failures) == 1
    kept = {path.parts[-3] for path in out.glob("sourcedata/cases/*/anat/*.nii.gz")}
    assert kept == {"sub-01xclean", "sub-01xrescan1", "sub-01xrescan2"}
    (card,) = api.group(bids, out, require=["robustness.holds_to>=0"])
    assert card.evidence["rescan"]["mean_dice"] == 1
    ghosting = card.evidence["robustness"]["by_corruption"]["ghosting"]
    assert [level["dice"] for level in ghosting["levels"]] == [1, 0]
    assert (ghosting["failed_cases"], len(card.failures), card.verdict.exit_code) == (1, 1, 1)
    (page,) = out.glob("*_segcard.html")
    assert "the given reference masks" in page.read_text()
    assert "Ghosting, on the FLAIR" in page.read_text()


def test_the_saved_summary_of_an_empty_tool_meets_no_bound(tmp_path):
    write_values(tmp_path / "none.nii.gz", cubes())
    image = loose_files(tmp_path, SCAN).paths["FLAIR"]
    api.rescanphantom(image, out=tmp_path / "out", cmd=f"cp {tmp_path}/none.nii.gz {{out}}", k=2)
    saved, bound = tmp_path / "out/summary.json", "rescan.invented_new_per_pair<=1"
    assert api.segcard("tool", rescan=saved, require=[bound], out=tmp_path).verdict.exit_code == 1

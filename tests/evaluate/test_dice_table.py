import pytest

from bidsgate.engine.saved import pool
from bidsgate.engine.segcard import Findings
from bidsgate.errors import DataError
from bidsgate.experiments.reference.score import scores_from_table


def read(tmp_path, text):
    (tmp_path / "dice.tsv").write_text(text)
    return scores_from_table(tmp_path / "dice.tsv", "tool").summary


@pytest.mark.parametrize(
    "text",
    [
        "subject\tdice\nsub-01\t0.5\nsub-02\t0.7\nsub-03\t0.75\n",
        "\ufeffParticipant ID;Dice\r\n01;0,5\r\n02;0,7\r\n03;0,75\r\n",
        "subject,session,dice\na,1,.5\na,2,0.7\nb,,0.75\n",
    ],
)
def test_ordinary_tables(tmp_path, text):
    total = read(tmp_path, text)
    assert (total.scans, total.dice_mean, total.dice_median) == pytest.approx((3, 0.65, 0.7))


@pytest.mark.parametrize(
    ("row", "says"),
    [
        ("sub-01\t0.5", "line 3: repeats line 2"),
        ("01\t0.6", "line 3: repeats line 2"),
        ("sub-02\t", "line 3: dice is blank"),
        ("sub-02\tnan", "line 3: dice is 'nan'"),
        ("sub-02\t73", "line 3: dice is 73, but must lie from 0 to 1"),
        ("\t0.7", "line 3: subject is blank"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, says):
    with pytest.raises(DataError, match=says):
        read(tmp_path, f"subject\tdice\nsub-01\t0.5\n{row}\n")


def test_a_table_with_no_rows_is_refused(tmp_path):
    with pytest.raises(DataError, match="no rows"):
        read(tmp_path, "subject\tdice\n")


def test_a_mean_has_an_interval_over_subjects(tmp_path):
    total = read(tmp_path, "subject,dice\na,0.4\nb,0.5\nc,0.6\n")
    found = total.regions["lesion"].measures["dice"].intervals["mean"]
    assert (found.low, found.high) == pytest.approx((0.2516, 0.7484), abs=1e-4)


def test_tables_pool_with_tables_only(tmp_path):
    def findings(subject, **changes):
        (tmp_path / "dice.tsv").write_text(f"subject,dice\n{subject},0.5\n")
        scores = scores_from_table(tmp_path / "dice.tsv", "tool")
        results = [result.model_copy(update=changes) for result in scores.results]
        return Findings("", {"reference": scores.model_copy(update={"results": results})})

    total = pool("tool", [findings("a"), findings("b")]).scores["reference"].summary
    assert (total.scans, total.dice_mean, total.protocol) == (2, 0.5, None)
    with pytest.raises(DataError, match="one or the other"):
        pool("tool", [findings("a"), findings("b", cases_digest="measured")])


@pytest.mark.parametrize("name", ["Mean (fold 1)", "Mean, site A", "Standard error", "Best", "N"])
def test_a_summary_under_an_unknown_name_is_no_subject(tmp_path, name):
    rows = "subject\tdice\nP1\t0.5\nP2\t0.7\nP3\t0.9\nS.D.\t0.2\nStd. error\t0.1\n"
    assert read(tmp_path, f"{rows}sub-phantom\t0.7\n").dice_mean == pytest.approx(0.7)
    with pytest.raises(DataError, match=r"line 7: .* looks like a summary"):
        read(tmp_path, f"{rows}{name}\t0.9\n")

import csv

import pytest

from bidsgate.errors import DataError
from bidsgate.storage import tables
from bidsgate.storage.tables import (
    index_rows,
    read_label_names,
    read_table,
    write_table,
)


def volumes(tmp_path, text):
    (path := tmp_path / "table.txt").write_bytes(text.encode())
    rows = index_rows(read_table(path, ["subject", "volume_mm3"]), lambda row: row.text("subject"))
    return {subject: row.number("volume_mm3", low=0) for subject, row in rows.items()}


@pytest.mark.parametrize(
    "text",
    [
        "subject\tvolume_mm3\n01\t1.5\n02\t2000\n",
        "\ufeffsubject,volume_mm3\r\n01,1.5\r\n02,2e3",
        "Subject;Volume (mm³)\n01;1,5\n\n;\n02;2000\n",
        'Our volumes\n\nVOLUME_MM3, note, subject,\n"1,5", "a, b", 01,\n 2000 ,,02,\n',
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    assert volumes(tmp_path, text) == {"01": 1.5, "02": 2000}


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("01;1\n01;2", "line 3: repeats line 2"),
        ("01;", "line 2: volume_mm3 is blank"),
        ("01;1,234", "ambiguous"),
        ("01;1.234\n02;7,5", "ambiguous"),
        ("01;1.234,5", "plain number"),
        ("01;nan", "plain number"),
        ("01;-3", "must lie"),
        ("01;1;5", "more cells"),
    ],
)
def test_what_is_unclear_is_refused_by_line(tmp_path, rows, words):
    with pytest.raises(DataError, match=words):
        volumes(tmp_path, f"subject;volume_mm3\n{rows}\n")


def test_a_table_past_the_limit(tmp_path):
    with (tmp_path / "huge.tsv").open("wb") as file:
        file.truncate(tables.MAX_TABLE_BYTES + 1)
    with pytest.raises(DataError, match="limit"):
        read_table(tmp_path / "huge.tsv", ["subject"])


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    rows = [{"a": "=1+1", "b": -2.5}, {"a": "two\tcells\n", "b": None}]
    write_table(tmp_path / "t.tsv", ["a", "b"], rows)
    with (tmp_path / "t.tsv").open(newline="") as file:
        found = list(csv.reader(file, delimiter="\t"))
    assert found == [["a", "b"], ["'=1+1", "-2.5"], ["two\tcells\n", "n/a"]]


def test_a_colour_in_the_first_column_is_no_comment(tmp_path):
    (path := tmp_path / "dseg.tsv").write_text("color\tname\tindex\n# left\n#ff0000\tinsula\t7\n")
    assert read_label_names(path) == {7: "insula"}


@pytest.mark.parametrize(
    "name",
    ["Mean", "AVG", "Average:", "Grand Total", "mean ± SD", "All subjects (n=2)", "std_dev", "25%"],
)
def test_a_summary_row_is_left_out(tmp_path, name):
    path = tmp_path / "t.csv"
    path.write_text(f"note,subject,dice\n,sub-mean,0.5\nmean,max01b,1\n,{name},n/a\n{name},,0.7\n")
    assert [row.text("subject") for row in read_table(path, ["subject"])] == ["sub-mean", "max01b"]


@pytest.mark.parametrize("name", ["SD01", "CI_7", "ALL003", "cohort2_case14", "Max 04", "AVG-3"])
def test_a_numbered_subject_is_no_summary_whatever_its_letters(tmp_path, name):
    (path := tmp_path / "t.csv").write_text(f"subject,dice\n{name},1\nCI95,1\nMean of 12 cases,1\n")
    assert [row.text("subject") for row in read_table(path, ["subject"])] == [name]


@pytest.mark.parametrize(
    "text",
    [
        "#No. Label Name: R G B A\n\n4 Left Ventricle   120 18 134 0\n14  3rd-Ventricle 1 2 3 0\n",
        '# IDX\n 4 255 0 0 1 1 1 "Left Ventricle"\n14 0 0 0 1 1 1 "3rd-Ventricle"',
        "4 0.5 0.1 1.0 Left Ventricle\n14 0 0 0 3rd-Ventricle\n",
        "4,Left Ventricle\n14,3rd-Ventricle\n",
        "Label;Name\n4;Left Ventricle\n14;3rd-Ventricle\nTotal;2\n",
        "ID\tLabelName\tR\tG\tB\tA\n4\tLeft Ventricle\t120\t18\t134\t0\n14 3rd-Ventricle 1 2 3 0\n",
        "LabelID,LabelName,Lobe\n4,Left Ventricle,none\n14,3rd-Ventricle,none\n",
        "id,label\n4,Left Ventricle\n14,3rd-Ventricle\n",
        "index\tname\tcolor\n4\tLeft Ventricle\t#ff0000\n14\t3rd-Ventricle\t#00ff00\n",
    ],
)
def test_tables_of_names_as_other_programs_write_them(tmp_path, text):
    (tmp_path / "names.txt").write_text(text)
    assert read_label_names(tmp_path / "names.txt") == {4: "Left Ventricle", 14: "3rd-Ventricle"}

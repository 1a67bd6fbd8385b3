import csv

import pytest

from bidsgate.errors import DataError
from bidsgate.storage import tables
from bidsgate.storage.tables import index_rows, read_label_names, read_table, write_table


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

import csv
import io

import numpy as np
import pytest

from quadric.tables.writing import CsvWriter
from quadric.text import printable


def written(header, labels, *batches):
    file = io.BytesIO()
    writer = CsvWriter(file, header, labels)
    writer.write(tuple(map(np.array, batch)) for batch in batches)
    return file.getvalue().decode()


def test_the_header_comes_once_and_a_row_without_an_answer_is_empty():
    first = [1, -1], [[0.25, 0.75], [np.nan, np.nan]]
    text = written(["prediction", "p_a", "p_é"], ["a", "é"], first, ([0], [[1.0, 0.0]]))
    assert text == "prediction,p_a,p_é\né,0.25,0.75\n,,\na,1,0\n"


def test_numbers_read_back_exactly():
    numbers = np.random.default_rng(0).random((50, 3)) ** 100
    text = written("yabc", [7], ([0] * 50, numbers))
    back = np.loadtxt(io.StringIO(text), delimiter=",", skiprows=1)
    np.testing.assert_array_equal(back[:, 1:], numbers)


@pytest.mark.parametrize(
    ("label", "cell"),
    [
        *[(text, text) for text in ["-1", "+1", "-0.5", "-", "007", "a=b", 'a,"b"']],
        *[(text, f"'{text}") for text in ["=1+1", "+A1", "-1+2", "@SUM(A1)", " =1"]],
        ("\x1b[2J\n", r"\x1b[2J\n"),
    ],
)
def test_formulas_and_control_characters_are_disarmed_and_other_text_is_kept(label, cell):
    text = written([label, "p"], [label], ([0], [[0.5]]))
    assert list(csv.reader(io.StringIO(text))) == [[cell, "p"], [cell, "0.5"]]


def test_a_row_without_an_answer_is_still_a_row_when_there_are_no_numbers():
    text = written(["prediction"], ["a"], ([0, -1, 0], np.empty((3, 0))))
    assert text == "prediction\na\n\na\n"


def test_printable_spells_out_controls_and_keeps_every_script():
    assert printable("a\x9b\u202e\x07\udcff") == r"a\x9b\u202e\x07\udcff"
    assert printable("痉 é 👨\u200d💻") == "痉 é 👨\u200d💻"

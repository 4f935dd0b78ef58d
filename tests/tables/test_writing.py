import csv
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from quadric.errors import InputError
from quadric.tables.writing import write_table
from quadric.text import printable


def written(*batches, name=""):
    file = io.BytesIO()
    write_table(file, name, map(pa.record_batch, batches))
    return file.getvalue()


def test_the_header_comes_once_and_a_row_without_an_answer_is_empty():
    text = written({"y": ["é", None], "p_é": [0.25, None]}, {"y": ["a"], "p_é": [1.0]})
    assert text.decode() == "y,p_é\né,0.25\n,\na,1\n"


def test_numbers_read_back_exactly():
    numbers = np.random.default_rng(0).random(150) ** 100
    back = np.loadtxt(io.BytesIO(written({"p": numbers})), skiprows=1)
    np.testing.assert_array_equal(back, numbers)


@pytest.mark.parametrize(
    ("label", "cell"),
    [
        *[(text, text) for text in ["-1", "+1", "-0.5", "-1,5", "-", "007", "a=b", 'a,"b"']],
        *[(text, f"'{text}") for text in ["=1+1", "+A1", "-1+2", "@SUM(A1)", " =1"]],
        ("\x1b[2J\n", r"\x1b[2J\n"),
    ],
)
def test_formulas_and_control_characters_are_disarmed_and_other_text_is_kept(label, cell):
    text = written({label: [label], "p": [0.5]}).decode()
    assert list(csv.reader(io.StringIO(text))) == [[cell, "p"], [cell, "0.5"]]


def test_a_row_without_an_answer_is_still_a_row_when_there_are_no_numbers():
    assert written({"prediction": ["a", None, "a"]}) == b"prediction\na\n\na\n"


READERS = {
    "out": pd.read_csv,
    "out.TSV": lambda file: pd.read_csv(file, sep="\t"),
    "out.tsv.gz": lambda file: pd.read_csv(file, sep="\t", compression="gzip"),
    "out.csv.bz2": lambda file: pd.read_csv(file, compression="bz2"),
    "out.csv.xz": lambda file: pd.read_csv(file, compression="xz"),
    "out.csv.zst": lambda file: pd.read_csv(pa.input_stream(file, compression="zstd")),
    "out.parquet": pd.read_parquet,
    "out.feather": pd.read_feather,
}


@pytest.mark.parametrize("name", READERS)
def test_the_ending_gives_the_format(name):
    content = written({"y": ["a,b"], "p": [0.25]}, {"y": ["c"], "p": [0.5]}, name=name)
    assert READERS[name](io.BytesIO(content)).to_dict("list") == {
        "y": ["a,b", "c"],
        "p": [0.25, 0.5],
    }


@pytest.mark.parametrize(
    "name", ["out.xlsx", "out.JSON", "out.json.gz", "a.parquet.gz", "a.csv.zip"]
)
def test_an_ending_that_cannot_be_written_is_refused(name):
    with pytest.raises(InputError, match="cannot be written"):
        written({"p": [0.5]}, name=name)


def test_printable_spells_out_controls_and_keeps_every_script():
    assert printable("a\x9b\u202e\x07\udcff") == r"a\x9b\u202e\x07\udcff"
    assert printable("痉 é 👨\u200d💻") == "痉 é 👨\u200d💻"

import re
from pathlib import Path

import numpy as np
import pytest

FILES = {
    "empty.csv": "",
    "one.csv": "x0,y\n1.5,a\n2.5,a\n",
    "inf.csv": "x0,x1,x2,y\n1,2,3,a\n1,inf,3,b\n",
    "word.csv": "x0,x1,x2,y\n1,2,3,a\n1,5,3,a\n1,n/d,3,b\n",
    "weights.csv": "x0,w,y\n1.5,1,a\n2.5,-1,b\n",
    "narrow.csv": "x0,x1,y\n1.5,1,a\n2.5,3,b\n",
}
MISTAKES = {
    "fit blobs.csv -t yy": 'no column "yy".\nDid you mean "y"',
    "fit blobs.csv": "--target",
    "fit blobs.csv -t y --modle linear": "--model",
    "fit blobs.csv -t y -m cubic": "quadratic",
    "fit absent.csv -t y": "absent.csv: there is no such file",
    "fit empty.csv -t y": "empty.csv: the file is empty",
    "fit one.csv -t y": 'only one class, "a"',
    "fit inf.csv -t y": 'inf.csv, line 3: "inf" in column "x1" is infinite',
    "fit weights.csv -t y --weight w": "line 3.*negative weight",
    "fit blobs.csv -t x0": "continuous",
    "fit blobs.csv -t y --features=,": "names no column",
    "fit blobs.csv -t y --shrinkage auto": "--shrinkage does not apply to the auto model",
    "fit blobs.csv -t y -m linear --pooling 0": "--pooling does not apply",
    "fit blobs.csv -t y -m linear --shrinkage 2": "--shrinkage",
    "fit blobs.csv -t y -m linear --shrinkage nan": "shrinkage",
    "fit blobs.csv -t y -m naive --divisor ml": "--divisor does not apply",
    "fit blobs.csv -t y --prior reference": "--prior does not apply",
    "fit blobs.csv -t y --alpha 0.1": "--alpha does not apply",
    "fit blobs.csv -t y -m detector": "--target does not apply",
    "fit blobs.csv -m detector --priors equal": "--priors does not apply",
    "fit blobs.csv -t y -m bayes --prior linear": "does not hold one estimate",
    "predict linear narrow.csv": 'no column "x2"',
    "predict linear word.csv": 'line 4: "n/d"',
    "predict linear blobs.csv --ignore x1": "fixes the features",
    "predict linear blobs.csv --priors a=1,bb=1": 'no class "bb".\nDid you mean "b"',
    "predict linear blobs.csv --priors a=1": 'no entry for class "b"',
    "predict linear blobs.csv --priors 1,2,3": 'The classes are "a", "b"',
    "predict linear blobs.csv --priors a=-1,b=2": "negative",
    "predict linear blobs.csv --priors even": '"even" is not a number',
    "predict linear blobs.csv --costs a=3": "TRUE:PREDICTED=COST",
    "predict linear blobs.csv --costs a:c=3": 'no class "c"',
    "predict blobs.csv blobs.csv": "not a quadric model file",
    "predict absent blobs.csv": "absent: No such file",
    "predict estimate blobs.csv": "not a classifier",
    "update linear word.csv": 'line 4: "n/d"',
    "update linear blobs.csv -t x3": 'no column "x3"',
    "merge linear naive": "naive: Cannot merge a linear model with a naive one",
    "merge linear narrow": 'narrow: .*"x2"',
    "show linear --boundary a a": "two different classes",
    "show estimate --reject 0.5": "holds an estimate",
    "estimate blobs.csv --level 95": "--level",
    "estimate blobs.csv --by x0": "continuous",
    "estimate blobs.csv --prior linear": "does not hold one estimate",
    "report linear narrow.csv": 'no column "x2"',
}


@pytest.fixture
def models(quadric, blobs):
    for name, text in FILES.items():
        Path(name).write_text(text)
    for kind in ("linear", "naive"):
        quadric(f"fit blobs.csv -t y -m {kind} -o {kind}")
    quadric("fit blobs.csv -t y -m linear -o narrow --ignore x2")
    quadric("estimate blobs.csv -o estimate")


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_gets_two_lines_and_leaves_the_output_as_it_was(quadric, models, line):
    Path("out").write_text("old")
    assert re.search(MISTAKES[line], quadric.refusal(f"{line} -o out"))
    assert Path("out").read_text() == "old"


def test_a_bad_first_batch_leaves_no_header_on_standard_output(quadric, models):
    assert "line 4" in quadric.refusal("predict linear word.csv")


@pytest.mark.parametrize(
    "line",
    [
        "fit blobs.csv -t y -o ./blobs.csv",
        "estimate blobs.csv -o blobs.csv",
        "update linear blobs.csv -o blobs.csv",
        "predict linear blobs.csv -o blobs.csv",
        "predict linear blobs.csv -o linear",
        "report linear blobs.csv -o linear",
    ],
)
def test_an_output_that_is_an_input_is_refused(quadric, models, line):
    before = Path(line.split()[-1]).read_bytes()
    assert "would overwrite" in quadric.refusal(line)
    assert Path(line.split()[-1]).read_bytes() == before


def test_an_output_without_a_place_is_refused_before_the_rows_are_read(quadric):
    assert "no such folder" in quadric.refusal("fit absent.csv -t y -o nowhere/m")
    assert "name of a file" in quadric.refusal("fit absent.csv -t y -o .")


def test_a_model_without_quadrics_says_why_when_asked(quadric, blobs):
    assert quadric.json("fit blobs.csv -t y -m bayes -o m")["boundaries"] == []
    assert "Student" in quadric.refusal("show m --boundary a b")


def test_a_detector_cannot_be_evaluated(quadric, blobs):
    quadric("fit blobs.csv -m detector -o m")
    assert "is a detector" in quadric.refusal("evaluate m blobs.csv")


@pytest.mark.parametrize("rows", [200, 20_000])
def test_update_refuses_a_target_of_identifiers(quadric, models, write, rows):
    write("ids.csv", np.ones((rows, 3)), [f"id{i}" for i in range(rows)])
    assert "all distinct" in quadric.refusal("update linear ids.csv")


def test_running_out_of_memory_is_no_traceback(quadric, blobs, monkeypatch):
    monkeypatch.setattr("quadric.tables.table.Table.fold", lambda *_: np.empty(1 << 58))
    assert "not enough memory" in quadric.refusal("fit blobs.csv -t y")


def test_users_text_is_shown_as_typed_but_cannot_act(quadric, iris, write):
    labels = np.repeat(["[red]<b>", "=1+1", "\x1b[2J日本\nx"], 50)
    frame = write("t.csv", iris[0], labels).rename(columns={"x0": "\x1b]0;a\x07"})
    frame.assign(**{"\x9bc": 1.5}).to_csv("t.csv", index=False)
    frame[100:].to_csv("one.csv", index=False)
    lines = ["fit t.csv -t y -m linear -o m", "evaluate m t.csv", "estimate t.csv --by y"]
    results = [quadric(f"{line} {form}") for line in lines for form in ("", "--json")]
    results += [quadric("predict m t.csv"), quadric.attempt("fit one.csv -t y")]
    for result in results:
        assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", result.out + result.err)
    assert all(text in results[0].out for text in ["[red]<b>", "=1+1", r"\x1b[2J日本\nx"])
    assert "\n'=1+1," in results[-2].out


def test_wide_characters_keep_the_columns_aligned(quadric, blobs, write):
    write("t.csv", blobs[0], np.repeat(["abcd", "日本"], 100))
    assert "abcd    100    0.5\n日本    100    0.5\n" in quadric("fit t.csv -t y -m naive").out

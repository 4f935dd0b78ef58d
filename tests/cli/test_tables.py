"""Categories, groups, kept columns and output formats, from the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import LeaveOneGroupOut, LeaveOneOut, cross_val_predict

CASES = Path(__file__).parents[1] / "tables" / "cases"


@pytest.fixture
def birds(penguins):
    """The complete penguins, with an ID and a flag. Saved as birds.csv."""
    frame = penguins.dropna().reset_index(drop=True)
    frame = frame.assign(ringed=frame.index % 3 == 0, id=[f"{i:04}" for i in frame.index])
    frame.to_csv("birds.csv", index=False)
    return frame


def test_categories_count_as_their_indicators_do_in_csv_and_parquet(quadric, birds):
    quadric("fit birds.csv -t sex -m linear --categorical year -o m")
    X = pd.get_dummies(birds.drop(columns=["sex", "id"]).astype({"year": str}), drop_first=True)
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(X, birds.sex).predict_proba(X)
    birds.astype({"island": "category"}).to_parquet("birds.parquet")
    for name in ("birds.csv", "birds.parquet"):
        assert_allclose(quadric.probabilities(f"predict m {name}"), expected, atol=1e-6)


def test_numbers_only_and_estimate_leave_text_out(quadric, birds):
    for line in ("fit birds.csv -t species --numbers-only", "estimate birds.csv --by species"):
        assert 'Left out "island", "sex", "ringed": not numbers' in quadric(line).err


def test_an_unseen_level_is_a_gap_with_a_note_until_an_update_brings_it(quadric, birds):
    quadric("fit birds.csv -t species -m linear -o m")
    birds[:9].assign(island="Anvers").to_csv("new.csv", index=False)
    birds[:9].assign(island=None).to_csv("gaps.csv", index=False)
    new = quadric("predict m new.csv")
    assert new.out == quadric("predict m gaps.csv").out
    assert '"Anvers"' in new.err
    assert "never saw" not in quadric("update m new.csv").err + quadric("predict m new.csv").err


def test_kept_columns_come_as_typed_and_cannot_act(quadric, birds):
    quadric("fit birds.csv -t species -m linear -o m")
    birds[:2].assign(remark=["=1+1", 'a, "b"']).to_csv("new.csv", index=False)
    lines = quadric("predict m new.csv --keep id,remark,year").out.splitlines()
    assert lines[0].startswith("id,remark,year,prediction,p_Adelie")
    assert lines[1].startswith('"0000","\'=1+1","2007","Adelie",')
    assert lines[2].startswith('"0001","a, ""b""","2007",')
    assert 'no column "idd"' in quadric.refusal("predict m new.csv --keep idd")


def test_kept_columns_stay_with_their_rows_and_keep_their_types_in_parquet(quadric, blobs, rng):
    quadric("fit blobs.csv -t y -m linear -o m")
    n = 300_000
    own = {"n": pa.array(range(n), pa.int32()), "day": pa.array(np.arange(n), pa.timestamp("ms"))}
    x = rng.choice([-9.0, 12.0], n)
    pq.write_table(pa.table({"x0": x, "x1": 0 * x, "x2": 0 * x, **own}), "t.parquet")
    quadric("predict m t.parquet --keep n,day -o out.parquet")
    out = pq.read_table("out.parquet")
    assert out.select(["n", "day"]) == pa.table(own)
    assert out["prediction"].to_pylist() == np.where(x < 0, "a", "b").tolist()


def test_an_output_format_that_cannot_be_written_is_refused(quadric, blobs):
    quadric("fit blobs.csv -t y -m linear -o m")
    for line in ("predict m blobs.csv -o", "fit blobs.csv -t y --held-out"):
        assert "cannot be written" in quadric.refusal(line, "out.xlsx")
    assert "overwrite" in quadric.refusal("fit blobs.csv -t y --held-out ./new -o new")
    assert not Path("out.xlsx").exists()


def test_held_out_predictions_are_those_of_refits_without_each_row(quadric, blobs, write):
    X, y = blobs[0][80:120], blobs[1][80:120]
    ids = [f"A{i}" for i in range(40)]
    write("t.csv", X, y, id=ids)
    quadric("fit t.csv -t y -m linear --priors equal --divisor ml --held-out out.tsv")
    out = pd.read_csv("out.tsv", sep="\t")
    assert list(out) == ["id", "y", "prediction", "p_a", "p_b"]
    assert (out.id.tolist(), out.y.tolist()) == (ids, y.tolist())
    peer = LinearDiscriminantAnalysis(solver="lsqr")
    refits = cross_val_predict(peer, X, y, cv=LeaveOneOut(), method="decision_function")
    own_share = np.where(y == "b", 19 / 20, 20 / 19)  # the peer's priors follow its rows
    assert_allclose(np.log(out.p_b / out.p_a), refits - np.log(own_share), atol=1e-6)


@pytest.mark.parametrize("options", ["", "--forgetting 0.999"])
def test_held_out_predictions_in_parts_are_those_of_the_whole(quadric, write, monkeypatch, options):
    y = np.repeat(["a", "b"], 1000)
    write("t.csv", np.random.default_rng(0).normal(size=(2000, 2)) + (y == "b")[:, None], y)
    monkeypatch.setattr("quadric.tables.sources._PART_CELLS", 1)
    monkeypatch.setattr("quadric.tables.csv_source._TAIL_ROW_BYTES", (10, 10))
    quadric(f"fit t.csv -t y -m quadratic {options} --held-out whole.csv")
    monkeypatch.setattr("quadric.cli.held_out._PART_CELLS", 1)
    quadric(f"fit t.csv -t y -m quadratic {options} --held-out parts.csv")
    pd.testing.assert_frame_equal(pd.read_csv("parts.csv"), pd.read_csv("whole.csv"), rtol=1e-9)


def test_groups_are_held_out_in_parts_that_have_one_class_each(quadric, write, monkeypatch):
    y, groups = np.repeat(["a", "b"], 1000), np.arange(2000) // 250
    X = np.random.default_rng(0).normal(size=(2000, 2)) + np.outer(y == "b", [2, 0])
    write("t.csv", X, y, site=groups)
    monkeypatch.setattr("quadric.tables.sources._PART_CELLS", 1)
    monkeypatch.setattr("quadric.cli.held_out._PART_CELLS", 1)
    quadric("fit t.csv -t y -m linear --group site --held-out out.csv")
    peer = LinearDiscriminantAnalysis(solver="lsqr", priors=[0.5, 0.5])
    refits = cross_val_predict(
        peer, X, y, groups=groups, cv=LeaveOneGroupOut(), method="predict_proba"
    )
    assert_allclose(pd.read_csv("out.csv").p_b, refits[:, 1], atol=0.005)


def test_fit_gives_the_share_of_held_out_rows_that_reject_leaves_undecided(quadric, blobs):
    line = "fit blobs.csv -t y -m linear --reject 0.9"
    figures = quadric.json(line, "--held-out", "out.csv")["held_out"]
    decided = pd.read_csv("out.csv").query("p_a >= 0.9 or p_b >= 0.9")
    assert figures["undecided"] == pytest.approx(1 - len(decided) / 200)
    assert figures["decided_error"] == pytest.approx((decided.y != decided.prediction).mean())
    assert f"With reject, {figures['undecided']:.2%} are not" in quadric(line).out


def test_a_class_of_one_row_is_named_beside_the_held_out_error(quadric, blobs, write):
    write("t.csv", blobs[0], ["lone", *blobs[1][1:]])
    assert 'held out: "lone"' in quadric("fit t.csv -t y -m linear").err


def test_the_group_is_found_remembered_and_can_be_turned_off(quadric):
    line = f"fit {CASES / 'replicates.csv'} -t label -m linear"
    assert "held out whole" in quadric(f"{line} -o m --held-out out.csv").err
    assert list(pd.read_csv("out.csv"))[:3] == ["specimen", "label", "prediction"]
    assert "specimen" not in quadric.json("show m")["features"]
    assert "held out whole" not in quadric(f"{line} --group none --ignore specimen").err


def test_replicates_of_noise_get_the_error_of_guessing(quadric):
    result = quadric.json(f"fit {CASES / 'replicates.csv'} -t label --held-out out.csv")
    out = pd.read_csv("out.csv")
    assert 0.3 < result["held_out"]["error"] < 0.75
    assert result["held_out"]["error"] == pytest.approx((out.label != out.prediction).mean())


def test_a_file_without_a_header_is_fitted_and_predicted_whole(quadric):
    quadric(f"fit {CASES / 'no_header.data'} -t column4 -m linear -o m")
    quadric(f"fit {CASES / 'clean.csv'} -t species -m linear -o clean")
    expected = quadric(f"predict clean {CASES / 'total.csv'}").out
    assert quadric(f"predict m {CASES / 'no_header.data'} --no-header").out == expected

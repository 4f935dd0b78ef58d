"""Screening a file, robust fits, and the columns that say how typical a row is."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import quadric as q


def test_a_detector_flags_the_wild_cell_of_its_own_file(quadric):
    Path("one.csv").write_text("x\n1\n2\n3\n2\n1\n3\n2\n1\n2\n1000000\n")
    notes = quadric("fit one.csv -m detector -o m").err
    assert "line 11" in notes
    assert '1000000 in "x"' in notes
    assert list(quadric.frame("predict m one.csv").prediction) == ["typical"] * 9 + ["atypical"]
    assert quadric.json("fit one.csv -m detector --no-robust")["rows"] == 10


def test_a_detector_writes_the_squared_distance_and_the_f_laws_limit(quadric, write, rng):
    X = write("rows.csv", rng.normal(size=(80, 3))).to_numpy()
    quadric("fit rows.csv -m detector -o m")
    answers, residuals = quadric.frame("predict m rows.csv --alpha 0.2"), X - X.mean(axis=0)
    distances = np.vecdot(residuals @ np.linalg.inv(np.cov(X.T)), residuals)
    limit = stats.f(3, 77).isf(0.2) * 3 * 79 / 77 * 81 / 80
    np.testing.assert_allclose(answers.squared_distance, distances)
    np.testing.assert_allclose(answers.limit, limit)
    assert list(answers.prediction == "atypical") == list(distances > limit)


def test_the_predicted_classs_own_p_value_may_be_far_below_the_largest(quadric, write, rng):
    y = np.repeat(["tight", "wide"], 200)
    write("rows.csv", rng.normal(size=(400, 4)) * np.where(y == "wide", 100, 1)[:, None], y)
    write("new.csv", [[5.0, 0, 0, 0]])
    quadric("fit rows.csv -t y -m quadratic -o m")
    [answer] = quadric.frame("predict m new.csv --typicality").itertuples()
    assert answer.prediction == "tight"
    assert answer.own_typicality < 0.001 < 0.9 < answer.typicality


def test_a_plain_fit_names_a_misplaced_decimal_point_and_a_robust_one_drops_it(quadric, iris):
    assert quadric("fit iris.csv -t y -m linear").err == ""
    table = pd.read_csv("iris.csv")
    table.loc[60, "x2"] *= 10
    table.to_csv("iris.csv", index=False)
    notes = quadric("fit iris.csv -t y -m linear -o plain").err
    assert "line 62" in notes
    assert '35 in "x2"' in notes
    assert quadric.json("fit iris.csv -t y -m linear --robust -o m")["counts"] == [50, 49, 50]
    assert not any("line" in note for name in ("plain", "m") for note in q.load(name).notes_)


@pytest.mark.parametrize("options", ["-t y -m linear", "-m detector --ignore y"])
def test_a_wild_cell_that_no_sample_holds_is_found_across_files(quadric, write, rng, options):
    X, y = rng.normal(size=(200_000, 2)), np.arange(200_000) % 2
    X[150_001, 1] = 12345
    write("a.parquet", X[:100_000], y[:100_000])
    write("b.parquet", X[100_000:], y[100_000:])
    notes = quadric(f"fit a.parquet b.parquet {options}").err
    assert "b.parquet" in notes
    assert '12345 in "x1"' in notes

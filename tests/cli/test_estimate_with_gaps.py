"""`quadric estimate` on tables with gaps: printed, saved and resumed alike."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import quadric as q


@pytest.fixture
def holed(rng):
    """Three unrelated columns, of which the second is half missing."""
    X = rng.normal(size=(2000, 3))
    X[::2, 1] = np.nan
    return X


def widths(result, name):
    return np.subtract(result[f"{name}_interval"]["high"], result[f"{name}_interval"]["low"])


def test_an_unrelated_column_has_the_interval_of_its_observed_values(quadric, write, holed):
    write("t.csv", holed)
    result, printed = quadric.json("estimate t.csv"), quadric("estimate t.csv")
    assert result["observed"] == [2000, 1000, 2000]
    assert re.search(r"observed\n.* 2,000\nx1 .* 1,000\n", printed.out)
    assert printed.err == ""
    error = np.nanstd(holed, axis=0) / np.sqrt(result["observed"])
    assert_allclose(widths(result, "mean"), 2 * 1.96 * error, rtol=0.01)
    assert_allclose(widths(result, "sd"), 2 * 1.96 * error / 2**0.5, rtol=0.01)
    assert widths(result, "correlation")[0, 1] == pytest.approx(2 * 1.96 / 1000**0.5, rel=0.05)


@pytest.mark.parametrize("by", ["", "--by y"])
def test_saved_and_resumed_estimates_have_the_intervals_of_one(quadric, write, holed, by):
    y = np.tile(list("aabb"), 500) if by else None
    frame = write("all.csv", holed, y)
    frame[:1000].to_csv("monday.csv", index=False)
    frame[1000:].iloc[:, ::-1].to_csv("tuesday.csv", index=False)
    quadric(f"estimate monday.csv -o p {by}")
    resumed = quadric.json(f"estimate tuesday.csv --prior p -o p {by}")
    assert quadric.json("show p") == resumed
    once, saved = quadric.json(f"estimate all.csv {by}"), q.load("p")
    if by:
        resumed, once, saved = resumed["groups"][0], once["groups"][0], saved["a"]
    assert resumed["observed"] == pytest.approx(once["observed"])
    for name, (low, high) in saved.credible_intervals()._asdict().items():
        assert_allclose(widths(resumed, name), widths(once, name), rtol=0.03)
        assert_allclose(high - low, widths(resumed, name), rtol=0.01)


def test_an_estimate_goes_on_from_a_single_row_with_a_gap(quadric, write, holed):
    write("many.csv", holed[1:])
    write("one.csv", holed[:1])
    quadric("estimate many.csv -o p")
    resumed = quadric.json("estimate one.csv --prior p")
    assert resumed["observed"] == pytest.approx([2000, 1000, 2000])
    assert_allclose(resumed["mean"], np.nanmean(holed, axis=0), atol=0.005)


def test_a_group_without_a_value_in_a_column_has_no_interval_there(quadric, write, holed):
    write("t.csv", holed[:100], np.tile(list("ab"), 50))
    lacking = quadric.json("estimate t.csv --by y")["groups"][0]
    assert lacking["observed"] == [50, 0, 50]
    assert [end is None for end in lacking["mean_interval"]["low"]] == [False, True, False]

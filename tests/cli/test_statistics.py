"""The summary, selection, explanations, and what `fit` leads with."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import quadric as q


def test_the_summary_of_a_saved_model_has_the_published_figures(quadric, iris):
    quadric("fit iris.csv -t y -o m")
    result, text = quadric.json("summary m"), quadric("summary m").out
    assert result["wilks"]["statistic"] == pytest.approx(0.023439, abs=5e-7)
    assert result["box_m"]["dof"] == [20]
    assert re.search(r"Wilks' lambda +0.0234386 +F +199.145 +8, 288", text)
    assert re.search(r"Box's M +146.663 +chi-squared +140.943 +20", text)
    assert text == f"{q.load('m').summary()}\n"
    quadric("report m iris.csv -o page.html")
    assert '<td class="number">146.663</td>' in Path("page.html").read_text("utf-8")


def test_a_missing_test_is_null_with_a_reason_and_a_detector_has_no_summary(quadric, iris):
    quadric("fit iris.csv -t y -m naive -o m")
    wilks = quadric.json("summary m")["wilks"]
    assert (wilks["p_value"], "no correlations" in wilks["reason"]) == (None, True)
    quadric("fit iris.csv -m detector --ignore y -o d")
    assert "no classes" in quadric.refusal("summary d")
    assert "classifiers" in quadric.refusal("predict d iris.csv --explain")
    assert "classifier" in quadric.refusal("fit iris.csv -m detector --select 2")


def test_a_selected_model_is_that_of_its_columns_and_needs_no_others(quadric, iris):
    result = quadric.json("fit iris.csv -t y -m quadratic --select 2 -o m --held-out held.csv")
    assert result["selection"]["columns"] == ["x2", "x1"]
    held = pd.read_csv("held.csv")
    assert np.mean(held["prediction"] != held["y"]) == pytest.approx(result["held_out"]["error"])
    quadric("fit iris.csv -t y -m quadratic --features x1,x2 -o plain")
    pd.read_csv("iris.csv")[["x2", "x1"]].to_csv("two.csv", index=False)
    assert quadric("predict m two.csv").out == quadric("predict plain two.csv").out
    assert "selected from 4" in quadric.json("summary m")["wilks"]["reason"]
    assert "selected" in quadric("evaluate m iris.csv").err


def test_selection_takes_categories_gaps_groups_and_priors(quadric, penguins):
    penguins.assign(nest=np.arange(344) // 2).to_csv("nests.csv", index=False)
    result = quadric.json("fit nests.csv -t species --select auto --group nest --priors equal")
    assert "island" in result["selection"]["columns"]
    assert (result["held_out"]["groups"], result["held_out"]["error"] < 0.03) == (172, True)


@pytest.mark.parametrize("select", ["5", "auto"])
def test_columns_selected_from_noise_get_the_error_of_guessing(quadric, write, rng, select):
    write("noise.csv", rng.normal(size=(120, 400)), np.arange(120) % 2)
    result = quadric.json(f"fit noise.csv -t y -m linear --select {select}")
    assert result["held_out"]["error"] == pytest.approx(0.5, abs=0.12)


def test_predict_writes_the_three_largest_contributions(quadric, penguins):
    quadric("fit penguins.csv -t species -m linear -o m")
    written, found = (
        quadric.frame("predict m penguins.csv --explain"),
        q.load("m").explain(penguins),
    )
    assert written["runner_up"].tolist() == found.b.tolist()
    parts = pd.DataFrame(found.contributions, columns=found.names)
    for row in 0, 200, 343:
        largest = parts.loc[row].sort_values(key=abs, ascending=False)[:3]
        assert written.filter(like="reason").loc[row].tolist() == largest.index.tolist()
        assert_allclose(written.filter(like="contribution").loc[row], largest, rtol=1e-6)
    assert written.filter(like="reason").loc[3].count() == 2  # only island and year are known


def test_fit_leads_with_the_held_out_confusion_of_mass_and_the_columns_that_matter(quadric, iris):
    counts = quadric.json("fit iris.csv -t y -m linear")["held_out"]["confusion"]["counts"]
    assert counts == [[50, 0, 0], [0, 48, 2], [0, 1, 49]]
    parts = quadric("fit iris.csv -t y -m linear").out.split("\n\n")
    assert re.search(r"versicolor +0 +48 +2\n", parts[1])
    assert re.match(r"column +importance.*\nx2 .* 94.1%\n", parts[2])


def test_equations_print_only_when_short_or_asked_for(quadric, iris):
    assert quadric("fit iris.csv -t y -m linear").out.count("= 0") == 3
    assert "= 0" not in quadric("fit iris.csv -t y -m quadratic -o m").out
    assert "= 0" in quadric("show m --boundary setosa virginica").out


@pytest.mark.parametrize("line", ["fit many.csv -t y -m linear -o m", "evaluate m many.csv"])
def test_a_confusion_table_keeps_its_columns_or_lists_the_mistakes(quadric, write, rng, line):
    for classes, shown in (11, r"predicted +0 .* 10\n"), (40, "commonest mistakes"):
        y = np.arange(10 * classes) % classes
        write("many.csv", rng.normal(size=(len(y), 2)) + y[:, None], y)
        quadric("fit many.csv -t y -m linear -o m")
        assert re.search(shown, quadric(line).out)


def test_a_wide_fit_shows_the_columns_that_separate_best(quadric, write, rng):
    X, y = rng.normal(size=(30, 300)), np.arange(30) % 2
    X[:, 277] += 4 * y
    write("wide.csv", X, y)
    text = quadric("fit wide.csv -t y -m linear -o m").out
    assert re.search(r"of 300 columns .*\nx277 .*\nmean .*?\nx277 ", text, re.S)
    assert len(text.splitlines()) < 40
    [boundary] = quadric.json("show m --boundary 0 1")["boundaries"]
    assert (boundary["S"], len(boundary["c"])) == (None, 300)
    quadric("fit wide.csv -t y -m naive -o m")
    assert "too long" in quadric.refusal("show m --boundary 0 1")


def test_a_model_from_parameters_works_in_the_command(quadric, blobs):
    q.save(q.NearestMean.from_parameters([[0, 0, 0], [3, 0, 0]], classes=["a", "b"]), "m")
    assert "Given parameters" in quadric("show m").out
    assert quadric.json("evaluate m blobs.csv -t y")["error"] < 0.12
    assert "were given" in quadric.refusal("update m blobs.csv -t y")


class TestConjugateCases:
    rows = np.array([11.0, 12, 12, 13])

    @pytest.fixture(autouse=True)
    def _files(self, write):
        write("one.csv", self.rows)
        write("two.csv", np.c_[self.rows, [1.0, 3, 2, 6]], by=list("aabb"))

    def interval(self, result, name):
        return [end[0] for end in result[f"{name}_interval"].values()]

    @pytest.mark.parametrize(
        ("options", "name", "expected"),
        [
            ("--known-variance 9", "mean", stats.norm(12, 1.5).interval(0.95)),
            (
                "--known-variance 9 --prior-count 5 --prior-mean 3",
                "mean",
                stats.norm(7, 1).interval(0.95),
            ),
            ("--known-mean 10", "sd", np.sqrt(18 / stats.chi2(4).isf([0.025, 0.975]))),
            (
                "--known-mean 10 --prior-count 3 --prior-sd 2",
                "sd",
                np.sqrt(30 / stats.chi2(7).isf([0.025, 0.975])),
            ),
            (
                "--prior-count 4 --prior-mean 10 --prior-sd 2",
                "mean",
                stats.t(8, 11, np.sqrt(26 / 64)).interval(0.95),
            ),
        ],
    )
    def test_a_typed_prior_gives_the_textbooks_interval(self, quadric, options, name, expected):
        assert_allclose(self.interval(quadric.json(f"estimate one.csv {options}"), name), expected)
        assert ("known" in quadric(f"estimate one.csv {options}").out) == ("known" in options)

    @pytest.mark.parametrize(
        "prior",
        [
            q.NormalMean(0.0, 4.0, 1.0),
            q.GammaPrecision(2, 3, mean=10),
            q.NormalGamma(10, 2, 3, 4),
            q.NormalMean([0, 0], [[2, 1], [1, 2]], [1, 4]),
            q.WishartPrecision(4, [1, 2], [10, 2]),
            q.NormalWishart([10, 2], 2, 4, [1, 2]),
        ],
        ids=lambda prior: type(prior).__name__,
    )
    def test_every_saved_prior_is_updated_as_the_library_does(self, quadric, prior):
        line = "one.csv" if np.size(prior.mean) == 1 else "two.csv"
        rows = pd.read_csv(line).filter(like="x").to_numpy()
        q.save(prior, "p")
        quadric(f"estimate {line} --prior p -o p")
        result = quadric.json(f"estimate {line} --prior p")
        expected = prior.update(rows).update(rows).credible_intervals()
        for name in "mean", "sd":
            assert_allclose(
                [*result[f"{name}_interval"].values()], np.reshape(getattr(expected, name), (2, -1))
            )
        assert "interval" in quadric("show p").out

    def test_groups_keep_what_is_known_also_if_they_are_new_or_have_gaps(self, quadric, write, rng):
        quadric("estimate two.csv --by by --known-variance x1=9,x0=4 -o p")
        X = rng.normal(size=(40, 2))
        X[:10, 1] = np.nan
        write("later.csv", X, by="c")
        *_, new = quadric.json("estimate later.csv --by by --prior p")["groups"]
        assert (new["group"], new["sd"]) == ("c", [2, 3])
        assert_allclose(new["observed"], [40, 30], atol=1.5)

    @pytest.mark.parametrize(
        ("options", "cause"),
        [
            ("--known-mean 1 --known-variance 1", "nothing to estimate"),
            (
                "--prior-count 3 --prior-mean 1",
                "takes --prior-count and --prior-mean and --prior-sd",
            ),
            ("--known-variance 1 --prior-sd 1", "not --prior-sd"),
            ("--known-variance 0", "above 0"),
            ("--known-mean 1,2,3", 'each of "x0", "x1"'),
            ("--known-mean x0=1", 'each of "x0", "x1"'),
            ("--known-mean x0=1,x7=2", 'no column "x7"'),
            ("--prior-count 1 --prior-mean 0 --prior-sd 1", "above 1 for 2 columns"),
            ("--prior one.csv --known-mean 1", "Leave out --known-mean"),
        ],
    )
    def test_options_that_make_no_prior_are_refused(self, quadric, options, cause):
        assert cause in quadric.refusal(f"estimate two.csv {options}")

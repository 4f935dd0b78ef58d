import io
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestCentroid


def bayes_rule(X, y, pooling=0.0, ddof=0, priors=None):
    groups = [X[y == label] for label in np.unique(y)]
    scatters = [np.cov(g.T, ddof=0) * len(g) for g in groups]
    pooled = sum(scatters) / (len(X) - ddof * len(groups))
    scores = [
        stats.multivariate_normal(g.mean(0), pooled if pooling else s / (len(g) - ddof)).logpdf(X)
        for g, s in zip(groups, scatters, strict=True)
    ]
    priors = [len(g) for g in groups] if priors is None else priors
    return special.softmax(np.transpose(scores) + np.log(priors), axis=1)


@pytest.mark.parametrize(
    ("options", "rule"),
    [
        ("quadratic", {}),
        ("quadratic --divisor unbiased", {"ddof": 1}),
        ("quadratic --pooling 1", {"pooling": 1}),
        ("linear", {"pooling": 1}),
        ("linear --priors virginica=7,setosa=1,versicolor=2", {"pooling": 1, "priors": [1, 2, 7]}),
        ("quadratic --priors 0.1,0.2,0.7", {"priors": [1, 2, 7]}),
    ],
)
def test_probabilities_are_bayes_rule_on_scipys_densities(quadric, iris, options, rule):
    quadric(f"fit iris.csv --target y -o m --model {options}")
    assert_allclose(
        quadric.probabilities("predict m iris.csv"), bayes_rule(*iris, **rule), atol=1e-9
    )


def test_naive_and_nearest_agree_with_scikit_learn(quadric, iris):
    X, y = iris
    quadric("fit iris.csv -t y -m naive -o m")
    expected = GaussianNB(var_smoothing=0).fit(X, y).predict_proba(X)
    assert_allclose(quadric.probabilities("predict m iris.csv"), expected, atol=1e-7)
    quadric("fit iris.csv -t y -m nearest -o m")
    expected = NearestCentroid().fit(X, y).predict(X)
    assert_array_equal(quadric.frame("predict m iris.csv").prediction, expected)


def test_bayes_under_the_reference_prior_is_geissers_rule(quadric, iris):
    X, _ = iris
    quadric("fit iris.csv -t y -m bayes --prior reference -o m")
    laws = [
        stats.multivariate_t(g.mean(0), np.cov(g.T) * 49 / 46 * 51 / 50, df=46)
        for g in X.reshape(3, 50, 4)
    ]
    expected = special.softmax([law.logpdf(X) for law in laws], axis=0).T
    assert_allclose(quadric.probabilities("predict m iris.csv"), expected, atol=1e-9)


def test_a_saved_estimate_is_a_prior_worth_its_rows(quadric, iris, write):
    X, _ = iris
    write("earlier.csv", X[::7])
    quadric("estimate earlier.csv -o prior")
    quadric("fit iris.csv -t y -m bayes --prior prior -o m")
    groups = [np.vstack([X[::7], g]) for g in X.reshape(3, 50, 4)]
    laws = [stats.multivariate_t(g.mean(0), np.cov(g.T) * 71 / 68 * 73 / 72, 68) for g in groups]
    expected = special.softmax([law.logpdf(X) for law in laws], axis=0).T
    assert_allclose(quadric.probabilities("predict m iris.csv"), expected, atol=1e-9)
    assert quadric.json("show m")["model"] == "bayes"


@pytest.mark.parametrize(("model", "errors"), [("linear", 3), ("quadratic", 4)])
def test_the_held_out_error_is_that_of_mass_with_cv(quadric, iris, model, errors):
    held_out = quadric.json(f"fit iris.csv -t y -m {model}")["held_out"]
    assert held_out["error"] == pytest.approx(errors / 150)
    assert not held_out["sampled"]


def test_fit_says_when_its_error_comes_from_a_sample(quadric, write):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 50_000)
    write("t.parquet", rng.normal(size=(len(y), 2)) + y[:, None] * [2, 0], y)
    found = re.search(r"error ([\d.]+)%.*on a sample", quadric("fit t.parquet -t y -m linear").out)
    assert float(found[1]) == pytest.approx(100 * stats.norm.cdf(-1), abs=0.7)


def test_the_penguins_are_described_and_every_one_gets_a_prediction(quadric, penguins):
    result = quadric("fit penguins.csv --target species -o m")
    assert result.err == ""
    assert re.search(
        r"Model: auto.*Held-out error.*importance.*Chinstrap +68.*blend", result.out, re.S
    )
    answers = quadric.frame("predict m penguins.csv")
    assert (answers.prediction == penguins.species).mean() > 0.97
    assert answers.notna().all(axis=None)


def test_counts_and_means_are_those_of_pandas(quadric, iris):
    result, groups = quadric.json("fit iris.csv -t y"), pd.read_csv("iris.csv").groupby("y")
    assert dict(zip(result["classes"], result["counts"], strict=True)) == groups.size().to_dict()
    assert_allclose(result["means"], groups.mean())


def test_the_printed_equation_keeps_its_value_far_from_the_origin(quadric, blobs, write):
    X, y = blobs[0] + 2000, blobs[1]
    write("t.csv", X, y)
    text = quadric("fit t.csv -t y -m quadratic").out.partition("above 0): ")[2].partition("\n")[2]
    formula = re.sub(r"(\d) x|·x", r"\1*x", " ".join(text.split())).replace("²", "**2")
    values = eval(formula.removesuffix("= 0"), dict(zip(["x0", "x1", "x2"], X.T, strict=True)))
    expected = bayes_rule(X, y)
    assert_allclose(values, 2 * np.log(expected[:, 1] / expected[:, 0]), atol=0.02)


def test_predict_matches_columns_by_name_and_reads_standard_input(quadric, iris, monkeypatch):
    quadric("fit iris.csv -t y -m linear -o m")
    text = pd.read_csv("iris.csv").iloc[:, ::-1].to_csv(sep=";", decimal=",")
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(text.encode())))
    assert quadric("predict m - -o out.csv").out == ""
    assert_allclose(pd.read_csv("out.csv").iloc[:, 1:], bayes_rule(*iris, pooling=1), atol=1e-9)


def test_a_gap_is_integrated_out_and_an_empty_row_gets_the_priors(quadric, iris, write):
    X, y = iris[0][20:], iris[1][20:]
    write("t.csv", X, y)
    write("gaps.csv", np.vstack([np.full(4, np.nan), X * [1, 1, np.nan, 1]]))
    quadric("fit t.csv -t y -m quadratic -o m")
    expected = [np.array([30, 50, 50]) / 130, *bayes_rule(X[:, [0, 1, 3]], y)]
    assert_allclose(quadric.probabilities("predict m gaps.csv"), expected, atol=1e-8)


def test_the_readers_options_reach_the_reader(quadric):
    rows = "é|b|c|y\n1,5|7|1|p\n2,5|-999|2|p\n5,5|8|4|q\n7,5|6|3|q\n1|1|1|none\n"
    Path("t.txt").write_bytes(rows.encode("cp1252"))
    options = "--encoding cp1252 --separator | --decimal , --missing -999 --missing none"
    result = quadric.json(f"fit t.txt -t y -m naive {options} --ignore c")
    assert (result["features"], result["classes"]) == (["é", "b"], ["p", "q"])
    assert_allclose(result["means"], [[2, 7], [6.5, 7]])
    assert quadric.json(f"fit t.txt -t y {options} --features c,é")["features"] == ["c", "é"]


def test_forgetting_weighs_recent_rows_more(quadric, blobs):
    X, weights = blobs[0], 0.97 ** np.arange(199, -1, -1)
    means = quadric.json("fit blobs.csv -t y -m linear --forgetting 0.97")["means"]
    assert_allclose(means[1], np.average(X[100:], axis=0, weights=weights[100:]))


def test_costs_and_a_threshold_decide_from_the_probabilities(quadric, blobs):
    p = bayes_rule(*blobs)
    quadric("fit blobs.csv -t y -m quadratic -o m --costs b:a=9")
    assert_array_equal(quadric.frame("predict m blobs.csv").prediction == "b", p[:, 1] > 0.1)
    decided = quadric.frame("predict m blobs.csv --costs none --reject 0.9").prediction
    assert_array_equal(
        decided, np.select([p[:, 0] >= 0.9, p[:, 1] >= 0.9], ["a", "b"], "undecided")
    )


def test_priors_can_change_for_one_prediction_or_be_saved(quadric, blobs):
    quadric("fit blobs.csv -t y -m quadratic -o m")
    expected = bayes_rule(*blobs, priors=[1, 9])
    assert_allclose(quadric.probabilities("predict m blobs.csv --priors b=.9,a=.1"), expected)
    assert quadric.json("show m")["priors"] == [0.5, 0.5]
    quadric("show m --priors b=.9,a=.1 -o m")
    assert_allclose(quadric.probabilities("predict m blobs.csv"), expected)
    assert quadric.json("show m --priors frequencies")["priors"] == [0.5, 0.5]


def test_labels_in_options_may_hold_the_options_own_marks(quadric, blobs, write):
    write("t.csv", blobs[0], np.repeat(["<=50K, net", "x:y"], 100))
    options = "--priors", '"<=50K, net=1",x:y=3', "--costs", '"x:y:<=50K, net=5"'
    result = quadric.json("fit t.csv -t y -m linear", *options)
    assert (result["priors"], result["costs"]) == ([0.25, 0.75], [[0, 1], [5, 0]])


def hotelling(rows, X):
    (n, d), gap = rows.shape, X - rows.mean(0)
    distance = np.einsum("ij,ij->i", gap @ np.linalg.inv(np.cov(rows.T)), gap)
    return stats.f.sf(distance * n * (n - d) / (d * (n * n - 1)), d, n - d)


def test_typicality_is_the_best_of_the_classes_hotelling_p_values(quadric, iris):
    X, _ = iris
    quadric("fit iris.csv -t y -m quadratic -o m")
    expected = np.max([hotelling(g, X) for g in X.reshape(3, 50, 4)], axis=0)
    assert_allclose(quadric.frame("predict m iris.csv --typicality").typicality, expected)


def test_a_detector_needs_no_target_and_blames_the_odd_feature(quadric, blobs, write):
    rows, new = blobs[0][:100], np.array([[0, 0, 0], [0, 9, 0], [0, 0, 2.8]])
    write("t.csv", rows)
    write("new.csv", new)
    assert "alpha 0.001" in quadric("fit t.csv -m detector --alpha 0.001 -o m").out
    answers = quadric.frame("predict m new.csv").fillna("")
    assert list(answers.prediction) == ["typical", "atypical", "typical"]
    assert list(answers.blame) == ["", "x1", ""]
    assert_allclose(answers.typicality, hotelling(rows, new))
    assert quadric.frame("predict m new.csv --alpha 0.2").blame[2] == "x2"


def test_whole_numbers_are_in_numeric_order_and_stay_as_typed(quadric, iris, write):
    X, y = iris
    write("t.csv", X, np.repeat(["2", "007", "10"], 50))
    result = quadric.json("fit t.csv -t y -m quadratic -o m --priors 1,2,7")
    assert result["classes"] == ["2", "007", "10"]
    answers = quadric.frame("predict m t.csv")
    assert list(answers) == ["prediction", "p_2", "p_007", "p_10"]
    assert list(answers.prediction[::50]) == ["2", "007", "10"]
    assert_allclose(answers.iloc[:, 1:], bayes_rule(X, y, priors=[1, 2, 7]), atol=1e-9)
    assert re.search(r"predicted +2 +007 +10\n2 +50 +0 +0\n", quadric("evaluate m t.csv").out)

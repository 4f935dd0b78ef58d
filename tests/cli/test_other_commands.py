import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import metrics

import quadric as q

EXACT = ["quadratic", "linear", "bayes", "naive", "nearest"]


def test_evaluate_agrees_with_scikit_learns_metrics(quadric, iris, write):
    X, y = iris
    write("most.csv", X[1:], y[1:])  # the training rows themselves would be held out
    quadric("fit most.csv -t y -m naive -o m")
    answers, result = quadric.frame("predict m iris.csv"), quadric.json("evaluate m iris.csv")
    assert result["error"] == pytest.approx(6 / 150)
    assert_allclose(result["error_interval"], stats.binomtest(6, 150).proportion_ci())
    assert result["log_loss"] == pytest.approx(metrics.log_loss(y, answers.iloc[:, 1:]))
    assert_allclose(result["confusion"]["counts"], metrics.confusion_matrix(y, answers.prediction))
    text = quadric("evaluate m iris.csv --reject 0.9 --costs setosa:virginica=3").out
    assert re.search(r"Error 4.00%.*ROC area.*mean cost.*undecided.*came true", text, re.S)


def test_evaluate_names_unseen_labels_and_counts_them_as_errors(quadric, iris, write):
    X, y = iris
    write("two.csv", X[:100], y[:100])
    quadric("fit two.csv -t y -m linear -o m")
    result = quadric("evaluate m iris.csv")
    assert "Error 33.33%" in result.out
    assert '"virginica"' in result.err


def test_report_writes_a_page_with_names_as_text(quadric, blobs, write):
    write("t.csv", blobs[0], np.repeat(["<b>", "$x$"], 100))
    quadric("fit t.csv -t y -m linear -o m")
    assert quadric("report m t.csv -o page.html --title Trial").out == ""
    page = Path("page.html").read_text(encoding="utf-8")
    assert "Trial" in page
    assert "&lt;b&gt;" in page


def test_estimate_gives_the_classical_intervals(quadric, iris):
    X, _ = iris
    result = quadric.json("estimate iris.csv --level 0.9")
    assert_allclose(result["covariance"], np.cov(X.T))
    assert_allclose(result["correlation"], np.corrcoef(X.T))
    means = stats.t.interval(0.9, 149, X.mean(0), stats.sem(X))
    assert_allclose([*result["mean_interval"].values()], means)
    sd = X.std(0, ddof=1) * np.sqrt(149 / stats.chi2.ppf([[0.95], [0.05]], 149))
    assert_allclose([*result["sd_interval"].values()], sd)
    ends = [end[0][2] for end in result["correlation_interval"].values()]
    assert_allclose(ends, stats.pearsonr(X[:, 0], X[:, 2]).confidence_interval(0.9), atol=0.003)
    assert re.search(r"x0 +5.843 +5.71 to 5.977", quadric("estimate iris.csv").out)


def numbers(result):
    return np.array(re.findall(r"(?<![x\d])-?\d[\d.e+-]*", json.dumps(result)), float)


@pytest.mark.parametrize("by", ["", "--by y"])
def test_yesterdays_posterior_as_todays_prior_gives_one_estimate(quadric, iris, write, by):
    X, y = iris
    write("monday.csv", X[:52], y[:52])
    write("rest.csv", X[52:], y[52:]).iloc[:, ::-1].to_csv("tuesday.csv", index=False)
    quadric(f"estimate monday.csv -o p {by}")
    resumed = quadric.json(f"estimate tuesday.csv --prior p -o p {by}")
    assert_allclose(numbers(resumed), numbers(quadric.json(f"estimate iris.csv {by}")))
    assert quadric.json("show p") == resumed
    if by:
        assert_allclose([g["mean"] for g in resumed["groups"]], X.reshape(3, 50, 4).mean(1))
        assert "--by" in quadric.refusal("estimate iris.csv --prior p")


def test_what_the_rows_cannot_tell_is_null(quadric, write):
    write("t.csv", [[1.5, 7], [2.5, 7], [5, 7], [4, 7]], list("aaab"))
    many, one = quadric.json("estimate t.csv --by y")["groups"]
    assert (many["sd"][1], many["correlation"][0][1]) == (0, None)
    assert (one["mean"], one["sd"]) == ([4, 7], [None, None])
    assert "b: 1 row\n" in quadric("estimate t.csv --by y").out


def test_with_gaps_the_mean_is_andersons_regression_estimate(quadric, iris, write):
    x, z = iris[0][:, 0], iris[0][:, 2]
    write("t.csv", np.c_[x, np.where(x < 6.5, z, np.nan)])
    line = stats.linregress(x[x < 6.5], z[x < 6.5])
    expected = line.intercept + line.slope * x.mean()
    assert quadric.json("estimate t.csv")["mean"][1] == pytest.approx(expected, abs=1e-5)
    assert quadric.json("estimate t.csv")["observed"] == [150, (x < 6.5).sum()]


@pytest.mark.parametrize("model", [*EXACT, "detector"])
def test_updating_or_merging_gives_the_model_of_all_rows(quadric, iris, write, model):
    X, y = iris
    fit = f"fit -m {model} {'-t y' * (model != 'detector')}"
    write("first.csv", X[:75], y[:75])
    write("one.csv", X[75:76], y[75:76])
    write("rest.csv", X[76:], y[76:]).iloc[:, ::-1].to_csv("rest.csv", index=False)
    for files, name in ("iris.csv", "all"), ("first.csv", "first"), ("rest.csv one.csv", "rest"):
        quadric(f"{fit} {files} -o {name}")
    quadric("merge first rest -o merged")
    quadric("update first one.csv -o updated")
    quadric("update updated rest.csv")
    assert quadric.json("show first")["rows"] == 75
    expected = quadric.frame("predict all iris.csv")
    for name in ("merged", "updated"):
        pd.testing.assert_frame_equal(
            quadric.frame(f"predict {name} iris.csv"), expected, atol=1e-7
        )


def test_a_new_class_needs_a_prior_if_the_others_were_given_one(quadric, iris, write):
    X, y = iris
    write("two.csv", X[:100], y[:100])
    write("third.csv", X[100:], y[100:])
    quadric("fit two.csv -t y -m linear -o m --priors 1,3")
    assert "virginica" in quadric.refusal("update m third.csv")
    assert quadric.json("update m third.csv --priors 1,3,4")["priors"] == [0.125, 0.375, 0.5]


@pytest.mark.parametrize("model", ["auto", *EXACT])
def test_the_library_opens_the_commands_model(quadric, iris, model):
    quadric(f"fit iris.csv -t y -m {model} -o m")
    expected = q.load("m").predict_proba(pd.read_csv("iris.csv"))
    assert_allclose(quadric.probabilities("predict m iris.csv"), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("labels", "spelled"),
    [
        ([2, 10], ["2", "10.0"]),
        ([2.0, 10.0], ["2", "10"]),
        ([False, True], ["FALSE", "true"]),
        (np.array(["2020-01-01", "2021-01-01"], "M8[D]"), ["2020-01-01", "2021-01-01"]),
    ],
)
def test_a_files_labels_take_the_type_of_the_librarys(quadric, blobs, write, labels, spelled):
    X, y = blobs[0], np.repeat(labels, 100)
    frame = write("t.csv", X, np.repeat(spelled, 100)).drop(columns="y")
    model = q.LinearDiscriminant().fit(frame, y)
    q.save(model, "m")
    assert list(quadric.frame("predict m t.csv").prediction) == [*map(str, model.predict(frame))]
    assert "--target" in quadric.refusal("evaluate m t.csv")
    assert quadric.json("evaluate m t.csv -t y")["error"] == pytest.approx(
        np.mean(model.classes_[model.leave_one_out(frame, y).argmax(axis=1)] != y)
    )
    assert quadric.json(f"show m --priors {spelled[0]}=1,{spelled[1]}=3")["priors"] == [0.25, 0.75]
    assert "are text" in quadric.refusal("update m blobs.csv -t y")
    quadric("update m t.csv -t y")
    assert_array_equal(q.load("m").classes_, labels)
    assert q.load("m").classes_.dtype == y.dtype
    assert_array_equal(q.load("m").class_count_, [200, 200])


@pytest.mark.parametrize("order", ["library command", "command library"])
def test_models_of_the_library_and_the_command_merge(quadric, blobs, write, order):
    X, y = blobs[0][50:], np.repeat([2, 10], [50, 100])
    q.save(q.AutoDiscriminant().fit(write("t.csv", X, y).drop(columns="y"), y), "library")
    quadric("fit t.csv -t y -o command")
    result = quadric.json(f"merge {order} -o m")
    assert ([*map(str, result["classes"])], result["counts"]) == (["2", "10"], [100, 200])
    assert quadric.json("evaluate m t.csv")["error"] < 0.1


def test_a_model_without_names_takes_the_numeric_columns_in_order(quadric, blobs, write):
    X, y = blobs[0], np.repeat([0, 1], 100)
    write("t.csv", X, y)
    q.save(model := q.QuadraticDiscriminant().fit(X, y), "m")
    assert "3 features without names" in quadric.refusal("predict m t.csv")
    assert_allclose(quadric.probabilities("predict m t.csv --ignore y"), model.predict_proba(X))
    assert quadric.json("update m t.csv -t y")["counts"] == [200, 200]


def test_moments_and_posteriors_pass_between_library_and_command(quadric, blobs):
    X, _ = blobs
    quadric("estimate blobs.csv -o p")
    assert_allclose(q.load("p").mean, X.mean(0))
    q.save(q.Moments.of(X), "moments")
    assert_allclose(quadric.json("show moments")["covariance"], np.cov(X.T))
    assert quadric.json("estimate blobs.csv --prior moments")["count"] == 400
    q.save(q.NormalGamma.reference().update(X[:, 0]), "one")
    assert_allclose(quadric.json("show one")["sd"], X[:, 0].std(ddof=1))
    q.save(q.GammaPrecision(shape=2, rate=5, mean=0), "gamma")
    assert "worth 4 rows of variance 2.5" in quadric("show gamma").out
    assert quadric.json("show gamma")["rate"] == 5

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import quadric as q

MEANS = [[3, 6], [3, -2]]
COVARIANCES = [np.diag([0.5, 2]), np.diag([2, 2])]
TILTED = [[2, 1], [1, 3]]
CASES = [
    (q.QuadraticDiscriminant, [TILTED, np.eye(2)], [TILTED, 1]),
    (q.QuadraticDiscriminant, [1, 4], [1, 4]),
    (q.LinearDiscriminant, TILTED, [TILTED, TILTED]),
    (q.NearestMean, 5, [5, 5]),
]


@pytest.mark.parametrize(("kind", "given", "covariances"), CASES)
def test_the_probabilities_are_bayes_theorem_before_and_after_saving(
    kind, given, covariances, rng, tmp_path
):
    model, X = kind.from_parameters(MEANS, given, [0.2, 0.8], ["z", "a"]), rng.normal(2, 2, (50, 2))
    pairs = zip(MEANS, covariances, strict=True)
    joint = np.array([stats.multivariate_normal(*each).pdf(X) for each in pairs]).T * [0.2, 0.8]
    q.save(model, tmp_path / "m.npz")
    for each in model, q.load(tmp_path / "m.npz"):
        assert each.classes_.tolist() == ["a", "z"]
        assert_allclose(each.predict_proba(X)[:, ::-1], joint / joint.sum(axis=1, keepdims=True))
        assert each.bayes_error(1000) == model.bayes_error(1000)


def test_the_boundary_has_the_textbooks_s_c_and_f():
    edge = q.QuadraticDiscriminant.from_parameters(MEANS, COVARIANCES).boundary(0, 1)
    assert_allclose(edge.S, [[1.5, 0], [0, 0]], atol=1e-12)
    assert_allclose([*edge.c, edge.F], [-4.5, -4, 29.5 - np.log(4)])
    assert edge.kind == "paraboloid"


def test_the_nearest_mean_takes_very_many_features():
    model = q.NearestMean.from_parameters([np.zeros(50_000), np.ones(50_000)], 25_000)
    assert model.decision_function(np.ones((1, 50_000))) == pytest.approx([1])


def test_typicality_under_known_parameters_is_chi_squared():
    model = q.QuadraticDiscriminant.from_parameters(MEANS, COVARIANCES)
    assert_allclose(model.typicality([[4, 4]])[0], stats.chi2.sf([4, 18.5], 2), rtol=1e-5)
    for kind in q.LinearDiscriminant, q.NearestMean:
        found = kind.from_parameters(MEANS, 2).typicality([[4, 4]])[0]
        assert_allclose(found, stats.chi2.sf([2.5, 18.5], 2), rtol=1e-5)


def test_draws_have_the_given_shares_means_and_covariances():
    model = q.QuadraticDiscriminant.from_parameters(MEANS, [TILTED, np.eye(2)], [0.3, 0.7], [5, 2])
    X, y = model.sample(50_000, rng=1)
    assert np.mean(y == 5) == pytest.approx(0.3, abs=0.01)
    assert_allclose(X[y == 5].mean(axis=0), MEANS[0], atol=0.05)
    assert_allclose(np.cov(X[y == 5].T), TILTED, atol=0.1)
    assert_allclose(model.sample(5, 1)[0], model.sample(5, 1)[0])


def overlap(means, deviations, priors):
    x = np.linspace(-30, 30, 600_001)
    joint = stats.norm.pdf(x[:, None], means, deviations) * priors
    return 1 - np.trapezoid(joint.max(axis=1), x)


@pytest.mark.parametrize("kind", [q.QuadraticDiscriminant, q.LinearDiscriminant, q.NearestMean])
def test_the_bayes_error_of_two_classes_with_one_covariance_is_exact(kind):
    assert kind.from_parameters([0, 2], 1).bayes_error() == (pytest.approx(stats.norm.cdf(-1)), 0)
    error = kind.from_parameters([[0, 0], [3, 4]], 4, [0.1, 0.9]).bayes_error()
    assert float(error) == pytest.approx(overlap([0, 5], 2, [0.1, 0.9]))
    assert kind.from_parameters([1, 1], 1, [0.3, 0.7]).bayes_error().error == pytest.approx(0.3)


@pytest.mark.parametrize("means", [[0, 1, 4], [0, 15, -15]])
def test_any_other_bayes_error_lies_within_its_stated_accuracy(means):
    model = q.QuadraticDiscriminant.from_parameters(means, [1, 4, 0.25], [0.5, 0.3, 0.2])
    error, accuracy = model.bayes_error()
    assert abs(error - overlap(means, [1, 2, 0.5], [0.5, 0.3, 0.2])) <= accuracy < 0.002


def test_it_matches_tables_by_name_plots_and_has_distances_but_no_tests():
    model = q.LinearDiscriminant.from_parameters(pd.DataFrame(MEANS, columns=["u", "v"]), 4)
    assert model.predict(pd.DataFrame({"v": [6, -2], "u": [0, 0]})).tolist() == [0, 1]
    summary = model.summary()
    assert summary.distances.statistic[0, 1] == pytest.approx(16)
    assert "nothing to test" in summary.wilks.reason
    plt.switch_backend("agg")
    for rows in (), model.sample(50, 0):
        lines = [each.get_gid() for each in q.plot.boundary(model, *rows).get_children()]
        assert (lines.count("ellipse"), "boundary" in lines) == (2, True)
    plt.close("all")


def test_it_refuses_rows_and_a_fitted_model_has_no_bayes_error(blobs):
    X, y = blobs[0][:, :2], blobs[1]
    model, fitted = q.LinearDiscriminant.from_parameters(MEANS), q.LinearDiscriminant().fit(X, y)
    for attempt in (
        model.partial_fit,
        model.unlearn,
        model.leave_one_out,
        lambda *_: fitted.merge(model),
    ):
        with pytest.raises(q.InputError, match="parameters were given"):
            attempt(X, y)
    with pytest.raises(q.InputError, match="leave_one_out"):
        fitted.bayes_error()


@pytest.mark.parametrize(
    ("kind", "arguments", "cause"),
    [
        (q.QuadraticDiscriminant, ([[0, 1]],), "two classes or more"),
        (q.QuadraticDiscriminant, (MEANS, np.eye(3)), r"shape \(3, 3\)"),
        (q.QuadraticDiscriminant, (MEANS, [np.eye(2), np.ones((2, 2))]), r"\[1\] must be positive"),
        (q.QuadraticDiscriminant, (MEANS, [[1, 0.5], [0, 1]]), "not symmetric"),
        (q.QuadraticDiscriminant, (MEANS, 1, [1, 2, 3]), "priors has shape"),
        (q.QuadraticDiscriminant, (MEANS, 1, None, ["a", "a"]), "2 different labels"),
        (q.LinearDiscriminant, (MEANS, COVARIANCES), "one covariance"),
        (q.NearestMean, (MEANS, TILTED), "one variance"),
    ],
)
def test_parameters_that_the_model_cannot_have_are_refused(kind, arguments, cause):
    with pytest.raises(q.InputError, match=cause):
        kind.from_parameters(*arguments)

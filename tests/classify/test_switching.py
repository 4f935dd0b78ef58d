"""What docs/switching.md says of scikit-learn, MASS 7.3-58.2, mclust 6.0.0 and SAS."""

import numpy as np
import pytest
from scipy import special
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.neighbors import NearestCentroid

import quadric as q

ROWS = [70, 83, 119, 133]
"""R's values below are its probabilities of versicolor for these rows of iris."""

SIZES = np.array([20, 35, 50])


@pytest.fixture
def unequal(iris):
    """The first 20, 35 and 50 rows of the three species."""
    kept = np.r_[0:20, 50:85, 100:150]
    return iris[0][kept], iris[1][kept]


def near(values):
    return pytest.approx(values, abs=1e-9)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (q.LinearDiscriminant, LinearDiscriminantAnalysis),
        (q.QuadraticDiscriminant, QuadraticDiscriminantAnalysis),
    ],
)
@pytest.mark.parametrize("priors", [None, [0.2, 0.5, 0.3]])
def test_probabilities_are_scikit_learns(unequal, ours, theirs, priors, peer_divisor):
    X, y = unequal
    expected = theirs(priors=priors).fit(X, y).predict_proba(X)
    assert ours(divisor=peer_divisor, priors=priors).fit(X, y).predict_proba(X) == near(expected)


def test_linear_scores_are_scikit_learns_but_for_a_term_common_to_the_classes(
    unequal, peer_divisor
):
    X, y = unequal
    ours = q.LinearDiscriminant(divisor=peer_divisor).fit(X, y)
    theirs = LinearDiscriminantAnalysis().fit(X, y)
    # They measure from the mean of the rows, and we from the mean of the class means.
    shift = np.linalg.solve(ours.covariance_, X.mean(axis=0) - theirs.means_.mean(axis=0))
    assert np.abs(shift).min() > 0.1
    assert ours.coef_ == near(theirs.coef_ + shift)
    assert np.diff(ours.intercept_) == near(np.diff(theirs.intercept_))
    assert np.diff(ours.decision_function(X)) == near(np.diff(theirs.decision_function(X)))


@pytest.mark.parametrize("kept", [slice(None), slice(65, None)], ids=["equal", "two"])
def test_linear_scores_are_scikit_learns_for_equal_classes_and_for_two(iris, kept, peer_divisor):
    X, y = iris[0][kept], iris[1][kept]
    ours = q.LinearDiscriminant(divisor=peer_divisor).fit(X, y)
    theirs = LinearDiscriminantAnalysis().fit(X, y)
    assert ours.coef_ == near(theirs.coef_)
    assert ours.intercept_ == near(theirs.intercept_)


@pytest.mark.parametrize(("first", "constant"), [(0, 4 / 2 * np.log(2 * np.pi)), (20, 0)])
def test_quadratic_scores_keep_the_constant_that_scikit_learn_drops(
    unequal, first, constant, peer_divisor
):
    X, y = unequal[0][first:], unequal[1][first:]
    theirs = QuadraticDiscriminantAnalysis().fit(X, y).decision_function(X)
    ours = q.QuadraticDiscriminant(divisor=peer_divisor).fit(X, y).decision_function(X)
    assert ours == near(theirs - constant)


def test_the_nearest_means_probabilities_agree_with_predict_and_scikit_learns_do_not(wine):
    X, y = wine
    ours, theirs = q.NearestMean().fit(X, y), NearestCentroid().fit(X, y)
    assert (ours.predict_proba(X).argmax(axis=1) == theirs.predict(X)).all()
    assert (theirs.predict_proba(X).argmax(axis=1) != theirs.predict(X)).any()


def test_the_reference_prior_is_the_predictive_rule_of_mass_after_a_fit_by_mle(iris):
    found = q.BayesianDiscriminant("reference").fit(*iris).predict_proba(iris[0][ROWS])[:, 1]
    assert found == near([0.381619823943, 0.191185773985, 0.080308965640, 0.616383578539])
    after_the_default_fit = [0.387699826186, 0.198042208259, 0.084599125895, 0.618538754744]
    assert np.abs(found - after_the_default_fit).min() > 1e-3


def test_for_unequal_classes_the_predictive_rule_of_mass_lacks_a_factor(iris, unequal):
    factor = special.gamma(SIZES / 2) / special.gamma((SIZES - 4) / 2)
    model = q.BayesianDiscriminant("reference", priors=SIZES / factor).fit(*unequal)
    recorded = [0.640146972910, 0.360097979971, 0.223840293585, 0.705333976726]
    assert model.predict_proba(iris[0][ROWS])[:, 1] == near(recorded)


@pytest.mark.parametrize(
    ("kind", "with_priors", "left_out"),
    [
        (
            q.LinearDiscriminant,
            [0.507401128432, 0.238165025436, 0.235824253144, 0.793756577669],
            [0.204917763277, 0.073975933095, 0.162452246839, 0.684095173397],
        ),
        (
            q.QuadraticDiscriminant,
            [0.638480245380, 0.337621359224, 0.136995276440, 0.720365539322],
            [0.225970032559, 0.077272922897, 0.102544470353, 0.581801083540],
        ),
    ],
)
def test_priors_and_cross_validation_are_those_of_mass(iris, unequal, kind, with_priors, left_out):
    X, y = iris[0][ROWS], iris[1][ROWS]
    model = kind(divisor="unbiased").fit(*unequal)
    assert model.leave_one_out(X, y)[:, 1] == near(left_out)
    assert model.set_params(priors=[0.2, 0.5, 0.3]).predict_proba(X)[:, 1] == near(with_priors)


def test_coordinates_under_priors_are_those_of_mass(iris, unequal):
    model = q.LinearDiscriminant(divisor="unbiased", priors=[0.2, 0.5, 0.3]).fit(*unequal)
    assert np.abs(model.transform(iris[0])[70]) == near([2.297831385456, 1.351677300227])


MCLUST = {
    "EEE": (q.LinearDiscriminant(), [0.299003547198, 0.111106325106, 0.109797075759]),
    "VVV": (q.QuadraticDiscriminant(), [0.418904144162, 0.168623502759, 0.056633832972]),
    "VVI": (q.NaiveBayes(), [0.193439299458, 0.608068638301, 0.953184840325]),
    "EII": (q.NearestMean(priors=SIZES), [0.745562672915, 0.495868294304, 0.842634106157]),
}


@pytest.mark.parametrize(("model", "recorded"), MCLUST.values(), ids=MCLUST)
def test_probabilities_are_those_of_mclusts_edda(iris, unequal, model, recorded):
    assert model.fit(*unequal).predict_proba(iris[0][ROWS[:3]])[:, 1] == near(recorded)


def test_error_counts_are_those_of_the_iris_example_in_the_sas_manual(iris):
    X, y = iris
    model = q.QuadraticDiscriminant(divisor="unbiased", priors="equal").fit(X, y)
    left_out = model.leave_one_out(X, y).argmax(axis=1)
    assert [np.mean(model.predict(X) != y), np.mean(left_out != y)] == pytest.approx(
        [0.02, 0.0267], abs=5e-5
    )

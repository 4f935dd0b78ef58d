import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import RFE, SelectFromModel

import quadric as q
from quadric.decide.explanations import by_shapley


def leads(model, X, a, b):
    scores, rows = model.decision_function(X), np.arange(len(X))
    first, second = (np.searchsorted(model.classes_, each) for each in (a, b))
    return scores[rows, first] - scores[rows, second]


def shapley(model, row, mean, a, b):
    """By the definition: each column's gain, averaged over every order."""
    total = np.zeros(len(row))
    for order in itertools.permutations(range(len(row))):
        steps = [np.where(np.argsort(order) < size, row, mean) for size in range(len(row) + 1)]
        total[list(order)] += np.diff(leads(model, np.array(steps), a, b))
    return total / math.factorial(len(row))


def general(model, X, a, b):
    core, pairs = model.model_, np.tile([[a], [b]], len(X))
    rows = core.schema.rows(X).on_host(0, len(X))
    return by_shapley(core.rule, core.encoding, core.scaled.overall_mean, rows, pairs)


@pytest.mark.parametrize("gap", [[], [1]])
def test_the_contributions_are_shapley_values(make, iris, gap):
    X, y = iris
    model, row, mean = make().fit(X, y), X[70].copy(), X.mean(axis=0)
    row[gap] = mean[gap] = np.nan
    found = model.explain([row], 2, 1)
    assert_allclose(found.contributions[0], shapley(model, row, mean, 2, 1), atol=1e-8)
    assert_allclose(found.baseline, leads(model, mean[None], 2, 1), atol=1e-8)


def test_with_categories_and_gaps_each_column_gets_one_part_and_they_add_up(make, penguins, rng):
    X, y = penguins
    X["nest"] = [f"n{each}" for each in rng.integers(0, 70, len(X))]
    model, gapped = make().fit(X, y), X.mask(rng.random(X.shape) < 0.2)[::15]
    found = model.explain(gapped)
    total = found.contributions.sum(axis=1) + found.baseline
    assert_allclose(total, leads(model, gapped, found.a, found.b), atol=1e-7)
    assert found.names == tuple(X)
    assert not found.contributions[gapped.isna()].any()
    ranked = model.classes_[np.argsort(-model.decision_function(gapped), axis=1, kind="stable")]
    assert (ranked[:, :2] == np.column_stack([found.a, found.b])).all()


@pytest.mark.kinds("quadratic", "linear", "bayes")
def test_the_sum_is_the_log_odds_even_with_collinear_and_constant_columns(make, iris, rng):
    X, y = np.c_[iris[0], iris[0] @ [1, 1, 0, 0], np.ones(150)], iris[1]
    model, gapped = make().fit(X, y), np.where(rng.random(X.shape) < 0.2, np.nan, X)[::3]
    found, logs = model.explain(gapped, 0, 2), model.predict_log_proba(gapped)
    total = found.contributions.sum(axis=1) + found.baseline
    assert_allclose(total, logs[:, 0] - logs[:, 2], atol=1e-6)


@pytest.mark.kinds("linear", "quadratic", "auto")
@pytest.mark.parametrize("cell", [1e30, 1e200])
def test_a_wild_cell_takes_the_blame_and_the_sum_holds(make, iris, cell):
    model, row = make().fit(*iris), np.array([[5, 3, cell, 1]])
    found = model.explain(row)
    assert np.abs(found.contributions).argmax() == 2
    assert_allclose(found.contributions.sum() + found.baseline, leads(model, row, found.a, found.b))


def test_a_wide_bayesian_models_parts_add_up_to_the_log_odds(rng):
    X, y = rng.normal(size=(30, 300)), np.arange(30) % 3
    model, rows = q.BayesianDiscriminant().fit(X, y), 2 * rng.normal(size=(6, 300))
    rows[:3, :20] = np.nan
    found = model.explain(rows, 0, 1)
    assert_allclose(found.contributions.sum(axis=1) + found.baseline, leads(model, rows, 0, 1))


def test_a_bayesian_models_parts_near_the_gaussian_ones_as_rows_grow(iris):
    X, y = iris
    models = q.BayesianDiscriminant("reference"), q.QuadraticDiscriminant()
    student, gaussian = (m.fit(X, y, np.full(150, 1e6)).explain(X, 1, 2) for m in models)
    assert_allclose(student.contributions, gaussian.contributions, atol=1e-3)


def test_for_many_columns_the_general_method_adds_up_and_is_exact_on_quadrics(wine):
    X, y = wine
    model = q.QuadraticDiscriminant().fit(X, y)
    edge, mean = model.boundary(1, 0), X.mean(axis=0)
    exact = (X - mean) * ((X + mean) @ edge.S + 2 * edge.c) / 2
    assert_allclose(general(model, X, 0, 1)[0], exact, atol=1e-7)
    model = q.BayesianDiscriminant().fit(X, y)
    found = model.explain(X, 0, 1)
    assert_allclose(found.contributions.sum(axis=1) + found.baseline, leads(model, X, 0, 1))


def test_one_named_class_is_compared_with_each_rows_best_other(iris):
    model, rows = q.LinearDiscriminant().fit(*iris), iris[0][::50]
    assert model.explain(rows, 0).b.tolist() == [1, 1, 2]
    assert model.explain(rows, b=2).a.tolist() == [0, 1, 1]
    with pytest.raises(q.InputError, match="two different classes"):
        model.explain(rows, 1, 1)
    with pytest.raises(q.InputError, match="7"):
        model.explain(rows, 7)


def test_two_classes_of_one_covariance_have_standardised_coefficients_as_importances(wine):
    X, y = wine[0][:130], wine[1][:130]
    sizes = np.abs(LinearDiscriminantAnalysis().fit(X, y).coef_[0]) * X.std(axis=0)
    assert_allclose(q.LinearDiscriminant().fit(X, y).feature_importances_, sizes / sizes.sum())


def test_scikit_learns_selectors_find_the_real_columns_with_every_model(make, rng):
    X, y = rng.normal(size=(600, 8)), np.arange(600) % 3
    X[:, 2] += 1.5 * y
    X[:, 5] += 2 * (y == 1)
    assert RFE(make(), n_features_to_select=2).fit(X, y).get_support(indices=True).tolist() == [
        2,
        5,
    ]
    chosen = pickle.loads(pickle.dumps(SelectFromModel(make()).fit(X, y)))
    assert chosen.get_support(indices=True).tolist() == [2, 5]


@pytest.mark.kinds("auto", "quadratic", "bayes")
def test_columns_that_differ_only_in_spread_or_correlation_matter_in_any_unit(make, rng):
    X, y = rng.normal(size=(1000, 6)), np.arange(1000) % 2
    X[:, 0] *= 1 + 2 * y
    X[:, 2] += X[:, 1] * (2 * y - 1)
    found = make().fit(X, y).feature_importances_
    assert found[:3].min() > 3 * found[3:].max()
    assert_allclose(make().fit(X * np.logspace(-5, 5, 6), y).feature_importances_, found, atol=1e-4)


@pytest.mark.kinds("linear", "naive")
def test_a_category_has_one_importance(make, rng):
    y = np.arange(600) % 2
    X = pd.DataFrame({"noise": rng.normal(size=600), "kind": rng.integers(0, 3, 600) + y})
    noise, kind = make(categorical="kind").fit(X, y).feature_importances_
    assert kind > 0.8
    assert noise + kind == pytest.approx(1)


def test_the_flexible_model_has_shapley_values_and_credits_columns_that_only_interact(rng):
    X = rng.normal(size=(400, 4))
    y = (X[:, 1] * X[:, 3] > 0) * (1 + (X[:, 1] > 0))
    model = q.FlexibleDiscriminant().fit(X, y)
    expected = shapley(model, X[0], X.mean(axis=0), 0, 2)
    assert_allclose(model.explain(X[:1], 0, 2).contributions[0], expected, atol=1e-5)
    found = model.feature_importances_
    assert found[[1, 3]].min() > 4 * found[[0, 2]].max()
    assert_allclose(pickle.loads(pickle.dumps(model)).feature_importances_, found, atol=1e-6)

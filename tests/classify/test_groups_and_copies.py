"""Replicates, copies and weights flatter neither the reported error nor the default model."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

import quadric as q
from quadric.analysis.held_out import performance
from quadric.data.batch import Batch
from quadric.moments.sample import Sample

# R's Titanic (Dawson 1995), by class, sex, age and survival, with the class changing fastest.
TITANIC = np.array(
    [
        [0, 0, 35, 0, 0, 0, 17, 0, 118, 154, 387, 670, 4, 13, 89, 3],
        [5, 11, 13, 0, 1, 13, 14, 0, 57, 14, 75, 192, 140, 80, 76, 20],
    ]
).ravel()


def replicates(rng, specimens=120, width=60, times=3):
    """Noise that is measured several times, with its classes and specimens."""
    groups = np.repeat(np.arange(specimens), times)
    X = rng.normal(size=(specimens, width))[groups] + 0.1 * rng.normal(size=(len(groups), width))
    return X, groups % 2, groups


def reported(estimator, X, y, weights=None, groups=None):
    """What the command prints."""
    return performance(estimator.blank.fit(Batch.of(X, y, weights, groups), sampled=True))


def test_leaving_groups_out_equals_scikit_learns_refits(wine):
    kept, groups = np.r_[0:46, 59:105, 130:176], np.arange(138) % 23
    X, y = wine[0][kept], wine[1][kept]
    peer = LinearDiscriminantAnalysis(solver="lsqr", priors=np.ones(3) / 3)
    expected = cross_val_predict(
        peer, X, y, groups=groups, cv=LeaveOneGroupOut(), method="predict_proba"
    )
    found = q.LinearDiscriminant().leave_one_out(X, y, groups=groups)
    assert found == pytest.approx(expected, abs=1e-8)


@pytest.mark.kinds("auto", "quadratic", "linear", "bayes")
def test_replicates_of_noise_are_not_reported_as_better_than_guessing(make, rng):
    draws = [replicates(rng, specimens=24, width=10) for _ in range(4)]
    found = [reported(make(), X, y, groups=groups) for X, y, groups in draws]
    assert np.mean([each.error for each in found]) > 0.4
    assert {each.groups for each in found} == {24}


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_replicates_of_noise_do_not_make_the_default_model_confident(gaps, rng):
    X, y, groups = replicates(rng, width=20)
    X[rng.random(X.shape) < gaps] = np.nan
    model, new = q.AutoDiscriminant().fit(X, y, groups=groups), rng.normal(size=(2000, 20))
    assert log_loss(np.arange(2000) % 2, model.predict_proba(new)) < 1.1 * np.log(2)


def test_groups_that_arrive_one_by_one_through_a_file_are_held_out_too(rng):
    X, y, groups = replicates(rng, specimens=30, width=20)
    model = q.AutoDiscriminant().fit(X[:30], y[:30], groups=groups[:30])
    for rows in np.split(np.arange(30, 90), 20):
        model = pickle.loads(pickle.dumps(model)).partial_fit(X[rows], y[rows], groups=groups[rows])
    new = rng.normal(size=(2000, 20))
    assert log_loss(np.arange(2000) % 2, model.predict_proba(new)) < 1.2 * np.log(2)


def test_groups_that_are_split_merged_or_unlearned_give_one_fit(rng):
    X, y, groups = replicates(rng, specimens=40, width=4)
    X[:, 0] += 2 * y

    def fitted(rows):
        return q.AutoDiscriminant().fit(X[rows], y[rows], groups=groups[rows])

    odd, late = np.arange(120) % 2 == 1, np.arange(120) >= 100
    merged, whole = fitted(odd).merge(fitted(~odd)), fitted(slice(None))
    assert merged.predict_proba(X) == pytest.approx(whole.predict_proba(X))
    whole.unlearn(X[late], y[late])
    assert whole.predict_proba(X) == pytest.approx(fitted(~late).predict_proba(X))


def test_a_thinned_sample_keeps_each_rows_group(rng):
    X, groups = rng.normal(size=(900, 2)), np.arange(900.0) // 3
    X[:, 0] = groups
    parts = (Batch.of(X[at::2], groups[at::2] % 2, groups=groups[at::2]) for at in (0, 1))
    first, second = (Sample.of(part, 100) for part in parts)
    batch = (first + second).batch
    assert batch.groups.tolist() == batch.rows.array[:, 0].tolist()


def test_rows_without_a_group_are_held_out_alone_and_a_single_group_is_refused(iris):
    (X, y), model = iris, q.LinearDiscriminant()
    groups = np.where(np.arange(150) < 2, 1, np.nan)
    alone = np.r_[2:101, 102:142, 143:150]  # rows 101 and 142 are equal
    found = model.leave_one_out(X, y, groups=groups)
    assert found[alone] == pytest.approx(model.leave_one_out(X, y)[alone])
    with pytest.raises(q.InputError, match="one group"):
        model.leave_one_out(X, y, groups=np.ones(150))


@pytest.mark.parametrize("forgetting", [None, 0.999])
def test_a_weight_of_a_hundred_on_every_row_changes_nothing(forgetting):
    (X, y), model = load_breast_cancer(return_X_y=True), q.AutoDiscriminant(forgetting=forgetting)
    expected = model.fit(X[:300], y[:300]).predict_proba(X[300:])
    found = model.fit(X[:300], y[:300], np.full(300, 100)).predict_proba(X[300:])
    assert found == pytest.approx(expected, abs=1e-6)


def test_digits_that_are_given_twice_are_reported_and_predicted_as_if_given_once():
    X, y = load_digits(return_X_y=True)
    once = q.AutoDiscriminant().fit(X[:700], y[:700])
    twice = q.AutoDiscriminant().fit(np.tile(X[:700], (2, 1)), np.tile(y[:700], 2))
    assert twice.predict_proba(X[700:]) == pytest.approx(once.predict_proba(X[700:]), abs=1e-6)
    assert performance(twice.model_).error == pytest.approx(performance(once.model_).error, 0.2)


@pytest.mark.kinds("auto", "quadratic", "linear")
@pytest.mark.parametrize("how", ["twice", "oversampled", "survey"])
def test_copies_and_weights_of_noise_are_reported_as_guessing(make, how, rng):
    X, y = rng.normal(size=(200, 40)), np.arange(200) % 2
    weights = {
        "twice": np.full(200, 2),
        "oversampled": 1 + rng.poisson(4, 200),
        "survey": 500 * rng.lognormal(0, 0.5, 200),
    }[how]
    assert reported(make(), X, y, weights).error == pytest.approx(0.5, abs=0.11)


def test_an_oversampled_class_does_not_make_the_default_model_confident(rng):
    X, y = rng.normal(size=(220, 15)), np.repeat([0, 1], [200, 20])
    rows = np.r_[:200, rng.integers(200, 220, 200)]
    model, new = q.AutoDiscriminant().fit(X[rows], y[rows]), rng.normal(size=(2000, 15))
    assert log_loss(np.arange(2000) % 2, model.predict_proba(new)) < 1.15 * np.log(2)


def test_a_table_of_counts_is_its_expanded_rows_and_is_fitted_as_well_as_by_logistic_regression():
    cell = np.arange(32)
    X, y = np.c_[np.eye(4)[cell % 4], cell // 4 % 2, cell // 8 % 2], cell // 16
    rows, labels = X.repeat(TITANIC, axis=0), y.repeat(TITANIC)
    model = q.AutoDiscriminant().fit(X, y, TITANIC)
    expanded = q.AutoDiscriminant().fit(rows, labels)
    assert model.predict_proba(X) == pytest.approx(expanded.predict_proba(X))
    peer = log_loss(labels, LogisticRegression().fit(rows, labels).predict_proba(rows))
    assert log_loss(labels, model.predict_proba(rows)) < peer
    assert performance(model.model_).log_loss == pytest.approx(peer, rel=0.03)


def test_a_rule_without_exceptions_among_a_few_levels_is_trusted():
    X = pd.DataFrame({"colour": ["red", "green", "blue"] * 50})
    model = q.AutoDiscriminant().fit(X, X.colour == "red")
    assert model.predict_proba(X[:3])[:, 1] == pytest.approx([1, 0, 0], abs=0.02)
    assert performance(model.model_).error == 0


def test_a_value_that_is_simply_common_is_not_held_out_whole(rng):
    X, y = rng.normal(size=(2000, 3)), np.arange(2000) % 2
    X[:1800:2] = [0.5, 0.5, 0.5]
    model = q.AutoDiscriminant().fit(X, y)
    assert performance(model.model_).error == pytest.approx(1 - model.score(X, y), abs=0.01)

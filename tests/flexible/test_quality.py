import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, make_moons
from sklearn.metrics import log_loss

import quadric as q
from quadric.analysis.held_out import performance

BEST_LOSS = -(0.9 * np.log(0.9) + 0.1 * np.log(0.1))  # of the law that `steps` draws from


def loss(model, X, y):
    return log_loss(y, model.predict_proba(X))


def test_it_nears_the_best_loss_where_one_gaussian_per_class_cannot(steps):
    flexible, auto = (
        each().fit(*steps(1500)) for each in (q.FlexibleDiscriminant, q.AutoDiscriminant)
    )
    new = steps(3000, seed=1)
    assert loss(flexible, *new) < BEST_LOSS + 0.08 < loss(auto, *new) - 0.1
    assert '"income × plan"' in flexible.describe()


def test_a_large_table_gets_closer_still(steps):
    assert loss(q.FlexibleDiscriminant().fit(*steps(7000)), *steps(3000, 1)) < BEST_LOSS + 0.05


def test_a_table_larger_than_its_sample_gets_its_true_error_without_a_refit(steps, monkeypatch):
    monkeypatch.setattr("quadric.moments.statistics.sample_capacity", lambda width: 8000)
    model = q.FlexibleDiscriminant().fit(*steps(10_000))
    monkeypatch.delattr("quadric.model.Model.refitted")
    reported, (X, y) = performance(model.model_), steps(10_000, seed=1)
    assert reported.sampled
    # The bounds are three standard errors of a mean over the 2,000 rows that are judged.
    assert reported.error == pytest.approx(1 - model.score(X, y), abs=0.022)
    assert reported.log_loss == pytest.approx(log_loss(y, model.predict_proba(X)), abs=0.045)


def test_it_separates_curved_and_clustered_classes(rng):
    X, y = make_moons(600, noise=0.15, random_state=0)
    assert q.FlexibleDiscriminant().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.97
    corners = rng.integers(0, 2, (800, 3))
    X, y = 5 * corners + rng.normal(size=(800, 3)), corners.sum(axis=1) % 2
    assert q.FlexibleDiscriminant().fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.95


def test_with_ten_real_rows_per_class_it_is_as_good_as_the_default():
    X, y = load_digits(return_X_y=True)
    few = np.concatenate([np.flatnonzero(y == k)[:10] for k in range(10)])
    flexible, auto = (
        loss(each().partial_fit(X[few], y[few]), X[200:], y[200:])
        for each in (q.FlexibleDiscriminant, q.AutoDiscriminant)
    )
    assert flexible < 1.05 * auto


def test_wild_cells_in_training_or_in_new_rows_do_little_harm(wine, rng):
    X, y = wine
    wild = X.copy()
    wild[rng.choice(178, 8, replace=False), rng.integers(0, 13, 8)] = [1e9, -1e9, 99999, -999] * 2
    clean = q.FlexibleDiscriminant().fit(X[::2], y[::2])
    soiled = q.FlexibleDiscriminant().partial_fit(wild[::2], y[::2])
    assert loss(soiled, X[1::2], y[1::2]) < loss(clean, X[1::2], y[1::2]) + 0.03
    assert clean.score(wild, y) > 0.95
    assert np.isfinite(clean.predict_log_proba(np.full((1, 13), 1e300))).all()


def test_a_gap_is_filled_from_the_columns_that_tell_of_it(rng):
    y = np.arange(600) % 2
    X = (2 * y + rng.normal(size=600))[:, None] + 0.2 * rng.normal(size=(600, 3))
    model = q.FlexibleDiscriminant(priors=[0.4, 0.6]).fit(X[:300], y[:300])
    assert model.score(X[300:] * [np.nan, 1, 1], y[300:]) > model.score(X[300:], y[300:]) - 0.03
    assert model.predict_proba([[np.nan] * 3])[0] == pytest.approx([0.4, 0.6])


def test_being_missing_can_itself_tell_the_class(rng):
    X, y = rng.normal(size=(600, 2)), np.arange(600) % 2
    X[rng.random(600) < np.where(y, 0.9, 0.1), 0] = np.nan
    assert q.FlexibleDiscriminant().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.85


def test_a_category_of_many_levels_is_used(rng):
    town = rng.integers(0, 100, 2400)
    X, y = pd.DataFrame({"town": town, "x": rng.normal(size=2400)}), town % 2 == 0
    model = q.FlexibleDiscriminant(categorical=["town"]).fit(X[:1200], y[:1200])
    assert model.score(X[1200:], y[1200:]) > 0.95


def test_on_noise_the_held_out_error_is_a_half_and_no_row_is_certain(rng):
    X, y = rng.normal(size=(300, 8)), np.arange(300) % 2
    model = q.FlexibleDiscriminant().fit(X, y)
    held_out = model.leave_one_out(X, y)
    assert np.mean(held_out.argmax(axis=1) != y) == pytest.approx(0.5, abs=0.08)
    assert log_loss(y, held_out) == pytest.approx(np.log(2), abs=0.03)
    assert model.leave_one_out(X[40:60], y[40:60]) == pytest.approx(held_out[40:60], abs=1e-6)


def test_many_small_classes_of_noise_are_not_met_with_confidence(rng):
    X, y = rng.normal(size=(800, 10)), np.arange(800) % 100
    assert (
        loss(q.FlexibleDiscriminant().fit(X[:400], y[:400]), X[400:], y[400:]) < np.log(100) + 0.1
    )


def test_a_wide_table_of_few_rows_fits_and_is_saved_without_a_square_matrix(rng):
    y = np.arange(140) % 2
    X = rng.normal(size=(140, 3000)) + 0.25 * y[:, None]
    saved = pickle.dumps(q.FlexibleDiscriminant().fit(X[:40], y[:40]))
    assert len(saved) < 8 * 3000**2 / 4
    assert pickle.loads(saved).score(X[40:], y[40:]) > 0.95


def test_groups_keep_it_from_trusting_what_only_tells_specimens_apart(rng):
    specimen = np.repeat(np.arange(40), 8)
    X, y = rng.normal(size=(40, 4))[specimen] + 0.05 * rng.normal(size=(320, 4)), specimen % 2
    new = rng.normal(size=(500, 4)), np.arange(500) % 2
    assert loss(q.FlexibleDiscriminant().fit(X, y, groups=specimen), *new) < 0.8
    assert loss(q.FlexibleDiscriminant().fit(X, y), *new) > 1


def test_priors_costs_and_reject_decide(steps):
    X, y = steps(400)
    model = q.FlexibleDiscriminant(costs={("yes", "no"): 4}).fit(X, y)
    chances = model.predict_proba(X)
    assert ((model.predict(X) == "yes") == (chances[:, 1] > 1 / 5)).all()
    model.set_params(costs=None, reject=0.8)
    assert ((model.predict(X) == "undecided") == (chances.max(axis=1) < 0.8)).all()
    ratio = np.divide(*model.priors_)
    even = model.set_params(priors="equal").predict_proba(X)
    assert np.divide(*even.T) * ratio == pytest.approx(np.divide(*chances.T))

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import quadric as q
from quadric.fitting import em


def holed(X, rng, share=0.2):
    return np.where(rng.random(X.shape) < share, np.nan, X)


@pytest.mark.usefixtures("either_path")
@pytest.mark.kinds("quadratic", "linear", "naive")
def test_a_feature_missing_from_all_rows_is_as_if_never_fitted(make, wine):
    X, y = wine
    rows = X.copy()
    rows[:, [2, 12]] = np.nan
    without = np.delete(X, [2, 12], axis=1)
    assert make().fit(X, y).predict_proba(rows) == pytest.approx(
        make().fit(without, y).predict_proba(without), abs=1e-8
    )


def test_each_pattern_of_gaps_is_integrated_out(iris, rng):
    X, y = iris
    rows = holed(X, rng, 0.3)[40:140:3]
    rows = rows[~np.isnan(rows).all(axis=1)]

    def log_density(row, k):
        seen, own = ~np.isnan(row), X[y == k]
        scale = np.cov(own.T) * 49 * (1 + 1 / 50) / 46
        return stats.multivariate_t(own.mean(0)[seen], scale[np.ix_(seen, seen)], 46).logpdf(
            row[seen]
        )

    expected = special.softmax([[log_density(row, k) for k in range(3)] for row in rows], axis=1)
    assert q.BayesianDiscriminant("reference").fit(X, y).predict_proba(rows) == pytest.approx(
        expected
    )


@pytest.mark.kinds("quadratic", "linear")
def test_a_gap_that_a_collinear_column_determines_loses_nothing(make, blobs):
    X, y = np.c_[blobs[0], blobs[0][:, 0] + blobs[0][:, 1]], blobs[1]
    model = make().fit(X, y)
    assert model.predict_proba(X * [np.nan, 1, 1, 1]) == pytest.approx(
        model.predict_proba(X), abs=1e-6
    )


def test_a_row_with_nothing_observed_gets_the_priors(make, wine):
    model = make(priors=[0.1, 0.2, 0.7]).fit(*wine)
    rows = np.r_[wine[0][:2], np.full((1, 13), np.nan)]
    assert model.predict_proba(rows)[2] == pytest.approx([0.1, 0.2, 0.7])
    assert model.predict_proba(rows)[:2] == pytest.approx(model.predict_proba(rows[:2]))


def test_em_finds_the_linear_model_that_an_optimiser_does(rng):
    y = np.arange(60) % 2
    X = holed(rng.normal(size=(60, 2)) @ [[1, 0.7], [0, 0.7]] + y[:, None], rng)
    X, y = X[~np.isnan(X).all(axis=1)], y[~np.isnan(X).all(axis=1)]

    def unpacked(point):
        root = np.array([[point[4], 0], [point[5], point[6]]])
        return point[:4].reshape(2, 2), root @ root.T

    def surprise(point):
        means, covariance = unpacked(point)
        total = 0
        for seen in np.array([[True, True], [True, False], [False, True]]):
            rows = (np.isnan(X) != seen).all(axis=1)
            law = stats.multivariate_normal(cov=covariance[np.ix_(seen, seen)])
            total -= np.sum(law.logpdf((X - means[y])[rows][:, seen]))
        return total

    means, covariance = unpacked(optimize.minimize(surprise, [0, 0, 1, 1, 1, 0, 1], tol=1e-9).x)
    model = q.LinearDiscriminant().fit(X, y)
    assert model.means_ == pytest.approx(means, abs=1e-5)
    assert model.covariance_ == pytest.approx(covariance, abs=1e-5)


def test_naive_bayes_with_gaps_has_the_observed_means_and_variances(wine, rng):
    X, y = holed(wine[0], rng), wine[1]
    model = q.NaiveBayes().fit(X, y)
    assert model.means_[1] == pytest.approx(np.nanmean(X[y == 1], axis=0))
    assert model.var_[1] == pytest.approx(np.nanvar(X[y == 1], axis=0), rel=1e-5)


@pytest.mark.kinds(but=["nearest"])
def test_no_incomplete_row_is_dropped_and_the_fit_stays_good(make, wine, rng):
    X, y = holed(wine[0], rng), wine[1]
    model = make().fit(X[::2], y[::2])
    assert model.class_count_ == pytest.approx(np.bincount(y[::2]))
    assert model.score(X[1::2], y[1::2]) > 0.88
    assert np.mean(model.leave_one_out(X[::2], y[::2]).argmax(axis=1) == y[::2]) > 0.85


def test_rereading_the_source_gives_what_holding_the_rows_does(make, iris, rng, monkeypatch):
    X, y = holed(iris[0], rng), iris[1]
    held = make().fit(X, y).predict_proba(X)
    monkeypatch.setattr("quadric.moments.incomplete.HELD_CELLS", 0)
    assert make().fit(X, y).predict_proba(X) == pytest.approx(held, abs=1e-9)


def test_partial_fit_adds_the_moments_expected_under_the_present_model(blobs):
    X, y = blobs
    model = q.QuadraticDiscriminant().fit(X, y)
    expected = q.Gaussian.fit(X[:100]).condition({0: 2.0, 2: -1.0})
    moments = q.Moments.of(np.r_[X[:100], [[2, expected.mean[0], -1]]])
    model.partial_fit([[2, np.nan, -1]], [0])
    doubt = np.diag([0, expected.covariance[0, 0], 0])
    assert model.covariance_[0] == pytest.approx((moments.scatter + doubt) / 101)


def test_a_constant_column_with_gaps_stays_constant(make, blobs, rng):
    X, y = blobs
    model = make().fit(np.c_[X, holed(np.full(200, 0.1), rng)], y)
    assert 'Left out as constant: column "3".' in model.notes_


def test_rows_without_a_label_are_left_out_and_counted(make, iris):
    X, y = iris
    labels = [None if at % 10 == 0 else "abc"[k] for at, k in enumerate(y)]
    with pytest.warns(q.QuadricWarning, match="no label: 15"):
        model = make().fit(X, labels)
    kept = np.arange(150) % 10 > 0
    assert model.predict_proba(X) == pytest.approx(make().fit(X[kept], y[kept]).predict_proba(X))


def test_what_the_rows_cannot_tell_is_named(make, blobs):
    table, y = pd.DataFrame(blobs[0], columns=["a", "b", "c"]), blobs[1]
    with pytest.raises(q.InputError, match='no value at all in column "b"'):
        make().fit(table.assign(b=np.nan), y)
    with pytest.warns(q.QuadricWarning, match='Class "1" has no value in column "b"'):
        assert make().fit(table.assign(b=table.b.where(y == 0)), y).score(table, y) > 0.8
    odd = np.arange(200) % 2 == 1
    model = make().fit(table.assign(b=table.b.where(odd), c=table.c.where(~odd)), y)
    assert model.score(table, y) > 0.88
    if model.model_.moments.scatter.correlated:
        assert any('both of columns "b", "c"' in note for note in model.notes_)


def test_em_says_when_it_has_not_converged(iris, rng, monkeypatch):
    monkeypatch.setattr(em, "MOST_STEPS", 2)
    with pytest.warns(q.QuadricWarning, match="not converged"):
        q.QuadraticDiscriminant().fit(holed(iris[0], rng), iris[1])


def test_imputation_mixes_the_classes_conditionals(iris):
    X, y = iris
    model, row = q.QuadraticDiscriminant().fit(X, y), [6.0, 2.8, 4.9, np.nan]
    laws = [q.Gaussian.fit(X[y == k]).condition(dict(enumerate(row[:3]))) for k in range(3)]
    shares = model.predict_proba([row])[0]
    means, variances = np.array([[law.mean[0], law.covariance[0, 0]] for law in laws]).T
    found = model.impute([row])
    assert found.mean[0] == pytest.approx([6, 2.8, 4.9, shares @ means])
    assert found.sd[0] ** 2 == pytest.approx(
        [0, 0, 0, shares @ (variances + means**2) - (shares @ means) ** 2]
    )


@pytest.mark.kinds("quadratic", "linear", "reference", "naive")
@pytest.mark.parametrize("awkward", ["zero in one class", "the label", "collinear"])
def test_a_few_gaps_leave_the_regularisation_as_it_is(make, awkward, blobs, rng):
    X, y = blobs
    extra = {
        "zero in one class": y * rng.normal(size=200),
        "the label": y,
        "collinear": X[:, 0] + X[:, 1],
    }
    X = np.c_[X, extra[awkward]]
    whole, model = make().fit(X, y), make().fit(holed(X, rng, 0.04), y)
    assert [note[:25] for note in model.notes_] == [note[:25] for note in whole.notes_]
    assert np.abs(model.predict_proba(X) - whole.predict_proba(X)).mean() < 0.02


@pytest.mark.parametrize("estimator", [q.QuadraticDiscriminant, q.LinearDiscriminant])
def test_many_small_classes_get_the_same_fit_at_once_as_one_by_one(estimator, monkeypatch):
    random = np.random.default_rng(0)
    y, weights = np.arange(240) % 12, random.uniform(1, 2, 240)
    X = random.normal(size=(240, 4)) @ random.normal(size=(4, 4)) * [1e-4, 1, 1e4, 1] + y[:, None]
    X[y == 0, 1] = 7
    X = np.where(random.random((240, 5)) < 0.15, np.nan, np.column_stack([X, np.ones(240)]))
    at_once = estimator(shrinkage=0.1).fit(X, y, weights)
    monkeypatch.setattr("quadric.fitting.expectation._MANY_CLASSES", 13)
    one_by_one = estimator(shrinkage=0.1).fit(X, y, weights)
    np.testing.assert_allclose(at_once.means_, one_by_one.means_, rtol=1e-9)
    np.testing.assert_allclose(at_once.covariance_, one_by_one.covariance_, rtol=1e-7)

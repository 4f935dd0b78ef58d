import pickle
import warnings

import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import check_estimator

import quadric as q
from quadric.covariance import SharedScatter
from quadric.data.batch import Batch
from quadric.families.flexible.regression import Readings, Regression
from quadric.moments import ClassMoments


def same(first, second, tolerance=1e-7):
    np.testing.assert_allclose(first, second, rtol=0, atol=tolerance)


def same_moments(first, second):
    ours, theirs = (each.model_.family.sums.views for each in (first, second))
    assert ours.keys() == theirs.keys() >= {"ramps", "bumps", "parts"}
    for name, each in ours.items():
        same(each.count, theirs[name].count)
        same(each.mean, theirs[name].mean)
        same(each.scatter.matrices(), theirs[name].scatter.matrices())


def test_scikit_learns_checks_pass():
    results = check_estimator(q.FlexibleDiscriminant(), on_fail=None, on_skip=None)
    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def test_a_regression_leaves_rows_out_as_a_refit_does_and_reads_as_fishers_model(rng):
    X, y = rng.normal(size=(40, 5)), np.arange(40) % 3
    moments = ClassMoments.of_complete(Batch.of(X, y), SharedScatter)
    (fit,) = Regression.each(moments, 1.0, [2 * np.eye(5)])
    gaussian, logs = (each[:, 0] for each in fit.left_out(X.T, y, np.ones(40)))
    row, X, y = X[0], X[1:], y[1:]
    fitted = Ridge(alpha=2).fit(X, np.eye(3)[y]).predict([row])
    same(logs, Readings([fit])(fitted[:, :, None])[1].ravel())
    means = np.array([X[y == k].mean(axis=0) for k in range(3)])
    precision = np.linalg.inv(((X - means[y]).T @ (X - means[y]) + 2 * np.eye(5)) / 40)
    fishers = -np.vecdot((row - means) @ precision, row - means) / 2
    same(log_softmax(gaussian), log_softmax(fishers))


def test_units_signs_and_the_order_of_rows_and_columns_change_no_probability(steps, rng):
    (X, y), new = steps(700), steps(50, seed=1)[0]
    order = rng.permutation(700)

    def moved(table):
        return table.assign(income=table.income * -1e6 + 3, age=table.age / 12).iloc[:, ::-1]

    changed = q.FlexibleDiscriminant().fit(moved(X).iloc[order], y[order])
    same(changed.predict_proba(moved(new)), q.FlexibleDiscriminant().fit(X, y).predict_proba(new))


def test_a_weight_is_so_many_copies(wine, rng):
    X, y = wine
    weights = rng.integers(0, 4, len(y))
    copied = q.FlexibleDiscriminant().fit(X.repeat(weights, axis=0), y.repeat(weights))
    same(q.FlexibleDiscriminant().fit(X, y, weights).predict_proba(X), copied.predict_proba(X))


def test_one_row_alone_gets_what_it_gets_among_many(iris):
    X, y = iris
    model = q.FlexibleDiscriminant().partial_fit(X, y, classes=[0, 1, 2, 3])
    same(np.vstack([model.predict_proba(row[None]) for row in X[::9]]), model.predict_proba(X[::9]))


def test_one_row_with_products_categories_or_a_gap_does_too(steps):
    X, y = steps(800)
    X.loc[::7, "age"] = np.nan
    model = q.FlexibleDiscriminant().fit(X, y)
    assert len(model.basis_.products)
    alone = [model.predict_proba(X[at : at + 1]) for at in range(15)]
    same(np.vstack(alone), model.predict_proba(X[:15]))
    assert model.predict(X[1:2]).tolist() == model.predict(X)[1:2].tolist()


def test_on_one_basis_updates_merges_and_removals_give_the_fit_to_those_rows(steps):
    X, y = steps(900)
    first = q.FlexibleDiscriminant().fit(X[:600], y[:600])
    second, whole = (
        q.FlexibleDiscriminant(basis=first.basis_).fit(X[start:], y[start:]) for start in (600, 0)
    )
    merged = first.merge(second)
    same(merged.predict_proba(X), whole.predict_proba(X))
    same_moments(merged.unlearn(X[:600], y[:600]), second)
    same(first.partial_fit(X[600:], y[600:]).predict_proba(X), whole.predict_proba(X))


def test_under_forgetting_batches_fade_as_their_rows_do(steps):
    X, y = steps(500)
    model = q.FlexibleDiscriminant(forgetting=0.995).fit(X[:300], y[:300])
    weighted = q.FlexibleDiscriminant(basis=model.basis_).fit(X, y, 0.995 ** np.arange(500)[::-1])
    same_moments(model.partial_fit(X[300:], y[300:]), weighted)


def test_models_of_different_bases_are_refused_with_the_way_out(iris):
    X, y = iris
    first, second = (q.FlexibleDiscriminant().fit(X[at::2], y[at::2]) for at in (0, 1))
    with pytest.raises(q.InputError, match=r"partial_fit.*basis=first\.basis_"):
        first.merge(second)
    with pytest.raises(q.InputError, match="other columns"):
        q.FlexibleDiscriminant(basis=first.basis_).fit(X[:, :3], y)
    with pytest.raises(q.InputError, match="another flexible model's basis_"):
        q.FlexibleDiscriminant(basis=first).fit(X, y)


def test_a_saved_model_predicts_alike_and_goes_on_to_learn_a_new_class(wine, tmp_path):
    X, y = wine
    old, new = np.flatnonzero(y > 0)[::2], np.flatnonzero(y == 0)[::2]
    model = q.FlexibleDiscriminant().fit(X[old], y[old])
    q.save(model, tmp_path / "model.npz")
    for loaded in (q.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        same(loaded.predict_proba(X), model.predict_proba(X), 1e-12)
        with pytest.warns(q.QuadricWarning, match="outgrown"):
            loaded.partial_fit(X[new], y[new])
        assert loaded.score(X[1::2], y[1::2]) > 0.93


def test_a_loaded_model_can_still_leave_some_rows_out(steps):
    X, y = steps(1000)
    model = pickle.loads(pickle.dumps(q.FlexibleDiscriminant().fit(X, y)))
    own = np.arange(500), (y[:500] == "yes") * 1
    held_out, seen = model.leave_one_out(X[:500], y[:500])[own], model.predict_proba(X[:500])[own]
    assert np.mean(held_out < seen) > 0.95
    assert np.mean(held_out > 0.5) == pytest.approx(0.88, abs=0.05)


def test_a_file_holds_no_cell_and_every_centre_averages_several_rows(rng, tmp_path):
    X, y = rng.normal(size=(200, 3)), np.arange(200) % 2
    q.save(model := q.FlexibleDiscriminant().fit(X, y), tmp_path / "model.npz")
    with np.load(tmp_path / "model.npz") as file:
        stored = np.concatenate([each.ravel() for each in file.values() if each.dtype == float])
    assert not np.isin(X, stored).any()
    basis = model.basis_
    views = basis(X)
    assert np.abs(views.cells[:, :, None] - basis.columns.knots.T[:, None]).min() > 1e-9
    for each in (basis.bumps, basis.subclasses):
        apart = (views.scores.T * each.axes)[:, None] - each.centres
        assert np.abs(apart).max(axis=2).min() > 0.005


def test_it_says_once_when_it_has_outgrown_its_basis(blobs, rng):
    X, y = blobs
    model = q.FlexibleDiscriminant().fit(X[::4], y[::4])
    with warnings.catch_warnings(action="error"):
        model.partial_fit(X[1::4], y[1::4])
    with pytest.warns(q.QuadricWarning, match="over 4 times the 50 rows"):
        model.partial_fit(X + 0.01, y)
    with pytest.warns(q.QuadricWarning, match="beyond its knots") as caught:
        model.partial_fit(X + 50, y)
    assert (len(caught), len(model.notes_)) == (1, 2)


def test_a_stream_that_starts_with_one_row_gets_a_sound_basis(blobs, rng):
    X, y = blobs
    model = q.FlexibleDiscriminant()
    for row in rng.permutation(200)[:40]:
        assert np.isfinite(model.partial_fit(X[[row]], y[[row]]).predict_proba(X)).all()
    assert model.score(X, y) > 0.85


def test_an_infinite_cell_is_refused_and_the_boundary_says_why_it_has_no_equation(blobs):
    model = q.FlexibleDiscriminant().fit(*blobs)
    with pytest.raises(q.InputError, match="Row 1, column 2 is infinite"):
        model.predict([[0, 0, 0], [0, 0, np.inf]])
    with pytest.raises(q.InputError, match=r"no equation.*default model"):
        model.boundary()

"""Predicting and learning in turn gives what a fit to the earlier rows would."""

import copy
import pickle
import threading
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.datasets import load_breast_cancer, load_wine

import quadric as q
from quadric.learner import Learner

TEXTBOOK = {
    "quadratic": q.QuadraticDiscriminant,
    "pooled": partial(q.QuadraticDiscriminant, pooling=0.3, divisor="unbiased"),
    "regularised": partial(q.QuadraticDiscriminant, pooling=0.3, shrinkage=0.2),
    "linear": q.LinearDiscriminant,
    "shrunk": partial(q.LinearDiscriminant, shrinkage="auto", divisor="unbiased"),
    "bayes": q.BayesianDiscriminant,
    "reference": partial(q.BayesianDiscriminant, "reference"),
    "prior": partial(q.BayesianDiscriminant, q.NormalWishart(np.zeros(4), 2.0, 7.0, np.eye(4))),
    "naive": q.NaiveBayes,
    "nearest": q.NearestMean,
}
textbook = pytest.mark.parametrize("build", TEXTBOOK.values(), ids=TEXTBOOK)


def stream(length, seed=0):
    rng = np.random.default_rng(seed)
    y = np.r_[np.tile([0, 1, 2], 8), rng.integers(3, size=length - 24)]
    X = rng.normal(size=(length, 4)) @ rng.normal(size=(4, 4))
    return X * (1 + 0.2 * y[:, None]) + 0.5 * y[:, None], y


def looped(model, X, y):
    found = []
    for at in range(len(y)):
        found.append(model.predict_proba(X[at : at + 1]))
        model.partial_fit(X[at : at + 1], y[at : at + 1])
    return np.vstack(found)


def refitted(build, X, y, first):
    """Two rows at a time, since those are scored by the rule of a fit."""
    fits = ((at, build().partial_fit(X[:at], y[:at], [0, 1, 2])) for at in range(first, len(y)))
    return np.vstack([model.predict_proba(X[[at, at]])[:1] for at, model in fits])


def assert_all_ways_agree(build, X, y, first, tolerance=1e-9):
    expected = refitted(build, X, y, first)
    for way in looped, q.LinearDiscriminant.predict_then_learn:
        model = build().partial_fit(X[:first], y[:first], [0, 1, 2])
        assert way(model, X[first:], y[first:]) == pytest.approx(expected, abs=tolerance)


def shuffled(load):
    X, y = load(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    return X[order], y[order]


@textbook
@pytest.mark.parametrize("forgetting", [None, 0.9])
def test_each_row_gets_the_probabilities_of_a_fit_to_those_before_it(build, forgetting):
    X, y = stream(100 if forgetting else 50)
    assert_all_ways_agree(partial(build, forgetting=forgetting), X, y, first=2)


def constant_at_first(X, y):
    X[:34, 1] = 7


def collinear_at_first(X, y):
    X[:34, 3] = X[:34, 0] - 2 * X[:34, 1]


def constant_in_one_class(X, y):
    X[y == 1, 2] = 1


def a_rare_flag(X, y):
    X[:, 0] = np.arange(len(y)) % 5 == 0


def a_wild_row(X, y):
    X[30] *= 1e5


def a_late_class(X, y):
    y[:32] %= 2


def a_distant_class(X, y):
    X[y == 2] += 1e5


@textbook
@pytest.mark.parametrize(
    "spoil",
    [
        constant_at_first,
        collinear_at_first,
        constant_in_one_class,
        a_rare_flag,
        a_wild_row,
        a_late_class,
        a_distant_class,
    ],
)
def test_so_does_it_where_the_rows_are_awkward(build, spoil):
    X, y = stream(42)
    spoil(X, y)
    assert_all_ways_agree(build, X, y, first=27, tolerance=1e-7 if spoil is a_wild_row else 1e-9)


def test_a_column_that_fades_to_a_constant_in_one_class_is_repaired_when_a_refit_would():
    X, y = stream(330)
    X[30:, 2] *= y[30:] != 1
    assert_all_ways_agree(partial(q.QuadraticDiscriminant, forgetting=0.9), X, y, 200, 1e-6)


@pytest.mark.parametrize("kind", ["quadratic", "linear", "bayes", "naive"])
def test_so_does_it_on_real_rows(kind):
    X, y = shuffled(load_wine)
    assert_all_ways_agree(TEXTBOOK[kind], X[:90], y[:90], first=30)


@pytest.mark.parametrize("forgetting", [None, 0.99])
def test_a_hundred_thousand_steps_leave_no_drift(forgetting):
    X, y = stream(100_000)
    X += 1e3
    found = q.QuadraticDiscriminant(forgetting=forgetting).predict_then_learn(X, y)[-1]
    model = q.QuadraticDiscriminant(forgetting=forgetting).fit(X[:-4000], y[:-4000])
    last = looped(model, X[-4000:], y[-4000:])[-1]
    weights, scores = (forgetting or 1) ** np.arange(len(y) - 1.0)[::-1], []
    for k in range(3):
        rows, w = X[:-1][y[:-1] == k], weights[y[:-1] == k]
        law = np.average(rows, axis=0, weights=w), np.cov(rows.T, aweights=w, ddof=0)
        scores.append(np.log(w.sum()) + stats.multivariate_normal(*law).logpdf(X[-1]))
    assert np.array([found, last]) == pytest.approx(
        np.tile(special.softmax(scores), (2, 1)), abs=1e-9
    )


@pytest.fixture
def passes(monkeypatch):
    """Lists the times that rows are added to a model's statistics."""
    found, learn = [], Learner.learn
    monkeypatch.setattr(Learner, "learn", lambda *given: (found.append(1), learn(*given))[1])
    return found


@textbook
@pytest.mark.parametrize("wrap", [np.asarray, np.ndarray.tolist, pd.DataFrame])
def test_a_loop_estimates_nothing_afresh(build, wrap, passes):
    X, y = stream(100)
    model = build().partial_fit(X[:60], y[:60])
    for at in range(60, 100):
        row = wrap(X[at : at + 1])
        assert model.predict(row) == model.classes_[model.predict_log_proba(row).argmax()]
        model.partial_fit(row, [y[at]])
    assert not passes
    assert model.class_count_.sum() == 100


@pytest.mark.parametrize("build", [q.AutoDiscriminant, q.LinearDiscriminant, q.NaiveBayes])
def test_one_call_equals_the_loop_with_gaps_new_levels_and_unlabelled_rows(build):
    X, y = stream(70)
    X[[40, 41, 60], [0, 2, 1]] = np.nan
    table = pd.DataFrame(X, columns=list("abcd"))
    table["kind"] = ["x", "y", "y"] * 16 + ["z", "x"] * 11
    labels = np.array(list("pqr"), object)[y]
    labels[45] = None
    one, other = (build().partial_fit(table[:30], labels[:30]) for _ in range(2))
    found = one.predict_then_learn(table[30:], labels[30:])
    assert found == pytest.approx(looped(other, table[30:], labels[30:]), abs=1e-8)
    assert one.predict_proba(table) == pytest.approx(other.predict_proba(table), abs=1e-8)
    assert one.class_count_.sum() == 69


@pytest.mark.parametrize("forgetting", [None, 0.98])
def test_the_default_model_keeps_one_schedule_however_the_rows_are_cut_up(forgetting):
    X, y = stream(200)
    make = partial(q.AutoDiscriminant, forgetting=forgetting)
    expected, model = looped(make().fit(X[:30], y[:30]), X[30:], y[30:]), make().fit(X[:30], y[:30])
    parts = [model.predict_then_learn(X[a:b], y[a:b]) for a, b in [(30, 31), (31, 97), (97, 200)]]
    assert np.vstack(parts) == pytest.approx(expected, abs=1e-8)


def test_the_default_models_schedule_costs_under_three_percent_of_its_log_loss():
    X, y = shuffled(load_breast_cancer)
    X, y = X[:200, :5], y[:200]
    own = np.arange(160), y[40:]
    found = q.AutoDiscriminant().fit(X[:40], y[:40]).predict_then_learn(X[40:], y[40:])
    expected = refitted(q.AutoDiscriminant, X, y, 40)
    assert -np.log(found[own]).mean() < 1.03 * -np.log(expected[own]).mean()


def test_rows_that_are_only_learned_leave_the_default_model_without_a_schedule():
    X, y = stream(150)
    model = q.AutoDiscriminant().fit(X[:110], y[:110])
    for at in range(110, 150):
        model.partial_fit(X[at : at + 1], y[at : at + 1])
    expected = q.AutoDiscriminant().fit(X, y).predict_proba(X[:1])
    assert model.predict_proba(X[:1]) == pytest.approx(expected, abs=1e-8)


def test_after_a_loop_the_default_model_is_that_of_one_fit():
    X, y = stream(150)
    model, whole = q.AutoDiscriminant(), q.AutoDiscriminant().fit(X, y)
    model.predict_then_learn(X, y)
    for each in copy.deepcopy(model), pickle.loads(pickle.dumps(model)), model:
        assert each.predict_proba(X) == pytest.approx(whole.predict_proba(X), abs=1e-8)
        assert each.predict_proba(X[:1]) == pytest.approx(whole.predict_proba(X[:1]), abs=1e-8)


@pytest.mark.parametrize("build", [q.AutoDiscriminant, q.NaiveBayes, q.FlexibleDiscriminant])
def test_an_unfitted_model_guesses_first_and_gives_no_chance_to_a_class_it_has_not_met(build):
    X, _ = stream(24)
    model = build()
    found = model.predict_then_learn(X[:12], list("bbab" * 2 + "cabc"))
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert found[:3] == pytest.approx(np.array([[1 / 3] * 3, [0, 1, 0], [0, 1, 0]]))
    assert not found[1:9, 2].any()
    assert found.sum(axis=1) == pytest.approx(1)


def test_an_unfitted_model_starts_once_each_column_has_had_a_value():
    X, y = stream(40)
    X[:2, 0] = X[2, 3] = np.nan
    found = q.LinearDiscriminant().predict_then_learn(X, y)
    assert (found[:3] == 1 / 3).all()
    expected = looped(q.LinearDiscriminant().partial_fit(X[:3], y[:3]), X[3:], y[3:])
    assert found[3:] == pytest.approx(expected, abs=1e-9)


def test_priors_costs_and_reject_hold_in_a_loop():
    X, y = stream(60)
    make = partial(q.QuadraticDiscriminant, priors=[0.7, 0, 0.3], costs={(2, 0): 3}, reject=0.7)
    model, found = make().partial_fit(X[:30], y[:30]), []
    for at in range(30, 60):
        found += model.predict(X[at : at + 1]).tolist()
        model.partial_fit(X[at : at + 1], y[at : at + 1])
    assert found == [make().fit(X[:at], y[:at]).predict(X[[at, at]])[0] for at in range(30, 60)]
    assert set(found) == {0, 2, -1}


def test_rows_with_gaps_and_remote_rows_are_scored_by_the_latest_model(make):
    X, y = stream(60)
    model, odd = make().partial_fit(X[:59], y[:59]), np.array([[np.nan, 1, 2, 3], [1e200, 0, 0, 0]])
    found = np.vstack([model.predict_proba(odd[:1]), model.predict_proba(odd[1:])])
    assert found == pytest.approx(make().fit(X[:59], y[:59]).predict_proba(odd), abs=1e-9)


@pytest.mark.parametrize("build", [q.AutoDiscriminant, q.QuadraticDiscriminant])
def test_a_call_that_fails_half_way_names_the_row_and_changes_nothing(build):
    X, y = stream(80)
    model = build().partial_fit(X[:40], y[:40])
    before = model.predict_proba(X[:1])
    X[70, 2] = np.inf
    with pytest.raises(q.InputError, match="Row 30, column 2 is infinite"):
        model.predict_then_learn(X[40:], y[40:])
    assert model.class_count_.sum() == 40
    assert (model.predict_proba(X[:1]) == before).all()


def test_a_target_of_measurements_is_refused_before_any_work():
    X, _ = stream(3000)
    with pytest.raises(q.InputError, match="The target is continuous"):
        q.QuadraticDiscriminant().predict_then_learn(X, X[:, 0])


def test_a_thread_that_predicts_while_another_learns_sees_only_whole_models():
    X, y = stream(1500)
    model, probe, seen = q.QuadraticDiscriminant().partial_fit(X[:30], y[:30]), X[:1], []
    states, done = [], threading.Event()
    reference = copy.deepcopy(model)
    for at in range(30, len(y) + 1):
        states.append(reference.predict_proba(probe)[0, 0])
        if at < len(y):
            reference.partial_fit(X[at : at + 1], y[at : at + 1])

    def watch():
        while not done.is_set():
            seen.append(model.predict_proba(probe)[0, 0])

    (watcher := threading.Thread(target=watch)).start()
    looped(model, X[30:], y[30:])
    done.set()
    watcher.join()
    assert np.abs(np.unique(seen)[:, None] - states).min(axis=1).max() < 1e-11

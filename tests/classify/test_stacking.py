"""The default model: its blend, and what streams, merges and files do to it."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, special, stats
from sklearn.metrics import log_loss

import quadric as q
from quadric.covariance import FullCovariance
from quadric.data.rows import as_rows
from quadric.decide.rule import Rule, Tempering
from quadric.densities import Densities
from quadric.estimation.left_out import LeftOut
from quadric.families.auto import blend
from quadric.families.auto.family import Auto
from quadric.families.auto.members import MEMBERS, Members
from quadric.families.auto.past_loss import MOST_BIASED_CLASSES


def skewed(rng, rows):
    """Three classes that are neither Gaussian nor alike in spread."""
    y = rng.choice(3, rows, p=[0.6, 0.3, 0.1])
    X = rng.standard_t(6, (rows, 5)) * (1 + 0.6 * (y[:, None] == [0, 1, 2, 1, 2]))
    return (X + np.eye(5)[y] * 2) @ np.triu(np.ones((5, 5))), y


def loss(model, X, y):
    return log_loss(y, model.predict_proba(X))


def reopened(model, tmp_path):
    q.save(model, tmp_path / "model")
    return q.load(tmp_path / "model")


def test_scores_are_the_weighted_sum_of_the_members_log_densities(wine):
    X, y = wine
    model, n = q.AutoDiscriminant().fit(X, y), np.bincount(y)
    scores = np.log(n / 178) + model.model_.settled_family.blend.bias
    for (pooling, shrinkage), weight in model.blend_.items():
        member = q.QuadraticDiscriminant(pooling, shrinkage, "unbiased").fit(X, y)
        for_classes = [
            stats.multivariate_normal(*each)
            for each in zip(member.means_, member.covariance_, strict=True)
        ]
        peaks = np.array([each.logpdf(each.mean) for each in for_classes])
        decays = np.transpose([each.logpdf(X) for each in for_classes]) - peaks
        scores = scores + weight * (peaks + decays / (1 + 1 / n))
    assert model.decision_function(X) == pytest.approx(scores)
    tail = model.model_.settled_family.blend.tail
    shares = (1 + (scores.max(axis=1, keepdims=True) - scores) / tail) ** -tail
    assert model.predict_proba(X) == pytest.approx(shares / shares.sum(axis=1, keepdims=True))


def test_a_members_held_out_score_is_what_a_refit_of_it_would_add_to_the_blend(rng):
    X, y = skewed(rng, 90)
    model = q.AutoDiscriminant().fit(X, y).model_
    scores = Members.of(model, np.ones(3)).scores_without(LeftOut(X, y, np.ones(90)), X)
    rest, own = np.arange(90) != 0, MEMBERS.index((0.0, 0.001))
    within = sum(X[y == k].var(0) * np.sum(y == k) for k in range(3))
    for k in range(3):
        rows = X[rest & (y == k)]
        covariance = 0.999 * np.cov(rows.T) + 0.001 * np.diag(within + X.var(0)) / 88
        law = stats.multivariate_normal(rows.mean(0), covariance)
        peak = law.logpdf(law.mean)
        expected = peak + (law.logpdf(X[0]) - peak) / (1 + 1 / len(rows))
        assert scores[own, k, 0] == pytest.approx(expected)


def test_a_row_with_gaps_gets_the_share_of_the_bias_that_it_has_of_the_features():
    standard = Densities(np.zeros((2, 4)), FullCovariance.of(np.eye(4)))
    rule = Rule(standard, np.ones(2), tempering=Tempering(1, np.ones(2), np.array([8.0, -4.0])))
    found = rule.scores(as_rows([[1.0, np.nan, np.nan, np.nan]]))
    assert found[0] == pytest.approx(stats.norm.logpdf(1) + np.array([2, -1]))


@pytest.mark.parametrize("seed", range(3))
def test_newtons_method_finds_the_minimum_that_scipy_does(seed, monkeypatch):
    monkeypatch.setattr(blend, "_BLEND_HANDICAP", -np.inf)
    X, y = skewed(np.random.default_rng(seed), 150)
    model, members = q.AutoDiscriminant().fit(X, y).model_, len(MEMBERS)
    left_out = Members.of(model, np.ones(3)).scores_without(LeftOut(X, y, np.ones(150)), X)
    margins, found = model.settled_family.loss.margins[:members], model.settled_family.blend
    targets = np.where(np.arange(3)[:, None] == y, 151 / 152, 1 / 304)

    def objective(point):
        w, b = point[:members], point[members:]
        scores = np.tensordot(w / margins, left_out[:members], 1)
        scores += (np.log(model.priors) + b)[:, None]
        logs = special.log_softmax(-found.tail * np.log1p((scores.max(0) - scores) / found.tail), 0)
        return -np.sum(targets * logs) + 0.015 * w @ w + 1.5 * b @ b

    bounds = [(0, None)] * members + [(None, None)] * 3
    least = optimize.minimize(
        objective, np.r_[np.full(members, 0.2), np.zeros(3)], bounds=bounds
    ).fun
    assert objective(np.r_[found.weights * margins, found.bias]) <= least + 1e-3


def test_on_gaussian_rows_it_nears_the_model_that_is_right(rng):
    y = np.arange(40_000) % 2
    X = rng.normal(size=(len(y), 4)) * (1 + y[:, None] * [1, 0.5, 0, 0]) + y[:, None] / 2
    train, test = (X[:20_000], y[:20_000]), (X[20_000:], y[20_000:])
    assert loss(q.AutoDiscriminant().fit(*train), *test) < 1.02 * loss(
        q.QuadraticDiscriminant().fit(*train), *test
    )


def test_on_heavy_tails_it_beats_the_plain_models(rng):
    train, test = skewed(rng, 3000), skewed(rng, 20_000)
    plain = min(
        loss(each().fit(*train), *test) for each in (q.LinearDiscriminant, q.QuadraticDiscriminant)
    )
    assert loss(q.AutoDiscriminant().fit(*train), *test) < plain


def test_a_large_stream_sorted_by_class_gives_the_model_of_one_shuffled_fit(rng):
    X, y = skewed(rng, 100_000)
    streamed = q.AutoDiscriminant()
    for part in np.array_split(np.argsort(y), 23):
        streamed.partial_fit(X[part], y[part])
    assert streamed.model_.sample.rows.length <= 32_768
    np.testing.assert_allclose(
        streamed.predict_proba(X[:500]),
        q.AutoDiscriminant().fit(X, y).predict_proba(X[:500]),
        atol=1e-9,
    )


def test_units_change_nothing_where_the_blend_uses_only_some_rows(rng):
    X, y = skewed(rng, 20_000)
    unit = np.array([1e-5, 3, 1e6, 0.1, -7])
    moved = q.AutoDiscriminant().fit(X * unit, y).predict_proba(X[:500] * unit)
    np.testing.assert_allclose(
        moved, q.AutoDiscriminant().fit(X, y).predict_proba(X[:500]), atol=1e-7
    )


@pytest.mark.parametrize("updates", [1, 40])
def test_started_on_twenty_rows_it_ends_as_good_as_one_fit(rng, tmp_path, updates):
    (X, y), test = skewed(rng, 100_020), skewed(rng, 20_000)
    model = q.AutoDiscriminant().fit(X[:20], y[:20])
    for part in np.array_split(np.arange(20, len(y)), updates):
        model = reopened(model, tmp_path).partial_fit(X[part], y[part])
    assert loss(model, *test) < 1.01 * loss(q.AutoDiscriminant().fit(X, y), *test)


def test_many_tiny_updates_of_a_file_add_up(rng, tmp_path):
    (X, y), test = skewed(rng, 1520), skewed(rng, 20_000)
    model = q.AutoDiscriminant().fit(X[:20], y[:20])
    for part in np.array_split(np.arange(20, len(y)), 150):
        model = reopened(model, tmp_path).partial_fit(X[part], y[part])
    assert loss(model, *test) < 1.03 * loss(q.AutoDiscriminant().fit(X, y), *test)


def test_a_few_rows_barely_move_a_loaded_blend(rng, tmp_path):
    X, y = skewed(rng, 5000)
    model = q.AutoDiscriminant().fit(X, y)
    for changed in (
        reopened(model, tmp_path).partial_fit(X[:9], y[:9]),
        reopened(model, tmp_path).unlearn(X[:9], y[:9]),
    ):
        assert np.abs(changed.predict_proba(X) - model.predict_proba(X)).mean() < 0.002


def test_loaded_models_merge_into_one_as_good_as_one_fit(rng, tmp_path):
    (X, y), test = skewed(rng, 3000), skewed(rng, 20_000)
    first, second = (
        reopened(q.AutoDiscriminant().fit(X[at::2], y[at::2]), tmp_path) for at in (0, 1)
    )
    assert loss(first.merge(second), *test) < 1.01 * loss(q.AutoDiscriminant().fit(X, y), *test)


def test_a_loaded_model_takes_a_new_class(iris, tmp_path):
    X, y = iris
    model = reopened(q.AutoDiscriminant().fit(X[50:], y[50:]), tmp_path).partial_fit(X[:50], y[:50])
    assert model.score(X, y) > 0.95


def test_neither_a_file_nor_a_pickle_holds_a_row(make, blobs, tmp_path):
    model = make().fit(*blobs)
    q.save(model, tmp_path / "model")
    for saved in ((tmp_path / "model").read_bytes(), pickle.dumps(model)):
        assert not any(value.tobytes() in saved for value in blobs[0].ravel())


def test_past_its_memory_bound_it_keeps_the_pooled_members_only(iris, monkeypatch):
    monkeypatch.setattr(Auto, "needs", replace(Auto.needs, most_cells=2 * 4 * 4))
    X, y = iris
    grown = q.AutoDiscriminant().fit(X[:100], y[:100]).partial_fit(X[100:], y[100:])
    assert grown.model_.moments.scatter.values.shape == (1, 4, 4)
    assert {pooling for pooling, _ in grown.blend_} == {1}
    assert grown.predict_proba(X) == pytest.approx(q.AutoDiscriminant().fit(X, y).predict_proba(X))
    assert grown.score(X, y) > 0.95


def test_with_very_many_classes_it_learns_no_biases(rng):
    classes = MOST_BIASED_CLASSES + 44
    y = np.arange(6 * classes) % classes
    X = 4 * rng.normal(size=(classes, 6))[y] + rng.normal(size=(len(y), 6))
    model = q.AutoDiscriminant().fit(X[classes:], y[classes:])
    assert not model.model_.settled_family.blend.bias.any()
    assert model.score(X[:classes], y[:classes]) > 0.85


def test_given_priors_weight_the_rows(rng):
    (X, y), (new, new_y) = skewed(rng, 4000), skewed(rng, 20_000)
    balanced = 1 / np.bincount(new_y)[new_y]
    losses = [
        log_loss(
            new_y, q.AutoDiscriminant(priors=p).fit(X, y).predict_proba(new), sample_weight=balanced
        )
        for p in ("equal", None)
    ]
    assert losses[0] < 0.9 * losses[1]

import numpy as np
import pytest
from scipy import special, stats

import quadric as q
from quadric.analysis.held_out import performance

EXACT = [
    q.QuadraticDiscriminant(),
    q.QuadraticDiscriminant(divisor="unbiased"),
    q.QuadraticDiscriminant(pooling=0.3),
    q.QuadraticDiscriminant(pooling=0.3, divisor="unbiased"),
    q.LinearDiscriminant(),
    q.LinearDiscriminant(divisor="unbiased"),
    q.BayesianDiscriminant("reference"),
    q.BayesianDiscriminant(
        q.NormalWishart(mean=[0] * 3, strength=0.5, dof=5, inverse_scale=np.eye(3))
    ),
    q.NaiveBayes(),
    q.NearestMean(),
]


def refits(model, X, y, weights):
    priors = model.fit(X, y, weights).priors_
    other = type(model)(**model.get_params() | {"priors": priors})
    return np.array(
        [
            other.fit(X, y, weights - np.eye(len(y))[i]).predict_proba(X[[i]])[0]
            for i in range(len(y))
        ]
    )


@pytest.mark.parametrize("model", EXACT, ids=repr)
@pytest.mark.parametrize(
    "sizes", [(12, 9, 15), (14, 4, 10), (14, 3, 10)], ids=["regular", "barely", "singular"]
)
@pytest.mark.parametrize("most_weight", [1, 3])
def test_leave_one_out_equals_literal_refits(model, sizes, most_weight, rng):
    y = np.repeat([0, 1, 2], sizes)
    X = rng.normal(size=(len(y), 3)) * (1 + y[:, None] / 2) + y[:, None]
    weights = rng.integers(1, most_weight + 1, len(y)).astype(float)
    expected = refits(model, X, y, weights)
    assert model.leave_one_out(X, y, weights) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("model", [q.QuadraticDiscriminant(), q.NaiveBayes()], ids=repr)
def test_leaving_out_the_only_row_that_varies_equals_a_refit(model, blobs):
    X, y = blobs[0][::5].copy(), blobs[1][::5]
    X[:20, 2] = np.eye(20)[3]
    X[20:, 1] = 0
    expected = refits(model, X, y, np.ones(40))
    assert model.leave_one_out(X, y) == pytest.approx(expected, abs=1e-8)


def test_with_shrinkage_it_equals_a_refit_toward_the_same_target(iris):
    X, y, a, g, row = *iris, 0.2, 0.3, 70
    scatter = lambda rows: np.cov(rows.T) * (len(rows) - 1)  # noqa: E731
    D = np.diag((sum(scatter(X[y == k]) for k in range(3)).diagonal() + X.var(0)) / 148)
    rest = [X[(y == k) & (np.arange(150) != row)] for k in range(3)]
    logs = []
    for own in rest:
        rows = (1 - a) * len(own) + a * 149
        mixed = (1 - a) * scatter(own) + a * sum(map(scatter, rest))
        covariance = (1 - g) * mixed / rows + g * D
        logs.append(stats.multivariate_normal(own.mean(0), covariance).logpdf(X[row]))
    found = q.QuadraticDiscriminant(a, g).leave_one_out(X, y)[row]
    assert found == pytest.approx(special.softmax(logs))


@pytest.mark.parametrize("pooling", [0, 0.1, 1])
def test_shrinkage_does_not_give_the_class_away_on_wide_noise(rng, pooling):
    X, y = rng.normal(size=(200, 300)), np.arange(200) % 20
    found = q.QuadraticDiscriminant(pooling, 0.01).leave_one_out(X, y)
    assert np.mean(found.argmax(axis=1) == y) < 0.1


def test_where_evidence_chose_the_prior_its_strength_is_held_fixed(iris):
    X, y, row = *iris, 70
    model = q.BayesianDiscriminant().fit(X, y)
    pull, ridge = (
        model.model_.estimate.regularisation.pooling[0],
        model.model_.estimate.regularisation.ridge[0],
    )
    scatter = lambda rows: np.cov(rows.T) * (len(rows) - 1)  # noqa: E731
    D = np.diag((sum(scatter(X[y == k]) for k in range(3)).diagonal() + X.var(0)) / 148)
    rest = [X[(y == k) & (np.arange(150) != row)] for k in range(3)]
    logs = []
    for own in rest:
        dof = (1 - pull) * (len(own) - 1) + pull * 146 + ridge + 2
        mixed = (1 - pull) * scatter(own) + pull * sum(map(scatter, rest)) + ridge * D
        logs.append(
            stats.multivariate_t(own.mean(0), mixed * (1 + 1 / len(own)) / dof, dof).logpdf(X[row])
        )
    assert model.leave_one_out(X, y)[row] == pytest.approx(special.softmax(logs))


def test_a_classs_only_row_cannot_be_predicted(make, blobs):
    X, y = np.r_[blobs[0], [[9, 9, 9]]], np.r_[blobs[1], 2]
    found = make().leave_one_out(X, y)
    assert found[-1, 2] == 0
    assert found.sum(axis=1) == pytest.approx(np.ones(201))


@pytest.mark.kinds(but=["auto"])
def test_a_fitted_model_takes_some_of_its_rows_but_no_others(make, iris):
    X, y = iris
    model = make().fit(X, y)
    assert model.leave_one_out(X[60:80], y[60:80]) == pytest.approx(
        model.leave_one_out(X, y)[60:80]
    )
    with pytest.raises(q.InputError, match="fitted on"):
        model.leave_one_out(X + 1, y)


@pytest.mark.parametrize(("rows", "width", "runs"), [(40, 30, 40), (700, 30, 4)])
def test_the_default_model_does_not_flatter_itself_on_noise(rows, width, runs, rng):
    y = np.arange(rows) % 2
    errors = [
        performance(q.AutoDiscriminant().fit(rng.normal(size=(rows, width)), y).model_).error
        for _ in range(runs)
    ]
    assert np.mean(errors) >= 0.47


@pytest.mark.parametrize("rows", [500, 2000, 60_000])
def test_the_reported_error_is_that_on_new_rows(rows, rng):
    y = (rng.random(rows + 50_000) < 0.2).astype(int)
    X = rng.standard_t(5, (len(y), 6)) * (1 + y[:, None] / 2) + y[:, None] / 2
    model = q.AutoDiscriminant().fit(X[:rows], y[:rows])
    reported, error = performance(model.model_), 1 - model.score(X[rows:], y[rows:])
    assert reported.sampled == (rows > 32_768)
    assert abs(reported.error - error) < 3 * np.sqrt(error / min(rows, 20_000))
    own = model.leave_one_out(X[:rows], y[:rows])[np.arange(rows), y[:rows]]
    assert -np.log(own).mean() == pytest.approx(reported.log_loss, rel=0.02)

import numpy as np
import pytest
from scipy import stats

import quadric as q


def correlated(rng, rows, width):
    return rng.normal(size=(rows, width)) + rng.normal(size=(rows, 3)) @ np.sin(
        np.outer([1, 2, 3], range(width))
    )


def distances(rows, mean, covariance):
    return np.einsum("ni,ni->n", rows - mean, np.linalg.solve(covariance, (rows - mean).T).T)


def test_new_rows_follow_the_f_law_and_training_rows_the_beta_law(rng):
    X, new = correlated(rng, 30, 10), correlated(rng, 5, 10)
    detector, mean, covariance = q.GaussianDetector().fit(X), X.mean(0), np.cov(X.T)
    statistic = distances(new, mean, covariance) * 30 / 31 * 20 / (29 * 10)
    assert detector.typicality(new) == pytest.approx(stats.f(10, 20).sf(statistic))
    statistic = distances(X, mean, covariance) * 30 / 29**2
    assert detector.typicality(X, training=True) == pytest.approx(stats.beta(5, 9.5).sf(statistic))


def test_a_linear_model_uses_the_pooled_degrees_of_freedom(iris):
    X, y = iris
    pooled = sum(np.cov(X[y == k].T) for k in range(3)) / 3
    statistic = distances(X, X[y == 1].mean(0), pooled) * 50 / 51 * 144 / (147 * 4)
    assert q.LinearDiscriminant().fit(X, y).typicality(X)[:, 1] == pytest.approx(
        stats.f(4, 144).sf(statistic)
    )


@pytest.mark.parametrize(
    ("rows", "width", "gaps", "least", "most"),
    [(25, 12, 0, 0.04, 0.06), (25, 12, 0.3, 0.04, 0.06), (20, 60, 0, 0.025, 0.075)],
)
def test_the_false_alarm_rate_is_alpha(rng, rows, width, gaps, least, most):
    rates = []
    for _ in range(200 if rows > width else 60):
        new = correlated(rng, 100, width)
        new[rng.random(new.shape) < gaps] = np.nan
        rates.append(
            np.mean(q.GaussianDetector(0.05).fit(correlated(rng, rows, width)).predict(new) < 0)
        )
    assert least < np.mean(rates) < most


def test_the_false_alarm_rate_holds_under_forgetting(rng):
    rates = [
        np.mean(
            q.GaussianDetector(0.05, forgetting=0.97)
            .fit(correlated(rng, 300, 6))
            .predict(correlated(rng, 200, 6))
            < 0
        )
        for _ in range(100)
    ]
    assert 0.035 < np.mean(rates) < 0.06


def test_a_classs_own_rows_are_atypical_as_often_as_the_p_value_says(make, rng):
    y = np.arange(4400) % 2
    X = correlated(rng, 4400, 8) + 9 * y[:, None]
    chances = make().fit(X[:400], y[:400]).typicality(X[400:])
    assert 0.03 < np.mean(chances[np.arange(4000), y[400:]] < 0.05) < 0.08
    assert chances[np.arange(4000), 1 - y[400:]].max() < 0.01


@pytest.mark.parametrize("rows", [5, 100])
def test_any_departure_in_a_feature_that_was_always_constant_is_atypical(rng, rows):
    detector = q.GaussianDetector().fit(np.c_[rng.normal(size=(rows, 8)), np.zeros(rows)])
    new = np.c_[np.zeros((4, 8)), [0, 1000, 1e-9, np.nan]]
    assert detector.predict(new).tolist() == [1, -1, -1, 1]
    assert detector.contributions(new)[1].argmax() == 8


def test_classifiers_flag_a_departure_from_a_constant_too(make, blobs):
    model = make().fit(np.c_[blobs[0], np.zeros(200)], blobs[1])
    usual, departed = model.typicality([[0, 0, 0, 0], [0, 0, 0, 1000]])
    assert usual[0] > 0.5
    assert departed.tolist() == [0, 0]


def test_a_broken_relation_among_columns_is_atypical(rng):
    X = rng.normal(size=(100, 3))
    detector = q.GaussianDetector().fit(np.c_[X, X[:, 0] + X[:, 1]])
    assert detector.predict([[1, 0, 0, 1], [1, 0, 0, 1.1], [np.nan, 0, 0, 1.1]]).tolist() == [
        1,
        -1,
        1,
    ]


def test_a_tiny_feature_counts_as_much_as_a_huge_one(rng):
    detector = q.GaussianDetector().fit(rng.normal(size=(5000, 3)) * [1e5, 1, 1e-4])
    assert -detector.score_samples([[0, 0, 1e-3]])[0] == pytest.approx(100, rel=0.06)


def test_contributions_sum_to_the_distance_and_name_the_odd_feature(rng):
    X = correlated(rng, 300, 6)
    rows = X[:6] + 12 * np.eye(6)
    shares = q.GaussianDetector().fit(X).contributions(rows)
    assert shares.sum(axis=1) == pytest.approx(distances(rows, X.mean(0), np.cov(X.T)))
    assert shares.argmax(axis=1).tolist() == list(range(6))


def test_a_calibration_survives_saving_and_further_rows(rng, tmp_path):
    X = correlated(rng, 140, 60)
    detector = q.GaussianDetector().fit(X[:20]).partial_fit(X[20:40])
    q.save(detector, tmp_path / "model")
    loaded = q.load(tmp_path / "model")
    assert loaded.typicality(X[40:]) == pytest.approx(detector.typicality(X[40:]))
    assert loaded.partial_fit(X[40:]).score_samples(X) == pytest.approx(
        q.GaussianDetector().fit(X).score_samples(X)
    )


def test_a_few_wild_training_rows_do_not_blunt_the_calibration(rng):
    rates = []
    for _ in range(20):
        X = correlated(rng, 1060, 80)
        X[rng.random(1060) < 0.02, 0] *= 300
        rates.append(np.mean(q.GaussianDetector(0.1).fit(X[:60]).predict(X[60:]) < 0))
    assert 0.07 < np.mean(rates) < 0.13


@pytest.mark.parametrize("width", [5, 100])
def test_an_outlier_among_the_fitted_rows_is_flagged(rng, width):
    X = correlated(rng, 50, width)
    X[7] = 8 * rng.choice([-1, 1], width)
    flags = q.GaussianDetector().fit_predict(X)
    assert flags[7] == -1
    assert np.sum(flags < 0) <= 2

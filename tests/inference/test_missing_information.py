"""With gaps, intervals are as wide as the observed cells make them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.datasets import load_diabetes

import quadric as q
from quadric.analysis.estimates import posteriors, remote_moments
from quadric.data.batch import Batch
from quadric.fitting import information

CORRELATION = 0.5 + 0.5 * np.eye(3)


def drawn(rng, rows, share, slope=0):
    """Rows that lack that share of column 1: where column 0 is low, if there is a slope."""
    X = rng.multivariate_normal(np.zeros(3), CORRELATION, rows)
    X[np.argsort(slope * X[:, 0] + rng.normal(size=rows))[: round(share * rows)], 1] = np.nan
    return X


def estimated(X, weights=None, prior=None):
    prior = prior or q.NormalWishart.reference(X.shape[1])
    return posteriors(Batch.of(X, None, weights), lambda _: prior)[0][0]


def coverage(found, mean=0, sd=1, correlation=0.5):
    """Of column 1's mean and deviation, and of its correlation with column 0."""
    ends = [
        [np.array(i.mean)[:, 1], np.array(i.sd)[:, 1], np.array(i.correlation)[:, 0, 1]]
        for i in found
    ]
    low, high = np.moveaxis(ends, 2, 0)
    truth = np.array([mean, sd, correlation])
    return ((low < truth) & (truth < high)).mean(axis=0)


def test_the_variances_are_the_inverse_curvature_of_scipys_likelihood(rng):
    X = drawn(rng, 400, 0.4, slope=1)
    X[(rng.random(400) < 0.3), 2] = np.nan
    posterior, pairs, gaps = estimated(X), np.triu_indices(3, 1), np.isnan(X)

    def log_likelihood(parameters):
        mean, variance, correlation = parameters[:3], parameters[3:6], np.eye(3)
        correlation[pairs] = correlation.T[pairs] = parameters[6:]
        matrix = correlation * np.sqrt(np.outer(variance, variance))
        return sum(
            stats.multivariate_normal(mean[seen], matrix[seen][:, seen])
            .logpdf(X[(gaps != seen).all(axis=1)][:, seen])
            .sum()
            for seen in np.unique(~gaps, axis=0)
        )

    variance = posterior.inverse_scale.diagonal() / 400
    r = (posterior.inverse_scale / 400 / np.sqrt(np.outer(variance, variance)))[pairs]
    peak, steps = np.r_[posterior.mean, variance, r], 1e-3 * np.eye(9)
    corners = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    curvature = [
        [sum(-a * b * log_likelihood(peak + a * i + b * j) for a, b in corners) for j in steps]
        for i in steps
    ]
    complete = np.r_[variance, 2 * variance**2, (1 - r**2) ** 2] / 400
    excess = 400 * (np.linalg.inv(np.array(curvature) / 4e-6).diagonal() / complete - 1)
    observed = (~gaps).sum(axis=0)
    fewest = np.r_[observed, observed, np.minimum.outer(observed, observed)[pairs]]
    missing = posterior.missing
    found = np.r_[missing.mean, missing.spread.diagonal(), missing.spread[pairs]]
    assert_allclose(found, excess * fewest / (fewest - 3), rtol=2e-3, atol=0.02)


@pytest.mark.parametrize(("rows", "share", "slope"), [(30, 0.3, 0), (200, 0.5, 1)])
def test_intervals_cover_as_often_as_they_say(rng, rows, share, slope):
    X = np.concatenate([drawn(rng, rows, share, slope) for _ in range(1000)])
    batch, prior = Batch.of(X, np.arange(1000).repeat(rows)), q.NormalWishart.reference(3)
    found = posteriors(batch, lambda _: prior)[0].values()
    covered = coverage([each.credible_intervals(separately=True) for each in found])
    assert covered == pytest.approx([0.95] * 3, abs=0.02)


def test_intervals_cover_the_values_of_real_patients(rng):
    population = load_diabetes().data[:, [5, 4]]  # low-density and total cholesterol
    X = population[rng.integers(len(population), size=60_000)]
    X[rng.random(len(X)) < 0.3, 1] = np.nan
    batch, prior = Batch.of(X, np.arange(1000).repeat(60)), q.NormalWishart.reference(2)
    found = posteriors(batch, lambda _: prior)[0].values()
    covered = coverage([each.credible_intervals() for each in found], population[:, 1].mean())
    assert covered[0] == pytest.approx(0.95, abs=0.02)


def test_one_column_with_blanks_has_the_intervals_of_its_values(rng):
    values = rng.normal(size=400)
    moments = remote_moments(Batch.of(np.r_[values, np.full(400, np.nan)]))
    found = q.NormalGamma.reference().update(moments).credible_intervals()
    assert found.mean == pytest.approx(
        stats.t.interval(0.95, 399, values.mean(), stats.sem(values)), abs=3e-4
    )
    sd = values.std(ddof=1) * np.sqrt(399 / stats.chi2.ppf([0.975, 0.025], 399))
    assert found.sd == pytest.approx(sd, rel=1e-3)
    known = q.NormalMean.reference(1.0).update(moments)
    assert known.covariance == pytest.approx(1 / 400, rel=2e-3)


def test_weights_count_as_rows(rng):
    X, weights = drawn(rng, 80, 0.4), rng.integers(0, 4, 80)
    weighted, repeated = estimated(X, weights).missing, estimated(X.repeat(weights, 0)).missing
    assert_allclose(weighted.spread, repeated.spread, rtol=1e-5)


def test_constant_and_copied_columns_change_no_other_columns_interval(rng):
    X = drawn(rng, 2000, 0.4)
    wider = estimated(np.c_[X, X[:, :2], np.ones(2000)]).missing
    assert_allclose(wider.spread[:3, :3], estimated(X).missing.spread, rtol=0.01)


def test_gaps_beyond_the_limit_cost_their_whole_rows(rng, monkeypatch):
    monkeypatch.setattr(information, "_MOST_PRODUCTS", 0)
    missing = estimated(drawn(rng, 100, 0.2)).missing
    assert_allclose(1 + missing.mean / 100, [1, 100 / 80, 1])


def test_a_table_wider_than_it_is_long_has_intervals(rng):
    X = rng.normal(size=(10, 30))
    X[0, 0] = np.nan
    low, high = estimated(X).credible_intervals(separately=True).mean
    assert (high - low)[0] == pytest.approx(
        2 * stats.t.ppf(0.975, 8) * stats.sem(X[1:, 0]), rel=0.1
    )


def test_what_no_row_tells_has_no_interval(rng):
    X = drawn(rng, 200, 0.5)
    X[~np.isnan(X[:, 1]), 2] = np.nan
    low = estimated(X).credible_intervals(separately=True).correlation.low
    assert np.isnan(low[1, 2])
    assert low[0, 1] > 0.2


def test_rows_that_lack_a_column_add_nothing_about_what_is_its_own(rng):
    X = rng.normal(size=(1000, 2))
    prior, X[500:, 1] = estimated(X[:500]), np.nan
    before, after = (p.credible_intervals().mean for p in (prior, estimated(X[500:], prior=prior)))
    ratio = (after.high - after.low) / (before.high - before.low)
    assert ratio == pytest.approx([0.5**0.5, 1], abs=0.04)


def test_draws_are_no_surer_than_the_intervals(rng):
    posterior = estimated(drawn(rng, 400, 0.5))
    ends = np.quantile(posterior.sample(20_000, 0).mean[:, 1], [0.025, 0.975])
    assert ends == pytest.approx(np.array(posterior.credible_intervals().mean)[:, 1], abs=0.006)


def test_moments_keep_their_missing_information_when_merged_saved_and_faded(rng, tmp_path):
    moments = remote_moments(Batch.of(drawn(rng, 100, 0.3)))
    complete = q.Moments.of(drawn(rng, 50, 0))
    q.save(moments + complete + moments, tmp_path / "moments")
    assert_allclose(q.load(tmp_path / "moments").missing.spread, 2 * moments.missing.spread)
    assert_allclose((moments + complete - complete).missing.mean, moments.missing.mean)
    moments.forgetting = 0.5
    assert_allclose(moments.add(np.zeros(3)).missing.cells, [0, 15, 0])

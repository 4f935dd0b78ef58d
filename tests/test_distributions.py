import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, optimize, stats

from quadric.distributions import Gaussian, StudentT
from quadric.errors import InputError, QuadricWarning
from quadric.fitting import em
from quadric.moments import Moments

MEAN = np.array([1.0, -2.0, 0.5])
MATRIX = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]])
ROWS = np.random.default_rng(0).multivariate_normal(MEAN, MATRIX, 80)
GAPPY = np.where(np.random.default_rng(1).random(ROWS.shape) < 0.3, np.nan, ROWS)
WITH_SUM = np.array([[1.0, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0]])
either_family = pytest.mark.parametrize("dof", [None, 4.5], ids=["gaussian", "student"])


def ours(dof, mean=MEAN, matrix=MATRIX, **options):
    return StudentT(dof, mean, matrix, **options) if dof else Gaussian(mean, matrix, **options)


def scipys(dof, mean=MEAN, matrix=MATRIX, columns=slice(None)):
    mean, matrix = mean[columns], matrix[columns][:, columns]
    if dof:
        return stats.multivariate_t(mean, matrix, dof, allow_singular=True)
    return stats.multivariate_normal(mean, matrix, allow_singular=True)


def observed_logpdf(rows, dof, mean=MEAN, matrix=MATRIX):
    values, observed = np.zeros(len(rows)), ~np.isnan(rows)
    for seen in np.unique(observed[observed.any(axis=1)], axis=0):
        chosen = (observed == seen).all(axis=1)
        values[chosen] = scipys(dof, mean, matrix, seen).logpdf(rows[chosen][:, seen])
    return values


def likeliest(log_likelihood):
    """The mean and matrix of two features, by a general optimiser."""

    def unpacked(theta):
        root = np.array([[np.exp(theta[2]), 0], [theta[3], np.exp(theta[4])]])
        return theta[:2], root @ root.T

    start = [1, -2, 0, 0, 0]
    found = optimize.minimize(lambda t: -log_likelihood(*unpacked(t)), start, jac="3-point")
    return unpacked(found.x)


@pytest.mark.parametrize("dof", [None, 0.5, 4.5, 1000])
@pytest.mark.parametrize("width", [1, 3, 50])
def test_logpdf_and_distances_are_scipys(dof, width):
    rng = np.random.default_rng(width)
    mean, rows = rng.normal(size=width), rng.normal(size=(30, width))
    matrix = np.atleast_2d(np.cov(rng.normal(size=(width, 3 * width))))
    law, expected = ours(dof, mean, matrix), scipys(dof, mean, matrix).logpdf(rows)
    assert_allclose(law.logpdf(rows), expected, rtol=1e-11)
    assert law.log_likelihood(rows) == pytest.approx(expected.sum())
    distances = np.vecdot(rows - mean, np.linalg.solve(matrix, (rows - mean).T).T)
    assert_allclose(law.squared_distance(rows), distances, rtol=1e-11)


def test_students_t_tends_to_the_gaussian():
    assert_allclose(ours(1e14).logpdf(ROWS), scipys(None).logpdf(ROWS), rtol=1e-11)


@either_family
def test_a_single_point_gives_a_number_and_rows_give_an_array(dof):
    many, one = ours(dof), ours(dof, 0, 1)
    assert [np.shape(many.logpdf(x)) for x in (MEAN, [MEAN], ROWS[:0])] == [(), (1,), (0,)]
    assert [np.shape(one.logpdf(x)) for x in (1, [1], [1, 2], [[1]])] == [(), (1,), (2,), (1,)]
    floats = 1.0, np.ones(1), np.ones(2), np.ones((1, 1))
    assert [np.shape(one.logpdf(x)) for x in floats] == [(), (1,), (2,), (1,)]


@either_family
def test_gaps_are_integrated_out(dof):
    rows = np.vstack([GAPPY, np.full(3, np.nan)])
    assert_allclose(ours(dof).logpdf(rows), observed_logpdf(rows, dof), rtol=1e-11)
    assert_allclose(
        ours(dof).squared_distance([[3, np.nan, np.nan], [np.nan] * 3]), [2, 0], atol=1e-14
    )


@either_family
def test_the_joint_is_the_marginal_times_the_conditional(dof):
    law, row = ours(dof, names=("a", "b", "c")), ROWS[0]
    marginal = scipys(dof, columns=[2, 0]).logpdf(row[[2, 0]])
    assert law.marginal(["c", 0]).logpdf(row[[2, 0]]) == pytest.approx(marginal)
    conditional = law.condition({"c": row[2], 0: row[0]})
    assert conditional.names == ("b",)
    assert conditional.logpdf(row[1]) == pytest.approx(scipys(dof).logpdf(row) - marginal)
    assert law.marginal(np.int64(1)).names == law.marginal(np.array([1])).names == ("b",)


@either_family
def test_draws_follow_the_distribution(dof):
    law = ours(dof)
    draws, direction = law.sample(20_000, rng=2), np.array([1, -2, 3])
    assert_array_equal(draws, law.sample(20_000, rng=np.random.default_rng(2)))
    along = (draws - MEAN) @ direction / np.sqrt(direction @ MATRIX @ direction)
    assert stats.kstest(along, (stats.t(dof) if dof else stats.norm).cdf).pvalue > 0.01
    assert_allclose(law.covariance, MATRIX * (stats.t(dof).var() if dof else 1))


@either_family
def test_tables_are_matched_by_name_also_after_pickling(dof):
    law = pickle.loads(pickle.dumps(ours(dof, names=("a", "b", "c"))))
    table = pd.DataFrame(ROWS, columns=["a", "b", "c"])[["c", "a", "b"]]
    assert_allclose(law.logpdf(table), scipys(dof).logpdf(ROWS))
    assert law.logpdf(table.iloc[0].to_dict()) == pytest.approx(scipys(dof).logpdf(ROWS[0]))


def test_the_fit_is_numpys_and_the_likelihood_follows_from_moments():
    weights = np.arange(80) % 3
    for fitted in (Gaussian.fit(ROWS, weights), Gaussian.fit(Moments.of(ROWS, weights))):
        assert_allclose(fitted.mean, np.average(ROWS, 0, weights))
        assert_allclose(fitted.covariance, np.cov(ROWS.T, fweights=weights, ddof=0))
    expected = scipys(None).logpdf(ROWS) @ weights
    assert ours(None).log_likelihood(Moments.of(ROWS, weights)) == pytest.approx(expected)


def test_students_fit_is_a_direct_optimisers():
    rows = scipys(3).rvs(60, np.random.default_rng(3))[:, :2]
    centre, scale = likeliest(lambda mean, matrix: scipys(3, mean, matrix).logpdf(rows).sum())
    fitted = StudentT.fit(rows, 3)
    assert_allclose(fitted.centre, centre, atol=1e-5)
    assert_allclose(fitted.scale, scale, atol=1e-5)


def test_a_singular_gaussian_is_scipys_on_its_subspace_and_impossible_off_it():
    mean, matrix, rows = WITH_SUM @ MEAN, WITH_SUM @ MATRIX @ WITH_SUM.T, ROWS @ WITH_SUM.T
    law = Gaussian(mean, matrix)
    rows[::3, 0] = rows[::4, 2] = np.nan
    assert_allclose(law.logpdf(rows), observed_logpdf(rows, None, mean, matrix))
    draws = law.sample(9, rng=4)
    assert_allclose(draws[:, 0] + draws[:, 1], draws[:, 3], atol=1e-12)
    assert law.log_likelihood(Moments.of(draws)) == pytest.approx(law.log_likelihood(draws))
    draws[:2, 3] += 0.1, -0.1
    assert law.logpdf(draws[0]) == law.log_likelihood(Moments.of(draws)) == -np.inf


@either_family
def test_a_redundant_column_changes_the_density_by_the_subspaces_stretch(dof):
    law = ours(dof, WITH_SUM @ MEAN, WITH_SUM @ MATRIX @ WITH_SUM.T)
    assert_allclose(law.logpdf(ROWS @ WITH_SUM.T), scipys(dof).logpdf(ROWS) - np.log(3) / 2)
    total = law.condition({0: 2, 1: 3})
    assert (total.mean[1], total.covariance[1, 1]) == (pytest.approx(5), 0)
    with pytest.raises(InputError, match="impossible"):
        law.condition({0: 2, 1: 3, 3: 6})
    filled = law.impute([[2, np.nan, 0, 5]])
    assert_allclose([filled.mean[0, 1], filled.sd[0, 1]], [3, 0], atol=1e-3)


def test_a_unit_that_was_always_zero_and_is_now_1000_is_infinitely_far():
    law = Gaussian.fit(ROWS * [1, 1, 0])
    assert law.squared_distance([1, -2, 1000]) == np.inf
    assert law.squared_distance([1, -2, 0]) < 1


def test_a_single_row_gives_a_point_mass():
    law = Gaussian.fit([[1.0, 2.0]])
    assert_array_equal(law.logpdf([[1, 2], [1, 3], [1, np.nan]]), [0, -np.inf, 0])
    assert_array_equal(law.sample(2), [[1, 2]] * 2)


def test_a_row_ten_deviations_out_in_a_tiny_feature_is_at_squared_distance_near_100():
    units = np.array([1e5, 1, 1e-4])
    law = Gaussian.fit(np.random.default_rng(5).normal(size=(5000, 3)) * units)
    assert law.squared_distance([0, 0, 10] * units) == pytest.approx(100, rel=0.05)


@either_family
def test_a_row_whose_distance_overflows_has_no_nan_density(dof):
    assert ours(dof).logpdf([1e300, -1e300, 1e300]) < -1000
    assert ours(dof, matrix=MATRIX * 1e-20).logpdf([1e308, -1e308, np.nan]) < -1000


def test_em_finds_the_maximum_of_the_observed_likelihood():
    rows = GAPPY[:, :2]
    mean, covariance = likeliest(lambda *law: observed_logpdf(rows, None, *law).sum())
    fitted = Gaussian.fit(rows)
    assert_allclose(fitted.mean, mean, atol=1e-5)
    assert_allclose(fitted.covariance, covariance, atol=1e-5)


def test_no_step_of_em_lowers_the_likelihood(monkeypatch):
    likelihoods = []
    for steps in range(1, 9):
        monkeypatch.setattr(em, "MOST_STEPS", steps)
        with pytest.warns(QuadricWarning, match="not converged"):
            fitted = Gaussian.fit(GAPPY)
        likelihoods.append(observed_logpdf(GAPPY, None, fitted.mean, fitted.covariance).sum())
    assert (np.diff(likelihoods) > 0).all()


def test_em_follows_a_change_of_units_and_keeps_a_constant_column():
    units, plain = np.array([1e6, 1, 1e-6]), Gaussian.fit(GAPPY)
    fitted = Gaussian.fit(np.column_stack([(GAPPY + 1e4) * units, GAPPY[::-1, 0] * 0 + 0.1]))
    assert_allclose(fitted.covariance[:3, :3], plain.covariance * np.outer(units, units), rtol=1e-6)
    assert (fitted.mean[3], fitted.covariance[3, 3]) == (0.1, 0)


@either_family
def test_imputation_is_the_mean_and_deviation_of_scipys_density_along_the_gap(dof):
    grid = np.sinh(np.linspace(-7, 7, 2001))
    density = scipys(dof).pdf(np.column_stack([np.full(2001, 4.0), grid, np.full(2001, 0.0)]))
    mass, first, second = (integrate.simpson(density * grid**k, x=grid) for k in range(3))
    mean, sd = ours(dof).impute([[4, np.nan, 0], [1, 2, 3], [np.nan] * 3])
    assert_allclose(mean, [[4, first / mass, 0], [1, 2, 3], MEAN], rtol=1e-6)
    assert_allclose(sd[0], [0, np.sqrt(second / mass - (first / mass) ** 2), 0], rtol=1e-6)
    assert_allclose(sd[1:], [[0, 0, 0], np.sqrt(ours(dof).covariance.diagonal())])


def test_a_gap_without_a_variance_has_an_infinite_deviation():
    assert_array_equal(ours(1).impute([[1, np.nan, np.nan]]).sd, [[0, np.inf, np.inf]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Gaussian(MEAN, np.eye(2)), "covariance must be 3 × 3"),
        (lambda: Gaussian(MEAN, np.triu(MATRIX)), "covariance is not symmetric"),
        (lambda: Gaussian(MEAN, 2 - np.eye(3)), "covariance is not positive"),
        (lambda: Gaussian(0, -1), "covariance is not positive"),
        (lambda: Gaussian(np.nan, 1), "mean must be finite"),
        (lambda: Gaussian(np.array([1j]), 1), "mean must hold"),
        (lambda: Gaussian.fit(ROWS[:0]), "no rows"),
        (lambda: Gaussian.fit(ROWS * [1, np.nan, 1]), "no value at all in column 1"),
        (lambda: StudentT(0, 0, 1), "dof"),
        (lambda: StudentT(None, 0, 1), "dof"),
        (lambda: StudentT(1, 0, 1).mean, "mean does not exist"),
        (lambda: StudentT(2, 0, 1).covariance, "covariance does not exist"),
        (lambda: ours(3).log_likelihood(Moments.of(ROWS)), "needs the rows"),
        (lambda: ours(None).logpdf([1, 2]), "2 features"),
        (lambda: ours(None).logpdf([1, np.inf, 2]), "column 1 is infinite"),
        (lambda: ours(None).marginal([3]), "no column 3"),
        (lambda: ours(None).marginal([0, 0]), "twice"),
        (lambda: ours(None).condition({0: 1, 1: 1, 2: 1}), "every column"),
        (lambda: ours(None).sample(-1), "n must be"),
    ],
)
def test_a_mistake_is_an_error_that_names_it(call, message):
    with pytest.raises(InputError, match=message):
        call()

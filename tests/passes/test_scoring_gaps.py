"""A row with gaps is scored as the Gaussian of its observed columns would score it."""

import numpy as np
import pytest
from scipy import stats

from quadric.covariance import DiagonalCovariance, FullCovariance
from quadric.covariance.linalg import whiten
from quadric.densities import Densities

pytestmark = pytest.mark.usefixtures("either_path")


def with_gaps(rng, centres, matrices, length):
    """Rows of the first class, which lack anything from none of their cells to all."""
    rows = rng.multivariate_normal(centres[0], matrices[0], length)
    rows[rng.random(rows.shape) < np.linspace(0, 1, length)[:, None] ** 3] = np.nan
    return rows


def scored(densities, rows):
    with np.errstate(all="ignore"):
        return densities.corrected_log_density(rows, densities.log_density(rows))


def by_scipy(centres, matrices, rows, dof=None):
    expected = np.zeros((len(centres), len(rows)))
    for (k, i), _ in np.ndenumerate(expected):
        if (seen := ~np.isnan(rows[i])).any():
            residual = (rows[i] - centres[k])[seen]
            matrix = matrices[k % len(matrices)][np.ix_(seen, seen)]
            law = stats.multivariate_t(shape=matrix, df=np.inf if dof is None else dof[k])
            expected[k, i] = law.logpdf(residual)
    return expected


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("structure", ["full", "diagonal"])
@pytest.mark.parametrize(
    ("offset", "apart", "dof"), [(1e9, 1, None), (0, 30, np.array([3, 9, 500.0])), (0, 1e7, None)]
)
def test_scattered_gaps_give_scipys_marginal_densities(rng, count, structure, offset, apart, dof):
    roots, centres = rng.normal(size=(count, 22, 30)), offset + apart * rng.normal(size=(3, 22))
    matrices = roots @ roots.mT * (1 if structure == "full" else np.eye(22))
    factors, log_determinants = whiten(matrices)
    kind = FullCovariance if structure == "full" else DiagonalCovariance
    factors = factors if structure == "full" else factors.diagonal(0, 1, 2)
    densities = Densities(centres, kind(factors, log_determinants, np.ones(22, bool)), dof)
    rows = with_gaps(rng, centres, matrices, 40)
    expected = by_scipy(centres, matrices, rows, dof)
    for layout in rows, np.asfortranarray(rows):
        np.testing.assert_allclose(scored(densities, layout), expected, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("count", [1, 2])
def test_gaps_that_nearly_determine_each_other_cost_no_digits(rng, count):
    """Columns 3 to 5 are sums of the first three, but for noise of 1e-5. The rest are ordinary."""
    root = np.tril(rng.normal(size=(8, 8)), -1) + np.diag([1, 1, 1, 1e-5, 1e-5, 1e-5, 1, 1])
    root[:, 3:6] = np.diag(root.diagonal())[:, 3:6]
    centres, factors = np.array([[0], [20.0]]) * root.sum(axis=1), np.tril(np.linalg.inv(root))
    covariance = FullCovariance(np.array([factors] * count), np.zeros(count), np.ones(8, bool))
    densities, rows = Densities(centres, covariance), rng.normal(size=(20, 8)) @ root.T
    seen = np.isin(np.arange(8), [2, 6, 7])
    rows[:, ~seen] = np.nan
    residuals, matrix = (rows - centres[:, None])[:, :, seen], root[seen] @ root[seen].T
    expected = np.vecdot(residuals, np.linalg.solve(matrix, residuals.mT).mT)
    distances = densities.corrected_distances(rows, densities.distances(rows))
    np.testing.assert_allclose(distances, expected, rtol=1e-8)

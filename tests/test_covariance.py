"""Each structure against its dense matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

from quadric.covariance import SCATTERS, DiagonalCovariance, FullCovariance
from quadric.covariance.conditioning import Gaps
from quadric.covariance.linalg import whiten
from quadric.data.batch import Batch
from quadric.moments import ClassMoments

MATRIX = np.array([[4.0, 1.2, -0.6], [1.2, 1.0, 0.2], [-0.6, 0.2, 9.0]])
VARIANCES = MATRIX.diagonal()
COVARIANCES = {
    "full": (FullCovariance.of(MATRIX), MATRIX),
    "diagonal": (
        DiagonalCovariance.of_scaled(
            np.ones((1, 3)), np.zeros(1), np.ones(3, bool), VARIANCES**0.5
        ),
        np.diag(VARIANCES),
    ),
}


@pytest.mark.parametrize(("covariance", "dense"), COVARIANCES.values(), ids=COVARIANCES)
def test_a_covariance_solves_widens_and_conditions_as_its_matrix_does(covariance, dense, rng):
    rows, wider = rng.normal(size=(5, 3)), covariance.widened(np.array([3.0]))
    assert_allclose(covariance.precision(0), np.linalg.inv(dense), atol=1e-14)
    assert_allclose(wider.solve(0, rows), np.linalg.solve(3 * dense, rows.T).T)
    assert_allclose(wider.log_determinants, np.linalg.slogdet(3 * dense)[1])
    filled = covariance.conditional(0, Gaps(np.tile([False, False, True], (5, 1)))).fill(rows)
    assert_allclose(filled[:, 2], rows[:, :2] @ np.linalg.solve(dense[:2, :2], dense[:2, 2]))


@pytest.mark.parametrize("name", SCATTERS)
def test_a_scatter_adds_selects_and_projects_as_its_matrices_do(name, rng):
    X, y, directions = rng.normal(size=(60, 3)), np.arange(60) // 20, rng.normal(size=(2, 2))
    dense = np.array([np.cov(X[y == k][:, [2, 0]].T) * 19 for k in range(3)])
    kept = {"shared": dense.sum(0)[None], "diagonal": dense * np.eye(2)}.get(name, dense)
    first, second = (ClassMoments.of(Batch.of(X[s], y[s]), SCATTERS[name]) for s in np.s_[:25, 25:])
    scatter = (first + second).scatter.of_columns([2, 0])
    assert_allclose(scatter.diagonal, kept.diagonal(0, 1, 2))
    assert_allclose(scatter.matrices(), kept)
    assert_allclose(scatter.pooled_rows([1]), kept.sum(0)[[1]])
    assert_allclose(scatter.along(directions), directions.T @ kept @ directions)


@pytest.mark.parametrize("size", [1, 33, 128, 151, 300])
def test_whitening_equals_lapacks_inverse_of_the_cholesky_factor(rng, size):
    rows = rng.normal(size=(2, size + 20, size))
    matrices = rows.mT @ rows
    factors, log_determinants = whiten(matrices)
    for factor, matrix in zip(factors, matrices, strict=True):
        expected = linalg.solve_triangular(linalg.cholesky(matrix).T, np.eye(size), lower=True)
        np.testing.assert_allclose(factor, expected, atol=1e-12)
        assert not np.triu(factor, 1).any()
    np.testing.assert_allclose(log_determinants, np.linalg.slogdet(matrices)[1], rtol=1e-12)

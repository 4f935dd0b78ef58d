"""Rank, whitening and log-determinants of stacks of covariances, on NumPy alone."""

import math

import numpy as np

RANK_TOLERANCE = 1e-11
"""An eigenvalue below this share of the largest counts as zero, in coordinates of like scale."""

NEGLIGIBLE = 1e-24
"""A scaled variance below this is zero, whatever the others are."""


def whiten(covariances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lower triangles L with L Σ Lᵀ = I, and each ln|Σ|, for a stack of positive definite Σ."""
    factors = _cholesky(covariances)
    log_determinants = 2 * np.log(factors.diagonal(0, -2, -1)).sum(axis=-1)
    _invert_lower(factors)
    return np.ascontiguousarray(factors), log_determinants


def whiten_if_regular(covariances: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """`whiten`, or None if any of the stack is singular to the rank tolerance."""
    try:
        factors, log_determinants = whiten(covariances)
    except np.linalg.LinAlgError:
        return None
    # A Cholesky that succeeds proves nothing. But traces bound the extreme eigenvalues, so only
    # doubtful matrices pay for finding them.
    inverse_traces = np.einsum("kij,kij->k", factors, factors)
    floors = RANK_TOLERANCE * np.einsum("kii->k", covariances) + NEGLIGIBLE
    doubtful = ~(inverse_traces * floors < 1)
    if doubtful.any() and is_singular(covariances[doubtful]).any():
        return None
    return factors, log_determinants


def is_singular(covariances: np.ndarray) -> np.ndarray:
    """Which of the stack have an eigenvalue that counts as zero."""
    return np.count_nonzero(_counts_as_zero(np.linalg.eigvalsh(covariances)), axis=-1) > 0


def null_directions(covariance: np.ndarray) -> np.ndarray:
    """Orthonormal rows that span the directions without variance."""
    values, vectors = np.linalg.eigh(covariance)
    return vectors.T[_counts_as_zero(values)]


def significant(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues that do not count as zero, and their vectors as columns."""
    values, vectors = np.linalg.eigh(matrix)
    kept = ~_counts_as_zero(values)
    return values[kept], vectors[:, kept]


def principal_axes(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`significant`, with the vectors as rows."""
    values, vectors = significant(matrix)
    return values, vectors.T


def principal_rows(factor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`principal_axes` of RᵀR, through the smaller of RᵀR and RRᵀ."""
    if len(factor) > factor.shape[1]:
        return principal_axes(factor.T @ factor)
    values, vectors = significant(factor @ factor.T)
    return values, (vectors / np.sqrt(values)).T @ factor


def factor_of_precision(precisions: np.ndarray) -> np.ndarray:
    """Lower triangles L with Lᵀ L = P, for a stack of positive definite P."""
    flipped = np.linalg.cholesky(precisions[:, ::-1, ::-1])
    return np.ascontiguousarray(flipped[:, ::-1, ::-1].swapaxes(1, 2))


def log_gamma(values: np.ndarray | float) -> np.ndarray:
    """ln Γ of each value. Importing SciPy's would take longer than a small fit."""
    array = np.asarray(values, np.float64)
    each = map(math.lgamma, array.ravel().tolist())
    return np.fromiter(each, np.float64, array.size).reshape(array.shape)


def _counts_as_zero(ascending: np.ndarray) -> np.ndarray:
    return ascending <= RANK_TOLERANCE * ascending[..., -1:] + NEGLIGIBLE


def _cholesky(matrices: np.ndarray) -> np.ndarray:
    """Lower triangles L with L Lᵀ = Σ.

    NumPy transposes for LAPACK, which takes longer than factorising where rows collide in the
    cache. They do at sizes such as 512, so those matrices get a border of the identity.
    """
    size = matrices.shape[-1]
    if size % 128 or not size:
        return np.linalg.cholesky(matrices)
    bordered = np.zeros((*matrices.shape[:-2], size + 8, size + 8))
    bordered[..., :size, :size], bordered[..., size:, size:] = matrices, np.eye(8)
    # A symmetric matrix's transpose is already in LAPACK's order.
    return np.linalg.cholesky(bordered.mT)[..., :size, :size]


def _invert_lower(lower: np.ndarray) -> None:
    """Invert in place. NumPy has no triangular inverse; by halves it is mostly matrix products."""
    size = lower.shape[-1]
    if size <= 32:
        # An upper triangle needs no pivoting, so its inverse is exactly triangular too.
        lower[...] = np.linalg.inv(lower.mT).mT
        return
    half = size // 2
    top, corner, bottom = (
        lower[..., :half, :half],
        lower[..., half:, :half],
        lower[..., half:, half:],
    )
    _invert_lower(top)
    _invert_lower(bottom)
    # corner = −bottom @ corner @ top, in bands that skip the triangles' zeros.
    band, product = max(64, half // 8), np.empty_like(corner)
    for start in range(0, half, band):
        columns = slice(start, start + band)
        np.matmul(corner[..., start:], top[..., start:, columns], out=product[..., columns])
    np.negative(product, out=product)
    for start in range(0, size - half, band):
        rows, stop = slice(start, start + band), start + band
        np.matmul(bottom[..., rows, :stop], product[..., :stop, :], out=corner[..., rows, :])

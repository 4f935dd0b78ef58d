"""Quantiles of a correlation under an inverse Wishart, by quadrature.

If a 2 × 2 covariance is inverse Wishart with ν degrees of freedom and a scale of correlation
tanh ζ, its correlation tanh z is distributed as a sample correlation is about a true one:

    p(z) ∝ cosh(z)^½ cosh(z − ζ)^(½ − ν) ₂F₁(½, ½; ν + ½; (1 + tanh z tanh ζ) / 2)
"""

import numpy as np

_POINTS = 2001
_MOST_CENTRES = 512
_MOST_DOFS = 2000
_DOF_STEP = 1.01  # more distinct ones are rounded, which moves an interval by under 1% of itself


def correlation_of(matrix: np.ndarray) -> np.ndarray:
    """The correlations of a covariance or scatter, (d, d); NaN for a constant column."""
    spread = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), np.nan))
    correlation = np.clip(matrix / spread / spread[:, None], -1, 1)
    np.fill_diagonal(correlation, spread / spread)
    return correlation


def correlation_quantiles(
    correlation: np.ndarray, dof: np.ndarray, probabilities: np.ndarray
) -> np.ndarray:
    """Quantiles, (p, d, d), given the scale's correlations and each pair's `dof`; NaN up to 1."""
    correlation = np.where((dof > 1) | np.eye(len(dof), dtype=bool), correlation, np.nan)
    quantiles = np.stack([correlation] * len(probabilities))
    uncertain = np.triu(np.abs(correlation) < 1)
    centres, dofs = np.arctanh(correlation[uncertain]), dof[uncertain]
    if len(levels := np.unique(dofs)) > _MOST_DOFS:
        dofs = 1 + _DOF_STEP ** np.round(np.log(dofs - 1) / np.log(_DOF_STEP))
        levels = np.unique(dofs)
    z = np.empty((len(probabilities), len(centres)))
    for level in levels:
        z[:, dofs == level] = _z_quantiles(centres[dofs == level], level, probabilities)
    for matrix, values in zip(quantiles, np.tanh(z), strict=True):
        matrix[uncertain] = matrix.T[uncertain] = values
    return quantiles


def _z_quantiles(centres: np.ndarray, dof: float, probabilities: np.ndarray) -> np.ndarray:
    # A quantile's offset from ζ changes slowly with ζ, so a table serves any number of pairs.
    table = np.unique(centres)
    if len(table) > _MOST_CENTRES:
        table = np.linspace(table[0], table[-1], _MOST_CENTRES)
    offsets = _offsets(table, dof, probabilities).T
    return centres + np.array([np.interp(centres, table, each) for each in offsets])


def _offsets(centres: np.ndarray, dof: float, probabilities: np.ndarray) -> np.ndarray:
    """Quantiles of z − ζ for each ζ, (centres, p)."""
    # The peak is about ν^−½ wide and the tails fall as exp(−(ν − 1)|z|): sinh spacing covers both.
    width = dof**-0.5
    grid = np.linspace(-1, 1, _POINTS) * np.arcsinh(10 + 40 / ((dof - 1) * width))
    offsets = width * np.sinh(grid)
    z = centres[:, None] + offsets
    log_density = np.logaddexp(z, -z) / 2 + (0.5 - dof) * np.logaddexp(offsets, -offsets)
    density = np.exp(log_density - log_density.max(axis=1, keepdims=True)) * np.cosh(grid)
    density *= _hypergeometric(dof + 0.5, (1 + np.tanh(z) * np.tanh(centres)[:, None]) / 2)
    below = (density.cumsum(axis=1) - density / 2) / density.sum(axis=1, keepdims=True)
    return np.array([np.interp(probabilities, each, offsets) for each in below])


def _hypergeometric(c: float, x: np.ndarray) -> np.ndarray:
    """₂F₁(½, ½; c; x) on [0, 1]. SciPy's overflows for large c, where the series is short."""
    if c < 20:
        from scipy.special import hyp2f1

        return hyp2f1(0.5, 0.5, c, x)
    k = np.arange(20)
    return np.polyval(np.cumprod([1, *((k + 0.5) ** 2 / ((c + k) * (k + 1)))])[::-1], x)

"""Choosing how much to shrink by the Wishart evidence, in an eigenbasis where a trial is O(d)."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from quadric.densities import log_gamma_ratio
from quadric.estimation.scaled import ScaledMoments

_EXACT_TERMS = 128


def log_evidence(
    strength: np.ndarray, freedom: float, target: np.ndarray, seen: np.ndarray, width: int = 0
) -> np.ndarray:
    """E(m, f, ψ, e): the evidence for a scatter with eigenvalues `seen` (d,) and `freedom`.

    Each of T trials is a prior of `strength` (T,) rows, whose scatter has eigenvalues `target`
    (T, d) or (T, 1). If a `width` is given, the last eigenvalue is repeated to make it up.
    """
    width = width or len(seen)
    gammas = _gamma_terms(tuple(strength.tolist()), freedom, width)
    dof = (width + 1 + strength)[:, None]
    fit = freedom * np.log(target) + (dof + freedom) * np.log1p(seen / target)
    fit[:, -1:] *= 1 + width - len(seen)
    return gammas - fit.sum(axis=1) / 2


@lru_cache(maxsize=256)  # EM asks for the same ones at every step
def _gamma_terms(strength: tuple[float, ...], freedom: float, width: int) -> np.ndarray:
    places, weights = _summation(width)
    halves = (np.array(strength)[:, None] + 2 + places) / 2
    return np.sum(log_gamma_ratio(halves, freedom / 2) * weights, axis=1)


@lru_cache(maxsize=8)
def _summation(width: int) -> tuple[np.ndarray, np.ndarray]:
    """Places and weights that sum a smooth function over 0, 1, … below `width`.

    Past the first terms it is an integral in ln j, with Euler and Maclaurin's correction.
    """
    if width <= 2 * _EXACT_TERMS:
        return np.arange(width), np.ones(width)
    nodes, weights = np.polynomial.legendre.leggauss(32)
    low, high = np.log([_EXACT_TERMS - 0.5, width - 0.5])
    inner = np.exp((high + low + (high - low) * nodes) / 2)
    places = [*range(_EXACT_TERMS), _EXACT_TERMS - 1, _EXACT_TERMS, width - 1, width, *inner]
    ends = np.array([-1, 1, 1, -1]) / 24
    return np.array(places), np.r_[np.ones(_EXACT_TERMS), ends, weights * inner * (high - low) / 2]


def best_on_grid(evidence: Callable[[np.ndarray], np.ndarray], low: int, high: int) -> float:
    """The best value from 10^low to 10^high: a quarter-decade grid, then one parabolic step."""
    exponents = np.arange(4 * low, 4 * high + 1) / 4
    values = evidence(10**exponents)
    # Among ties, such as where there is no freedom at all, rounding must not choose.
    at = int(np.flatnonzero(values >= values.max() - 1e-9)[-1])
    step = 0.0
    if 0 < at < len(values) - 1:
        before, here, after = values[at - 1 : at + 2]
        step = np.clip((after - before) / (2 * (2 * here - before - after) + 1e-12), -1, 1) / 4
    return float(10 ** (exponents[at] + step))


def diagonal_rows(scaled: ScaledMoments) -> float:
    """λ: how many rows of the diagonal target the pooled scatter is best given."""
    freedom, seen = scaled.total_freedom, scaled.eigenvalues
    return best_on_grid(lambda m: log_evidence(m, freedom, m[:, None], seen, scaled.width), -3, 6)


def auto_shrinkage(scaled: ScaledMoments) -> float:
    """g = λ / (F + λ)."""
    rows = diagonal_rows(scaled)
    return rows / (scaled.total_freedom + rows)

"""Choosing how much to shrink by the Wishart evidence, in an eigenbasis where a trial is O(d)."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from quadric.densities import log_gamma_ratio
from quadric.estimation.scaled import ScaledMoments


def log_evidence(
    strength: np.ndarray, freedom: float, target: np.ndarray, seen: np.ndarray
) -> np.ndarray:
    """E(m, f, ψ, e): the evidence for a scatter with eigenvalues `seen` (d,) and `freedom`.

    Each of T trials is a prior of `strength` (T,) rows, whose scatter has eigenvalues `target`
    (T, d) or (T, 1).
    """
    width = len(seen)
    gammas = _gamma_terms(tuple(strength.tolist()), freedom, width)
    dof = (width + 1 + strength)[:, None]
    fit = freedom * np.log(target) + (dof + freedom) * np.log1p(seen / target)
    return gammas - fit.sum(axis=1) / 2


@lru_cache(maxsize=256)  # EM asks for the same ones at every step
def _gamma_terms(strength: tuple[float, ...], freedom: float, width: int) -> np.ndarray:
    halves = (np.array(strength)[:, None] + 2 + np.arange(width)) / 2
    return log_gamma_ratio(halves, freedom / 2).sum(axis=1)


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
    seen = np.maximum(np.linalg.eigvalsh(scaled.within), 0)
    return best_on_grid(lambda m: log_evidence(m, scaled.total_freedom, m[:, None], seen), -3, 6)


def auto_shrinkage(scaled: ScaledMoments) -> float:
    """g = λ / (F + λ)."""
    rows = diagonal_rows(scaled)
    return rows / (scaled.total_freedom + rows)

"""Choosing how much to shrink by the Wishart evidence, in an eigenbasis where a trial is O(d).

Arguments may have more axes in front than are shown, for many such choices at once.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from quadric.densities import log_gamma_ratio
from quadric.estimation.scaled import ScaledMoments

_EXACT_TERMS = 128
_TRIAL_CELLS = 1 << 12  # eigenvalues to try a whole grid on at a time
_NEIGHBOURS = np.array([-1, 0, 1])


def log_evidence(
    strength: np.ndarray, freedom: Any, target: np.ndarray, seen: np.ndarray, width: int = 0
) -> np.ndarray:
    """E(m, f, ψ, e): the evidence for a scatter with eigenvalues `seen` (d,) and `freedom`.

    Each of T trials is a prior of `strength` (T,) rows, whose scatter has eigenvalues `target`
    (T, d) or (T, 1). If a `width` is given, the last eigenvalue is repeated to make it up.
    """
    width, freedom = width or seen.shape[-1], np.asarray(freedom)[..., None]
    repeats = _repeats(seen.shape[-1], width)
    volume = np.log(target) @ ([width] if target.shape[-1] == 1 else repeats)
    stretch = np.log1p(seen[..., None, :] / target) @ repeats
    fit = freedom * volume + (strength + (width + 1) + freedom) * stretch
    return _gamma_terms(strength, freedom, width) - fit / 2


def best_on_grid(evidence: Callable[[np.ndarray], np.ndarray], low: int, high: int) -> Any:
    """The best value from 10^low to 10^high: a quarter-decade grid, then one parabolic step."""
    grid = _grid(low, high)
    values, last = evidence(grid), len(grid) - 1
    # Among ties, such as where there is no freedom at all, rounding must not choose.
    at = last - (values[..., ::-1] >= values.max(axis=-1, keepdims=True) - 1e-9).argmax(axis=-1)
    first = np.arange(0, values.size, len(grid)).reshape(at.shape)
    before, here, after = values.take(np.add.outer(_NEIGHBOURS, first + at), mode="clip")
    bend = 2 * abs(2 * here - before - after) + 1e-12
    step = np.minimum(np.maximum((after - before) / bend, -1), 1) * (at % last > 0)
    return grid[at] * 10 ** (step / 4)


def diagonal_rows(freedom: Any, seen: np.ndarray, width: int = 0) -> Any:
    """λ: how many rows of the diagonal target a pooled scatter with eigenvalues `seen` needs."""
    return best_on_grid(lambda m: log_evidence(m, freedom, m[:, None], seen, width), -3, 6)


def shrinkage_for(freedom: Any, seen: np.ndarray, width: int = 0) -> Any:
    """g = λ / (F + λ)."""
    rows = diagonal_rows(freedom, seen, width)
    return rows / (freedom + rows)


def auto_shrinkage(scaled: ScaledMoments) -> float:
    """`shrinkage_for` the pooled scatter."""
    return float(shrinkage_for(scaled.total_freedom, scaled.eigenvalues, scaled.width))


def pull_of_other_classes(
    freedom: np.ndarray, ridge: Any, shares: np.ndarray, width: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """How far each class moves toward a prior that is made of the others, and the degrees of
    freedom that it then has. `shares` (K, d) are its eigenvalues relative to W + ridge × I.
    """
    others = freedom.sum(axis=-1, keepdims=True) + ridge[..., None] - freedom
    shares = np.minimum(np.maximum(shares, 0), 1 - 1e-15)
    classes, step = (
        freedom.shape[-1],
        max(1, _TRIAL_CELLS * freedom.shape[-1] // max(shares.size, 1)),
    )

    def of_classes(strength: np.ndarray, part: slice) -> np.ndarray:
        rest, seen = others[..., part, None], shares[..., part, :]
        pull = strength / (strength + rest)
        target = pull[..., None] * (1 - seen[..., None, :])
        return log_evidence(pull * rest, freedom[..., part], target, seen, width).sum(axis=-2)

    def evidence(strength: np.ndarray) -> Any:
        return sum(of_classes(strength, slice(k, k + step)) for k in range(0, classes, step))

    strength = best_on_grid(evidence, -2, 7)[..., None]
    pull = strength / (strength + others)
    return pull, freedom + pull * others


def _gamma_terms(strength: np.ndarray, freedom: np.ndarray, width: int) -> np.ndarray:
    """The sum over j below `width` of ln Γ((m + 2 + j + f) / 2) − ln Γ((m + 2 + j) / 2)."""
    (places, weights), (steps, uses) = _summation(width)
    start, freedom = strength[..., None] + 2, freedom[..., None]
    whole = log_gamma_ratio((start + places) / 2, freedom / 2) @ weights
    return whole + np.log1p(freedom / (start + steps)) @ uses


@lru_cache(maxsize=8)
def _summation(width: int) -> tuple[tuple[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """The places and weights of whole terms, and of steps from one term to the next but one.

    The first terms follow from two of them, since Γ(x + 1) = x Γ(x). The rest of a long sum is an
    integral in ln j, with Euler and Maclaurin's correction.
    """
    exact = width if width <= 2 * _EXACT_TERMS else _EXACT_TERMS
    places, weights = np.array([0.0, 1.0]), np.array([(exact + 1) // 2, exact // 2], float)
    if exact < width:
        nodes, areas = np.polynomial.legendre.leggauss(32)
        low, high = np.log([exact - 0.5, width - 0.5])
        inner = np.exp((high + low + (high - low) * nodes) / 2)
        places = np.r_[places, exact - 1, exact, width - 1, width, inner]
        weights = np.r_[weights, np.array([-1, 1, 1, -1]) / 24, areas * inner * (high - low) / 2]
    steps = np.arange(max(exact - 2, 0), dtype=float)
    return (places, weights), (steps, (exact - 1 - steps) // 2)


@lru_cache(maxsize=8)
def _repeats(listed: int, width: int) -> np.ndarray:
    """How often each of the `listed` eigenvalues counts."""
    repeats = np.ones(listed)
    repeats[-1:] += width - listed
    return repeats


@lru_cache(maxsize=8)
def _grid(low: int, high: int) -> np.ndarray:
    return 10 ** (np.arange(4 * low, 4 * high + 1) / 4)

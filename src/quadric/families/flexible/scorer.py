"""The members' scores for new rows, in few enough calls that a single row is quick."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from quadric.data.levels import Category
from quadric.densities import Densities
from quadric.families.flexible.basis import Basis
from quadric.families.flexible.regression import Readings, Regression
from quadric.lazy import cached
from quadric.moments.statistics import Needs

_MOST_STACKED = 1 << 18  # numbers; past this, a row's time goes into arithmetic and not into calls


class Mixture(NamedTuple):
    """C Gaussians, whose densities add up to K classes'. Each class's begin at `firsts` (K,).

    `sharpness` (C,) multiplies the squared distances, to allow for uncertain centres.
    """

    densities: Densities
    sharpness: np.ndarray
    log_shares: np.ndarray
    firsts: np.ndarray

    def __call__(self, lines: np.ndarray) -> np.ndarray:
        """Log densities (K, n) of rows (d, n)."""
        logs = self.densities.distances(lines.T, cells=lines.size) * (self.sharpness[:, None] / -2)
        logs += (self.densities.peaks + self.log_shares)[:, None]
        return by_class(logs, self.firsts)


def by_class(logs: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """`np.logaddexp.reduceat(logs, firsts)`, several times faster for many rows."""
    sums, ends = logs.take(firsts, axis=0, mode="clip"), np.append(firsts[1:], len(logs))
    for k in np.flatnonzero(ends - firsts > 1):
        parts = logs[firsts[k] : ends[k]]
        largest = parts.max(axis=0)
        sums[k] = largest + np.log(np.exp(np.maximum(parts - largest, -50)).sum(axis=0))
    return sums


class Mixtures:
    """Several of one view. For a single row they are all one matrix product."""

    def __init__(self, each: list[Mixture]) -> None:
        self._each, self._width = each, each[0].densities.centres.shape[1]
        size = sum(len(mixture.sharpness) for mixture in each) * self._width**2
        self._is_small = size <= _MOST_STACKED and self._width <= Needs.most_dense

    def __call__(self, lines: np.ndarray) -> np.ndarray:
        """Log densities, (mixtures × K, n)."""
        if lines.shape[1] > 1 or not self._is_small:
            return np.concatenate([mixture(lines) for mixture in self._each])
        matrix, origins, peaks, firsts = self._stacked
        whitened = (matrix @ lines).reshape(origins.shape) - origins
        return np.logaddexp.reduceat(peaks - np.vecdot(whitened, whitened), firsts)[:, None]

    @cached
    def _stacked(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        origins: list[np.ndarray] = []
        matrices, peaks, firsts = [], [], []
        for densities, sharpness, log_shares, own_firsts in self._each:
            firsts.append(own_firsts + len(origins))
            peaks.append(densities.peaks + log_shares)
            for k, centre in enumerate(densities.centres):
                whitened = densities.covariance.whiten(k, np.eye(self._width)).T
                matrices.append(whitened * np.sqrt(sharpness[k] / 2))
                origins.append(matrices[-1] @ centre)
        # One more, of density 0, is where a last class without subclasses begins.
        matrix, ends = np.vstack([*matrices, matrices[0]]), np.array([*origins, origins[0]])
        return matrix, ends, np.hstack([*peaks, -1e30]), np.hstack(firsts)


class Scorer:
    """Scores by some `members` (E,), in their order: mixtures, regressions, and any levels.

    `absent` (K, 1) is added to them all.
    """

    def __init__(
        self,
        basis: Basis,
        members: np.ndarray,
        mixtures: dict[str, list[Mixture]],
        regressions: list[tuple[str, Regression]],
        levels: list[tuple[tuple[int, Category], np.ndarray]],
        absent: np.ndarray,
    ) -> None:
        self.basis, self.members, self._levels, self._absent = basis, members, levels, absent
        self._mixtures = [(view, Mixtures(each)) for view, each in mixtures.items() if each]
        self._readings = Readings([fit for _, fit in regressions])
        self._ramps, self._bumps = (
            np.vstack([fit.slopes for view, fit in regressions if view == name])
            for name in ("ramps", "bumps")
        )
        intercepts = [fit.shares - fit.slopes @ fit.centre for _, fit in regressions]
        self._intercepts = np.array(intercepts)[:, :, None]

    def __call__(
        self, features: np.ndarray, rows: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | float]:
        """Members × classes × rows, and the rows' `trust`. Without `rows`, levels are gaps."""
        views, shape = self.basis(features), (-1, len(self._absent), len(features))
        scores = [each(getattr(views, view)).reshape(shape) for view, each in self._mixtures]
        fitted = np.concatenate([self._ramps @ views.ramps, self._bumps @ views.bumps])
        stacked = np.concatenate(
            [*scores, *self._readings(fitted.reshape(shape) + self._intercepts)]
        )
        if isinstance(views.trust, np.ndarray):
            stacked *= views.trust
        if self._levels:
            levels = np.zeros(stacked[:1].shape)
            if rows is not None:
                for (at, category), table in self._levels:
                    levels += table[:, category.codes(rows[:, at])]
            stacked = np.concatenate([stacked, levels])
        stacked += self._absent
        return stacked, views.trust

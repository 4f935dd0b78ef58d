"""The members' scores for new rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from quadric.data.levels import Category
from quadric.densities import Densities
from quadric.families.flexible.basis import Basis
from quadric.families.flexible.regression import Readings, Regression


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
        self.basis, self.members, self.levels, self.absent = basis, members, levels, absent
        self.mixtures = [(view, each) for view, each in mixtures.items() if each]
        self.reader = Readings([fit for _, fit in regressions])
        self.ramp_slopes, self.bump_slopes = (
            np.vstack([fit.slopes for view, fit in regressions if view == name])
            for name in ("ramps", "bumps")
        )
        intercepts = [fit.shares - fit.slopes @ fit.centre for _, fit in regressions]
        self.intercepts = np.array(intercepts)[:, :, None]

    def __call__(
        self, features: np.ndarray, rows: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | float]:
        """Members × classes × rows, and the rows' `trust`. Without `rows`, levels are gaps."""
        views = self.basis(features)
        logs = [
            mixture(getattr(views, view))[None] for view, each in self.mixtures for mixture in each
        ]
        stacked = np.concatenate([*logs, *self.readings(views.ramps, views.bumps)])
        if isinstance(views.trust, np.ndarray):
            stacked *= views.trust
        if self.levels:
            levels = np.zeros(stacked[:1].shape)
            if rows is not None:
                for (at, category), table in self.levels:
                    levels += table[:, category.codes(rows[:, at])]
            stacked = np.concatenate([stacked, levels])
        stacked += self.absent
        return stacked, views.trust

    def readings(self, ramps: np.ndarray, bumps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The regressions' `Readings`."""
        fitted = np.concatenate([self.ramp_slopes.dot(ramps), self.bump_slopes.dot(bumps)])
        return self.reader(fitted.reshape(*self.intercepts.shape[:2], -1) + self.intercepts)

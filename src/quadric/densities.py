"""The densities of some classes, factorised once: Gaussian or Student's t, with or without gaps."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from quadric.covariance import Covariance
from quadric.covariance.conditioning import Conditional, Gaps, incomplete_parts
from quadric.covariance.linalg import log_gamma
from quadric.covariance.marginals import Marginals
from quadric.data.device import HOST, Array, Device
from quadric.lazy import cached
from quadric.passes.distances import Distances
from quadric.passes.normalise import log1p
from quadric.passes.operands import Constants, for_each_class

_LOG_TWO_PI = math.log(2 * math.pi)
_STIRLING = 200  # from here on, two terms of the series are exact to rounding


class Marginal(NamedTuple):
    """The observed parts of the rows at some `positions`, each in `rank` dimensions.

    Attributes:
        distances: Classes × rows, squared.
        peaks: The log densities at the centres, classes × rows; or 1 × rows if all are the same.
    """

    positions: np.ndarray
    distances: np.ndarray
    peaks: np.ndarray
    rank: np.ndarray


@dataclass(frozen=True, eq=False)
class Densities:
    """K densities in d features.

    Attributes:
        centres: (K, d).
        covariance: The covariances, or Student's scale matrices.
        dof: (K,) for Student's t.
    """

    centres: np.ndarray
    covariance: Covariance
    dof: np.ndarray | None = None

    @property
    def rank(self) -> int:
        """The number of dimensions in which the densities live."""
        return self.covariance.rank

    @cached
    def distances(self) -> Distances:
        """Squared distances of complete rows, classes × rows."""
        return self.covariance.distances(self.centres)

    @cached
    def peaks(self) -> np.ndarray:
        """The log density at each centre, (K,)."""
        peaks = log_peak(self.covariance.log_determinants, self.rank, self.dof)
        return peaks + np.zeros(len(self.centres))

    def of_classes(self, chosen: list[int]) -> Densities:
        """The densities of some of the classes."""
        dof = None if self.dof is None else self.dof[chosen]
        return Densities(self.centres[chosen], self.covariance.of_classes(chosen), dof)

    @property
    def reduced(self) -> Densities:
        """The same densities, for rows in the covariance's own coordinates if it has any."""
        return self._reduced or self

    @cached
    def _reduced(self) -> Densities | None:
        reduced = self.covariance.reduced
        return None if reduced is None else Densities(*reduced, self.dof)

    def decay(self, distances: np.ndarray, rank: Any) -> np.ndarray:
        """How far below their peaks the log densities lie at these distances (overwritten)."""
        return log_decay(distances, rank, None if self.dof is None else self.dof[:, None])

    @cached
    def log_density(self) -> Scores:
        """The log densities of complete rows, classes × rows."""
        return Scores(self, self.peaks)

    def corrected_log_density(self, block: np.ndarray, values: np.ndarray) -> np.ndarray:
        """`log_density`'s values, corrected for rows with gaps and rows that overflowed."""
        for index, distances, peaks, rank in self.marginals(block):
            values[:, index] = np.where(rank > 0, peaks + self.decay(distances, rank), 0)
        return np.fmax(values, -np.inf, out=values)

    def corrected_distances(self, block: np.ndarray, values: np.ndarray) -> np.ndarray:
        """`distances`' values, corrected for rows with gaps and rows that overflowed."""
        for index, distances, _, _ in self.marginals(block):
            values[:, index] = distances
        return np.fmin(values, np.inf, out=values)

    def marginals(self, block: np.ndarray) -> Iterator[Marginal]:
        """The observed parts of a block's incomplete rows, some at a time."""
        step = max(1, min((1 << 20) // block.shape[1], (1 << 17) // len(self.centres)))
        for start in range(0, len(block), step):
            missing = np.isnan(block[start : start + step])
            index = np.flatnonzero(missing.any(axis=1))
            if len(index) and self._marginals is not None:
                marginal, solved = self._all_at_once(block, index + start, Gaps(missing[index]))
                if solved.any():
                    yield marginal
                index = index[~solved]
            for chosen, gaps in incomplete_parts(block[index + start]):
                yield self._class_by_class(block, index[chosen] + start, gaps)

    @cached
    def _marginals(self) -> Marginals | None:
        return self.covariance.marginals(self.distances)

    def _all_at_once(
        self, block: np.ndarray, index: np.ndarray, gaps: Gaps
    ) -> tuple[Marginal, np.ndarray]:
        """Those of the rows that `Marginals` solves, and which they are."""
        assert self._marginals is not None
        rows = np.ascontiguousarray(block[index], np.float64)
        with np.errstate(all="ignore"):
            distances, log_determinants, solved = self._marginals(rows, gaps)
        log_determinants = log_determinants + self.covariance.log_determinants[:, None]
        marginal = self._marginal(index, gaps, distances, log_determinants)
        if not solved.all():
            marginal = Marginal(*(each[..., solved] for each in marginal))
        return marginal, solved

    def _class_by_class(self, block: np.ndarray, index: np.ndarray, gaps: Gaps) -> Marginal:
        rows = block[index]
        distances, log_determinants = np.empty((2, len(self.centres), len(index)))
        for k, conditional, log_determinant in self.conditionals(gaps):
            whitened = self.covariance.whiten(k, conditional.fill(rows - self.centres[k]))
            distances[k], log_determinants[k] = np.vecdot(whitened, whitened), log_determinant
        return self._marginal(index, gaps, distances, log_determinants)

    def _marginal(
        self, index: np.ndarray, gaps: Gaps, distances: np.ndarray, log_determinants: np.ndarray
    ) -> Marginal:
        rank = self.covariance.observed_rank(gaps)
        distances[:, rank == 0] = 0
        if self.dof is None:
            return Marginal(index, distances, log_peak(log_determinants, rank, None), rank)
        ranks, place = np.unique(rank, return_inverse=True)  # gamma functions are slow
        peaks = log_peak(np.zeros(1), ranks, self.dof[:, None])[:, place] - log_determinants / 2
        return Marginal(index, distances, peaks, rank)

    def conditionals(self, gaps: Gaps) -> Iterator[tuple[int, Conditional, np.ndarray]]:
        """Each class, the law of the gaps under it, and each row's ln|Σ| without its gaps."""
        for k in range(len(self.centres)):
            if k < len(self.covariance):
                conditional = self.covariance.conditional(k, gaps)
                observed = self.covariance.log_determinants[k] + conditional.log_determinants()
            yield k, conditional, observed

    def departures(self, k: int, block: np.ndarray) -> np.ndarray:
        """Rows × d: which cells break a constant, or a relation, that all of class k obeyed."""
        centre, flat = self.centres[k], self.covariance.flat
        residuals = np.nan_to_num(block - centre)
        moved = ~self.covariance.live & (np.abs(residuals) > 1e-13 * np.abs(centre))
        with np.errstate(over="ignore"):
            moved &= block != centre.astype(np.float32)
        if flat is not None:
            slack = 1e-4 + 1e-13 * np.abs(np.nan_to_num(block)) @ np.abs(flat).T
            broken = np.abs(residuals @ flat.T) > slack
            involved = self.covariance.relations != 0
            moved |= (broken & ~(np.isnan(block) @ involved.T)) @ involved
        return moved

    def __reduce__(self) -> tuple[Any, ...]:
        """Without what is cached, some of which may lie on a device."""
        return Densities, (self.centres, self.covariance, self.dof)


class Scores:
    """intercept_k + the `log_decay` of density k at sharpness_k × a row's squared distance."""

    def __init__(
        self, densities: Densities, intercepts: np.ndarray, sharpness: np.ndarray | None = None
    ) -> None:
        self._distances, dof = densities.distances, densities.dof
        stretch = np.ones(1) if sharpness is None else sharpness
        factors = [stretch / -2] if dof is None else [stretch / dof, (dof + densities.rank) / -2]
        self._constants = Constants(*map(for_each_class, [intercepts, *factors]))

    def __call__(self, block: Array, device: Device = HOST, cells: int = 0) -> Array:
        """Of complete rows, classes × rows."""
        intercepts, factor, *power = self._constants.on(device)
        scores = self._distances(block, device, cells)
        scores *= factor
        if power:
            scores = log1p(scores, device)
            scores *= power[0]
        scores += intercepts
        return scores


def log_peak(log_determinant: np.ndarray, rank: Any, dof: np.ndarray | None) -> np.ndarray:
    """The log density at the centre of a Gaussian, or with `dof` of Student's t."""
    if dof is None:
        return -0.5 * (log_determinant + rank * _LOG_TWO_PI)
    return log_gamma_ratio(dof / 2, rank / 2) - 0.5 * (log_determinant + rank * np.log(dof * np.pi))


def log_decay(distances: np.ndarray, rank: Any, dof: np.ndarray | None) -> np.ndarray:
    """How far the log density at these squared distances (overwritten) lies below its peak."""
    if dof is None:
        distances *= -0.5
        return distances
    return np.log1p(distances / dof) * ((dof + rank) / -2)


def log_gamma_ratio(start: np.ndarray, step: Any) -> np.ndarray:
    """ln Γ(start + step) − ln Γ(start), by Stirling's series where the two would cancel."""
    end = start + step
    if np.maximum.reduce(start, axis=None, initial=0) < _STIRLING:
        return log_gamma(end) - log_gamma(start)
    a, b = 1 / start, 1 / end
    series = (start - 0.5) * np.log1p(step * a) + step * (np.log(end) - 1)
    series += (b - a) / 12 - (b * b * b - a * a * a) / 360
    if np.minimum.reduce(start, axis=None) < _STIRLING:
        small = np.broadcast_to(start < _STIRLING, end.shape)
        series[small] = log_gamma(end[small]) - log_gamma(np.broadcast_to(start, end.shape)[small])
    return series

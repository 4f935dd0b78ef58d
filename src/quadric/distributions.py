"""`Gaussian` and `StudentT`."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from quadric.covariance import FullCovariance
from quadric.covariance.linalg import RANK_TOLERANCE
from quadric.data.batch import Batch
from quadric.data.device import Array, to_host
from quadric.data.frames import positions
from quadric.data.parameters import as_draws, as_names, as_positive, as_symmetric, as_vector
from quadric.data.rows import Data, Names, Rows, as_rows
from quadric.densities import Densities, log_decay
from quadric.errors import InputError, QuadricWarning
from quadric.fitting import em
from quadric.imputation import Imputation, impute
from quadric.lazy import cached
from quadric.moments import Moments, as_moments
from quadric.moments.sequential import brief
from quadric.passes.score import SMALL, Measure, measured_if_plain, only_output, score_rows

Column = int | str
Seed = np.random.Generator | int | None

_PLAIN, _FLOAT = (np.ndarray, float, np.float64), np.dtype(np.float64)


class _Elliptical:
    """What a Gaussian and Student's t share: a centre, a matrix, and one factorisation.

    A singular matrix gives a density on the subspace that it spans. Rows off that subspace are
    infinitely far away.
    """

    def __init__(self, centre: Data, matrix: Data, dof: float | None, names: Names) -> None:
        centre_name, matrix_name = ("mean", "covariance") if dof is None else ("centre", "scale")
        self._centre = as_vector(centre, centre_name)
        self._matrix = as_symmetric(matrix, len(self._centre), matrix_name)
        self._dof = None if dof is None else np.array([dof], np.float64)
        self.names = as_names(names, len(self._centre))
        self._densities = Densities(
            self._centre[None], FullCovariance.of(self._matrix, matrix_name), self._dof
        )

    def logpdf(self, X: Data) -> Array:
        """The log density of each row, (n,), or of a single point. Gaps are integrated out."""
        densities = self._densities
        return self._per_row(X, densities.log_density, Densities.corrected_log_density, "logpdf")

    def squared_distance(self, X: Data) -> Array:
        """Each row's squared Mahalanobis distance from the centre, over its observed features."""
        measure = self._densities.distances
        return self._per_row(X, measure, Densities.corrected_distances, "squared_distance")

    def log_likelihood(self, data: Data) -> float:
        """The sum of `logpdf` over the rows."""
        if isinstance(data, Moments):
            raise InputError(
                "The likelihood of Student's t needs the rows, not only their moments."
            )
        rows = self._rows(data)
        return float(rows.device.xp.sum(self.logpdf(rows)))

    def marginal(self, columns: Column | Sequence[Column]) -> Self:
        """The distribution of these columns, given by position or name."""
        kept = self._positions(
            [columns] if isinstance(columns, int | np.integer | str) else columns
        )
        return self._like(kept, self._centre[kept], self._matrix[np.ix_(kept, kept)])

    def condition(self, values: Mapping[Column, float]) -> Self:
        """The distribution of the other columns, given `{column: value}`."""
        if not values:
            return self
        given = self._positions(list(values))
        rest = [at for at in range(len(self._centre)) if at not in given]
        if not rest:
            raise InputError("Conditioning on every column leaves no distribution.")
        point, known = as_vector(list(values.values()), "The given values"), self.marginal(given)
        distance = float(known.squared_distance(point[None])[0])
        if distance == math.inf:
            raise InputError("These values are impossible: the distribution never varies that way.")
        whiten = partial(known._densities.covariance.whiten, 0)
        slopes = whiten(self._matrix[np.ix_(rest, given)])
        centre = self._centre[rest] + slopes @ whiten(point - known._centre)
        before = self._matrix[np.ix_(rest, rest)]
        matrix = before - slopes @ slopes.T
        varies = matrix.diagonal() > RANK_TOLERANCE * before.diagonal()
        matrix *= np.outer(varies, varies)
        return self._like(rest, centre, matrix, known._densities.rank, distance)

    def impute(self, X: Data) -> Imputation:
        """The rows with each gap's conditional mean, and the conditional standard deviations."""
        return impute(self._rows(X), self._densities, lambda block: np.ones((1, len(block))))

    def sample(self, n: int, rng: Seed = None) -> np.ndarray:
        """`n` draws, (n, d). `rng` is a NumPy generator or a seed."""
        generator = np.random.default_rng(rng)
        draws = generator.standard_normal((as_draws(n), len(self._centre))) @ self._root.T
        if self._dof is not None:
            draws *= np.sqrt(self._dof / generator.chisquare(self._dof[0], (n, 1)))
        return draws + self._centre

    def _like(
        self,
        kept: list[int],
        centre: np.ndarray,
        matrix: np.ndarray,
        given: int = 0,
        distance: float = 0,
    ) -> Self:
        """One of this family over the `kept` columns, after `given` others lay that far out."""
        result = object.__new__(type(self))
        dof = None if self._dof is None else float(self._dof[0])
        if dof is not None:
            matrix, dof = matrix * (dof + distance) / (dof + given), dof + given
        names = self.names and tuple(self.names[at] for at in kept)
        _Elliptical.__init__(result, centre, matrix, dof, names)
        return result

    @cached
    def _root(self) -> np.ndarray:
        spread = np.sqrt(self._matrix.diagonal())
        unit = np.where(spread > 0, spread, 1.0)
        values, vectors = np.linalg.eigh(self._matrix / np.outer(unit, unit))
        return spread[:, None] * vectors * np.sqrt(values * (values > RANK_TOLERANCE * values[-1]))

    def _rows(self, X: Data) -> Rows:
        return as_rows(X, self.names, len(self._centre))

    def _positions(self, columns: Sequence[Column]) -> list[int]:
        width, found = len(self._centre), []
        for column in columns:
            if isinstance(column, str) and self.names:
                found += positions([column], self.names)
            elif isinstance(column, int | np.integer) and -width <= column < width:
                found.append(int(column) % width)
            else:
                raise InputError(f"There is no column {column!r}: use a position below {width}.")
        if not found or len(set(found)) < len(found):
            raise InputError(f"Choose at least one column, and none twice, not {list(columns)}.")
        return found

    def _per_row(self, X: Data, measure: Measure, correct: Any, method: str) -> Array:
        if (
            type(X) in _PLAIN
            and (values := self._of_small_array(np.asarray(X), measure)) is not None
        ):
            return values
        rows, densities = self._rows(X), self._densities
        if densities.rank < len(self._centre):
            parts = [self._on_subspace(rows, *each, method) for each in rows.host_blocks()]
            values = rows.device.put(np.concatenate([np.empty(0), *parts]))
        else:
            work = densities.distances.work
            values = score_rows(rows, measure, partial(correct, densities), only_output, 1, work)
        single = rows.length == 1 and not hasattr(X, "columns") and not isinstance(X, Rows)
        return values[0] if single and np.ndim(X) < min(2, rows.width) else values

    def _of_small_array(self, X: np.ndarray, measure: Measure) -> Array:
        """`_per_row` in few calls, as a loop over points needs; or None unless all is plain."""
        width = len(self._centre)
        if X.dtype != _FLOAT or X.size > SMALL or self._densities.rank < width:
            return None
        point = X.shape == ((width,) if width > 1 else ())
        block = X.reshape(-1, width) if point or X.ndim == width == 1 else X
        if block.shape[1:] != (width,) or (values := measured_if_plain(block, measure)) is None:
            return None
        return values[0, 0] if point else values[0]

    def _on_subspace(self, rows: Rows, part: slice, block: np.ndarray, method: str) -> np.ndarray:
        rows.refuse_infinity(block, part.start)
        densities = self._densities
        with np.errstate(all="ignore"):
            values = densities.distances(block)[0]
            values[np.isnan(values) | densities.departures(0, block).any(axis=1)] = np.inf
        if method == "logpdf":
            values = densities.peaks + log_decay(values, densities.rank, self._dof)
        # A gap may break a relation among the columns, so each pattern has its own subspace.
        missing = np.isnan(block)
        for pattern in np.unique(missing[missing.any(axis=1)], axis=0):
            chosen, seen = (missing == pattern).all(axis=1), np.flatnonzero(~pattern).tolist()
            score = getattr(self.marginal(seen), method) if seen else lambda rows: 0.0
            values[chosen] = score(block[chosen][:, seen])
        return values


class Gaussian(_Elliptical):
    """A normal distribution with `mean` (d,) and `covariance` (d, d); numbers will do for d = 1.

    >>> heights = Gaussian([170.0, 65.0], [[100.0, 60.0], [60.0, 100.0]], names=("cm", "kg"))
    >>> heights.condition({"cm": 180})
    Gaussian(mean=[71.], sd=[8.])
    >>> float(heights.squared_distance([180, 71]))
    1.0
    """

    def __init__(self, mean: Data, covariance: Data, *, names: Names = None) -> None:
        super().__init__(mean, covariance, None, names)

    @classmethod
    def fit(cls, data: Data | Moments, weights: Data = None) -> Gaussian:
        """The maximum-likelihood Gaussian of rows or moments; by EM if the rows have gaps."""
        if not isinstance(data, Moments):
            data = em.fit_moments(Batch.of(data, None, weights))
        elif weights is not None:
            raise InputError("Moments already hold their weights. Give weights with rows only.")
        return cls(data.mean, data.covariance(), names=data.names)

    @property
    def mean(self) -> np.ndarray:
        """(d,)."""
        return self._centre

    @property
    def covariance(self) -> np.ndarray:
        """(d, d)."""
        return self._matrix

    def log_likelihood(self, data: Data | Moments) -> float:
        """The sum of `logpdf` over rows, or the same from their moments alone."""
        if not isinstance(data, Moments):
            return super().log_likelihood(data)
        moments = as_moments(data, self.names, len(self.mean))
        if not moments.count:
            return 0.0
        scatter, covariance = moments.scatter, self._densities.covariance
        flat = (
            0.0 if covariance.flat is None else np.vdot(covariance.flat @ scatter, covariance.flat)
        )
        if scatter.diagonal()[~covariance.live].any() or flat > 1e-8 * moments.count:
            return -math.inf
        at_mean = self.logpdf(moments.mean[None])[0]
        return float(moments.count * at_mean - np.trace(covariance.solve(0, scatter)) / 2)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), names=self.names), (self.mean, self.covariance)

    def __repr__(self) -> str:
        return f"Gaussian(mean={brief(self.mean)}, sd={brief(np.sqrt(self._matrix.diagonal()))})"


class StudentT(_Elliptical):
    """Student's t with `dof` degrees of freedom, `centre` (d,) and `scale` matrix (d, d).

    The scale is not the covariance, which is scale × dof / (dof − 2).

    >>> StudentT(4, 0.0, 1.0).covariance
    array([[2.]])
    """

    def __init__(self, dof: float, centre: Data, scale: Data, *, names: Names = None) -> None:
        super().__init__(centre, scale, as_positive(dof, "dof"), names)

    @classmethod
    def fit(cls, X: Data, dof: float) -> StudentT:
        """The maximum-likelihood centre and scale of complete rows, for given `dof`."""
        rows = as_rows(X).direct()
        moments = Moments.of(rows)
        fitted = cls(dof, moments.mean, moments.covariance(), names=rows.names)
        distances = to_host(fitted.squared_distance(rows))
        for _ in range(em.MOST_STEPS):
            moments = Moments.of(rows, (dof + fitted._densities.rank) / (dof + distances))
            fitted = cls(dof, moments.mean, moments.covariance(), names=rows.names)
            earlier, distances = distances, to_host(fitted.squared_distance(rows))
            if np.allclose(distances, earlier, rtol=1e-9, atol=1e-9):
                return fitted
        warnings.warn(
            f"EM has not converged in {em.MOST_STEPS} steps.", QuadricWarning, stacklevel=2
        )
        return fitted

    @property
    def dof(self) -> float:
        """The degrees of freedom."""
        assert self._dof is not None
        return float(self._dof[0])

    @property
    def centre(self) -> np.ndarray:
        """(d,)."""
        return self._centre

    @property
    def scale(self) -> np.ndarray:
        """(d, d)."""
        return self._matrix

    @property
    def mean(self) -> np.ndarray:
        """(d,). It exists for dof > 1."""
        self._needs_dof(1, "mean")
        return self._centre

    @property
    def covariance(self) -> np.ndarray:
        """(d, d). It exists for dof > 2."""
        self._needs_dof(2, "covariance")
        return self._matrix * self.dof / (self.dof - 2)

    def _needs_dof(self, least: int, wanted: str) -> None:
        if self.dof <= least:
            raise InputError(
                f"The {wanted} does not exist: dof is {self.dof:g}, not above {least}."
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), names=self.names), (self.dof, self.centre, self.scale)

    def __repr__(self) -> str:
        return f"StudentT(dof={self.dof:g}, centre={brief(self.centre)}, scale={brief(self.scale)})"

"""Class moments in the coordinates where units drop out."""

from __future__ import annotations

import numpy as np

from quadric.covariance import Covariance, FullScatter, LowRankScatter, Scatter
from quadric.covariance.linalg import whiten
from quadric.covariance.span import Span
from quadric.data.rows import Names
from quadric.densities import Densities
from quadric.errors import InputError
from quadric.lazy import cached
from quadric.moments.classwise import TOO_LARGE, ClassMoments

_FORGOTTEN = 1e-145  # a deviation so small that its square is about to underflow


def squared_scale(
    within: np.ndarray, variance: np.ndarray, freedom: np.ndarray | float
) -> np.ndarray:
    """The diagonal of D, from that of the pooled scatter and the total variance."""
    return (within + variance) / (freedom + 1)


class ScaledMoments:
    """The live features (not constant or `unused`), each divided by its `scale`, so that D = I.

    D_jj = (W_jj + v_j) / (F + 1), with W the pooled scatter, F its degrees of freedom and v the
    total variance. The v gives a small scale also to a column that is constant within each class.

    Attributes:
        weight_scale: What the weights were multiplied by. Weights that average under 1 are raised
            to average 1, or weights that sum to 1 would count as a single row.
        names: The features' names, for notes.
        count, freedom: (K,), n and n − 1.
        centres: (K, d), the means in the user's units; the overall mean for an empty class.
        variance: (d,), v.
        apart: (K, live), the means less the overall mean.
    """

    def __init__(
        self, moments: ClassMoments, names: Names = None, unused: np.ndarray | None = None
    ) -> None:
        self.moments, self.names = moments, names
        total = float(moments.count.sum())
        self.weight_scale = max(1.0, float(moments.rows.sum()) / total)
        self.count, self.total = moments.count * self.weight_scale, total * self.weight_scale
        self.freedom = np.maximum(self.count - 1, 0)
        self.total_freedom = float(self.freedom.sum())
        heaviest = self.count.argmax()
        apart = (moments.mean - moments.mean[heaviest]) + moments.residue
        shift = self.count @ (apart - apart[heaviest]) / self.total + apart[heaviest]
        self.overall_mean, self.centres = moments.mean[heaviest] + shift, moments.mean
        apart -= shift
        if not self.count.all():
            apart[self.count == 0] = 0
            self.centres = np.where(self.count[:, None] > 0, moments.mean, self.overall_mean)
        within = moments.scatter.diagonal.sum(axis=0) * self.weight_scale
        with np.errstate(over="ignore"):
            variance = (within + self.count @ apart**2) / self.total
        if not variance.sum() < np.inf:
            raise InputError(TOO_LARGE)
        # Values that differ in the last bit only, such as 0.3 and 0.1 + 0.2, are one value.
        self.live = np.sqrt(variance) > 4e-16 * np.abs(self.overall_mean) + _FORGOTTEN
        self.variance = variance
        if unused is not None:
            self.live &= ~unused
        self.width = int(np.count_nonzero(self.live))
        self.scale = np.sqrt(squared_scale(within, variance, self.total_freedom)[self.live])
        self.apart = apart[:, self.live] / self.scale

    @cached
    def span(self) -> Span | None:
        """The coordinates to work in, if the scatter is kept as a factor."""
        scatter = self.moments.scatter
        if not (isinstance(scatter, LowRankScatter) and self.width):
            return None
        return Span(
            scatter, self.weight_scale, self.overall_mean, self.apart, self.live, self.scale
        )

    @property
    def has_rows_enough(self) -> bool:
        """Whether W could have full rank. Heavy weights do not make up for a factor of few rows."""
        return min(self.total_freedom, self.moments.scatter.rank) >= self.width

    @property
    def has_plain_weights(self) -> bool:
        """Whether the weights were not raised, so that one more row adds 1 to a `count`."""
        return self.weight_scale < 1 + 1e-12

    @cached
    def eigenvalues(self) -> np.ndarray:
        """W's. If there are fewer than features, the last is also that of all the others."""
        if self.span:
            return self.span.eigenvalues
        return np.maximum(np.linalg.eigvalsh(self.within), 0)

    def shares(self, classes: np.ndarray, ridge: float) -> list[np.ndarray]:
        """The eigenvalues of those classes' scatters relative to W + ridge × I, listed likewise."""
        if span := self.span:
            roots = (
                np.sqrt(values)[:, None] * axes
                for values, axes in map(span.of_classes.__getitem__, classes)
            )
            relative = (root / (span.eigenvalues + ridge) @ root.T for root in roots)
            return [np.append(np.linalg.eigvalsh(each), 0) for each in relative]
        factor = whiten((self.within + ridge * np.eye(self.width))[None])[0][0]
        scatters = (self.scatters(slice(k, k + 1))[0] for k in classes)
        return [np.linalg.eigvalsh(factor @ each @ factor.T) for each in scatters]

    def with_target_raised(self, variances: np.ndarray) -> ScaledMoments:
        """The same moments, with these scaled variances (live,) added to D."""
        raised = ScaledMoments(self.moments, self.names, ~self.live)
        raised.scale, raised.apart = (
            self.scale * np.sqrt(1 + variances),
            self.apart / np.sqrt(1 + variances),
        )
        return raised

    def scatters(self, chosen: slice = slice(None)) -> np.ndarray:
        """A new array of some classes' scaled scatters."""
        return self._scaled(self.moments.scatter.of_classes(chosen))

    @cached
    def within(self) -> np.ndarray:
        """The scaled pooled scatter W: a matrix, or a diagonal."""
        return self._scaled(self.moments.scatter.pooled()).sum(axis=0)

    @cached
    def complete_rows(self) -> np.ndarray:
        """(K,), how many rows had no gaps; infinity where that cannot limit the scatter's rank."""
        if not self.moments.incomplete.any():
            return np.full(len(self.count), np.inf)
        return self.count - self.moments.incomplete * self.weight_scale

    def gaussians(
        self,
        structure: type[Covariance],
        factors: np.ndarray,
        log_determinants: np.ndarray,
        flat: np.ndarray | None = None,
    ) -> Densities:
        """Gaussians about the class means, from a whitening (overwritten) in these coordinates."""
        flat = None if flat is None else flat / self.scale
        covariance = structure.of_scaled(factors, log_determinants, self.live, self.scale, flat)
        return Densities(self.centres, covariance)

    def _scaled(self, scatter: Scatter) -> np.ndarray:
        scatter = scatter.kept_as(FullScatter)
        if self.width < len(self.live):
            scatter = scatter.of_columns(np.flatnonzero(self.live))
        return scatter.values * (self.weight_scale / scatter.units(self.scale))

"""The prior for an unknown mean under a known covariance."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from quadric.covariance.linalg import whiten
from quadric.data.parameters import as_finite, as_names, as_positive, as_symmetric, as_vector
from quadric.data.rows import Data, Names
from quadric.distributions import Gaussian, Seed
from quadric.errors import InputError
from quadric.inference.arguments import as_features, as_stack, definite
from quadric.inference.correlation import correlation_of
from quadric.inference.prior import Prior
from quadric.inference.summaries import Intervals, Value, intervals, shown, tail_probabilities
from quadric.lazy import cached
from quadric.moments import Moments, as_moments
from quadric.moments.sequential import brief


@dataclass(frozen=True, eq=False, repr=False)
class NormalMean(Prior):
    """A belief about the mean of rows whose covariance, `noise`, is known.

    >>> NormalMean(mean=0.0, covariance=1.0, noise=4.0).update([2.0, 3.0, 3.0, 4.0])
    NormalMean(worth 8 rows of mean 1.5; known variance 4)

    Attributes:
        mean: (d,). If it is a number, so are the other parameters and the results.
        covariance: (d, d), of the belief. Infinite variances stand for the flat reference prior.
        noise: (d, d), the covariance of a row.
        names: The columns, by which tables are matched.
    """

    mean: Value
    covariance: Value
    noise: Value
    names: Names = None

    _saved_as = "NormalMean", "mean", "covariance", "noise", "names"

    def __post_init__(self) -> None:
        mean = as_vector(self.mean, "mean")
        width, scalar = len(mean), self._scalar
        covariance = np.diag(np.full(width, np.inf))
        covariance.flags.writeable = False
        if not any(np.array_equal(self.covariance, flat) for flat in (np.inf, covariance)):
            covariance = definite(as_symmetric(self.covariance, width, "covariance"), "covariance")
        vars(self).update(
            mean=shown(mean, 1, scalar),
            covariance=shown(covariance, 2, scalar),
            noise=shown(definite(as_symmetric(self.noise, width, "noise"), "noise"), 2, scalar),
            names=as_names(self.names, width),
        )

    @classmethod
    def reference(cls, noise: Data, features: int | Sequence[str] | None = None) -> NormalMean:
        """The flat prior. `features` is their number or names, if `noise` does not tell enough."""
        if features is None:
            return cls(np.zeros(as_finite(noise, "noise", 0).shape[:1]), np.inf, noise)
        width, names = as_features(features)
        return cls(np.zeros(width), np.inf, noise, names)

    @classmethod
    def from_observations(
        cls, count: float, mean: Data, noise: Data, *, names: Names = None
    ) -> NormalMean:
        """The prior that is worth `count` earlier rows with this mean."""
        matrix = definite(as_symmetric(noise, len(as_vector(mean, "mean")), "noise"), "noise")
        return cls(mean, matrix / as_positive(count, "count"), matrix, names)

    @property
    def proper(self) -> bool:
        """False for the reference prior, which can only be updated."""
        return bool(np.isfinite(self.covariance).all())

    def update(self, data: Data | Moments) -> NormalMean:
        """The posterior after rows or their moments; it is the prior for whatever comes next."""
        rows = as_moments(data, self.names, np.size(self.mean))
        if not rows.count:
            return replace(self, names=rows.names)
        worth = np.sqrt(rows.count / (rows.count + rows.missing.mean))  # less where there were gaps
        noise_precision = _inverse(self.noise) * np.outer(worth, worth)
        precision = _inverse(self.covariance) if self.proper else 0 * noise_precision
        covariance = _inverse(precision + rows.count * noise_precision)
        mean = rows.mean + covariance @ (precision @ (self.mean - rows.mean))
        return NormalMean(shown(mean, 1, self._scalar), covariance, self.noise, rows.names)

    def predictive(self) -> Gaussian:
        """The distribution of the next row."""
        return Gaussian(self.mean, self._belief.covariance + self.noise, names=self.names)

    def log_evidence(self, data: Data | Moments) -> float:
        """ln p(rows), with the mean integrated out."""
        rows = as_moments(data, self.names, np.size(self.mean))
        posterior = self.update(rows)
        # Bayes' rule holds at any mean, and cancels least at the posterior's.
        at = posterior.mean
        likelihood = Gaussian(at, self.noise).log_likelihood(rows)
        return float(likelihood + self.logpdf(at) - posterior.logpdf(at))

    def logpdf(self, mean: Data) -> Value:
        """The log density of a mean, (d,), or of a stack of them."""
        means = as_stack(mean, self._belief.mean.shape, "mean", self._scalar)
        values = self._belief.logpdf(means.reshape(-1, means.shape[-1]))
        return values.reshape(means.shape[:-1])[()]

    def sample(self, n: int, rng: Seed = None) -> np.ndarray:
        """`n` draws of the mean, (n, d). `rng` is a NumPy generator or a seed."""
        return shown(self._belief.sample(n, rng), 1, self._scalar)

    def expected(self) -> Value:
        """The expectation of the mean, (d,)."""
        return shown(self._belief.mean, 1, self._scalar)

    def mode(self) -> Value:
        """The most probable mean, (d,)."""
        return self.expected()

    def credible_intervals(self, level: float = 0.95) -> Intervals:
        """Equal-tailed intervals for each mean."""
        from scipy.special import ndtri

        spread, noise = np.sqrt(self._belief.covariance.diagonal()), np.atleast_2d(self.noise)
        means = self.mean + spread * ndtri(tail_probabilities(level))
        sd, correlation = np.sqrt(noise.diagonal()), correlation_of(noise)
        return intervals(means, np.stack([sd] * 2), np.stack([correlation] * 2), self._scalar)

    def __repr__(self) -> str:
        variances = np.atleast_2d(self.noise).diagonal()
        known = f"known variance {brief(shown(variances, 1, self._scalar))}"
        if not self.proper:
            return f"NormalMean(reference prior; {known})"
        counts = variances / self._belief.covariance.diagonal()
        count = counts[0] if np.allclose(counts, counts[0], atol=0) else counts
        return f"NormalMean(worth {brief(count)} rows of mean {brief(self.mean)}; {known})"

    @property
    def _scalar(self) -> bool:
        return np.ndim(self.mean) == 0

    @cached
    def _belief(self) -> Gaussian:
        if not self.proper:
            raise InputError(
                "The reference prior is improper: its covariance is infinite. "
                "Update it with at least one row first."
            )
        return Gaussian(self.mean, self.covariance)


def _inverse(matrix: Value) -> np.ndarray:
    """By Cholesky's factor, whose accuracy does not depend on the features' units."""
    factor, _ = whiten(np.atleast_2d(matrix))
    return factor.T @ factor

"""The mathematics of the four priors with an unknown precision, written once.

All are Normal-Wisharts. A known mean is one of infinite strength, and Gamma(a, b) is the Wishart
of one feature with dof 2a and inverse scale 2b.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from quadric.data.parameters import as_names, as_number, as_positive, as_symmetric, as_vector
from quadric.data.rows import Data, Names, column_name
from quadric.distributions import Seed, StudentT
from quadric.errors import InputError
from quadric.inference.arguments import as_stack, definite, factorised, not_definite
from quadric.inference.marginals import Marginals
from quadric.inference.prior import PriorWithGaps
from quadric.inference.summaries import (
    Intervals,
    Parameters,
    Value,
    intervals,
    shown,
    tail_probabilities,
)
from quadric.inference.wishart import Wishart, log_determinant
from quadric.moments import Moments, as_moments
from quadric.moments.missing import MissingInformation
from quadric.moments.sequential import brief

KNOWN = math.inf
"""The strength of a known mean."""


class UnknownPrecision(PriorWithGaps):
    """Precision Λ ~ Wishart(ν, Ψ), and mean ~ Normal(centre, (strength × Λ)⁻¹)."""

    _scalar: ClassVar[bool] = False
    """Whether the prior is stated as a Gamma, with numbers."""

    names: Names
    _centre: np.ndarray
    _strength: float
    _wishart: Wishart

    @classmethod
    @abstractmethod
    def _of(
        cls, centre: np.ndarray, strength: float, dof: float, scatter: np.ndarray, **more: Any
    ) -> Self:
        """The prior of this class with these Normal-Wishart parameters, and `more` fields."""

    def _settle(
        self, mean: Data, strength: float, dof: float, scatter: Data, withheld: MissingInformation
    ) -> None:
        """Check the parameters, and keep them in the family's terms."""
        centre = as_vector(as_number(mean, "mean") if self._scalar else mean, "mean")
        matrix = as_symmetric(scatter, len(centre), self._scale_name)
        vars(self).update(
            mean=shown(centre, 1, self._scalar),
            names=as_names(self.names, len(centre)),
            withheld=withheld,
            _centre=centre,
            _strength=strength,
            _wishart=Wishart(dof, matrix, factorised(matrix, self._scale_name)),
        )
        if not (self.proper or self._could_follow_reference()):
            if strength <= 0:
                raise InputError(f"strength must be above 0, not {strength:g}.")
            if dof <= self._width - 1:
                raise InputError(f"{self._too_few(self._width - 1)}.")
            raise not_definite(matrix, self._scale_name)

    @classmethod
    def _worth(
        cls, count: float, mean: Data, spread: Data, strength: float | None, names: Names
    ) -> Self:
        """The prior worth `count` rows of that variance or covariance."""
        centre = as_vector(as_number(mean, "mean") if cls._scalar else mean, "mean")
        count, width = as_positive(count, "count"), len(centre)
        if count <= width - 1:
            raise InputError(
                f"count must be above {width - 1} for {width} features, not {count:g}."
            )
        name = "variance" if cls._scalar else "covariance"
        matrix = definite(as_symmetric(spread, width, name), name)
        return cls._of(
            centre, count if strength is None else strength, count, count * matrix, names=names
        )

    @property
    def proper(self) -> bool:
        """False for the reference prior, and for its posteriors until the rows vary every way."""
        return self._strength > 0 and self._wishart.proper

    def update(self, data: Data | Moments) -> Self:
        """The posterior after rows or their moments; it is the prior for whatever comes next."""
        rows = as_moments(data, self.names, self._width)
        centre, scatter = self._centre, self._wishart.inverse_scale
        if rows.count and self._strength == KNOWN:
            gap = rows.mean - centre
            scatter = scatter + rows.scatter + rows.count * np.outer(gap, gap)
        elif rows.count:
            # A conjugate prior is a set of earlier observations.
            both = Moments(self._strength, centre, scatter) + rows
            centre, scatter = both.mean, both.scatter
        strength, dof = self._strength + rows.count, self._wishart.dof + rows.count
        missing = self.missing + rows.missing
        try:
            return self._of(centre, strength, dof, scatter, names=rows.names, withheld=missing)
        except InputError:
            raise InputError(self._why_no_posterior(dof, scatter)) from None

    def predictive(self) -> StudentT:
        """The distribution of the next row."""
        wishart = self._proper_wishart()
        dof = wishart.dof - self._width + 1
        scale = wishart.inverse_scale * (1 + 1 / self._strength) / dof
        return StudentT(dof, self._centre, scale, names=self.names)

    def log_evidence(self, data: Data | Moments) -> float:
        """ln p(rows), with the parameters integrated out."""
        prior, rows = self._proper_wishart(), as_moments(data, self.names, self._width)
        posterior = self.update(rows)._proper_wishart()
        per_feature = rows.count * math.log(2 * math.pi) + math.log1p(rows.count / self._strength)
        return posterior.log_normaliser - prior.log_normaliser - self._width * per_feature / 2

    def expected_covariance(self) -> Value:
        """The expectation of the covariance, (d, d), or variance. It exists for dof > d + 1."""
        wishart = self._proper_wishart()
        if wishart.dof <= self._width + 1:
            raise InputError(f"The covariance has no mean: {self._too_few(self._width + 1)}.")
        return shown(wishart.inverse_scale / (wishart.dof - self._width - 1), 2, self._scalar)

    def credible_intervals(self, level: float = 0.95, *, separately: bool = False) -> Intervals:
        """Equal-tailed intervals for each mean, standard deviation and correlation.

        The reference prior of d features takes d − 1 degrees of freedom from every column. With
        `separately`, each column and each pair has the reference prior to itself instead. That
        gives the classical t and χ² intervals, for any number of columns. A constant column's
        then have no width, and correlations that the rows cannot tell are NaN. A proper prior
        needs no such choice, and ignores it.

        Where EM has filled gaps, each interval is wider by the information that they withhold.
        """
        tails, wishart = tail_probabilities(level), self._wishart
        if separately and (self.of_rows_alone or not self.proper):
            if wishart.dof <= 0:
                raise InputError(f"Intervals need more rows: {self._too_few(0)}.")
            column_dof = pair_dof = wishart.dof
        else:
            column_dof = self._proper_wishart().dof - self._width + 1
            pair_dof = column_dof + 1
        marginals = Marginals(wishart, self._strength, self.missing, tails)
        return intervals(
            self._centre + marginals.mean_offsets(column_dof),
            marginals.deviations(column_dof),
            marginals.correlations(pair_dof),
            self._scalar,
        )

    def _least_informed(self) -> Self:
        """With gaps, the posterior that is worth as few rows as its least known parameter is.

        A Normal-Wishart cannot know its parameters unequally well, and this one flatters none.
        """
        if not self.missing:
            return self
        wishart = self._proper_wishart()
        share = 1 / (1 + self.missing.spread.max() / (wishart.dof + 1))
        strength = self._strength / (1 + self.missing.mean.max() / self._strength)
        dof = self._width - 1 + share * (wishart.dof - self._width + 1)
        scatter = wishart.inverse_scale * share
        return self._of(self._centre, strength, dof, scatter, names=self.names)

    def __repr__(self) -> str:
        dof, variances = self._wishart.dof, self._wishart.inverse_scale.diagonal()
        mean = brief(shown(self._centre, 1, self._scalar))
        worth = [f"{self._strength:g} rows of mean {mean}"] * (0 < self._strength < KNOWN)
        if dof > 0:
            worth += [f"{dof:g} rows of variance {brief(shown(variances / dof, 1, self._scalar))}"]
        parts = [f"worth {' and '.join(worth)}" if worth else "reference prior"]
        if self._strength == KNOWN:
            parts.append(f"known mean {mean}")
        if worth and not self.proper:
            parts.append("still improper")
        return f"{type(self).__name__}({'; '.join(parts)})"

    @property
    def _width(self) -> int:
        return len(self._centre)

    @property
    def _scale_name(self) -> str:
        return "rate" if self._scalar else "inverse_scale"

    @property
    def of_rows_alone(self) -> bool:
        """Whether it began as the reference prior, of strength 0 and dof −1. Rows add to both."""
        return math.isclose(self._wishart.dof + 1, self._strength, rel_tol=1e-12, abs_tol=1e-12)

    def _could_follow_reference(self) -> bool:
        """Whether rows could have made these improper parameters out of the reference prior."""
        dof, rank = self._wishart.dof, self._wishart.factorised.rank
        if self._strength == KNOWN:
            # With enough rows, a singular scale cannot be told from a mistyped one.
            counts_fit = dof == 0 or (0 < dof <= self._width - 1 and rank > 0)
            return counts_fit and rank <= math.ceil(dof)
        if self._strength <= 0:
            return (self._strength, dof, rank) == (0, -1, 0)
        # Each whole row adds at most one to the rank; fractional weights and EM may add more.
        return self.of_rows_alone and (rank <= dof or not dof.is_integer() or bool(self.missing))

    def _too_few(self, least: int) -> str:
        name, unit = ("shape", 2) if self._scalar else ("dof", 1)
        return f"{name} must be above {least / unit:g}, not {self._wishart.dof / unit:g}"

    def _proper_wishart(self) -> Wishart:
        if self.proper:
            return self._wishart
        live = self._wishart.factorised.live
        if self._wishart.dof <= self._width - 1:
            cause = f"{self._too_few(self._width - 1)}. Update it with more rows"
        elif not live.all():
            column = column_name(self.names, int(live.argmin()))
            cause = f"{column} is constant, so its {self._scale_name} is 0. Leave it out"
        else:
            cause = "inverse_scale is singular, as some columns fix another. Leave that one out"
        raise InputError(f"This {type(self).__name__} is improper: {cause}, or use a proper prior.")

    def _why_no_posterior(self, dof: float, scatter: np.ndarray) -> str:
        if self.proper:
            return (
                f"The prior's {self._scale_name} is lost in rounding beside these rows. "
                "State a prior whose mean and spread are nearer to theirs."
            )
        cause = "their weights, which count as rows, add up to too little"
        if self._strength == KNOWN and (dof > self._width - 1 or not scatter.any()):
            cause = "they never leave the known mean in some direction"
        return (
            f"These rows give the reference prior no posterior: {cause}. "
            "Give more rows at once, or use a proper prior."
        )

    def _most_probable_precision(self, least: int) -> Value:
        """The peak of |Λ|^((ν − least)/2) exp(−tr(ΨΛ)/2)."""
        wishart = self._proper_wishart()
        if wishart.dof < least:
            raise InputError(f"There is no mode: {self._too_few(least)}.")
        return shown((wishart.dof - least) * wishart.scale, 2, self._scalar)

    def _expected_precision(self) -> Value:
        return shown(self._wishart.dof * self._proper_wishart().scale, 2, self._scalar)

    def _precisions(self, precision: Data) -> np.ndarray:
        return as_stack(precision, (self._width, self._width), "precision", self._scalar)


class KnownMean(UnknownPrecision):
    """A prior over the precision alone."""

    def logpdf(self, precision: Data) -> Value:
        """The log density of a precision, (d, d), or of a stack of them."""
        return self._least_informed()._proper_wishart().logpdf(self._precisions(precision))[()]

    def sample(self, n: int, rng: Seed = None) -> np.ndarray:
        """`n` draws of the precision, (n, d, d). `rng` is a NumPy generator or a seed."""
        wishart = self._least_informed()._proper_wishart()
        roots = wishart.sample_roots(n, np.random.default_rng(rng))
        return shown(roots.mT @ roots, 2, self._scalar)

    def expected(self) -> Value:
        """The expectation of the precision, (d, d)."""
        return self._expected_precision()

    def mode(self) -> Value:
        """The most probable precision, (d, d). It exists for dof ≥ d + 1."""
        return self._most_probable_precision(self._width + 1)


class UnknownMean(UnknownPrecision):
    """A prior over the mean and the precision."""

    def logpdf(self, mean: Data, precision: Data) -> Value:
        """The joint log density of a mean (d,) and precision (d, d), or of stacks of them."""
        law, precisions = self._least_informed(), self._precisions(precision)
        wishart, strength = law._proper_wishart(), law._strength
        gap = as_stack(mean, (self._width,), "mean", self._scalar) - self._centre
        distance = strength * np.einsum("...i,...ij,...j->...", gap, precisions, gap)
        peak = log_determinant(precisions) + self._width * math.log(strength / (2 * math.pi))
        return (wishart.logpdf(precisions) + (peak - distance) / 2)[()]

    def sample(self, n: int, rng: Seed = None) -> Parameters:
        """`n` draws of mean (n, d) and precision (n, d, d). `rng` is a generator or a seed."""
        law, generator = self._least_informed(), np.random.default_rng(rng)
        roots = law._proper_wishart().sample_roots(n, generator)
        gaps = np.linalg.solve(roots, generator.standard_normal((n, self._width, 1)))[..., 0]
        means = self._centre + gaps / math.sqrt(law._strength)
        return Parameters(shown(means, 1, self._scalar), shown(roots.mT @ roots, 2, self._scalar))

    def expected(self) -> Parameters:
        """The expectations of the mean (d,) and precision (d, d). They exist for dof > d."""
        precision = self._expected_precision()
        if self._wishart.dof <= self._width:
            raise InputError(f"The mean has no expectation: {self._too_few(self._width)}.")
        return Parameters(shown(self._centre, 1, self._scalar), precision)

    def mode(self) -> Parameters:
        """The jointly most probable mean (d,) and precision (d, d). They exist for dof ≥ d."""
        precision = self._most_probable_precision(self._width)
        return Parameters(shown(self._centre, 1, self._scalar), precision)

"""One family of covariances, from each class's own to the pooled one to its diagonal."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from quadric.covariance.full import FullCovariance, FullScatter, class_parts
from quadric.covariance.linalg import (
    NEGLIGIBLE,
    RANK_TOLERANCE,
    is_singular,
    null_directions,
    whiten,
    whiten_if_regular,
)
from quadric.covariance.span import Span
from quadric.covariance.spanned import LowRankCovariance
from quadric.covariance.woodbury import Woodbury
from quadric.data.rows import columns_named
from quadric.densities import Densities
from quadric.errors import listed
from quadric.estimation.evidence import auto_shrinkage
from quadric.estimation.scaled import ScaledMoments
from quadric.lazy import cached
from quadric.passes.threads import over_spans

Whitening = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Regularisation:
    """Σ_k = (keep (S_k + pooling_k (W − S_k) + borrowed_k W / total) + ridge_k I) / denominator_k.

    The arrays are (K,), or (1,) for one covariance that all classes share. `flat` holds the
    directions without any variance, which get unit variance. `counts_rows` says whether the
    denominators count rows or degrees of freedom. A `floor`, (K, d) or (1, d), adds to the ridge.
    """

    pooling: np.ndarray
    denominator: np.ndarray
    ridge: np.ndarray
    borrowed: np.ndarray
    keep: float = 1.0
    total: float = 1.0
    counts_rows: bool = False
    least_denominator: float = 0.0
    flat: np.ndarray | None = None
    floor: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        scaled: ScaledMoments,
        pooling: float | np.ndarray,
        shrinkage: float,
        divisor: str,
        borrowed: float | np.ndarray = 0.0,
        least_denominator: float = 1e-300,
    ) -> Regularisation:
        """Friedman's family, with `borrowed` pseudo-rows of the pooled covariance in each class."""
        own = scaled.count if divisor == "ml" else scaled.freedom
        total = float(own.sum())
        own = own[:1] if np.ndim(pooling) == 0 and pooling == 1 else own
        zero = np.zeros(len(own))
        denominator = np.maximum(
            (1 - pooling) * own + pooling * total + borrowed, least_denominator
        )
        return cls(
            zero + pooling,
            denominator,
            shrinkage * denominator,
            zero + borrowed,
            keep=1 - shrinkage,
            total=max(total, 1e-300),
            counts_rows=divisor == "ml",
            least_denominator=least_denominator,
        )

    def with_floor(self, variances: np.ndarray) -> Regularisation:
        """With these scaled variances (d,) added to every covariance."""
        if not variances.any():
            return self
        return replace(self, floor=variances * self.denominator[:, None])

    def covariances(self, scaled: ScaledMoments, chosen: slice = slice(None)) -> np.ndarray:
        """Some classes' covariances, in scaled coordinates."""
        pooling, denominator = (
            self.pooling[chosen, None, None],
            self.denominator[chosen, None, None],
        )
        share = pooling + self.borrowed[chosen, None, None] / self.total
        if pooling.min() < 1:
            result = scaled.scatters(chosen)
            result *= self.keep * (1 - pooling) / denominator
            if share.any():
                result += scaled.within * (self.keep * share / denominator)
        else:
            result = scaled.within * (self.keep * share / denominator)
        ridge = self.ridge[chosen, None] + (0 if self.floor is None else self.floor[chosen])
        np.einsum("kii->ki", result)[:] += ridge / denominator[:, 0]
        if self.flat is not None:
            result += self.flat.T @ self.flat
        return result

    def gaussians(self, scaled: ScaledMoments) -> Densities:
        """The classes' Gaussians, for covariances that are known to be positive definite."""
        if (span := self._span(scaled)) and not (self._lacking(span) & (self.ridge == 0)).any():
            inner = Woodbury.of(span, *self._in_span(span))
            return Densities(scaled.centres, LowRankCovariance.of(span, inner))
        gaussians = self._factorised(scaled, whiten)
        assert gaussians is not None
        return gaussians

    def gaussians_if_regular(self, scaled: ScaledMoments) -> Densities | None:
        """The classes' Gaussians, or None if one of the covariances is singular."""
        if self._span(scaled):
            return None if self.singular(scaled).any() else self.gaussians(scaled)
        return self._factorised(scaled, whiten_if_regular)

    def singular(self, scaled: ScaledMoments) -> np.ndarray:
        """Which of the covariances are."""
        if span := self._span(scaled):
            lacking = self._lacking(span)
            for k in np.flatnonzero(lacking & (self.pooling < 1)).tolist():
                lacking[k] = len(span.of_classes[k][0]) < scaled.width
            return lacking
        parts = class_parts(0, len(self.denominator), scaled.width)
        return np.concatenate([is_singular(self.covariances(scaled, part)) for part in parts])

    def _span(self, scaled: ScaledMoments) -> Span | None:
        """The moments' span, unless a covariance differs from a multiple of I outside it."""
        return scaled.span if self.flat is None and self.floor is None else None

    def _in_span(self, span: Span) -> tuple[np.ndarray, np.ndarray]:
        """Each covariance's diagonal part, and the factor on its class's own scatter."""
        share = self.keep * (self.pooling + self.borrowed / self.total)
        diagonals = np.outer(share, span.eigenvalues) + self.ridge[:, None]
        return diagonals / self.denominator[:, None], self.keep * (
            1 - self.pooling
        ) / self.denominator

    def _lacking(self, span: Span) -> np.ndarray:
        """Which of the diagonal parts are singular."""
        diagonals = self._in_span(span)[0][:, span.used]
        return diagonals.min(axis=1) <= RANK_TOLERANCE * diagonals.max(axis=1) + NEGLIGIBLE

    def _factorised(
        self, scaled: ScaledMoments, factorise: Callable[[np.ndarray], Whitening | None]
    ) -> Densities | None:
        FullScatter.check_size(len(self.denominator), scaled.width)
        factors = np.empty((len(self.denominator), scaled.width, scaled.width))
        log_determinants = np.empty(len(self.denominator))

        def fill(start: int, stop: int) -> bool:
            for part in class_parts(start, stop, scaled.width):
                whitening = factorise(self.covariances(scaled, part))
                if whitening is None:
                    return False
                factors[part], log_determinants[part] = whitening
            return True

        # LAPACK's own threads gain little on all but huge matrices, so the classes are shared out.
        work = factors.size * scaled.width * (scaled.width <= 2048)
        if not all(over_spans(fill, len(factors), work)):
            return None
        return scaled.gaussians(FullCovariance, factors, log_determinants, self.flat)


@dataclass(frozen=True, eq=False)
class Estimate:
    """Class densities, with what it takes to leave a row out of them.

    Attributes:
        gaussians: Have the `regularisation`'s covariances, if there is one.
        strength: (K,), the number of rows behind each centre.
        extra_dof: If given, the densities are Student's t with denominator + extra_dof degrees
            of freedom, widened for the uncertain centre.
    """

    gaussians: Densities
    strength: np.ndarray
    regularisation: Regularisation | None = None
    extra_dof: float | None = None
    notes: tuple[str, ...] = ()

    @cached
    def densities(self) -> Densities:
        """What the classifier predicts with."""
        if self.extra_dof is None or self.regularisation is None:
            return self.gaussians
        dof, widening = student_shape(
            self.regularisation.denominator, self.strength, self.extra_dof
        )
        return Densities(self.gaussians.centres, self.gaussians.covariance.widened(widening), dof)

    def covariances(self, scaled: ScaledMoments) -> np.ndarray:
        """The regularisation's covariances in the user's units, with 0 where no row varied."""
        assert self.regularisation is not None
        inner = replace(self.regularisation, flat=None).covariances(scaled)
        at, result = np.flatnonzero(scaled.live), np.zeros((len(inner), *2 * scaled.live.shape))
        result[:, at[:, None], at] = inner * np.outer(scaled.scale, scaled.scale)
        return result


def student_shape(
    denominator: np.ndarray, strength: np.ndarray, extra_dof: float
) -> tuple[np.ndarray, np.ndarray]:
    """A predictive's degrees of freedom, and its scale matrix over the covariance Ψ / h."""
    dof = np.maximum(denominator + extra_dof, 1e-3)
    return dof, denominator * (1 + 1 / np.maximum(strength, 1e-3)) / dof


def regularised(
    scaled: ScaledMoments, pooling: float, shrinkage: float | str, divisor: str
) -> Estimate:
    """The family's member, exact if it exists, and otherwise repaired as little as it takes."""
    asked = auto_shrinkage(scaled) if isinstance(shrinkage, str) else shrinkage
    regularisation = Regularisation.of(scaled, pooling, asked, divisor)
    complete = scaled.complete_rows
    # With gaps, EM's scatter has full rank even where the likelihood has no maximum.
    few_pooled = not asked and np.maximum(complete - 1, 0).sum() < scaled.width
    few = (complete <= scaled.width) & (not asked and not pooling)
    hopeless = few_pooled or few.any() or regularisation.denominator.min() < 1e-6
    if not hopeless and (gaussians := regularisation.gaussians_if_regular(scaled)):
        return Estimate(gaussians, scaled.count, regularisation)

    notes: list[str] = []
    common = Regularisation.of(scaled, 1.0, asked, divisor)
    flat, shrinkage = None, asked
    if few_pooled or common.gaussians_if_regular(scaled) is None:
        if scaled.has_rows_enough:
            flat = _collinear(scaled, notes)
        if few_pooled or replace(common, flat=flat).gaussians_if_regular(scaled) is None:
            shrinkage = max(auto_shrinkage(scaled), 1e-9)
            cause = _cause(scaled, flat)
            notes.append(
                f"The pooled covariance is singular ({cause}), so it is shrunk by {shrinkage:.2g}."
            )
    borrowed = np.zeros(len(regularisation.denominator))
    if pooling < 1:
        regularisation = replace(regularisation, flat=flat)
        singular = regularisation.singular(scaled)
        rank = scaled.width - (0 if flat is None else len(flat))
        singular |= (few & (complete <= rank)) | (regularisation.denominator < 1e-6)
        borrowed[singular] = max(rank, 1)
        notes += _borrowing_notes(scaled, singular & (scaled.count > 0), flat)
    regularisation = replace(
        Regularisation.of(scaled, pooling, shrinkage, divisor, borrowed), flat=flat
    )
    return Estimate(
        regularisation.gaussians(scaled), scaled.count, regularisation, notes=tuple(notes)
    )


def _collinear(scaled: ScaledMoments, notes: list[str]) -> np.ndarray | None:
    """The directions without any variance, within classes or between them."""
    null = null_directions(scaled.within)
    # Judging the means inside W's null space keeps distant classes from setting the tolerance.
    along = (scaled.apart * np.sqrt(scaled.count / scaled.total)[:, None]) @ null.T
    values, vectors = np.linalg.eigh(along.T @ along)
    flat = vectors.T[values <= 1e-9] @ null
    if not len(flat):
        return None
    columns = columns_named(scaled.names, _involved(scaled, flat))
    notes.append(f"The {columns} are collinear; directions without variance are left out.")
    return flat


def _involved(scaled: ScaledMoments, directions: np.ndarray) -> np.ndarray:
    return np.flatnonzero(scaled.live)[np.abs(directions).max(axis=0, initial=0) > 1e-4]


def _cause(scaled: ScaledMoments, flat: np.ndarray | None, k: int | None = None) -> str:
    """Why class k's covariance is singular, or else the pooled one."""
    freedom = scaled.total_freedom if k is None else scaled.freedom[k]
    if freedom < scaled.width or not scaled.has_rows_enough:
        return f"too few rows for {scaled.width} features"
    scatter = (scaled.within if k is None else scaled.scatters(slice(k, k + 1))[0]) / freedom
    involved = _involved(
        scaled, null_directions(scatter if flat is None else scatter + flat.T @ flat)
    )
    if not len(involved):
        return f"too few complete rows for {scaled.width} features"
    return f"no spread in {columns_named(scaled.names, involved)}"


def _borrowing_notes(
    scaled: ScaledMoments, singular: np.ndarray, flat: np.ndarray | None
) -> list[str]:
    classes, labels = np.flatnonzero(singular), scaled.moments.labels
    notes = [
        f'The covariance of class "{labels[k]}" is singular '
        f"({_cause(scaled, flat, k)}), "
        "so it borrows from the pooled one."
        for k in classes[:3]
    ]
    return notes + [f"So do those of {listed(labels[classes[3:]])}."] * (len(classes) > 3)

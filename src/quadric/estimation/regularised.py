"""One family of covariances, from each class's own to the pooled one to its diagonal."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from quadric.covariance.linalg import is_singular, null_directions, whiten, whiten_if_regular
from quadric.data.rows import Names
from quadric.densities import Densities
from quadric.errors import listed
from quadric.estimation.evidence import auto_shrinkage
from quadric.estimation.scaled import ScaledMoments
from quadric.lazy import cached
from quadric.moments.classwise import class_parts
from quadric.passes.threads import over_spans

Whitening = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Regularisation:
    """Σ_k = (keep · (S_k + pooling_k (W − S_k) + borrowed_k W / total) + ridge_k I) / height_k.

    The arrays are (K,), or (1,) for one covariance that all classes share. `flat` holds the
    directions without any variance, which get unit variance. `counts_rows` says whether the
    heights count rows or degrees of freedom.
    """

    pooling: np.ndarray
    height: np.ndarray
    ridge: np.ndarray
    borrowed: np.ndarray
    keep: float = 1.0
    total: float = 1.0
    counts_rows: bool = False
    least_height: float = 0.0
    flat: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        pooled: ScaledMoments,
        pooling: float | np.ndarray,
        shrinkage: float,
        divisor: str,
        borrowed: float | np.ndarray = 0.0,
        least_height: float = 1e-300,
    ) -> Regularisation:
        """Friedman's family, with `borrowed` pseudo-rows of the pooled covariance in each class."""
        own = pooled.count if divisor == "ml" else pooled.freedom
        total = float(own.sum())
        own = own[:1] if np.ndim(pooling) == 0 and pooling == 1 else own
        zero = np.zeros(len(own))
        height = np.maximum((1 - pooling) * own + pooling * total + borrowed, least_height)
        return cls(
            zero + pooling,
            height,
            shrinkage * height,
            zero + borrowed,
            keep=1 - shrinkage,
            total=max(total, 1e-300),
            counts_rows=divisor == "ml",
            least_height=least_height,
        )

    def covariances(self, pooled: ScaledMoments, chosen: slice = slice(None)) -> np.ndarray:
        """Some classes' covariances, in scaled coordinates."""
        pooling, height = self.pooling[chosen, None, None], self.height[chosen, None, None]
        share = pooling + self.borrowed[chosen, None, None] / self.total
        if pooling.min() < 1:
            result = pooled.scatters(chosen)
            result *= self.keep * (1 - pooling) / height
            if share.any():
                result += pooled.within * (self.keep * share / height)
        else:
            result = pooled.within * (self.keep * share / height)
        np.einsum("kii->ki", result)[:] += self.ridge[chosen, None] / height[:, 0]
        if self.flat is not None:
            result += self.flat.T @ self.flat
        return result

    def gaussians(self, pooled: ScaledMoments) -> Densities:
        """The classes' Gaussians, for covariances that are known to be positive definite."""
        gaussians = self._factorised(pooled, whiten)
        assert gaussians is not None
        return gaussians

    def gaussians_if_regular(self, pooled: ScaledMoments) -> Densities | None:
        """The classes' Gaussians, or None if one of the covariances is singular."""
        return self._factorised(pooled, whiten_if_regular)

    def _factorised(
        self, pooled: ScaledMoments, factorise: Callable[[np.ndarray], Whitening | None]
    ) -> Densities | None:
        factors = np.empty((len(self.height), pooled.width, pooled.width))
        log_determinants = np.empty(len(self.height))

        def fill(start: int, stop: int) -> bool:
            for part in class_parts(start, stop, pooled.width):
                whitening = factorise(self.covariances(pooled, part))
                if whitening is None:
                    return False
                factors[part], log_determinants[part] = whitening
            return True

        # LAPACK's own threads gain little on all but huge matrices, so the classes are shared out.
        work = factors.size * pooled.width * (pooled.width <= 2048)
        if not all(over_spans(fill, len(factors), work)):
            return None
        return pooled.densities(factors, log_determinants, self.flat)


@dataclass(frozen=True, eq=False)
class Estimate:
    """Class densities, with what it takes to leave a row out of them.

    Attributes:
        gaussians: Have the `mixture`'s covariances, if there is one.
        strength: (K,), the number of rows behind each centre.
        extra_dof: If given, the densities are Student's t with height + extra_dof degrees of
            freedom, widened for the uncertain centre.
    """

    gaussians: Densities
    strength: np.ndarray
    mixture: Regularisation | None = None
    extra_dof: float | None = None
    notes: tuple[str, ...] = ()

    @cached
    def densities(self) -> Densities:
        """What the classifier predicts with."""
        if self.extra_dof is None or self.mixture is None:
            return self.gaussians
        dof, widening = student_shape(self.mixture.height, self.strength, self.extra_dof)
        return replace(
            self.gaussians,
            factors=self.gaussians.factors / np.sqrt(widening)[:, None, None],
            log_determinants=self.gaussians.log_determinants
            + self.gaussians.rank * np.log(widening),
            dof=dof,
        )

    def covariances(self, pooled: ScaledMoments) -> np.ndarray:
        """The mixture's covariances in the user's units, with 0 where no row varied."""
        assert self.mixture is not None
        scaled, at = (
            replace(self.mixture, flat=None).covariances(pooled),
            np.flatnonzero(pooled.live),
        )
        result = np.zeros((len(scaled), len(pooled.live), len(pooled.live)))
        result[:, at[:, None], at] = scaled * np.outer(pooled.scale, pooled.scale)
        return result


def student_shape(
    height: np.ndarray, strength: np.ndarray, extra_dof: float
) -> tuple[np.ndarray, np.ndarray]:
    """A predictive's degrees of freedom, and its scale matrix over the covariance Ψ / height."""
    dof = np.maximum(height + extra_dof, 1e-3)
    return dof, height * (1 + 1 / np.maximum(strength, 1e-3)) / dof


def regularised(
    pooled: ScaledMoments, pooling: float, shrinkage: float | str, divisor: str, names: Names
) -> Estimate:
    """The family's member, exact if it exists, and otherwise mended as little as it takes."""
    asked = auto_shrinkage(pooled) if isinstance(shrinkage, str) else shrinkage
    mixture = Regularisation.of(pooled, pooling, asked, divisor)
    complete = pooled.complete_rows
    # With gaps, EM's scatter has full rank even where the likelihood has no maximum.
    few_pooled = not asked and np.maximum(complete - 1, 0).sum() < pooled.width
    few = (complete <= pooled.width) & (not asked and not pooling)
    hopeless = few_pooled or few.any() or mixture.height.min() < 1e-6
    if not hopeless and (gaussians := mixture.gaussians_if_regular(pooled)):
        return Estimate(gaussians, pooled.count, mixture)

    notes: list[str] = []
    common = Regularisation.of(pooled, 1.0, asked, divisor)
    flat, shrinkage = None, asked
    if few_pooled or common.gaussians_if_regular(pooled) is None:
        if pooled.total_freedom >= pooled.width:
            flat = _collinear(pooled, names, notes)
        if few_pooled or replace(common, flat=flat).gaussians_if_regular(pooled) is None:
            shrinkage = max(auto_shrinkage(pooled), 1e-9)
            cause = _cause(pooled, pooled.within, flat, names)
            notes.append(
                f"The pooled covariance is singular ({cause}), so it is shrunk by {shrinkage:.2g}."
            )
    borrowed = np.zeros(len(mixture.height))
    if pooling < 1:
        mixture = replace(mixture, flat=flat)
        parts = class_parts(0, len(borrowed), pooled.width)
        singular = np.concatenate([is_singular(mixture.covariances(pooled, p)) for p in parts])
        rank = pooled.width - (0 if flat is None else len(flat))
        singular |= (few & (complete <= rank)) | (mixture.height < 1e-6)
        borrowed[singular] = max(rank, 1)
        notes += _borrowing_notes(pooled, singular & (pooled.count > 0), flat, names)
    mixture = replace(Regularisation.of(pooled, pooling, shrinkage, divisor, borrowed), flat=flat)
    return Estimate(mixture.gaussians(pooled), pooled.count, mixture, notes=tuple(notes))


def columns_named(names: Names, chosen: np.ndarray) -> str:
    """The columns at these positions, as a note calls them."""
    plural = "s" * (len(chosen) > 1)
    return f"column{plural} {listed(names[at] if names else at for at in chosen)}"


def _collinear(pooled: ScaledMoments, names: Names, notes: list[str]) -> np.ndarray | None:
    """The directions without any variance, within classes or between them."""
    null = null_directions(pooled.within)
    # Judging the means inside W's null space keeps distant classes from setting the tolerance.
    along = (pooled.apart * np.sqrt(pooled.count / pooled.total)[:, None]) @ null.T
    values, vectors = np.linalg.eigh(along.T @ along)
    flat = vectors.T[values <= 1e-9] @ null
    if not len(flat):
        return None
    columns = columns_named(names, _involved(pooled, flat))
    notes.append(f"The {columns} are collinear; directions without variance are left out.")
    return flat


def _involved(pooled: ScaledMoments, directions: np.ndarray) -> np.ndarray:
    return np.flatnonzero(pooled.live)[np.abs(directions).max(axis=0, initial=0) > 1e-4]


def _cause(
    pooled: ScaledMoments,
    scatter: np.ndarray,
    flat: np.ndarray | None,
    names: Names,
    freedom: float | None = None,
) -> str:
    freedom = pooled.total_freedom if freedom is None else freedom
    if freedom < pooled.width:
        return f"too few rows for {pooled.width} features"
    scatter = scatter / freedom
    involved = _involved(
        pooled, null_directions(scatter if flat is None else scatter + flat.T @ flat)
    )
    if not len(involved):
        return f"too few complete rows for {pooled.width} features"
    return f"no spread in {columns_named(names, involved)}"


def _borrowing_notes(
    pooled: ScaledMoments, singular: np.ndarray, flat: np.ndarray | None, names: Names
) -> list[str]:
    classes, labels = np.flatnonzero(singular), pooled.moments.labels
    notes = [
        f'The covariance of class "{labels[k]}" is singular '
        f"({_cause(pooled, pooled.scatters(slice(k, k + 1))[0], flat, names, pooled.freedom[k])}), "
        "so it borrows from the pooled one."
        for k in classes[:3]
    ]
    return notes + [f"So do those of {listed(labels[classes[3:]])}."] * (len(classes) > 3)

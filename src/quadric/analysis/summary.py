"""The tables of a discriminant analysis, from a model's moments alone."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np

from quadric.analysis import significance
from quadric.analysis.canonical import Canonical, canonical
from quadric.analysis.significance import Test
from quadric.analysis.summary_tables import as_text
from quadric.analysis.sums_of_squares import SumsOfSquares, unaliased
from quadric.covariance.linalg import is_singular
from quadric.errors import InputError, listed
from quadric.families.folds import has_groups
from quadric.lazy import cached
from quadric.model import Model

_MOST_PAIRED_CLASSES = 2000


class Summary:
    """Means, tests, discriminants and distances of K classes. It prints as tables.

    They describe the model's rows, whatever its priors, costs and regularisation. Each part is
    worked out on first use. A `Test` that does not exist has a `reason` instead of numbers.

    Attributes:
        classes, counts: (K,).
        variables: The names of the v columns of numbers that vary.
    """

    def __init__(self, model: Model) -> None:
        self._model, self._sums = model, (sums := SumsOfSquares(model))
        self.classes, self.counts = sums.moments.labels, sums.count
        if len(self.classes) < 2:
            raise InputError("A summary compares classes, but this model has rows of only one.")
        self.given = model.given
        self.variables = [sums.names[at] for at in np.flatnonzero(sums.is_number)]
        self._numbers = sums.features[sums.is_number]

    @property
    def means(self) -> np.ndarray:
        """(K, v)."""
        return self._sums.moments.mean[:, self._numbers]

    @cached
    def deviations(self) -> np.ndarray:
        """(K, v), with divisor n − 1. NaN for a class of one row, and under the linear model."""
        scaled, scatter = self._sums.scaled, self._sums.moments.scatter
        freedom = np.where((scaled.freedom > 0) & scatter.per_class, scaled.freedom, np.nan)
        return np.sqrt(scatter.diagonal[:, self._numbers] * scaled.weight_scale / freedom[:, None])

    @property
    def pooled_deviations(self) -> np.ndarray:
        """(v,), within the classes, with divisor N − K."""
        sums = self._sums
        variances = sums.within / (sums.scaled.total_freedom or np.nan)
        return (sums.unit * np.sqrt(variances))[sums.is_number]

    @cached
    def anova(self) -> Test:
        """Each variable's own Λ and F, (v,)."""
        sums, rows = self._sums, self._tested.sum()
        squares = sums.within[sums.is_number], sums.between[sums.is_number]
        return significance.one_way(*squares, rows, len(self.classes)).unless(self._no_law(1))

    @cached
    def categories(self) -> dict[str, Test]:
        """For each category, Pearson's χ² test that it is independent of the class."""
        names = self._model.schema.shown_names
        return {
            names[at]: significance.independence(counts).unless(self._no_sample)
            for at, counts in self._model.frequencies.counts.items()
        }

    @cached
    def wilks(self) -> Test:
        """That all classes have one mean, by Λ = |W| / |W + B| and Rao's F."""
        return self._of_eigenvalues(
            lambda values, *sizes: significance.wilks(-np.log1p(values).sum(), *sizes)
        )

    @cached
    def pillai(self) -> Test:
        """The same by the trace of B (W + B)⁻¹, which unequal covariances disturb less."""
        return self._of_eigenvalues(significance.pillai)

    @cached
    def remaining(self) -> Test:
        """For each discriminant, Bartlett's test that it and all after it are chance."""
        return self._of_eigenvalues(significance.remaining)

    @cached
    def box_m(self) -> Test:
        """That all classes have one covariance of the `variables`."""
        try:
            covariances = self._class_covariances()
        except InputError as error:
            return Test(reason=str(error))
        return significance.box_m(covariances, self._tested - 1).unless(self._no_sample)

    @property
    def discriminants(self) -> Canonical | None:
        """Their coefficients and centroids. If there are none, `wilks.reason` says why."""
        return None if isinstance(self._canonical, str) else self._canonical

    @property
    def eigenvalues(self) -> np.ndarray:
        """Of W⁻¹B, one for each discriminant."""
        return self.discriminants.eigenvalues if self.discriminants else np.empty(0)

    @property
    def shares(self) -> np.ndarray:
        """Each discriminant's share of the variance between the classes."""
        return self.eigenvalues / (self.eigenvalues.sum() or np.nan)

    @property
    def canonical_correlations(self) -> np.ndarray:
        """Of each discriminant with the classes."""
        return np.sqrt(self.eigenvalues / (1 + self.eigenvalues))

    @cached
    def distances(self) -> Test:
        """Mahalanobis D² between the class means, (K, K), with Hotelling's F test of each."""
        if isinstance(found := self._canonical, str):
            return Test(reason=found)
        if len(self.classes) > _MOST_PAIRED_CLASSES:
            return Test(reason=f"There are more than {_MOST_PAIRED_CLASSES:,} classes.")
        squares = np.array(
            [((found.centroids - each) ** 2).sum(axis=1) for each in found.centroids]
        )
        if reason := self._no_law(len(found.features)):
            return Test(squares).unless(reason)
        return significance.hotelling(squares, self._tested, len(found.features))

    @cached
    def notes(self) -> list[str]:
        """What was left out, and what the tests assume beyond the usual."""
        sums, names, notes = self._sums, self._model.schema.shown_names, []
        kept = {*sums.columns.tolist(), *self._model.schema.categories}
        if constant := [name for at, name in enumerate(names) if at not in kept]:
            notes.append(f"Left out as constant: {listed(constant)}.")
        if self.discriminants:
            used = set(self.discriminants.features)
            if aliased := [name for name in sums.names if name not in used]:
                notes.append(f"Linear in earlier columns, so tested alone only: {listed(aliased)}.")
            if many := [names[at] for at in sums.encoding.counted]:
                notes.append(f"Of too many levels, so tested alone only: {listed(many)}.")
            if not sums.is_number.all():
                notes.append(
                    "Categories enter as indicators, for which the multivariate tests are "
                    "approximate. Box's M is of the numbers alone."
                )
        if not sums.moments.scatter.per_class:
            notes.append("This model keeps the pooled deviations only.")
        if sums.moments.incomplete.any():
            notes.append(
                "EM has filled gaps. To err on the safe side, the tests count "
                f"{self._tested.sum():,.0f} of the {self.counts.sum():,.0f} rows: the share that "
                "is complete in the least complete class."
            )
        return notes

    def as_dict(self) -> dict[str, Any]:
        """All of it by name, as `quadric summary --json` prints it."""
        plain = "classes", "counts", "variables", "means", "deviations", "pooled_deviations"
        roots = "eigenvalues", "shares", "canonical_correlations"
        tests = "anova", "wilks", "pillai", "box_m", "remaining", "distances"
        return (
            {name: getattr(self, name) for name in (*plain, *roots, "notes")}
            | {name: asdict(getattr(self, name)) for name in tests}
            | {"categories": {name: asdict(test) for name, test in self.categories.items()}}
            | {"discriminants": self.discriminants and self.discriminants._asdict()}
            | ({"counts": None} if self.given else {})
        )

    def __repr__(self) -> str:
        return as_text(self)

    @cached
    def _canonical(self) -> Canonical | str:
        try:
            return canonical(self._sums)
        except InputError as error:
            return str(error)

    @cached
    def _tested(self) -> np.ndarray:
        """(K,), the rows that the tests count: fewer than there are, if some had gaps."""
        moments, total = self._sums.moments, self.counts.sum()
        if not moments.incomplete.any():
            return self.counts
        share = np.min(1 - moments.incomplete / moments.count)
        return self.counts * (math.floor(share * total + 1e-6) / total)

    @cached
    def _no_sample(self) -> str | None:
        """Why the rows are not the independent draws that every test assumes."""
        model, moments = self._model, self._sums.moments
        if model.given:
            return "The parameters were given, not estimated, so there is nothing to test."
        if not np.allclose(moments.rows, moments.rows.round(), rtol=1e-12, atol=0):
            return "Forgetting has faded the rows, so they are no sample of a known size."
        whole = np.allclose(moments.count, moments.count.round(), rtol=1e-12, atol=0)
        if not whole or self._sums.scaled.weight_scale > 1:
            return "The weights are not counts of rows, so the sample's size is unknown."
        if model.schema.group or (model.sample is not None and has_groups(model.sample)):
            return "Rows of one group are not independent. For tests, fit to each group's mean."
        if model.schema.selected:
            return (
                f"The columns were selected from {model.schema.candidates:,} for separating these "
                "very rows, so p-values would flatter them. Test them on other rows."
            )
        return None

    def _no_law(self, width: int) -> str | None:
        """Why a test of so many features has no law."""
        if self._no_sample is None and self._tested.sum() - len(self.classes) < width:
            complete = "complete " * bool(self._sums.moments.incomplete.any())
            return f"There are too few {complete}rows."
        return self._no_sample

    def _of_eigenvalues(self, test: Callable[[np.ndarray, int, float, float], Test]) -> Test:
        if isinstance(found := self._canonical, str):
            return Test(reason=found)
        width, classes = len(found.features), len(self.classes)
        error = max(self._tested.sum() - classes, width)
        return test(found.eigenvalues, width, classes - 1, error).unless(self._no_law(width))

    def _class_covariances(self) -> np.ndarray:
        """(K, v, v), without aliased variables. If they do not exist, an `InputError` says why."""
        sums, numbers = self._sums, np.flatnonzero(self._sums.is_number)
        if self.given:
            raise InputError(self._no_sample)
        if not len(numbers):
            raise InputError("No column of numbers varies.")
        if not (sums.moments.scatter.correlated and sums.moments.scatter.per_class):
            raise InputError(
                "This model does not keep each class's covariance. Fit the quadratic one."
            )
        if (few := self._tested.round(6) <= len(numbers)).any():
            raise InputError(
                f"Each class needs more complete rows than the {len(numbers):,} variables, "
                f"unlike {listed(self.classes[few])}."
            )
        scatters = sums.matrices(numbers)
        kept = unaliased(scatters.sum(axis=0) + sums.between_rows(numbers)[:, numbers])
        scatters = scatters[:, kept[:, None], kept]
        spread = np.sqrt(scatters.sum(axis=0).diagonal())
        spread[spread == 0] = 1
        covariances = scatters / np.outer(spread, spread) / sums.scaled.freedom[:, None, None]
        if (singular := is_singular(covariances)).any():
            raise InputError(f"The covariance is singular in {listed(self.classes[singular])}.")
        return covariances

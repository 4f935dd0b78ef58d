"""Count, mean and scatter per class: taking them from rows, and merging them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from quadric.covariance import SCATTERS, Scatter
from quadric.data.batch import Batch
from quadric.data.labels import encode, union
from quadric.errors import InputError
from quadric.moments.double_double import exact_sum
from quadric.moments.refinement import Refinement, combined
from quadric.passes.accumulate import accumulate, class_counts
from quadric.saved import Record, numbers, require

TOO_LARGE = "The values are too large: their squares overflow. Rescale them."

_PER_FEATURE = ("mean", "residue", "hash_sums", "error_bound")
_PER_CLASS = ("count", "rows", "incomplete", *_PER_FEATURE)


@dataclass(frozen=True, eq=False)
class ClassMoments:
    """The sufficient statistics of K classes in d features. Never changed in place.

    Attributes:
        labels: (K,), sorted.
        count: (K,), the sum of the weights.
        rows: (K,), the number of rows, whatever their weights.
        incomplete: (K,), the part of `count` whose rows had gaps.
        mean: (K, d).
        residue: (K, d), what rounding took from `mean`. It keeps merges exact far from zero.
        scatter: Σ w (x − mean)(x − mean)ᵀ.
        hash_sums: (K, 2, d), of the values' hashes and their squares, by which a removal
            recognises a constant column. NaN if unknown.
        error_bound: (K, d), on the error that removals have left in the scatter's diagonal.
        refinement: After a removal, the further digits that keep later ones right.
        few_rows: Those of the rows themselves that are known, for small `Moments` only.

    The last two are optional, and `replace` drops them, so they cannot outlive what they describe.
    """

    labels: np.ndarray
    count: np.ndarray
    rows: np.ndarray
    incomplete: np.ndarray
    mean: np.ndarray
    residue: np.ndarray
    scatter: Scatter
    hash_sums: np.ndarray
    error_bound: np.ndarray
    refinement: Refinement | None = field(default=None, init=False)
    few_rows: np.ndarray | None = field(default=None, init=False)

    @classmethod
    def empty(cls, labels: np.ndarray, width: int, structure: type[Scatter]) -> ClassMoments:
        """Classes without rows."""
        return cls._without_rows(labels, width, structure.zeros(len(labels), width))

    @classmethod
    def of(cls, batch: Batch, structure: type[Scatter]) -> ClassMoments | None:
        """A batch's moments, or None if a row that counts has a gap."""
        classes, width = len(batch.labels), batch.rows.width
        if not (batch.rows.length and classes):
            return cls.empty(batch.labels, width, structure)
        structure.check_size(classes, width, batch.steps - classes)
        matrices = structure.products(classes)
        sums = accumulate(batch.rows, batch.codes, classes, batch.weights, matrices)
        if sums is None:
            if batch.incomplete().any():
                return None
            raise InputError(TOO_LARGE)
        count = rows = sums.weight
        if batch.weights is not None:
            counted = (batch.weights > 0) * (1.0 if batch.presence is None else batch.presence)
            rows = class_counts(batch.codes, classes, counted)
        scatter, (mean, residue) = structure.of(batch, sums), exact_sum(sums.shift, sums.offset)
        none, exact = np.zeros(classes), np.zeros(mean.shape)
        return cls(batch.labels, count, rows, none, mean, residue, scatter, sums.hashes, exact)

    @classmethod
    def of_complete(cls, batch: Batch, structure: type[Scatter], remedy: str = "") -> ClassMoments:
        """A batch's moments. A gap is an error, which ends with `remedy`."""
        moments = cls.of(batch, structure)
        if moments is None:
            batch.refuse_gaps(remedy)
        return moments

    @classmethod
    def _without_rows(cls, labels: np.ndarray, width: int, scatter: Scatter) -> ClassMoments:
        count, rows, incomplete = np.zeros((3, len(labels)))
        mean, residue, error_bound = np.zeros((3, len(labels), width))
        hash_sums = np.zeros((len(labels), 2, width))
        return cls(labels, count, rows, incomplete, mean, residue, scatter, hash_sums, error_bound)

    @property
    def width(self) -> int:
        """The number of features."""
        return self.mean.shape[1]

    @property
    def structure(self) -> type[Scatter]:
        """How much of the scatter is kept."""
        return type(self.scatter)

    def with_refinement(self, refinement: Refinement | None) -> ClassMoments:
        """The same moments with this refinement."""
        return self._with("refinement", refinement)

    def with_rows(self, table: np.ndarray | None) -> ClassMoments:
        """The same moments, which know that these rows are among theirs."""
        return self._with("few_rows", table)

    def _with(self, name: str, value: object) -> ClassMoments:
        if value is getattr(self, name):
            return self
        result = object.__new__(ClassMoments)
        vars(result).update(vars(self), **{name: value})
        return result

    def __add__(self, other: ClassMoments) -> ClassMoments:
        """The moments of the rows of both."""
        if len(self.labels) != len(other.labels) or (self.labels != other.labels).any():
            labels, ours, theirs = union(self.labels, other.labels)
            return self.placed(labels, ours) + other.placed(labels, theirs)
        if self.refinement or other.refinement:
            with np.errstate(over="ignore", invalid="ignore"):
                return combined(self, other, 1)._if_finite()
        count = self.count + other.count
        share = other.count / np.where(count > 0, count, 1.0)
        gap = (other.mean - self.mean) + (other.residue - self.residue)
        # Step from the heavier mean, so that an empty or distant class costs no digits.
        heavier = (share > 0.5)[:, None]
        rest = self.count / np.where(count > 0, count, 1.0)
        step = np.where(
            heavier, other.residue - gap * rest[:, None], self.residue + gap * share[:, None]
        )
        mean, residue = exact_sum(np.where(heavier, other.mean, self.mean), step)
        with np.errstate(over="ignore", invalid="ignore"):
            scatter = (self.scatter + other.scatter).plus_outer(gap, self.count * share)
        return ClassMoments(
            self.labels,
            count,
            self.rows + other.rows,
            self.incomplete + other.incomplete,
            mean,
            residue,
            scatter,
            self.hash_sums + other.hash_sums,
            self.error_bound + other.error_bound,
        )._if_finite()

    def _if_finite(self) -> ClassMoments:
        if not np.isfinite(self.scatter.diagonal).all():
            raise InputError(TOO_LARGE)
        return self

    def faded(self, factor: float) -> ClassMoments:
        """The moments with every row's weight multiplied by `factor`."""
        if factor == 1:
            return self
        fading = ("count", "rows", "incomplete", "scatter", "hash_sums", "error_bound")
        return replace(self, **{name: getattr(self, name) * factor for name in fading})

    def kept_as(self, structure: type[Scatter]) -> ClassMoments:
        """The moments with their scatter in that structure, as far as it can turn into it."""
        scatter = self.scatter.kept_as(structure)
        return self if scatter is self.scatter else replace(self, scatter=scatter)

    def placed(self, labels: np.ndarray, where: np.ndarray) -> ClassMoments:
        """These classes at positions `where` among `labels`, the others without rows."""
        if np.array_equal(where, np.arange(len(labels))):
            return replace(self, labels=labels).with_refinement(self.refinement)
        self.scatter.check_size(len(labels), self.width)
        wider = self._without_rows(labels, self.width, self.scatter.placed(len(labels), where))
        for name in _PER_CLASS:
            getattr(wider, name)[where] = getattr(self, name)
        return wider.with_refinement(self.refinement and self.refinement.placed(len(labels), where))

    def only(self, kept: np.ndarray) -> ClassMoments:
        """The classes where `kept` is true. Under a shared scatter the others must be empty."""
        if kept.all():
            return self
        changes = {name: getattr(self, name)[kept] for name in ("labels", *_PER_CLASS)}
        fewer = replace(self, scatter=self.scatter.of_classes(kept), **changes)
        return fewer.with_refinement(self.refinement and self.refinement.only(kept))

    def of_columns(self, columns: np.ndarray | list[int]) -> ClassMoments:
        """The moments of these columns, in this order. Column −1 is one of zeros."""
        self.scatter.check_size(len(self.labels), len(columns))
        known, scatter = np.asarray(columns) >= 0, self.scatter.of_columns(columns)
        scatter.clear(np.broadcast_to(~known, scatter.diagonal.shape))
        changes: dict[str, Any] = {
            name: np.where(known, getattr(self, name)[..., columns], 0.0) for name in _PER_FEATURE
        }
        refinement = self.refinement and self.refinement.of_columns(columns)
        return replace(self, scatter=scatter, **changes).with_refinement(refinement)

    def saved(self) -> Record:
        """The moments' record."""
        return {
            "labels": self.labels,
            "count": self.count,
            "rows": self.rows,
            "incomplete": self.incomplete,
            "mean": self.mean,
            "residue": self.residue,
            **self.scatter.saved(),
            "hash_sums": self.hash_sums,
            "error_bound": self.error_bound,
            "refinement": self.refinement and self.refinement.saved(),
        }

    @classmethod
    def restored(cls, record: Record) -> ClassMoments:
        """The inverse of `saved`."""
        structure, (classes, width) = SCATTERS[record["structure"]], record["mean"].shape
        structure.check_size(classes, width)
        labels, hash_sums = record["labels"], record["hash_sums"]
        require(width and np.array_equal(encode(labels)[1], np.arange(classes)), "labels")
        require((hash_sums.dtype, hash_sums.shape) == (float, (classes, 2, width)), "hash_sums")
        scatter = structure.restored(record, classes, width)
        moments = cls(
            labels,
            numbers(record, "count", (classes,), least=0),
            numbers(record, "rows", (classes,), least=0),
            numbers(record, "incomplete", (classes,), least=0),
            numbers(record, "mean", (classes, width)),
            numbers(record, "residue", (classes, width)),
            scatter,
            hash_sums,
            numbers(record, "error_bound", (classes, width), least=0),
        )
        finer = record.get("refinement")
        return moments.with_refinement(Refinement.restored(finer, moments) if finer else None)

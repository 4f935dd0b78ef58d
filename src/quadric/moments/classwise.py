"""Count, mean and scatter per class: taking them from rows, and merging them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from quadric.data.labels import union
from quadric.data.rows import Rows
from quadric.errors import InputError
from quadric.limits import Form, check_size, scatter_shape
from quadric.passes.accumulate import accumulate

TOO_LARGE = "The values are too large: their squares overflow. Rescale them."

PER_CLASS = ("count", "rows", "incomplete", "mean", "residue", "marks", "noise")
"""The arrays of `ClassMoments`, besides the scatter, whose first axis is the class."""


@dataclass(frozen=True, eq=False)
class ClassMoments:
    """The sufficient statistics of K classes in d features. Never changed in place.

    Attributes:
        labels: (K,), sorted.
        form: Whether `scatter` is (K, d, d), pooled into (1, d, d), or diagonal, (K, d).
        count: (K,), the sum of the weights.
        rows: (K,), the number of rows, whatever their weights.
        incomplete: (K,), the part of `count` whose rows had gaps.
        mean: (K, d).
        residue: (K, d), what rounding took from `mean`. It keeps merges exact far from zero.
        scatter: Σ w (x − mean)(x − mean)ᵀ.
        marks: (K, 2, d), hash sums by which a removal recognises a constant column.
        noise: (K, d), a bound on the error that removals have left in the scatter's diagonal.
    """

    labels: np.ndarray
    form: Form
    count: np.ndarray
    rows: np.ndarray
    incomplete: np.ndarray
    mean: np.ndarray
    residue: np.ndarray
    scatter: np.ndarray
    marks: np.ndarray
    noise: np.ndarray

    @classmethod
    def empty(cls, labels: np.ndarray, width: int, form: Form) -> ClassMoments:
        """Classes without rows."""
        classes = len(labels)
        check_size(form, classes, width)
        count, rows, incomplete = np.zeros((3, classes))
        mean, residue, noise = np.zeros((3, classes, width))
        scatter, marks = (
            np.zeros(scatter_shape(form, classes, width)),
            np.zeros((classes, 2, width)),
        )
        return cls(labels, form, count, rows, incomplete, mean, residue, scatter, marks, noise)

    @classmethod
    def of(
        cls,
        rows: Rows,
        labels: np.ndarray,
        codes: np.ndarray,
        weights: np.ndarray | None,
        form: Form,
    ) -> ClassMoments | None:
        """The moments of rows of classes `labels[codes]`, or None if they are not finite."""
        check_size(form, len(labels), rows.width)
        if not (rows.length and len(labels)):
            return cls.empty(labels, rows.width, form)
        sums = accumulate(rows, codes, len(labels), weights, form)
        if sums is None:
            return None
        count, shift, offset, scatter, marks = sums
        add_outer(scatter, form, offset, -count)
        mean, residue = exact_sum(shift, offset)
        none, noise = np.zeros(len(count)), np.zeros(mean.shape)
        return cls(labels, form, count, count, none, mean, residue, scatter, marks, noise)

    @property
    def width(self) -> int:
        """The number of features."""
        return self.mean.shape[1]

    @property
    def diagonal(self) -> np.ndarray:
        """The scatter's diagonals: (K, d), or (1, d) if it is shared."""
        return self.scatter if self.form == "diagonal" else self.scatter.diagonal(0, 1, 2)

    def __add__(self, other: ClassMoments) -> ClassMoments:
        """The moments of the rows of both. A full scatter is pooled to meet a shared one."""
        if self.form != other.form:
            return self.pooled() + other.pooled()
        if len(self.labels) != len(other.labels) or (self.labels != other.labels).any():
            labels, ours, theirs = union(self.labels, other.labels)
            return self.placed(labels, ours) + other.placed(labels, theirs)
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
            scatter = self.scatter + other.scatter
            add_outer(scatter, self.form, gap, self.count * share)
        if not np.isfinite(scatter if self.form == "diagonal" else scatter.diagonal(0, 1, 2)).all():
            raise InputError(TOO_LARGE)
        return ClassMoments(
            self.labels,
            self.form,
            count,
            self.rows + other.rows,
            self.incomplete + other.incomplete,
            mean,
            residue,
            scatter,
            self.marks + other.marks,
            self.noise + other.noise,
        )

    def faded(self, factor: float) -> ClassMoments:
        """The moments with every row's weight multiplied by `factor`."""
        if factor == 1:
            return self
        fading = ("count", "rows", "incomplete", "scatter", "marks", "noise")
        return replace(self, **{name: getattr(self, name) * factor for name in fading})

    def pooled(self) -> ClassMoments:
        """The moments with a full scatter summed over the classes."""
        if self.form != "full":
            return self
        return replace(self, form="shared", scatter=self.scatter.sum(axis=0, keepdims=True))

    def placed(self, labels: np.ndarray, where: np.ndarray) -> ClassMoments:
        """These classes at positions `where` among `labels`, the others without rows."""
        if np.array_equal(where, np.arange(len(labels))):
            return replace(self, labels=labels)
        wider = ClassMoments.empty(labels, self.width, self.form)
        for name in PER_CLASS:
            getattr(wider, name)[where] = getattr(self, name)
        wider.scatter[0 if self.form == "shared" else where] = self.scatter
        return wider

    def only(self, kept: np.ndarray) -> ClassMoments:
        """The classes where `kept` is true. Under a shared scatter the others must be empty."""
        if kept.all():
            return self
        names = ("labels", *PER_CLASS, *(() if self.form == "shared" else ("scatter",)))
        return replace(self, **{name: getattr(self, name)[kept] for name in names})

    def reordered(self, columns: list[int]) -> ClassMoments:
        """The moments of these columns, in this order."""
        scatter = self.scatter[..., columns]
        names = ("mean", "residue", "marks", "noise")
        changes = {name: getattr(self, name)[..., columns] for name in names}
        return replace(
            self, scatter=scatter if self.form == "diagonal" else scatter[:, columns], **changes
        )


def add_outer(scatter: np.ndarray, form: Form, vectors: np.ndarray, weights: np.ndarray) -> None:
    """Add each class's weight × v vᵀ to a scatter of that form. The weights share one sign."""
    scaled = vectors * np.sqrt(np.abs(weights))[:, None]
    combine = np.subtract if weights.sum() < 0 else np.add
    if form == "diagonal":
        combine(scatter, scaled * scaled, out=scatter)
    elif form == "shared":
        combine(scatter, scaled.T @ scaled, out=scatter)
    else:
        for chosen in class_parts(0, len(vectors), vectors.shape[1]):
            part, target = scaled[chosen], scatter[chosen]
            combine(target, part[:, :, None] * part[:, None, :], out=target)


def class_parts(start: int, stop: int, width: int) -> list[slice]:
    """Some classes, a few at a time, so that temporary matrices take bounded memory."""
    step = max(1, (1 << 18) // max(width, 1) ** 2)
    return [slice(first, min(first + step, stop)) for first in range(start, stop, step)]


def exact_sum(base: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """base + step, and what rounding took from it."""
    total = base + step
    return total, step - (total - base)

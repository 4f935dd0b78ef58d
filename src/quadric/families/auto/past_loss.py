"""What the blend keeps of rows that are no longer at hand."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from quadric.data.labels import locate, union
from quadric.saved import Record, numbers, require

TAILS = (2.0, 8.0, 1024.0)  # powers of two, so that squaring gives the probabilities
MOST_ROWS = 3000
"""The blend stands on at most this many rows."""
MOST_BIASED_CLASSES = 256
"""With more classes than this, each has too few rows in the sample for a bias of its own."""


@dataclass(frozen=True, eq=False)
class PastLoss:
    """The blend's loss on earlier rows, to second order, for each tail. False if there are none.

    The loss at θ is about level + slope·θ + θ·curvature·θ/2, where θ holds the members' weights
    times their `margins`, and then the biases of `labels`. Losses add, so they merge.

    Attributes:
        fits: (E,), each member's mean log density for a row's own class.
        support: The number of sampled rows behind the loss.
        rows: The number of the model's rows that those stood for.
    """

    labels: np.ndarray
    margins: np.ndarray
    fits: np.ndarray
    level: np.ndarray
    slope: np.ndarray
    curvature: np.ndarray
    support: float
    rows: float

    @classmethod
    def none(cls, members: int) -> PastLoss:
        """The loss on no rows."""
        shapes = (len(TAILS),), (len(TAILS), members), (len(TAILS), members, members)
        level, slope, curvature = map(np.zeros, shapes)
        return cls(np.empty(0), np.zeros(members), np.zeros(members), level, slope, curvature, 0, 0)

    def saved(self) -> Record:
        """The loss's record."""
        return {
            "labels": self.labels,
            "margins": self.margins,
            "fits": self.fits,
            "level": self.level,
            "slope": self.slope,
            "curvature": self.curvature,
            "support": self.support,
            "rows": self.rows,
        }

    @classmethod
    def restored(cls, record: Record, members: int) -> PastLoss:
        """The inverse of `saved`."""
        labels = record["labels"]
        require(labels.ndim == 1 and len(labels) <= MOST_BIASED_CLASSES, "labels")
        size, tails = members + len(labels), len(TAILS)
        return cls(
            labels,
            numbers(record, "margins", (members,), least=1e-300),
            numbers(record, "fits", (members,)),
            numbers(record, "level", (tails,)),
            numbers(record, "slope", (tails, size)),
            numbers(record, "curvature", (tails, size, size)),
            numbers(record, "support", (), least=0),
            numbers(record, "rows", (), least=0),
        )

    def __bool__(self) -> bool:
        return bool(self.margins.any())

    def over(self, labels: np.ndarray) -> PastLoss:
        """The same loss with a bias for each of `labels`, if those are few enough."""
        labels = labels if len(labels) <= MOST_BIASED_CLASSES else labels[:0]
        members, where = len(self.margins), locate(labels, self.labels)
        source = np.concatenate([np.arange(members), where + members])
        known = np.concatenate([np.ones(members), (where >= 0) * 1.0])
        curvature = self.curvature[:, source][:, :, source] * (known[:, None] * known)
        return replace(
            self, labels=labels, slope=self.slope[:, source] * known, curvature=curvature
        )

    def counting(self, share: float) -> PastLoss:
        """The loss multiplied by `share`."""
        names = ("level", "slope", "curvature", "support")
        return replace(self, **{name: getattr(self, name) * share for name in names})

    def faded(self, factor: float) -> PastLoss:
        """The loss of rows whose weights have been multiplied by `factor`."""
        return replace(self.counting(factor), rows=self.rows * factor)

    def __add__(self, other: PastLoss) -> PastLoss:
        if not (self and other):
            return self or other
        labels, rows = union(self.labels, other.labels)[0], self.rows + other.rows
        ours, theirs = (
            each.over(labels).counting(fair_share(each.support, each.rows, rows))
            for each in (self, other)
        )
        support = ours.support + theirs.support
        share = theirs.support / max(support, 1e-300)
        margins = ours.margins + (theirs.margins - ours.margins) * share
        fits = ours.fits + (theirs.fits - ours.fits) * share
        sums = {n: getattr(ours, n) + getattr(theirs, n) for n in ("level", "slope", "curvature")}
        return PastLoss(ours.labels, margins, fits, support=support, rows=rows, **sums)


def fair_share(support: float, rows: float, all_rows: float) -> float:
    """What a sample's loss is multiplied by, to count no more than the rows it stands for."""
    return min(1.0, MOST_ROWS * rows / max(all_rows * support, 1e-300))

"""What the blend keeps of rows that are no longer at hand."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace

import numpy as np

from quadric.data.labels import locate, union
from quadric.families.auto.cross_entropy import HeldOut
from quadric.saved import Record, numbers, require

TAILS = (2.0, 8.0, 1024.0)  # powers of two, so that squaring gives the probabilities
MOST_BIASED_CLASSES = 256
"""With more classes than this, each has too few rows in the sample for a bias of its own."""

_COUNTS = ("weight", "observations", "filled")
_SUMS = ("scored", "level", "slope", "curvature")


@dataclass(frozen=True, eq=False)
class PastLoss:
    """The blend's loss on earlier rows, to second order, for each tail, and a count of those rows.

    The loss at θ is about level + slope·θ + θ·curvature·θ/2, where θ holds the members' weights
    times their `margins`, and then the biases of `labels`. Losses add, so they merge.

    Attributes:
        weight: (K,), the total weight of each class's rows.
        observations: (K,), how many independent observations those are.
        filled: (K,), the same, each counted by the share of its cells that have a value.
        scored: (K,), how many observations the loss is worth.
        maturity: From 0 to 1, how settled the members were when they scored the rows.
        fits: (E,), each member's mean log density for a row's own class.
    """

    labels: np.ndarray
    weight: np.ndarray
    observations: np.ndarray
    filled: np.ndarray
    scored: np.ndarray
    maturity: float
    margins: np.ndarray
    fits: np.ndarray
    level: np.ndarray
    slope: np.ndarray
    curvature: np.ndarray

    @classmethod
    def none(cls, members: int, tails: int = len(TAILS)) -> PastLoss:
        """The loss on no rows."""
        arrays = {name: np.zeros(shape) for name, shape in _shapes(members, 0, tails).items()}
        return cls(labels=np.empty(0), maturity=1.0, **arrays)

    def saved(self) -> Record:
        """The loss's record."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def restored(cls, record: Record, members: int, tails: int = len(TAILS)) -> PastLoss:
        """The inverse of `saved`."""
        labels, signed = record["labels"], ("fits", "level", "slope", "curvature")
        require(labels.ndim == 1, "labels")
        arrays = {
            name: numbers(record, name, shape, least=-np.inf if name in signed else 0)
            for name, shape in _shapes(members, len(labels), tails).items()
        }
        require(arrays["margins"].all() or not arrays["scored"].any(), "margins")
        return cls(labels=labels, maturity=numbers(record, "maturity", (), least=0), **arrays)

    @property
    def units(self) -> np.ndarray:
        """(K,), the mean weight of an observation."""
        known = (self.weight > 0) & (self.observations > 0)
        return np.divide(self.weight, self.observations, out=np.ones(len(known)), where=known)

    @property
    def filled_share(self) -> float:
        """The share of the cells that had a value."""
        return float(self.filled.sum() / max(self.observations.sum(), 1e-300))

    def over(self, labels: np.ndarray) -> PastLoss:
        """The same loss for these classes."""
        members, where = len(self.margins), locate(labels, self.labels)
        per_class = {n: np.append(getattr(self, n), 0)[where] for n in (*_COUNTS, "scored")}
        biases = np.where(_bias_count(len(self.labels)), where[: _bias_count(len(labels))], -1)
        source = np.concatenate([np.arange(members), biases + members])
        known = np.concatenate([np.ones(members), (biases >= 0) * 1.0])
        slope = self.slope[:, source] * known
        curvature = self.curvature[:, source][:, :, source] * (known[:, None] * known)
        return replace(self, labels=labels, slope=slope, curvature=curvature, **per_class)

    def counting(self, share: float) -> PastLoss:
        """The loss multiplied by `share`."""
        return replace(self, **{name: getattr(self, name) * share for name in _SUMS})

    def faded(self, factor: float) -> PastLoss:
        """The loss of rows whose weights have been multiplied by `factor`."""
        counts = {name: getattr(self, name) * factor for name in _COUNTS}
        return replace(self.counting(factor), **counts)

    def share_met(self, observations: np.ndarray) -> float:
        """The share of these (K,) that lies in classes which its rows were scored against."""
        return float(observations[self.weight > 0].sum() / max(observations.sum(), 1e-300))

    def matured(self, maturity: float) -> PastLoss:
        """The loss discounted by how much the members have settled since they scored its rows."""
        return replace(self.counting(min(self.maturity / maturity, 1)), maturity=maturity)

    def with_means_of(self, rows: HeldOut) -> PastLoss:
        """With these rows in `scored`, `margins` and `fits`, but not yet in the loss."""
        if not len(rows.truth):
            return self
        scored = self.scored + rows.class_totals(len(self.labels))
        new = rows.weights.sum() / scored.sum()
        margins = self.margins + (rows.margins() - self.margins) * new
        fits = self.fits + (rows.fits() - self.fits) * new
        return replace(self, scored=scored, margins=margins, fits=fits)

    def __add__(self, other: PastLoss) -> PastLoss:
        if not (len(self.labels) and len(other.labels)):
            return self if len(self.labels) else other
        labels = union(self.labels, other.labels)[0]
        ours, theirs = self.over(labels), other.over(labels)
        observations = ours.observations + theirs.observations
        ours, theirs = (each.counting(each.share_met(observations)) for each in (ours, theirs))
        share = theirs.scored.sum() / max(ours.scored.sum() + theirs.scored.sum(), 1e-300)
        sums = {name: getattr(ours, name) + getattr(theirs, name) for name in _COUNTS + _SUMS}
        means = {
            name: getattr(ours, name) * (1 - share) + getattr(theirs, name) * share
            for name in ("maturity", "margins", "fits")
        }
        return PastLoss(labels=labels, **sums, **means)


def _bias_count(classes: int) -> int:
    return classes if classes <= MOST_BIASED_CLASSES else 0


def _shapes(members: int, classes: int, tails: int) -> dict[str, tuple[int, ...]]:
    size = members + _bias_count(classes)
    return dict.fromkeys((*_COUNTS, "scored"), (classes,)) | {
        "margins": (members,),
        "fits": (members,),
        "level": (tails,),
        "slope": (tails, size),
        "curvature": (tails, size, size),
    }

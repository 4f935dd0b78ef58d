"""Probabilities for training rows from models that did not see them, and the error they show."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quadric.data.batch import Batch
from quadric.data.rows import Rows
from quadric.errors import InputError, listed
from quadric.estimation.copies import Observations, distinct
from quadric.families.folds import (
    by_folds,
    fold_count,
    folds_of_groups,
    folds_of_rows,
    gaps_flatter,
    group_numbers,
    has_groups,
)
from quadric.model import Model
from quadric.moments import ClassMoments
from quadric.moments.removal import PrecisionLost, subtract
from quadric.moments.sample import Sample, identities, presence_of

_MOST_PROBABILITIES = 1 << 22
_MOST_CONFUSED = 1000  # classes
_REFITTING_WORK = 1e9  # multiplications that are spent on holding groups out one by one
_HARMLESS_COPIES = 0.02  # as a share of the weight


class Performance(NamedTuple):
    """Held-out error and log-loss, from that many rows; `sampled` if there were more.

    `groups` is the number of groups that were held out whole, if the rows had any.
    `confusion` is the weight of each true class (K) by its prediction (K), of all the rows.
    Both force a decision. With a reject threshold, a share of the rows is `undecided`, and the
    others have the `decided_error`.
    """

    error: float
    log_loss: float
    rows: int
    sampled: bool
    groups: int | None
    confusion: np.ndarray | None
    undecided: float | None = None
    decided_error: float | None = None


class Scored(NamedTuple):
    """Training rows, their held-out probabilities (n, K), and the weight each stands for (n,).

    They are `sampled` if there were more.
    """

    batch: Batch
    probabilities: np.ndarray
    weights: np.ndarray
    sampled: bool

    def choices(self, model: Model) -> np.ndarray:
        """Each row's class, if the model had to decide."""
        return replace(model.rule, reject=None).decide(self.probabilities.T)

    def wrong(self, model: Model) -> np.ndarray:
        """Which of those choices are wrong."""
        return self.choices(model) != self.batch.codes

    def confusion(self, model: Model) -> np.ndarray | None:
        """(K, K), true × chosen; None if that is too large."""
        if (classes := len(model.labels)) > _MOST_CONFUSED:
            return None
        counts = np.zeros((classes, classes))
        np.add.at(counts, (self.batch.codes, self.choices(model)), self.weights)
        return counts

    def under_reject(self, model: Model) -> tuple[float | None, float | None]:
        """The share of the rows that is undecided, and the error of any others."""
        if not model.rule.reject:
            return None, None
        decided = self.weights * (model.rule.decide(self.probabilities.T) < len(model.labels))
        error = float(np.average(self.wrong(model), weights=decided)) if decided.any() else None
        return float(1 - decided.sum() / self.weights.sum()), error

    def trials(self, model: Model) -> float:
        """How many independent rows would give an error as precise as theirs."""
        shares = self.weights / self.weights.sum()
        batch, place = distinct(self.batch)
        rows = Observations.of(batch, 1 / model.scaled.weight_scale)
        by_row = 1 / (np.bincount(place, shares) ** 2 @ (rows.removed / batch.row_weights()))
        if not has_groups(self.batch):
            return float(by_row)
        wrong, group = self.wrong(model), group_numbers(self.batch)
        error, groups = shares @ wrong, group.max() + 1
        variance = np.sum(np.bincount(group, shares * (wrong - error)) ** 2) * groups / (groups - 1)
        return float(min(by_row, error * (1 - error) / variance if variance > 1e-20 else groups))


def leave_one_out(model: Model, batch: Batch) -> np.ndarray:
    """Rows × classes: the probabilities of some or all of the model's training rows.

    Rows in groups are scored by fits to the batch's other groups.
    """
    kept = _checked(model, model.aside.screen.kept(batch)).among(model.labels).aged(model.fading)
    if has_groups(kept):
        return _by_groups(model, kept)
    if gaps_flatter(model.scaled) and not _is_all(model, kept):
        raise InputError(
            "With gaps in so many columns, rows are held out by fitting again without them. "
            "Give leave_one_out all the rows that the model was fitted on."
        )
    return _with_outliers(model, kept, _row_by_row(model, kept))


def held_out(model: Model, batch: Batch) -> np.ndarray:
    """`leave_one_out` with each row's copies out too, for rows as aged and coded as the model's."""
    kept = model.aside.screen.kept(batch)
    if has_groups(kept):
        return _by_groups(model, kept)
    return _with_outliers(model, kept, _without_copies(model, kept))


def held_out_part(model: Model, part: Batch) -> np.ndarray:
    """`held_out` for some of many rows. The sample joins them, as they may be of one class."""
    assert model.sample is not None
    others = np.flatnonzero(~np.isin(identities(model.sample), identities(part)))
    return held_out(model, joined([part, model.sample.taken(others)], model))[: part.rows.length]


def joined(batches: Sequence[Batch], model: Model) -> Batch:
    """Batches of the model's columns and classes, as one."""
    array = np.concatenate([batch.rows.array for batch in batches])
    groups = [batch.groups for batch in batches if batch.groups is not None]
    weights = presence = None
    if any(batch.weights is not None for batch in batches):
        weights = np.concatenate([batch.row_weights() for batch in batches])
    if model.fading < 1:
        presence = np.concatenate([*map(presence_of, batches)])
    return Batch(
        Rows(array.shape, array, names=model.schema.names, levels=model.schema.levels),
        model.labels,
        np.concatenate([batch.codes for batch in batches]),
        weights,
        presence=presence,
        groups=np.concatenate(groups) if groups else None,
    )


def flattery(model: Model) -> list[str]:
    """A note if holding the training rows out of the fit does not make them new to the model."""
    note = (
        "The columns were selected on these rows, so these figures flatter the model. "
        "The error that fit prints holds the selection out too."
    )
    return [note] * model.schema.selected


def lone_classes(model: Model) -> list[str]:
    """A note on the classes that holding one row out leaves empty."""
    if not len(lone := model.labels[model.moments.rows == 1]):
        return []
    return [
        f"These classes have one row, which cannot be right when it is held out: {listed(lone)}. "
        "That raises the error, and the log-loss far more."
    ]


def scored(model: Model, sample: Sample) -> Scored:
    """A sample of the training rows, held out and weighted back to the classes' frequencies."""
    batch, classes = sample.batch.among(model.labels), len(model.labels)
    if not sample.whole:
        batch = model.family.to_judge(model, batch)
    step = -(-batch.rows.length * classes // _MOST_PROBABILITIES)
    batch = batch.taken(np.arange(0, batch.rows.length, step)) if step > 1 else batch
    totals = np.bincount(batch.codes, batch.row_weights(), classes)
    weights = batch.row_weights() * (model.moments.count / np.where(totals, totals, 1))[batch.codes]
    return Scored(batch, held_out(model, batch), weights, step > 1 or not sample.whole)


def performance(model: Model) -> Performance | None:
    """The model's held-out error on its sample."""
    if not model.statistics.sample:
        return None
    batch, probabilities, weights, sampled = found = scored(model, model.statistics.sample)
    loss = -np.log(np.maximum(probabilities[np.arange(len(weights)), batch.codes], 1e-15))
    rows = len(weights) if sampled else round(model.moments.rows.sum())
    groups = int(group_numbers(batch).max()) + 1 if has_groups(batch) else None
    error, log_loss = np.average([found.wrong(model), loss], axis=1, weights=weights)
    figures = float(error), float(log_loss), rows, sampled, groups, found.confusion(model)
    return Performance(*figures, *found.under_reject(model))


def _with_outliers(model: Model, kept: Batch, found: np.ndarray) -> np.ndarray:
    """The rows that a robust fit set aside were never in it, and are scored as new ones."""
    if model.aside.outliers and len(aside := np.flatnonzero(kept.row_weights() == 0)):
        found[aside] = model.rule.probabilities(kept.taken(aside).rows)
    return found


def _without_copies(model: Model, batch: Batch) -> np.ndarray:
    if model.family.leaves_copies_in:
        rows = Observations.of(distinct(batch)[0], one := 1 / model.scaled.weight_scale)
        if np.maximum(rows.removed - one, 0).sum() > _HARMLESS_COPIES * rows.removed.sum():
            return _by_refits(model, batch)
    return _row_by_row(model, batch)


def _row_by_row(model: Model, batch: Batch) -> np.ndarray:
    if gaps_flatter(model.scaled):
        return _by_refits(model, batch)
    unseen = model.frequencies.without_lone_levels(batch)
    return model.settled_family.held_out(model, unseen, whole=_is_all(model, batch))


def _by_refits(model: Model, batch: Batch) -> np.ndarray:
    once, place = distinct(batch)
    rows = Observations.of(once, 1 / model.scaled.weight_scale)
    return by_folds(model, rows, folds_of_rows(model, once, _folds(model, once)))[place]


def _by_groups(model: Model, batch: Batch) -> np.ndarray:
    fold = folds_of_groups(batch, _folds(model, batch))
    if not fold.any():
        raise InputError(
            "All the rows are in one group, so none can be held out. "
            "Give the column that names the specimens or subjects, or no groups."
        )
    rows = Observations(batch, batch.row_weights(), np.ones(len(model.labels)))
    return by_folds(model, rows, fold)


def _folds(model: Model, batch: Batch) -> int:
    """As many as are cheap."""
    classes, width, least = len(model.labels), model.scaled.width, fold_count(model.scaled)
    if model.moments.incomplete.any():  # each refit takes EM
        return least
    inner = min(width, model.moments.scatter.rank)
    work = classes * inner**3 + batch.rows.length * (width * inner + 1000)
    return int(np.clip(_REFITTING_WORK / work, least, model.family.most_refits))


def _is_all(model: Model, batch: Batch) -> bool:
    counts = np.bincount(batch.codes, batch.weights, len(model.labels))
    return np.allclose(counts, model.moments.count, rtol=1e-9, atol=0)


def _checked(model: Model, batch: Batch) -> Batch:
    """The batch, unless its rows are plainly not among those that the model learned."""
    if model.given:
        raise InputError(
            "This model's parameters were given, so no row is in it. Use predict_proba."
        )
    moments = ClassMoments.of(model.encoding.batch(batch), model.moments.structure)
    if moments is not None and model.fading == 1 and not model.moments.incomplete.any():
        try:
            subtract(model.moments, moments)
        except PrecisionLost:
            pass
        except InputError:
            raise InputError(
                "leave_one_out needs rows, labels and weights that the model was fitted on. "
                "For other rows, use predict_proba."
            ) from None
    return batch

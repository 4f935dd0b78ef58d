"""Probabilities for training rows from models that did not see them, and the error they show."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quadric.data.batch import Batch
from quadric.errors import InputError
from quadric.model import Model
from quadric.moments import ClassMoments
from quadric.moments.removal import PrecisionLost, subtract


class Performance(NamedTuple):
    """Held-out error and log-loss, from that many rows; `sampled` if there were more."""

    error: float
    log_loss: float
    rows: int
    sampled: bool


def leave_one_out(model: Model, batch: Batch) -> np.ndarray:
    """Rows × classes: the probabilities of some or all of the model's training rows."""
    batch = _checked(model, batch).among(model.labels).aged(model.fading)
    return _held_out(model, batch)


def performance(model: Model) -> Performance | None:
    """The model's held-out error on its sample, weighted back to the classes' frequencies."""
    if model.sample is None:
        return None
    batch, classes = model.sample, len(model.labels)
    step = -(-batch.rows.length * classes // (1 << 22))
    batch = batch.taken(np.arange(0, batch.rows.length, step)) if step > 1 else batch
    probabilities = _held_out(model, batch)
    totals = np.bincount(batch.codes, batch.row_weights(), classes)
    weights = batch.row_weights() * (model.moments.count / np.where(totals, totals, 1))[batch.codes]
    wrong = replace(model.rule, reject=None).decide(probabilities.T) != batch.codes
    loss = -np.log(np.maximum(probabilities[np.arange(len(wrong)), batch.codes], 1e-15))
    sampled = step > 1 or not model.statistics.sample.whole
    rows = batch.rows.length if sampled else round(model.moments.rows.sum())
    error, log_loss = np.average([wrong, loss], axis=1, weights=weights)
    return Performance(float(error), float(log_loss), rows, sampled)


def _held_out(model: Model, batch: Batch) -> np.ndarray:
    unseen = model.frequencies.without_lone_levels(batch)
    return model.family.held_out(model, unseen, whole=_is_all(model, batch))


def _is_all(model: Model, batch: Batch) -> bool:
    counts = np.bincount(batch.codes, batch.weights, len(model.labels))
    return np.allclose(counts, model.moments.count, rtol=1e-9, atol=0)


def _checked(model: Model, batch: Batch) -> Batch:
    """The batch, unless its rows are plainly not among those that the model learned."""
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

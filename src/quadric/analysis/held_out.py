"""Probabilities for training rows from models that did not see them, and the error they show."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from quadric.data.batch import Batch
from quadric.data.device import HOST
from quadric.data.rows import as_rows
from quadric.errors import InputError
from quadric.estimation.left_out import Downdate, LeftOut, of_naive, of_nearest
from quadric.estimation.scaled import ScaledMoments
from quadric.families.auto.blend import learn
from quadric.families.auto.members import default_blend, inside_out
from quadric.families.estimate import estimate
from quadric.model import Classifier
from quadric.moments import ClassMoments
from quadric.moments.removal import PrecisionLost, subtract
from quadric.passes import normalise
from quadric.passes.threads import over_spans

_REFITTED_ROWS = 600  # up to here the default model is refitted whole, fold by fold
_BLEND_FOLDS = 5


class Performance(NamedTuple):
    """Held-out error and log-loss, from that many rows; `sampled` if there were more."""

    error: float
    log_loss: float
    rows: int
    sampled: bool


def leave_one_out(model: Classifier, batch: Batch) -> np.ndarray:
    """Rows × classes: the probabilities of some or all of the model's training rows."""
    batch = model.among_classes(_checked(model, batch)).aged(model.settings.fading)
    return _held_out(model, batch, whole=_is_all(model, batch))


def performance(model: Classifier) -> Performance | None:
    """The model's held-out error on its sample, weighted back to the classes' frequencies."""
    if model.sample is None:
        return None
    batch, classes = model.among_classes(model.sample.batch), len(model.labels)
    step = -(-batch.rows.length * classes // (1 << 22))
    batch = batch.taken(np.arange(0, batch.rows.length, step)) if step > 1 else batch
    probabilities = _held_out(model, batch, whole=_is_all(model, batch))
    totals = np.bincount(batch.codes, batch.row_weights(), classes)
    weights = batch.row_weights() * (model.moments.count / np.where(totals, totals, 1))[batch.codes]
    wrong = replace(model.rule, reject=None).decide(probabilities.T) != batch.codes
    loss = -np.log(np.maximum(probabilities[np.arange(len(wrong)), batch.codes], 1e-15))
    sampled = step > 1 or not model.sample.whole
    rows = batch.rows.length if sampled else round(model.moments.rows.sum())
    error, log_loss = np.average([wrong, loss], axis=1, weights=weights)
    return Performance(float(error), float(log_loss), rows, sampled)


def _is_all(model: Classifier, batch: Batch) -> bool:
    counts = np.bincount(batch.codes, batch.weights, len(model.labels))
    return np.allclose(counts, model.moments.count, rtol=1e-9, atol=0)


def _checked(model: Classifier, batch: Batch) -> Batch:
    """The batch, unless its rows are plainly not among those that the model learned."""
    moments = batch.moments(model.moments.form)
    if moments is not None and model.settings.fading == 1 and not model.moments.incomplete.any():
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


def _held_out(model: Classifier, batch: Batch, whole: bool) -> np.ndarray:
    if model.settings.kind != "auto":
        return _in_closed_form(model, batch, whole)
    if whole and batch.rows.length <= _REFITTED_ROWS:
        return _by_folds(model, batch)
    return _cross_fitted(model, batch)


def _left(model: Classifier, batch: Batch, span: slice) -> LeftOut:
    weights = np.minimum(batch.row_weights(span) * model.pooled.weight_scale, 1)
    return LeftOut(batch.rows.on_host(span.start, span.stop), batch.codes[span], weights)


def _probabilities(model: Classifier, scores: np.ndarray, left: LeftOut, tail: float) -> np.ndarray:
    """Rows × classes from log densities. A class's only row leaves no class to belong to."""
    with np.errstate(divide="ignore"):
        scores = scores + np.log(model.priors)[:, None]
    alone = (left.stretch(model.pooled.count) == 0) & (np.count_nonzero(model.priors) > 1)
    scores[left.codes[alone], alone] = -np.inf
    return normalise.probabilities(scores, HOST, 0, tail).T


def _in_closed_form(model: Classifier, batch: Batch, whole: bool) -> np.ndarray:
    pooled, kind, length = model.pooled, model.settings.kind, batch.rows.length
    fitted = model.estimate
    closed_form: Callable[[LeftOut], tuple[np.ndarray, np.ndarray]]
    if fitted.mixture is None:
        closed_form = partial(of_naive if kind == "naive" else of_nearest, fitted, pooled)
    else:
        shape = fitted.mixture, fitted.strength, fitted.extra_dof
        closed_form = Downdate(pooled, *shape, fitted.gaussians)
    result = np.empty((length, len(model.labels)))
    step = max(256, (1 << 15) // max(len(model.labels), batch.rows.width // 4))

    def fill(start: int, stop: int) -> None:
        for first in range(start, stop, step):
            span = slice(first, min(first + step, stop))
            left = _left(model, batch, span)
            scores, refit = closed_form(left)
            refit &= ~np.isnan(left.rows).any(axis=1) if refit.any() else False
            for at in np.flatnonzero(refit).tolist():
                rest = _without_row(model, batch, first + at, whole)
                densities = estimate(model.settings, ScaledMoments(rest)).densities
                scores[:, at] = densities.log_density(left.rows[at : at + 1])[:, 0]
            result[span] = _probabilities(model, scores, left, np.inf)

    over_spans(fill, length, length * (fitted.gaussians.distances.work + 50 * len(model.labels)))
    return result


def _without_row(model: Classifier, batch: Batch, row: int, whole: bool) -> ClassMoments:
    form, removed = (
        model.moments.form,
        min(batch.row_weights(slice(row, row + 1))[0], 1 / model.pooled.weight_scale),
    )
    one = replace(batch.taken(np.array([row])), weights=np.array([removed]))
    try:
        return subtract(model.moments, one.complete_moments(form, ""))
    except InputError:
        weights = batch.row_weights().copy()
        weights[row] -= removed
        rest = replace(batch, weights=weights).moments(form) if whole else None
        return rest or model.moments


def _by_folds(model: Classifier, batch: Batch) -> np.ndarray:
    """Refit everything without each of several class-balanced folds; the priors stay."""
    batch, pooled = batch.taken(np.arange(batch.rows.length)), model.pooled
    rows, folds = batch.rows.array, 10 if model.moments.scatter.size <= 1 << 16 else 5
    fold = np.empty(len(rows), int)
    fold[inside_out(pooled, rows, batch.codes)] = np.arange(len(rows)) % folds
    priors = dict(zip(model.labels.tolist(), model.priors, strict=True))
    settings = replace(model.settings, priors=priors, costs=None, forgetting=None)
    result = np.empty((len(rows), len(model.labels)))
    for held in (fold == each for each in range(min(folds, len(rows)))):
        rest = replace(batch, weights=batch.row_weights() * pooled.weight_scale * ~held)
        # A column whose only values are held out says nothing about them.
        seen = ~np.isnan(rows[rest.row_weights() > 0]).all(axis=0)
        rest = replace(rest, rows=as_rows(np.where(seen, rows, 0.0)))
        refitted = Classifier.fit(settings, rest.fold, started=True)
        result[held] = refitted.expecting(model.labels).rule.probabilities(as_rows(rows[held]))
    return result


def _cross_fitted(model: Classifier, batch: Batch) -> np.ndarray:
    """Closed-form scores, blended for each row by weights that were learned without it."""
    members, length, classes = model.members, batch.rows.length, len(model.labels)
    drawn = np.unique(np.linspace(0, length - 1, min(length, 1 << 15)).astype(np.intp))
    some = batch.taken(drawn)
    cases, index = members.cases(some.rows.array, some.codes, some.row_weights(), model.priors)
    fold = np.full(length, _BLEND_FOLDS, np.int8)  # the last blend is for rows that none saw
    order = inside_out(model.pooled, some.rows.array[index], some.codes[index])
    fold[drawn[index[order]]] = np.arange(len(index)) % _BLEND_FOLDS
    blends = [default_blend(classes)] * (_BLEND_FOLDS + 1)
    for each in np.unique(fold).tolist():
        kept = fold[drawn[index]] != each
        if cases is not None and kept.any():
            blends[each] = learn(cases.only(kept), None, model.labels, members.usable, length)[0]
    weights, bias, tails = (np.array(values) for values in zip(*blends, strict=True))
    result, step = np.empty((length, classes)), max(1, (1 << 23) // (batch.rows.width + classes))
    for start in range(0, length, step):
        span = slice(start, min(start + step, length))
        left, scores = _left(model, batch, span), bias[fold[span]].T.copy()
        for member, part, values in members.left_out_scores(left, weights.sum(axis=0) > 0):
            scores[:, part] += weights[fold[span][part], member] * values
        for tail in set(tails.tolist()):
            chosen = tails[fold[span]] == tail
            subset = LeftOut(*(values[chosen] for values in left))
            result[span][chosen] = _probabilities(model, scores[:, chosen], subset, tail)
    return result

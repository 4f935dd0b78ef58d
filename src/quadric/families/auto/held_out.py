"""The default model's probabilities for training rows, with the blend held out too."""

from dataclasses import replace

import numpy as np

from quadric.data.batch import Batch
from quadric.data.rows import as_rows
from quadric.estimation.left_out import LeftOut
from quadric.families.auto.blend import Blend, learn
from quadric.families.auto.members import MEMBERS, Members, default_blend, inside_out
from quadric.families.auto.past_loss import PastLoss
from quadric.families.closed_form import left_out_rows, probabilities_of
from quadric.families.training import Training

_BLEND_FOLDS = 5


def by_folds(model: Training, batch: Batch) -> np.ndarray:
    """Refit everything without each of several class-balanced folds; the priors stay."""
    batch, scaled = batch.taken(np.arange(batch.rows.length)), model.scaled
    rows, folds = batch.rows.array, 10 if scaled.moments.scatter.values.size <= 1 << 16 else 5
    fold = np.empty(len(rows), int)
    fold[inside_out(scaled, model.encoding.block(rows), batch.codes)] = np.arange(len(rows)) % folds
    result = np.empty((len(rows), len(model.priors)))
    for held in (fold == each for each in range(min(folds, len(rows)))):
        rest = replace(batch, weights=batch.row_weights() * scaled.weight_scale * ~held)
        # A column whose only values are held out says nothing about them.
        seen = ~np.isnan(rows[rest.row_weights() > 0]).all(axis=0)
        blank = ~seen & ~np.isin(np.arange(len(seen)), list(model.encoding.schema.categories))
        rule = model.refitted(replace(rest, rows=as_rows(np.where(blank, 0.0, rows))))
        result[held] = rule.probabilities(as_rows(rows[held]))
    return result


def cross_fitted(model: Training, batch: Batch) -> np.ndarray:
    """Closed-form scores, blended for each row by weights that were learned without it."""
    members, length, classes = Members(model.scaled), batch.rows.length, len(model.priors)
    fold, blends = _blend_for_each_fold(model, members, batch)
    weights, bias, tails = (np.array(values) for values in zip(*blends, strict=True))
    result, step = np.empty((length, classes)), max(1, (1 << 23) // (batch.rows.width + classes))
    for start in range(0, length, step):
        span = slice(start, min(start + step, length))
        left, scores = left_out_rows(model, batch, span), bias[fold[span]].T.copy()
        for member, part, values in members.left_out_scores(left, weights.sum(axis=0) > 0):
            scores[:, part] += weights[fold[span][part], member] * values
        for tail in set(tails.tolist()):
            chosen = tails[fold[span]] == tail
            subset = LeftOut(*(values[chosen] for values in left))
            result[span][chosen] = probabilities_of(model, scores[:, chosen], subset, tail)
    return result


def _blend_for_each_fold(
    model: Training, members: Members, batch: Batch
) -> tuple[np.ndarray, list[Blend]]:
    """Each row's fold, and the blend learned without it. The last is for rows that none saw."""
    length, labels = batch.rows.length, model.scaled.moments.labels
    drawn = np.unique(np.linspace(0, length - 1, min(length, 1 << 15)).astype(np.intp))
    some = batch.taken(drawn)
    features = model.encoding.block(some.rows.array)
    scores, index = members.held_out(features, some.codes, some.row_weights(), model.priors)
    fold = np.full(length, _BLEND_FOLDS, np.int8)
    order = inside_out(model.scaled, features[index], some.codes[index])
    fold[drawn[index[order]]] = np.arange(len(index)) % _BLEND_FOLDS
    blends, none = [default_blend(len(labels))] * (_BLEND_FOLDS + 1), PastLoss.none(len(MEMBERS))
    for each in np.unique(fold).tolist():
        kept = fold[drawn[index]] != each
        if scores is not None and kept.any():
            blends[each] = learn(scores.only(kept), none, labels, members.usable, length)[0]
    return fold, blends

"""Held-out probabilities from a formula for each row's leave-one-out log densities."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from quadric.data.batch import Batch
from quadric.data.device import HOST
from quadric.errors import InputError
from quadric.estimation.left_out import LeftOut
from quadric.estimation.regularised import Estimate
from quadric.estimation.scaled import ScaledMoments
from quadric.families.training import Training
from quadric.moments import ClassMoments
from quadric.moments.removal import subtract
from quadric.passes import normalise
from quadric.passes.threads import over_spans


def in_closed_form(
    model: Training,
    batch: Batch,
    whole: bool,
    formula: Callable[[LeftOut], tuple[np.ndarray, np.ndarray]],
    estimate: Callable[[ScaledMoments], Estimate],
) -> np.ndarray:
    """Rows × classes. A row for which the `formula` fails gets a literal `estimate` without it."""
    length, classes = batch.rows.length, len(model.priors)
    result, step = (
        np.empty((length, classes)),
        max(256, (1 << 15) // max(classes, model.scaled.width // 4)),
    )

    def fill(start: int, stop: int) -> None:
        for first in range(start, stop, step):
            span = slice(first, min(first + step, stop))
            left = _left_out_rows(model, batch, span)
            scores, refit = formula(left)
            refit &= ~np.isnan(left.rows).any(axis=1) if refit.any() else False
            for at in np.flatnonzero(refit).tolist():
                rest = ScaledMoments(
                    _without_row(model.scaled, model.encoding.batch(batch), first + at, whole)
                )
                scores[:, at] = estimate(rest).densities.log_density(left.rows[at : at + 1])[:, 0]
            if model.frequencies.counted:
                rows = batch.rows.on_host(first, span.stop)
                scores += model.frequencies.left_out(rows, left.codes, left.weights)
            result[span] = probabilities_of(model.priors, model.scaled.count, scores, left, np.inf)

    over_spans(fill, length, length * (model.estimate.gaussians.distances.work + 50 * classes))
    return result


def _left_out_rows(model: Training, batch: Batch, span: slice) -> LeftOut:
    """The features of a span of the batch, with at most one row's weight of each left out."""
    weights = np.minimum(batch.row_weights(span) * model.scaled.weight_scale, 1)
    return LeftOut(
        model.encoding.block(batch.rows.on_host(span.start, span.stop)), batch.codes[span], weights
    )


def probabilities_of(
    priors: np.ndarray, count: np.ndarray, scores: np.ndarray, left: LeftOut, tail: float
) -> np.ndarray:
    """Rows × classes from log densities. A class's only row leaves no class to belong to."""
    with np.errstate(divide="ignore"):
        scores = scores + np.log(priors)[:, None]
    alone = (left.inflation(count) == 0) & (np.count_nonzero(priors) > 1)
    scores[left.codes[alone], alone] = -np.inf
    return normalise.probabilities(scores, HOST, 0, tail).T


def _without_row(scaled: ScaledMoments, batch: Batch, row: int, whole: bool) -> ClassMoments:
    moments, weights = scaled.moments, batch.row_weights().copy()
    removed = min(weights[row], 1 / scaled.weight_scale)
    one = replace(batch.taken(np.array([row])), weights=np.array([removed]))
    try:
        return subtract(moments, ClassMoments.of_complete(one, moments.structure))
    except InputError:
        weights[row] -= removed
        rest = (
            ClassMoments.of(replace(batch, weights=weights), moments.structure) if whole else None
        )
        return rest or moments

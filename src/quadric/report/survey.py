"""The first pass of a report: a sample of the rows, and whether the model was fitted on them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from quadric.analysis.held_out import leave_one_out
from quadric.covariance import DiagonalScatter
from quadric.data.batch import Batch
from quadric.errors import InputError
from quadric.learner import Learner
from quadric.model import Model
from quadric.moments import ClassMoments
from quadric.moments.sample import sample_capacity
from quadric.report.blocks import blocks
from quadric.report.evaluation import Evaluation, Tally
from quadric.report.thinning import Drawn, Thinning


class Survey(NamedTuple):
    """Some of the rows, and whether all of them together are the model's `training` rows."""

    drawn: Drawn
    training: bool


def survey(model: Learner, batches: Iterable[Batch]) -> Survey:
    """Read the rows once."""
    classes, width, fading = len(model.labels), model.encoding.width, model.fading
    thinning = Thinning(classes + 1, min(sample_capacity(width), (1 << 22) // classes))
    places = np.arange(classes + 1)
    moments, gapped = ClassMoments.empty(places, width, DiagonalScatter), np.zeros(width, bool)
    any_gap = False
    for batch in batches:
        for rows, codes, weights, _ in blocks(model, batch):
            thinning.add(rows, codes, weights)
            any_gap, rows = any_gap or np.isnan(rows).any(), model.encoding.block(rows)
            gapped |= np.isnan(rows).any(axis=0)
            filled = Batch.coded(np.nan_to_num(rows), places, codes, weights).aged(fading)
            moments = moments.faded(fading ** len(rows)) + ClassMoments.of_complete(
                filled, DiagonalScatter
            )
    if (drawn := thinning.drawn()) is None:
        raise InputError("There is nothing to report on: no row has a label and a weight above 0.")
    return Survey(
        drawn, any_gap == model.moments.incomplete.any() and _same_rows(model, moments, gapped)
    )


def held_out(model: Model, drawn: Drawn, tally: Tally) -> Evaluation:
    """The evaluation of training rows, each by a model that did not see it."""
    weights = drawn.weights * model.fading ** (drawn.total - 1 - drawn.positions)
    # The weights are aged here, since a sample does not show how old its rows are.
    if model.fading < 1:
        model = model.settled().with_parameters(forgetting=None)
    probabilities = leave_one_out(
        model, Batch.coded(drawn.values, model.labels, drawn.codes, weights)
    )
    tally.add(probabilities, drawn.codes, drawn.stands_for)
    if len(weights) == drawn.total:
        return tally.evaluation()
    return tally.evaluation(trials=drawn.stands_for.sum() ** 2 / np.sum(drawn.stands_for**2))


def _same_rows(model: Learner, moments: ClassMoments, gapped: np.ndarray) -> bool:
    """Whether counts and means agree. In a column with gaps, EM's means are not the rows'."""
    fitted = model.moments
    if moments.count[-1]:
        return False
    slack = 1e-6 * np.sqrt(fitted.scatter.diagonal.sum(axis=0) / fitted.count.sum())
    close = np.isclose(moments.mean[:-1], fitted.mean, rtol=1e-12, atol=slack)
    same_counts = np.allclose(moments.count[:-1], fitted.count, rtol=1e-9, atol=0)
    return bool(same_counts and close[fitted.count > 0][:, ~gapped].all())

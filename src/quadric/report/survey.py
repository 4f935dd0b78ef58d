"""A pass over rows: some of them to show, and whether the model was fitted on them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quadric.covariance import DiagonalScatter
from quadric.data.batch import Batch
from quadric.errors import InputError
from quadric.families.folds import has_groups
from quadric.learner import Learner
from quadric.moments import ClassMoments
from quadric.moments.sample import NO_SAMPLE, Sample, sample_capacity
from quadric.report.blocks import blocks
from quadric.report.thinning import Drawn, Thinning


class Survey(NamedTuple):
    """Some of the rows to show. If they are the model's `training` rows, a sample to hold out."""

    drawn: Drawn
    training: Sample


def survey(model: Learner, batches: Iterable[Batch], purpose: str = "report on") -> Survey:
    """Read the rows once."""
    classes, recogniser = len(model.labels), Recogniser(model)
    capacity = min(sample_capacity(model.encoding.width), (1 << 22) // classes)
    thinning = Thinning(classes + 1, capacity)
    for batch in batches:
        recogniser.add(batch)
        for rows, codes, weights, _ in blocks(model, batch):
            thinning.add(rows, codes, weights)
    if (drawn := thinning.drawn()) is None:
        raise InputError(f"There is nothing to {purpose}: no row has a label and a weight above 0.")
    return Survey(drawn, recogniser.training())


class Recogniser:
    """Tells by their counts and means whether some rows are all of a model's training rows."""

    def __init__(self, model: Learner) -> None:
        self._model, width = model, model.encoding.width
        self._places = np.arange(len(model.labels) + 1)  # the last is for unseen labels
        self._moments = ClassMoments.empty(self._places, width, DiagonalScatter)
        self._gapped, self._any_gap, self._sample = np.zeros(width, bool), False, NO_SAMPLE

    def add(self, batch: Batch) -> None:
        """Take in the next rows."""
        model, fading = self._model, self._model.fading
        if not batch.steps or self._ruled_out():
            return
        for rows, codes, weights, _ in blocks(model, batch):
            features = model.encoding.block(rows)
            self._any_gap |= bool(np.isnan(rows).any())
            self._gapped |= np.isnan(features).any(axis=0)
            filled = Batch.coded(np.nan_to_num(features), self._places, codes, weights)
            more = ClassMoments.of_complete(filled.aged(fading), DiagonalScatter)
            self._moments = self._moments.faded(fading ** len(rows)) + more
        aged = replace(batch, rows=model.schema.rows(batch.rows)).aged(fading)
        later = Sample.of(aged, sample_capacity(aged.rows.width), latest=fading < 1)
        self._sample = self._sample.faded(fading**batch.steps) + later

    def training(self) -> Sample:
        """A sample of the rows if they are the training rows, and otherwise an empty one."""
        if not self._same_rows():
            return NO_SAMPLE
        own = self._model.statistics.sample
        # Rows that are given without their groups are still in them.
        return own if own and has_groups(own.batch) else self._sample

    def _ruled_out(self) -> bool:
        """Whether there are unseen labels, or too many rows, already."""
        count, fitted = self._moments.count, self._model.moments.count
        return bool(count[-1] or (self._model.fading == 1 and (count[:-1] > fitted * 1.001).any()))

    def _same_rows(self) -> bool:
        """In a column with gaps, EM's means are not the rows'."""
        moments, fitted = self._moments, self._model.moments
        if self._ruled_out() or self._any_gap != fitted.incomplete.any():
            return False
        slack = 1e-6 * np.sqrt(fitted.scatter.diagonal.sum(axis=0) / fitted.count.sum())
        close = np.isclose(moments.mean[:-1], fitted.mean, rtol=1e-12, atol=slack)
        same_counts = np.allclose(moments.count[:-1], fitted.count, rtol=1e-9, atol=0)
        return bool(same_counts and close[fitted.count > 0][:, ~self._gapped].all())

"""All that is kept of some rows. Statistics add, so any split of the rows gives one model."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from quadric.covariance import FullScatter, Scatter, SharedScatter
from quadric.data.batch import Batch
from quadric.data.labels import check_target
from quadric.data.schema import Schema
from quadric.errors import InputError
from quadric.moments.classwise import ClassMoments
from quadric.moments.incomplete import NO_GAPS, IncompleteRows
from quadric.moments.removal import subtract
from quadric.moments.sample import NO_SAMPLE, Sample, sample_capacity


@dataclass(frozen=True)
class Needs:
    """What a pass over rows is to keep.

    Attributes:
        scatter: How much of the scatter.
        most_cells: Past this many cells in a matrix per class, the matrices are pooled.
        sampled: Whether to take a full sample of the rows.
        local: Whether the rows are in this process, where keeping a few more costs nothing.
        vetted: Whether to refuse a target that is plainly no set of classes before allocating.
    """

    scatter: type[Scatter] = FullScatter
    most_cells: float = math.inf
    forgetting: float = 1.0
    sampled: bool = False
    local: bool = True
    vetted: bool = False

    def structure(self, classes: int, width: int) -> type[Scatter]:
        """How much of the scatter is kept at that size."""
        return SharedScatter if classes * width**2 > self.most_cells else self.scatter


@dataclass(frozen=True, eq=False)
class Statistics:
    """Of consecutive rows. Adding later ones multiplies the weights of these by their `fading`.

    Attributes:
        moments: Of the complete rows, until EM has added what it expects of the `incomplete` ones.
        sample: Some of the rows seen since the statistics were made or loaded.
        unlabelled: How many rows were left out for having no label.
    """

    needs: Needs
    schema: Schema
    moments: ClassMoments
    sample: Sample = NO_SAMPLE
    incomplete: IncompleteRows = NO_GAPS
    unlabelled: int = 0
    fading: float = 1.0

    @classmethod
    def of(cls, batch: Batch, needs: Needs) -> Statistics:
        """One pass over a batch."""
        classes, width = len(batch.labels), batch.rows.width
        structure, aged = needs.structure(classes, width), batch.aged(needs.forgetting)
        if needs.vetted and classes > 2:
            # In one batch of a stream, distinct labels may yet repeat; that is worth some memory.
            costly = math.prod(structure.shape(classes, width)) > 1 << 25
            check_target(batch.labels, batch.rows.length if costly else np.inf)
        moments, incomplete = ClassMoments.of(aged, structure), NO_GAPS
        if moments is None:
            gapped = aged.incomplete()
            moments = ClassMoments.of_complete(aged.without(gapped), structure)
            # Held rows would not age with the batches that follow them.
            hold = needs.local and needs.forgetting == 1
            incomplete = IncompleteRows.of(aged, gapped, structure.correlated, hold)
        fading = 1.0 if needs.forgetting == 1 else needs.forgetting**batch.steps
        sample, schema = _sample(aged, needs), Schema.of(batch.rows)
        return cls(needs, schema, moments, sample, incomplete, batch.unlabelled, fading)

    def __add__(self, later: Statistics) -> Statistics:
        moments = self.moments.faded(later.fading) + later.moments
        if not later.needs.structure(len(moments.labels), moments.width).per_class:
            moments = moments.pooled()
        return Statistics(
            later.needs,
            self.schema | later.schema,
            moments,
            self.sample.faded(later.fading) + later.sample,
            self.incomplete + later.incomplete,
            self.unlabelled + later.unlabelled,
            self.fading * later.fading,
        )

    def of_target(self, target: object) -> Statistics:
        """The statistics with the name of their labels' column noted, if it has one."""
        named = isinstance(target, str)
        return replace(self, schema=replace(self.schema, target=str(target))) if named else self

    def merged(self, other: Statistics) -> Statistics:
        """The statistics of the rows of both, whose columns are matched by name."""
        order = self.schema.positions_in(other.schema)
        if order != sorted(order):
            moments, sample = other.moments.of_columns(order), other.sample.of_columns(order)
            other = replace(other, moments=moments, sample=sample)
        return replace(self, schema=self.schema.named_like(other.schema)) + other

    def without(self, batch: Batch) -> Statistics:
        """The statistics less these rows. A class that loses all of its rows is dropped."""
        remedy = "What such a row added depended on the other rows. Fit again without it."
        removed = ClassMoments.of_complete(batch, self.moments.structure, remedy)
        rest = subtract(self.moments, removed, self.schema.names)
        if not rest.count.any():
            raise InputError("Cannot unlearn all of a model's rows.")
        moments = rest.only((rest.count > 0) | (self.moments.count == 0))
        return replace(self, moments=moments, sample=self.sample.without(batch))


NO_STATISTICS = Statistics(Needs(), Schema(0), ClassMoments.empty(np.empty(0), 0, FullScatter))


def _sample(batch: Batch, needs: Needs) -> Sample:
    """A full sample if one is needed, or a few rows where typicality has no exact law."""
    classes, width, latest = len(batch.labels), batch.rows.width, needs.forgetting < 1
    if not (classes and batch.rows.length):
        return NO_SAMPLE
    if needs.sampled:
        return Sample.of(batch, sample_capacity(width), latest)
    if needs.local and (latest or not needs.scatter.correlated or batch.steps < classes + width):
        return Sample.of(batch, min(256, max(16, (1 << 21) // width)), latest, quick=True)
    return NO_SAMPLE

"""All that is kept of some rows. Statistics add, so any split of the rows gives one model."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from quadric.covariance import FullScatter, LowRankScatter, Scatter, SharedScatter
from quadric.data.batch import Batch
from quadric.data.encoding import MOST_INDICATORS, Encoding
from quadric.data.labels import check_target, encode, union
from quadric.data.schema import Schema
from quadric.errors import InputError
from quadric.moments.classwise import ClassMoments
from quadric.moments.incomplete import NO_GAPS, IncompleteRows
from quadric.moments.level_counts import NO_COUNTS, LevelCounts
from quadric.moments.refinement import refined
from quadric.moments.removal import subtract
from quadric.moments.sample import NO_SAMPLE, Sample, sample_capacity
from quadric.saved import Record, numbers, require


@dataclass(frozen=True)
class Needs:
    """What a pass over rows is to keep.

    Attributes:
        scatter: How much of the scatter.
        most_cells: Past this many cells in a matrix per class, the matrices are pooled.
        most_dense: With more features than this, a scatter of few rows is kept as a factor.
        most_indicators: A category of more levels than this is only counted.
        sampled: Whether to take a full sample of the rows.
        local: Whether the rows are in this process, where EM may hold the incomplete ones.
        vetted: Whether to refuse a target that is plainly no set of classes before allocating.
    """

    scatter: type[Scatter] = FullScatter
    most_cells: float = math.inf
    most_dense: float = 128
    most_indicators: int = MOST_INDICATORS
    forgetting: float = 1.0
    sampled: bool = False
    local: bool = True
    vetted: bool = False

    def structure(self, classes: int, width: int, rank: float = math.inf) -> type[Scatter]:
        """How the scatter is kept at that size, if a factor of it would have `rank` rows."""
        if self.scatter.correlated and width > self.most_dense:
            few_per_class = self.scatter.per_class and 4 * rank < classes * width
            if rank < width or (few_per_class and rank * width <= 2 * self.most_cells):
                return LowRankScatter
        return SharedScatter if classes * width**2 > self.most_cells else self.scatter

    def allows(self, moments: ClassMoments) -> bool:
        """Whether these needs could have led to the moments' structure."""
        possible = (self.structure(*size) for size in ((1, 1), (1 << 40, 1), (1, 1 << 40, 0)))
        return moments.structure in possible


@dataclass(frozen=True, eq=False)
class Statistics:
    """Of consecutive rows. Adding later ones multiplies the weights of these by their `fading`.

    Attributes:
        moments: Of the features of `Encoding(schema)`. Of the complete rows only, until EM has
            added what it expects of the `incomplete` ones.
        sample: Some of the rows that were seen since any loading, in the schema's columns.
        unlabelled: How many rows were left out for having no label.
    """

    needs: Needs
    schema: Schema
    moments: ClassMoments
    counts: LevelCounts = NO_COUNTS
    sample: Sample = NO_SAMPLE
    incomplete: IncompleteRows = NO_GAPS
    unlabelled: int = 0
    fading: float = 1.0

    @classmethod
    def of(cls, batch: Batch, needs: Needs) -> Statistics:
        """One pass over a batch."""
        aged, schema = batch.aged(needs.forgetting), Schema.of(batch.rows)
        counts = found = LevelCounts.of(aged, schema)
        if schema.categories:
            occurring = _within_needs(replace(schema, categories=found.occurring(schema)), needs)
            counts, schema = found.recoded(schema, occurring), occurring
        moments, incomplete = _moments_of_complete_rows(aged, Encoding(schema), needs)
        fading = 1.0 if needs.forgetting == 1 else needs.forgetting**batch.steps
        sample = _sample(aged, needs)
        return cls(needs, schema, moments, counts, sample, incomplete, batch.unlabelled, fading)

    def __add__(self, later: Statistics) -> Statistics:
        schema = _within_needs(self.schema | later.schema, later.needs)
        ours, theirs = self._recoded(schema), later._recoded(schema)
        moments = summed(ours.moments.faded(later.fading), theirs.moments, later.needs)
        return Statistics(
            later.needs,
            schema,
            moments,
            ours.counts.faded(later.fading) + theirs.counts,
            self.sample.faded(later.fading) + later.sample,
            self.incomplete + later.incomplete,
            self.unlabelled + later.unlabelled,
            self.fading * later.fading,
        )

    def completed(self, moments: ClassMoments) -> Statistics:
        """As a model keeps them, once `moments` cover the incomplete rows too."""
        return Statistics(self.needs, self.schema, moments, self.counts, self.sample)

    def with_roles(self, target: object, group: object) -> Statistics:
        """With the names of the labels' and the groups' columns noted, where they have any."""
        if target is None and group is None:
            return self
        target, group = (name if isinstance(name, str) else None for name in (target, group))
        return replace(self, schema=replace(self.schema, target=target, group=group))

    def merged(self, other: Statistics) -> Statistics:
        """The statistics of the rows of both, whose columns are matched by name."""
        order = self.schema.positions_in(other.schema)
        named = replace(self.schema, names=self.schema.names or other.schema.names)
        return replace(self, schema=named) + (
            other if order == sorted(order) else other._reordered(order)
        )

    def without(self, batch: Batch) -> Statistics:
        """The statistics less these rows. A class or a level that loses all its rows is dropped."""
        part = Statistics.of(
            batch, replace(self.needs, sampled=False, local=False, vetted=False, forgetting=1)
        )
        if part.incomplete.rows:
            remedy = "What such a row added depended on the other rows. Fit again without it."
            batch.refuse_gaps(remedy)
        if self.schema | part.schema != self.schema:
            raise InputError("Cannot remove these rows: their levels are not among those added.")
        part = part._recoded(self.schema)
        rest = subtract(refined(self.moments), part.moments, Encoding(self.schema).names)
        if not rest.count.any():
            raise InputError("Cannot unlearn all of a model's rows.")
        moments, counts = (
            rest.only((rest.count > 0) | (self.moments.count == 0)),
            self.counts - part.counts,
        )
        less = replace(self, moments=moments, counts=counts, sample=self.sample.without(batch))
        return less._recoded(replace(self.schema, categories=counts.occurring(self.schema)))

    def relabelled(self, respell: Callable[[np.ndarray], np.ndarray]) -> Statistics:
        """The statistics of a loaded model, with their labels spelled anew."""
        labels, places = encode(respell(self.moments.labels))
        if len(labels) < len(places):
            raise InputError("Two of its classes are the same number. Name this model first.")
        counts = replace(self.counts.over(self.moments.labels), labels=labels[places])
        return replace(self, moments=self.moments.placed(labels, places), counts=counts)

    def saved(self) -> Record:
        """The record of all but the rows."""
        tables = list(self.counts.over(self.moments.labels).tables.values())
        return {
            "schema": self.schema.saved(),
            "moments": self.moments.saved(),
            "level_counts": tables,
        }

    @classmethod
    def restored(cls, record: Record) -> Statistics:
        """The inverse of `saved`."""
        schema, moments = (
            Schema.restored(record["schema"]),
            ClassMoments.restored(record["moments"]),
        )
        require(schema.width - len(schema.categories) <= moments.width, "width")
        require(Encoding(schema).width == moments.width and moments.count.any(), "moments")
        tables = {
            at: numbers(
                {"level_counts": table}, "level_counts", (len(moments.labels), len(levels)), 0
            )
            for (at, levels), table in zip(
                schema.levels.items(), record["level_counts"], strict=True
            )
        }
        return cls(Needs(), schema, moments, LevelCounts(moments.labels, tables))

    def _recoded(self, schema: Schema) -> Statistics:
        """Under other levels. The indicator of a level that these rows lack is 0 in them all."""
        if schema.categories == self.schema.categories:
            return self
        moments = self.moments.of_columns(Encoding(self.schema).positions_of(Encoding(schema)))
        counts = self.counts.recoded(self.schema, schema)
        return replace(self, schema=schema, moments=moments, counts=counts)

    def _reordered(self, order: list[int]) -> Statistics:
        schema = self.schema.of_columns(order)
        moments = self.moments.of_columns(
            Encoding(self.schema).positions_of(Encoding(schema), order)
        )
        counts = replace(
            self.counts, tables={at: self.counts.tables[order[at]] for at in schema.categories}
        )
        return replace(
            self,
            schema=schema,
            moments=moments,
            counts=counts,
            sample=self.sample.of_columns(order),
        )


NO_STATISTICS = Statistics(Needs(), Schema(0), ClassMoments.empty(np.empty(0), 0, FullScatter))


def summed(ours: ClassMoments, theirs: ClassMoments, needs: Needs) -> ClassMoments:
    """Their sum, in the structure that is needed at its size."""
    classes = len(ours.labels)
    if classes != len(theirs.labels) or (ours.labels != theirs.labels).any():
        classes = len(union(ours.labels, theirs.labels)[0])
    structure = needs.structure(classes, ours.width, ours.scatter.rank + theirs.scatter.rank)
    return ours.kept_as(structure) + theirs.kept_as(structure)


def _within_needs(schema: Schema, needs: Needs) -> Schema:
    """The schema with its categories of too many levels counted."""
    many = {
        at: replace(each, counted=True)
        for at, each in schema.categories.items()
        if not each.counted and len(each.levels) > needs.most_indicators
    }
    return replace(schema, categories=schema.categories | many) if many else schema


def _moments_of_complete_rows(
    batch: Batch, encoding: Encoding, needs: Needs
) -> tuple[ClassMoments, IncompleteRows]:
    classes, features = len(batch.labels), encoding.batch(batch)
    structure = needs.structure(classes, encoding.width, batch.steps - classes)
    if needs.vetted and classes > 2:
        # In one batch of a stream, distinct labels may yet repeat; that is worth some memory.
        costly = (
            math.prod(needs.structure(classes, encoding.width).shape(classes, encoding.width))
            > 1 << 25
        )
        check_target(batch.labels, batch.rows.length if costly else np.inf)
    # A gap among numbers shows in their sums. One in a category may show in no feature.
    if not batch.rows.levels and (moments := ClassMoments.of(features, structure)) is not None:
        return moments, NO_GAPS
    if not (gapped := batch.incomplete()).any():
        return ClassMoments.of_complete(features, structure), NO_GAPS
    hold = needs.local and needs.forgetting == 1  # held rows would not age with later batches
    moments = ClassMoments.of_complete(features.without(gapped), structure)
    return moments, IncompleteRows.of(batch, gapped, hold)


def _sample(batch: Batch, needs: Needs) -> Sample:
    """A full sample if one is needed, and otherwise enough rows to calibrate typicality."""
    classes, width, latest = len(batch.labels), batch.rows.width, needs.forgetting < 1
    if not (classes and batch.rows.length):
        return NO_SAMPLE
    if needs.sampled:
        return Sample.of(batch, sample_capacity(width), latest)
    return Sample.of(batch, min(2048, max(64, (1 << 21) // width)), latest, quick=True)

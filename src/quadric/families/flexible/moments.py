"""The class moments of a basis's views, which add, fade and subtract as the plain ones do."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from quadric.covariance import FullScatter, SharedScatter
from quadric.data.batch import Batch
from quadric.data.labels import encode, locate, union
from quadric.data.rows import as_rows
from quadric.errors import InputError
from quadric.families.auto.family import Auto
from quadric.families.flexible.basis import Basis
from quadric.families.flexible.clusters import MOST_PARTS
from quadric.moments import ClassMoments
from quadric.moments.removal import PrecisionLost, subtract
from quadric.moments.statistics import Needs, summed
from quadric.saved import Record, numbers, require

_BLOCK_ROWS, _BLOCK_CELLS = 3072, 1 << 22
_WIDEST_OWN_PARTS = 70  # with more features, subclasses have too few rows for a covariance each


@dataclass(frozen=True, eq=False)
class BasisMoments:
    """Of consecutive rows. Adding later ones multiplies the weights of these by their `fading`.

    Attributes:
        labels: The classes, sorted.
        views: By the names of `Views`, with each class's position × `MOST_PARTS` for its label.
            Any "parts" are of the cells by subclass, whose place in its class is added to that.
        fenced: The weight of the rows that had a number beyond its fences.
    """

    labels: np.ndarray
    views: dict[str, ClassMoments]
    fenced: float = 0.0
    fading: float = 1.0

    @classmethod
    def of(cls, batch: Batch, basis: Basis, forgetting: float = 1.0) -> BasisMoments:
        """One pass over a batch."""
        aged, whole = batch.aged(forgetting), cls(batch.labels, {})
        cells = min(_BLOCK_CELLS, _BLOCK_ROWS * batch.rows.width)
        for span, block in batch.rows.host_blocks(cells):
            if (counting := np.flatnonzero(aged.row_weights(span))).size:
                rows = as_rows(basis.columns.features(block[counting]))
                weights = None if aged.weights is None else aged.weights[span][counting]
                codes = batch.codes[span][counting]
                whole += _of_block(Batch(rows, batch.labels, codes, weights), basis)
        return replace(whole, fading=forgetting**batch.steps)

    def __add__(self, later: BasisMoments) -> BasisMoments:
        labels = union(self.labels, later.labels)[0]
        ours, theirs = self.over(labels).views, later.over(labels).views
        ours = {name: each.faded(later.fading) for name, each in ours.items()}
        both = {
            name: summed(each, theirs[name], _needs(name, each.width))
            for name, each in ours.items()
            if name in theirs
        }
        fenced = self.fenced * later.fading + later.fenced
        return BasisMoments(labels, ours | theirs | both, fenced, self.fading * later.fading)

    def __sub__(self, part: BasisMoments) -> BasisMoments:
        views = dict(self.views)
        for name, gone in part.over(self.labels).views.items():
            try:
                rest = subtract(views[name], gone)
            except PrecisionLost:
                raise InputError(
                    "Cannot unlearn these rows: they hold nearly all the variance of some ramp or "
                    "bump. Fit again from the remaining rows."
                ) from None
            views[name] = rest.only(rest.count > 0)
        return BasisMoments(self.labels, views, max(self.fenced - part.fenced, 0))

    def over(self, labels: np.ndarray) -> BasisMoments:
        """The same moments among these classes, which include all that have rows."""
        return self._moved(labels, locate(self.labels, labels))

    def relabelled(self, respell: Callable[[np.ndarray], np.ndarray]) -> BasisMoments:
        """With the labels spelled anew."""
        return self._moved(*encode(respell(self.labels)))

    def by_class(self, name: str) -> ClassMoments:
        """A view's moments with a line for each of the `labels`."""
        return self.views[name].placed(self.labels, self.views[name].labels // MOST_PARTS)

    def saved(self) -> Record:
        """The moments' record."""
        return {name: each.saved() for name, each in self.views.items()} | {"fenced": self.fenced}

    @classmethod
    def restored(cls, record: Record, basis: Basis, plain: ClassMoments) -> BasisMoments:
        """The inverse of `saved`, beside the `plain` moments of the same rows."""
        narrow = ["cells", "scores", "parts"] if basis.subclasses else ["cells", "scores"]
        widths = dict.fromkeys(narrow, len(basis.columns.used))
        widths |= {"ramps": len(basis.ramp_penalty), "bumps": len(basis.bumps.centres)}
        views = {name: ClassMoments.restored(record[name]) for name in widths}
        for name, each in views.items():
            require(each.width == widths[name] and each.labels.dtype.kind == "i", name)
            classes, parts = np.divmod(each.labels, MOST_PARTS)
            require(np.array_equal(np.unique(classes), np.flatnonzero(plain.count)), name)
            require(each.scatter.correlated and (name == "parts" or not parts.any()), name)
        return cls(plain.labels, views, numbers(record, "fenced", (), least=0))

    def _moved(self, labels: np.ndarray, places: np.ndarray) -> BasisMoments:
        """With each class at its place among `labels`."""
        views = {}
        for name, each in self.views.items():
            classes, parts = np.divmod(each.labels, MOST_PARTS)
            moved = places[classes].astype(np.intp) * MOST_PARTS + parts
            views[name] = each.placed(*np.unique(moved, return_inverse=True))
        return replace(self, labels=labels, views=views)


def _of_block(features: Batch, basis: Basis) -> BasisMoments:
    views, labels, codes = basis(features.rows.array), features.labels, features.codes

    def of_view(
        name: str, lines: np.ndarray, groups: np.ndarray, places: np.ndarray
    ) -> ClassMoments:
        width, classes = len(lines), len(groups)
        structure = _needs(name, width).structure(classes, width, len(codes) - classes)
        batch = Batch(as_rows(lines.T), groups, places, features.weights)
        return ClassMoments.of_complete(batch, structure)

    by_class = np.unique(codes.astype(np.intp) * MOST_PARTS, return_inverse=True)
    names = "cells", "scores", "ramps", "bumps"
    moments = {name: of_view(name, getattr(views, name), *by_class) for name in names}
    if basis.subclasses:
        parts = basis.subclasses.parts(views.scores, labels, codes)
        moments["parts"] = of_view("parts", views.cells, *np.unique(parts, return_inverse=True))
    fenced = basis.columns.fenced(views.cells)
    return BasisMoments(labels, moments, float(features.row_weights() @ fenced))


def _needs(view: str, width: int) -> Needs:
    """How much of a view's scatter is kept."""
    if view in ("cells", "scores"):
        return Auto.needs
    if view == "parts":
        return Needs(FullScatter if width <= _WIDEST_OWN_PARTS else SharedScatter)
    return Needs(SharedScatter, most_dense=math.inf)

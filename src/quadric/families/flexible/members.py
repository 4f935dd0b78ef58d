"""The flexible model's members, and their scores for rows that are left out."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from quadric.data.encoding import Encoding
from quadric.data.schema import Schema
from quadric.estimation.left_out import Downdate, LeftOut
from quadric.estimation.regularised import Regularisation
from quadric.estimation.scaled import ScaledMoments
from quadric.families.auto.members import MEMBERS, Members
from quadric.families.flexible.basis import Basis, Views
from quadric.families.flexible.clusters import MOST_PARTS
from quadric.families.flexible.moments import BasisMoments
from quadric.families.flexible.regression import Regression
from quadric.families.flexible.scorer import Mixture, Scorer, by_class
from quadric.lazy import cached
from quadric.moments import ClassMoments

RIDGES = {"ramps": (0.5, 8.0), "bumps": (0.03, 0.3)}
_PART_SHRINKAGE = 0.02
_PART_POOLING, _MOST_BORROWED_ROWS = 0.02, 15  # of the pooled scatter, in a subclass's own

_REGRESSED = [view for view, ridges in RIDGES.items() for _ in ridges]
KINDS = np.array(
    ["cells"] * len(MEMBERS)
    + ["parts"] * 2  # one covariance for all subclasses, or one each
    + ["scores"] * len(MEMBERS)
    + _REGRESSED * 2
    + ["levels"]
)
"""What each member is a model of. Model files index their weights by this order."""

_FIRST = {kind: KINDS.tolist().index(kind) for kind in KINDS}

# Past both so many rows and so many rows × classes × features², fewer Gaussians are tried.
_THOROUGH_ROWS, _THOROUGH_WORK = 500, 1e6
_ESSENTIAL = {
    "cells": [(1.0, 0.001), (1.0, 0.1), (1.0, 1.0), (0.1, 0.001), (0.1, 0.5), (0.0, 0.1)],
    "scores": [(1.0, 0.1), (0.1, 0.1)],
}


@dataclass(frozen=True, eq=False)
class FlexibleMembers:
    """The members for some moments. `plain` is the default model's, for the same rows."""

    plain: Members
    basis: Basis
    sums: BasisMoments

    @property
    def encoding(self) -> Encoding:
        """Gives the features that `scaled` is of."""
        return self.plain.encoding

    @property
    def scaled(self) -> ScaledMoments:
        """The plain moments, with a weight of 1 for an observation."""
        return self.plain.scaled

    @property
    def units(self) -> np.ndarray:
        """(K,), the weight of an observation."""
        return self.plain.units

    @cached
    def moments(self) -> ClassMoments:
        """Of the cells."""
        return self.sums.by_class("cells")

    @cached
    def usable(self) -> np.ndarray:
        """(E,), the members that the moments suffice for, and that are worth their time."""
        usable = np.isin(KINDS, list(RIDGES))
        work = self.basis.rows * len(self.basis.subclasses.labels) * self.moments.width**2
        thorough = self.basis.rows <= _THOROUGH_ROWS or work <= _THOROUGH_WORK
        for view, essential in _ESSENTIAL.items():
            wanted = [thorough or member in essential for member in MEMBERS]
            usable[view == KINDS] = self._gaussian[view].usable[: len(MEMBERS)] & wanted
        if parts := self.sums.views.get("parts"):
            usable[KINDS == "parts"] = True, parts.scatter.per_class
        usable[-1] = bool(self.plain.level_counts)
        return usable

    def scorer(self, wanted: np.ndarray) -> Scorer:
        """What scores new rows by the `wanted` members (E,), and by all the regressions."""
        mixtures: dict[str, list[Mixture]] = {"cells": [], "scores": []}
        for member in np.flatnonzero(wanted & ~np.isin(KINDS, [*RIDGES, "levels"])).tolist():
            view = "scores" if KINDS[member] == "scores" else "cells"
            mixtures[view].append(self._mixture(member))
        scored = wanted | np.isin(KINDS, list(RIDGES))
        tables = self.plain.frequencies.log_tables * int(wanted[-1])
        levels = list(zip(self.encoding.counted.items(), tables, strict=False))
        return Scorer(self.basis, scored, mixtures, self._regressions, levels, self._absent)

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """The scores of new rows (n, columns), members × classes × rows."""
        scorer = self.scorer(self.usable)
        scores = np.zeros((len(KINDS), len(self.units), len(rows)))
        scores[scorer.members] = scorer(self.basis.columns.features(rows), rows)[0]
        return scores

    def scores_without(self, left: LeftOut, rows: np.ndarray) -> np.ndarray:
        """The same for rows that are left out one at a time, with the basis as it is."""
        scores = np.zeros((len(KINDS), len(self.units), len(rows)))
        if not len(rows):
            return scores
        views = self.basis(self.basis.columns.features(rows))
        for view, members in self._gaussian.items():
            first, wanted = _FIRST[view], np.append(self.usable[view == KINDS], False)
            lines = left._replace(rows=np.ascontiguousarray(getattr(views, view).T))
            for member, span, values in members.left_out_scores(lines, rows, wanted):
                scores[first + member, :, span] = values
        for member in np.flatnonzero(self.usable & (KINDS == "parts")).tolist():
            scores[member] = self._parts_without(member, views, left)
        scores[np.isin(KINDS, list(RIDGES))] = self._regressions_without(views, left)
        scores *= views.trust
        scores[-1] = self.plain.frequencies.left_out(rows, left.codes, left.weights)
        return scores + self._absent

    def _parts_without(self, member: int, views: Views, left: LeftOut) -> np.ndarray:
        scaled = self._parts.scaled
        parts = self.basis.subclasses.parts(views.scores, self.sums.labels, left.codes)
        codes = np.searchsorted(scaled.moments.labels, parts).clip(max=len(scaled.count) - 1)
        removed = np.minimum(left.weights, scaled.count[codes])
        left = LeftOut(views.cells.T, codes, removed).within(scaled.span)
        downdate = Downdate(scaled, self._regularisation(member), scaled.count)
        logs = downdate(left, uncertain_centres=True)[0] + self._log_shares[:, None]
        logs[left.own] += np.log(np.maximum(1 - left.weights / scaled.count[codes], 1e-300))
        return by_class(logs, self._first_parts)

    def _regressions_without(self, views: Views, left: LeftOut) -> np.ndarray:
        removed = left.weights * self.units[left.codes] / self._unit
        readings = [
            fit.left_out(getattr(views, view), left.codes, removed)
            for view, fit in self._regressions
        ]
        return np.concatenate(np.swapaxes(readings, 0, 1))

    def _mixture(self, member: int) -> Mixture:
        if KINDS[member] == "parts":
            scaled, shares, firsts = self._parts.scaled, self._log_shares, self._first_parts
        else:
            scaled = self._gaussian[KINDS[member]].scaled
            shares, firsts = np.zeros(len(self.units)), np.arange(len(self.units))
        densities = self._regularisation(member).gaussians(scaled)
        return Mixture(densities, 1 / (1 + 1 / np.maximum(scaled.count, 1)), shares, firsts)

    def _regularisation(self, member: int) -> Regularisation:
        place = member - _FIRST[KINDS[member]]
        if KINDS[member] == "parts":
            own = min(_PART_POOLING, _MOST_BORROWED_ROWS / self.scaled.total)
            return self._parts.regularisation(own if place else 1.0, _PART_SHRINKAGE)
        return self._gaussian[KINDS[member]][place]

    @cached
    def _gaussian(self) -> dict[str, Members]:
        return {view: _members_of(self.sums.by_class(view), self.units) for view in _ESSENTIAL}

    @cached
    def _parts(self) -> Members:
        return _members_of(self.sums.views["parts"], self.units[self._owners])

    @cached
    def _owners(self) -> np.ndarray:
        """Each subclass's class."""
        return self.sums.views["parts"].labels // MOST_PARTS

    @cached
    def _first_parts(self) -> np.ndarray:
        """Where each class's subclasses begin. A class without any is `_absent`."""
        return np.searchsorted(self._owners, np.arange(len(self.units)))

    @cached
    def _log_shares(self) -> np.ndarray:
        return np.log(self.sums.views["parts"].count / self.moments.count[self._owners])

    @cached
    def _unit(self) -> float:
        """The weight of an observation where all classes share a scatter."""
        return float(self.moments.count.sum() / (self.moments.count / self.units).sum())

    @cached
    def _regressions(self) -> list[tuple[str, Regression]]:
        penalties = {"ramps": self.basis.ramp_penalty, "bumps": self.basis.bumps.penalty}
        return [
            (view, fit)
            for view, ridges in RIDGES.items()
            for fit in Regression.each(
                self.sums.by_class(view), self._unit, [ridge * penalties[view] for ridge in ridges]
            )
        ]

    @cached
    def _absent(self) -> np.ndarray:
        """(K, 1), keeps a class without rows from being any member's best."""
        return np.where(self.moments.count > 0, 0, -1e30)[:, None]


def _members_of(moments: ClassMoments, units: np.ndarray) -> Members:
    return Members(Encoding(Schema(moments.width)), moments, {}, units)

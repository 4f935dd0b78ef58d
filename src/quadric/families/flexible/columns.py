"""Each column on its own: fences against wild cells, a filling for gaps, ramps and normal scores.

Values travel as features × rows, so that NumPy's inner loops run over rows.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from quadric.covariance.conditioning import incomplete_parts
from quadric.data.batch import Batch
from quadric.data.encoding import Encoding
from quadric.data.schema import Schema
from quadric.densities import Densities
from quadric.estimation.regularised import Regularisation
from quadric.estimation.scaled import ScaledMoments
from quadric.families.auto.family import Auto
from quadric.families.flexible.knots import knots_of
from quadric.lazy import cached
from quadric.moments import ClassMoments
from quadric.saved import Record, numbers, positions, require

_ALL_RAMPS, _MOST_STEPS = 400, 800
_MOST_COMMON, _LEAST_COMMON = 24, 30  # levels of a counted category, and rows of each
_LEAST_GAPS = 5  # from here, being missing is a feature of its own
_FILLING_SHRINKAGE = 0.05
_TREND, _FLAG = 0.3, 0.7  # a ramp's slope has a prior spread of 1; these are relative to that


class Lines(NamedTuple):
    """Some rows, as functions of single columns.

    Attributes:
        cells: (d, n), from 0 at the lower fence to 1 at the upper one, with gaps filled.
        scores: (d, n), the normal scores of the numbers, and then the flags.
        steps: (s, n), from 0 to 1: the ramps, the flags, and indicators of gaps and common levels.
        trust: (n,), the share of a row's columns that are there, or often missing; or just 1.
    """

    cells: np.ndarray
    scores: np.ndarray
    steps: np.ndarray
    trust: np.ndarray | float


@dataclass(frozen=True, eq=False)
class Columns:
    """The d features that varied in the sample: first c numbers, then flags, of two values each.

    Attributes:
        used: (d,), their places among the features of `Encoding(schema)`.
        fences: (2, d), in the user's units. A cell beyond one counts as lying on it.
        knots: (m + 1, c), in the units of `Lines.cells`. A ramp rises from each to the next.
        rises: (m, c), by how much the normal score rises over each ramp.
        gapped: Of each column that was often missing, one of the d features.
        common: (2, l), the frequent levels of the counted categories: which of those, and the code.
        spread: The sample's moments as one class, under which gaps are filled.
    """

    schema: Schema
    used: np.ndarray
    fences: np.ndarray
    knots: np.ndarray
    rises: np.ndarray
    gapped: np.ndarray
    common: np.ndarray
    spread: ClassMoments

    @classmethod
    def of(cls, schema: Schema, features: np.ndarray, most_ramps: int) -> Columns:
        """For a sample's `features`."""
        encoding = Encoding(schema)
        ordered = np.sort(features.T[: encoding.width])
        least, greatest = ordered[:, 0], np.fmax.reduce(ordered, axis=1)
        is_number = ((ordered > least[:, None]) & (ordered < greatest[:, None])).any(axis=1)
        ramps = int(np.clip(_ALL_RAMPS // max(is_number.sum(), 1), 3, most_ramps))
        knots, scores = knots_of(ordered[is_number], ramps)
        varies = knots[-1] > knots[0]
        knots, scores = knots[:, varies], scores[:, varies]
        flags = np.flatnonzero(~is_number & (greatest > least))
        used = np.concatenate([np.flatnonzero(is_number)[varies], flags])
        margin = (knots[-1] - knots[0]) / 2
        fences = np.hstack(
            [[knots[0] - margin, knots[-1] + margin], [least[flags], greatest[flags]]]
        )
        if not len(used):  # nothing varies, and the first feature stands in
            used, fences = np.zeros(1, int), np.array([[-1e300], [1e300]])
        cells = np.clip((features[:, used] - fences[0]) / (fences[1] - fences[0]), 0, 1)
        return cls(
            replace(schema, target=None, group=None),
            used,
            fences,
            (knots - (knots[0] - margin)) / (4 * margin),
            np.diff(scores, axis=0),
            _often_missing(cells, encoding.columns[used]),
            _common_levels(features.T[encoding.width :]),
            _spread(cells),
        )

    @cached
    def encoding(self) -> Encoding:
        """Gives features for the sample's levels. Any later level is a gap."""
        return Encoding(self.schema)

    def features(self, rows: np.ndarray) -> np.ndarray:
        """All the features of rows (n, columns), and then the codes in the counted categories."""
        return self.encoding.block(rows, with_codes=True)

    def __call__(self, features: np.ndarray) -> Lines:
        """Of rows of `features`."""
        cells = features.T.take(self.used, axis=0) - self._low
        cells /= self._range
        np.minimum(np.maximum(cells, 0, out=cells), 1, out=cells)
        count, trust = self.knots.shape[1], 1.0
        flags, gaps, levels = self._spans
        steps = np.zeros((self._step_count, len(features)))
        if math.isnan(cells.sum()):
            missing = np.isnan(cells)
            steps[gaps] = missing[self.gapped]
            trust = (1 - self._portions @ missing) * ~missing.all(axis=0)
            self._fill(cells.T)
        ramps = steps[: self.rises.size].reshape(*self.rises.shape, len(features))
        np.subtract(cells[:count], self._feet, out=ramps)
        ramps *= self._slopes
        np.minimum(np.maximum(ramps, 0, out=ramps), 1, out=ramps)
        scores = cells.copy()
        np.einsum("mcn,mc->cn", ramps, self.rises, out=scores[:count])
        steps[flags] = cells[count:]
        if self.common.size:
            categories, codes = self.common
            steps[levels] = features.T[self.encoding.width + categories] == codes[:, None]
        return Lines(cells, scores, steps.take(self.kept, axis=0), trust)

    @cached
    def middles(self) -> np.ndarray:
        """(d,), halfway between each feature's least and greatest score."""
        return np.append(self.rises.sum(axis=0), np.ones(len(self.used) - self.rises.shape[1])) / 2

    def as_lines(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A complete row's cells and steps as clipped lines: their cells, slopes and levels."""
        width, ramps = len(self.used), slice(len(self.used), len(self.used) + self.rises.size)
        slopes, levels = np.ones(width + self._step_count), np.zeros(width + self._step_count)
        slopes[ramps], levels[ramps] = self._slopes.ravel(), -(self._feet * self._slopes).ravel()
        slopes[width:][self._spans[1].start :] = 0
        return np.append(np.arange(width), self._all_owners), slopes, levels

    def fenced(self, cells: np.ndarray) -> np.ndarray:
        """Which rows have a number on or beyond a fence, from their `Lines.cells`."""
        return (np.abs(cells[: self.knots.shape[1]] - 0.5) == 0.5).any(axis=0)

    @cached
    def owners(self) -> np.ndarray:
        """(s,), what each step is of: one of the d features, or of the counted categories next."""
        return self._all_owners[self.kept]

    @cached
    def sources(self) -> np.ndarray:
        """(s,), the schema's column that each step is of."""
        return np.array([*self.encoding.columns[self.used], *self.encoding.counted])[self.owners]

    @cached
    def penalty(self) -> np.ndarray:
        """(s, s), the prior precision of the steps' slopes. A column's ramps share a trend."""
        others = np.zeros(self._step_count - self.rises.size)
        trend = np.append(self.rises * _TREND, others)[self.kept]
        shares = trend / (1 + np.bincount(self.owners, trend**2)[self.owners])
        own = np.where(self.kept < self.rises.size, 1, _FLAG**-2)
        return np.diag(own) - np.outer(trend, shares) * (self.owners[:, None] == self.owners)

    def saved(self) -> Record:
        """The columns' record."""
        names = "used", "fences", "knots", "rises", "gapped", "common"
        arrays = {name: getattr(self, name) for name in names}
        return arrays | {"schema": self.schema.saved(), "spread": self.spread.saved()}

    @classmethod
    def restored(cls, record: Record) -> Columns:
        """The inverse of `saved`."""
        schema, spread = Schema.restored(record["schema"]), ClassMoments.restored(record["spread"])
        used = positions(record, "used", Encoding(schema).width)
        ramps, count = record["rises"].shape
        fences = numbers(record, "fences", (2, len(used)))
        require(used.shape == (spread.width,) and count <= len(used) and ramps, "used")
        require((fences[1] > fences[0]).all(), "fences")
        knots = numbers(record, "knots", (ramps + 1, count))
        rises = numbers(record, "rises", (ramps, count))
        gapped = positions(record, "gapped", len(used))
        common = positions(record, "common", 1 << 31)
        require(len(common) == 2 and (common[0] < len(Encoding(schema).counted)).all(), "common")
        return cls(schema, used, fences, knots, rises, gapped, common, spread)

    def _fill(self, cells: np.ndarray) -> None:
        """Put each gap's mean, given the rest of its row (n, d), in its place."""
        centre, covariance = self.gaussian.centres[0], self.gaussian.covariance
        for index, gaps in incomplete_parts(cells):
            means = centre + covariance.conditional(0, gaps).fill(cells[index] - centre)
            cells[index] = np.where(gaps.missing, means.clip(0, 1), cells[index])

    @cached
    def gaussian(self) -> Densities:
        """Of the cells. Gaps are filled under it."""
        scaled = ScaledMoments(self.spread)
        return Regularisation.of(scaled, 1.0, _FILLING_SHRINKAGE, "ml").gaussians(scaled)

    @cached
    def _portions(self) -> np.ndarray:
        """(d,), what each feature is of a row; 0 if the blend has learned from its gaps."""
        column = self.encoding.columns[self.used] + 1
        sizes = np.bincount(column)
        return ~np.isin(column, column[self.gapped]) / sizes[column] / np.count_nonzero(sizes)

    @cached
    def _low(self) -> np.ndarray:
        return self.fences[0, :, None]

    @cached
    def _range(self) -> np.ndarray:
        return self.fences[1, :, None] - self._low

    @cached
    def _feet(self) -> np.ndarray:
        return self.knots[:-1, :, None]

    @cached
    def _slopes(self) -> np.ndarray:
        widths = np.diff(self.knots, axis=0)[:, :, None]
        return 1 / np.where(widths > 1e-12, widths, np.inf)

    @cached
    def _all_owners(self) -> np.ndarray:
        ramps, count = self.rises.shape
        flags = np.arange(count, len(self.used))
        levels = len(self.used) + self.common[0]
        return np.concatenate([np.tile(np.arange(count), ramps), flags, self.gapped, levels])

    @cached
    def _spans(self) -> list[slice]:
        """Where the flags, the gaps and the levels stand among all steps, after the ramps."""
        sizes = len(self.used) - self.knots.shape[1], len(self.gapped), self.common.shape[1]
        return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=self.rises.size))]

    @cached
    def _step_count(self) -> int:
        return len(self._all_owners)

    @cached
    def kept(self) -> np.ndarray:
        """The steps that rise; in a wide table, only those of evenly spaced features."""
        rising = np.append(self._slopes > 0, np.ones(self._step_count - self.rises.size, bool))
        stride = -(-np.count_nonzero(rising) // _MOST_STEPS)
        return np.flatnonzero(rising & (self._all_owners % stride == 0))


def _often_missing(cells: np.ndarray, columns: np.ndarray) -> np.ndarray:
    first = np.unique(columns, return_index=True)[1]
    return first[np.isnan(cells[:, first]).sum(axis=0) >= _LEAST_GAPS]


def _common_levels(codes: np.ndarray) -> np.ndarray:
    found = []
    for category, cells in enumerate(codes.astype(int)):
        counts = np.bincount(cells)
        commonest = np.argsort(-counts, kind="stable")[:_MOST_COMMON]
        found += [(category, code) for code in commonest if counts[code] >= _LEAST_COMMON]
    return np.array(found, int).reshape(-1, 2).T


def _spread(cells: np.ndarray) -> ClassMoments:
    missing = np.isnan(cells)
    means = np.nansum(cells, axis=0) / np.maximum((~missing).sum(axis=0), 1)
    structure = Auto.needs.structure(1, cells.shape[1], len(cells) - 1)
    return ClassMoments.of_complete(Batch.of(np.where(missing, means, cells)), structure)

"""Finding the rows of a source that stand clearly apart from their class.

The bulk of each class is found in a bounded sample. If that is not all the rows, one pass counts
their distances, since only all of them show whether the tail has a gap. A last pass lists the rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from quadric.data.batch import Batch
from quadric.data.encoding import Encoding
from quadric.data.labels import by_class, locate
from quadric.data.source import Source
from quadric.decide.law import contributions
from quadric.fitting.bulk import MOST_APART, Bulk, first_clear_gap
from quadric.moments.statistics import Statistics
from quadric.text import quoted

MOST_LISTED = 100_000
_MOST_NAMED, _MOST_EXPLAINED = 20, 5
_MOST_START_ROWS, _MOST_START_WORK = 1024, 1 << 28
_FEW_DISTINCT, _MOST_REPEATS = 20, 4
_CELLS_PER_CLASS, _MOST_CELLS = 1 << 16, 1 << 19  # in a block, which is best kept in the cache
_BINS_PER_LOG, _BINS = 20, 1000
_BIN_LOGS = (np.arange(_BINS) + 0.5) / _BINS_PER_LOG  # each bin's middle

RowNames: TypeAlias = Callable[[list[int]], list[str]]
"""What to call the rows at some positions."""


class Cell(NamedTuple):
    """The cell that is most to blame for a row's distance, and what is `usual` in its class."""

    distance: float
    row: int
    column: int
    value: float
    usual: float


@dataclass(frozen=True, eq=False)
class Outliers:
    """Among `length` consecutive rows, `count` stand apart.

    Attributes:
        rows: The positions of the first `MOST_LISTED` of them.
        cells: Those of the few that lie farthest out.
    """

    length: int
    count: int
    rows: np.ndarray
    cells: tuple[Cell, ...] = ()

    def __bool__(self) -> bool:
        return self.count > 0

    def __add__(self, later: Outliers) -> Outliers:
        rows = np.concatenate([self.rows, later.rows + self.length])[:MOST_LISTED]
        cells = [*self.cells, *(cell._replace(row=cell.row + self.length) for cell in later.cells)]
        return Outliers(self.length + later.length, self.count + later.count, rows, _worst(cells))

    def described(self, columns: tuple[str, ...], row_names: RowNames) -> str:
        """The rows in words, the farthest first and with the cell to blame."""
        texts = row_names([cell.row for cell in self.cells])
        for at, (_, _, column, value, usual) in enumerate(self.cells[:_MOST_EXPLAINED]):
            texts[at] += f" ({value:.10g} in {quoted(columns[column])}, usually about {usual:.4g})"
        more = self.count - len(texts)
        return "; ".join(texts + [f"and {more:,} more"] * (more > 0))


NO_OUTLIERS = Outliers(0, 0, np.empty(0, np.intp))


@dataclass(frozen=True, eq=False)
class Screen:
    """The bulks of the classes `labels`. A class without one keeps all its rows."""

    labels: np.ndarray
    bulks: dict[int, Bulk]

    @classmethod
    def of(cls, statistics: Statistics, work: int) -> Screen:
        """From the sample. Past that much `work` for their matrices, correlations are ignored."""
        sample, schema, bulks = statistics.sample.batch, statistics.schema, {}
        numeric = ~np.isin(np.arange(schema.width), [*schema.categories])
        weights, width, whole = sample.row_weights(), int(numeric.sum()), _is_whole(statistics)
        affordable = len(sample.labels) * width**3 <= work
        for k, index in by_class(sample.codes):
            index = _starting_rows(index[weights[index] > 0], weights)
            # Beside a fit to too few rows, all the others would look far.
            fair = whole or len(index) >= 4 * width
            if bulk := Bulk.of(sample.rows.array[index], numeric, affordable and fair):
                bulks[k] = bulk
        return cls(sample.labels, bulks)

    def __bool__(self) -> bool:
        return any(bulk.limit < np.inf for bulk in self.bulks.values())

    def kept(self, batch: Batch) -> Batch:
        """The batch with weight 0 for the rows that stand apart."""
        apart = np.zeros(batch.rows.length, bool)
        for k, index, _, distances in self._measured(batch):
            apart[index] = distances > self.bulks[k].limit
        return batch.without(apart) if apart.any() else batch

    def outliers(self, batch: Batch) -> Outliers:
        """The rows of a batch that stand apart."""
        apart, cells = np.zeros(batch.rows.length, bool), []
        for k, index, rows, distances in self._measured(batch):
            beyond = np.flatnonzero(distances > self.bulks[k].limit)
            apart[index[beyond]] = True
            if (worst := beyond[np.argsort(-distances[beyond], kind="stable")[:_MOST_NAMED]]).size:
                cells += _blamed(self.bulks[k], rows[worst], distances[worst], index[worst])
        found = np.flatnonzero(apart)
        return Outliers(len(apart), len(found), found[:MOST_LISTED], _worst(cells))

    def histograms(self, batch: Batch) -> np.ndarray:
        """Classes × 2 × bins of ln(1 + squared distance): the rows in each, and their weight."""
        found = np.zeros((len(self.labels), 2, _BINS))
        for k, index, _, distances in self._measured(batch):
            bins = np.minimum(np.log1p(distances) * _BINS_PER_LOG, _BINS - 1).astype(np.intp)
            rows = np.bincount(bins, minlength=_BINS)
            weights = (
                rows if batch.weights is None else np.bincount(bins, batch.weights[index], _BINS)
            )
            found[k] += rows, weights
        return found

    def with_limits_from(self, histograms: np.ndarray) -> Screen:
        """The same bulks, which end where all the rows leave a clear gap."""
        bulks = {}
        for k, bulk in self.bulks.items():
            filled = np.flatnonzero(histograms[k, 0])[::-1]
            counts = histograms[k, 0, filled].astype(np.int64)
            limit = first_clear_gap(_BIN_LOGS[filled], counts, bulk.gaussians.rank)
            bulks[k] = replace(bulk, limit=limit)
        return replace(self, bulks=bulks).sparing_the_heavy(histograms)

    def sparing_the_heavy(self, histograms: np.ndarray) -> Screen:
        """Without the limits that would set aside too much of a class's weight."""
        distances, bulks = np.expm1(_BIN_LOGS), {}
        for k, bulk in self.bulks.items():
            weights = histograms[k, 1]
            heavy = weights[distances > bulk.limit].sum() > MOST_APART * weights.sum()
            bulks[k] = replace(bulk, limit=np.inf) if heavy else bulk
        return replace(self, bulks=bulks)

    def _measured(self, batch: Batch) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
        """The class, positions, cells and distances of the rows that count, some at a time."""
        places = locate(batch.labels, self.labels)
        cells = min(len(self.bulks) * max(_CELLS_PER_CLASS, 256 * batch.rows.width), _MOST_CELLS)
        for part, block in batch.rows.host_blocks(cells) if self.bulks else ():
            for code, index in _counting_by_class(batch, part):
                if (k := int(places[code])) in self.bulks:
                    rows = block if len(index) == len(block) else block[index]
                    yield k, index + part.start, rows, self.bulks[k].distances(rows)


class SetAside(NamedTuple):
    """The outliers among a source's rows, and the screen that tells them."""

    outliers: Outliers
    screen: Screen


NOTHING_ASIDE = SetAside(NO_OUTLIERS, Screen(np.empty(0), {}))


def set_aside(source: Source, statistics: Statistics) -> SetAside:
    """The outliers of a source, of whose rows these are the `statistics`."""
    if not statistics.sample:
        return NOTHING_ASIDE
    screen = _settled(Screen.of(statistics, _MOST_START_WORK), source, statistics)
    return SetAside(source.fold(screen.outliers), screen) if screen else NOTHING_ASIDE


def suspects(source: Source, statistics: Statistics) -> Outliers:
    """The same in less time: the source is read again only if the statistics hint at outliers."""
    screen = Screen.of(statistics, _MOST_START_WORK >> 6)
    if screen or (not _is_whole(statistics) and _wider_than_its_sample(statistics)):
        screen = _settled(screen, source, statistics)
    return source.fold(screen.outliers) if screen else NO_OUTLIERS


def _counting_by_class(batch: Batch, part: slice) -> Iterator[tuple[int, np.ndarray]]:
    """The positions within a `part` of the batch of each class's rows that have weight."""
    codes = batch.codes[part]
    classes = [(0, np.arange(len(codes)))] if len(batch.labels) <= 1 else by_class(codes)
    for code, index in classes:
        if batch.weights is not None:
            index = index[batch.weights[part][index] > 0]
        if len(index):
            yield code, index


def _settled(screen: Screen, source: Source, statistics: Statistics) -> Screen:
    """The screen with the limits that all the rows bear out."""
    if not _is_whole(statistics):
        return screen.with_limits_from(source.fold(screen.histograms)) if screen.bulks else screen
    if not screen:
        return screen
    return screen.sparing_the_heavy(screen.histograms(statistics.sample.batch))


def _is_whole(statistics: Statistics) -> bool:
    """Whether the bulks can be found from all the rows."""
    sample = statistics.sample
    return sample.whole and np.bincount(sample.batch.codes).max(initial=0) <= _MOST_START_ROWS


def _starting_rows(index: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A bounded number of a class's distinct rows. Among very few, repeats count too."""
    if 0 < len(index) < _FEW_DISTINCT:
        repeats = np.minimum(weights[index] / weights[index].min() + 1e-9, _MOST_REPEATS)
        return np.repeat(index, repeats.astype(np.intp))
    if len(index) <= _MOST_START_ROWS:
        return index
    return index[np.arange(_MOST_START_ROWS) * len(index) // _MOST_START_ROWS]


def _wider_than_its_sample(statistics: Statistics) -> bool:
    """Whether rows outside the sample have doubled the variance of some column of numbers."""
    encoding, moments = Encoding(statistics.schema), statistics.moments
    numeric = np.flatnonzero([level is None for _, level in encoding.features])
    moments, sample = moments.of_columns(numeric), statistics.sample.batch.among(moments.labels)
    cells = sample.rows.array[:, encoding.columns[numeric]]
    expected, weights = np.zeros(moments.width), sample.row_weights()
    for k, index in by_class(sample.codes):
        seen = weights[index, None] * ~np.isnan(cells[index])
        total = np.maximum(seen.sum(axis=0), 1e-300)
        rows = np.nan_to_num(cells[index] - moments.mean[k])
        rows -= np.sum(seen * rows, axis=0) / total
        expected += moments.count[k] * np.sum(seen * rows**2, axis=0) / total
    return bool(((moments.scatter.diagonal.sum(axis=0) > 2 * expected) & (expected > 0)).any())


def _blamed(bulk: Bulk, rows: np.ndarray, distances: np.ndarray, at: np.ndarray) -> list[Cell]:
    with np.errstate(over="ignore", invalid="ignore"):
        columns = contributions(bulk.gaussians, rows).argmax(axis=1)
    values, usual = rows[np.arange(len(rows)), columns], bulk.gaussians.centres[0, columns]
    fields = (each.tolist() for each in (distances, at, columns, values, usual))
    return [Cell(*cell) for cell in zip(*fields, strict=True)]


def _worst(cells: Iterable[Cell]) -> tuple[Cell, ...]:
    return tuple(sorted(cells, key=lambda cell: (-cell.distance, cell.row))[:_MOST_NAMED])

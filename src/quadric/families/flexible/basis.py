"""The fixed functions of a row that the members model, and how the sample decides them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quadric.data.batch import Batch
from quadric.data.encoding import Encoding
from quadric.data.rows import as_rows
from quadric.data.schema import Schema
from quadric.families.flexible.clusters import FLAG_SPACING, Bumps, Subclasses
from quadric.families.flexible.columns import Columns
from quadric.families.flexible.products import MOST_FACTORS, chosen_products, multiplied
from quadric.lazy import cached
from quadric.moments.sample import row_hashes
from quadric.saved import Record, numbers, positions, require

LARGE = 6000
"""Of a sample of more rows, one in four is kept for the blend, and has no say in the basis."""

_LEAST_FOR_PRODUCTS = 500
_PILOT_RIDGE = 30
_BLOCK_ROWS = 2000
_MOST_CHOOSING_CELLS = 1 << 23


class Views(NamedTuple):
    """Some rows in each of the members' coordinates, features × rows. `Lines` has the first two."""

    cells: np.ndarray
    scores: np.ndarray
    ramps: np.ndarray
    bumps: np.ndarray
    trust: np.ndarray | float


class _Sizes(NamedTuple):
    ramps: int
    bumps: int
    parts: int
    candidates: int
    rounds: int
    per_round: int
    threshold: float

    @classmethod
    def of(cls, rows: int) -> _Sizes:
        """Products that are chosen on the blend's own rows must pass a stricter test."""
        if rows > LARGE:
            return cls(20, 400, 24, 200, 7, 50, 11)
        return cls(10, 250, 6, 120, 3 * (rows >= _LEAST_FOR_PRODUCTS), 20, 20)


@dataclass(frozen=True, eq=False, repr=False)
class Basis:
    """Knots, products, bumps and subclasses. Flexible models that share one can be merged.

    Attributes:
        products: (q, MOST_FACTORS), of the columns' steps.
        rows: The number of distinct rows that it was chosen on.
        stood_for: The number of rows that those were a sample of.
        fenced_share: The share of their weight in rows that had a number beyond its fences.
    """

    columns: Columns
    products: np.ndarray
    bumps: Bumps
    subclasses: Subclasses
    rows: int
    stood_for: float
    fenced_share: float

    @classmethod
    def of(cls, schema: Schema, sample: Batch, unit: float, stood_for: float) -> Basis:
        """For a sample of distinct rows, in which an observation weighs `unit`."""
        sizes = _Sizes.of(sample.rows.length)
        features = Encoding(schema).block(sample.rows.array, with_codes=True)
        columns, weights = Columns.of(schema, features, sizes.ramps), sample.row_weights() / unit
        scores, steps, fenced = _rounded_lines(columns, features)
        order = _choosing_rows(scores, sample.codes, weights, _MOST_CHOOSING_CELLS // len(steps))
        scores, steps = scores[order] + columns.middles, steps[:, order]
        weights = np.maximum(_rounded(weights[order]), 2.0**-20)
        present, codes = np.unique(sample.codes[order], return_inverse=True)
        indicators = np.arange(len(present))[:, None] == codes
        effects = _effects(columns, steps, indicators, weights)
        candidates = np.argsort(-effects[columns.owners], kind="stable")[: sizes.candidates]
        spacing = np.where(np.arange(len(columns.used)) < columns.knots.shape[1], 1, FLAG_SPACING)
        return cls(
            columns,
            chosen_products(steps, candidates, indicators, weights, *sizes[-3:]),
            Bumps.of(scores, _relevance(effects[: len(columns.used)], scores), sizes.bumps),
            Subclasses.of(scores, spacing, sample.labels[present], codes, sizes.parts),
            sample.rows.length,
            stood_for,
            float(np.average(fenced, weights=sample.weights)),
        )

    def __call__(self, features: np.ndarray) -> Views:
        """Of rows of `columns.features`."""
        cells, scores, steps, trust = self.columns(features)
        return Views(cells, scores, multiplied(steps, self.products), self.bumps(scores), trust)

    def reserved(self, rows: np.ndarray) -> np.ndarray:
        """Which of these rows (n, columns) would be kept for the blend in a `LARGE` sample."""
        return _reserved(_keys(_rounded_lines(self.columns, self.columns.features(rows))[0]))

    @cached
    def ramp_penalty(self) -> np.ndarray:
        """The prior precision of the slopes of the steps and their products."""
        steps = len(self.columns.owners)
        penalty = np.eye(steps + len(self.products))
        penalty[:steps, :steps] = self.columns.penalty
        return penalty

    def is_same(self, other: Basis) -> bool:
        """Whether the two are the same functions. Their classes may be spelled differently."""
        return self.columns.schema == other.columns.schema and all(
            map(np.array_equal, self._arrays, other._arrays)
        )

    def saved(self) -> Record:
        """The basis's record."""
        parts = {name: getattr(self, name).saved() for name in ("columns", "bumps", "subclasses")}
        plain = "products", "rows", "stood_for", "fenced_share"
        return parts | {name: getattr(self, name) for name in plain}

    @classmethod
    def restored(cls, record: Record) -> Basis:
        """The inverse of `saved`."""
        columns = Columns.restored(record["columns"])
        products = positions(record, "products", 2 * len(columns.owners) + 1)
        width = len(columns.used)
        require(products.shape[1:] == (MOST_FACTORS,), "products")
        return cls(
            columns,
            products,
            Bumps.restored(record["bumps"], width),
            Subclasses.restored(record["subclasses"], width),
            int(numbers(record, "rows", (), least=1)),
            numbers(record, "stood_for", (), least=0),
            numbers(record, "fenced_share", (), least=0),
        )

    def __repr__(self) -> str:
        return f"<basis from {self.rows:,} rows>"

    def __deepcopy__(self, memo: dict[int, object]) -> Basis:
        return self

    @property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        columns, centres = self.columns, (self.bumps.centres, self.subclasses.centres)
        return columns.fences, columns.knots, columns.rises, self.products, *centres


def _rounded_lines(
    columns: Columns, features: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Scores about their middles (n, d), steps (s, n), and which rows are fenced.

    Once rounded, they are the same bit for bit in any units, and so is all that is chosen on them.
    """
    scores, steps, fenced = [], [], []
    for start in range(0, len(features), _BLOCK_ROWS):
        lines = columns(features[start : start + _BLOCK_ROWS])
        scores.append(_rounded(lines.scores.T - columns.middles))
        steps.append(_rounded(lines.steps).astype(np.float32))
        fenced.append(columns.fenced(lines.cells))
    return np.vstack(scores), np.hstack(steps), np.hstack(fenced)


def _choosing_rows(
    scores: np.ndarray, codes: np.ndarray, weights: np.ndarray, room: int
) -> np.ndarray:
    """The rows that have a say, shuffled by their own values."""
    keys = _keys(scores)
    order = np.lexsort((weights, codes, keys, _symmetric_keys(scores)))
    if len(order) > LARGE and (choosing := order[~_reserved(keys[order])]).size:
        return choosing[: max(room, LARGE // 2)]
    return order


def _rounded(values: np.ndarray) -> np.ndarray:
    return np.rint(values * 1024) / 1024 + 0.0  # which makes −0 into 0


def _keys(scores: np.ndarray) -> np.ndarray:
    return row_hashes(as_rows(scores), 0, len(scores))


def _symmetric_keys(scores: np.ndarray) -> np.ndarray:
    """Keys that neither the columns' order nor their signs change. All the sums are exact."""
    centred = scores - _rounded(scores.mean(axis=0))
    return _keys(np.vecdot(centred, centred)[:, None])


def _reserved(keys: np.ndarray) -> np.ndarray:
    return keys % 4 == 0


def _effects(
    columns: Columns, steps: np.ndarray, indicators: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """For each owner of steps, the spread of its term in an additive fit to the `indicators`."""
    root = np.sqrt(weights, dtype=np.float32)
    centred = (steps - (steps @ root**2 / weights.sum())[:, None].astype(np.float32)) * root
    scatter = (centred @ centred.T).astype(float)
    cross = centred @ (indicators * root).T
    slopes = np.linalg.solve(scatter + _PILOT_RIDGE * columns.penalty, cross)
    within = scatter * (columns.owners[:, None] == columns.owners)
    squares = np.bincount(columns.owners, np.vecdot(within @ slopes, slopes), len(columns.used))
    return _rounded(np.sqrt(np.maximum(squares, 0) / max(squares.max(), 1e-300)))


def _relevance(effects: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """(d,), what each score counts for in distances. The fewer the rows, the more alike."""
    squares = (effects / (scores.std(axis=0) + 0.1)) ** 2
    return np.sqrt(squares + (0.3 + 100 / len(scores)) * squares.mean() + 1e-12)

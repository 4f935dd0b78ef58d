"""A counted category as one more factor of each class's density: P(level | class)."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from quadric.data.batch import Batch
from quadric.data.encoding import MOST_INDICATORS
from quadric.data.rows import Rows
from quadric.data.schema import Schema
from quadric.estimation.evidence import best_on_grid
from quadric.lazy import cached


@dataclass(frozen=True, eq=False)
class Frequencies:
    """P(level l | class k) = (n_kl + a_k) / (n_k + L a_k), for the `counted` categories.

    Attributes:
        counts: For every category of the schema, its n_kl as numbers of rows, (K, L).
    """

    schema: Schema
    counts: dict[int, np.ndarray]

    @cached
    def counted(self) -> list[int]:
        """The positions of the categories that have no indicators."""
        return [at for at, category in self.schema.categories.items() if category.counted]

    @cached
    def log_tables(self) -> tuple[np.ndarray, ...]:
        """For each counted category ln P, (K, L + 1), whose last column is 0, for a gap."""
        logs = (
            np.log(smoothed / smoothed.sum(axis=1, keepdims=True)) for smoothed in self._smoothed
        )
        return tuple(np.pad(table, ((0, 0), (0, 1))) for table in logs)

    def left_out(
        self, rows: np.ndarray, codes: np.ndarray, weights: np.ndarray
    ) -> np.ndarray | float:
        """Classes × rows: Σ ln P of training rows (n, columns), each less `weights` of itself."""
        total: np.ndarray | float = 0.0
        for at, smoothed, table in zip(self.counted, self._smoothed, self.log_tables, strict=True):
            levels = self.schema.categories[at].codes(rows[:, at])
            logs, seen = table[:, levels], np.flatnonzero(levels < smoothed.shape[1])
            own, removed = codes[seen], weights[seen]
            rest = np.maximum(smoothed[own, levels[seen]] - removed, 1e-300)
            logs[own, seen] = np.log(rest / np.maximum(smoothed.sum(axis=1)[own] - removed, rest))
            total = total + logs
        return total

    def without_lone_levels(self, batch: Batch) -> Batch:
        """Training rows with a gap for each level that no other row has: left out, it is unseen."""
        lone = {
            at: np.append(table.sum(axis=0) <= 1 + 1e-9, False) for at, table in self.counts.items()
        }
        if not any(each.any() for each in lone.values()):
            return batch
        rows = batch.rows

        def read(start: int, stop: int) -> np.ndarray:
            block = np.array(rows.on_host(start, stop))
            for at, category in self.schema.categories.items():
                block[lone[at][category.codes(block[:, at])], at] = np.nan
            return block

        shape = rows.length, rows.width
        return replace(batch, rows=Rows(shape, read=read, names=rows.names, levels=rows.levels))

    @cached
    def _smoothed(self) -> list[np.ndarray]:
        return [self.counts[at] + _pseudo_counts(self.counts[at])[:, None] for at in self.counted]


def _pseudo_counts(counts: np.ndarray) -> np.ndarray:
    """(K,): Laplace's 1, or for many levels m rows that are shared as the classes' rows are.

    m is the number under which each row's level best predicts its class, with the row left out.
    """
    if counts.shape[1] <= MOST_INDICATORS:
        return np.ones(len(counts))
    shares = np.maximum(counts.sum(axis=1) / counts.sum(), 1e-12)
    classes, levels = np.nonzero(counts)
    cells = counts[classes, levels]
    own, all_classes = np.maximum(cells - 1, 0), counts.sum(axis=0)[levels] - np.minimum(cells, 1)

    def log_likelihood(strengths: np.ndarray) -> np.ndarray:
        return np.array(
            [cells @ np.log((own + m * shares[classes]) / (all_classes + m)) for m in strengths]
        )

    return shares * best_on_grid(log_likelihood, -1, 6)

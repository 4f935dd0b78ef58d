"""The detector: one Gaussian, which flags the rows that lie too far from it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quadric.data.batch import Batch
from quadric.data.rows import Rows, as_rows
from quadric.decide.law import Law
from quadric.errors import InputError
from quadric.families.base import Family
from quadric.families.regularised import Quadratic
from quadric.lazy import cached
from quadric.learner import Coded, Learner
from quadric.moments.statistics import Statistics
from quadric.saved import Record, require

_ONE_GAUSSIAN = Quadratic()
VERDICTS = np.array(["typical", "atypical"])


@dataclass(frozen=True, eq=False)
class Detector(Learner):
    """Flags a share `alpha` of ordinary rows. Its `family` only fills gaps."""

    family: Family = _ONE_GAUSSIAN
    robust: bool = True
    alpha: float = 0.01

    labelled = False

    @property
    def name(self) -> str:
        return "detector"

    @property
    def title(self) -> str:
        return "A detector: one Gaussian, which flags the rows that lie too far from it"

    @property
    def parameters(self) -> dict[str, Any]:
        return {"alpha": self.alpha} | self._shared

    def with_parameters(self, **changes: Any) -> Detector:
        return replace(self, **changes)

    def check(self) -> None:
        super().check()
        if not (isinstance(self.alpha, float | np.floating) and 0 < self.alpha < 1):
            raise InputError(f"alpha must lie strictly between 0 and 1, not {self.alpha!r}.")

    def ready(self) -> Detector:
        _ = self.scaled
        return self

    @property
    def notes(self) -> list[str]:
        return list(self.remarks)

    @property
    def law(self) -> Law:
        """The law of the squared distances."""
        return self.laws[0]

    def typicality(self, rows: Rows, training: bool = False) -> np.ndarray:
        """The chance that a new row, or a `training` one, lies farther out, (n,)."""
        rows = self.encoding.rows(rows)
        if training:
            return self.typicalities.training_p_values(Batch.of(rows).aged(self.fading))
        return self.typicalities.p_values(rows)[:, 0]

    @cached
    def limit(self) -> float:
        """The squared distance beyond which a row is atypical."""
        return float(self.law.distance_at(self.alpha)[0])

    def squared_distances(self, rows: Rows) -> np.ndarray:
        """(n,). For a row with gaps, that of an equally typical complete row."""
        return self._as_complete(*self.law.distances(self.encoding.rows(rows)))

    def contributions(self, rows: Rows) -> np.ndarray:
        """Rows × features: the parts of the squared distance."""
        return self.law.contributions(self.encoding.rows(rows))

    def membership(self, features: np.ndarray) -> np.ndarray:
        return np.ones((1, len(features)))

    def answers(self, rows: Rows, typicality: bool = True) -> dict[str, np.ndarray | Coded]:
        distances, ranks = self.law.distances(self.encoding.rows(rows))
        chances, blame = self.law.p_values(distances, ranks)[:, 0], np.full(rows.length, -1)
        if (odd := np.flatnonzero(chances < self.alpha)).size:
            blame[odd] = self.contributions(as_rows(rows.take(odd))).argmax(axis=1)
        return {
            "prediction": Coded((chances < self.alpha).astype(np.int8), VERDICTS),
            "typicality": chances,
            "blame": Coded(blame, np.array(self.encoding.shown_names)),
            "squared_distance": self._as_complete(distances, ranks),
            "limit": np.full(rows.length, self.limit),
        }

    def saved(self) -> Record:
        return {"type": "Detector", "alpha": self.alpha} | super().saved()

    @classmethod
    def restored(cls, record: Record) -> Detector:
        statistics = Statistics.restored(record)
        require(len(statistics.moments.labels) == 1, "labels")
        return cls(alpha=record["alpha"])._holding(record, statistics)

    def _as_complete(self, distances: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        law = self.law
        if (partial := np.flatnonzero(ranks[:, 0] < law.gaussians.rank)).size:
            distances[partial] = law.distance_at(law.p_values(distances[partial], ranks[partial]))
        return distances[:, 0]

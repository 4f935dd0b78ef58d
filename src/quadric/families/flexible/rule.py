"""The flexible model's rule: a weighted sum of its members' softened scores."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from quadric.data.device import HOST, Array, Device, to_host
from quadric.data.encoding import Encoding
from quadric.data.rows import Rows
from quadric.decide.decider import Decider
from quadric.errors import InputError
from quadric.families.flexible.blend import SoftBlend, softened
from quadric.families.flexible.scorer import Scorer
from quadric.families.flexible.single_row import SingleRow
from quadric.lazy import cached
from quadric.passes.score import Measure, score_rows

_BLOCK_ROWS = 1000  # their ramps and bumps fit the cache


@dataclass(frozen=True, eq=False)
class FlexibleRule(Decider):
    """`Decider` describes the attributes that are not here.

    Attributes:
        places: If rows are features already, where the basis's stand among them, or −1.
    """

    scorer: Scorer
    blend: SoftBlend
    priors: np.ndarray
    encoding: Encoding | None = None
    costs: np.ndarray | None = None
    reject: float | None = None
    places: np.ndarray | None = None

    tail = math.inf

    @property
    def quadrics(self) -> NoReturn:
        raise InputError(
            "A flexible model has no equation: it blends Gaussian models of ramps, bumps and "
            "subclasses, so its boundaries are not quadrics. Plot its boundary and its effects, "
            "or fit the default model, which has one."
        )

    @cached
    def on_features(self) -> FlexibleRule:
        if self.encoding is None:
            return self
        fixed = self.scorer.basis.columns.encoding
        uncoded = np.full(len(fixed.counted), -1)
        return replace(self, places=np.append(self.encoding.positions_of(fixed), uncoded))

    def applied(self, rows: Rows, finish: Measure) -> Array:
        if rows.length == 1 and rows.device is HOST and (single := self._single_row):
            row = rows.block(0, 1)
            features = self.scorer.basis.columns.features(row)
            if np.vdot(row, row) < 1e30 and (features is row or not np.isnan(features).any()):
                return self.excluding(finish)(self.combined(single(features)), HOST, 0).T
        work = len(self.scorer.basis.ramp_penalty) + 20 * len(self.scorer.basis.bumps.centres)
        finish = self.excluding(finish)
        return score_rows(
            rows, self._measure, lambda _, scores: scores, finish, len(self.priors), work
        )

    def combined(self, scores: np.ndarray, trust: np.ndarray | float = 1.0) -> np.ndarray:
        """Classes × rows, from the scores of the scorer's members."""
        weights, margins, bias, log_priors = self._constants
        soft = softened(scores, margins).reshape(len(weights), -1)
        return weights.dot(soft).reshape(scores.shape[1:]) + (log_priors + bias * trust)

    def _measure(self, block: Array, device: Device = HOST, cells: int = 0) -> Array:
        if device is not HOST:
            return device.put(self._measure(to_host(device.widen(block))))
        if np.isinf(block).any():  # the fences would hide it from the check that refuses it
            return np.full((len(self.priors), len(block)), np.nan)
        if len(block) <= _BLOCK_ROWS:
            return self._scores(block)
        starts = range(0, len(block), _BLOCK_ROWS)
        return np.hstack([self._scores(block[start : start + _BLOCK_ROWS]) for start in starts])

    def _scores(self, block: np.ndarray) -> np.ndarray:
        if not len(block):
            return np.empty((len(self.priors), 0))
        if self.places is not None:
            features = np.where(self.places < 0, np.nan, block[:, self.places])
            return self.combined(*self.scorer(features, None))
        return self.combined(*self.scorer(self.scorer.basis.columns.features(block), block))

    @cached
    def _single_row(self) -> SingleRow | None:
        suited = self.places is None and SingleRow.suits(self.scorer)
        return SingleRow(self.scorer) if suited else None

    @cached
    def _constants(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        (weights, margins, bias), members = self.blend, self.scorer.members
        return (
            weights[members],
            margins[members, None, None],
            bias[:, None],
            self.log_priors[:, None],
        )

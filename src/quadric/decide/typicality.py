"""How usual a row is for each class: the chance that a new row of that class lies farther out.

The exact law for Gaussian rows is used where the fitted rows, each held out, agree with it.
Elsewhere a row is ranked among them. docs/alarms.md has the formulas.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from quadric.data.batch import Batch
from quadric.data.rows import Rows
from quadric.decide.calibration import NO_CALIBRATION, Calibration, Scores
from quadric.decide.law import Law
from quadric.decide.metric import Metric, Metrics
from quadric.estimation.left_out import LeftOut
from quadric.estimation.scaled import ScaledMoments
from quadric.lazy import cached
from quadric.moments.statistics import Statistics

_FEW_ROWS, _ROWS_TO_SWITCH = 30, 100
_FEW_INCOMPLETE = 0.1
_MOST_UNSCORED = 0.1


class Recent(NamedTuple):
    """A calibration that was worked out a little earlier, and the weight that was added since.

    It spares a stream that scores each row before learning it from holding out its whole sample
    every time. It is for the model whose `statistics` these are, and no other.
    """

    calibration: Calibration = NO_CALIBRATION
    added: float = np.inf
    statistics: Statistics | None = None

    def after(self, later: Statistics, both: Statistics) -> Recent:
        """For the statistics of `both` the earlier and the `later` rows, if those change little."""
        added, earlier = self.added + float(later.moments.count.sum()), self.statistics
        if earlier is None or added > _MOST_UNSCORED * both.moments.count.sum():
            return NOT_RECENT
        if earlier.moments.mean.shape != both.moments.mean.shape:
            return NOT_RECENT
        return Recent(replace(self.calibration, covered=both.moments.count), added, both)


NOT_RECENT = Recent()


@dataclass(frozen=True, eq=False)
class Typicality:
    """A model's laws, from its moments, a sample of its features, and the `stored` calibration.

    Attributes:
        separate: Whether classes may have their own covariances.
        forgetting: The factor by which each row faded those before it.
    """

    fitted: ScaledMoments
    sample: Batch | None
    stored: Calibration
    separate: bool
    forgetting: float

    @cached
    def calibration(self) -> Calibration:
        """What the earlier rows and the sample say together."""
        if self.sample is None:
            return self._earlier
        shared = self._updated(self._earlier.shared, self._shared_metrics).weighed(~self._has_own)
        moments = self.fitted.moments
        both = Calibration(moments.labels, shared, self._own_scores, moments.count)
        if self._informed:
            return both
        return replace(both, unscored=True, inherited=self._earlier.inherited)

    @cached
    def laws(self) -> list[Law]:
        """Laws that between them cover the classes that have rows."""
        own = [metric for metric in self._own_metrics if self._has_own[metric.classes[0]]]
        calibration = self.calibration
        by_own = self._has_own | (calibration.shared.weight == 0)
        scores = calibration.shared
        if by_own.any():
            scores = calibration.own.weighed(by_own) + scores.weighed(~by_own)
        agrees, tails, widths, departed = scores.laws

        def law(metric: Metric) -> Law:
            classes, inherited = metric.classes, calibration.inherited
            plain = Law(metric, [None] * len(classes), np.ones(len(classes)), departed[classes])
            if self._informed:
                exact = agrees & (metric.exact and self._mostly_complete)
                ranked = [None if exact[k] else tails[k] for k in classes]
                return replace(plain, tails=ranked, widths=widths[classes])
            if inherited and not metric.exact:
                return replace(plain, tails=[inherited] * len(classes), inherited=True)
            return plain

        return [law(metric) for metric in own + self._shared_metrics]

    def p_values(self, rows: Rows) -> np.ndarray:
        """Rows × classes: the chance that a new row of that class lies farther out."""
        chances = np.zeros((rows.length, len(self.fitted.count)))
        for law in self.laws:
            chances[:, law.classes] = law.p_values(*law.distances(rows))
        return chances

    def training_p_values(self, batch: Batch) -> np.ndarray:
        """Each fitted row's p-value for its own class, (n,). The weights say how much is left."""
        chances = np.zeros(batch.rows.length)
        for part, block in batch.rows.host_blocks():
            batch.rows.refuse_infinity(block, part.start)
            left = self._left_out(block, batch.codes[part], batch.row_weights(part))
            for law in self.laws:
                if (own := np.isin(left.codes, law.classes)).any():
                    chances[part][own] = law.training_p_values(_some(left, own))
        return chances

    @cached
    def _scaled(self) -> ScaledMoments:
        """The moments, counted as the equal rows that would be as precise under forgetting."""
        if self.forgetting == 1:
            return self.fitted
        moments = self.fitted.moments
        faded = max(2 - float(moments.rows.sum()) * (1 - self.forgetting), 1)
        return ScaledMoments(moments.faded((1 + self.forgetting) / faded))

    @cached
    def _earlier(self) -> Calibration:
        return self.stored.among(self.fitted.moments.labels)

    @cached
    def _informed(self) -> bool:
        """Whether enough rows were held out, as they were unless the model is from an old file."""
        if not self._earlier.unscored:
            return True
        rows = float(self._earlier.shared.rows.sum() + self._earlier.own.rows.sum())
        if self.sample is not None:
            rows += float(self.sample.row_weights().sum()) * self.fitted.weight_scale
        return rows > 0 and rows >= min(_FEW_ROWS, self.fitted.total_freedom / 3)

    @property
    def _mostly_complete(self) -> bool:
        """Whether the exact law may hold: it takes the rows that were fitted to have no gaps."""
        moments = self.fitted.moments
        return bool(moments.incomplete.sum() <= _FEW_INCOMPLETE * moments.count.sum())

    @cached
    def _metrics(self) -> Metrics:
        return Metrics(self._scaled, regularise=self._informed)

    @cached
    def _may_have_own(self) -> np.ndarray:
        return self._metrics.may_have_their_own() & self.separate

    @cached
    def _own_metrics(self) -> list[Metric]:
        return self._metrics.own(np.flatnonzero(self._may_have_own))

    @cached
    def _own_scores(self) -> Scores:
        return self._updated(self._earlier.own, self._own_metrics)

    @cached
    def _has_own(self) -> np.ndarray:
        """A class that has outgrown the shared metric keeps it until its own is calibrated."""
        needed = np.minimum(self._earlier.shared.rows / 2, _ROWS_TO_SWITCH)
        return self._may_have_own & (self._own_scores.rows >= needed)

    @cached
    def _shared_metrics(self) -> list[Metric]:
        return self._metrics.shared(np.flatnonzero((self.fitted.count > 0) & ~self._has_own))

    def _updated(self, earlier: Scores, metrics: list[Metric]) -> Scores:
        """The earlier scores, and the sample's under these metrics."""
        if self.sample is None:
            return earlier
        count, covered = self.fitted.moments.count, self._earlier.covered
        sampled = np.bincount(self.sample.codes, self.sample.row_weights(), len(count))
        stands_for = np.maximum((count - covered) / np.where(sampled > 0, sampled, np.inf), 1)
        fresh = self._held_out(self.sample, metrics).weighed(stands_for / self.fitted.weight_scale)
        # Scores from when the model was much smaller say little about it now.
        return earlier.weighed(min(covered.sum() / count.sum(), 1) ** 2) + fresh

    def _held_out(self, sample: Batch, metrics: list[Metric]) -> Scores:
        scores, scaled = Scores.empty(len(self.fitted.count)), self._scaled
        for part, block in sample.rows.host_blocks(1 << 21) if metrics else ():
            weights = sample.row_weights(part)
            left = self._left_out(block, sample.codes[part], weights)
            rest = np.minimum(scaled.count[left.codes], scaled.total_freedom) - left.weights
            usable = (left.weights > 1e-6) & (rest > 0.999)  # a whole row must remain
            rows = weights * self.fitted.weight_scale
            for metric in metrics:
                rank, own = metric.gaussians.rank, usable & np.isin(left.codes, metric.classes)
                if rank and own.any():
                    held = metric.held_out(_some(left, own))
                    scores.tally(left.codes[own], rows[own], held, rank)
        return scores

    def _left_out(self, rows: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> LeftOut:
        """One row of each, or what forgetting has left of it."""
        one = np.minimum(weights * self.fitted.weight_scale, 1)
        return LeftOut(rows, codes, one * (self._scaled.total / self.fitted.total))


def _some(left: LeftOut, chosen: np.ndarray) -> LeftOut:
    return left if chosen.all() else left.taken(chosen)

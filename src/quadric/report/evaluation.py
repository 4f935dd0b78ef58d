"""How good a model's decisions and probabilities are on labelled rows, in bounded memory."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import numpy as np
from scipy.special import betaincinv
from sklearn import metrics

from quadric.analysis.held_out import scored
from quadric.data.batch import Batch
from quadric.data.labels import locate
from quadric.data.rows import as_rows
from quadric.errors import InputError, listed
from quadric.model import Model
from quadric.moments.sample import Sample
from quadric.report.blocks import blocks
from quadric.report.survey import Recogniser
from quadric.report.thinning import Drawn, Thinning

OTHER_LABELS = "(unseen labels)"
"""The confusion matrix's row for the labels that the model never saw."""

LEAST_PROBABILITY = 2.0**-52
"""A smaller one counts as this in the log-loss, as in scikit-learn."""

_BINS = 10
_MOST_NAMED = 20
_ROC_ROWS, _ROC_CELLS, _ROC_POINTS = 200_000, 1 << 22, 200


@dataclass(frozen=True, eq=False)
class Confusion:
    """`counts`, the weight of the rows of each `true` class that got each `predicted` outcome."""

    true: list[Any]
    predicted: list[Any]
    counts: np.ndarray

    @property
    def mistakes(self) -> np.ndarray:
        """The counts among the model's classes alone, (K, K), with zeros on the diagonal."""
        classes = min(len(self.true) - (self.true[-1] == OTHER_LABELS), len(self.predicted))
        return self.counts[:classes, :classes] * (1 - np.eye(classes))


@dataclass(frozen=True, eq=False)
class Reliability:
    """Stated probabilities against what came true, in those of ten equal bins that have rows.

    Attributes:
        label: Of two classes the second, whose probability is binned. With more it is None, and
            the probability is that of each row's most probable class.
        stated, observed, weight: (bins,).
        error: The weighted mean of |stated − observed|.
    """

    label: Any
    stated: np.ndarray
    observed: np.ndarray
    weight: np.ndarray
    error: float


@dataclass(frozen=True, eq=False)
class Roc:
    """One class against the rest. The area is found before the curve is cut to 200 points."""

    label: Any
    area: float
    false_positive: np.ndarray
    true_positive: np.ndarray


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Weighted figures, exact over all rows except for a `roc` that is `roc_sampled`.

    Attributes:
        rows, weight: How many rows have a label and a weight above zero, and their total weight.
        unlabelled: How many rows were left out for having no label.
        unseen: Labels that the model never saw (the first 20), and `unseen_weight` the weight of
            all such rows. They are errors, and have no part in log-loss, ROC and cost.
        error: The share of wrong decisions, if every row is decided.
        error_interval: Its exact (Clopper–Pearson) 95% interval, from that many `trials`: weights
            count as frequencies, and as at least one trial a row on average. Held-out rows count
            for fewer if they are copies, in groups or a sample.
        balanced_error: The mean of the classes' errors, with unseen labels as one class.
        log_loss: The mean of −ln p(true class).
        roc: For two classes the second's curve, and otherwise each class's that has rows.
        roc_area: The mean of their areas; None if the rows are all of one class.
        roc_rows, roc_sampled: How many rows the curves rest on, and whether there were more.
        mean_cost: Per decided row, if the model has costs.
        undecided, decided_error: With a reject threshold, the share of rows below it, and the
            error among the others.
        held_out: Whether these are the training rows, each scored by a model without it.
        sampled_rows: If only a sample of them was, its size.
    """

    rows: int
    weight: float
    unlabelled: int
    unseen: list[Any]
    unseen_weight: float
    error: float
    error_interval: tuple[float, float]
    trials: float
    balanced_error: float
    log_loss: float
    confusion: Confusion
    calibration: Reliability
    roc: list[Roc]
    roc_area: float | None
    roc_rows: int
    roc_sampled: bool
    mean_cost: float | None
    undecided: float | None
    decided_error: float | None
    held_out: bool = False
    sampled_rows: int | None = None

    def as_dict(self) -> dict[str, Any]:
        """The same fields as JSON values."""
        return _plain(self)

    @property
    def notes(self) -> list[str]:
        """What a reader of the figures should know."""
        notes = []
        if self.unlabelled:
            notes.append(f"Rows left out for having no label: {self.unlabelled:,}.")
        if self.unseen:
            named = listed(self.unseen, _MOST_NAMED) + ", ..." * (len(self.unseen) == _MOST_NAMED)
            notes.append(
                f"Labels that the model never saw, counted as errors: {named} "
                f"({self.unseen_weight / self.weight:.1%} of the rows). "
                "Log-loss, ROC and cost leave them out."
            )
        if self.roc_sampled:
            notes.append(f"ROC curves and areas are from a sample of {self.roc_rows:,} rows.")
        return notes


def evaluate(model: Model, batches: Iterable[Batch]) -> Evaluation:
    """Score a model on labelled rows, which are read once. Its training rows are held out."""
    tally, recogniser = Tally(model), Recogniser(model)
    for batch in batches:
        tally.score(batch)
        recogniser.add(batch)
    training = recogniser.training()
    return tally.held_out(training) if training else tally.evaluation()


class Tally:
    """The running sums behind an `Evaluation`."""

    def __init__(self, model: Model) -> None:
        self.model, self._classes = model, (classes := len(model.labels))
        self._rows, self._unlabelled, self._loss = 0, 0, 0.0
        self._unseen: list[Any] = []
        # The last row is for unseen labels, and the last column for undecided rows.
        self._confusion = np.zeros((classes + 1, classes + 1))
        self._wrong, self._bins = np.zeros(classes + 1), np.zeros((3, _BINS))
        self._thinning = Thinning(classes, min(_ROC_ROWS, _ROC_CELLS // classes))

    def score(self, batch: Batch) -> None:
        """Add a batch, with the model's own probabilities."""
        self.note_labels(batch)
        for rows, codes, weights, _ in blocks(self.model, batch):
            self.add(self.model.rule.probabilities(as_rows(rows)), codes, weights)

    def note_labels(self, batch: Batch) -> None:
        """Count a batch's rows, and name its labels that the model never saw."""
        self._unlabelled += batch.unlabelled
        self._rows += batch.steps
        unseen = locate(batch.labels, self.model.labels) < 0
        if unseen.any():
            unseen &= np.bincount(batch.codes, batch.weights, len(unseen)) > 0
            named = dict.fromkeys(self._unseen + batch.labels[unseen][:_MOST_NAMED].tolist())
            self._unseen = list(named)[:_MOST_NAMED]

    def add(self, probabilities: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> None:
        """Add probabilities (n, K) of rows whose `codes` and `weights` are as in a `Block`."""
        rule, classes = self.model.rule, self._classes
        forced = replace(rule, reject=None).decide(probabilities.T)
        self._wrong += np.bincount(codes, weights * (forced != codes), classes + 1)
        choices = rule.decide(probabilities.T) if rule.reject else forced
        np.add.at(self._confusion, (codes, choices), weights)
        self._add_to_bins(probabilities, codes, weights)
        if (known := np.flatnonzero(codes < classes)).size:
            own = probabilities[known, codes[known]].clip(LEAST_PROBABILITY, 1)
            self._loss -= float(weights[known] @ np.log(own))
            self._thinning.add(probabilities[known], codes[known], weights[known])

    def _add_to_bins(
        self, probabilities: np.ndarray, codes: np.ndarray, weights: np.ndarray
    ) -> None:
        """The weight, the stated probability and the outcome, for the `Reliability`."""
        watched = np.ones(len(codes), int) if self._classes == 2 else probabilities.argmax(axis=1)
        stated = probabilities[np.arange(len(codes)), watched]
        bins = np.searchsorted(np.linspace(0, 1, _BINS + 1)[1:-1], stated)
        for sums, values in zip(self._bins, (1, stated, watched == codes), strict=True):
            sums += np.bincount(bins, weights * values, _BINS)

    def held_out(self, training: Sample) -> Evaluation:
        """The figures if the rows so far are the training rows, of which this is a sample."""
        found, tally = scored(self.model, training), Tally(self.model)
        tally.add(found.probabilities, found.batch.codes, found.weights)
        return replace(
            tally.evaluation(found.trials(self.model)),
            rows=self._rows,
            unlabelled=self._unlabelled,
            held_out=True,
            sampled_rows=len(found.weights) if found.sampled else None,
        )

    def evaluation(self, trials: float | None = None) -> Evaluation:
        """The figures of the rows so far, which are worth that many independent `trials`."""
        labels, rule, drawn = self.model.labels.tolist(), self.model.rule, self._thinning.drawn()
        if not self._confusion.any():
            raise InputError("Nothing to evaluate: no row has a label and a weight above zero.")
        if drawn is None:
            raise InputError(
                f"None of the labels is a class of the model: the rows have "
                f"{listed(self._unseen)}, and the model has {listed(labels)}."
            )
        totals, decided = self._confusion.sum(axis=1), self._confusion[:, :-1]
        weight, known = float(totals.sum()), decided[:-1]
        error = min(float(self._wrong.sum()) / weight, 1.0)
        trials = trials or float(max(weight, self._rows))
        true = labels + [OTHER_LABELS] * bool(self._unseen)
        predicted = self.model.outcomes.tolist()
        curves, mistaken = _curves(drawn, labels), decided * (1 - np.eye(*decided.shape))
        return Evaluation(
            rows=self._rows,
            weight=weight,
            unlabelled=self._unlabelled,
            unseen=self._unseen,
            unseen_weight=float(totals[-1]),
            error=error,
            error_interval=share_interval(error, trials),
            trials=trials,
            balanced_error=float(np.mean(self._wrong[totals > 0] / totals[totals > 0])),
            log_loss=float(self._loss / totals[:-1].sum()),
            confusion=Confusion(true, predicted, self._confusion[: len(true), : len(predicted)]),
            calibration=self._reliability(labels[1] if len(labels) == 2 else None),
            roc=curves,
            roc_area=float(np.mean([curve.area for curve in curves])) if curves else None,
            roc_rows=len(drawn.codes),
            roc_sampled=len(drawn.codes) < drawn.total,
            mean_cost=None if rule.costs is None else _ratio(known * rule.costs, known),
            undecided=_ratio(self._confusion[:, -1], totals) if rule.reject else None,
            decided_error=_ratio(mistaken, decided) if rule.reject else None,
        )

    def _reliability(self, label: Any) -> Reliability:
        weight, stated, observed = self._bins[:, self._bins[0] > 0]
        error = float(np.abs(stated - observed).sum() / weight.sum())
        return Reliability(label, stated / weight, observed / weight, weight, error)


def share_interval(share: float, trials: float) -> tuple[float, float]:
    """Clopper and Pearson's 95% interval for a share that was seen in that many trials."""
    hits, misses = share * trials, (1 - share) * trials
    low = betaincinv(hits, misses + 1, 0.025) if hits > 0 else 0
    high = betaincinv(hits + 1, misses, 0.975) if misses > 0 else 1
    return float(low), float(high)


def _curves(drawn: Drawn, labels: list[Any]) -> list[Roc]:
    present, curves = np.unique(drawn.codes), []
    for k in present[int(len(labels) == 2) :] if len(present) > 1 else ():
        false, true, _ = metrics.roc_curve(
            drawn.codes == k, drawn.values[:, k], sample_weight=drawn.stands_for
        )
        kept = np.arange(len(true))
        if len(kept) > _ROC_POINTS:
            along = np.linspace(0, false[-1] + true[-1], _ROC_POINTS)
            kept = np.unique(np.searchsorted(false + true, along))
        curves.append(Roc(labels[k], float(metrics.auc(false, true)), false[kept], true[kept]))
    return curves


def _ratio(part: np.ndarray, whole: np.ndarray) -> float | None:
    return float(part.sum() / whole.sum()) if whole.any() else None


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return value if value is None or isinstance(value, str | int | float) else str(value)

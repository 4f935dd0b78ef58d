"""The methods of every classifier."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.utils import column_or_1d

from quadric import prequential
from quadric.analysis.held_out import leave_one_out
from quadric.analysis.importances import importances
from quadric.analysis.summary import Summary
from quadric.data.batch import Batch
from quadric.data.device import HOST, Array, beside, device_of, to_host
from quadric.data.labels import locate, position
from quadric.data.rows import Data, Rows
from quadric.decide.boundary import Quadric
from quadric.decide.decider import Decider
from quadric.decide.explanations import Explanation
from quadric.errors import InputError
from quadric.estimators.base import GaussianEstimator
from quadric.model import Model
from quadric.stream import Stream


class GaussianClassifier(ClassifierMixin, GaussianEstimator[Model]):
    """A Bayes classifier of n rows, d features and K classes. NaN in `X` is a gap.

    Every classifier takes these parameters. Setting one on a fitted model takes effect at once.

    Args:
        priors: The classes' prior probabilities: None for their frequencies, "equal", K numbers
            in the order of `classes_`, or `{label: probability}`.
        costs: A K × K matrix, true × predicted, or `{(true, predicted): cost}`, where other errors
            cost 1. `predict` then gives the decision of least risk.
        reject: `predict` gives no class where the largest probability is below this.
        undecided: What it gives there: by default "undecided" among text, −1 among numbers or
            booleans (−2 if −1 is a class, and so on), and NaT among dates.
        forgetting: Each new row multiplies the weights of all earlier ones by this.
        categorical: Names or positions of categories that are coded as numbers. A table's text,
            category and boolean columns need no naming. It takes effect at the next `fit`.
        robust: Whether the next `fit` sets aside rows that stand clearly apart from their class.
    """

    def __init__(
        self,
        *,
        priors: Any = None,
        costs: Any = None,
        reject: float | None = None,
        undecided: Any = None,
        forgetting: float | None = None,
        categorical: Any = None,
        robust: bool = False,
    ) -> None:
        self.priors = priors
        self.costs = costs
        self.reject = reject
        self.undecided = undecided
        self.forgetting = forgetting
        self.categorical = categorical
        self.robust = robust

    def fit(self, X: Data, y: Data, sample_weight: Data = None, groups: Data = None) -> Self:
        """Fit to rows (n, d) and labels (n,), by EM if there are gaps. Weights are frequencies.

        Rows of one of the `groups` (n,), such as repeated measurements of a specimen, are always
        held out together. It can also be the name of a column, which is then no feature.
        """
        return self._fit(X, _labels(y), sample_weight, groups)

    def partial_fit(
        self,
        X: Data,
        y: Data,
        classes: Data = None,
        sample_weight: Data = None,
        groups: Data = None,
    ) -> Self:
        """Add rows, which may bring new classes. Rows with gaps take one step of EM.

        `classes` is optional: those without rows yet get a column of probability 0.
        """
        return self._learn(X, _labels(y), sample_weight, classes, groups)

    def predict_then_learn(self, X: Data, y: Data) -> Array:
        """Each row's probabilities, (n, K), from just before it is learned.

        It equals `predict_proba` and `partial_fit` for each row in turn. The columns are the
        `classes_` at the end. A class has probability 0 until its first row has been learned, and
        an unfitted model gives equal probabilities until each column has had a value.
        """
        if self._model is None:
            batch = Batch.of(self._discovered(X, None)[0].rows(X), _labels(y))
            outcome = prequential.from_blank(self.blank, batch, getattr(y, "name", None))
        else:
            batch = self._batch(X, _labels(y), None)
            outcome = prequential.from_stream(self._stream or Stream(self._model), batch)
        probabilities, stream = outcome
        self._streaming(stream)
        return beside(X, probabilities)

    def unlearn(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Remove rows that were learned, in place. If that cannot be done, nothing changes."""
        return self._unlearn(X, _labels(y), sample_weight)

    def predict(self, X: Data) -> Array:
        """The most probable label of each row, (n,); with `costs`, the one of least risk."""
        rows, outcomes = self._rows(X), self._fitted.typed_outcomes
        return device_of(X).pick(outcomes, self._decider(rows).choices(rows))

    def predict_proba(self, X: Data) -> Array:
        """Probabilities, (n, K), in the order of `classes_`."""
        rows = self._rows(X)
        return beside(X, self._decider(rows).probabilities(rows))

    def predict_log_proba(self, X: Data) -> Array:
        """Log probabilities, (n, K), right also where the probabilities underflow."""
        rows = self._rows(X)
        return beside(X, self._decider(rows).log_probabilities(rows))

    def decision_function(self, X: Data) -> Array:
        """Scores, (n, K), whose largest is the most probable class; for two, their difference."""
        rule, rows = self._rule, self._rows(X)
        if len(rule.priors) == 2:
            return beside(X, rule.applied(rows, lambda scores, *_: scores[1, :] - scores[0, :]))
        return beside(X, rule.scores(rows))

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """The share of labelled rows that are predicted right."""
        batch = Batch.of(self._rows(X), _labels(y), sample_weight)
        truth = locate(batch.labels, self.classes_)[batch.codes]
        right = to_host(self._decider(batch.rows).choices(batch.rows)) == truth
        return float(np.average(right, weights=batch.weights))

    def leave_one_out(
        self, X: Data, y: Data, sample_weight: Data = None, groups: Data = None
    ) -> Array:
        """Each training row's probabilities, (n, K), from the model without it; priors stay fixed.

        A fitted model takes some or all of its own rows. An unfitted one stays unfitted, and
        answers for a fit to these rows. With `groups`, a row's whole group is left out.
        """
        if self._model is None:
            return (
                clone(self)
                .fit(X, y, sample_weight, groups)
                .leave_one_out(X, y, sample_weight, groups)
            )
        batch = self._batch(X, _labels(y), sample_weight, groups)
        return beside(X, leave_one_out(self.model_, batch))

    def boundary(self, a: Any = None, b: Any = None) -> Quadric:
        """The quadric between classes `a` and `b`, which two-class models may leave out."""
        model = self.model_
        if a is None and b is None and len(model.labels) == 2:
            a, b = model.labels
        return model.boundary(a, b)

    def explain(self, X: Data, a: Any = None, b: Any = None) -> Explanation:
        """Each column's `contributions` (n, columns) to score(a) − score(b), and the `baseline`.

        The classes default to each row's best and second best.
        """
        model = self.model_
        first, second = (None if c is None else position(c, model.labels) for c in (a, b))
        return model.explain(self._rows(X), first, second)

    def summary(self) -> Summary:
        """The tables and tests of a discriminant analysis. It prints as text."""
        return Summary(self.model_)

    def typicality(self, X: Data) -> Array:
        """p-values, (n, K): the chance that a new row of each class lies farther from its mean."""
        return beside(X, self.model_.typicality(self._rows(X)))

    @property
    def classes_(self) -> np.ndarray:
        """The labels, (K,), sorted."""
        return self._fitted.labels

    @property
    def class_count_(self) -> np.ndarray:
        """Each class's total weight, (K,)."""
        return self.model_.moments.count * (not self.model_.given)

    @property
    def priors_(self) -> np.ndarray:
        """The prior probabilities in use, (K,)."""
        return self.model_.priors.copy()

    @property
    def feature_importances_(self) -> np.ndarray:
        """The typical size of each column's contribution to the scores, as shares of 1."""
        return importances(self.model_)

    @property
    def means_(self) -> np.ndarray:
        """The class means, (K, d)."""
        return self.model_.scaled.centres.copy()

    @property
    def _rule(self) -> Decider:
        """The rule of all the rows so far."""
        if stream := self._stream:
            stream.bring_up_to_date()
        return self.model_.rule

    def _decider(self, rows: Rows) -> Decider | Stream[Model]:
        """A stream answers for a single row without estimating its model afresh."""
        stream = self._stream
        return stream if stream and rows.length == 1 and rows.device is HOST else self._rule


def _labels(y: Data) -> Data:
    if type(y) is np.ndarray and y.ndim == 1:
        return y
    if y is None:
        raise InputError("A classifier requires y to be passed, but the target y is None.")
    is_column = len(getattr(y, "shape", ())) == 2 or (
        isinstance(y, list) and y and isinstance(y[0], list)
    )
    return column_or_1d(to_host(y), warn=True) if is_column else y

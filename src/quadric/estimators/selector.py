"""Stepwise selection as a scikit-learn selector."""

from __future__ import annotations

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, _safe_indexing
from sklearn.utils.validation import check_is_fitted

from quadric.analysis.selection import notes_on, select
from quadric.data.device import beside, is_foreign, to_host
from quadric.data.frames import as_frame
from quadric.data.rows import Data
from quadric.errors import InputError, QuadricWarning
from quadric.estimators.discriminants import LinearDiscriminant
from quadric.export.convertible import Convertible
from quadric.model import Model


class _PooledMoments(LinearDiscriminant):
    """Takes tables as every classifier does, but never factorises the covariance."""

    def adopt(self, model: Model) -> Self:
        return self._holding(model)


class StepwiseSelector(Convertible, SelectorMixin, BaseEstimator):
    """Chooses the columns that together separate the class means best, by Wilks' Λ.

    It makes one pass over the rows, which may have gaps. A category enters or leaves whole.

    Args:
        n_features: How many columns to keep. None keeps those that are significant, and at least
            one.
        direction: "forward" enters the best column at each step, and removes any that it makes
            idle. "backward" removes the weakest from all, which needs more rows than features.
        alpha: A column is significant if its partial F has a p-value below this over the number
            of candidates. So it is about the chance that any column of noise gets in.
        categorical: Names or positions of categories that are coded as numbers.

    Attributes:
        support_: (columns,), true for those that are kept.
        order_: Their positions in order of entry.
        steps_: Each step's `column`, `name`, whether it `entered`, `wilks`, `F` and `p_value`.

    >>> from sklearn.datasets import load_iris
    >>> selector = StepwiseSelector(2).fit(*load_iris(return_X_y=True, as_frame=True))
    >>> [(step.name, round(step.wilks, 5)) for step in selector.steps_]
    [('petal length (cm)', 0.05863), ('sepal width (cm)', 0.03688)]
    """

    def __init__(
        self,
        n_features: int | None = None,
        *,
        direction: str = "forward",
        alpha: float = 0.05,
        categorical: Any = None,
    ) -> None:
        self.n_features = n_features
        self.direction = direction
        self.alpha = alpha
        self.categorical = categorical

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Choose among the columns of rows (n, d) with labels (n,). Weights are frequencies."""
        model = _PooledMoments(categorical=self.categorical).fit(X, y, sample_weight).model_
        selection = select(model, self.n_features, self.direction, self.alpha)
        for note in *model.remarks, *notes_on(model, selection, self.alpha):
            warnings.warn(note, QuadricWarning, stacklevel=2)
        # A table's identifiers and dates are no candidates, but they do have positions.
        names, frame = model.schema.names, as_frame(X)
        self.__dict__.pop("feature_names_in_", None)
        places = list(range(model.schema.width))
        self.n_features_in_ = len(places)
        if names and frame and frame.names:
            where = {name: at for at, name in enumerate(frame.names)}
            places, self.n_features_in_ = [where[name] for name in names], len(where)
            self.feature_names_in_ = np.array(frame.names, object)
        self.order_ = np.array([places[at] for at in selection.columns])
        self.steps_ = [step._replace(column=places[step.column]) for step in selection.steps]
        self.support_ = np.isin(np.arange(self.n_features_in_), self.order_)
        return self

    def transform(self, X: Data) -> Data:
        """The chosen columns. A table's are found by name, and keep their types."""
        check_is_fitted(self)
        if is_foreign(X):
            return beside(X, super().transform(to_host(X)))
        if (frame := as_frame(X)) is None:
            return super().transform(X)
        if not (frame.names and hasattr(self, "feature_names_in_")):
            self._check_width(frame.shape[1])
            return _safe_indexing(X, self.support_, axis=1)
        names = tuple(self.feature_names_in_[self.support_])
        table = frame.matched(names).table
        return dict(zip(names, table, strict=True)) if isinstance(table, list) else table

    def _check_width(self, width: int) -> None:
        if width != self.n_features_in_:
            raise InputError(
                f"X has {width} features, but StepwiseSelector is expecting "
                f"{self.n_features_in_} features as input."
            )

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

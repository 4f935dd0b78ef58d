"""What every estimator shares: scikit-learn's conventions around a `Learner`."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, Generic, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from quadric.data.batch import Batch
from quadric.data.buffer import plain_row
from quadric.data.device import beside
from quadric.data.discovery import discover
from quadric.data.frames import as_frame
from quadric.data.labels import encode
from quadric.data.rows import Data, Rows
from quadric.data.schema import Schema
from quadric.errors import InputError, QuadricWarning
from quadric.export.convertible import Convertible
from quadric.imputation import Imputation
from quadric.learner import Core, Learner
from quadric.stream import Stream


class GaussianEstimator(Convertible, BaseEstimator, Generic[Core]):
    """An estimator whose fitted state is one immutable core, replaced on success only."""

    unfitted: Core
    """The core that the class's default parameters give."""

    _model: Core | None = None
    _stream: Stream[Core] | None = None
    categorical: Any

    @classmethod
    def around(cls, model: Core) -> Self:
        """The fitted estimator that has this model, and its parameters."""
        return cls(**model.parameters)._holding(model)

    @property
    def blank(self) -> Core:
        """The core with this estimator's parameters, and no rows."""
        unfitted = self.unfitted
        return unfitted.with_parameters(
            **{name: getattr(self, name) for name in unfitted.parameters}
        )

    @property
    def model_(self) -> Core:
        """The fitted core, which engines, plots and model files work with."""
        return stream.model if (stream := self._stream) else self._fitted

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the model uses."""
        return self._fitted.schema.width

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The columns' names, if the rows came as a table. Later tables are matched by name."""
        if self.model_.schema.names is None:
            raise AttributeError("This model was fitted on columns without names.")
        return np.array(self.model_.schema.names, object)

    @property
    def encoded_names_(self) -> np.ndarray:
        """The d features that results such as `means_` are of: numbers, and "island=Dream"."""
        return np.array(self.model_.encoding.shown_names, object)

    @property
    def levels_(self) -> dict[str, tuple[str, ...]]:
        """Each category's levels, by its column's name."""
        schema = self.model_.schema
        return {schema.shown_names[at]: levels for at, levels in schema.levels.items()}

    @property
    def notes_(self) -> list[str]:
        """What `fit` warns of: constant columns, singular covariances, outliers."""
        return _notes(self.model_)

    @property
    def set_aside_(self) -> np.ndarray:
        """The positions of the first 100,000 rows that a robust `fit` has just set aside."""
        return self.model_.aside.outliers.rows.copy()

    def merge(self, other: Self) -> Self:
        """A new model of the rows of both, with this one's parameters."""
        if not isinstance(other, GaussianEstimator):
            raise InputError(f"Cannot merge a {type(self).__name__} with a {type(other).__name__}.")
        return copy.copy(self)._holding(self.model_.merge(other.model_))

    def impute(self, X: Data) -> Imputation:
        """`mean` (n, d), the rows with each gap's conditional mean, and its `sd` (n, d)."""
        return Imputation(*(beside(X, each) for each in self.model_.impute(self._rows(X))))

    def adopt(self, model: Core) -> Self:
        """Finish a fit: derive what predicts, so that wrong parameters fail now, and warn."""
        for note in _notes(model.ready()):
            warnings.warn(note, QuadricWarning, stacklevel=4)
        return self._holding(model)

    @property
    def _fitted(self) -> Core:
        """The core without any queued rows. Those change neither its columns nor its classes."""
        if self._model is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._model

    def _holding(self, model: Core, stream: Stream[Core] | None = None) -> Self:
        self.__dict__.update(_model=model, _stream=stream)
        return self

    def _fit(self, X: Data, y: Data, weights: Data, groups: Data = None) -> Self:
        return self.adopt(self._first(self.blank.fit, X, y, weights, groups))

    def _first(
        self, fit: Callable[..., Core], X: Data, y: Data, weights: Data, groups: Data
    ) -> Core:
        """The model of a first table, which settles the columns."""
        group = groups if isinstance(groups, str) else getattr(groups, "name", None)
        schema, notes = self._discovered(X, group)
        model = fit(
            Batch.of(schema.rows(X), y, weights, group_cells(X, groups)),
            getattr(y, "name", None),
            group,
        )
        return replace(model, remarks=(*notes, *model.remarks)) if notes else model

    def _discovered(self, X: Data, group: object) -> tuple[Schema, list[str]]:
        return discover(_two_dimensional(X), self.categorical, group)

    def _learn(
        self, X: Data, y: Data, weights: Data, classes: Data = None, groups: Data = None
    ) -> Self:
        if weights is None and groups is None and self._queued(X, y, classes):
            return self
        if self._model is None:
            stream = Stream(self._first(self.blank.start, X, y, weights, groups))
        else:
            stream = (self._stream or Stream(self._model)).learn(self._batch(X, y, weights, groups))
        return self._streaming(stream if classes is None else stream.expecting(encode(classes)[0]))

    def _streaming(self, stream: Stream[Core]) -> Self:
        """Finish learning more rows, and warn if they call for a new fit."""
        for note in stream.model.outgrown if self._model else ():
            if note not in self._fitted.outgrown:
                warnings.warn(note, QuadricWarning, stacklevel=4)
        return self._holding(stream.model, stream)

    def _queued(self, X: Data, y: Data, classes: Data) -> bool:
        """Queue a single plain row of a known class, and say whether that could be done."""
        if not (stream := self._stream) or type(y) is str:
            return False
        try:
            if len(X) != 1:
                return False
            (label,) = (0,) if y is None else y.tolist() if type(y) is np.ndarray else y
            if not (classes is None or stream.codes.keys() >= set(classes)):
                return False
            if type(X) is np.ndarray and stream.has_only_numbers:
                return stream.takes(X[0], stream.codes[label])
            row = plain_row(self._fitted.schema, _two_dimensional(X))
            return row is not None and stream.takes(row, stream.codes[label])
        except (KeyError, TypeError, ValueError):
            return False

    def _unlearn(self, X: Data, y: Data, weights: Data) -> Self:
        return self._holding(self.model_.unlearn(self._batch(X, y, weights)))

    def _batch(self, X: Data, y: Data, weights: Data, groups: Data = None) -> Batch:
        """Rows to learn or to take back."""
        rows = self._fitted.schema.rows(_two_dimensional(X))
        return Batch.of(rows, y, weights, group_cells(X, groups))

    def _rows(self, X: Data) -> Rows:
        """Rows to score."""
        schema = self._fitted.schema
        rows = schema.rows(_two_dimensional(X))
        for note in schema.notes_on(rows) if rows.levels else ():
            warnings.warn(note, QuadricWarning, stacklevel=3)
        return rows

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        """scikit-learn reads these from the signature, which would slow every clone."""
        return super()._get_param_names()

    def __setattr__(self, name: str, value: Any) -> None:
        """A new parameter takes effect on a fitted model, from its moments."""
        super().__setattr__(name, value)
        if self._model is not None and name[0] != "_" and name in self._model.parameters:
            self._holding(self.model_.settled().with_parameters(**{name: value}))

    def __getstate__(self) -> dict[str, Any]:
        """A copy or pickle has learned the queued rows, and holds none."""
        state = {k: v for k, v in super().__getstate__().items() if k != "_stream"}
        return state if self._model is None else state | {"_model": self.model_}

    def __sklearn_is_fitted__(self) -> bool:
        return self._model is not None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def group_cells(X: Data, groups: Data) -> Data:
    """Each row's group, from those or from the name of their column."""
    if not isinstance(groups, str):
        return groups
    if (frame := as_frame(X)) is None or not frame.names:
        raise InputError("X has no named columns, so groups must give each row's group.")
    return frame.matched((groups,)).columns()[0]


def _notes(model: Learner) -> list[str]:
    return model.notes + model.notes_on_outliers(None, lambda rows: [f"row {at}" for at in rows])


def _two_dimensional(X: Data) -> Data:
    """`X`, unless it could be one row as well as one feature."""
    if isinstance(X, list | tuple):
        flat = not (X and hasattr(X[0], "__len__"))
    else:
        flat = getattr(X, "ndim", 2) < 2
    if flat:
        raise InputError(
            "X must be rows × features, but it has one dimension. Reshape your data: "
            "X.reshape(-1, 1) for one feature, X.reshape(1, -1) for one row."
        )
    return X

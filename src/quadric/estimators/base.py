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
from quadric.data.buffer import RowBuffer
from quadric.data.device import beside
from quadric.data.discovery import discover
from quadric.data.frames import as_frame
from quadric.data.labels import encode
from quadric.data.rows import Data, Rows
from quadric.errors import InputError, QuadricWarning
from quadric.export.convertible import Convertible
from quadric.imputation import Imputation
from quadric.learner import Core, Learner


class GaussianEstimator(Convertible, BaseEstimator, Generic[Core]):
    """An estimator whose fitted state is one immutable core, replaced on success only."""

    unfitted: Core
    """The core that the class's default parameters give."""

    _model: Core | None = None
    _buffer: RowBuffer[Core] | None = None
    _codes: dict[object, int]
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
        if self._model is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return buffer.state if (buffer := self._buffer) else self._model

    @property
    def n_features_in_(self) -> int:
        """The number of columns that the model uses."""
        return self.model_.schema.width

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

    def _holding(self, model: Core, buffer: RowBuffer[Core] | None = None) -> Self:
        self.__dict__.update(_model=model, _buffer=buffer)
        return self

    def _fit(self, X: Data, y: Data, weights: Data, groups: Data = None) -> Self:
        return self.adopt(self._first(self.blank.fit, X, y, weights, groups))

    def _first(
        self, fit: Callable[..., Core], X: Data, y: Data, weights: Data, groups: Data
    ) -> Core:
        """The model of a first table, which settles the columns."""
        group = groups if isinstance(groups, str) else getattr(groups, "name", None)
        schema, notes = discover(_two_dimensional(X), self.categorical, group)
        model = fit(
            Batch.of(schema.rows(X), y, weights, group_cells(X, groups)),
            getattr(y, "name", None),
            group,
        )
        return replace(model, remarks=(*notes, *model.remarks)) if notes else model

    def _learn(
        self, X: Data, y: Data, weights: Data, classes: Data = None, groups: Data = None
    ) -> Self:
        if weights is None and groups is None and self._queued(X, y, classes):
            return self
        if self._model is None:
            model = self._first(self.blank.start, X, y, weights, groups)
        else:
            model = self.model_.learn(self._batch(X, y, weights, groups))
            for note in model.outgrown:
                if note not in self._model.outgrown:
                    warnings.warn(note, QuadricWarning, stacklevel=3)
        model = model if classes is None else model.expecting(encode(classes)[0])
        if model.schema.categories:  # a row may bring a new level
            return self._holding(model)
        self._codes = {label: code for code, label in enumerate(model.labels.tolist())}
        return self._holding(
            model, RowBuffer(model, type(model).learn, model.labels, model.schema.width)
        )

    def _queued(self, X: Data, y: Data, classes: Data) -> bool:
        """Queue a single plain row of a known class, and say whether that could be done."""
        if not self._buffer or type(X) is not np.ndarray or X.shape[:1] != (1,) or type(y) is str:
            return False
        try:
            (label,) = (0,) if y is None else y.tolist() if type(y) is np.ndarray else y
            known = classes is None or self._codes.keys() >= set(classes)
            return known and self._buffer.takes(X[0], self._codes[label])
        except (KeyError, TypeError, ValueError):
            return False

    def _unlearn(self, X: Data, y: Data, weights: Data) -> Self:
        return self._holding(self.model_.unlearn(self._batch(X, y, weights)))

    def _batch(self, X: Data, y: Data, weights: Data, groups: Data = None) -> Batch:
        """Rows to learn or to take back."""
        rows = self.model_.schema.rows(_two_dimensional(X))
        return Batch.of(rows, y, weights, group_cells(X, groups))

    def _rows(self, X: Data) -> Rows:
        """Rows to score."""
        schema = self.model_.schema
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
        state = {k: v for k, v in super().__getstate__().items() if k not in ("_buffer", "_codes")}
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

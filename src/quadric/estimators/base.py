"""What every estimator shares: scikit-learn's conventions around a `Classifier`."""

from __future__ import annotations

import threading
import warnings
from dataclasses import fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from quadric.data.batch import Batch
from quadric.data.labels import encode
from quadric.data.rows import Data, Rows, as_rows
from quadric.errors import InputError, QuadricWarning
from quadric.estimators.waiting import Waiting
from quadric.families.settings import Kind, Settings
from quadric.imputation import Imputation
from quadric.model import Classifier

_PARAMETERS = frozenset(field.name for field in fields(Settings)) - {"kind"}
_learning = threading.RLock()


class GaussianEstimator(BaseEstimator):
    """An estimator whose fitted state is one immutable `Classifier`, replaced on success only."""

    kind: ClassVar[Kind]
    _model: Classifier | None = None
    _waiting: Waiting | None = None

    @classmethod
    def around(cls, model: Classifier) -> Self:
        """The fitted estimator that has this model, and its settings as parameters."""
        estimator = cls(**{name: getattr(model.settings, name) for name in cls().get_params()})
        estimator._model = model
        return estimator

    @property
    def settings(self) -> Settings:
        """The parameters, as the core takes them."""
        return Settings(self.kind, **GaussianEstimator.get_params(self))

    @property
    def model_(self) -> Classifier:
        """The fitted core, which engines, plots and model files work with."""
        if self._model is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        if self._waiting and self._waiting.rows:
            with _learning:
                if self._waiting.rows:
                    self._model = self._model.learn(self._waiting.batch().fold)
                    self._waiting.clear()
        return self._model

    @property
    def n_features_in_(self) -> int:
        """The number of features."""
        return self.model_.moments.width

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The columns' names, if the rows came as a table. Later tables are matched by name."""
        if self.model_.names is None:
            raise AttributeError("This model was fitted on columns without names.")
        return np.array(self.model_.names, object)

    @property
    def notes_(self) -> list[str]:
        """What `fit` warns of: constant columns, singular covariances, rows without a label."""
        return self.model_.notes

    def merge(self, other: Self) -> Self:
        """A new model of the rows of both, with this one's parameters."""
        if not isinstance(other, GaussianEstimator):
            raise InputError(f"Cannot merge a {type(self).__name__} with a {type(other).__name__}.")
        return self.around(self.model_.merge(other.model_))

    def impute(self, X: Data) -> Imputation:
        """`mean` (n, d), the rows with each gap's conditional mean, and its `sd` (n, d)."""
        return self.model_.impute(self._rows(X))

    def adopt(self, model: Classifier) -> Self:
        """Finish a fit: derive what predicts, so that wrong parameters fail now, and warn."""
        _ = model.laws if self.kind == "detector" else (model.rule, model.outcomes)
        _ = model.settings.n_components and model.projection
        for note in model.notes:
            warnings.warn(note, QuadricWarning, stacklevel=4)
        self._model, self._waiting = model, None
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name. Reading them from the signature would slow every clone."""
        return {name: value for name, value in sorted(vars(self).items()) if name in _PARAMETERS}

    def _fit(self, X: Data, y: Data, weights: Data) -> Self:
        batch = Batch.of(_two_dimensional(X), y, weights)
        model = Classifier.fit(self.settings, batch.fold, batch.rows.names)
        target = getattr(y, "name", None)
        return self.adopt(replace(model, target=target) if isinstance(target, str) else model)

    def _learn(self, X: Data, y: Data, weights: Data, classes: Data = None) -> Self:
        if self._model is None:
            batch = Batch.of(_two_dimensional(X), y, weights)
            model = Classifier.fit(self.settings, batch.fold, batch.rows.names, started=True)
        elif weights is None and self._waiting and self._waiting.takes(X, y, classes):
            return self
        else:
            model = self.model_.learn(Batch.of(self._rows(X), y, weights).fold)
        self._model = model if classes is None else model.expecting(encode(classes)[0])
        self._waiting = Waiting(self._model.labels, model.moments.width)
        return self

    def _unlearn(self, X: Data, y: Data, weights: Data) -> Self:
        self._model, self._waiting = self.model_.unlearn(Batch.of(self._rows(X), y, weights)), None
        return self

    def _rows(self, X: Data) -> Rows:
        model = self._model or self.model_
        return as_rows(_two_dimensional(X), model.names, model.moments.width)

    def __setattr__(self, name: str, value: Any) -> None:
        """A new parameter takes effect on a fitted model, from its moments."""
        super().__setattr__(name, value)
        if name in _PARAMETERS and self._model is not None:
            self._model = self.model_.with_settings(replace(self._model.settings, **{name: value}))

    def __getstate__(self) -> dict[str, Any]:
        """A copy or pickle has learned the waiting rows, and holds none."""
        learned = {"_model": self.model_, "_waiting": None} if self._waiting else {}
        return super().__getstate__() | learned

    def __sklearn_is_fitted__(self) -> bool:
        return self._model is not None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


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

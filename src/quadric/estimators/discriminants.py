"""The six classifiers. Their common parameters and methods are `GaussianClassifier`'s."""

from __future__ import annotations

from typing import Any, cast

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from quadric.data.device import Array, beside
from quadric.data.rows import Data
from quadric.decide.projection import Projection, transform
from quadric.estimators.classifier import GaussianClassifier
from quadric.estimators.given import TextbookClassifier
from quadric.families.auto.family import Auto
from quadric.families.auto.members import MEMBERS
from quadric.families.bayesian import Bayesian
from quadric.families.diagonal import Naive, Nearest
from quadric.families.regularised import Linear, Quadratic
from quadric.model import Model


class AutoDiscriminant(GaussianClassifier):
    """The default: a blend of linear, quadratic and shrunk models that needs no tuning.

    The blend is learned from leave-one-out scores, and collapses to one quadric per pair of
    classes. `leave_one_out` holds out the blend too.

    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> AutoDiscriminant().fit(X, y).predict(X[::60])
    array([0, 1, 1])
    """

    unfitted = Model(Auto())

    @property
    def blend_(self) -> dict[tuple[float, float], float]:
        """The weight of each member that is used, by its (pooling, shrinkage)."""
        weights = cast(Auto, self.model_.settled_family).chosen_blend(self.model_).weights.tolist()
        return {member: weight for member, weight in zip(MEMBERS, weights, strict=True) if weight}

    def describe(self) -> str:
        """The blend in words."""
        return "\n".join(self.model_.description)


class QuadraticDiscriminant(TextbookClassifier):
    """A Gaussian for each class, with a covariance of its own.

    Args:
        pooling: From 0 to 1, how far each covariance moves to the pooled one.
        shrinkage: From 0 to 1, how far it then moves to the pooled diagonal; or "auto".
        divisor: "ml" divides the scatter by n, "unbiased" by n − 1.

    >>> corners = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    >>> model = QuadraticDiscriminant().fit(np.vstack([corners, 2 * corners]), list("aaaabbbb"))
    >>> print(model.boundary("a", "b"))
    ellipsoid between a (below 0) and b (above 0): 0.75 x0² + 0.75 x1² - 2.77259 = 0
    """

    unfitted = Model(Quadratic())

    def __init__(
        self,
        pooling: float = 0.0,
        shrinkage: float | str = 0.0,
        divisor: str = "ml",
        *,
        priors: Any = None,
        costs: Any = None,
        reject: float | None = None,
        undecided: Any = None,
        forgetting: float | None = None,
        categorical: Any = None,
        robust: bool = False,
    ) -> None:
        super().__init__(
            priors=priors,
            costs=costs,
            reject=reject,
            undecided=undecided,
            forgetting=forgetting,
            categorical=categorical,
            robust=robust,
        )
        self.pooling = pooling
        self.shrinkage = shrinkage
        self.divisor = divisor

    @property
    def covariance_(self) -> np.ndarray:
        """Each class's covariance as used, (K, d, d)."""
        covariances = self.model_.estimate.covariances(self.model_.scaled)
        return np.array(np.broadcast_to(covariances, (len(self.classes_), *covariances.shape[1:])))


class LinearDiscriminant(ClassNamePrefixFeaturesOutMixin, TransformerMixin, TextbookClassifier):
    """A Gaussian for each class, all with one covariance, so that boundaries are hyperplanes.

    Args:
        shrinkage: From 0 to 1, how far the covariance moves to its diagonal; or "auto".
        divisor: "ml" divides the pooled scatter by n, "unbiased" by n − K.
        n_components: How many discriminant coordinates `transform` gives; at most min(K − 1, d).
    """

    unfitted = Model(Linear())

    def __init__(
        self,
        shrinkage: float | str = 0.0,
        divisor: str = "ml",
        n_components: int | None = None,
        *,
        priors: Any = None,
        costs: Any = None,
        reject: float | None = None,
        undecided: Any = None,
        forgetting: float | None = None,
        categorical: Any = None,
        robust: bool = False,
    ) -> None:
        super().__init__(
            priors=priors,
            costs=costs,
            reject=reject,
            undecided=undecided,
            forgetting=forgetting,
            categorical=categorical,
            robust=robust,
        )
        self.shrinkage = shrinkage
        self.divisor = divisor
        self.n_components = n_components

    def transform(self, X: Data) -> Array:
        """Fisher's discriminant coordinates, (n, components). Gaps are imputed first."""
        model, rows = self.model_, self._rows(X)
        return beside(X, transform(self._projection, model.encoding.rows(rows), model.filled))

    @property
    def coef_(self) -> np.ndarray:
        """The scores' slopes, (K, d); for two classes their difference, (1, d)."""
        return self._contrast(self.model_.rule.quadrics.hyperplanes[0])

    @property
    def intercept_(self) -> np.ndarray:
        """The scores at x = 0, (K,); for two classes their difference, (1,)."""
        slopes, origin, intercepts = self.model_.rule.quadrics.hyperplanes
        return self._contrast(np.where(self.priors_ > 0, intercepts - slopes @ origin, -np.inf))

    @property
    def covariance_(self) -> np.ndarray:
        """The pooled covariance as used, (d, d)."""
        return self.model_.estimate.covariances(self.model_.scaled)[0]

    @property
    def scalings_(self) -> np.ndarray:
        """The matrix that `transform` applies to centred rows, (d, components)."""
        return self._projection.scalings.copy()

    @property
    def explained_variance_ratio_(self) -> np.ndarray:
        """Each component's share of the variance between the classes."""
        return self._projection.ratios.copy()

    @property
    def _n_features_out(self) -> int:
        return len(self._projection.ratios)

    @property
    def _projection(self) -> Projection:
        model = self.model_
        model.family.check(model)
        return model.projection.leading(self.n_components)

    def _contrast(self, values: np.ndarray) -> np.ndarray:
        return values[1:] - values[:1] if len(values) == 2 else values.copy()


class BayesianDiscriminant(GaussianClassifier):
    """Each class predicts with its posterior predictive, a Student's t.

    It works with one row in a class, and with more features than rows. Its boundaries are not
    quadrics.

    Args:
        prior: A `NormalWishart` for every class, "reference", or None for a prior that is built
            from the other classes.
    """

    unfitted = Model(Bayesian())

    def __init__(
        self,
        prior: Any = None,
        *,
        priors: Any = None,
        costs: Any = None,
        reject: float | None = None,
        undecided: Any = None,
        forgetting: float | None = None,
        categorical: Any = None,
        robust: bool = False,
    ) -> None:
        super().__init__(
            priors=priors,
            costs=costs,
            reject=reject,
            undecided=undecided,
            forgetting=forgetting,
            categorical=categorical,
            robust=robust,
        )
        self.prior = prior


class NaiveBayes(GaussianClassifier):
    """A Gaussian for each class, with independent features."""

    unfitted = Model(Naive())

    @property
    def var_(self) -> np.ndarray:
        """Each class's variances as used, (K, d); 0 in a constant column."""
        covariance = self.model_.rule.quadrics.densities.covariance
        ones = np.ones(self.model_.moments.width)
        precisions = np.array([covariance.solve(k, ones) for k in range(len(covariance))])
        return np.divide(1, precisions, out=np.zeros(precisions.shape), where=precisions > 0)


class NearestMean(TextbookClassifier):
    """The class whose mean is nearest, in the user's units. `priors` default to equal ones."""

    unfitted = Model(Nearest())

"""The flexible classifier. Its common parameters and methods are `GaussianClassifier`'s."""

from __future__ import annotations

from typing import Any, cast

from quadric.estimators.classifier import GaussianClassifier
from quadric.families.flexible.basis import Basis
from quadric.families.flexible.family import Flexible
from quadric.model import Model


class FlexibleDiscriminant(GaussianClassifier):
    """For skewed, stepped or clustered columns: a blend of Gaussian models of ramps and bumps.

    It needs no tuning. Unlike `AutoDiscriminant` it has no equation for its boundary, and the
    knots and centres that it chooses in `fit` stay fixed when rows are added.

    Args:
        basis: Another flexible model's `basis_`, for the next `fit` to take instead of choosing
            its own. The two models can then be merged.

    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(400, noise=0.1, random_state=0)
    >>> FlexibleDiscriminant().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.95
    True
    """

    unfitted = Model(Flexible())

    def __init__(
        self,
        *,
        basis: Basis | None = None,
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
        self.basis = basis

    @property
    def basis_(self) -> Basis:
        """The knots and centres, which another model may take as its `basis`."""
        return cast(Basis, cast(Flexible, self.model_.family).fixed)

    def describe(self) -> str:
        """The blend in words."""
        return "\n".join(self.model_.description)

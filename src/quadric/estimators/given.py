"""The methods of the classifiers that can be built from parameters alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from quadric.analysis import given
from quadric.data.rows import Data
from quadric.distributions import Seed
from quadric.estimators.classifier import GaussianClassifier


class TextbookClassifier(GaussianClassifier):
    """A classifier whose rule follows from means, covariances and priors."""

    @classmethod
    def from_parameters(
        cls,
        means: Data,
        covariances: Data = 1.0,
        priors: Any = None,
        classes: Data = None,
        *,
        names: Sequence[str] | None = None,
    ) -> Self:
        """The Bayes rule for known Gaussians. It needs no rows, and can learn none.

        Args:
            means: (K, d), or K numbers for one feature.
            covariances: (K, d, d); one matrix (d, d) for all classes; or a variance, or K of them,
                times the identity. The linear model needs equal ones, and the nearest mean one
                variance.
            priors: K numbers in the order of `means`, or `{label: probability}`. None is equal.
            classes: K labels. None is 0, 1 and so on.
            names: The features' names, by which tables are matched.
        """
        model = given.from_parameters(cls.unfitted, means, covariances, priors, classes, names)
        return cls.around(model)

    def sample(self, n: int, rng: Seed = None) -> tuple[np.ndarray, np.ndarray]:
        """Rows (n, d) and labels (n,) from a model `from_parameters`. `rng` may be a seed."""
        return given.draw(self.model_, n, rng)

    def bayes_error(self, draws: int = 200_000, rng: Seed = 0) -> given.BayesError:
        """The least possible `error` under a model `from_parameters`, and its `accuracy`.

        It is exact for two classes with one covariance. Otherwise it comes from that many `draws`,
        and the accuracy is three standard errors and a little more. Costs play no part.
        """
        return given.bayes_error(self.model_, draws, rng)

"""Fisher's discriminant coordinates."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from quadric.data.device import Array
from quadric.data.rows import Rows
from quadric.densities import Densities
from quadric.lazy import cached
from quadric.passes.forms import LinearForms
from quadric.passes.score import score_rows, unchanged


@dataclass(frozen=True, eq=False)
class Projection:
    """z = (x − origin) @ scalings, in which the shared covariance is the identity.

    Attributes:
        scalings: (d, components), ordered by how well they separate the classes.
        ratios: (components,), each one's share of the variance between the classes.
    """

    origin: np.ndarray
    scalings: np.ndarray
    ratios: np.ndarray

    def leading(self, components: int | None) -> "Projection":
        """The first components; all of them for None."""
        kept = slice(components)
        return (
            Projection(self.origin, self.scalings[:, kept], self.ratios[kept])
            if components
            else self
        )

    @cached
    def forms(self) -> LinearForms:
        """What works z out."""
        return LinearForms(self.scalings.T, self.origin, np.zeros(len(self.ratios)))


def project(shared: Densities, priors: np.ndarray) -> Projection:
    """The discriminant coordinates of Gaussians that share one covariance."""
    components = max(1, len(priors) - 1)
    whitened = shared.distances.whitened_centres
    whitened = whitened - priors @ whitened
    _, spread, axes = np.linalg.svd(whitened * np.sqrt(priors)[:, None], full_matrices=False)
    axes = axes[:components]
    # The first class lies on the negative side, whatever the units and the order of the columns.
    axes = axes * np.where(axes @ whitened[0] > 0, -1, 1)[:, None]
    matrix, origin = shared.covariance.slopes(0, axes), priors @ shared.centres
    ratios = spread[:components] ** 2 / max(spread @ spread, 1e-300)
    return Projection(origin, matrix.T, ratios)


def transform(
    projection: Projection, rows: Rows, impute: Callable[[np.ndarray], np.ndarray]
) -> Array:
    """Rows × components. A row with gaps is placed where `impute(rows)` puts it."""
    forms = projection.forms

    def correct(block: np.ndarray, values: np.ndarray) -> np.ndarray:
        return forms(impute(block))

    return score_rows(rows, forms, correct, unchanged, len(projection.ratios), forms.work)

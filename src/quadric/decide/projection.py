"""Fisher's discriminant coordinates."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from quadric.data.device import Array
from quadric.data.rows import Rows
from quadric.densities import Densities
from quadric.passes.score import LinearForms, score_rows, unchanged


class Projection(NamedTuple):
    """z = (x − origin) @ scalings, in which the shared covariance is the identity.

    Attributes:
        scalings: (d, components), ordered by how well they separate the classes.
        ratios: (components,), each one's share of the variance between the classes.
    """

    origin: np.ndarray
    scalings: np.ndarray
    ratios: np.ndarray
    forms: LinearForms


def project(shared: Densities, priors: np.ndarray, components: int) -> Projection:
    """The leading discriminant coordinates of Gaussians that share one full covariance."""
    whitened = shared.distances.whitened_centres
    whitened = whitened - priors @ whitened
    _, spread, axes = np.linalg.svd(whitened * np.sqrt(priors)[:, None], full_matrices=False)
    axes = axes[:components]
    # The first class lies on the negative side, whatever the units and the order of the columns.
    axes = axes * np.where(axes @ whitened[0] > 0, -1, 1)[:, None]
    matrix, origin = axes @ shared.factors[0], priors @ shared.centres
    ratios = spread[:components] ** 2 / max(spread @ spread, 1e-300)
    return Projection(origin, matrix.T, ratios, LinearForms(matrix, origin, np.zeros(len(axes))))


def transform(
    projection: Projection, rows: Rows, impute: Callable[[np.ndarray], np.ndarray]
) -> Array:
    """Rows × components. A row with gaps is placed where `impute(rows)` puts it."""
    forms = projection.forms

    def mend(block: np.ndarray, values: np.ndarray) -> np.ndarray:
        return forms(impute(block))

    return score_rows(rows, forms, mend, unchanged, len(projection.ratios), forms.work)

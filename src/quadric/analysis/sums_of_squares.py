"""The sums of squares and products within and between the classes, as MANOVA has them."""

import numpy as np

from quadric.data.encoding import Encoding
from quadric.estimation.scaled import ScaledMoments
from quadric.lazy import cached
from quadric.model import Model

ALIASED = 1e-8
"""A feature adds nothing if others leave less than this share of its sum of squares."""


class SumsOfSquares:
    """W and B, with each feature in the unit that makes its total sum of squares 1.

    The features are those that vary, and a category's first level has none. Classes without rows
    are left out.

    Attributes:
        features, columns: (d,), each feature's position in the `encoding` and in the schema.
        count: (K,).
        unit: (d,), in the user's units.
        apart: (K, d), the class means less the overall mean.
        between_root: (K, d), R with B = RᵀR.
        within, between: (d,), the diagonals of W and B.
    """

    def __init__(self, model: Model) -> None:
        self.encoding, moments = Encoding(model.schema, contrasts=True), model.statistics.moments
        if model.schema.categories:
            moments = moments.of_columns(Encoding(model.schema).positions_of(self.encoding))
        self.moments = moments.only(moments.count > 0)
        self.scaled = scaled = ScaledMoments(self.moments, self.encoding.names)
        self.features, self.count = np.flatnonzero(scaled.live), scaled.count
        self.columns = self.encoding.columns[self.features]
        apart = scaled.apart * scaled.scale
        within = self.moments.scatter.diagonal.sum(axis=0)[self.features] * scaled.weight_scale
        self.unit = np.sqrt(within + self.count @ apart**2)
        self.apart = apart / self.unit
        self.between_root = self.apart * np.sqrt(self.count)[:, None]
        self.within, self.between = within / self.unit**2, (self.between_root**2).sum(axis=0)

    @cached
    def names(self) -> list[str]:
        """The features' names."""
        names = self.encoding.shown_names
        return [names[at] for at in self.features]

    @cached
    def is_number(self) -> np.ndarray:
        """(d,), false for the indicators of levels."""
        return ~np.isin(self.columns, list(self.encoding.schema.categories))

    def within_rows(self, chosen: np.ndarray) -> np.ndarray:
        """Some features' rows of W."""
        rows = self.moments.scatter.pooled_rows(self.features[chosen])[:, self.features]
        return rows * self.scaled.weight_scale / self.unit / self.unit[chosen, None]

    def between_rows(self, chosen: np.ndarray) -> np.ndarray:
        """Some features' rows of B."""
        return self.between_root[:, chosen].T @ self.between_root

    def matrices(self, chosen: np.ndarray) -> np.ndarray:
        """Each class's part of W in some features, or W alone if the classes share a scatter."""
        matrices = self.moments.scatter.of_columns(self.features[chosen]).matrices()
        unit = self.unit[chosen]
        return matrices * (self.scaled.weight_scale / np.outer(unit, unit))


def unaliased(total: np.ndarray) -> np.ndarray:
    """The features that are no linear combination of earlier ones, from their matrix W + B."""
    root, kept = np.zeros(total.shape), list[int]()
    for at in range(len(total)):
        earlier = root[: len(kept)]
        rest = total[at] - earlier[:, at] @ earlier
        if rest[at] > ALIASED:
            root[len(kept)] = rest / np.sqrt(rest[at])
            kept.append(at)
    return np.array(kept, np.intp)


def shares_between(model: Model) -> np.ndarray:
    """Each column's share of variance between the classes, η²; −1 if it is constant.

    A category has that of its most telling level.
    """
    scaled, shares = model.scaled, np.full(model.schema.width, -1.0)
    between = scaled.count @ scaled.apart**2
    within = model.moments.scatter.diagonal.sum(axis=0)[scaled.live] * scaled.weight_scale
    of_features = between / (between + within / scaled.scale**2)
    np.maximum.at(shares, model.encoding.columns[scaled.live], of_features)
    for at, counts in model.frequencies.counts.items():
        sizes, totals = np.maximum(counts.sum(axis=1), 1e-300), counts.sum(axis=0)
        squared_mean = totals**2 / sizes.sum()
        explained = (counts**2 / sizes[:, None]).sum(axis=0) - squared_mean
        if len(totals) > 1:
            shares[at] = np.max(explained / np.maximum(totals - squared_mean, 1e-9))
    return shares

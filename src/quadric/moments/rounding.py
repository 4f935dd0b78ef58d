"""Bounds on the rounding errors in moments, which hold wherever their means move."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class Rounding(NamedTuple):
    """Bounds, each (K, d), on the errors in Σ w, Σ w (x − anchor) and Σ w (x − anchor)².

    An error stays in those sums for good. What it does to the scatter depends on how far the mean
    is from the anchor now, and not on where it has been, so a passing spike leaves no mark.
    """

    anchor: np.ndarray
    of_count: np.ndarray
    of_sum: np.ndarray
    of_squares: np.ndarray

    def about(self, point: np.ndarray) -> Rounding:
        """The bounds for the sums about another point."""
        apart = np.abs(point - self.anchor)
        of_sum = self.of_sum + self.of_count * apart
        of_squares = self.of_squares + (self.of_sum + of_sum) * apart
        return Rounding(point, self.of_count, of_sum, of_squares)

    def joined(self, other: Rounding) -> Rounding:
        """The bounds for both errors together, anchored nearer the larger."""
        both = self.of_sum + other.of_sum
        share = np.divide(other.of_sum, both, out=np.full(both.shape, 0.5), where=both > 0)
        anchor = self.anchor + (other.anchor - self.anchor) * share
        ours, theirs = self.about(anchor), other.about(anchor)
        return Rounding(anchor, *map(np.add, ours[1:], theirs[1:]))

    def in_moments(self, count: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Bounds on the errors in that mean, and in the diagonal of the scatter about it."""
        here = self.about(mean)
        of_mean = here.of_sum / np.where(count > 0, count, np.inf)[:, None]
        return of_mean, here.of_squares + here.of_sum * of_mean

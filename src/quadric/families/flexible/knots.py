"""Where a column's ramps begin and end."""

from statistics import NormalDist

import numpy as np

_TRIMMED = 0.005  # of the values at either end, which lie outside the knots
_BULK, _WILD = 0.05, 3  # past the central 90% of the values by 3 times their range, a cell is wild


def knots_of(ordered: np.ndarray, ramps: int) -> tuple[np.ndarray, np.ndarray]:
    """Knots (ramps + 1, c) and their normal scores, for columns (c, n) that are sorted, gaps last.

    Each knot is a mean of neighbouring values, so that none is a row's cell.
    """
    filled = np.count_nonzero(~np.isnan(ordered), axis=1)
    first, last = _tame_span(ordered, filled)
    trimmed = np.maximum((filled * _TRIMMED).astype(int), filled >= 20)
    below, up_to = _ranks(ordered)
    # No value counts for more than one ramp, or a column of mostly zeros would get few.
    counts = np.minimum(1, filled[:, None] / ramps / (up_to - below)) * ~np.isnan(ordered)
    lower, upper = (
        places.clip(np.maximum(first, trimmed), np.minimum(last, filled - 1 - trimmed))
        for places in _quantile_places(counts, ramps)
    )
    near = np.clip([lower - 1, lower, upper, upper + 1], first, last)
    shares = (_values(below, lower) + _values(up_to, upper)) / (2 * filled)
    normal_quantile = np.vectorize(NormalDist().inv_cdf, otypes=[float])
    return _values(ordered, near).mean(axis=0), normal_quantile(shares)


def _tame_span(ordered: np.ndarray, filled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last place in each column whose value is not wild."""
    outer = np.minimum(np.maximum((filled * _BULK).astype(int), 2), filled // 8)
    low, high = _values(ordered, np.array([outer, filled - 1 - outer]))
    # The odd factor keeps whole numbers off the limit, where rounding would decide.
    reach = np.where(high > low, (high - low) * (_WILD + 1.2345e-6), np.inf)
    first = np.count_nonzero(ordered < (low - reach)[:, None], axis=1)
    return first, np.count_nonzero(ordered <= (high + reach)[:, None], axis=1) - 1


def _ranks(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each value, how many in its column are smaller, and how many are no larger."""
    begins = np.ones(ordered.shape, bool)
    begins[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts = np.flatnonzero(begins)
    ties = np.diff(starts, append=ordered.size)
    below = np.repeat(starts % ordered.shape[1], ties).reshape(ordered.shape)
    return below, below + np.repeat(ties, ties).reshape(ordered.shape)


def _quantile_places(counts: np.ndarray, ramps: int) -> list[np.ndarray]:
    """The places just before and just after each of some equal steps through a column's counts."""
    totals, (columns, length) = counts.sum(axis=1), counts.shape
    wanted = np.cumsum(totals) - totals * np.linspace(1, 0, ramps + 1)[:, None]
    running, offsets = np.cumsum(counts), length * np.arange(columns)
    return [np.searchsorted(running, wanted + shift) - offsets for shift in (-1e-4, 1e-4)]


def _values(ordered: np.ndarray, places: np.ndarray) -> np.ndarray:
    return ordered[np.arange(len(ordered)), places]

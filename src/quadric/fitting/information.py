"""The information that gaps withhold from a Gaussian's means, variances and correlations.

By the missing information principle, the observed information is that of complete rows less the
covariance of their sufficient statistics given the observed cells. It holds wherever EM does: when
gaps depend on observed cells alone. docs/formulas.md has the derivation.

Rows are whitened by a triangle, with a constant 1 first and the g columns that have gaps last. The
statistics are then the products u_a u_b, whose complete information is the identity, and only those
with a among the last g are uncertain.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import combinations_with_replacement
from operator import add
from typing import Any

import numpy as np

from quadric.covariance import FullCovariance
from quadric.covariance.conditioning import incomplete_parts
from quadric.data.batch import Batch
from quadric.data.labels import by_class, locate
from quadric.data.source import Source
from quadric.fitting.expectation import incomplete_batches
from quadric.fitting.observed import Observed
from quadric.moments import ClassMoments
from quadric.moments.missing import NOTHING_MISSING, MissingInformation
from quadric.moments.statistics import Statistics

_MOST_PRODUCTS = 2600  # g × (d + 1): enough for gaps in all of 50 columns
_MOST_CELLS = 1 << 25  # in the sums of all groups together
_RIDGE = 1e-7  # lets constant and redundant columns be whitened
_NEXT_TO_NONE = 0.01  # rows' worth of information on what no row tells of; keeps excesses finite


def observed_weights(first: Statistics, source: Source) -> np.ndarray:
    """The weight of each class's values in each column, (K, d), given a `first` pass."""
    weights = first.moments.count[:, None] + np.zeros(first.moments.width)
    if first.incomplete.rows:
        observed = _over_incomplete(_observed, first, source)
        weights[locate(observed.labels, first.moments.labels)] += observed.weight
    return weights


def missing_information(
    moments: ClassMoments, missing: np.ndarray, first: Statistics, source: Source
) -> list[MissingInformation]:
    """Of each class, by one more pass over the incomplete rows.

    Args:
        moments: As EM has completed those of the `first` pass.
        missing: (K, d), the weight of the gaps.
    """
    gapped = np.flatnonzero(missing.any(axis=1)).tolist()
    found = [NOTHING_MISSING] * len(moments.labels)
    if not gapped:
        return found
    products = min(_MOST_PRODUCTS, int((_MOST_CELLS / len(gapped)) ** 0.5))
    gaussians = {k: _Gaussian.of(moments, k, missing[k], products) for k in gapped}
    sums = _over_incomplete(partial(_sums_by_class, gaussians, moments.labels), first, source)
    for k, gaussian in gaussians.items():
        found[k] = gaussian.missing_information(sums[k])
    return found


def _over_incomplete(function: Callable[[Batch], Any], first: Statistics, source: Source) -> Any:
    held = first.incomplete.held
    return reduce(add, map(function, held)) if held else source.fold(function)


def _incomplete_parts(batch: Batch) -> Iterator[Batch]:
    return incomplete_batches(batch, (1 << 20) // batch.rows.width)


def _observed(batch: Batch) -> Observed:
    return Observed.of(batch.labels, batch.rows.width, _incomplete_parts(batch), False, 1)


@dataclass(frozen=True, eq=False)
class _Sums:
    """Over incomplete rows x, each filled in and with the covariance C left in its last g cells.

    Attributes:
        both: (d, d), the weight of the rows that lack both of two columns.
        uncertain: (g, g, d + 1, d + 1), Σ w C[a, c] (x xᵀ + C / 2).
    """

    both: np.ndarray
    uncertain: np.ndarray

    def __add__(self, other: _Sums) -> _Sums:
        return _Sums(self.both + other.both, self.uncertain + other.uncertain)


class _ByClass(dict[int, _Sums]):
    def __add__(self, other: _ByClass) -> _ByClass:
        return _ByClass(self | other | {k: self[k] + other[k] for k in self.keys() & other.keys()})


def _sums_by_class(gaussians: dict[int, _Gaussian], labels: np.ndarray, batch: Batch) -> _ByClass:
    place, total = locate(batch.labels, labels).tolist(), _ByClass()
    for part in _incomplete_parts(batch):
        total += _ByClass(
            (place[k], gaussians[place[k]].sums(part.rows.array[index], part.row_weights(index)))
            for k, index in by_class(part.codes)
        )
    return total


@dataclass(frozen=True, eq=False)
class _Gaussian:
    """One class's fitted Gaussian.

    Attributes:
        order: The columns, of which the last `modelled` have their gaps' information worked out.
            Other gaps are merely counted: there are too many, or too few rows to regress on.
        root: (d + 1, d + 1), the lower triangle that turns u into 1 and the standardised columns.
    """

    count: float
    mean: np.ndarray
    sd: np.ndarray
    covariance: FullCovariance
    order: np.ndarray
    modelled: int
    root: np.ndarray
    whitening: np.ndarray

    @classmethod
    def of(cls, moments: ClassMoments, k: int, missing: np.ndarray, products: int) -> _Gaussian:
        count, width = float(moments.count[k]), moments.width
        matrix = moments.scatter.values[k] / count
        sd = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
        need = np.where(count - missing >= width + 1, missing, 0)
        order = np.argsort(need, stable=True)
        modelled = min(int(np.count_nonzero(need)), products // (width + 1))
        root = np.eye(width + 1)
        if modelled:
            correlation = (matrix / sd / sd[:, None])[np.ix_(order, order)]
            root[1:, 1:] = np.linalg.cholesky(correlation + _RIDGE * np.eye(width))
        covariance, whitening = FullCovariance.of(matrix), np.linalg.inv(root) if modelled else root
        return cls(count, moments.mean[k], sd, covariance, order, modelled, root, whitening)

    def sums(self, rows: np.ndarray, weights: np.ndarray) -> _Sums:
        """Of some incomplete rows."""
        gaps, g = np.isnan(rows), self.modelled
        uncertain = np.zeros((g, g, *self.root.shape))
        last = gaps[:, self.order[len(self.order) - g :]]
        index, step = np.flatnonzero(last.any(axis=1)), (1 << 22) // max(g * g, 1)
        for start in range(0, len(index), step):
            part = index[start : start + step]
            self._add_uncertain(uncertain, self._filled(rows[part]), last[part], weights[part])
        return _Sums((gaps.T * weights) @ gaps, uncertain)

    def missing_information(self, sums: _Sums) -> MissingInformation:
        """From the sums over all incomplete rows."""
        cells, first = sums.both.diagonal().copy(), len(self.order) - self.modelled
        counted = np.isin(range(len(cells)), self.order[:first])
        mean, spread = self._counted_excess(sums.both, counted)
        if self.modelled:
            last, excess = self.order[first:], np.zeros(spread.shape)
            relative = self._relative_excess(sums.uncertain) * self.count
            # Maximum likelihood understates a column's residual variance by this factor.
            observed = self.count - cells[last]
            relative *= (observed / (observed - len(cells)))[:, None]
            mean[last], excess[np.ix_(last, self.order)] = relative[:, 0], relative[:, 1:]
            spread += np.maximum(excess, excess.T)
        # Nothing tells the correlation of two columns that are never observed together.
        apart = cells + cells[:, None] - sums.both > self.count * (1 - 1e-12)
        spread[apart] = self.count**2 / _NEXT_TO_NONE
        return MissingInformation(cells, mean, spread)

    def _filled(self, rows: np.ndarray) -> np.ndarray:
        """(n, d + 1): 1, then the standardised cells in `order`, with the gaps filled in."""
        centred = rows - self.mean
        for chosen, gaps in incomplete_parts(rows):
            expected = self.covariance.conditional(0, gaps).fill(centred[chosen])
            centred[chosen] = np.where(gaps.missing, expected, centred[chosen])
        return np.column_stack([np.ones(len(rows)), (centred / self.sd)[:, self.order]])

    def _add_uncertain(
        self, total: np.ndarray, rows: np.ndarray, gaps: np.ndarray, weights: np.ndarray
    ) -> None:
        """Add to `_Sums.uncertain`. C[a, c] is 0 unless a row lacks both a and c."""
        g = self.modelled
        packed = np.ascontiguousarray(np.packbits(gaps, axis=1)).view(f"V{(g + 7) // 8}")[:, 0]
        _, examples, pattern = np.unique(packed, return_index=True, return_inverse=True)
        lacking = gaps[examples, :, None] & gaps[examples, None, :]
        precision = self.whitening[-g:, -g:].T @ self.whitening[-g:, -g:]
        left = np.linalg.inv(np.where(lacking, precision, np.eye(g))) * lacking
        pattern_weights = np.bincount(pattern, weights)
        for a, c in combinations_with_replacement(range(g), 2):
            index, kinds = np.flatnonzero(gaps[:, a] & gaps[:, c]), lacking[:, a, c]
            covariances = weights[index] * left[pattern[index], a, c]
            total[a, c] += (rows[index].T * covariances) @ rows[index]
            shares = pattern_weights[kinds] * left[kinds, a, c] / 2
            total[a, c, -g:, -g:] += np.tensordot(shares, left[kinds], 1)
            total[c, a] = total[a, c]

    def _relative_excess(self, uncertain: np.ndarray) -> np.ndarray:
        """(g, d + 1): for each modelled column, of its mean and then of its row of `spread`."""
        fractions, directions = np.linalg.eigh(self._missing_fraction(uncertain))
        fractions = fractions.clip(0, 1 - _NEXT_TO_NONE / self.count)
        gradients, complete_variances = self._gradients()
        along = gradients.reshape(-1, len(directions)) @ directions
        excess = along**2 @ (fractions / (1 - fractions))
        return excess.reshape(complete_variances.shape) / complete_variances

    def _statistics(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The indexes a ≥ b of the uncertain products u_a u_b, and what gives them variance 1."""
        size = len(self.root)
        a, b = np.tril_indices(self.modelled, size - self.modelled, size)
        a += size - self.modelled
        return a, b, np.where(a == b, 0.5**0.5, 1)

    def _missing_fraction(self, uncertain: np.ndarray) -> np.ndarray:
        """The statistics' mean covariance given the observed cells, by Isserlis's theorem."""
        g, last = self.modelled, self.whitening[-self.modelled :, -self.modelled :]
        whitened = self.whitening @ uncertain @ self.whitening.T
        terms = np.einsum("ai,cj,ijbe->abce", last, last, whitened, optimize=True)
        terms[:, -g:] += terms[:, -g:].swapaxes(0, 1).copy()
        terms[..., -g:] += terms[..., -g:].swapaxes(2, 3).copy()
        a, b, scale = self._statistics()
        a = a - len(self.root)
        return terms[a, b][:, a, b] * np.outer(scale, scale) / self.count

    def _gradients(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the estimates in the statistics, (g, d + 1, p), and their variances for one row."""
        a, b, scale = self._statistics()
        g, on_a, on_b = self.modelled, self.root[:, a] * scale, self.root[:, b]
        products, squares = on_a[-g:, None] * on_b + on_b[-g:, None] * on_a, 2 * on_a * on_b
        correlation = (self.root[-g:] @ self.root.T / (1 + _RIDGE))[:, :, None]
        gradients = products - correlation / 2 * (squares[-g:, None] + squares)
        variances = (1 - correlation[:, :, 0] ** 2) ** 2
        own = np.arange(g), np.arange(-g, 0)
        gradients[own], variances[own] = squares[-g:], 2
        return gradients, variances

    def _counted_excess(
        self, both: np.ndarray, counted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The excesses if a gap in the `counted` columns lost its whole row to their estimates."""
        both = both * np.outer(counted, counted)
        lost = both.diagonal() + both.diagonal()[:, None] - both
        spread = self.count * lost / np.maximum(self.count - lost, _NEXT_TO_NONE)
        return spread.diagonal().copy(), spread

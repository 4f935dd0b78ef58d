"""What a Gaussian says about the gaps in rows, with one small inverse per pattern of gaps.

With precision P and residual r, the gaps m have conditional mean −P_mm⁻¹ P_mo r_o and covariance
P_mm⁻¹. A row completed so has the squared distance of its observed part, whose covariance has
ln|Σ_oo| = ln|Σ| + ln|P_mm|. Patterns with equally many gaps are inverted in one call.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from quadric.lazy import cached

Value = TypeVar("Value")

_ILL_CONDITIONED = 1e4


class _Group(NamedTuple):
    rows: np.ndarray  # the rows that have m gaps
    pattern: np.ndarray  # for each of them, its line in `columns`
    columns: np.ndarray  # patterns × m


class Gaps:
    """The cells of some rows that are `missing` (rows × features)."""

    def __init__(self, missing: np.ndarray) -> None:
        self.missing = missing
        self._derived: dict[Callable[[Gaps], Any], Any] = {}

    def derived(self, derive: Callable[[Gaps], Value]) -> Value:
        """`derive(self)`. The latest is kept, since each class asks for the same in its turn."""
        if derive not in (derived := self._derived):
            derived = self._derived = {derive: derive(self)}
        return derived[derive]

    @cached
    def cells(self) -> np.ndarray:
        """Each gap's position in the flattened rows, ascending."""
        return np.flatnonzero(self.missing)

    @cached
    def rows(self) -> np.ndarray:
        """Each gap's row."""
        return self.cells // self.missing.shape[1]

    @cached
    def columns(self) -> np.ndarray:
        """Each gap's column."""
        return self.cells - self.rows * self.missing.shape[1]

    @cached
    def sizes(self) -> np.ndarray:
        """How many gaps each row has."""
        return np.bincount(self.rows, minlength=len(self.missing))

    @cached
    def starts(self) -> np.ndarray:
        """How many gaps come before each row."""
        return np.cumsum(self.sizes) - self.sizes

    @cached
    def groups(self) -> list[_Group]:
        """The rows by their number of gaps, and within that by their pattern."""
        packed = np.ascontiguousarray(np.packbits(self.missing, axis=1))
        keys = packed.view(f"V{packed.shape[1]}")[:, 0]
        _, first, pattern = np.unique(keys, return_index=True, return_inverse=True)
        patterns = self.missing[first]
        sizes = patterns.sum(axis=1)
        groups = []
        for size in sorted(set(sizes.tolist()) - {0}):
            chosen = sizes == size
            rows = np.flatnonzero(chosen[pattern])
            columns = np.nonzero(patterns[chosen])[1].reshape(-1, size)
            groups.append(_Group(rows, (np.cumsum(chosen) - 1)[pattern[rows]], columns))
        return groups


def incomplete_parts(block: np.ndarray) -> Iterator[tuple[np.ndarray, Gaps]]:
    """The positions of a block's incomplete rows, in parts whose inverses take bounded memory."""
    missing = np.isnan(block)
    sizes = missing.sum(axis=1)
    index = np.flatnonzero(sizes)
    if len(index):
        part = np.cumsum(sizes[index] ** 2) >> 22
        for chosen in np.split(index, np.flatnonzero(np.diff(part)) + 1):
            yield chosen, Gaps(missing[chosen])


class Conditional:
    """The gaps of some rows under a precision with that `diagonal`, and nothing else if None."""

    def __init__(
        self, gaps: Gaps, diagonal: np.ndarray, precision: np.ndarray | None = None
    ) -> None:
        self._missing, self._diagonal = gaps.missing, diagonal
        self._groups = [] if precision is None else gaps.groups
        if self._groups:
            # A unit diagonal keeps the features' units out of the pivoting.
            self._root = np.sqrt(self._diagonal)
            self._unit = precision / np.outer(self._root, self._root)
        self._blocks = [self._unit[g.columns[:, :, None], g.columns[:, None]] for g in self._groups]
        self._inverses = [np.linalg.inv(block) for block in self._blocks]

    def fill(self, residuals: np.ndarray) -> np.ndarray:
        """Rows less the mean, with each gap's conditional mean in place."""
        filled = np.where(self._missing, 0.0, residuals)
        if self._groups:
            pull = (filled * self._root) @ self._unit
            for group, block, inverse in zip(
                self._groups, self._blocks, self._inverses, strict=True
            ):
                columns = group.columns[group.pattern]
                cells = group.rows[:, None], columns
                step = _solve(block, inverse, group.pattern, pull[cells])
                filled[cells] = -step / self._root[columns]
        return filled

    def log_determinants(self) -> np.ndarray:
        """ln|P_mm| for each row."""
        result = self._missing @ np.log(self._diagonal)
        for group, block in zip(self._groups, self._blocks, strict=True):
            result[group.rows] += np.linalg.slogdet(block)[1][group.pattern]
        return result

    def variances(self) -> np.ndarray:
        """Each cell's conditional variance: 0 where it is observed."""
        result = self._missing / self._diagonal
        for group, inverse in zip(self._groups, self._inverses, strict=True):
            cells = group.rows[:, None], group.columns[group.pattern]
            result[cells] *= np.diagonal(inverse, axis1=1, axis2=2)[group.pattern]
        return result

    def total_covariance(self, weights: np.ndarray) -> np.ndarray:
        """The weighted sum of the rows' conditional covariances, for a matrix precision."""
        width = len(self._root)
        total = np.zeros(width * width)
        for group, inverse in zip(self._groups, self._inverses, strict=True):
            weight = np.bincount(group.pattern, weights[group.rows])
            cells = group.columns[:, :, None] * width + group.columns[:, None]
            total += np.bincount(cells.ravel(), (inverse * weight[:, None, None]).ravel(), width**2)
        total = total.reshape(width, width) / np.outer(self._root, self._root)
        return (total + total.T) / 2


def _solve(
    blocks: np.ndarray, inverses: np.ndarray, pattern: np.ndarray, sides: np.ndarray
) -> np.ndarray:
    """Each of the `sides` under its `pattern`'s block, which has a unit diagonal.

    An inverse errs in all directions alike, even the stiff ones, where an error is a large
    distance. So if a block is ill-conditioned, what is left over is solved for again.
    """
    own = inverses[pattern]
    solutions = _times(own, sides)
    if np.abs(inverses.diagonal(0, 1, 2)).max() > _ILL_CONDITIONED:
        stiff = blocks[pattern]
        for _ in range(2):
            solutions += _times(own, sides - _times(stiff, solutions))
    return solutions


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("nij,nj->ni", matrices, vectors)

"""Stepwise selection of columns by Wilks' Λ, with rank-one sweeps of W and of T = W + B."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from quadric.analysis.significance import Test, wilks
from quadric.analysis.sums_of_squares import ALIASED, SumsOfSquares, unaliased
from quadric.errors import InputError

_RIDGE = 1e-12  # keeps W regular where a column separates the classes perfectly


class Step(NamedTuple):
    """A column that `entered` or left, Wilks' Λ after that, and the column's partial F test.

    The p-value takes no account of the search, so it is no evidence by itself.
    """

    column: int
    name: str
    entered: bool
    wilks: float
    F: float
    p_value: float


class Selection(NamedTuple):
    """The chosen columns' positions in order of entry, and the steps that led there."""

    columns: list[int]
    steps: list[Step]


def forward(sums: SumsOfSquares, size: int | None, alpha: float) -> Selection:
    """Enter the best column, and remove any that it makes idle, until there are `size` of them.

    Without a size, until the best is not significant at `alpha` over the number of candidates.
    It ends early if no column is left, or the rows are too few to judge another.
    """
    search = _Search(sums, alpha)
    best_of_size: dict[int, float] = {}
    while len(search.chosen) != size:
        entry = search.best_entry()
        if entry is None or (not size and search.chosen and entry.test.p_value > search.level):
            break
        search.enter(entry)
        count = len(search.chosen)
        best_of_size[count] = max(search.merit(), best_of_size.get(count, -math.inf))
        while (count := count - 1) and (idle := search.weakest()).test.p_value > 2 * search.level:
            # Only a removal that beats all earlier sets of its size, so the search cannot cycle.
            if idle.column == entry.column or search.merit(idle) <= best_of_size[count] + 1e-6:
                break
            search.remove(idle)
            best_of_size[count] = search.merit()
    return Selection(list(search.chosen), search.steps)


def backward(sums: SumsOfSquares, size: int | None, alpha: float) -> Selection:
    """From all columns, remove the weakest until `size` are left, or it is significant."""
    search = _Search(sums, alpha)
    if search.error < len(sums.features):
        raise InputError(
            f"{len(sums.features):,} features are more than the {search.error:,.6g} degrees of "
            "freedom within the classes, so they cannot all be in at the start. Select forward."
        )
    for column in search.features:
        search.enter(search.entry(column))
    search.steps.clear()
    while len(search.chosen) > (size or 1):
        weakest = search.weakest()
        if not size and weakest.test.p_value <= search.level:
            break
        search.remove(weakest)
    return Selection(list(search.chosen), search.steps)


SEARCHES = {"forward": forward, "backward": backward}


class _Sweeps:
    """A symmetric matrix A (d, d), of which only the rows of the swept features S are ever read.

    Attributes:
        inverse: A_SS⁻¹.
        slopes: A_SS⁻¹ A_S·, every feature's regression on those swept.
        residual: (d,), what those regressions leave of the diagonal.
    """

    def __init__(self, diagonal: np.ndarray, rows: Callable[[np.ndarray], np.ndarray]) -> None:
        self._rows, self._blocks = rows, dict[int, np.ndarray]()
        self.swept: list[int] = []
        self.residual, self.inverse = diagonal + _RIDGE, np.empty((0, 0))
        self.slopes = self._swept_rows = np.empty((0, len(diagonal)))

    def enter(self, feature: int) -> None:
        row, own = self._read(np.array([feature]))[0], self.slopes[:, feature]
        rest = row - row[self.swept] @ self.slopes
        pivot, border = max(rest[feature], _RIDGE), np.append(own, -1)
        self.inverse = np.pad(self.inverse, (0, 1)) + np.outer(border, border / pivot)
        self.slopes = np.vstack([self.slopes, np.zeros(len(row))])
        self.slopes -= np.outer(border, rest / pivot)
        self.residual = self.residual - rest**2 / pivot
        self._swept_rows = np.vstack([self._swept_rows, row])
        self.swept.append(feature)

    def remove(self, feature: int) -> None:
        at = self.swept.index(feature)
        pivot, kept = self.inverse[at, at], np.arange(len(self.swept)) != at
        border = self.inverse[kept, at]
        self.residual = self.residual + self.slopes[at] ** 2 / pivot
        self.slopes = self.slopes[kept] - np.outer(border / pivot, self.slopes[at])
        self.inverse = self.inverse[np.ix_(kept, kept)] - np.outer(border / pivot, border)
        self._swept_rows = self._swept_rows[kept]
        del self.swept[at]

    def residual_block(self, features: np.ndarray) -> np.ndarray:
        """What the regressions leave of the block of one column's features, which are not swept."""
        if len(features) == 1:
            return self.residual[features, None]
        if features[0] not in self._blocks:
            self._blocks[features[0]] = self._read(features)[:, features]
        return (
            self._blocks[features[0]] - self._swept_rows[:, features].T @ self.slopes[:, features]
        )

    def _read(self, features: np.ndarray) -> np.ndarray:
        rows = self._rows(features)
        rows[np.arange(len(features)), features] += _RIDGE
        return rows


class _Move(NamedTuple):
    """A column with those of its features that are not aliased, and its partial ln Λ and test."""

    column: int
    features: np.ndarray
    log_lambda: float
    test: Test


class _Search:
    """The columns that are in, and what each column would add or take."""

    def __init__(self, sums: SumsOfSquares, alpha: float) -> None:
        columns, starts = np.unique(sums.columns, return_index=True)
        parts = np.split(np.arange(len(sums.columns)), starts[1:])
        self.features = dict(zip(columns.tolist(), parts, strict=False))
        self.level = alpha / max(len(columns), 1)
        self.hypothesis, self.error = max(len(sums.count) - 1, 1), sums.scaled.total_freedom
        self.chosen: dict[int, np.ndarray] = {}
        self.steps: list[Step] = []
        self._columns, self._names = sums.columns, sums.encoding.schema.shown_names
        self._several = [column for column, own in self.features.items() if len(own) > 1]
        self._within = _Sweeps(sums.within, sums.within_rows)
        self._total = _Sweeps(
            sums.within + sums.between,
            lambda some: sums.within_rows(some) + sums.between_rows(some),
        )
        self._log_lambda = 0.0

    def best_entry(self) -> _Move | None:
        """The column with most evidence, of those for which there are enough rows."""
        rivals = [column for column in self._several if column not in self.chosen]
        single = np.flatnonzero(~np.isin(self._columns, [*self.chosen, *self._several]))
        if len(single):
            within, total = self._within.residual[single], self._total.residual[single]
            partial = np.where(total > ALIASED, within / np.maximum(total, ALIASED), np.inf)
            rivals.append(int(self._columns[single[partial.argmin()]]))
        spare = self.error - len(self._within.swept)
        moves = [self.entry(each) for each in sorted(rivals) if len(self.features[each]) <= spare]
        return max(moves, key=self._move_evidence, default=None)

    def entry(self, column: int) -> _Move:
        """What a column that is out would add."""
        features = self.features[column]
        within, total = (each.residual_block(features) for each in (self._within, self._total))
        kept = unaliased(total)
        block = np.ix_(kept, kept)
        within = np.maximum(np.linalg.eigvalsh(within[block]), _RIDGE)
        log_lambda = np.log(within).sum() - np.linalg.slogdet(total[block])[1]
        return self._move(column, features[kept], log_lambda, len(self._within.swept))

    def weakest(self) -> _Move:
        """The column that is in and would be missed least."""
        place = {feature: at for at, feature in enumerate(self._within.swept)}
        partial = self._total.inverse.diagonal() / self._within.inverse.diagonal()
        single = [column for column, own in self.chosen.items() if len(own) == 1]
        rivals = [column for column, own in self.chosen.items() if len(own) != 1]
        if single:
            rivals.append(max(single, key=lambda column: partial[place[self.chosen[column][0]]]))
        moves = []
        for column in rivals:
            own = [place[feature] for feature in self.chosen[column]]
            within, total = (each.inverse[np.ix_(own, own)] for each in (self._within, self._total))
            log_lambda = np.linalg.slogdet(total)[1] - np.linalg.slogdet(within)[1]
            moves.append(self._move(column, self.chosen[column], log_lambda, len(place) - len(own)))
        return min(moves, key=self._move_evidence)

    def enter(self, move: _Move) -> None:
        for feature in move.features.tolist():
            self._within.enter(feature)
            self._total.enter(feature)
        self.chosen[move.column] = move.features
        self._note(move, entered=True)

    def remove(self, move: _Move) -> None:
        for feature in self.chosen.pop(move.column).tolist():
            self._within.remove(feature)
            self._total.remove(feature)
        self._note(move, entered=False)

    def merit(self, without: _Move | None = None) -> float:
        """The evidence for all the columns that are in, or for all but one."""
        log_lambda, width = self._log_lambda, len(self._within.swept)
        if without is not None:
            log_lambda, width = log_lambda - without.log_lambda, width - len(without.features)
        return self._evidence(log_lambda, width, self.error)

    def _move(self, column: int, features: np.ndarray, log_lambda: float, others: int) -> _Move:
        if not len(features):
            return _Move(column, features, 0.0, Test(1.0, value=0.0, p_value=1.0))
        log_lambda = min(float(log_lambda), 0.0)
        test = wilks(log_lambda, len(features), self.hypothesis, self.error - others)
        return _Move(column, features, log_lambda, test)

    def _note(self, move: _Move, entered: bool) -> None:
        self._log_lambda += move.log_lambda if entered else -move.log_lambda
        figures = math.exp(self._log_lambda), move.test.value, float(move.test.p_value)
        self.steps.append(Step(move.column, self._names[move.column], entered, *figures))

    def _move_evidence(self, move: _Move) -> float:
        others = len(self._within.swept) - len(move.features) * (move.column in self.chosen)
        return self._evidence(move.log_lambda, len(move.features), self.error - others)

    def _evidence(self, log_lambda: float, width: int, error: float) -> float:
        """About −2 ln p of Bartlett's χ², by Chernoff's bound, which never underflows.

        It orders sets of one width as Λ does, and gives many levels no advantage.
        """
        dof = width * self.hypothesis
        value = -log_lambda * (error - (width - self.hypothesis + 1) / 2)
        if value <= 0:
            return -math.inf
        return math.copysign(value - dof - dof * math.log(value / dof), value - dof)

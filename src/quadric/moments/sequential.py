"""`Moments`: the count, mean and scatter of one stream of rows."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from quadric.covariance import FullScatter
from quadric.data.batch import NO_LABELS, Batch, check_forgetting, merged_forgetting
from quadric.data.buffer import RowBuffer
from quadric.data.frames import positions
from quadric.data.parameters import as_finite
from quadric.data.rows import Data, Names, as_rows
from quadric.data.schema import restored_names
from quadric.errors import InputError
from quadric.moments import few_rows
from quadric.moments.classwise import ClassMoments
from quadric.moments.missing import NOTHING_MISSING, MissingInformation
from quadric.saved import Record, Saved, require

_GAP_REMEDY = "Moments need complete rows; Gaussian.fit and the classifiers take gaps."


class Moments(Saved):
    """Count, mean and scatter of rows, in constant memory.

    Weights are frequencies. With `forgetting`, the count and scatter are multiplied by that
    factor before each new row. `Moments()` is empty; `count`, `mean` (d,) and `scatter` (d, d)
    state earlier rows.

    >>> moments = Moments.of([1.0, 2.0, 3.0]).add(6.0)
    >>> moments.count, moments.mean, moments.covariance(ddof=1)
    (4.0, array([3.]), array([[4.66666667]]))
    >>> moments - Moments.of([6.0])
    Moments(count=3, mean=[2.], sd=[0.8165])

    Attributes:
        names: The columns, if the rows came as a table. Later tables are matched by name.
    """

    def __init__(
        self,
        count: float = 0.0,
        mean: Data = None,
        scatter: Data = None,
        *,
        forgetting: float | None = None,
        names: Names = None,
    ) -> None:
        self.forgetting = check_forgetting(forgetting)
        self.names = None if names is None else tuple(names)
        self._settled: ClassMoments | None = None
        self._buffer: RowBuffer[ClassMoments] | None = None
        self._missing_per_incomplete = NOTHING_MISSING  # in this unit, it fades with the rows
        if count != 0 or mean is not None or scatter is not None:
            self._settled = _stated(count, mean, scatter)
            if self.names and len(self.names) != self._width:
                raise InputError(f"There are {len(self.names)} names for {self._width} features.")

    @classmethod
    def of(cls, X: Data, weights: Data = None, *, forgetting: float | None = None) -> Self:
        """The moments of `X`, rows × features, in one pass. One-dimensional data is one feature."""
        return cls(forgetting=forgetting).update(X, weights)

    @classmethod
    def from_classwise(
        cls,
        moments: ClassMoments | None,
        names: Names = None,
        forgetting: float | None = None,
        missing: MissingInformation = NOTHING_MISSING,
    ) -> Self:
        """The public face of the moments of a single class."""
        result = cls(forgetting=forgetting, names=names)
        if moments and moments.labels is not NO_LABELS:
            moments = moments.placed(NO_LABELS, np.arange(1))
        result._settled = moments
        if moments and missing and moments.incomplete[0]:
            result._missing_per_incomplete = missing * (1 / moments.incomplete[0])
        return result

    @property
    def classwise(self) -> ClassMoments | None:
        """The statistics as a single class, or None before the number of features is known."""
        return self._buffer.state if self._buffer else self._settled

    @property
    def count(self) -> float:
        """The sum of the weights."""
        return float(self.classwise.count[0]) if self.classwise else 0.0

    @property
    def mean(self) -> np.ndarray:
        """The mean, (d,)."""
        return self._of_some_rows("mean").mean[0].copy()

    @property
    def scatter(self) -> np.ndarray:
        """Σ w (x − mean)(x − mean)ᵀ, (d, d)."""
        return (self.classwise or self._of_some_rows("scatter")).scatter.values[0].copy()

    @property
    def missing(self) -> MissingInformation:
        """What gaps have withheld, if these are moments that EM completed on a cluster."""
        if not (self._missing_per_incomplete and self.classwise):
            return NOTHING_MISSING
        return self._missing_per_incomplete * self.classwise.incomplete[0]

    def covariance(self, ddof: float = 0) -> np.ndarray:
        """scatter / (count − ddof), (d, d)."""
        moments = self._of_some_rows("covariance")
        if (count := moments.count[0]) <= ddof:
            raise InputError(f"ddof={ddof} needs a count above {ddof}, but it is {count:g}.")
        return moments.scatter.values[0] / (count - ddof)

    def update(self, rows: Data, weights: Data = None) -> Self:
        """Add rows × features in place, as if one by one, and return self."""
        known = self.classwise
        batch = Batch.of(as_rows(rows, self.names, self._width), None, weights)
        if batch.rows.length or known or batch.rows.width > 1:
            self._settled, self._buffer = _added(self.forgetting, known, batch), None
            self.names = self.names or batch.rows.names
        return self

    def add(self, row: Data, weight: float = 1.0) -> Self:
        """Add one row, (d,) or a dict by column name, in place, and return self."""
        if weight == 1 and self._buffer and type(row) is np.ndarray and self._buffer.takes(row):
            return self
        row, names = self._as_row(row)
        if not (weight == 1 and self._buffer and self._buffer.takes(row)):
            self.update(row[None], None if weight == 1 else weight)
            self.names, known = self.names or names, self._settled
            if known is not None:
                learn = partial(_added, self.forgetting)
                self._buffer = RowBuffer(known, learn, NO_LABELS, known.width)
        return self

    def matched(self, names: Names, width: int) -> Moments:
        """These moments with their columns in the order of `names`, checked against `width`."""
        moments, missing = self.classwise, self.missing
        if moments and names and self.names and names != self.names:
            positions(self.names, names)
            order = positions(names, self.names)
            moments, missing = moments.of_columns(order), missing.of_columns(order)
        if moments and moments.width != width:
            raise InputError(
                f"The moments have {moments.width} features, but {width} are expected."
            )
        moments = moments or ClassMoments.empty(NO_LABELS, width, FullScatter)
        return Moments.from_classwise(moments, names or self.names, self.forgetting, missing)

    def __add__(self, other: Moments) -> Moments:
        """The moments of the rows of both, each at its present weight."""
        if not isinstance(other, Moments):
            return NotImplemented
        ours, theirs, names, missing = self._beside(other)
        first = self if self.count else other  # so that `Moments()` can start any sum
        forgetting = merged_forgetting(first.forgetting, other.forgetting)
        total = ours and theirs and few_rows.total(ours, theirs)
        return Moments.from_classwise(total, names, forgetting, missing)

    def __radd__(self, other: int) -> Moments:
        """Lets `sum` merge moments."""
        return Moments() + self if other == 0 else NotImplemented

    def __sub__(self, other: Moments) -> Moments:
        """The moments without the rows of `other`. An error if that cannot be done exactly."""
        if not isinstance(other, Moments):
            return NotImplemented
        if self.forgetting < 1:
            raise InputError("Cannot remove rows under forgetting: their weights have changed.")
        ours, theirs, names, missing = self._beside(other)
        rest = ours and theirs and few_rows.difference(ours, theirs, names)
        return Moments.from_classwise(rest, names, missing=missing)

    def __repr__(self) -> str:
        parts = [f"count={self.count:g}"]
        if self.count:
            spread = np.sqrt(np.diagonal(self.covariance()))
            parts += [f"mean={brief(self.mean)}", f"sd={brief(spread)}"]
        if self.forgetting < 1:
            parts.append(f"forgetting={self.forgetting:g}")
        return f"Moments({', '.join(parts)})"

    def saved(self) -> Record:
        """The record that a file or a pickle holds."""
        moments = self.classwise and self.classwise.saved()
        return {
            "type": "Moments",
            "moments": moments,
            "names": self.names,
            "forgetting": self.forgetting,
            "missing": self.missing.saved(),
        }

    @classmethod
    def restored(cls, record: Record) -> Self:
        """The inverse of `saved`."""
        moments = None if record["moments"] is None else ClassMoments.restored(record["moments"])
        require(not moments or (moments.scatter.correlated and len(moments.labels) == 1), "moments")
        names = restored_names(record, moments.width if moments else None)
        missing = MissingInformation.restored(
            record.get("missing"), moments.width if moments else 0
        )
        return cls.from_classwise(moments, names, record["forgetting"], missing)

    @property
    def _width(self) -> int | None:
        return self._settled.width if self._settled else len(self.names or ()) or None

    def _as_row(self, row: Data) -> tuple[np.ndarray, Names]:
        is_series = hasattr(row, "iloc") and row.ndim == 1
        if is_series and not self._width and all(isinstance(key, str) for key in row.index):
            row = row.to_dict()
        rows = as_rows(row, self.names, self._width)
        if min(rows.length, rows.width) != 1 or ((self._width or rows.names) and rows.length != 1):
            raise InputError(f"add takes one row, not {rows.length}. Use update for several.")
        return rows.on_host(0, rows.length).ravel(), rows.names

    def _beside(
        self, other: Moments
    ) -> tuple[ClassMoments | None, ClassMoments | None, Names, MissingInformation]:
        known, names = self.classwise or other.classwise, self.names or other.names
        if known is None:
            return None, None, names, NOTHING_MISSING
        ours, theirs = (each.matched(names, known.width) for each in (self, other))
        return ours.classwise, theirs.classwise, names, ours.missing + theirs.missing

    def _of_some_rows(self, wanted: str) -> ClassMoments:
        if (moments := self.classwise) is None or not moments.count[0]:
            raise InputError(f"There is no {wanted} yet: no rows were added.")
        return moments


def as_moments(data: Data | Moments, names: Names = None, width: int | None = None) -> Moments:
    """Rows or moments as moments, with the expected columns if `width` is given."""
    if not isinstance(data, Moments):
        data = Moments.of(as_rows(data, names, width))
    return data if width is None else data.matched(names, width)


def brief(values: np.ndarray | float) -> str:
    """A number or array on one short line, for a repr."""
    if not isinstance(values, np.ndarray):
        return f"{values:g}"
    return " ".join(np.array2string(values, precision=4, threshold=8, separator=", ").split())


def _added(forgetting: float, earlier: ClassMoments | None, batch: Batch) -> ClassMoments:
    new = ClassMoments.of_complete(batch.aged(forgetting), FullScatter, _GAP_REMEDY)
    if forgetting == 1:
        new = few_rows.remembering(new, batch)
    return new if earlier is None else few_rows.total(earlier.faded(forgetting**batch.steps), new)


def _stated(count: float, mean: Data, scatter: Data) -> ClassMoments:
    if mean is None or scatter is None:
        raise InputError("Give count, mean and scatter together; for rows, use Moments.of(X).")
    mean, scatter = as_finite(mean, "mean", 1), as_finite(scatter, "scatter", 2)
    if not 0 <= count < math.inf:
        raise InputError(f"count must be finite and not negative, not {count}.")
    if mean.ndim != 1 or scatter.shape != (len(mean), len(mean)):
        raise InputError(f"scatter has shape {scatter.shape}, but mean has shape {mean.shape}.")
    if scatter.diagonal().min() < 0:
        raise InputError("scatter's diagonal must not be negative.")
    empty, counts = (
        ClassMoments.empty(NO_LABELS, len(mean), FullScatter),
        np.array([count], np.float64),
    )
    return replace(
        empty,
        count=counts,
        rows=counts,
        mean=mean[None],
        scatter=FullScatter(scatter[None]),
        hash_sums=empty.hash_sums + np.nan,
    )

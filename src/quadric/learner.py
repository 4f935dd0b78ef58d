"""What a classifier and a detector share: statistics that grow, merge, shrink and are saved."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from quadric.data.batch import Batch, check_forgetting, merged_forgetting
from quadric.data.encoding import Encoding
from quadric.data.labels import locate
from quadric.data.rows import Rows, as_rows
from quadric.data.schema import Schema
from quadric.data.source import Source
from quadric.decide import typicality
from quadric.decide.calibration import Calibration, calibrate
from quadric.densities import Densities
from quadric.errors import InputError
from quadric.estimation.regularised import Estimate
from quadric.estimation.scaled import ScaledMoments
from quadric.families.base import Family
from quadric.fitting import em
from quadric.imputation import Imputation, impute
from quadric.lazy import cached
from quadric.moments import ClassMoments
from quadric.moments.statistics import NO_STATISTICS, Needs, Statistics
from quadric.saved import Record, Saved, require

_FEW_DISTANCES = 30


class Coded(NamedTuple):
    """A column of answers that are `values[codes]`. A code of −1 is an empty cell."""

    codes: np.ndarray
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class Learner(Saved):
    """A family and statistics, and what follows from them on first need. Never changed in place.

    Attributes:
        categorical: The columns that the user named as categories, which matters to a first table.
        calibration: What rows that are gone said about typicality, where no exact law holds.
        remarks: Notes from the last pass over rows.
    """

    family: Family
    forgetting: float | None = None
    categorical: Any = None
    statistics: Statistics = NO_STATISTICS
    calibration: Calibration | None = None
    remarks: tuple[str, ...] = ()

    labelled: ClassVar[bool]

    @property
    @abstractmethod
    def name(self) -> str:
        """As `--model` gives it."""

    @property
    @abstractmethod
    def title(self) -> str:
        """What it is, in a line."""

    @property
    @abstractmethod
    def parameters(self) -> dict[str, Any]:
        """All that the user sets, by name."""

    @abstractmethod
    def with_parameters(self, **changes: Any) -> Self:
        """The same rows under other parameters."""

    @property
    @abstractmethod
    def notes(self) -> list[str]:
        """What the user should know about the fit."""

    @abstractmethod
    def ready(self) -> Self:
        """Itself, with what predicts worked out, so that wrong parameters fail now."""

    @abstractmethod
    def membership(self, features: np.ndarray) -> np.ndarray:
        """Classes × rows: the probability that each row of features is of each class."""

    @abstractmethod
    def answers(self, rows: Rows, typicality: bool = False) -> dict[str, np.ndarray | Coded]:
        """The columns that `quadric predict` writes."""

    def check(self) -> None:
        """Raise if a parameter is wrong whatever the rows are."""
        check_forgetting(self.forgetting)
        self.family.check()

    def settled(self) -> Self:
        """With what it has learned from its sample fixed, whatever parameters it is given next."""
        return self

    def spelled_like(self, other: Learner) -> Self:
        """With labels of the other's type: the library's class 1 is the command's "1"."""
        return self

    def fit(
        self, source: Source, target: object = None, group: object = None, **wishes: Any
    ) -> Self:
        """A fit to a source's rows alone, by EM if they have gaps. `wishes` are among `Needs`."""
        return self.start(source, target, group, **wishes)

    def start(
        self, source: Source, target: object = None, group: object = None, **wishes: Any
    ) -> Self:
        """`fit` for the first rows of a stream, which may be too few to be of use yet."""
        self.check()
        first = source.fold(partial(Statistics.of, needs=replace(self._needs, **wishes)))
        first, densities = first.with_roles(target, group), partial(self._gaussians, first.schema)
        statistics, remarks = em.complete(first, source, densities, self.family.em_tolerance)
        family = type(self.family)(**self.family.parameters)
        return replace(
            self, family=family, statistics=statistics, calibration=None, remarks=tuple(remarks)
        )

    def learn(self, source: Source, target: str | None = None, group: str | None = None) -> Self:
        """With a source's rows added. Incomplete ones take one step of EM."""
        later = source.fold(partial(Statistics.of, needs=self._needs))
        both = self.statistics + later.with_roles(target, group)
        densities = partial(self._gaussians, both.schema)
        statistics, remarks = em.complete(both, source, densities, None, self.labels)
        family = self.family.after(later.fading)
        return replace(self, family=family, statistics=statistics, remarks=tuple(remarks))

    def merge(self, other: Learner) -> Self:
        """Of the rows of both, each at its present weight, with this one's parameters."""
        if self.name != other.name:
            raise InputError(f"Cannot merge a {self.name} model with a {other.name} one.")
        calibrations = [each for each in (self.calibration, other.calibration) if each]
        return replace(
            self,
            family=self.family.merged(other.family),
            forgetting=merged_forgetting(self.forgetting, other.forgetting),
            statistics=self.statistics.merged(other.statistics),
            calibration=max(calibrations, key=lambda each: each.rows, default=None),
            remarks=(),
        )

    def unlearn(self, batch: Batch) -> Self:
        """Without these rows."""
        if self.fading < 1:
            raise InputError("Cannot unlearn under forgetting: the rows' weights have changed.")
        statistics = self.statistics.without(batch)
        return replace(self, family=self.family.after(1), statistics=statistics, remarks=())

    def expecting(self, labels: np.ndarray) -> Self:
        """With these classes too, at probability 0 until they have rows."""
        if (locate(labels, self.labels) >= 0).all():
            return self
        moments = self.statistics.moments
        moments += ClassMoments.empty(labels, moments.width, moments.structure)
        statistics = replace(self.statistics, moments=moments)
        return replace(self, family=self.family.after(1), statistics=statistics)

    @property
    def schema(self) -> Schema:
        """The columns."""
        return self.statistics.schema

    @cached
    def encoding(self) -> Encoding:
        """Turns rows of those columns into features."""
        return Encoding(self.schema, self.family.contrasts)

    @cached
    def moments(self) -> ClassMoments:
        """Each class's count, and its features' mean and scatter."""
        if not self.schema.categories:
            return self.statistics.moments
        return self.statistics.moments.of_columns(Encoding(self.schema).positions_of(self.encoding))

    @property
    def labels(self) -> np.ndarray:
        """The classes, sorted."""
        return self.statistics.moments.labels

    @property
    def fading(self) -> float:
        """`forgetting` as a number."""
        return check_forgetting(self.forgetting)

    @cached
    def sample(self) -> Batch | None:
        """The sampled rows, in the schema's columns and coded by the classes."""
        sample = self.statistics.sample
        return sample.batch.among(self.labels) if sample else None

    @cached
    def scaled(self) -> ScaledMoments:
        """The moments in the coordinates where units drop out."""
        self.check()
        return ScaledMoments(self.moments, self.encoding.names)

    @cached
    def estimate(self) -> Estimate:
        """The densities that describe the classes."""
        return self.family.estimate(self.scaled)

    @cached
    def laws(self) -> list[typicality.Law]:
        """The laws of the classes' squared distances."""
        return typicality.laws(self._effective, not self.family.pooled, self._calibrated)

    def impute(self, rows: Rows) -> Imputation:
        """Each missing feature's mean and standard deviation, given its row's observed ones."""
        return impute(self.encoding.rows(rows), self.estimate.densities, self.membership)

    def filled(self, features: np.ndarray) -> np.ndarray:
        """Rows of features with each gap's conditional mean in its place."""
        return impute(as_rows(features), self.estimate.densities, self.membership).mean

    def saved(self) -> Record:
        return self.statistics.saved() | {
            "categorical": self.categorical,
            "forgetting": self.forgetting,
            "calibration": self._calibrated and self._calibrated.saved(),
            "remarks": self.remarks,
        }

    def _holding(self, record: Record, statistics: Statistics) -> Self:
        """With the rest of what `saved` wrote."""
        moments, needs = statistics.moments, self.family.needs
        structures = (
            needs.structure(len(moments.labels), moments.width),
            needs.structure(1 << 40, 1),
        )
        require(moments.structure in structures, "moments")
        require(all(isinstance(remark, str) for remark in record["remarks"]), "remarks")
        calibration = record["calibration"]
        restored = replace(
            self,
            forgetting=record["forgetting"],
            categorical=record["categorical"],
            statistics=replace(statistics, needs=needs),
            calibration=None if calibration is None else Calibration.restored(calibration),
            remarks=tuple(record["remarks"]),
        )
        restored.check()
        return restored

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    @property
    def _shared(self) -> dict[str, Any]:
        """The parameters that every kind of model has."""
        return {"forgetting": self.forgetting, "categorical": self.categorical}

    @property
    def _needs(self) -> Needs:
        needs = self.family.needs
        return needs if self.forgetting is None else replace(needs, forgetting=self.fading)

    def _gaussians(self, schema: Schema, moments: ClassMoments) -> Densities:
        """For EM, which fills the indicators of all levels, also those that the family lacks."""
        unused = None
        if schema.categories:
            unused = Encoding(schema, self.family.contrasts).positions_of(Encoding(schema)) < 0
        return self.family.estimate(
            ScaledMoments(moments, Encoding(schema).names, unused)
        ).gaussians

    @cached
    def _effective(self) -> ScaledMoments:
        """`scaled`, counted as the equal-weight rows that would be as precise under forgetting."""
        fading, count = self.fading, float(self.moments.rows.sum())
        if fading == 1:
            return self.scaled
        return ScaledMoments(self.moments.faded((1 + fading) / max(2 - count * (1 - fading), 1)))

    @cached
    def _calibrated(self) -> Calibration | None:
        if self.sample is None or not typicality.needs_calibration(self._effective):
            return self.calibration
        fresh, earlier = (
            calibrate(
                self.scaled,
                self.encoding.batch(self.sample).taken(np.arange(self.sample.rows.length)),
            ),
            self.calibration,
        )
        if fresh and earlier and fresh.rows < min(earlier.rows, _FEW_DISTANCES):
            return earlier
        return fresh or earlier


Core = TypeVar("Core", bound=Learner)

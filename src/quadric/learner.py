"""What a classifier and a detector share: statistics that grow, merge, shrink and are saved."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from quadric.data.batch import Batch, check_forgetting, merged_forgetting
from quadric.data.encoding import Encoding
from quadric.data.labels import locate
from quadric.data.rows import Rows, as_rows
from quadric.data.schema import Schema
from quadric.data.source import Mapped, Source
from quadric.decide.calibration import NO_CALIBRATION, Calibration
from quadric.decide.law import Law
from quadric.decide.typicality import NOT_RECENT, Recent, Typicality
from quadric.densities import Densities
from quadric.errors import InputError
from quadric.estimation.regularised import Estimate
from quadric.estimation.scaled import ScaledMoments
from quadric.families.base import Family
from quadric.fitting import em
from quadric.fitting.outliers import NOTHING_ASIDE, RowNames, SetAside, set_aside, suspects
from quadric.imputation import Imputation, impute
from quadric.lazy import cached
from quadric.moments import ClassMoments
from quadric.moments.statistics import NO_STATISTICS, Needs, Statistics
from quadric.saved import Record, Saved, require

if TYPE_CHECKING:
    from quadric.model import Model


class Coded(NamedTuple):
    """A column of answers that are `values[codes]`. A code of −1 is an empty cell."""

    codes: np.ndarray
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class Learner(Saved):
    """A family and statistics, and what follows from them on first need. Never changed in place.

    Attributes:
        categorical: The columns that the user named as categories, which matters to a first table.
        robust: Whether `fit` sets aside the rows that stand clearly apart from their class.
        calibration: What rows that are gone said about typicality.
        recent: A calibration that still serves for the sample too, if there is one.
        aside: The rows that the last `fit` set aside. They are never saved.
        remarks: Notes from the last pass over rows.
    """

    family: Family
    forgetting: float | None = None
    categorical: Any = None
    robust: bool = False
    statistics: Statistics = NO_STATISTICS
    calibration: Calibration = NO_CALIBRATION
    recent: Recent = NOT_RECENT
    aside: SetAside = NOTHING_ASIDE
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

    @property
    def outgrown(self) -> list[str]:
        """Those of the `notes` that say that rows which came later call for a new fit."""
        return []

    def check(self) -> None:
        """Raise if a parameter is wrong whatever the rows are."""
        check_forgetting(self.forgetting)
        self.family.check()
        if not isinstance(self.robust, bool | np.bool_):
            raise InputError(f"robust must be True or False, not {self.robust!r}.")

    def settled(self) -> Self:
        """With what it has learned from its sample fixed, whatever parameters it is given next."""
        return self

    def as_classifier(self, refusal: str) -> Model:
        """Itself, if it has classes. Otherwise `refusal` is the error."""
        raise InputError(refusal)

    def spelled_like(self, other: Learner) -> Self:
        """With labels of the other's type: the library's class 1 is the command's "1"."""
        return self

    def fit(
        self, source: Source, target: object = None, group: object = None, **wishes: Any
    ) -> Self:
        """A fit to a source's rows alone, by EM if they have gaps. `wishes` are among `Needs`."""
        first = self._first_pass(source, wishes)
        # Under forgetting, rows that stand apart may be the start of a drift.
        aside = set_aside(source, first) if self.robust and self.fading == 1 else NOTHING_ASIDE
        if aside.outliers:
            source = Mapped(source, aside.screen.kept)
            first = self._first_pass(source, wishes)
        return self._completed(first.with_roles(target, group), source, aside)

    def start(
        self, source: Source, target: object = None, group: object = None, **wishes: Any
    ) -> Self:
        """`fit` for the first rows of a stream, which are all kept, and may be too few as yet."""
        first = self._first_pass(source, wishes)
        return self._completed(first.with_roles(target, group), source, NOTHING_ASIDE)

    def learn(self, source: Source, target: str | None = None, group: str | None = None) -> Self:
        """With a source's rows added. Incomplete ones take one step of EM."""
        self._needs_rows("add rows to")
        later = source.fold(partial(Statistics.of, needs=self._needs))
        both = self.statistics + later.with_roles(target, group)
        densities = partial(self._gaussians, both.schema)
        statistics, remarks = em.complete(both, source, densities, None, self.labels)
        grown = replace(
            self,
            statistics=statistics,
            calibration=self.calibration.faded(later.fading),
            recent=self._recent.after(later, statistics),
            aside=NOTHING_ASIDE,
            remarks=tuple(remarks),
        )
        return replace(grown, family=self.family.updated(grown, source, later.fading))

    def merge(self, other: Learner) -> Self:
        """Of the rows of both, each at its present weight, with this one's parameters."""
        for each in self, other:
            each._needs_rows("merge")
        if self.name != other.name:
            raise InputError(f"Cannot merge a {self.name} model with a {other.name} one.")
        return replace(
            self,
            family=self.family.merged(other.family),
            forgetting=merged_forgetting(self.forgetting, other.forgetting),
            statistics=self.statistics.merged(other.statistics),
            calibration=self.calibration + other.calibration,
            aside=NOTHING_ASIDE,
            remarks=(),
        )

    def unlearn(self, batch: Batch) -> Self:
        """Without these rows, of which any that were set aside are passed over."""
        self._needs_rows("remove rows from")
        if self.fading < 1:
            raise InputError("Cannot unlearn under forgetting: the rows' weights have changed.")
        statistics = self.statistics.without(batch := self.aside.screen.kept(batch))
        return replace(self, family=self.family.reduced(batch), statistics=statistics, remarks=())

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
    def given(self) -> bool:
        """Whether the moments are parameters that the user gave, with no rows behind them."""
        return not self.statistics.moments.rows.any()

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
    def typicalities(self) -> Typicality:
        """What gives p-values for rows of features."""
        own = not self.family.pooled
        if self.recent.statistics is self.statistics:
            return Typicality(self.scaled, None, self.recent.calibration, own, self.fading)
        return Typicality(self.scaled, self._features, self.calibration, own, self.fading)

    @property
    def laws(self) -> list[Law]:
        """The laws of the classes' squared distances."""
        return self.typicalities.laws

    def notes_on_outliers(self, source: Source | None, row_names: RowNames) -> list[str]:
        """Notes that name rows and cells, and so are not saved.

        They are of the rows that `fit` set aside, or else of those that it would have, if the
        `source` of a classifier's rows is given.
        """
        if found := self.aside.outliers:
            return [f"The outliers are {found.described(self.schema.shown_names, row_names)}."]
        if source is None or self.robust or not self.labelled or self.fading < 1:
            return []
        if found := suspects(source, self.statistics):
            named = found.described(self.schema.shown_names, row_names)
            return [
                f"Far from the rest of their class: {named}. A robust fit sets such rows aside."
            ]
        return []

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
            "robust": bool(self.robust),
            "calibration": self.typicalities.calibration.saved(),
            "remarks": self.remarks,
        }

    def _needs_rows(self, action: str) -> None:
        if self.given:
            raise InputError(
                f"Cannot {action} a model whose parameters were given. For beliefs that rows "
                "update, use BayesianDiscriminant with a prior."
            )

    def _holding(self, record: Record, statistics: Statistics) -> Self:
        """With the rest of what `saved` wrote."""
        moments, needs = statistics.moments, self.family.needs
        require(needs.allows(moments), "moments")
        require(all(isinstance(remark, str) for remark in record["remarks"]), "remarks")
        restored = replace(
            self,
            forgetting=record["forgetting"],
            categorical=record["categorical"],
            robust=record["robust"],
            statistics=replace(statistics, needs=needs),
            calibration=Calibration.restored(record["calibration"], moments.labels),
            remarks=tuple(record["remarks"]),
        )
        restored.check()
        return restored

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    @property
    def _shared(self) -> dict[str, Any]:
        """The parameters that every kind of model has."""
        return {
            "forgetting": self.forgetting,
            "categorical": self.categorical,
            "robust": self.robust,
        }

    @property
    def _needs(self) -> Needs:
        screens = self.robust and self.fading == 1
        needs = replace(self.family.needs, sampled=True) if screens else self.family.needs
        return needs if self.forgetting is None else replace(needs, forgetting=self.fading)

    def _first_pass(self, source: Source, wishes: dict[str, Any]) -> Statistics:
        self.check()
        needs = self._needs
        wishes = wishes | {"sampled": needs.sampled or wishes.get("sampled", False)}
        return source.fold(partial(Statistics.of, needs=replace(needs, **wishes)))

    def _completed(self, first: Statistics, source: Source, aside: SetAside) -> Self:
        """The model of a first pass, once EM has filled any gaps."""
        densities = partial(self._gaussians, first.schema)
        statistics, remarks = em.complete(first, source, densities, self.family.em_tolerance)
        if aside.outliers:
            remarks.append(f"Rows set aside as outliers: {aside.outliers.count:,}.")
        model = replace(
            self,
            family=type(self.family)(**self.family.parameters),
            statistics=statistics,
            calibration=NO_CALIBRATION,
            aside=aside,
            remarks=tuple(remarks),
        )
        return replace(model, family=model.family.fitted(model, source))

    def _gaussians(self, schema: Schema, moments: ClassMoments) -> Densities:
        """For EM, which fills the indicators of all levels, also those that the family lacks."""
        unused = None
        if schema.categories:
            unused = Encoding(schema, self.family.contrasts).positions_of(Encoding(schema)) < 0
        return self.family.estimate(
            ScaledMoments(moments, Encoding(schema).names, unused)
        ).gaussians

    @property
    def _recent(self) -> Recent:
        """The calibration that `learn` may hand on: only one that has been needed already."""
        if self.recent.statistics is self.statistics:
            return self.recent
        if "typicalities" in vars(self) and self.statistics.sample:
            return Recent(self.typicalities.calibration, 0.0, self.statistics)
        return NOT_RECENT

    @property
    def _features(self) -> Batch | None:
        return self.sample and self.encoding.batch(self.sample)


Core = TypeVar("Core", bound=Learner)

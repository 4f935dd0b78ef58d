"""A classifier: a family, statistics with their schema, and how it is to decide."""

from __future__ import annotations

import copy
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quadric.data.batch import Batch
from quadric.data.device import to_host
from quadric.data.labels import Spellings, check_target, position, shown_order
from quadric.data.parameters import check_share
from quadric.data.rows import Rows, as_rows
from quadric.data.source import Source
from quadric.decide.boundary import Quadric
from quadric.decide.decider import Decider
from quadric.decide.decisions import Decisions, class_costs, class_priors, spare_label
from quadric.decide.explanations import Explanation, explain, rivals
from quadric.decide.projection import Projection
from quadric.decide.rule import Rule
from quadric.errors import InputError
from quadric.estimation.frequencies import Frequencies
from quadric.families import family_named
from quadric.families.base import Family
from quadric.lazy import cached
from quadric.learner import Coded, Learner
from quadric.moments.statistics import Statistics
from quadric.recursive.rule import RecursiveRule
from quadric.saved import Record

_BY_PROBABILITY = Decisions()


@dataclass(frozen=True, eq=False)
class Model(Learner):
    """The classifier behind every estimator and command."""

    decisions: Decisions = _BY_PROBABILITY

    labelled = True

    @property
    def name(self) -> str:
        return self.family.name

    @property
    def title(self) -> str:
        return self.family.title

    @property
    def parameters(self) -> dict[str, Any]:
        return self.family.parameters | self.decisions._asdict() | self._shared

    def with_parameters(self, **changes: Any) -> Model:
        own = {name: changes.pop(name) for name in self.family.parameter_names if name in changes}
        shared = {name: changes.pop(name) for name in self._shared if name in changes}
        family, decisions = replace(self.family, **own), self.decisions._replace(**changes)
        return replace(self, family=family, decisions=decisions, **shared)

    def settled(self) -> Model:
        with suppress(InputError):  # the parameters that are about to be replaced may be wrong
            return replace(self, family=self.settled_family)
        return self

    def check(self) -> None:
        super().check()
        if self.decisions.reject is not None:
            check_share(self.decisions.reject, "reject")

    def ready(self) -> Model:
        _ = self.rule, self.outcomes
        self.family.check(self)
        return self

    def fit(
        self, source: Source, target: object = None, group: object = None, **wishes: Any
    ) -> Model:
        model = super().fit(source, target, group, vetted=True, **wishes)
        if len(labels := model.labels) == 1:
            raise InputError(
                f'The target has only one class, "{labels[0]}". A classifier needs two.'
            )
        check_target(labels, np.inf if self.fading < 1 else round(model.moments.rows.sum()))
        return model

    def as_classifier(self, refusal: str) -> Model:
        return self

    def spelled_like(self, other: Learner) -> Model:
        if isinstance(self.labels[0], str) == isinstance(other.labels[0], str):
            return self
        respell = Spellings(other.labels).respelled
        statistics = self.statistics.relabelled(respell)
        calibration = replace(self.calibration, labels=respell(self.calibration.labels))
        return replace(
            self,
            family=self.family.relabelled(respell),
            statistics=statistics,
            calibration=calibration.among(statistics.moments.labels),
        )

    def refitted(self, batch: Batch) -> Decider:
        """The rule of the same family and priors, fitted afresh to other rows."""
        priors = dict(zip(self.labels.tolist(), self.priors, strict=True))
        blank = Model(self.family, decisions=Decisions(priors))
        rows = copy.copy(batch.rows)
        rows.levels = self.schema.levels
        return blank.start(replace(batch, rows=rows)).expecting(self.labels).rule

    @cached
    def priors(self) -> np.ndarray:
        """The classes' prior probabilities, (K,)."""
        return class_priors(self._given_priors, self.labels, self.moments.count)

    @cached
    def frequencies(self) -> Frequencies:
        """The levels of the categories, by class."""
        counts = self.statistics.counts.over(self.labels).faded(self.scaled.weight_scale)
        return Frequencies(self.schema, counts.tables)

    @cached
    def settled_family(self) -> Family:
        """The family, with what it learns from the sample."""
        return self.family.settled(self)

    @cached
    def rule(self) -> Decider:
        """What predicts."""
        costs = class_costs(self.decisions.costs, self.labels)
        rule, encoding = (
            self.settled_family.rule(self),
            self.encoding if self.schema.categories else None,
        )
        return replace(rule, encoding=encoding, costs=costs, reject=self.decisions.reject)

    def recursive_rule(self, now: Model) -> RecursiveRule | None:
        """The `rule` made to follow further rows, from the counts and means that are `now`."""
        rule = self.rule
        if not isinstance(rule, Rule) or rule.level_scores:
            return None
        if (recursion := self.family.recursion(self, rule)) is None:
            return None
        fixed_priors = None if self._given_priors is None else self.priors
        return RecursiveRule(rule, recursion, now.scaled, fixed_priors, self.fading)

    @cached
    def outcomes(self) -> np.ndarray:
        """What the rule's choices index, for tables and plots: a rejected row is "undecided"."""
        return self.decisions.outcomes(self.labels)

    @cached
    def typed_outcomes(self) -> np.ndarray:
        """The same for arrays, where a rejected row's label is of the classes' own type."""
        return self.decisions.outcomes(self.labels, spare_label(self.labels))

    @cached
    def projection(self) -> Projection:
        """Fisher's discriminant coordinates."""
        return self.family.projection(self)

    @property
    def notes(self) -> list[str]:
        return [*self.remarks, *self.family.notes(self)]

    @property
    def outgrown(self) -> list[str]:
        return self.family.outgrown(self)

    @property
    def description(self) -> list[str]:
        """What the family chose for itself, in words."""
        return self.settled_family.description(self)

    def boundary(self, first: Any, second: Any) -> Quadric:
        """The surface between two classes."""
        pair = position(first, self.labels), position(second, self.labels)
        return Quadric(self.rule.quadrics, pair, self.labels, self.encoding)

    def explain(
        self, rows: Rows, a: np.ndarray | int | None = None, b: int | None = None
    ) -> Explanation:
        """Why class `a` scores above `b`. They are positions, and default to each row's best."""
        pairs = rivals(to_host(self.rule.scores(rows)), a, b)
        parts = explain(self.family.explainer(self, self.rule), rows, pairs, self.priors)
        first, second = self.labels[pairs]
        return Explanation(*parts, first, second, self.schema.shown_names)

    def typicality(self, rows: Rows) -> np.ndarray:
        """Rows × classes: the chance that a new row of that class lies farther out."""
        return self.typicalities.p_values(self.encoding.rows(rows))

    def membership(self, features: np.ndarray) -> np.ndarray:
        return self.rule.on_features.probabilities(as_rows(features)).T

    def answers(self, rows: Rows, typicality: bool = False) -> dict[str, np.ndarray | Coded]:
        probabilities = self.rule.probabilities(rows).T
        choices = self.rule.decide(probabilities)
        columns: dict[str, np.ndarray | Coded] = {"prediction": Coded(choices, self.outcomes)}
        columns |= {f"p_{self.labels[k]}": probabilities[k] for k in shown_order(self.labels)}
        if typicality:
            chances, undecided = self.typicality(rows), choices >= len(self.labels)
            predicted = np.where(undecided, probabilities.argmax(axis=0), choices)
            columns["typicality"] = chances.max(axis=1)
            columns["own_typicality"] = chances[np.arange(rows.length), predicted]
        return columns

    def saved(self) -> Record:
        priors, costs, reject, undecided = self.decisions
        own = {
            "family": self.settled_family.saved(),
            "priors": priors,
            "costs": costs,
            "reject": reject,
            "undecided": undecided,
        }
        return {"type": "Classifier"} | own | super().saved()

    @classmethod
    def restored(cls, record: Record) -> Model:
        statistics = Statistics.restored(record)
        family = family_named(record["family"]["name"]).restored(
            record["family"], statistics.moments
        )
        decisions = Decisions(
            record["priors"], record["costs"], record["reject"], record.get("undecided")
        )
        return cls(family, decisions=decisions)._holding(record, statistics)

    @property
    def _given_priors(self) -> Any:
        """None for the classes' frequencies."""
        given = self.decisions.priors
        return self.family.default_priors if given is None else given

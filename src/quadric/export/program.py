"""All that an exported model works out, as `Value`s that any back end can build."""

import math
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from quadric.data.schema import Schema
from quadric.decide.decider import Decider
from quadric.decide.rule import Rule
from quadric.detector import VERDICTS, Detector
from quadric.errors import InputError
from quadric.export.flexible import flexible_scores
from quadric.export.quadrics import quadric_scores
from quadric.export.typicality import FARTHEST, detector_distances, p_values
from quadric.export.values import Value, concat
from quadric.families.flexible.rule import FlexibleRule
from quadric.learner import Learner
from quadric.model import Model

_HUGE = 1e300


class Program(NamedTuple):
    """A model's answers for rows of a `schema`. A row without an answer has NaN in all `results`.

    Attributes:
        merits: Rows × outcomes. The first of the largest is a row's prediction.
        outcomes: Those predictions as the estimator gives them.
        shown_outcomes: The same, as a table shows them.
        results: By name. One that has several columns has one for each of the `classes`.
    """

    schema: Schema
    merits: Value
    outcomes: np.ndarray
    shown_outcomes: np.ndarray
    results: dict[str, Value]
    classes: np.ndarray | None = None


def core_of(model: Any) -> Learner:
    """The fitted core of a classifier or a detector."""
    if isinstance(model, Learner):
        return model
    if not hasattr(type(model), "model_"):
        raise InputError(
            f"Only quadric's classifiers and its detector can be exported so, not a "
            f"{type(model).__name__}."
        )
    return model.model_


@singledispatch
def program_of(model: Learner, strict: bool) -> Program:
    """For an engine that, if it is `strict`, fails the whole query when a number overflows."""
    raise NotImplementedError


@program_of.register
def _(model: Model, strict: bool) -> Program:
    rule, outcomes = model.rule, model.typed_outcomes
    probabilities = _probabilities(rule, _scores(rule, model, strict))
    merits = probabilities if rule.costs is None else probabilities.linear(-rule.costs.T)
    if rule.reject:
        unsure = probabilities.max().below(rule.reject)
        merits = concat([merits, (unsure - 0.5) * _HUGE])
    results = {"probabilities": probabilities}
    return Program(model.schema, merits, outcomes, outcomes, results, model.labels)


@program_of.register
def _(model: Detector, strict: bool) -> Program:
    distances = detector_distances(model.law, model.encoding)
    excess = distances - min(model.limit, FARTHEST / 2)
    results = {"typicality": p_values(model.law, distances), "squared_distance": distances}
    return Program(model.schema, excess * np.array([0, 1]), np.array([1, -1]), VERDICTS, results)


@singledispatch
def _scores(rule: Decider, model: Model, strict: bool) -> Value:
    raise InputError(f"The {model.name} model cannot be exported.")


@_scores.register
def _(rule: Rule, model: Model, strict: bool) -> Value:
    return quadric_scores(rule, model.encoding, strict)


@_scores.register
def _(rule: FlexibleRule, model: Model, strict: bool) -> Value:
    return flexible_scores(rule)


def _probabilities(rule: Decider, scores: Value) -> Value:
    scores -= (rule.priors == 0) * _HUGE
    if rule.tail < math.inf:
        scores = ((scores.max() - scores) / rule.tail + 1).log() * -rule.tail
    return scores.softmax()

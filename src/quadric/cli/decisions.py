"""`--priors`, `--costs`, `--reject` and `--alpha`, as a model's parameters."""

from typing import Any

import numpy as np

from quadric.cli.options import MODELS, items
from quadric.data.labels import Spellings, shown_order
from quadric.detector import Detector
from quadric.errors import InputError, listed
from quadric.families import FAMILIES, family_named
from quadric.learner import Core, Learner
from quadric.model import Model


def blank(name: str) -> Learner:
    """The model that `--model` names, with default parameters and no rows."""
    return Model(family_named(name)()) if name in FAMILIES else Detector()


def applicable(model: Learner, **options: Any) -> dict[str, Any]:
    """The options that were given. One that this model does not take is an error."""
    given = {name: value for name, value in options.items() if value is not None}
    for name in given:
        if not _takes(model, name):
            fitting = [each for each in MODELS if _takes(blank(each), name)]
            others = "classifiers" if fitting == [*FAMILIES] else f"--model {' or '.join(fitting)}"
            raise InputError(
                f"--{name} does not apply to the {model.name} model.\nIt is for {others}."
            )
    return given


def decided(model: Core, **options: Any) -> Core:
    """The model under those of the options that were given, ready to predict."""
    changes = applicable(model, **options)
    if "priors" in changes:
        changes["priors"] = _priors(changes["priors"], model)
    if "costs" in changes:
        changes["costs"] = _costs(changes["costs"], model.labels)
    return (model.with_parameters(**changes) if changes else model).ready()


def _takes(model: Learner, option: str) -> bool:
    return model.labelled if option in ("target", "boundary") else option in model.parameters


def _priors(text: str, model: Learner) -> Any:
    labels = model.labels
    if text == "frequencies":
        by_count = dict(zip(labels.tolist(), model.moments.count.tolist(), strict=True))
        return by_count if model.family.default_priors else None
    if text == "equal":
        return text
    pairs, spellings = [item.rpartition("=") for item in items(text)], Spellings(labels)
    form = '--priors is "equal", "frequencies", or a number for each class, as in a=0.2,b=0.8.'
    shares = [_number(number, form) for *_, number in pairs]
    if any(sign for _, sign, _ in pairs):
        classes = [spellings.require(name) for name, *_ in pairs]
    else:
        classes = labels[shown_order(labels)].tolist()
    if len(set(classes)) != len(shares):
        raise InputError(f"{form}\nThe classes are {listed(labels[shown_order(labels)])}.")
    return dict(zip(classes, shares, strict=True))


def _costs(text: str, labels: np.ndarray) -> dict[tuple[Any, Any], float] | None:
    if text == "none":
        return None
    form = "--costs is a list of TRUE:PREDICTED=COST, as in sick:well=10,well:sick=1."
    costs, spellings = {}, Spellings(labels)
    for item in items(text):
        pair, _, cost = item.rpartition("=")
        # A label may hold a colon too.
        splits = [(pair[:at], pair[at + 1 :]) for at, mark in enumerate(pair) if mark == ":"]
        if not splits:
            raise InputError(f'"{item}" is not a cost.\n{form}')
        known = (each for each in splits if None not in map(spellings.find, each))
        true, predicted = map(spellings.require, next(known, splits[0]))
        costs[true, predicted] = _number(cost, form)
    return costs or None


def _number(text: str, form: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f'"{text}" is not a number.\n{form}') from None

"""`--priors`, `--costs`, `--reject` and `--alpha`, as a model's settings."""

from dataclasses import replace
from typing import Any

import numpy as np

from quadric.cli.labels import Spellings, shown_order
from quadric.cli.options import items
from quadric.errors import InputError, listed
from quadric.families.settings import Settings
from quadric.model import Classifier

_CLASSIFIERS = ("auto", "quadratic", "linear", "bayes", "naive", "nearest")
_APPLIES_TO = {
    "pooling": ("quadratic",),
    "shrinkage": ("quadratic", "linear"),
    "divisor": ("quadratic", "linear"),
    "prior": ("bayes",),
    "alpha": ("detector",),
    **dict.fromkeys(("target", "priors", "costs", "reject", "boundary"), _CLASSIFIERS),
}


def applicable(kind: str, **options: Any) -> dict[str, Any]:
    """The options that were given. One that this kind of model does not take is an error."""
    given = {name: value for name, value in options.items() if value is not None}
    for name in given:
        if kind not in (kinds := _APPLIES_TO.get(name, (kind,))):
            others = "classifiers" if kinds == _CLASSIFIERS else f"--model {' or '.join(kinds)}"
            raise InputError(f"--{name} does not apply to the {kind} model.\nIt is for {others}.")
    return given


def decided(model: Classifier, **options: Any) -> Settings:
    """The model's settings with those of the options that were given."""
    changes = applicable(model.settings.kind, **options)
    if "priors" in changes:
        changes["priors"] = _priors(changes["priors"], model)
    if "costs" in changes:
        changes["costs"] = _costs(changes["costs"], model.labels)
    settings = replace(model.settings, **changes)
    settings.check()
    return settings


def _priors(text: str, model: Classifier) -> Any:
    labels = model.labels
    if text == "frequencies":
        by_count = dict(zip(labels.tolist(), model.moments.count.tolist(), strict=True))
        return by_count if model.settings.kind == "nearest" else None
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

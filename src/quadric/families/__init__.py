"""The kinds of classifier. This registry loads none of them, so that `--help` answers at once."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from quadric.families.base import Family

FAMILIES = {
    "auto": "auto.family:Auto",
    "flexible": "flexible.family:Flexible",
    "quadratic": "regularised:Quadratic",
    "linear": "regularised:Linear",
    "bayes": "bayesian:Bayesian",
    "naive": "diagonal:Naive",
    "nearest": "diagonal:Nearest",
}
"""Each family's name, as `--model` and model files give it, and its class in this package."""


def family_named(name: str) -> "type[Family]":
    """The family that is registered under a name."""
    return resolve_name(f"{__name__}.{FAMILIES[name]}")

"""Gaussian models and Bayes-optimal decisions from one pass over rows of numbers.

Names load on first use, so that the command never pays for importing scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from quadric.decide.boundary import Quadric
    from quadric.distributions import Gaussian, StudentT
    from quadric.errors import InputError, QuadricWarning
    from quadric.estimators.detector import GaussianDetector
    from quadric.estimators.discriminants import (
        AutoDiscriminant,
        BayesianDiscriminant,
        LinearDiscriminant,
        NaiveBayes,
        NearestMean,
        QuadraticDiscriminant,
    )
    from quadric.estimators.flexible import FlexibleDiscriminant
    from quadric.estimators.selector import StepwiseSelector
    from quadric.files import load, save
    from quadric.inference import (
        GammaPrecision,
        NormalGamma,
        NormalMean,
        NormalWishart,
        RobbinsMonro,
        WishartPrecision,
    )
    from quadric.moments import Moments

__version__ = "0.2.0"

__all__ = [
    "AutoDiscriminant",
    "BayesianDiscriminant",
    "FlexibleDiscriminant",
    "GammaPrecision",
    "Gaussian",
    "GaussianDetector",
    "InputError",
    "LinearDiscriminant",
    "Moments",
    "NaiveBayes",
    "NearestMean",
    "NormalGamma",
    "NormalMean",
    "NormalWishart",
    "QuadraticDiscriminant",
    "Quadric",
    "QuadricWarning",
    "RobbinsMonro",
    "StepwiseSelector",
    "StudentT",
    "WishartPrecision",
    "load",
    "save",
]

# Cheapest first: a name comes from the first module that has it.
_HOMES = (
    "errors",
    "moments",
    "distributions",
    "inference",
    "decide.boundary",
    "files",
    "estimators",
    "estimators.selector",
)
_SUBMODULES = ("dask", "export", "plot", "spark")


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"quadric.{name}")
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := import_module(f"quadric.{home}"), name):
            globals()[name] = getattr(module, name)
            return globals()[name]
    raise AttributeError(f"module 'quadric' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES]

"""Everything that a user chooses about a classifier, apart from its rows."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from quadric.data.batch import check_forgetting
from quadric.errors import InputError
from quadric.limits import Form

Kind = Literal["auto", "quadratic", "linear", "bayes", "naive", "nearest", "detector"]

KINDS: dict[Kind, Form] = {
    "auto": "full",
    "quadratic": "full",
    "linear": "shared",
    "bayes": "full",
    "naive": "diagonal",
    "nearest": "diagonal",
    "detector": "full",
}

AUTO_CELLS = 1 << 25
"""Past this many cells in one matrix per class, the default model keeps the pooled one only."""


@dataclass(frozen=True, eq=False)
class Settings:
    """A kind of model and its parameters, which the estimators of the same names describe."""

    kind: Kind = "auto"
    pooling: float = 0.0
    shrinkage: float | str = 0.0
    divisor: str = "ml"
    n_components: int | None = None
    prior: Any = None
    alpha: float = 0.01
    priors: Any = None
    costs: Any = None
    reject: float | None = None
    forgetting: float | None = None

    def form(self, classes: int, width: int) -> Form:
        """How much scatter a model of that size keeps."""
        if self.kind == "auto" and classes * width**2 > AUTO_CELLS:
            return "shared"
        return KINDS[self.kind]

    @property
    def fading(self) -> float:
        """`forgetting` as a number."""
        return check_forgetting(self.forgetting)

    def check(self) -> None:
        """Raise if a parameter is wrong whatever the rows are."""
        check_forgetting(self.forgetting)
        if self.kind not in KINDS:
            raise InputError(f"There is no model of the kind {self.kind!r}.")
        _check_share("pooling", self.pooling)
        if not (isinstance(self.shrinkage, str) and self.shrinkage == "auto"):
            _check_share("shrinkage", self.shrinkage, ' or "auto"')
        if self.divisor not in ("ml", "unbiased"):
            raise InputError(f'divisor must be "ml" or "unbiased", not {self.divisor!r}.')
        if self.reject is not None:
            _check_share("reject", self.reject)
        if not (isinstance(self.alpha, float | np.floating) and 0 < self.alpha < 1):
            raise InputError(f"alpha must lie strictly between 0 and 1, not {self.alpha!r}.")
        components = self.n_components
        if not (
            components is None or (isinstance(components, int | np.integer) and components > 0)
        ):
            raise InputError(f"n_components must be a positive whole number, not {components!r}.")
        if self.prior not in (None, "reference") and type(self.prior).__name__ != "NormalWishart":
            raise InputError(
                f'prior must be a NormalWishart, "reference" or None, not {self.prior!r}. '
                "The classes' prior probabilities go in priors."
            )


def _check_share(name: str, value: object, otherwise: str = "") -> None:
    if not (isinstance(value, int | float | np.integer | np.floating) and 0 <= value <= 1):
        raise InputError(f"{name} must be a number from 0 to 1{otherwise}, not {value!r}.")

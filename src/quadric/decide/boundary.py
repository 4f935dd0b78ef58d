"""The surface between two classes, xᵀSx + 2cᵀx + F = 0."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from quadric.data.device import Array
from quadric.data.encoding import Encoding
from quadric.data.rows import Data
from quadric.decide.rule import Rule
from quadric.errors import InputError
from quadric.lazy import cached

_ZERO = 1e-9  # relative to the classes' precisions, below which a coefficient is rounding
_MOST_TERMS = 66  # a full quadric in ten features


class Quadric:
    """f(x) = xᵀSx + 2cᵀx + F in the user's units: negative for the first class, positive for the
    second.

    f is −2 ln of the ratio of the two classes' probabilities, shifted by any costs. For the
    default model it is twice the gap between their scores, which has the same sign.

    Attributes:
        S: (d, d), symmetric.
        c: (d,).
        F: A number.
        classes: The two labels.
        names: The features, if they are known. A level's indicator is named as in "island=Dream".
    """

    def __init__(
        self, rule: Rule, pair: tuple[int, int], labels: np.ndarray, encoding: Encoding
    ) -> None:
        densities, both = rule.densities, list(pair)
        self.classes: tuple[Any, ...] = tuple(labels[both].tolist())
        self.names, self._encoding = encoding.names, encoding
        if densities.dof is not None:
            raise InputError(
                "This model's classes are Student's t distributions, whose log densities are not "
                "quadratic, so its boundaries are not quadrics. Use a Gaussian model for that."
            )
        if pair[0] == pair[1] or not rule.priors[both].all():
            raise InputError("A boundary needs two different classes whose priors are above 0.")
        self._lead, self._rule = _lead_for_costs(rule, pair, self.classes), rule.of_classes(both)
        self._densities = self._rule.densities
        self._level = -2 * self._rule.intercepts @ [1, -1] - 2 * self._lead

    def __call__(self, X: Data) -> Array:
        """f at each row, (n,). It is evaluated about the class means, where nothing cancels."""
        rows = self._encoding.schema.rows(X)
        return self._rule.applied(rows, lambda s, *_: 2 * (s[1, :] - s[0, :] - self._lead))

    @cached
    def S(self) -> np.ndarray:
        """(d, d), symmetric; 0 for a hyperplane."""
        return _difference(self._rule.precision(0), self._rule.precision(1))

    @cached
    def c(self) -> np.ndarray:
        """(d,), half the linear coefficients."""
        return self._about_first_mean(self._rule)[0] - self._bend_at_first_mean

    @property
    def F(self) -> float:
        """The constant term."""
        (slope, level), mean = self._about_first_mean(self._rule), self._densities.centres[0]
        return float(mean @ self._bend_at_first_mean - 2 * slope @ mean + level)

    @cached
    def kind(self) -> str:
        """ "hyperplane", "ellipsoid", "hyperboloid" or "paraboloid", or else a degenerate case.

        Those are "cone", "elliptic cylinder", "hyperbolic cylinder", "pair of hyperplanes", and
        "empty" where one class wins everywhere.
        """
        live = self._reduced.densities.covariance.live
        slope, level = self._about_first_mean(self._reduced)
        root = np.sqrt(sum(each.diagonal() for each in self._precisions))[live]
        slope = slope[live] / root
        if not self._curvature.any():
            steep = np.abs([*slope, *self.levels.values()]).max(initial=0) > _ZERO
            return "hyperplane" if steep else "empty"
        bends, axes = np.linalg.eigh(self._curvature[np.ix_(live, live)] / np.outer(root, root))
        slope, bent = slope @ axes, np.abs(bends) > _ZERO
        if np.abs(slope[~bent]).max(initial=0) > _ZERO * (1 + np.abs(slope).max()):
            return "paraboloid" if bent.any() else "hyperplane"
        at_centre = level - np.sum(slope[bent] ** 2 / bends[bent])
        cylinder = bent.sum() < min(self._densities.rank, len(bent))
        return _central_kind(bends[bent], at_centre, 1 + abs(level), cylinder)

    @cached
    def levels(self) -> dict[str, float]:
        """What each level of a counted category adds to f, by names such as "zip=10115"."""
        names, counted = self._encoding.schema.shown_names, self._encoding.counted.items()
        return {
            f"{names[at]}={level}": float(added)
            for (at, category), table in zip(counted, self._rule.level_scores, strict=False)
            for level, added in zip(category.levels, 2 * (table[1] - table[0]), strict=False)
        }

    @property
    def terms(self) -> int:
        """The number of terms in the equation."""
        squares = int(np.count_nonzero(np.triu(self._curvature)))
        if squares and self._reduced.densities.covariance is not self._densities.covariance:
            squares = math.comb(self._densities.rank + 1, 2)
        return squares + int(np.count_nonzero(self.c)) + len(self.levels) + 1

    def equation(self, digits: int = 6) -> str:
        """The equation with the columns' names, to that many significant digits."""
        S, c = self.S if self._curvature.any() else np.empty((0, 0)), self.c
        names = self._encoding.shown_names
        terms = [
            (S[i, i], f" {names[i]}²") if i == j else (2 * S[i, j], f" {names[i]}·{names[j]}")
            for i, j in np.argwhere(np.triu(S))
        ]
        terms += [(2 * c[i], f" {names[i]}") for i in np.flatnonzero(c)]
        terms += [(added, f" {name}") for name, added in self.levels.items()] + [(self.F, "")]
        text = " ".join(f"{'-+'[int(x >= 0)]} {abs(x):.{digits}g}{name}" for x, name in terms)
        return f"{'-' * text.startswith('-')}{text[2:]} = 0"

    def __str__(self) -> str:
        first, second = self.classes
        short = self.terms <= _MOST_TERMS
        body = self.equation() if short else f"{self.terms:,} terms in S, c and F"
        return f"{self.kind} between {first} (below 0) and {second} (above 0): {body}"

    def __repr__(self) -> str:
        return f"<Quadric: {self}>"

    @cached
    def _reduced(self) -> Rule:
        """The rule in the fewest coordinates. The surface is of the same kind in them."""
        return replace(self._rule, densities=self._densities.reduced)

    @cached
    def _precisions(self) -> list[np.ndarray]:
        return [self._reduced.precision(0), self._reduced.precision(1)]

    @cached
    def _curvature(self) -> np.ndarray:
        """S in those coordinates."""
        return _difference(*self._precisions)

    @cached
    def _bend_at_first_mean(self) -> np.ndarray:
        """S times the first class's mean."""
        mean = self._densities.centres[0]
        return (self._rule.solve(0, mean) - self._rule.solve(1, mean)) * self._curvature.any()

    def _about_first_mean(self, rule: Rule) -> tuple[np.ndarray, float]:
        """c and F in that rule's coordinates, with the origin at the first class's mean."""
        first, second = rule.densities.centres
        slope = rule.solve(1, second - first)
        return slope, float(self._level - slope @ (second - first))


def _central_kind(bends: np.ndarray, at_centre: float, scale: float, cylinder: bool) -> str:
    """Of a quadric that has a centre, from the eigenvalues of S that are not 0 and f there."""
    signs = set(np.sign(bends))
    if len(signs) == 2:
        if abs(at_centre) <= _ZERO * scale:
            return "cone"
        return "hyperbolic cylinder" if cylinder else "hyperboloid"
    if not signs or np.sign(at_centre) in signs:
        return "empty"
    if cylinder:
        return "pair of hyperplanes" if len(bends) == 1 else "elliptic cylinder"
    return "ellipsoid"


def _difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of two precisions, with 0 where it is only rounding."""
    root = np.sqrt(first.diagonal() + second.diagonal())
    return np.where(np.abs(first - second) > 1e-13 * np.outer(root, root), first - second, 0.0)


def _lead_for_costs(rule: Rule, pair: tuple[int, int], classes: tuple[Any, ...]) -> float:
    """By how much the second class's score must lead for the two risks to be equal."""
    if rule.costs is None:
        return 0.0
    first, second = pair
    regret = rule.costs[:, second] - rule.costs[:, first]
    between = f'With these costs the boundary between "{classes[0]}" and "{classes[1]}"'
    if np.delete(regret * (rule.priors > 0), pair).any():
        raise InputError(
            f"{between} is not a quadric: a third class's cost depends on which is chosen."
        )
    if regret[first] <= 0 or regret[second] >= 0:
        raise InputError(f"{between} does not separate them: an error must cost more than a hit.")
    lead = math.log(regret[first] / -regret[second])
    if rule.tail == math.inf or lead == 0:
        return lead
    if np.count_nonzero(rule.priors) > 2:
        raise InputError(f"{between} is not a quadric: their odds depend on a third class's score.")
    return math.copysign(rule.tail * math.expm1(abs(lead) / rule.tail), lead)

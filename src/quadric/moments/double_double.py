"""Arithmetic with about 32 digits, in which each number is the unrounded sum of two floats."""

from __future__ import annotations

from typing import Any

import numpy as np

ROUNDING = 2.0**-103
"""The error of one operation, relative to its operands."""

_SPLITTER = 2.0**27 + 1


class DoubleDouble:
    """Arrays of `value` + `residue`, where the residue is what rounding took from the value."""

    __slots__ = ("residue", "value")

    def __init__(self, value: np.ndarray, residue: np.ndarray) -> None:
        self.value, self.residue = value, residue

    def __getitem__(self, index: Any) -> DoubleDouble:
        return DoubleDouble(self.value[index], self.residue[index])

    def __setitem__(self, index: Any, other: DoubleDouble) -> None:
        self.value[index], self.residue[index] = other.value, other.residue

    def __neg__(self) -> DoubleDouble:
        return DoubleDouble(-self.value, -self.residue)

    def __add__(self, other: DoubleDouble) -> DoubleDouble:
        total = self.value + other.value
        theirs = total - self.value
        lost = (self.value - (total - theirs)) + (other.value - theirs)
        return DoubleDouble(*exact_sum(total, lost + (self.residue + other.residue)))

    def __sub__(self, other: DoubleDouble) -> DoubleDouble:
        return self + -other

    def __mul__(self, other: DoubleDouble) -> DoubleDouble:
        """The product, which is the same to the last bit in either order."""
        product, (a, b), (c, d) = self.value * other.value, self._halves(), other._halves()
        lost = ((a * c - product) + (a * d + b * c)) + b * d
        return DoubleDouble(
            product, lost + (self.value * other.residue + self.residue * other.value)
        )

    def __truediv__(self, other: DoubleDouble) -> DoubleDouble:
        rough = self.value / other.value
        remainder = self - other * DoubleDouble(rough, 0 * rough)
        return DoubleDouble(rough, remainder.value / other.value)

    def where(self, kept: np.ndarray, otherwise: float = 0.0) -> DoubleDouble:
        """These numbers where `kept` is true, and elsewhere `otherwise`."""
        return DoubleDouble(np.where(kept, self.value, otherwise), self.residue * kept)

    def _halves(self) -> tuple[np.ndarray, np.ndarray]:
        """The value as two floats of 26 bits, whose products are exact."""
        scaled = _SPLITTER * self.value
        high = scaled - (scaled - self.value)
        return high, self.value - high


def exact_sum(base: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """base + step, and what rounding took from it."""
    total = base + step
    return total, step - (total - base)

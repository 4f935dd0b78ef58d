"""The few operations on rows that every exported model is made of, and every back end provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from quadric.data.levels import Category

Operand: TypeAlias = "Value | np.ndarray | float"
"""A constant has one number for each column. Anything of one column stands for all columns."""

Built = TypeVar("Built")


@dataclass(frozen=True, eq=False, repr=False)
class Value:
    """Rows × `width` numbers, not yet worked out: a `Backend`'s `operation` on some `arguments`."""

    operation: str
    width: int
    arguments: tuple[Any, ...]

    __array_ufunc__ = None  # makes NumPy leave `array - value` to this class

    def __add__(self, other: Operand) -> Value:
        return self if _is(other, 0, self) else _binary("add", self, other)

    def __sub__(self, other: Operand) -> Value:
        return self if _is(other, 0, self) else _binary("subtract", self, other)

    def __rsub__(self, other: Operand) -> Value:
        return _binary("subtract", other, self)

    def __mul__(self, other: Operand) -> Value:
        return self if _is(other, 1, self) else _binary("multiply", self, other)

    def __truediv__(self, other: Operand) -> Value:
        return self if _is(other, 1, self) else _binary("divide", self, other)

    def __abs__(self) -> Value:
        return self._each("abs")

    def sqrt(self) -> Value:
        return self._each("sqrt")

    def log(self) -> Value:
        return self._each("log")

    def exp(self) -> Value:
        return self._each("exp")

    def square(self) -> Value:
        """Of numbers without units, among which 1e-100 is as good as 0."""
        return self._each("square")

    def log1p(self) -> Value:
        """ln(1 + x), with what the sum's rounding lost put back."""
        rounded = self + 1
        return rounded.log() - (rounded - 1 - self) / rounded

    def at_least(self, other: Operand) -> Value:
        return _binary("larger", self, other)

    def at_most(self, other: Operand) -> Value:
        return _binary("smaller", self, other)

    def below(self, other: Operand) -> Value:
        """1 where these are less than the other, and else 0."""
        return _binary("below", self, other)

    def linear(self, matrix: np.ndarray, intercepts: np.ndarray | float = 0.0) -> Value:
        """rows @ matrixᵀ + intercepts, for a matrix of outputs × columns."""
        return Value("linear", len(matrix), (self, matrix, intercepts + np.zeros(len(matrix))))

    def take(self, columns: np.ndarray | Sequence[int]) -> Value:
        if np.array_equal(columns, np.arange(self.width)):
            return self
        return Value("take", len(columns), (self, np.asarray(columns, np.int64)))

    def sum(self, groups: int = 1) -> Value:
        """Each row's sum in each of so many equal runs of columns."""
        return self if groups == self.width else Value("sum", groups, (self, groups))

    def max(self, groups: int = 1) -> Value:
        """Each row's largest in each of so many equal runs of columns."""
        return self if groups == self.width else Value("max", groups, (self, groups))

    def softmax(self) -> Value:
        return Value("softmax", self.width, (self,))

    def repeat(self, times: int) -> Value:
        """Each column so many times over: from `sum` or `max`, back to the columns."""
        return self if self.width == 1 else self.take(np.arange(self.width).repeat(times))

    def lookup(self, table: np.ndarray) -> Value:
        """The table's row at each row's position. NaN in it means that there is no answer."""
        return Value("lookup", table.shape[1], (self, table))

    def piecewise(self, edges: np.ndarray, coefficients: np.ndarray) -> Value:
        """A polynomial in x − edge, lowest power first, from each ascending edge to the next.

        The first and the last also hold beyond the edges.
        """
        return Value("piecewise", 1, (self, edges, coefficients))

    def _each(self, function: str) -> Value:
        return Value("unary", self.width, (function, self))


def numbers(columns: list[int], negligible: np.ndarray) -> Value:
    """The cells of these columns. Each may be taken for 0 if it is smaller than `negligible`."""
    return Value("numbers", len(columns), (columns, negligible))


def code(column: int, category: Category) -> Value:
    """The position of a cell's level; the number of levels for a gap or any other cell."""
    return Value("code", 1, (column, category))


def concat(parts: Sequence[Value]) -> Value:
    """Side by side."""
    if len(parts) == 1:
        return parts[0]
    return Value("concat", sum(part.width for part in parts), tuple(parts))


def _is(operand: Operand, number: float, beside: Value) -> bool:
    if isinstance(operand, Value):
        return False
    return np.size(operand) <= beside.width and bool(np.all(operand == number))


def _binary(function: str, *operands: Operand) -> Value:
    left, right = (
        each if isinstance(each, Value) else Value("constant", np.size(each), (np.ravel(each),))
        for each in operands
    )
    return Value("binary", max(left.width, right.width), (function, left, right))


class Backend(ABC, Generic[Built]):
    """Builds each value once, from what it built for the value's arguments."""

    def __init__(self) -> None:
        self._built: dict[Value, Built] = {}

    def built(self, value: Value) -> Built:
        if value not in self._built:
            arguments = [self.built(x) if isinstance(x, Value) else x for x in value.arguments]
            self._built[value] = getattr(self, value.operation)(*arguments)
        return self._built[value]

    @abstractmethod
    def numbers(self, columns: list[int], negligible: np.ndarray) -> Built: ...

    @abstractmethod
    def code(self, column: int, category: Category) -> Built: ...

    @abstractmethod
    def constant(self, values: np.ndarray) -> Built: ...

    @abstractmethod
    def unary(self, function: str, x: Built) -> Built: ...

    @abstractmethod
    def binary(self, function: str, left: Built, right: Built) -> Built: ...

    @abstractmethod
    def linear(self, x: Built, matrix: np.ndarray, intercepts: np.ndarray) -> Built: ...

    @abstractmethod
    def take(self, x: Built, columns: np.ndarray) -> Built: ...

    @abstractmethod
    def concat(self, *parts: Built) -> Built: ...

    @abstractmethod
    def sum(self, x: Built, groups: int) -> Built: ...

    @abstractmethod
    def max(self, x: Built, groups: int) -> Built: ...

    @abstractmethod
    def softmax(self, x: Built) -> Built: ...

    @abstractmethod
    def lookup(self, position: Built, table: np.ndarray) -> Built: ...

    @abstractmethod
    def piecewise(self, x: Built, edges: np.ndarray, coefficients: np.ndarray) -> Built: ...

"""The SQL back end: each column of a value is one expression, or a constant.

PostgreSQL fails a whole query if one product or exponential underflows or overflows. So cells are
finite and never tiny, and neither is an exponential or what is squared.
"""

from __future__ import annotations

import math
import operator
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import TypeAlias

import numpy as np
from sqlglot import exp

from quadric.data.levels import Category
from quadric.export.dialects import Dialect, Expression
from quadric.export.features import has_value, spellings
from quadric.export.values import Backend

_FAN = 32  # operands side by side; engines limit the depth of a sum and the arguments of a function
_LEAST_EXPONENT = -600.0
_LARGEST = exp.Literal.number(repr(sys.float_info.max))  # Spark refuses any further digit
_BLANKS = " \t\n\r\xa0"


@dataclass(frozen=True, eq=False, repr=False)
class Formula:
    """`write` gives its expression from those of its `arguments`.

    If it `repeats` them, they must be columns. One without any reads the user's table.
    """

    write: Callable[..., Expression]
    arguments: tuple[Term, ...] = ()
    repeats: bool = False


Term: TypeAlias = Formula | float

_ARITHMETIC: dict[str, tuple[Callable[..., float], Callable[..., Expression]]] = {
    "add": (operator.add, exp.Add),
    "subtract": (operator.sub, exp.Sub),
    "multiply": (operator.mul, exp.Mul),
    "divide": (operator.truediv, partial(exp.Div, typed=True)),
}
_FOLDED: dict[str, Callable[..., float]] = {
    "abs": abs,
    "sqrt": math.sqrt,
    "log": math.log,
    "exp": math.exp,
    "square": np.square,
}


class Terms(Backend[list[Term]]):
    """`column` gives the expression for a column of the schema in the user's table.

    Attributes:
        cells: All the numbers that were read. Each is NULL where it is not finite.
    """

    def __init__(self, dialect: Dialect, column: Callable[[int], Expression]) -> None:
        super().__init__()
        self._dialect, self._column = dialect, column
        self.cells: list[Term] = []

    def numbers(self, columns: list[int], negligible: np.ndarray) -> list[Term]:
        read = [Formula(partial(self._dialect.number, self._column(at))) for at in columns]
        pairs = zip(read, negligible.tolist(), strict=True)
        cells: list[Term] = [Formula(partial(_tamed, least), (x,), True) for x, least in pairs]
        self.cells += cells
        return cells

    def code(self, column: int, category: Category) -> list[Term]:
        text = exp.Cast(this=self._column(column), to=exp.DataType.build("text"))
        trimmed = Formula(lambda: exp.Trim(this=text, expression=self._dialect.text(_BLANKS)))
        return [Formula(partial(self._position, category), (trimmed,), True)]

    def constant(self, values: np.ndarray) -> list[Term]:
        return values.astype(float).tolist()

    def unary(self, function: str, x: list[Term]) -> list[Term]:
        return [_unary(function, each) for each in x]

    def binary(self, function: str, left: list[Term], right: list[Term]) -> list[Term]:
        width = max(len(left), len(right))
        pairs = zip(left * (width // len(left)), right * (width // len(right)), strict=True)
        if function in self._dialect.extremes:
            return [self._extreme(function, pair) for pair in pairs]
        return [binary(function, *pair) for pair in pairs]

    def linear(self, x: list[Term], matrix: np.ndarray, intercepts: np.ndarray) -> list[Term]:
        return [
            total([binary("multiply", x[at], float(row[at])) for at in np.flatnonzero(row)] + [own])
            for row, own in zip(matrix, intercepts.tolist(), strict=True)
        ]

    def take(self, x: list[Term], columns: np.ndarray) -> list[Term]:
        return [x[at] for at in columns]

    def concat(self, *parts: list[Term]) -> list[Term]:
        return [term for part in parts for term in part]

    def sum(self, x: list[Term], groups: int) -> list[Term]:
        return [total(run) for run in _runs(x, len(x) // groups)]

    def max(self, x: list[Term], groups: int) -> list[Term]:
        return [self._extreme("larger", run) for run in _runs(x, len(x) // groups)]

    def softmax(self, x: list[Term]) -> list[Term]:
        weights = self.unary("exp", self.binary("subtract", x, self.max(x, 1)))
        return self.binary("divide", weights, self.sum(weights, 1))

    def lookup(self, position: list[Term], table: np.ndarray) -> list[Term]:
        return [_looked_up(position[0], column) for column in table.T.astype(float)]

    def piecewise(self, x: list[Term], edges: np.ndarray, coefficients: np.ndarray) -> list[Term]:
        def write(at: Expression) -> Expression:
            pieces = zip(edges.tolist(), coefficients.tolist(), strict=True)
            return _search(at, edges, [_polynomial(at, *piece) for piece in pieces])

        return [Formula(write, (x[0],), True)]

    def _extreme(self, function: str, terms: Sequence[Term]) -> Term:
        constants = [term for term in terms if isinstance(term, float)]
        if len(constants) == len(terms):
            return max(constants) if function == "larger" else min(constants)
        name = self._dialect.extremes[function]
        return _in_tiers(
            lambda *operands: exp.Anonymous(this=name, expressions=list(operands)),
            list(dict.fromkeys(terms)),
        )

    def _position(self, category: Category, text: Expression) -> Expression:
        """As `level_of` reads a text: "tRUE" is true, and "7.000" is 7."""
        known = spellings(category)
        truths = {word: known[word] for word in ("true", "false") if word in known}
        wholes = {t[:-1]: at for t, at in known.items() if t.endswith(".0") and has_value(t[:-2])}
        no_zeros = exp.Trim(this=text, expression=exp.Literal.string("0"), position="TRAILING")
        position = literal(len(category.levels))
        for subject, codes in (no_zeros, wholes), (exp.Lower(this=text), truths), (text, known):
            whens = [(self._dialect.text(each), literal(at)) for each, at in codes.items()]
            position = case(whens, position, subject)
        return position


def literal(number: float) -> Expression:
    """With an exponent, which makes it a float64, and spare digits, which SQLite needs."""
    if math.isnan(number):
        return exp.Null()
    short = abs(number) < 1e9 and float(number * 64).is_integer()
    return exp.Literal(
        this=f"{number + 0.0:.15g}e0" if short else f"{number:.17e}", is_string=False
    )


def case(
    whens: Sequence[tuple[Expression, Expression]],
    otherwise: Expression = None,
    subject: Expression = None,
) -> Expression:
    """CASE, or just what holds `otherwise` if there is nothing to ask."""
    ifs = [exp.If(this=when, true=then) for when, then in whens]
    return exp.Case(this=subject, ifs=ifs, default=otherwise) if ifs else otherwise


def binary(function: str, left: Term, right: Term) -> Term:
    """One of `Value`'s operations, worked out now as far as constants allow."""
    if function == "below":
        return Formula(_below, (left, right))
    work_out, node = _ARITHMETIC[function]
    if isinstance(left, float) and isinstance(right, float):
        return work_out(left, right)
    neutral = float(function in ("multiply", "divide"))
    if function == "multiply" and 0 in (left, right):
        return 0.0
    if right == neutral:
        return left
    if left == neutral and function in ("add", "multiply"):
        return right
    return Formula(partial(_chain, node), (left, right))


def total(terms: Sequence[Term]) -> Term:
    """The sum."""
    constant = sum(term for term in terms if isinstance(term, float))
    parts: list[Term] = [term for term in terms if isinstance(term, Formula)]
    if not parts:
        return float(constant)
    return _in_tiers(partial(_chain, exp.Add), parts + [constant] * (constant != 0))


def _in_tiers(write: Callable[..., Expression], terms: list[Term]) -> Term:
    while len(terms) > 1:
        runs = _runs(terms, _FAN)
        terms = [Formula(write, tuple(run)) if len(run) > 1 else run[0] for run in runs]
    return terms[0]


def _runs(items: Sequence | np.ndarray, size: int) -> list:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _chain(node: Callable[..., Expression], *operands: Expression) -> Expression:
    """Brackets keep the order of the arithmetic, on which its rounding depends."""
    loose = exp.Add | exp.Sub if node in (exp.Add, exp.Sub) else exp.Binary
    bracketed = [exp.Paren(this=each) if isinstance(each, loose) else each for each in operands]
    return reduce(lambda left, right: node(this=left, expression=right), bracketed)


def _unary(function: str, x: Term) -> Term:
    if isinstance(x, float):
        return float(_FOLDED[function](x))
    if function == "exp":
        return Formula(_exp, (x,), True)
    if function == "square":
        return Formula(
            lambda z: exp.Pow(this=z, expression=literal(2)), (binary("add", x, 1e-100),)
        )
    node = {"abs": exp.Abs, "sqrt": exp.Sqrt, "log": exp.Ln}[function]
    return Formula(lambda z: node(this=z), (x,))


def _exp(x: Expression) -> Expression:
    return case([(_less(x, _LEAST_EXPONENT), literal(0))], exp.Exp(this=x))


def _below(left: Expression, right: Expression) -> Expression:
    return _double(case([(exp.LT(this=left, expression=right), literal(1))], literal(0)))


def _tamed(negligible: float, x: Expression) -> Expression:
    """Engines that have NaN rank it above infinity."""
    size = exp.Abs(this=x)
    is_finite = exp.LTE(this=size, expression=_LARGEST)
    return case([(_less(size, negligible), literal(0))] * (negligible > 0) + [(is_finite, x)])


def _looked_up(position: Term, column: np.ndarray) -> Term:
    if isinstance(position, float) or (column == column[0]).all():
        return float(column[int(position) if isinstance(position, float) else 0])
    texts = [*map(repr, column.tolist())]  # in which NaN equals NaN
    usual = Counter(texts).most_common(1)[0][0]
    others = [at for at, text in enumerate(texts) if text != usual]

    def write(at: Expression) -> Expression:
        if len(others) > _FAN:
            return _double(_search(at, np.arange(len(column)), [*map(literal, column)]))
        whens = [(literal(each), literal(column[each])) for each in others]
        return _double(case(whens, literal(float(usual)), at))

    return Formula(write, (position,), True)


def _search(x: Expression, edges: np.ndarray, pieces: list[Expression]) -> Expression:
    """The piece of the last edge that is not above x, or else the first."""
    while len(pieces) > 1:
        pieces = [
            case([(_less(x, end), each) for end, each in zip(own[1:], run, strict=False)], run[-1])
            for own, run in zip(_runs(edges, _FAN), _runs(pieces, _FAN), strict=True)
        ]
        edges = edges[::_FAN]
    return pieces[0]


def _polynomial(x: Expression, edge: float, coefficients: list[float]) -> Expression:
    step = _chain(exp.Sub, x, literal(edge))
    value, *lower = map(literal, np.trim_zeros(coefficients, "b")[::-1] or [0.0])
    for coefficient in lower:
        value = _chain(exp.Add, _chain(exp.Mul, value, step), coefficient)
    return value


def _less(x: Expression, bound: float) -> Expression:
    return exp.LT(this=x, expression=literal(bound))


def _double(x: Expression) -> Expression:
    """PostgreSQL keeps a choice among literals as an exact decimal, which is slow."""
    return exp.Cast(this=x, to=exp.DataType(this=exp.DataType.Type.DOUBLE))

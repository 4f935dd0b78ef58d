"""A program as one SELECT. What is needed twice becomes a column of an earlier stage."""

from __future__ import annotations

import csv
import warnings
from collections import Counter
from functools import partial
from typing import TypeAlias

import numpy as np
from sqlglot import exp

from quadric.data.labels import shown_order
from quadric.errors import InputError, QuadricWarning, listed
from quadric.export.dialects import Dialect, Expression, cut
from quadric.export.program import Program
from quadric.export.sql_terms import Formula, Term, Terms, binary, case, literal, total
from quadric.export.values import Value
from quadric.text import quoted

Columns: TypeAlias = dict[Formula, None]
"""A set that keeps its order."""

_DEEPEST = 6  # formulas within one another; SQLite's parser has a stack of 100
_WAY_OUT = "Export it to ONNX, or fit it on fewer columns."


def query(program: Program, table: str, dialect: Dialect, keep: list[str]) -> str:
    """The kept columns, the prediction and the results, for each row of the table."""
    _check_size(program, dialect)
    names, parts = program.schema.shown_names, _parts(table)
    _check_distinct(names, dialect)

    def column(name: str) -> Expression:
        # Without the table's alias, SQLite would read a name that it lacks as a text.
        return exp.Column(this=dialect.identifier(name), table=exp.to_identifier("t"))

    answers = _answers(program, Terms(dialect, lambda at: column(names[at])), dialect)
    if taken := [name for name in keep if dialect.folded(name) in map(dialect.folded, answers)]:
        raise InputError(f"The query gives a column {listed(taken)}, so it cannot also keep one.")
    kept = {name: Formula(partial(column, name)) for name in keep}
    stages = _Stages(list((kept | answers).values()), dialect)
    headings = [dialect.identifier(name) for name in kept | answers]
    place = zip(("this", "db", "catalog"), map(dialect.identifier, parts[::-1]), strict=False)
    source = exp.Table(**dict(place), alias=exp.TableAlias(this=exp.to_identifier("t")))
    # A stage must not hide the user's table.
    select = stages.select(headings, source, "part" if parts[-1].lower()[:1] == "s" else "stage")
    return select.sql(dialect.name, copy=False)


def _answers(program: Program, terms: Terms, dialect: Dialect) -> dict[str, Term]:
    merits, columns = terms.built(program.merits), {}
    for name, value in program.results.items():
        if program.classes is None:
            (columns[name],) = terms.built(value)
        else:
            for k in shown_order(program.classes):
                columns[_heading(f"p_{program.classes[k]}", k, dialect)] = terms.built(value)[k]
    # NULL if any number or any result is, whatever the functions between made of it.
    gaps = binary("add", _null_if_any(terms.cells), _null_if_any(list(columns.values())))
    outcomes = [_label(each, dialect) for each in program.shown_outcomes]

    def prediction(best: Expression, *own: Expression) -> Expression:
        pairs = zip(own, outcomes, strict=True)
        return case([(exp.GTE(this=merit, expression=best), label) for merit, label in pairs])

    best = binary("add", terms.max(merits, 1)[0], gaps)
    results = {name: binary("add", term, gaps) for name, term in columns.items()}
    return {"prediction": Formula(prediction, (best, *merits), True)} | results


def _null_if_any(terms: list[Term]) -> Term:
    """Or else 0. It is a column, so that later stages need not carry all the terms."""
    zeros = [Formula(lambda x: exp.Mul(this=x, expression=literal(0)), (x,), True) for x in terms]
    return Formula(lambda x: x, (total(zeros),), True)


def _label(label: object, dialect: Dialect) -> Expression:
    if label != label:
        return exp.Null()
    if isinstance(label, bool | np.bool_):
        return exp.Boolean(this=bool(label))
    if isinstance(label, int | np.integer):
        return exp.Literal.number(int(label))
    if isinstance(label, float | np.floating):
        return exp.cast(literal(float(label)), "double")
    return dialect.text(str(label))


def _heading(name: str, k: int, dialect: Dialect) -> str:
    """A name that the engine would cut is cut here, and ends in its class's position."""
    if cut(name, dialect.longest_name) == name:
        return name
    short = cut(name, dialect.longest_name - len(f"~{k}")) + f"~{k}"
    message = f"{dialect.title} has no names this long: {quoted(name)} is {quoted(short, 63)}."
    warnings.warn(message, QuadricWarning, stacklevel=5)
    return short


def _parts(table: str) -> list[str]:
    parts = next(csv.reader([table], delimiter="."))
    if not 1 <= len(parts) <= 3:
        raise InputError(f"A table is named as rows or schema.rows, not as {quoted(table)}.")
    return parts


def _check_distinct(names: tuple[str, ...], dialect: Dialect) -> None:
    counts = Counter(map(dialect.folded, names))
    if alike := [name for name in names if counts[dialect.folded(name)] > 1]:
        raise InputError(
            f"{dialect.title} cannot tell the columns {listed(alike)} apart. Rename them."
        )


def _check_size(program: Program, dialect: Dialect) -> None:
    """From the shapes alone, before any term is made."""
    if (width := program.schema.width) > dialect.most_columns:
        raise _too_large(f"it has {width:,} columns", dialect.most_columns, dialect)
    seen, terms, waiting = set(), 0, [program.merits, *program.results.values()]
    while waiting:
        if (value := waiting.pop()) not in seen:
            seen.add(value)
            waiting += [each for each in value.arguments if isinstance(each, Value)]
            tables = (each for each in value.arguments if isinstance(each, np.ndarray))
            terms += value.width + sum(map(np.count_nonzero, tables))
    if terms > dialect.most_terms:
        raise _too_large(f"its query would have {terms:,} terms", dialect.most_terms, dialect)


def _too_large(reason: str, most: int, dialect: Dialect) -> InputError:
    return InputError(
        f"This model is too large for {dialect.title}: {reason}, and the limit is {most:,}.\n"
        + _WAY_OUT
    )


class _Stages:
    """Puts each formula that needs a column in the first stage that has its arguments."""

    def __init__(self, outputs: list[Term], dialect: Dialect) -> None:
        self._outputs, self._dialect = outputs, dialect
        self._uses: Counter[Formula] = Counter()
        self._order: list[Formula] = []
        for output in outputs:
            self._count(output, 1)
        self._stage: dict[Term, int] = {}
        self._columns: dict[Term, Expression] = {}
        self._place()

    def select(self, headings: list[Expression], source: Expression, prefix: str) -> exp.Select:
        """SELECT outputs FROM (WITH the stages SELECT the last), which nests only once."""
        last = max(
            self._stage[each] + (each in self._columns)
            for each in self._outputs
            if isinstance(each, Formula)
        )
        needed: Columns = {}
        named = zip(self._outputs, headings, strict=True)
        outputs = [exp.Alias(this=self._written(term, needed), alias=name) for term, name in named]
        stages: list[exp.Select] = []
        for stage in reversed(range(last)):
            columns, needed = self._of_stage(stage, needed)
            before = exp.table_(f"{prefix}{stage}") if stage else source
            stages.append(self._dialect.fenced(_select(columns, before), not stages))
        inner, *earlier = stages
        for stage, select in enumerate(reversed(earlier), 1):
            inner.with_(f"{prefix}{stage}", select, copy=False)
        return _select(outputs, inner.subquery("scored", copy=False))

    def _of_stage(self, stage: int, wanted: Columns) -> tuple[list[Expression], Columns]:
        """A stage's columns, and those that it needs of the stage before."""
        if len(wanted) > (most := self._dialect.most_columns):
            raise _too_large(
                f"a step of its query has {len(wanted):,} columns", most, self._dialect
            )
        needed: Columns = {}
        columns = [
            exp.Alias(this=self._formula(each, needed), alias=self._columns[each].this)
            if self._stage[each] == stage
            else self._written(each, needed)
            for each in wanted
        ]
        return columns, needed

    def _written(self, term: Term, needed: Columns) -> Expression:
        if isinstance(term, float):
            return literal(term)
        if term in self._columns:
            needed[term] = None
            return self._columns[term]
        return self._formula(term, needed)

    def _formula(self, formula: Formula, needed: Columns) -> Expression:
        return formula.write(*(self._written(each, needed) for each in formula.arguments))

    def _count(self, term: Term, uses: int) -> None:
        if isinstance(term, Formula):
            if term not in self._uses:
                for argument in term.arguments:
                    self._count(argument, 1 + term.repeats)
                self._order.append(term)
            self._uses[term] += uses

    def _place(self) -> None:
        """Only the first stage sees the user's table, so what reads it is a column there."""
        depths: dict[Formula, int] = {}
        for formula in self._order:
            arguments = [each for each in formula.arguments if isinstance(each, Formula)]
            stages = (self._stage[each] + (each in self._columns) for each in arguments)
            self._stage[formula] = max(stages, default=0)
            depth = 1 + max((depths[each] for each in arguments), default=0)
            is_column = self._uses[formula] > 1 or not arguments or depth >= _DEEPEST
            depths[formula] = 0 if is_column else depth
            if is_column:
                self._columns[formula] = exp.column(f"v{len(self._columns) + 1}")


def _select(columns: list[Expression], source: Expression) -> exp.Select:
    return exp.Select(expressions=columns).from_(source, copy=False)

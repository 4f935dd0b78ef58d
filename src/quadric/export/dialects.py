"""What differs between the SQL engines, beyond the spelling that sqlglot knows."""

from __future__ import annotations

import string
from typing import Any, ClassVar

from sqlglot import exp

from quadric.errors import InputError, suggestion
from quadric.text import quoted

Expression = Any
"""A node of sqlglot's trees."""

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


class Dialect:
    """An engine.

    Attributes:
        most_columns: In one SELECT.
        most_terms: In the whole query. Preparing many more would take the engine minutes.
        longest_name: In bytes.
        extremes: Its own functions, whatever they make of NULL. sqlglot's portable ones are long.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    most_columns: ClassVar[int] = 2000
    most_terms: ClassVar[int] = 100_000
    longest_name: ClassVar[int] = 1 << 30
    extremes: ClassVar[dict[str, str]] = {"larger": "GREATEST", "smaller": "LEAST"}

    def folded(self, name: str) -> str:
        """A column's name without what the engine overlooks."""
        return name.translate(_ASCII_LOWER)

    def identifier(self, name: str) -> Expression:
        """A name, quoted."""
        if not name:
            raise InputError("SQL has no empty names. Give the table and each column a name.")
        return exp.to_identifier(_checked(name), quoted=True)

    def text(self, text: str) -> Expression:
        """A literal."""
        return exp.Literal.string(_checked(text))

    def number(self, cell: Expression) -> Expression:
        """A cell of any type as a float64."""
        return exp.Cast(this=cell, to=exp.DataType.build("double"))

    def fenced(self, stage: exp.Select, is_last: bool) -> exp.Select:
        """A stage that the engine will work out once, and not copy into each place of use."""
        return stage.offset(0, copy=False)


class SQLite(Dialect):
    name, title = "sqlite", "SQLite"
    extremes: ClassVar[dict[str, str]] = {"larger": "MAX", "smaller": "MIN"}

    def number(self, cell: Expression) -> Expression:
        """Any column may hold text, and a cast would read "n/a" as 0."""
        numeric = exp.Cast(
            this=cell, to=exp.DataType(this=exp.DataType.Type.USERDEFINED, kind="NUMERIC")
        )
        is_number = exp.EQ(this=numeric, expression=cell)
        return exp.Case(ifs=[exp.If(this=is_number, true=super().number(cell))])

    def fenced(self, stage: exp.Select, is_last: bool) -> exp.Select:
        """SQLite takes an offset only after a limit, and −1 is none."""
        return super().fenced(stage, is_last).limit(-1, copy=False)


class PostgreSQL(Dialect):
    name, title = "postgres", "PostgreSQL"
    most_columns, longest_name = 1600, 63

    def folded(self, name: str) -> str:
        return cut(name, self.longest_name)


class DuckDB(Dialect):
    name, title = "duckdb", "DuckDB"


class Spark(Dialect):
    """It replaces ${name} anywhere in a query, even inside quotes."""

    name, title = "spark", "Spark"
    most_terms = 25_000

    def folded(self, name: str) -> str:
        return name.lower()

    def identifier(self, name: str) -> Expression:
        if "${" in name:
            raise InputError(f"Spark would take {quoted(name)} for a variable. Rename it.")
        return super().identifier(name)

    def text(self, text: str) -> Expression:
        head, found, rest = text.partition("${")
        if not found:
            return super().text(text)
        return exp.DPipe(this=super().text(head + "$"), expression=self.text("{" + rest))

    def fenced(self, stage: exp.Select, is_last: bool) -> exp.Select:
        """Spark copies stages only into a filter on the result, and no filter passes INLINE."""
        if is_last:
            row = exp.Array(expressions=[exp.Struct(expressions=stage.expressions)])
            stage.set("expressions", [exp.Anonymous(this="INLINE", expressions=[row])])
        return stage


DIALECTS = {each.name: each() for each in (SQLite, PostgreSQL, Spark, DuckDB)}


def dialect_named(name: str) -> Dialect:
    """One of the `DIALECTS`, by its name or its title."""
    for dialect in DIALECTS.values():
        if str(name).lower() in (dialect.name, dialect.title.lower()):
            return dialect
    raise InputError(f"There is no dialect {quoted(str(name))}. {suggestion(name, DIALECTS)}")


def cut(name: str, size: int) -> str:
    """The whole characters in a name's first `size` bytes."""
    return name.encode()[:size].decode(errors="ignore")


def _checked(text: str) -> str:
    if "\0" in text or text.encode(errors="replace").decode() != text:
        raise InputError(f"{quoted(text)} holds a character that SQL cannot. Rename it.")
    return text

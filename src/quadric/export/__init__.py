"""A fitted model as ONNX or SQL, which score rows without Python. Needs the extra `export`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from quadric.errors import needing

if TYPE_CHECKING:
    from onnx import ModelProto

__all__ = ["to_onnx", "to_sql"]

_PACKAGES = ("onnx", "skl2onnx", "sqlglot")


def to_onnx(model: Any) -> ModelProto:
    """A classifier, a detector, or a pipeline that ends in one, as an ONNX model.

    The input "X" (n, columns), of float64, holds the columns in the model's order, but for
    categories of text: each of those is an input (n,) of its own name. The outputs are "label" (n,)
    and "probabilities" (n, K); a detector's are "label", "typicality" and "squared_distance".
    A row that lacks a number gets NaN, and a label that is no class's.
    """
    from quadric.export.program import core_of, program_of

    with needing("export", *_PACKAGES):
        if hasattr(model, "steps"):
            from quadric.export.pipelines import pipeline_model

            return pipeline_model(model)
        from quadric.export.onnx_model import onnx_model
    return onnx_model(program_of(core_of(model), strict=False))


def to_sql(model: Any, table: str, dialect: str = "sqlite", keep: Sequence[str] = ()) -> str:
    """A classifier or a detector as one SELECT, which finds the model's columns by name.

    It gives `prediction` and `p_<class>` for each class; for a detector `prediction`, `typicality`
    and `squared_distance`. A row that lacks a number gets NULL in all of them.

    Args:
        table: A table or a view, as `rows` or `schema.rows`. Put a name that holds a dot in double
            quotes.
        dialect: "sqlite", "postgres", "spark" or "duckdb".
        keep: Columns, such as a key, that come first in the result as they are in the table.
    """
    from quadric.export.program import core_of, program_of

    with needing("export", *_PACKAGES):
        from quadric.export.dialects import dialect_named
        from quadric.export.sql_query import query
    kept = [keep] if isinstance(keep, str) else list(keep)
    return query(program_of(core_of(model), strict=True), table, dialect_named(dialect), kept)

"""`quadric export`."""

import os
from typing import Any

import click

from quadric.cli import options
from quadric.errors import InputError


@click.command()
@options.model_file
@options.output("The file to write, which ends in .onnx or .sql.", required=True)
@click.option("--table", metavar="NAME", help="SQL: the table or view that holds the rows.")
@click.option(
    "--dialect", metavar="NAME", help="SQL: sqlite, postgres, spark or duckdb.  [default: sqlite]"
)
@options.columns("--keep", "SQL: copy these columns, such as an ID, to the result.")
@options.deciding
@options.alpha
def export(
    path: str, output: str, table: str | None, dialect: str | None, keep: list[str], **changes: Any
) -> None:
    """Write a model as ONNX or SQL, to score rows without Python.

    ONNX takes "X", of float64, and gives "label" and "probabilities". SQL is one SELECT that gives
    prediction and p_<class>. A row that lacks a number gets NaN or NULL.
    """
    from quadric.atomic import replacing
    from quadric.cli import models
    from quadric.cli.decisions import decided
    from quadric.export import to_onnx, to_sql

    models.check_output(output, [path])
    ending = os.path.splitext(output)[1].lower()
    if ending not in (".onnx", ".sql"):
        raise InputError(f"{output} does not say which format to write.\nEnd it in .onnx or .sql.")
    if ending == ".sql" and table is None:
        raise InputError("SQL reads its rows from a table.\nName that with --table.")
    if ending == ".onnx" and (table is not None or dialect or keep):
        raise InputError("--table, --dialect and --keep are for SQL.\nEnd the output in .sql.")
    model = decided(models.load_model(path).settled(), **changes)
    try:
        if table is None:
            content = to_onnx(model).SerializeToString()
        else:
            content = f"{to_sql(model, table, dialect or 'sqlite', keep)}\n".encode()
    except ModuleNotFoundError as error:
        raise InputError(str(error)) from None
    with replacing(output) as file:
        file.write(content)

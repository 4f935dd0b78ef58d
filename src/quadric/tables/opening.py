"""From a path that the user gave to a source of the right format."""

from __future__ import annotations

import shutil
import sys
from contextlib import nullcontext
from pathlib import Path

from quadric.errors import InputError
from quadric.tables.complaints import explaining
from quadric.tables.csv_source import CsvSource, find_separator, is_split_wrongly, plain_copy
from quadric.tables.database import Database
from quadric.tables.parquet_source import ParquetSource
from quadric.tables.sources import Options, Source
from quadric.text import printable, quoted

_SMALL_FILE = 8 << 20


def open_source(
    given: str, options: Options, database: Database, scratch: Path, notes: list[str]
) -> Source:
    """Open a path, or standard input for "-". Copies that are needed go in the folder `scratch`."""
    name = "standard input" if given == "-" else printable(given)
    path = Path(given)
    if given != "-" and not path.exists():
        raise InputError(f"{name}: there is no such file.")
    if given != "-" and path.is_dir():
        raise InputError(f"{name}: this is a folder.\nName the files in it.")
    suffix = path.suffix.lower()

    with explaining(name):
        # Rows are read more than once, which a pipe does not allow.
        if given == "-" or not path.is_file():
            path = scratch / f"piped{suffix}"
            with (
                nullcontext(sys.stdin.buffer) if given == "-" else open(given, "rb") as pipe,
                path.open("wb") as spool,
            ):
                shutil.copyfileobj(pipe, spool, 1 << 20)
        if path.stat().st_size == 0:
            raise InputError(f"{name}: the file is empty.")
        if suffix in (".parquet", ".pq"):
            return ParquetSource(name, path, database, options)
        if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
            from quadric.tables.sheets import sheet_to_csv

            notes += sheet_to_csv(name, path, options.sheet, options.wanted, scratch / "sheet.csv")
            return CsvSource(name, scratch / "sheet.csv", ",", options, database, from_sheet=True)

        copy: Path | None = scratch / "plain.csv"
        if options.encoding or path.stat().st_size < _SMALL_FILE // (8 if suffix == ".gz" else 1):
            path, copy = plain_copy(path, options.encoding, scratch / "plain.csv"), None
        separator = options.separator or find_separator(path, database, scratch / "top.csv")
        source = CsvSource(name, path, separator, options, database, copy)
    if options.separator is None and is_split_wrongly(source):
        raise InputError(
            f"{name}: it is unclear whether {quoted(separator)} separates the cells.\n"
            "Give the separator with --separator."
        )
    return source

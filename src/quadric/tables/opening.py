"""From a path that the user gave to a source of the right format."""

import shutil
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from quadric.errors import InputError
from quadric.tables.csv_source import CsvSource, SheetSource
from quadric.tables.sources import Options, Source, explaining
from quadric.text import printable


def open_source(given: str, options: Options, scratch: Path, notes: list[str]) -> Source:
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
            from quadric.tables.parquet_source import ParquetSource

            return ParquetSource(name, path, options)
        if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
            from quadric.tables.sheets import sheet_to_csv

            notes += sheet_to_csv(name, path, options, scratch / "sheet.csv")
            options = replace(options, separator=",", encoding=None)
            return SheetSource(name, scratch / "sheet.csv", options)
        return CsvSource(name, path, options)

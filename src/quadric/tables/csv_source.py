"""Separated text as a source: its separator, its header and its rows."""

from __future__ import annotations

import csv
import gzip
import os
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from statistics import median_high
from typing import Any, TextIO

from quadric.errors import InputError
from quadric.tables.cells import literal
from quadric.tables.complaints import NOT_TEXT
from quadric.tables.database import Database
from quadric.tables.header import header_row
from quadric.tables.parts import Part, Wanted
from quadric.tables.plain import csv_parts
from quadric.tables.sources import SAMPLE_CELLS, SAMPLE_ROWS, Options, Source, path_sql
from quadric.text import tidy

_BUFFER = 4 << 20


class CsvSource(Source):
    """Separated text in UTF-8. Python reads the top of it. `copy` is where `mend` may write."""

    def __init__(
        self,
        name: str,
        path: Path,
        separator: str,
        options: Options,
        database: Database,
        copy: Path | None = None,
        *,
        from_sheet: bool = False,
    ) -> None:
        self.name, self.size = name, path.stat().st_size
        self._path, self._separator, self._from_sheet = path, separator, from_sheet
        self.database, self._copy, self._spelling = database, copy, options.spelling

        top = self._top_rows()
        header = header_row(top, options.wanted)
        if header is None:
            raise InputError(f"{name}: the file is empty.")
        self._skip = header + 1
        rows = [row for row in top[self._skip :] if any(row)]
        self.header = _widened(top[header], rows)
        width = len(self.header)
        self.sample = [(row + [""] * width)[:width] for row in rows]
        self._mark = self._spelling.decimal_mark(chain.from_iterable(rows), separator)
        self._row_bytes = sum(len(",".join(row)) + 1 for row in rows) / len(rows) if rows else 1.0
        if not _is_gzipped(path):
            self.likely_rows = self.size / self._row_bytes

        self._columns = columns = [f"c{i}" for i in range(width)]
        # A first cell that starts with anything visible settles the question cheaply.
        self.is_empty_row = f"if(c0 >= '!', false, trim(concat({', '.join(columns)})) = '')"
        if width == 1:
            self.is_empty_row = "c0 IS NULL"

    def mend(self) -> bool:
        copy, self._copy = self._copy, None
        if copy is not None:
            self._path = plain_copy(self._path, None, copy)
        return copy is not None

    def _plain_parts(self, wanted: Wanted) -> Iterator[Part]:
        first = next(islice(self._records(), self._skip, None), None)
        if first is None:
            return
        opener: Any = gzip.open if _is_gzipped(self._path) else open
        with opener(self._path, "rb") as file:
            for part in csv_parts(
                file,
                wanted,
                skip=first[0] - 1,
                width=len(self.header),
                separator=self._separator,
                mark=self._mark,
                spelling=self._spelling,
                row_bytes=self._row_bytes,
            ):
                yield part._replace(share=os.lseek(file.fileno(), 0, os.SEEK_CUR) / self.size)

    def _relation(self) -> str:
        return f"""read_csv({path_sql(self._path)}, auto_detect=false, header=false,
            skip={self._skip}, columns={dict.fromkeys(self._columns, "VARCHAR")},
            delim={literal(self._separator)}, quote='"', escape='"', comment='', strict_mode=true,
            compression='{"gzip" if _is_gzipped(self._path) else "none"}', buffer_size={_BUFFER},
            allow_quoted_nulls=false, hive_partitioning=false)"""

    def numbers(self, columns: Sequence[int]) -> list[str]:
        cells = [f"c{i}" for i in columns]
        # An expression per column runs faster, but takes a millisecond each to plan.
        if len(cells) <= 16:
            return [self._spelling.number_sql(cell, self._mark) for cell in cells]
        number = self._spelling.number_sql("cell", self._mark)
        return [f"list_transform([{', '.join(cells)}], lambda cell: {number})"]

    def text(self, column: int) -> str:
        return f"c{column}"

    def locate(self, row: int, column: int) -> tuple[str, str]:
        below = islice(enumerate(self._records(), 1), self._skip, None)
        # DuckDB passes over blank lines, except in a file of one column.
        counted = (each for each in below if each[1][1] or len(self.header) == 1)
        number, (line, cells) = next(islice(counted, row, None))
        place = f"row {number}" if self._from_sheet else f"line {line}"
        return f"{self.name}, {place}", tidy(cells[column]) if cells else ""

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Each row with the line on which it starts, which DuckDB does not keep."""
        with _open_text(self._path) as file:
            reader = csv.reader(file, delimiter=self._separator, skipinitialspace=True)
            line = 1
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1

    def _top_rows(self) -> list[list[str]]:
        rows, cells = [], 0
        for _, row in islice(self._records(), SAMPLE_ROWS):
            rows.append([tidy(cell) for cell in row])
            cells += len(row)
            if cells > SAMPLE_CELLS and len(rows) > 30:
                break
        return rows


def find_separator(path: Path, database: Database, top: Path) -> str:
    """DuckDB's view of the separator, from the first line that is no short title.

    Shown the rows too, it lets their decimal commas outvote the header, and is slow on wide ones.
    """
    with _open_text(path) as file:
        lines = re.sub(r'(?<![^,;|\s])"[^"]*"', "quoted", "".join(islice(file, 30))).split("\n")
    marks = {line: len(re.findall("[,;|\t]", line)) for line in lines}
    usual = median_high([count for count in marks.values() if count] or [0])
    line = next((line for line in marks if 3 * marks[line] > usual), ",")
    if len(kinds := set(re.findall("[,;|\t]", line))) == 1:
        return kinds.pop()
    top.write_text(line, encoding="utf-8")
    query = f"""SELECT Delimiter FROM sniff_csv({path_sql(top)}, header=false, all_varchar=true,
        quote='"', escape='"', comment='', ignore_errors=true, buffer_size={_BUFFER})"""
    return str(database.rows(query)[0][0])


def is_split_wrongly(source: Source) -> bool:
    """Whether another separator is left inside the header and, beside a digit, the first row."""
    header, row = "".join(source.header), "".join(chain(*source.sample[:1]))
    return any(mark in header and re.search(rf"\d{mark}|{mark}\d", row) for mark in ";\t")


def plain_copy(path: Path, encoding: str | None, copy: Path) -> Path:
    """A copy in UTF-8 with one kind of line end and no lines of spaces, as DuckDB requires."""
    with _open_text(path, encoding) as file, copy.open("w", encoding="utf-8") as plain:
        plain.write(file.readline().removeprefix("\ufeff"))
        plain.writelines(line if line.strip(" \n") else "\n" for line in file)
    return copy


def _widened(header: list[str], rows: list[list[str]]) -> list[str]:
    """The header, with an unnamed column if every row has one cell more."""
    if len(header) < 2 or {len(row) for row in rows} != {len(header) + 1}:
        return header
    if not any(row[-1] for row in rows):
        return [*header, ""]
    # R's write.table gives its row names no heading.
    return ["", *header] if len({row[0] for row in rows}) == len(rows) else header


def _open_text(path: Path, encoding: str | None = None) -> TextIO:
    opener: Any = gzip.open if _is_gzipped(path) else open
    try:
        return opener(path, "rt", encoding=encoding or "utf-8-sig")
    except LookupError as error:
        raise InputError(f'There is no encoding "{encoding}".\n{NOT_TEXT}') from error


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"

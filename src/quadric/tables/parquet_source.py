"""A Parquet file as a source."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import pyarrow as pa

from quadric.tables.database import Database
from quadric.tables.parts import Part, Wanted, as_text
from quadric.tables.plain import is_text, parquet_parts, value_type
from quadric.tables.sources import SAMPLE_CELLS, SAMPLE_ROWS, Options, Source, path_sql
from quadric.text import tidy


class ParquetSource(Source):
    """A Parquet file. Its text columns are read as a CSV file's are."""

    def __init__(self, name: str, path: Path, database: Database, options: Options):
        from pyarrow.parquet import ParquetFile

        self.name, self.size, self.is_empty_row = name, path.stat().st_size, "false"
        self._path, self.database, self._spelling = path, database, options.spelling
        with pa.OSFile(str(path)) as stream:
            file = ParquetFile(stream, pre_buffer=False, buffer_size=1 << 16)
            self.header = [tidy(name) for name in file.schema_arrow.names]
            self._types = [value_type(kind) for kind in file.schema_arrow.types]
            rows = max(30, min(SAMPLE_ROWS, SAMPLE_CELLS // max(len(self.header), 1)))
            top = next(file.iter_batches(rows), None)
        columns = [] if top is None else [_shown(column) for column in top.columns]
        self.sample = [list(row) for row in zip(*columns, strict=True)]
        written = (
            cells for cells, kind in zip(columns, self._types, strict=False) if is_text(kind)
        )
        self._mark = self._spelling.decimal_mark(chain.from_iterable(written), separator=",")

    def numbers(self, columns: Sequence[int]) -> list[str]:
        return [
            f"c{i}::DOUBLE"
            if _is_countable(self._types[i])
            else self._spelling.number_sql(self.text(i), self._mark)
            for i in columns
        ]

    def text(self, column: int) -> str:
        if pa.types.is_floating(self._types[column]):
            # DuckDB answers isnan from the file's statistics, which leave NaN out.
            return f"nullif(replace(c{column}::VARCHAR, '-nan', 'nan'), 'nan')"
        return f"c{column}::VARCHAR"

    def locate(self, row: int, column: int) -> tuple[str, str]:
        [(cell,)] = self.select(f"c{column}::VARCHAR", f"LIMIT 1 OFFSET {row}")
        return f"{self.name}, row {row + 1}", tidy(cell or "")

    def _plain_parts(self, wanted: Wanted) -> Iterator[Part]:
        return parquet_parts(self._path, wanted)

    def _relation(self) -> str:
        columns = ", ".join(f"c{i}" for i in range(len(self.header)))
        return f"read_parquet({path_sql(self._path)}, hive_partitioning=false) AS file({columns})"


def _is_countable(kind: pa.DataType) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return any(test(kind) for test in tests)


def _shown(column: pa.Array) -> list[str]:
    """A Parquet column as text. Times and nested values only need to look unlike numbers."""
    kind = value_type(column.type)
    if _is_countable(kind) or is_text(kind) or pa.types.is_null(kind):
        return [tidy(as_text(value)) for value in column.to_pylist()]
    return [str(kind)] * len(column)

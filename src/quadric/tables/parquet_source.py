"""A Parquet file as a source."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, repeat, takewhile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from quadric.tables.ahead import ahead
from quadric.tables.arrays import matrix, spelled, text_array, values
from quadric.tables.sources import SAMPLE_CELLS, SAMPLE_ROWS, Options, Part, Source, part_rows
from quadric.text import tidy

_TEXT = (pa.string(), pa.large_string(), pa.string_view())
_STREAMED = {"pre_buffer": False, "buffer_size": 1 << 16}


class ParquetSource(Source):
    """A Parquet file. Its text columns are read as a CSV file's are."""

    def __init__(self, name: str, path: Path, options: Options):
        self.name, self.size, self._path = name, path.stat().st_size, path
        with pa.OSFile(str(path)) as stream:
            file = ParquetFile(stream, **_STREAMED)
            self._names, types = file.schema_arrow.names, file.schema_arrow.types
            rows = max(30, min(SAMPLE_ROWS, SAMPLE_CELLS // max(len(self._names), 1)))
            top = next(file.iter_batches(rows), None)
        self.header = [*map(tidy, self._names)]
        cells = [] if top is None else [[*map(tidy, spelled(column))] for column in top.columns]
        self.sample = [list(row) for row in zip(*cells, strict=True)]
        kinds = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in types]
        self._text = {at for at, kind in enumerate(kinds) if kind in _TEXT and cells}
        written = chain.from_iterable(cells[at] for at in sorted(self._text))
        self._spelling = options.spelling.as_in(written, separator=",")

    def _parts(self, numeric: list[int], others: list[int]) -> Iterator[Part]:
        parts = self._read(numeric, others)
        return filter(None, takewhile(bool, ahead(lambda _: next(parts, None), repeat(None), 1)))

    def _read(self, numeric: list[int], others: list[int]) -> Iterator[Part]:
        names, done = [self._names[at] for at in numeric + others], 0
        coded = [self._names[at] for at in others if at in self._text]
        with pa.OSFile(str(self._path)) as stream:
            file = ParquetFile(stream, read_dictionary=coded, **_STREAMED)
            for batch in file.iter_batches(part_rows(len(names)), columns=names, use_threads=False):
                columns, locate = batch.select(names).columns, partial(self._locate, batch, done)
                numbers = matrix([*map(self._numbers, columns[: len(numeric)])], len(batch))
                done += len(batch)
                filled, share = np.ones(len(batch), bool), done / file.metadata.num_rows
                yield Part(numbers, columns[len(numeric) :], filled, share, locate)

    def _locate(self, batch: pa.RecordBatch, first: int, row: int, column: int) -> tuple[str, str]:
        [cell] = spelled(batch.column(self._names[column]).slice(row, 1))
        return f"{self.name}, row {first + row + 1}", tidy(cell)

    def _numbers(self, column: pa.Array) -> np.ndarray:
        column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        if pa.types.is_integer(column.type) or column.type in (pa.float32(), pa.float64()):
            return values(column)
        if column.type in (pa.bool_(), pa.float16(), pa.null()):
            return values(column.cast(pa.float64()))
        if pa.types.is_decimal(column.type):  # whose own cast is not to the nearest float
            return values(column.cast(pa.string()).cast(pa.float64()))
        cells = column.cast(pa.string()) if column.type in _TEXT else text_array(spelled(column))
        return self._spelling.numbers([cells], len(cells))[:, 0]

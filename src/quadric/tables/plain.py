"""Files that need no mending, read by Arrow: in half of DuckDB's time, and without loading it.

These readers give up at the first cell that they might read differently, and DuckDB goes on.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import repeat, takewhile
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from quadric.tables.ahead import ahead, thread_count
from quadric.tables.cells import USUAL_GAPS, Spelling
from quadric.tables.parts import Part, Texts, Wanted, matrix, texts

_LONGEST_LINE = 1 << 26
_QUOTED = re.compile(r'"([^"]*)"')


class NotPlain(Exception):
    """The rest of the file is for DuckDB, which can mend a cell or say what is wrong with it."""


def csv_parts(
    file: BinaryIO,
    wanted: Wanted,
    *,
    skip: int,
    width: int,
    separator: str,
    mark: str,
    spelling: Spelling,
    row_bytes: float,
) -> Iterator[Part]:
    """The rows below the first `skip` lines. Their `share` is left for the caller to set."""
    from pyarrow import csv

    names = [f"c{i}" for i in range(width)]
    types = {names[i]: pa.float64() for i in wanted.numeric}
    if wanted.label is not None:
        types[names[wanted.label]] = pa.dictionary(pa.int32(), pa.string())
    cases = (str.lower, str.upper, str.title)
    gaps = [*(case(gap) for gap in USUAL_GAPS for case in cases), *spelling.missing]

    def parse(block: bytes) -> Part:
        # Without quoting, a block can end at any line. A quoted separator or line end changes a
        # row's number of cells, and Arrow refuses that.
        table = csv.read_csv(
            pa.BufferReader(block),
            csv.ReadOptions(use_threads=False, column_names=names, block_size=len(block) + 1),
            csv.ParseOptions(delimiter=separator, quote_char=False, ignore_empty_lines=width > 1),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=gaps,
                decimal_point=mark,
            ),
        )
        part = _part(table.columns, wanted)
        labels = part.labels and Texts([*map(_unquoted, part.labels.distinct)], part.labels.indices)
        blank = np.flatnonzero(np.isnan(part.numbers[:, 0]))
        blank = blank[np.isnan(part.numbers[blank]).all(axis=1)]
        if any(not labels or not labels.distinct[labels.indices[at]].strip() for at in blank):
            raise NotPlain  # it may be a row of bare separators
        return part._replace(labels=labels)

    if any(b"\r" in file.readline(_LONGEST_LINE)[:-2] for _ in range(skip)):
        raise NotPlain
    size = int(wanted.rows * min(row_bytes, 25 * len(wanted.numeric) + 25))
    with _giving_up():
        yield from ahead(parse, _blocks(file, size), 1 if size > 1 << 25 else thread_count())


def parquet_parts(path: Path, wanted: Wanted) -> Iterator[Part]:
    """The rows of a Parquet file whose wanted columns are numbers, and plain labels."""
    from pyarrow.parquet import ParquetFile

    with _giving_up(), pa.OSFile(str(path)) as stream:
        footer = ParquetFile(stream)
        schema, total = footer.schema_arrow, footer.metadata.num_rows
        numbers = [schema.field(at) for at in wanted.numeric]
        label = [] if wanted.label is None else [schema.field(wanted.label)]
        if not all(_is_number(each.type) for each in numbers) or not all(
            is_text(each.type) or _is_number(each.type, pa.float64()) or each.type == pa.bool_()
            for each in label
        ):
            raise NotPlain
        names = [each.name for each in numbers + label]
        batches = ParquetFile(
            stream,
            metadata=footer.metadata,
            read_dictionary=[each.name for each in label if is_text(each.type)],
            pre_buffer=False,
            buffer_size=1 << 16,
        ).iter_batches(wanted.rows, columns=names, use_threads=False)

        def read(_: None) -> Part | None:
            batch = next(batches, None)
            if batch is None:
                return None
            return _part(pa.Table.from_batches([batch]).select(names).columns, wanted)

        done = 0
        for part in takewhile(bool, ahead(read, repeat(None), 1)):
            assert part is not None
            done += len(part.numbers)
            yield part._replace(share=done / max(total, 1))


def _is_number(kind: pa.DataType, *floats: pa.DataType) -> bool:
    """Whether a type is an integer, or one of the `floats`: by default of 32 or 64 bits."""
    return pa.types.is_integer(kind) or kind in (floats or (pa.float32(), pa.float64()))


def is_text(kind: pa.DataType) -> bool:
    """Whether a type is text, or a dictionary of texts."""
    return value_type(kind) in (pa.string(), pa.large_string(), pa.string_view())


def value_type(kind: pa.DataType) -> pa.DataType:
    """The type of a column's values, also where a dictionary codes them."""
    return kind.value_type if pa.types.is_dictionary(kind) else kind


@contextmanager
def _giving_up() -> Iterator[None]:
    try:
        yield
    except (ValueError, NotImplementedError) as error:
        raise NotPlain from error


def _part(columns: list[pa.ChunkedArray], wanted: Wanted) -> Part:
    rows, width = len(columns[0]), len(wanted.numeric)
    if not rows:
        return Part(np.empty((0, width)), None, np.ones(0, bool), 0.0)
    labels = None if wanted.label is None else texts(columns[width])
    return Part(matrix(columns[:width], rows, width), labels, np.ones(rows, bool), 0.0)


def _blocks(file: BinaryIO, size: int) -> Iterator[bytes]:
    while block := file.read(size):
        rest = file.readline(_LONGEST_LINE)
        if len(rest) == _LONGEST_LINE:
            raise NotPlain
        yield block + rest


def _unquoted(text: str) -> str:
    if '"' not in text:
        return text
    if found := _QUOTED.fullmatch(text):
        return found[1]
    raise NotPlain

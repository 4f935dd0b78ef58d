"""Parquet and Feather files as sources. Their columns of text are read as a CSV file's are."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import partial
from itertools import repeat, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from quadric.errors import InputError
from quadric.tables.ahead import ahead
from quadric.tables.arrays import coded_array, matrix, number_array, spelled, text_array, values
from quadric.tables.options import Options
from quadric.tables.sources import SAMPLE_CELLS, SAMPLE_ROWS, Part, Source, part_rows
from quadric.text import quoted, tidy

_TEXT = (pa.string(), pa.large_string(), pa.string_view())
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


class ColumnarSource(Source):
    """A file of typed columns, with `constants` that its folders' names give.

    A column `v` of equally long lists of numbers counts as the columns `v[0]`, `v[1]` and so on.
    """

    def __init__(self, name: str, path: Path, options: Options, constants: Mapping[str, str]):
        self.name, self.size, self._path = name, path.stat().st_size, path
        schema = self._schema()
        self._constants = {key: text for key, text in constants.items() if key not in schema.names}
        rows = max(30, min(SAMPLE_ROWS, SAMPLE_CELLS // max(len(schema), 1)))
        with closing(self._batches(None, [], rows)) as batches:
            empty = pa.record_batch([pa.nulls(0, kind) for kind in schema.types], schema=schema)
            top = self._with_constants(next((each for each, _ in batches if len(each)), empty))
        self._stored, self._lengths = top.schema.names, [*map(_list_length, top.columns)]
        self._columns = [
            (at, item) for at, length in enumerate(self._lengths) for item in range(length or 1)
        ]
        self.header = [
            tidy(self._stored[at]) + f"[{item}]" * bool(self._lengths[at])
            for at, item in self._columns
        ]
        top = top.slice(0, max(30, SAMPLE_CELLS // max(len(self.header), 1)))
        columns = self._split(dict(enumerate(top.columns)), range(len(self.header)), 0)
        self._describe(columns, options)
        categories = {at for at, kind in enumerate(schema.types) if pa.types.is_dictionary(kind)}
        self.declared = {i for i, (at, _) in enumerate(self._columns) if at in categories}

    def _describe(self, columns: list[pa.Array], options: Options) -> None:
        self.types = [_value_type(column.type) for column in columns]
        cells = [[*map(tidy, spelled(column))] for column in columns]
        self.sample = [list(row) for row in zip(*cells, strict=True)]
        written = (each for each, kind in zip(cells, self.types, strict=True) if kind in _TEXT)
        self._spelling = options.spelling.as_in(written, separator=",")

    @abstractmethod
    def _schema(self) -> pa.Schema:
        """The stored columns."""

    @abstractmethod
    def _batches(self, names: list[str] | None, coded: list[str], rows: int) -> Any:
        """A generator of the columns `names`, or all, in batches, each with the share so far.

        Those that are `coded` are better delivered as dictionaries.
        """

    def _parts(self, numeric: list[int], others: list[int]) -> Iterator[Part]:
        parts = self._read(numeric, others)
        return filter(None, takewhile(bool, ahead(lambda _: next(parts, None), repeat(None), 1)))

    def _read(self, numeric: list[int], others: list[int]) -> Iterator[Part]:
        wanted, done = numeric + others, 0
        names = {at: self._stored[at] for at, _ in map(self._columns.__getitem__, wanted)}
        stored = [name for name in names.values() if name not in self._constants]
        coded = {self._stored[self._columns[at][0]] for at in others if self.types[at] in _TEXT}
        rows = part_rows(sum(self._lengths[at] or 1 for at in names))
        for batch, share in self._batches(stored, [*coded.intersection(stored)], rows):
            arrays = self._with_constants(batch).select([*names.values()]).columns
            columns = self._split(dict(zip(names, arrays, strict=True)), wanted, done)
            numbers = matrix([*map(self._numbers, columns[: len(numeric)])], len(batch))
            locate = partial(self._locate, dict(zip(wanted, columns, strict=True)), done)
            if len(batch):
                cells = [_takeable(column) for column in columns[len(numeric) :]]
                yield Part(numbers, cells, np.ones(len(batch), bool), share, locate)
            done += len(batch)

    def _with_constants(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        for name, text in self._constants.items():
            batch = batch.append_column(name, coded_array(np.zeros(len(batch)), text_array([text])))
        return batch

    def _split(self, stored: Mapping[int, pa.Array], wanted: Any, first: int) -> list[pa.Array]:
        """The `wanted` columns, out of stored ones that may hold lists and start at row `first`."""
        items = {at: self._items(at, stored[at], first) for at in stored if self._lengths[at]}
        return [
            number_array(items[at][item]) if at in items else stored[at]
            for at, item in map(self._columns.__getitem__, wanted)
        ]

    def _items(self, at: int, lists: pa.Array, first: int) -> np.ndarray:
        """A column of lists as items × rows. A list that is null or empty is all gaps."""
        lengths, length = values(lists.value_lengths(), 0), self._lengths[at]
        if (odd := np.flatnonzero((lengths != length) & (lengths > 0))).size:
            raise InputError(
                f"{self.name}, row {first + odd[0] + 1}: the list in column "
                f"{quoted(self._stored[at])} has {lengths[odd[0]]} numbers, not {length}.\n"
                "Make the lists equally long, or leave the column out with --ignore."
            )
        items = np.full((length, len(lists)), np.nan)
        items[:, lengths > 0] = self._numbers(lists.flatten()).reshape(-1, length).T
        return items

    def _numbers(self, column: pa.Array) -> np.ndarray:
        kind = column.type
        if pa.types.is_integer(kind) or kind in (pa.float32(), pa.float64()):
            return values(column)
        if kind in (pa.bool_(), pa.float16(), pa.null()):
            return values(column.cast(pa.float64()))
        if pa.types.is_decimal(kind):  # whose own cast is not to the nearest float
            return values(column.cast(pa.string()).cast(pa.float64()))
        cells = column.cast(pa.string()) if kind in _TEXT else text_array(spelled(column))
        return self._spelling.numbers([cells], len(cells))[:, 0]

    def _locate(self, columns: dict[int, Any], first: int, row: int, at: int) -> tuple[str, str]:
        return f"{self.name}, row {first + row + 1}", tidy(*spelled(columns[at].slice(row, 1)))


class ParquetSource(ColumnarSource):
    """A Parquet file."""

    def _schema(self) -> pa.Schema:
        from pyarrow.parquet import ParquetFile

        with pa.OSFile(str(self._path)) as stream:
            return ParquetFile(stream).schema_arrow

    def _batches(self, names: list[str] | None, coded: list[str], rows: int) -> Any:
        from pyarrow.parquet import ParquetFile

        with pa.OSFile(str(self._path)) as stream:
            footer, done = ParquetFile(stream).metadata, 0
            file = ParquetFile(
                stream,
                metadata=footer,
                read_dictionary=_not_delta_encoded(footer, coded),
                pre_buffer=False,
                buffer_size=1 << 16,
            )
            for batch in file.iter_batches(rows, columns=names, use_threads=False):
                done += len(batch)
                yield batch, done / max(footer.num_rows, 1)


class FeatherSource(ColumnarSource):
    """A file in Arrow's own format, or a saved stream of it."""

    def _schema(self) -> pa.Schema:
        with pa.OSFile(str(self._path)) as stream:
            return _open_feather(stream)[0]

    def _batches(self, names: list[str] | None, coded: list[str], rows: int) -> Any:
        with pa.OSFile(str(self._path)) as stream:
            for batch, share in _open_feather(stream)[1]:
                for start in range(0, len(batch), rows):
                    some = batch.slice(start, rows)
                    yield some if names is None else some.select(names), share


def _open_feather(stream: Any) -> tuple[pa.Schema, Iterator[tuple[pa.RecordBatch, float]]]:
    if stream.read_at(6, 0) != b"ARROW1":
        stream.seek(0)
        reader = pa.ipc.open_stream(stream)
        return reader.schema, ((batch, stream.tell() / stream.size()) for batch in reader)
    file = pa.ipc.open_file(stream)
    count = file.num_record_batches
    return file.schema, ((file.get_batch(at), (at + 1) / count) for at in range(count))


def _not_delta_encoded(footer: Any, names: list[str]) -> list[str]:
    """Those of a Parquet file's columns that Arrow can read as dictionaries."""
    places = [at for at in range(footer.num_columns) if footer.schema.column(at).path in names]
    groups = map(footer.row_group, range(footer.num_row_groups))
    chunks = (group.column(at) for group in groups for at in places)
    delta = {each.path_in_schema for each in chunks if "DELTA" in "".join(each.encodings)}
    return [name for name in names if name not in delta]


def _list_length(column: pa.Array) -> int:
    """The one length of a column's lists of numbers, or 0 for any other column."""
    kind = column.type.value_type if isinstance(column.type, _LISTS) else pa.null()
    if not (pa.types.is_floating(kind) or pa.types.is_integer(kind)):
        return 0
    lengths = {*column.value_lengths().to_pylist()} - {None, 0}
    return lengths.pop() if len(lengths) == 1 else 0


def _value_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _takeable(column: pa.Array) -> pa.Array:
    """Few of Arrow's functions take views of text, which polars writes."""
    plain = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}
    if (kind := plain.get(_value_type(column.type))) is None:
        return column
    if pa.types.is_dictionary(column.type):
        return pa.DictionaryArray.from_arrays(column.indices, column.dictionary.cast(kind))
    return column.cast(kind)

"""Separated text as a source: its separator, its header and its rows."""

import codecs
import gzip
import re
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import median_high
from typing import Any

import numpy as np
import pyarrow as pa

from quadric.errors import InputError
from quadric.tables.ahead import ahead, thread_count
from quadric.tables.arrays import flags, matrix, values
from quadric.tables.blocks import Block, blocks, line_ends
from quadric.tables.header import header_row, is_split_wrongly, widened
from quadric.tables.sources import SAMPLE_CELLS, SAMPLE_ROWS, Options, Part, Source, part_rows
from quadric.text import quoted, tidy

_CODED_TEXT = pa.dictionary(pa.int32(), pa.string())
_FEWEST_TOP_LINES = 30


class CsvSource(Source):
    """Separated text, perhaps gzipped."""

    def __init__(self, name: str, path: Path, options: Options) -> None:
        self.name, self.size = name, path.stat().st_size
        self._path, self._encoding, self._share = path, options.encoding, 0.0
        head = b""
        for chunk in self._chunks(1 << 16):
            head += chunk
            if line_ends(head) > _FEWEST_TOP_LINES:
                break
        self._separator = options.separator or _likely_separator(head)
        text, records = self._top(len(head) + 1)
        top = [[tidy(cell) for cell in cells] for _, cells in records]
        header = header_row(top, options.wanted)
        if header is None:
            raise InputError(f"{name}: the file is empty.")
        rows = [row for row in top[header + 1 :] if any(row)]
        self.header = widened(top[header], rows)
        width = len(self.header)
        self.sample = [(row + [""] * width)[:width] for row in rows]
        self._spelling = options.spelling.as_in(chain.from_iterable(rows), self._separator)
        self._row_bytes = sum(len(",".join(row)) + 1 for row in rows) / len(rows) if rows else 1.0
        lines = text.splitlines(keepends=True)
        self._first_line = records[header + 1][0] if rows else len(lines) + 1
        self._first_byte = sum(map(len, lines[: self._first_line - 1]))
        if options.separator is None and is_split_wrongly(self.header, rows):
            raise InputError(
                f"{name}: it is unclear whether {quoted(self._separator)} separates the cells.\n"
                "Give the separator with --separator."
            )

    def _chunks(self, size: int, skip: int = 0) -> Iterator[bytes]:
        """The text in UTF-8, without a byte-order mark and the `skip` bytes after it."""
        unpack: Any = gzip.open if self._path.suffix.lower() == ".gz" else nullcontext
        with self._path.open("rb") as raw, unpack(raw) as file:
            chunks: Iterator[bytes] = iter(partial(file.read, max(size, 8)), b"")
            if self._encoding:
                chunks = map(str.encode, codecs.iterdecode(chunks, self._encoding))
            for chunk in chain([next(chunks, b"").removeprefix(codecs.BOM_UTF8)], chunks):
                self._share = raw.tell() / self.size
                yield chunk[skip:]
                skip = max(0, skip - len(chunk))

    def _top(self, size: int) -> tuple[bytes, list[tuple[int, list[str]]]]:
        """Some text from the start, and the first of its `Block.records`."""
        text, records, cells = b"", [], 0
        for block in blocks(self.name, self._chunks(size), self._separator):
            text += block.text
            for record in block.records:
                records.append(record)
                cells += len(record[1])
                if len(records) >= (SAMPLE_ROWS if cells < SAMPLE_CELLS else _FEWEST_TOP_LINES):
                    return text, records
        return text, records

    def _parts(self, numeric: list[int], others: list[int]) -> Iterator[Part]:
        width = len(numeric) + len(others)
        size = int(part_rows(width) * min(self._row_bytes, 8 * width))
        chunks = self._chunks(size, self._first_byte)
        cut = blocks(self.name, chunks, self._separator, self._first_line)
        parts = ahead(
            lambda each: self._part(*each, numeric, others),
            ((block, self._share) for block in cut),
            1 if size > 1 << 25 else thread_count(),
        )
        return (part for part in parts if len(part.filled))

    def _part(self, block: Block, share: float, numeric: list[int], others: list[int]) -> Part:
        d, coded = len(numeric), dict.fromkeys(others, _CODED_TEXT)
        plain = {"null_values": self._spelling.gaps, "decimal_point": self._spelling.mark}
        try:
            types = dict.fromkeys(numeric, pa.float64()) | coded
            columns = block.parse(len(self.header), types, None, **plain)
            numbers = matrix([values(column) for column in columns[:d]], len(columns[0]))
        except pa.ArrowInvalid:  # A cell is no plain number, or a row is ragged.
            columns = self._parse_carefully(block, dict.fromkeys(numeric, pa.string()) | coded)
            numbers = self._spelling.numbers(columns[:d], len(columns[0]))
        filled = self._filled(block, numbers) if d else np.ones(len(numbers), bool)
        return Part(numbers, columns[d:], filled, share, partial(self._locate, block))

    def _parse_carefully(self, block: Block, types: dict[int, pa.DataType]) -> list[pa.Array]:
        """Pass over ragged rows with nothing in them, and name any other fault."""
        ragged: list[Any] = []
        columns = block.parse(len(self.header), types, ragged)
        if any(row.text.replace(self._separator, "").strip() for row in ragged):
            for line, cells in block.records:
                if len(cells) != len(self.header) and any(map(tidy, cells)):
                    more_or_fewer = "more" if len(cells) > len(self.header) else "fewer"
                    raise InputError(
                        f"{self._place(line)}: the row has {more_or_fewer} cells than the "
                        f"header's {len(self.header)}.\n"
                        "Fix or remove the row, or give the right separator with --separator."
                    )
        return columns

    def _filled(self, block: Block, numbers: np.ndarray) -> np.ndarray:
        """Which rows have something in a cell, be it only "NA" or in an unused column."""
        width, gaps = len(self.header), np.isnan(numbers[:, 0])
        if not gaps.any() or not np.isnan(numbers[gaps]).all(axis=1).any():
            return np.ones(len(numbers), bool)
        from pyarrow.compute import match_substring_regex

        # In a file of one column, a pair of quotes is how a gap is written.
        nulls = {"strings_can_be_null": True, "quoted_strings_can_be_null": width > 1}
        types = dict.fromkeys(range(width), pa.string())
        cells = pa.concat_arrays(block.parse(width, types, [], null_values=[""], **nulls))
        return flags(match_substring_regex(cells, r"^$|\S")).reshape(width, -1).max(axis=0)

    def _locate(self, block: Block, row: int, column: int) -> tuple[str, str]:
        line, cells = [each for each in block.records if len(each[1]) == len(self.header)][row]
        return self._place(line), tidy(cells[column])

    def _place(self, line: int) -> str:
        return f"{self.name}, line {line}"


class SheetSource(CsvSource):
    """A sheet's copy as text, in which places are still rows of the sheet."""

    def _place(self, line: int) -> str:
        cut = blocks(self.name, self._chunks(1 << 20), self._separator)
        return f"{self.name}, row {sum(at <= line for each in cut for at, _ in each.records)}"


def _likely_separator(head: bytes) -> str:
    """The commonest mark in the first line that is no short title.

    The rows below have no say, or their decimal commas would outvote the header.
    """
    lines = re.sub(rb'"(?<![^,;|\s]")[^"]*"', b"quoted", head).splitlines()[:_FEWEST_TOP_LINES]
    counts = [[line.count(mark) for mark in b",\t;|"] for line in lines]
    usual = median_high([sum(each) for each in counts if any(each)] or [0])
    return ",\t;|"[np.argmax(next((each for each in counts if 3 * sum(each) > usual), 0))]

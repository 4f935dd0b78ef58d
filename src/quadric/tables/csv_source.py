"""Separated text as a source."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from quadric.errors import InputError
from quadric.lazy import cached
from quadric.tables import footer
from quadric.tables.ahead import ahead, thread_count
from quadric.tables.arrays import flags, matrix, texts, values
from quadric.tables.blocks import Block, Record, blocks, line_ends, with_last
from quadric.tables.header import find_layout
from quadric.tables.options import Options
from quadric.tables.profile import Profile, Row
from quadric.tables.separator import FEWEST_LINES, check_split, likely_separator
from quadric.tables.sources import SAMPLE_CELLS, SAMPLE_ROWS, Notes, Part, Source, part_rows
from quadric.tables.streams import Stream
from quadric.text import quoted, tidy

_CODED_TEXT = pa.dictionary(pa.int32(), pa.string())
_WIDE = 500  # columns
_TAIL_ROW_BYTES = 200, 10_000  # the least and the most that a row of a footer is expected to take


class CsvSource(Source):
    """Separated text, perhaps compressed."""

    may_have_totals = True

    def __init__(self, name: str, path: Path, options: Options, notes: Notes) -> None:
        self.name, self._notes = name, notes
        self._stream = Stream(name, path, options.encoding)
        self.size, head = self._stream.size, self._head()
        self._separator = options.separator or likely_separator(name, head)
        text, records, whole = self._top(len(head) + 1)
        top = [_tidied(cells) for _, cells in records]
        self.header, self.has_header, units, first = find_layout(name, top, options)
        self.types = [pa.string()] * len(self.header)
        self._take_sample([row for row in top[first:] if any(row)], whole)
        self._spelling = options.spelling.as_in(zip(*self.sample, strict=True), self._separator)
        self._gaps = self._plain_gaps()

        lines = text.splitlines(keepends=True)
        self._first_line = records[first].line if first < len(records) else len(lines) + 1
        self._first_byte = sum(map(len, lines[: self._first_line - 1]))
        if options.separator is None:
            check_split(name, self._separator, self.header, self.sample)
        for at in units:
            self._leave_out(records[at], "units or types")
        if not self.has_header and options.header is None and not options.wanted:
            notes.add(f"{name}: the first row is data, so the columns are column1 and so on.")

    def _head(self) -> bytes:
        """At least the first few lines."""
        head, lines = [], 0
        for chunk in self._stream.chunks(1 << 16):
            head.append(chunk)
            if (lines := lines + line_ends(chunk)) > FEWEST_LINES:
                break
        return b"".join(head)

    def _top(self, size: int) -> tuple[bytes, list[Record], bool]:
        """Some text from the start, the first of its rows, and whether those are all."""
        records: list[Record] = []
        text, cells = b"", 0
        for block in blocks(self.name, self._stream.chunks(size), self._separator):
            text += block.text
            for record in block.records:
                if len(records) >= (SAMPLE_ROWS if cells < SAMPLE_CELLS else FEWEST_LINES):
                    return text, records, False
                records.append(record)
                cells += len(record.cells)
        return text, records, True

    def _take_sample(self, rows: list[list[str]], whole: bool) -> None:
        width = len(self.header)
        self._profile = Profile(rows, width)
        if whole:
            rows = rows[: len(rows) - footer.footer_rows(reversed(rows), self._profile)]
        self.sample = [(row + [""] * width)[:width] for row in rows]
        self._row_bytes = sum(len(",".join(row)) + 1 for row in rows) / len(rows) if rows else 1.0
        self._profile.rows = ()  # there may be thousands of files

    def _leave_out(self, record: Record, what: str) -> None:
        text = quoted(" ".join(filter(None, map(tidy, record.cells))), most=40)
        self._notes.add(f"{self._place(record.line)}: left out {text}, as {what}.")

    def _parts(self, numeric: list[int], others: list[int]) -> Iterator[Part]:
        width = len(numeric) + len(others)
        row_bytes = min(self._row_bytes, 25 * width)
        size = int(part_rows(width, cost=row_bytes / (8 * width)) * row_bytes)
        chunks = self._stream.chunks(size, self._first_byte)
        cut = blocks(self.name, chunks, self._separator, self._first_line)
        tail = int(footer.MOST_ROWS * np.clip(self._row_bytes, *_TAIL_ROW_BYTES))
        parts = ahead(
            lambda each: self._part(*each, numeric, others),
            ((each, self._stream.share) for each in with_last(cut, tail, self._above_footer)),
            1 if size > 1 << 25 else thread_count(),
        )
        return (part for part in parts if len(part.filled))

    def _above_footer(self, block: Block) -> Block:
        rows: Iterator[Row] = (_tidied(record.cells) for _, record in block.backwards())
        found = [*islice(block.backwards(), footer.footer_rows(rows, self._profile))]
        for _, record in reversed(found):
            self._leave_out(record, "a footer or totals")
        return block.before(found[-1][0]) if found else block

    def _plain_gaps(self) -> list[str]:
        """The gaps that a plain reading knows. Arrow spends a kilobyte on each, for each column."""
        if len(self.header) < _WIDE:
            return self._spelling.gaps
        return ["", *{*self._spelling.gaps}.intersection(chain.from_iterable(self.sample))]

    def _part(self, block: Block, share: float, numeric: list[int], others: list[int]) -> Part:
        d, coded = len(numeric), dict.fromkeys(others, _CODED_TEXT)
        plain = {"null_values": self._gaps, "decimal_point": self._spelling.mark}
        try:
            types = dict.fromkeys(numeric, pa.float64()) | coded
            columns = block.parse(len(self.header), types, None, **plain)
            numbers = matrix([values(column) for column in columns[:d]], len(columns[0]))
        except pa.ArrowInvalid:  # A cell is no plain number, or a row is ragged.
            columns = self._parse_carefully(block, dict.fromkeys(numeric, pa.string()) | coded)
            numbers = self._spelling.numbers(columns[:d], len(columns[0]))
        suspect = _has_row_of_gaps(numbers, columns[d:])
        filled = self._filled(block) if suspect else np.ones(len(numbers), bool)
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

    def _filled(self, block: Block) -> np.ndarray:
        """Which rows have something in a cell, be it only "NA" or in an unused column."""
        from pyarrow.compute import match_substring_regex

        width = len(self.header)
        # In a file of one column, a pair of quotes is how a gap is written.
        nulls = {"strings_can_be_null": True, "quoted_strings_can_be_null": width > 1}
        types = dict.fromkeys(range(width), pa.string())
        cells = pa.concat_arrays(block.parse(width, types, [], null_values=[""], **nulls))
        return flags(match_substring_regex(cells, r"^$|\S")).reshape(width, -1).max(axis=0)

    def _locate(self, block: Block, row: int, column: int) -> tuple[str, str]:
        line, cells = [each for each in block.records if len(each.cells) == len(self.header)][row]
        return self._place(line), tidy(cells[column])

    def _place(self, line: int) -> str:
        return f"{self.name}, line {line}"


class SheetSource(CsvSource):
    """A sheet's copy as text. `uncomputed` has a formula without a value, for some columns."""

    uncomputed: Mapping[int, str] = {}

    def _parts(self, numeric: list[int], others: list[int]) -> Iterator[Part]:
        if cell := next(filter(None, map(self.uncomputed.get, numeric + others)), None):
            raise InputError(
                f"{self.name}, cell {cell}: the formula's value is not stored in the file.\n"
                "Open the file in a spreadsheet program, and save it."
            )
        return super()._parts(numeric, others)

    def _place(self, line: int) -> str:
        return f"{self.name}, row {np.searchsorted(self._row_lines, line) + 1}"

    @cached
    def _row_lines(self) -> list[int]:
        cut = blocks(self.name, self._stream.chunks(1 << 20), self._separator)
        return [record.line for block in cut for record in block.records]


def _tidied(cells: list[str]) -> list[str]:
    """One look at the whole row shows that most rows are tidy already."""
    text = "".join(cells)
    plain = text.isascii() and text.isprintable() and " " not in text
    return cells if plain else [*map(tidy, cells)]


def _has_row_of_gaps(numbers: np.ndarray, others: list[pa.Array]) -> bool:
    rows = np.flatnonzero(np.isnan(numbers[:, :1]).all(axis=1))
    rows = rows[np.isnan(numbers[rows]).all(axis=1)]
    for column in others:
        if len(rows):
            distinct, indices = texts(column)
            rows = rows[np.array([not text.strip() for text in distinct])[indices[rows]]]
    return len(rows) > 0

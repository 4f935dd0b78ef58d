"""Separated text in blocks of whole rows, which Arrow can parse side by side in threads."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

from quadric.errors import InputError
from quadric.lazy import cached

_LONGEST_ROW = 1 << 26  # bytes
_QUOTE, _SPACE = b'" '
_QUOTED = rb'"(?:[^"]++|"")*+"'
# Arrow builds a table of each kind of spelling for each column, whether it is used or not.
_NO_SPELLINGS: dict[str, Any] = {"null_values": [], "true_values": [], "false_values": []}


class Record(NamedTuple):
    """A row as it was typed, and the line on which it starts."""

    line: int
    cells: list[str]


@dataclass(frozen=True, eq=False)
class Block:
    """Whole rows of UTF-8 text, which start on `line` of the file `name`."""

    name: str
    text: bytes | bytearray
    separator: str
    line: int

    def parse(
        self, width: int, types: Mapping[int, Any], ragged: list[Any] | None, **conversion: Any
    ) -> list[pa.Array]:
        """Some of `width` columns. Rows of another width go to `ragged`, or else are an error.

        Blank lines count as rows only where there is one column.
        """
        if ragged is not None:
            self.text.decode()  # or Arrow would print its own failure to decode a ragged row
        text, names = self._unpadded, [*map(str, range(width))]
        named = {names[column]: kind for column, kind in types.items()}
        conversion = _NO_SPELLINGS | conversion
        table = csv.read_csv(
            pa.BufferReader(pa.py_buffer(text)),
            csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=self.separator,
                ignore_empty_lines=width > 1,
                invalid_row_handler=None if ragged is None else partial(_set_aside, ragged),
            ),
            csv.ConvertOptions(column_types=named, include_columns=list(named), **conversion),
        )
        if b'"' in text and len(table) + len(ragged or ()) < self.lines:
            self._check_quotes()
        return [each.chunk(0) if each.num_chunks == 1 else each.combine_chunks() for each in table]

    @cached
    def lines(self) -> int:
        """How many lines end in it."""
        return line_ends(self.text)

    @cached
    def records(self) -> list[Record]:
        """Every row, however many cells it has. A blank line has one."""
        ragged: list[Any] = []
        single = deque(self._column(ragged))
        widths, cells = {row.number: row.actual_columns for row in ragged}, self._cells_of(ragged)
        records, line = [], self.line
        for number in range(1, len(single) + len(ragged) + 1):
            row = [*islice(cells, widths[number])] if number in widths else [single.popleft()]
            records.append(Record(line, row))
            line += len(f"{','.join(row)}.".encode().splitlines())
        return records

    def backwards(self) -> Iterator[tuple[int, Record]]:
        """The rows that have something in them, from the last one up, each with its offset."""
        end, blank = len(self.text), f' \t\r\n"{self.separator}'.encode()
        while before := len(self.text[:end].rstrip(blank)):
            start = _last_row_end(self.text, before, self.separator)
            line = self.line + line_ends(self.text[:start])
            record, end = replace(self, text=self.text[start:end], line=line).records[0], start
            if any(map(str.strip, record.cells)):
                yield start, record

    def before(self, end: int) -> "Block":
        """The rows before an offset."""
        return replace(self, text=self.text[:end] or b"\n")

    def _column(self, ragged: list[Any]) -> list[str]:
        return self.parse(1, {0: pa.string()}, ragged)[0].to_pylist()

    def _cells_of(self, rows: list[Any]) -> Iterator[str]:
        """With separators and line ends exchanged, the cells of any rows are one column."""
        swap = str.maketrans(f"{self.separator}\n", f"\n{self.separator}")
        exchanged = "".join(f"{row.text.translate(swap)}\n" for row in rows) + "\n"
        cells = replace(self, text=exchanged.encode())._column([])
        if '"' not in exchanged:  # only a quoted cell can hold either
            return iter(cells)
        return (cell.translate(swap) for cell in cells)

    @cached
    def _unpadded(self) -> bytes | bytearray:
        """The text without spaces before opening quotes, which Arrow would take for cells' own."""
        if self.separator == " ":
            return _single_spaced(self.text)
        if b'"' not in self.text or b" " not in self.text or b' "' not in self.text:
            return self.text
        mark = re.escape(self.separator.encode())
        return re.sub(rb"(?<![^%s\r\n]) *+(%s)" % (mark, _QUOTED), rb"\1", self.text)

    def _check_quotes(self) -> None:
        """A quote that was left open would swallow the rows up to the next one."""
        within_cell = rb"[^%s\r\n]" % re.escape(self.separator.encode())
        ended = rb"(?!%b%b)" % (b"" if self.separator == " " else b" *+", within_cell)
        proper = rb'[^"]++|(?<=%b)"|%b%b|"[^"\n]*+"' % (within_cell, _QUOTED, ended)
        if rest := re.sub(rb"\A(?:%b)*+" % proper, b"", self._unpadded):
            raise _unclosed(self.name, self.line + self.lines - line_ends(rest))


def blocks(name: str, chunks: Iterable[bytes], separator: str, line: int = 1) -> Iterator[Block]:
    """Text that comes in `chunks`, cut again where rows end."""
    text = bytearray()
    for chunk in chunks:
        text += chunk
        if end := _last_row_end(text, len(text), separator):
            text, whole = text[end:], text
            del whole[end:]
            block = Block(name, whole, separator, line)
            line += block.lines
            yield block
        elif len(text) > _LONGEST_ROW:
            raise _unclosed(name, line)
    if (quote := _open_quote(text, len(text), separator)) is not None:
        raise _unclosed(name, line + line_ends(text[:quote]))
    if text := text.removesuffix(b"\x1a"):  # with which DOS ends a file
        yield Block(name, text + b"\n", separator, line)


def with_last(cut: Iterable[Block], size: int, edit: Callable[[Block], Block]) -> Iterator[Block]:
    """The blocks, with those that hold the last `size` bytes joined and passed through `edit`."""
    held: deque[Block] = deque()
    for block in cut:
        held.append(block)
        while sum(len(each.text) for each in islice(held, 1, None)) >= size:
            yield held.popleft()
    if held:
        yield edit(replace(held[0], text=b"".join(each.text for each in held)))


def _single_spaced(text: bytes | bytearray) -> bytes:
    """Aligned text with one space between cells, and none at the ends of lines."""
    pieces = re.split(b"(%b)" % _QUOTED, b"\n" + text)
    for at, piece in enumerate(pieces[::2]):
        piece = piece.replace(b"\t", b" ")
        while b"  " in piece:
            piece = piece.replace(b"  ", b" ")
        for end in (b"\n", b"\r"):
            piece = piece.replace(end + b" ", end).replace(b" " + end, end)
        pieces[2 * at] = piece
    return b"".join(pieces)[1:]


def _set_aside(ragged: list[Any], row: Any) -> str:
    ragged.append(row)
    return "skip"


def _last_row_end(text: bytes | bytearray, before: int, separator: str) -> int:
    """Just after the last line end that is outside quotes and `before` that offset, or 0."""
    while True:
        last = min(before, len(text) - 1)  # a final CR may be half of a CRLF
        end = text.rfind(b"\n", 0, before) + 1 or text.rfind(b"\r", 0, last) + 1
        if (quote := _open_quote(text, end, separator)) is None:
            return end
        before = quote


def _open_quote(text: bytes | bytearray, end: int, separator: str) -> int | None:
    """Where the quoted cell starts that is still open at `end`, if there is one.

    An even run of quotes changes nothing. An odd one at the start of a cell opens or closes, and
    anywhere else leaves no cell open, so that the text before it need not be looked at.
    """
    starts, turns = f"{separator}\r\n".encode(), []
    while (last := text.rfind(b'"', 0, end)) >= 0:
        end = last
        while end and text[end - 1] == _QUOTE:
            end -= 1
        if (last - end) % 2:
            continue
        while end and text[end - 1] == _SPACE != starts[0]:
            end -= 1
        if end and text[end - 1] not in starts:
            break
        turns.append(end)
    return turns[0] if len(turns) % 2 else None


def line_ends(text: bytes | bytearray) -> int:
    """How many lines end in `text`."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n"))) or text.count(b"\r")


def _unclosed(name: str, line: int) -> InputError:
    way_out = 'Close it, and write " in it as "".'
    return InputError(f"{name}, line {line}: a quoted cell does not end properly.\n{way_out}")

"""Separated text in blocks of whole rows, which Arrow can parse side by side in threads."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from quadric.errors import InputError
from quadric.lazy import cached

_LONGEST_ROW = 1 << 26  # bytes
_QUOTE, _SPACE = b'" '
_QUOTED = rb'"(?:[^"]++|"")*+"'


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
        if b'"' in text and len(table) + len(ragged or ()) < line_ends(text):
            self._check_quotes()
        return [each.chunk(0) if each.num_chunks == 1 else each.combine_chunks() for each in table]

    @cached
    def records(self) -> list[tuple[int, list[str]]]:
        """Each row's first line and its cells, however many. A blank line has one."""
        ragged: list[Any] = []
        single = deque(self._column(ragged))
        # With separators and line ends exchanged, all the other rows' cells are one column.
        swap = str.maketrans(f"{self.separator}\n", f"\n{self.separator}")
        exchanged = "".join(f"{row.text.translate(swap)}\n" for row in ragged) + "\n"
        cells = iter(replace(self, text=exchanged.encode())._column([]))
        widths, records, line = {row.number: row.actual_columns for row in ragged}, [], self.line
        for number in range(1, len(single) + len(ragged) + 1):
            row = [cell.translate(swap) for cell in islice(cells, widths.get(number, 0))]
            records.append((line, row := row or [single.popleft()]))
            line += len(f"{','.join(row)}.".encode().splitlines())
        return records

    def _column(self, ragged: list[Any]) -> list[str]:
        return self.parse(1, {0: pa.string()}, ragged)[0].to_pylist()

    @cached
    def _unpadded(self) -> bytes | bytearray:
        """The text without spaces before opening quotes, which Arrow would take for cells' own."""
        if b'"' not in self.text or b" " not in self.text or b' "' not in self.text:
            return self.text
        mark = re.escape(self.separator.encode())
        return re.sub(rb"(?<![^%s\r\n]) *+(%s)" % (mark, _QUOTED), rb"\1", self.text)

    def _check_quotes(self) -> None:
        """A quote that was left open would swallow the rows up to the next one."""
        within_cell = rb"[^%s\r\n]" % re.escape(self.separator.encode())
        proper = rb'[^"]++|(?<=%b)"|%b(?! *+%b)|"[^"\n]*+"' % (within_cell, _QUOTED, within_cell)
        if rest := re.sub(rb"\A(?:%b)*+" % proper, b"", self._unpadded):
            raise _unclosed(self.name, self.line + line_ends(self.text) - line_ends(rest))


def blocks(name: str, chunks: Iterable[bytes], separator: str, line: int = 1) -> Iterator[Block]:
    """Text that comes in `chunks`, cut again where rows end."""
    text = bytearray()
    for chunk in chunks:
        text += chunk
        if end := _last_row_end(text, separator):
            text, whole = text[end:], text
            del whole[end:]
            yield Block(name, whole, separator, line)
            line += line_ends(whole)
        elif len(text) > _LONGEST_ROW:
            raise _unclosed(name, line)
    if (quote := _open_quote(text, len(text), separator)) is not None:
        raise _unclosed(name, line + line_ends(text[:quote]))
    if text:
        yield Block(name, text + b"\n", separator, line)


def _set_aside(ragged: list[Any], row: Any) -> str:
    ragged.append(row)
    return "skip"


def _last_row_end(text: bytearray, separator: str) -> int:
    """Just after the last line end that is outside quotes, or 0."""
    before: int | None = len(text)
    while before is not None:
        last = min(before, len(text) - 1)  # a final CR may be half of a CRLF
        end = text.rfind(b"\n", 0, before) + 1 or text.rfind(b"\r", 0, last) + 1
        before = _open_quote(text, end, separator)
    return end


def _open_quote(text: bytearray, end: int, separator: str) -> int | None:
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

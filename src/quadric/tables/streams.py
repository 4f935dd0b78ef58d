"""A text file's bytes: unpacked, in UTF-8, and a chunk at a time."""

import bz2
import codecs
import gzip
import lzma
import re
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from quadric.errors import InputError


class Packing(NamedTuple):
    """A compressed format. In each of them, packed pieces can be joined into one file."""

    unpack: Callable[[Any], Any]  # an open file
    pack: Callable[[Any], Any]  # some bytes


PACKINGS = {
    ".gz": Packing(gzip.open, partial(gzip.compress, compresslevel=6, mtime=0)),
    ".bz2": Packing(bz2.open, bz2.compress),
    ".xz": Packing(lzma.open, lzma.compress),
    ".zst": Packing(
        partial(pa.input_stream, compression="zstd"), partial(pa.compress, codec="zstd")
    ),
}
UNPACKED = Packing(nullcontext, lambda text: text)


class Stream:
    """A file of text. `share` is how much of it the latest reading has taken."""

    def __init__(self, name: str, path: Path, encoding: str | None) -> None:
        self._name, self._path, self._encoding = name, path, encoding
        self.size, self.share = path.stat().st_size, 0.0

    def chunks(self, size: int, skip: int = 0) -> Iterator[bytes]:
        """The text without a byte-order mark and the `skip` bytes after it."""
        packing = PACKINGS.get(self._path.suffix.lower(), UNPACKED)
        with self._path.open("rb") as raw, packing.unpack(raw) as file:
            first = file.read(max(size, 8))
            if not self._encoding and _is_binary(first[:4096]):
                raise InputError(
                    f"{self._name}: this is not a text file.\nIf it is Parquet, Feather, a "
                    "spreadsheet or compressed, give its name that ending. Or else save it as CSV."
                )
            chunks: Iterator[bytes] = chain([first], iter(partial(file.read, size), b""))
            if self._encoding:
                chunks = map(str.encode, codecs.iterdecode(chunks, self._encoding))
            for chunk in chain([next(chunks, b"").removeprefix(codecs.BOM_UTF8)], chunks):
                self.share = raw.tell() / self.size
                yield chunk[skip:]
                skip = max(0, skip - len(chunk))


def _is_binary(start: bytes) -> bool:
    """Whether bytes are text in no encoding. Those of UTF-16 raise as not being UTF-8."""
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return False
    if re.match(rb"\0?([\t-~]\0){6}", start):
        raise UnicodeDecodeError("utf-8", start, 0, 1, "every other byte is zero")
    return len(re.findall(rb"[\0-\x08\x0e-\x19]", start)) > max(2, len(start) / 50)

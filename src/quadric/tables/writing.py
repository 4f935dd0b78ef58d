"""Writing a table a batch at a time, in the format that the ending of its name gives."""

import csv
import io
import re
from collections.abc import Iterable
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
from pyarrow.csv import WriteOptions, write_csv

from quadric.errors import InputError
from quadric.tables.ahead import ahead, thread_count
from quadric.tables.arrays import coded_array, text_array, texts
from quadric.tables.opening import FEATHER, PARQUET, inner_ending
from quadric.tables.streams import PACKINGS, UNPACKED
from quadric.text import printable

_FORMULA = re.compile(r"\s*[=+\-@]")
_HARMLESS = re.compile(r"[+-]+|[+-](\d[\d.,]*|[.,]\d+)([eE][+-]?\d+|%)?")
_OTHER_FORMATS = re.compile(
    r"\.(xls[xmb]?|ods|(nd)?jsonl?|xml|html?|ya?ml|pdf|docx|arff|zip|tar|tgz|7z|rar|lz4|gzip|zstd"
    r"|orc|avro|h5|hdf5|nc|np[yz]|pkl|pickle|mat|rd[sa]|rdata|sav|dta|sas7bdat|db|sqlite|sql)"
)


def check_ending(name: str) -> None:
    """Raise if a name promises a format that cannot be written."""
    path = Path(name)
    ending, packed = inner_ending(path), path.suffix.lower() in PACKINGS
    if _OTHER_FORMATS.fullmatch(ending) or (packed and ending in PARQUET + FEATHER):
        raise InputError(
            f"{printable(name)}: this format cannot be written.\n"
            "End the name with .csv, .tsv, .csv.gz, .parquet or .feather."
        )


def write_table(file: BinaryIO, name: str, batches: Iterable[pa.RecordBatch]) -> None:
    """Write one or more batches to the open `file`, as CSV unless its `name` ends otherwise."""
    check_ending(name)
    batches = iter(batches)
    # A mistake among the first rows should leave no lone header behind.
    first = next(batches)
    path, batches = Path(name), chain([first], batches)
    if path.suffix.lower() in PARQUET + FEATHER:
        from pyarrow.parquet import ParquetWriter

        writer = ParquetWriter if path.suffix.lower() in PARQUET else pa.ipc.new_file
        with closing(writer(file, _decoded(first).schema)) as typed:
            for batch in batches:
                typed.write_batch(_decoded(batch))
        return
    separator = "\t" if inner_ending(path) in (".tsv", ".tab") else ","
    pack = PACKINGS.get(path.suffix.lower(), UNPACKED).pack
    header = io.StringIO()
    names = map(as_text, first.schema.names)
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(names)
    file.write(pack(header.getvalue().encode()))
    for text in ahead(lambda batch: pack(_lines(batch, separator)), batches, thread_count()):
        file.write(text)


def as_text(text: str) -> str:
    """`text` in a form that neither a terminal nor a spreadsheet acts on.

    >>> as_text("=1+1"), as_text("-1")
    ("'=1+1", '-1')
    """
    text = printable(text)
    return f"'{text}" if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text


def _lines(batch: pa.RecordBatch, separator: str) -> pa.Buffer:
    columns, special = [], False
    for column in batch.columns:
        if not (pa.types.is_integer(column.type) or column.type in (pa.float32(), pa.float64())):
            distinct, indices = texts(column)
            safe = [text if text.isalnum() else as_text(text) for text in distinct]
            special |= any(mark in "".join(safe) for mark in ('"', separator))
            column = coded_array(indices, text_array(safe))
        columns.append(column)
    # Arrow quotes every text or none, and bare labels are kinder to `cut` and `grep`.
    style = "needed" if special else "none"
    options = WriteOptions(include_header=False, delimiter=separator, quoting_style=style)
    # Through a buffer, so that a full disk or a closed pipe raises Python's own error.
    text = pa.BufferOutputStream()
    write_csv(pa.record_batch(columns, names=[""] * len(columns)), text, options)
    return text.getvalue()


def _decoded(batch: pa.RecordBatch) -> pa.RecordBatch:
    plain = [c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in batch.columns]
    return pa.record_batch(plain, names=batch.schema.names)

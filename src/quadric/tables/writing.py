"""Predictions as CSV, a batch at a time."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow.csv import WriteOptions, write_csv

from quadric.tables.ahead import ahead, thread_count
from quadric.tables.arrays import number_array, text_array
from quadric.text import printable

_FORMULA = re.compile(r"\s*[=+\-@]")
_HARMLESS = re.compile(r"[+-]+|[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


class CsvWriter:
    """Writes `header` at once, then rows of one label and some numbers, in UTF-8.

    `labels` are the texts that the codes given to `write` index; `remarks` are those of a last
    column, if there is one.
    """

    def __init__(
        self,
        file: BinaryIO,
        header: Sequence[str],
        labels: Sequence[object],
        remarks: Sequence[str] = (),
    ) -> None:
        texts = [as_text(str(text)) for text in (*labels, *remarks)]
        self._file = file
        self._labels = text_array(texts[: len(labels)])
        self._remarks = text_array(texts[len(labels) :])
        # Arrow quotes every text or none, and bare labels are kinder to `cut` and `grep`.
        self._quoting = "needed" if re.search('[",]', "".join(texts)) else "none"
        line = io.StringIO()
        csv.writer(line, lineterminator="\n").writerow(map(as_text, header))
        file.write(line.getvalue().encode())

    def write(self, batches: Iterable[tuple[np.ndarray, ...]]) -> None:
        """Append batches of n codes, n × k numbers and perhaps n codes of remarks.

        A code of -1 or a NaN is an empty cell.
        """
        for text in ahead(lambda batch: self._lines(*batch), batches, thread_count()):
            self._file.write(text)

    def _lines(
        self, codes: np.ndarray, numbers: np.ndarray, remarks: np.ndarray | None = None
    ) -> pa.Buffer:
        columns = [_coded_array(codes, self._labels)]
        columns += [number_array(column, present=~np.isnan(column)) for column in numbers.T]
        if remarks is not None:
            columns.append(_coded_array(remarks, self._remarks))
        batch = pa.RecordBatch.from_arrays(columns, names=[""] * len(columns))
        # Through a buffer, so that a full disk or a closed pipe raises Python's own error.
        text = pa.BufferOutputStream()
        write_csv(batch, text, WriteOptions(include_header=False, quoting_style=self._quoting))
        return text.getvalue()


def as_text(text: str) -> str:
    """`text` in a form that neither a terminal nor a spreadsheet acts on.

    >>> as_text("=1+1"), as_text("-1")
    ("'=1+1", '-1')
    """
    text = printable(text)
    return f"'{text}" if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text


def _coded_array(codes: np.ndarray, texts: pa.Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(number_array(codes.astype(np.int32), codes >= 0), texts)

"""The reading libraries' complaints, as messages that name the place and the cause."""

from __future__ import annotations

import csv
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from quadric.errors import InputError
from quadric.text import printable

NOT_TEXT = "Save it as UTF-8, or name its encoding, such as --encoding cp1252 or utf-16."


@contextmanager
def explaining(name: str) -> Iterator[None]:
    """Turn the libraries' complaints about the file `name` into an `InputError`."""
    try:
        yield
    except UnicodeError as error:
        encoding = getattr(error, "encoding", "readable").upper()
        raise InputError(f"{name}: this is not {encoding} text.\n{NOT_TEXT}") from error
    except csv.Error as error:
        raise InputError(f"{name}: {error}.\nLook for a quote that is never closed.") from error
    except (InputError, MemoryError):
        raise
    except Exception as error:
        import duckdb

        if isinstance(error, duckdb.InterruptException):
            raise KeyboardInterrupt from error
        if not isinstance(
            error, duckdb.Error | pa.ArrowException | OSError | EOFError | zlib.error
        ):
            raise
        cause = getattr(error, "strerror", None) or str(error)
        raise InputError(_complaint(name, cause)) from error


def _complaint(name: str, message: str) -> str:
    line = re.search(r"CSV Error on Line: (\d+)", message)
    place = f"{name}, line {line[1]}" if line else name
    if counts := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
        more_or_fewer = "more" if int(counts[2]) > int(counts[1]) else "fewer"
        return (
            f"{place}: the row has {more_or_fewer} cells than the header's {counts[1]}.\n"
            "Fix or remove the row, or give the right separator with --separator."
        )
    if "unterminated quote" in message:
        return f'{place}: a quoted cell does not end properly.\nClose it, and write " in it as "".'
    if "Invalid unicode" in message:
        return f"{place}: this is not UTF-8 text.\n{NOT_TEXT}"
    if "state machine reached an invalid state" in message:
        return f'{place}: there is a stray quote.\nQuote the whole cell, and write " in it as "".'
    cause = re.sub(r"^[\w ]+ Error: ", "", message.partition("\n")[0])
    return f"{place}: the file cannot be read: {printable(cause).rstrip('.')}."

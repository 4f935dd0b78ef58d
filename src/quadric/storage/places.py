"""Where a model file is kept: at a path, or in a stream that the caller has opened."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, TypeGuard

from quadric.atomic import AnyPath, replacing
from quadric.errors import InputError

Place = AnyPath | IO[bytes]


def name_of(place: Place) -> str:
    """What messages call it."""
    name = place if _is_path(place) else getattr(place, "name", None)
    return os.fsdecode(name) if _is_path(name) else "The stream"


@contextmanager
def reading(place: Place) -> Iterator[IO[bytes]]:
    """The model's bytes, in a file that can seek: a zip archive is read from its end."""
    if _is_path(place):
        with open(place, "rb") as file:
            yield file if file.seekable() else io.BytesIO(file.read())
    elif content := _binary(place, "read", "rb").read():
        yield io.BytesIO(content)
    else:
        raise InputError(f"{name_of(place)} is at its end. After saving to it, call seek(0).")


@contextmanager
def writing(place: Place) -> Iterator[IO[bytes]]:
    """A file whose bytes reach the place only if the block ends without an exception."""
    if _is_path(place):
        with replacing(place) as file:
            yield file
        return
    stream = _binary(place, "write", "wb")
    yield (whole := io.BytesIO())
    rest = whole.getvalue()
    # An unbuffered stream may take only a part, and says how much.
    while (taken := stream.write(rest)) and taken < len(rest):
        rest = rest[taken:]


def _is_path(place: object) -> TypeGuard[AnyPath]:
    # Some open files, such as fsspec's local ones, are also path-like.
    return isinstance(place, str | os.PathLike) and not isinstance(place, io.IOBase)


def _binary(stream: Any, method: str, mode: str) -> IO[bytes]:
    """`stream`, if it has that method and is not for text."""
    if not hasattr(stream, method):
        raise InputError(
            f"A {type(stream).__name__} object is neither a path nor a file open to {method}. "
            "For a model file in memory, use io.BytesIO."
        )
    if hasattr(stream, "encoding"):
        raise InputError(
            f"A model file is binary, but this {type(stream).__name__} is for text. "
            f'Open it with mode "{mode}", or use io.BytesIO.'
        )
    return stream

"""The model file: an .npz of plain arrays with a JSON header. docs/model-file.md has the format."""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Callable
from tokenize import TokenError
from typing import Any, TypeVar

import numpy as np

from quadric.errors import InputError
from quadric.saved import VERSION
from quadric.storage.places import Place, name_of, reading, writing

Built = TypeVar("Built")

_MOST_HEADER_BYTES = 1 << 28


def write(place: Place, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Write a model file, whole or not at all."""
    text = json.dumps({"format": "quadric", "version": VERSION, **header}, allow_nan=False)
    entries: dict[str, Any] = {"header": np.frombuffer(text.encode(), np.uint8), **arrays}
    with writing(place) as file:
        np.savez(file, **entries)


def read(place: Place, build: Callable[[dict[str, Any], dict[str, np.ndarray]], Built]) -> Built:
    """`build(header, arrays)`. Whatever it raises about them is reported as damage to the file."""
    name = name_of(place)
    with reading(place) as file:
        if file.read(2) != b"PK":
            raise InputError(f"{name} is not a quadric model file.")
        try:
            with zipfile.ZipFile(file) as archive:
                if "header.npy" not in archive.namelist():
                    raise _Foreign("is not a quadric model file")
                # Entries are never compressed, so none can hold more than the file does.
                if sum(entry.file_size for entry in archive.infolist()) > file.seek(0, io.SEEK_END):
                    raise ValueError("its entries are larger than the file")
                header = _header(archive)
                entries = (each for each in archive.infolist() if each.filename != "header.npy")
                return build(
                    header, {e.filename.removesuffix(".npy"): _array(archive, e) for e in entries}
                )
        except _Foreign as error:
            raise InputError(f"{name} {error}.") from None
        except _DAMAGE as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise InputError(f"{name} is damaged or cut short: {cause}.") from None


class _Foreign(Exception):
    """A file that is whole, but not for this release."""


_DAMAGE = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TokenError,
    TypeError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
)


def _header(archive: zipfile.ZipFile) -> dict[str, Any]:
    entry = archive.getinfo("header.npy")
    if entry.file_size > _MOST_HEADER_BYTES:
        raise ValueError("its header is too large")
    header = json.loads(_array(archive, entry).tobytes())
    if header.get("format") != "quadric":
        raise _Foreign("is not a quadric model file")
    if header["version"] > VERSION:
        raise _Foreign(
            f"has format version {header['version']}, from a newer quadric. Upgrade to open it"
        )
    if header["version"] not in range(1, VERSION + 1):
        raise ValueError(f"there is no format version {header['version']}")
    return header


def _array(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> np.ndarray:
    """An entry's array. Its checksum is verified, and its claimed size is not taken on trust."""
    if entry.compress_type != zipfile.ZIP_STORED:
        raise ValueError(f"{entry.filename} is compressed")
    with archive.open(entry) as stream:
        if np.lib.format.read_magic(stream) != (1, 0):
            raise ValueError(f"{entry.filename} is not a plain array")
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        if math.prod(shape) * dtype.itemsize != entry.file_size - stream.tell():
            raise ValueError(f"{entry.filename} does not have the size that it claims")
    with archive.open(entry) as stream:
        return np.lib.format.read_array(stream, allow_pickle=False)

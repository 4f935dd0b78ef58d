"""Compiling with Numba, through a cache that may be damaged or impossible to write."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba


def jit(function: Callable[..., Any], signature: Any, **options: Any) -> Callable[..., Any]:
    """The function compiled for one signature, from the cache if that is as it was written.

    Numba checks nothing that it loads: an empty file raises, and spoilt machine code crashes.
    """
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        raise RuntimeError("NUMBA_DISABLE_JIT is set")
    with suppress(RuntimeError, OSError):  # a read-only installation has no place for a cache
        uncompiled = numba.njit(cache=True, **options)(function)
        record = Path(uncompiled.stats.cache_path, f"{function.__name__}.crc")
        recorded = record.read_bytes() if record.exists() else None
        if recorded != _checksums(record):
            uncompiled.recompile()  # with nothing to compile, this only clears the cache
        kernel = numba.njit(signature, cache=True, **options)(function)
        if recorded != (found := _checksums(record)):
            record.write_bytes(found)
        return kernel
    return numba.njit(signature, **options)(function)


def _checksums(record: Path) -> bytes:
    """Of the index and data files that Numba keeps for the function that `record` is named for."""
    files = sorted(record.parent.glob(f"*.{record.stem}-*.nb[ic]"))
    return b" ".join(b"%x" % zlib.crc32(file.read_bytes()) for file in files)

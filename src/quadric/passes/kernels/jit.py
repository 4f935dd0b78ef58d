"""Compiling with Numba, through a cache that may be stale, damaged or impossible to write."""

import inspect
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from numba import types
from numba.extending import register_jitable

Function = Callable[..., Any]

# Full fastmath would assume that nothing is NaN, and gaps are found by their NaN results.
_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
_HERE = Path(__file__).parent
_SHARED_SOURCES = [_HERE / name for name in ("jit.py", "lanes.py", "tiles.py", "../hashes.py")]

inlined = register_jitable(forceinline=True, **_OPTIONS)
"""Marks a step of a kernel."""


def read_only(element: Any, dimensions: int, layout: Any = "C") -> Any:
    """The type of an array that a kernel only reads, which a writable one also has."""
    return types.Array(element, dimensions, layout, readonly=True)


BLOCK = object()
"""Stands for the type of a matrix of rows, in the float type that the caller names."""

GIVEN = read_only(types.float64, 2)
VECTOR, MATRIX, STACK = types.float64[::1], types.float64[:, ::1], types.float64[:, :, ::1]


def takes(*arguments: Any, seconds: float) -> Callable[[Function], "Source"]:
    """Marks a kernel, with its arguments' types and about how many `seconds` compiling takes."""
    return lambda function: Source(function, arguments, seconds)


@dataclass(frozen=True)
class Source:
    """A kernel before it is compiled.

    Numba checks nothing that it loads: an empty file raises, and spoilt machine code crashes. Nor
    does it notice edits outside a function's own file. So a record beside its cache holds the
    checksums of sources and machine code, and then the float types that were compiled.
    """

    function: Function
    arguments: tuple[Any, ...]
    seconds: float

    def is_cached(self, dtype: np.dtype) -> bool:
        """Whether `build` will find machine code for rows of `dtype`."""
        with suppress(RuntimeError, OSError):
            return dtype.name in self._recorded(self._record())
        return False

    def build(self, dtype: np.dtype) -> Function:
        """The kernel for rows of `dtype`, from the cache if that is as it was written."""
        block = read_only(numba.from_dtype(dtype), 2, "A")
        signature = tuple(block if kind is BLOCK else kind for kind in self.arguments)
        with suppress(RuntimeError, OSError):  # a read-only installation has no place for a cache
            record = self._record()
            if not (recorded := self._recorded(record)):
                self._jit(cache=True).recompile()  # with nothing to compile, this clears the cache
            kernel = self._jit(signature, cache=True)
            if dtype.name not in recorded or not kernel.stats.cache_hits:
                record.write_text(" ".join([self._checksum(record), *{dtype.name, *recorded}]))
            return kernel
        return self._jit(signature)

    def _jit(self, signature: Any = None, cache: bool = False) -> Any:
        if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
            raise RuntimeError("NUMBA_DISABLE_JIT is set")
        return numba.njit(signature, cache=cache, nogil=True, **_OPTIONS)(self.function)

    def _record(self) -> Path:
        name = f"{self.function.__name__}.{sys.implementation.cache_tag}.crc"
        return Path(self._jit(cache=True).stats.cache_path, name)

    def _recorded(self, record: Path) -> list[str]:
        """The float types whose machine code is as it was written."""
        words = record.read_text(errors="replace").split() if record.exists() else []
        return words[1:] if words[:1] == [self._checksum(record)] else []

    def _checksum(self, record: Path) -> str:
        source, (major, minor) = Path(inspect.getfile(self.function)), sys.version_info[:2]
        cached = record.parent.glob(f"*.{self.function.__name__}-*.py{major}{minor}*.nb[ic]")
        # Numba itself compiles again for another version, processor or time of the source.
        setting = numba.__version__, llvmlite.binding.get_host_cpu_name(), source.stat().st_mtime
        contents = [file.read_bytes() for file in (source, *_SHARED_SOURCES, *sorted(cached))]
        return f"{zlib.crc32(b''.join([repr(setting).encode(), *contents])):x}"

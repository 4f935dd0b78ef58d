"""When a compiled kernel stands in for NumPy, and loading it."""

import logging
import math
import threading
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

Kernel = Callable[..., Any]

worth_loading: float = 1 << 19
"""Cells from which a job loads a kernel. The command sets infinity, so that it never waits."""

WIDEST = 4096
"""Features past which a tile of rows outgrows the cache, and BLAS does better than a kernel."""

_PATIENCE = 32  # that many such jobs' cells cost NumPy about as long as the loading does
_SMALLEST = 1 << 12  # cells below which a kernel saves nothing

_declined: Counter[str] = Counter()
_loaded: dict[tuple[str, np.dtype], Kernel] = {}
_loading = threading.Lock()


def kernel(name: str, dtype: np.dtype, cells: int) -> Kernel | None:
    """The kernel of that name for rows of `dtype`, if it is loaded or worth the wait.

    It is worth it for one large job, or once a stream of smaller ones has cost as much without it.
    """
    if found := _loaded.get((name, dtype)):
        return found
    if cells >= _SMALLEST:
        _declined[name] += cells
    worth = cells >= worth_loading or _declined[name] >= _PATIENCE * worth_loading
    # Whoever finds another thread compiling carries on with NumPy.
    if worth and _loading.acquire(blocking=False):
        try:
            found = _load(name, dtype)
        finally:
            _loading.release()
    return found


def _load(name: str, dtype: np.dtype) -> Kernel | None:
    """Load a kernel. If Numba fails in any way, say so and ask it for no more."""
    global worth_loading
    try:
        from quadric.passes import kernels

        return _loaded.setdefault((name, dtype), kernels.build(name, dtype))
    except Exception as error:
        worth_loading = math.inf
        # Not `warnings.warn`: the results are the same, so no filter should make this an error.
        logging.getLogger("quadric").warning("Numba failed, so NumPy stands in for it: %r", error)
        return None


def in_lines(block: np.ndarray) -> np.ndarray:
    """The block, or a copy if neither its rows nor its columns are contiguous, as kernels need."""
    return block if block.itemsize in block.strides else np.ascontiguousarray(block)


def copy_transposed(source: np.ndarray, out: np.ndarray, cells: int) -> None:
    """out[:] = source.T, for a C-ordered `out`. NumPy is slow at it, above all on a short side."""
    plain = source.strides[1] == source.itemsize and out.dtype == np.float64
    if plain and (compiled := kernel("transposed", source.dtype, cells)):
        compiled(source, out)
    elif len(source) < 8:
        for k, line in enumerate(source):
            out[:, k] = line
    else:
        out[:] = source.T

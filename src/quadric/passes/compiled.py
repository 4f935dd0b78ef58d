"""When a compiled kernel stands in for NumPy, and loading it.

Starting Numba, and compiling a kernel that is not in its cache, take far longer than most jobs. So
a kernel is loaded only for a job that it will repay, or once going without it has cost as much as
the wait. The seconds are estimates from shapes, not timings, so a busy machine changes nothing.
"""

import importlib
import logging
import math
import threading
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from quadric.passes.threads import sharing

Kernel = Callable[..., Any]

patience: float = 1.0
"""How many times its wait a kernel must save. With 0 all load at once, and with infinity none."""

_STARTING = 0.6  # seconds to import Numba and to make it ready for its first kernel
_READING = 0.02  # seconds to read a kernel from Numba's cache

_Key = tuple[str, np.dtype]
_loaded: dict[_Key, Kernel] = {}
_lost: defaultdict[_Key, float] = defaultdict(float)
_waits: dict[_Key, float] = {}  # known only once Numba has been imported
_loading = threading.Lock()


def kernel(name: str, dtype: np.dtype, saving: float, calls: float = 1) -> Kernel | None:
    """The kernel `name` ("file.function" in `kernels`) for rows of `dtype`, or None for NumPy.

    It would save about `saving` seconds on this call, one of as many `calls` in the caller's job.
    """
    key = name, dtype
    if found := _loaded.get(key):
        return found
    saving /= sharing()  # threads share NumPy's work, but not the wait
    # Whoever finds another thread compiling carries on with NumPy.
    if _repays(key, saving * calls) and _loading.acquire(blocking=False):
        try:
            found = _load(key, saving * calls)
        finally:
            _loading.release()
    _lost[key] += max(saving, 0)
    return found


def _repays(key: _Key, job: float) -> bool:
    """Whether the seconds that this `job` will lose, or those lost so far, exceed the wait."""
    own = _waits.get(key, _READING)
    if max(job, _lost[key], 0) < patience * own:
        return False
    # All kernels share the start, so the losses of all count toward it.
    return bool(_loaded) or max(job, sum([*_lost.values()])) >= patience * (own + _STARTING)


def _load(key: _Key, job: float) -> Kernel | None:
    """Load a kernel, unless it turns out to need a compilation that it does not yet repay.

    If Numba fails in any way, say so and ask it for no more.
    """
    global patience
    name, dtype = key
    try:
        source = _source(name)
        _waits[key] = _READING if source.is_cached(dtype) else source.seconds
        return _loaded.setdefault(key, source.build(dtype)) if _repays(key, job) else None
    except Exception as error:
        patience = math.inf
        # Not `warnings.warn`: the results are the same, so no filter should make this an error.
        logging.getLogger("quadric").warning("Numba failed, so NumPy stands in for it: %r", error)
        return None


def _source(name: str) -> Any:
    file, function = name.split(".")
    return getattr(importlib.import_module(f"quadric.passes.kernels.{file}"), function)


def copy_transposed(source: np.ndarray, out: np.ndarray, cells: int) -> None:
    """out[:] = source.T, for a C-ordered `out`. NumPy is slow at it, above all on a short side."""
    plain = source.strides[1] == source.itemsize and out.dtype == np.float64
    saving, calls = 7e-10 * source.size, cells / max(source.size, 1)
    if plain and (compiled := kernel("copying.transposed", source.dtype, saving, calls)):
        compiled(source, out)
    elif len(source) < 8:
        for k, line in enumerate(source):
            out[:, k] = line
    else:
        out[:] = source.T

"""How many threads BLAS gets. Its idle ones spin, and would starve those that read and write."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_WIDE = 128  # features; with fewer, reading a row takes longer than using it
_VERY_WIDE = 1024  # with fewer, factorisations gain little, and on a busy machine lose fivefold

_held_back = False


def start_with_one() -> None:
    """Call before NumPy loads. A limit that the user has set stands."""
    global _held_back
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    _held_back = not any(name in os.environ for name in _LIMITS)
    if _held_back:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"


@contextmanager
def for_rows(width: int) -> Iterator[None]:
    """Give BLAS every core for a pass over wide rows, and for good if they are very wide."""
    if not _held_back or width < _WIDE:
        yield
        return
    from threadpoolctl import threadpool_limits

    from quadric.passes.threads import cores

    limits = threadpool_limits(cores(), user_api="blas")
    with limits if width < _VERY_WIDE else nullcontext():
        yield

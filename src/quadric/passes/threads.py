"""Sharing a pass over rows among threads."""

import os
import threading
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

Result = TypeVar("Result")

_WORTH_A_THREAD = 3e6  # multiply-adds: about a millisecond, against 0.2 ms to start threads
_LIMITS = ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")

_busy = threading.Lock()
_sharing = ContextVar("sharing", default=1)


def over_spans(task: Callable[[int, int], Result], length: int, work: float) -> list[Result]:
    """`task(start, stop)` for consecutive spans of `length` rows that take `work` multiply-adds.

    There are as many threads as BLAS may use, so threadpoolctl's and joblib's limits hold. BLAS
    runs on one thread meanwhile. That setting is process-wide, so while one caller holds it,
    others work in their own threads alone.
    """
    lock = _busy
    if work < 2 * _WORTH_A_THREAD or not lock.acquire(blocking=False):
        return [task(0, length)]
    try:
        threads = min(_allowed(), int(work / _WORTH_A_THREAD), length)
        if threads < 2:
            return [task(0, length)]
        from concurrent.futures import ThreadPoolExecutor

        def shared(start: int, stop: int) -> Result:
            context = copy_context()
            context.run(_sharing.set, threads)
            return context.run(task, start, stop)

        edges = [length * part // threads for part in range(threads + 1)]
        with _pools("blas").limit(limits=1), ThreadPoolExecutor(threads - 1) as pool:
            others = pool.map(shared, edges[1:-1], edges[2:])
            return [shared(0, edges[1]), *others]
    finally:
        lock.release()


def sharing() -> int:
    """How many threads share the pass that this one is working on."""
    return _sharing.get()


def cores() -> int:
    """The processors that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _allowed() -> int:
    """BLAS's number of threads, or the cores within the usual limits if that is unknown.

    threadpoolctl cannot see Accelerate, NumPy's BLAS on macOS. There its limits still show in
    scikit-learn's OpenMP, and those of joblib's and Dask's workers in the environment.
    """
    if seen := _sizes("blas"):
        return min(seen)
    # OpenMP's variable may list a number for each level of nesting.
    stated = (os.environ.get(name, "").partition(",")[0].strip() for name in _LIMITS)
    limits = [int(text) for text in stated if text.isdecimal() and int(text)]
    return min([cores(), *limits, *_sizes("openmp")])


def _sizes(kind: str) -> list[int]:
    return [pool.num_threads for pool in _pools(kind).lib_controllers]


@cache
def _pools(kind: str) -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api=kind)


def _unlock_in_child() -> None:
    global _busy
    _busy = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_in_child)

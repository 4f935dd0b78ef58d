"""Working a few batches ahead of the caller, in threads. Arrow releases the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from quadric.passes.threads import cores

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each thread holds buffers of its own, and memory should not grow with the machine.
_MOST_THREADS = 6


def thread_count() -> int:
    """How many threads read or write at once."""
    return min(_MOST_THREADS, cores())


def ahead(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """`map`, in order. Unlike `Executor.map`, it takes only `threads` items more than it gave."""
    waiting: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()

"""Timing one job, and what this machine could do at best."""

import time
import tracemalloc
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np


@dataclass
class Job:
    """`ours` and each of the `peers` return an answer, unless they time themselves in a `Timed`."""

    name: str
    case: str
    ours: Callable
    peers: dict[str, Callable]
    floor: float = 2
    tolerance: float | None = 1e-6  # None where the two do not compute the same thing
    per: int = 1  # calls inside one run
    bytes: float = 0  # that must be read or written
    flops: float = 0
    threaded: bool = True
    headline: bool = False


@dataclass
class Timed:
    seconds: float
    answer: object = None
    memory: float = 0


@dataclass
class Result:
    job: Job
    threads: int
    ours: float
    theirs: float
    peer: str
    share: float
    memory: float

    @property
    def ratio(self):
        return self.theirs / self.ours


@dataclass
class Machine:
    threads: int
    bandwidth: float
    rate: float

    @classmethod
    def measure(cls, threads):
        vector, matrix = np.ones(1 << 26), np.ones((2048, 2048))
        bandwidth = vector.nbytes / best(lambda: vector @ vector).seconds
        return cls(threads, bandwidth, 2 * 2048**3 / best(lambda: matrix @ matrix, 1).seconds)

    def __str__(self):
        return f"{self.bandwidth / 1e9:.0f} GB/s read, {self.rate / 1e9:.0f} GFLOP/s in float64"


def duration(seconds):
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def once(function):
    start = time.perf_counter()
    answer = function()
    return answer if isinstance(answer, Timed) else Timed(time.perf_counter() - start, answer)


def best(function, budget=0.15, first=None):
    """The fastest of several runs, so that a `first` one's loading and compiling do not count."""
    runs = [first or once(function)]
    spent = 0.0
    while len(runs) < (2 if spent > 1 else 3) or (spent < budget and len(runs) < 500):
        start = time.perf_counter()
        runs.append(replace(timed := once(function), answer=None))
        spent += time.perf_counter() - start
    return replace(timed, seconds=min(each.seconds for each in runs))


def fastest_peer(job):
    """Its name and time. A peer that is far behind on a long job is dropped from the job."""
    first = {}
    for name, peer in job.peers.items():
        with suppress(np.linalg.LinAlgError):  # a solver that refuses these rows is no rival
            first[name] = once(peer)
    reach = max(1.5 * min(each.seconds for each in first.values()), 0.3)
    job.peers = {name: job.peers[name] for name in first if first[name].seconds <= reach}
    times = {  # a peer has nothing to compile, so one long run will do
        name: first[name] if first[name].seconds > 2.5 else best(peer, first=first[name])
        for name, peer in job.peers.items()
    }
    return min(times.items(), key=lambda item: item[1].seconds)


def run(job, machine):
    ours, (name, theirs) = best(job.ours), fastest_peer(job)
    if job.tolerance is not None:
        check_agreement(job, np.asarray(ours.answer), np.asarray(theirs.answer))
    large, memory = job.bytes > 3e7, ours.memory
    if large:
        tracemalloc.start()
        result = job.ours()
        memory = max(1, tracemalloc.get_traced_memory()[1] - np.asarray(result).nbytes)
        tracemalloc.stop()
    limit = max(job.bytes / machine.bandwidth, job.flops / machine.rate) * large
    times = ours.seconds / job.per, theirs.seconds / job.per
    return Result(job, machine.threads, *times, name, limit / ours.seconds, memory)


def check_agreement(job, ours, theirs):
    if ours.dtype.kind == "f":
        agree = np.allclose(ours, theirs, rtol=job.tolerance, atol=job.tolerance)
    else:
        agree = np.mean(ours != theirs) <= job.tolerance
    if not agree:
        raise SystemExit(f"The answers differ: {job.name}, {job.case}.")

"""A kernel is loaded when that repays the wait, and not before."""

import subprocess
import sys
import threading
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import quadric as q
from quadric.passes import compiled
from quadric.passes.threads import over_spans

FLOAT = np.dtype(float)


@pytest.fixture
def numba(monkeypatch):
    """Stands in for Numba in a new process. It starts in 1 s, and compiles a kernel in 4 s."""
    fake = SimpleNamespace(cached=True, imported=False, building=lambda: None)

    def source(name):
        fake.imported = True
        return SimpleNamespace(
            seconds=4.0,
            is_cached=lambda dtype: fake.cached,
            build=lambda dtype: fake.building() or print,
        )

    fresh = {"_loaded": {}, "_lost": defaultdict(float), "_waits": {}, "patience": 1.0}
    for name, value in (fresh | {"_source": source, "_STARTING": 1.0, "_READING": 0.125}).items():
        monkeypatch.setattr(compiled, name, value)
    return fake


def refusals(saving, name="a.b"):
    return next(calls for calls in range(1000) if compiled.kernel(name, FLOAT, saving))


@pytest.mark.parametrize(
    ("cached", "job", "loads"), [(True, 1.1, 0), (True, 1.2, 1), (False, 4.9, 0), (False, 5.1, 1)]
)
def test_one_job_loads_a_kernel_if_it_saves_more_than_the_wait(numba, cached, job, loads):
    numba.cached = cached
    assert bool(compiled.kernel("a.b", FLOAT, job / 100, calls=100)) == loads
    assert numba.imported == (job > 1.125)


@pytest.mark.parametrize(("cached", "wait"), [(True, 1.125), (False, 5)])
def test_small_jobs_load_a_kernel_once_they_have_lost_the_wait(numba, cached, wait):
    numba.cached = cached
    assert refusals(1 / 64) == 64 * wait


@pytest.mark.parametrize(("cached", "wait"), [(True, 0.125), (False, 4)])
def test_only_the_first_kernel_pays_for_starting(numba, cached, wait):
    assert refusals(10, "a.first") == 0
    numba.cached = cached
    assert refusals(1 / 64) == 64 * wait


def test_a_job_shared_among_threads_saves_only_its_share(numba):
    def task(start, stop):
        return compiled.kernel("a.b", FLOAT, 0.02, calls=100)

    with threadpool_limits(2):
        assert over_spans(task, 2, 1e12) == [None, None]
    assert task(0, 2)


def test_other_threads_carry_on_while_one_loads(numba):
    found = []

    def ask_from_another_thread():
        other = threading.Thread(target=lambda: found.append(compiled.kernel("a.b", FLOAT, 10)))
        other.start()
        other.join()

    numba.building = ask_from_another_thread
    assert compiled.kernel("a.b", FLOAT, 10)
    assert found == [None]


def test_a_long_stream_of_small_batches_asks_for_a_kernel(numba, monkeypatch):
    monkeypatch.setattr(compiled, "patience", 0.05)
    numba.cached, moments, rows = False, q.Moments(), np.ones((4096, 16))
    assert [*dict.fromkeys(moments.update(rows) and numba.imported for _ in range(300))] == [0, 1]


def test_a_script_that_fits_and_scores_a_million_rows_never_imports_numba():
    code = (
        "import sys, numpy as np, quadric as q;"
        "X, y = np.random.default_rng(0).random((1_000_000, 8)), np.arange(1_000_000) % 3;"
        "q.QuadraticDiscriminant().fit(X, y).predict_proba(X);"
        "q.AutoDiscriminant().fit(X, y).predict_proba(X);"
        "print('numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"

"""How many threads a pass takes where threadpoolctl sees no BLAS, as with Accelerate on macOS."""

import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

from quadric.passes import threads


@pytest.fixture
def six_cores_and_no_pools(monkeypatch):
    for name in ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(threads, "cores", lambda: 6)
    monkeypatch.setattr(threads, "_pools", lambda kind: ThreadpoolController().select(prefix=[]))


def threads_taken():
    return len(threads.over_spans(lambda *span: span, 600, 1e12))


@pytest.mark.usefixtures("six_cores_and_no_pools")
@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, 6),
        ({"VECLIB_MAXIMUM_THREADS": "2"}, 2),
        ({"VECLIB_MAXIMUM_THREADS": "4", "OMP_NUM_THREADS": "1"}, 1),
        ({"OMP_NUM_THREADS": "3,2"}, 3),
        ({"OPENBLAS_NUM_THREADS": "64"}, 6),
        ({"OMP_NUM_THREADS": "0", "VECLIB_MAXIMUM_THREADS": "many"}, 6),
    ],
)
def test_an_unseen_blas_gets_the_cores_within_stated_limits(monkeypatch, environment, expected):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert threads_taken() == expected


@pytest.mark.usefixtures("six_cores_and_no_pools")
@pytest.mark.parametrize("limit", [1, 3])
def test_threadpoolctls_limit_holds_through_openmp_where_blas_is_unseen(monkeypatch, limit):
    openmp = ThreadpoolController().select(user_api="openmp")
    monkeypatch.setattr(threads, "_pools", lambda kind: openmp.select(user_api=kind))
    with threadpool_limits(limit):
        assert threads_taken() == limit
